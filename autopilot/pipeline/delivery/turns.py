"""Writers take turns in a cluster, and each begins by finding out what became of unfinished intents."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import sequencing
from autopilot.cluster.lease import Lease, TakenError
from autopilot.model.changes import UNDER_WAY, Action, Change, Delivery, Outcome, Status
from autopilot.model.errors import AutopilotError, ServerError
from autopilot.model.findings import Patch
from autopilot.model.plan import Plan
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import committing
from autopilot.report import notices
from autopilot.warehouse import audit, plans
from autopilot.warehouse.journal import Journal

INTERRUPTED = "An interrupted attempt had made this patch."


@dataclass(frozen=True)
class Errand:
    """What is to be done with some of a plan's changes."""

    context: Context
    plan: Plan
    action: Action
    #: For a rollback: who asked for it, or what the watch found.
    cause: str = ""

    def wanted(self, change: Change) -> Change:
        return change if self.action is Action.APPLY else change.reversed()


@dataclass(frozen=True)
class Turn:
    """The right to write to one cluster, for as long as its lease is held."""

    errand: Errand
    client: Kubernetes
    identity: str
    lease: Lease
    journal: Journal
    #: The changes that this turn was the first to write.
    begun: list[Change] = field(default_factory=list)


def cluster_by_cluster(
    errand: Errand, changes: Sequence[Change], work: Callable[[Turn, list[Change]], Iterator[Outcome]]
) -> list[Outcome]:
    context, outcomes = errand.context, list[Outcome]()
    for name in sorted({change.cluster for change in changes}):
        own = [change for change in changes if change.cluster == name]
        # A failure goes on record before the lease is let go, so that it cannot bury the next writer's rows.
        with ExitStack() as held:
            try:
                # One by one, so that those before a failure are kept.
                for outcome in work(held.enter_context(_take(errand, name)), own):
                    outcomes.append(outcome)
            except AutopilotError as error:
                settled = {outcome.change.id for outcome in outcomes}
                failed = [Outcome(c, Status.FAILED, str(error)) for c in own if c.id not in settled]
                if not isinstance(error, TakenError):
                    Journal(context.warehouse, errand.plan.id, errand.action).record_failures(failed)
                outcomes += failed
    return outcomes


def reconciled_ledger(context: Context, name: str) -> audit.Ledger:
    """Takes a turn that does nothing else, unless every intent has its outcome."""
    if not (ledger := audit.Ledger(context.warehouse, name)).open_intents:
        return ledger
    with _leased(context, name):
        return audit.Ledger(context.warehouse, name)


@contextmanager
def _take(errand: Errand, name: str) -> Iterator[Turn]:
    context, begun = errand.context, list[Change]()
    try:
        with _leased(context, name) as (client, identity, lease):
            journal = Journal(
                context.warehouse,
                errand.plan.id,
                errand.action,
                identity,
                errand.cause,
                before_write=lease.require_no_heir,
            )
            yield Turn(errand, client, identity, lease, journal, begun)
    finally:
        for notice in notices.of_changes(errand.plan, errand.action, begun, errand.cause):
            context.notify(notice)


@contextmanager
def _leased(context: Context, name: str) -> Iterator[tuple[Kubernetes, str, Lease]]:
    settings = context.config.cluster(name)
    client = Kubernetes(settings)
    identity = client.identity()
    with Lease(client, settings.lease_namespace, identity) as lease:
        intents = audit.Ledger(context.warehouse, name).open_intents
        for (plan_id, action), own in groupby(intents, key=lambda patch: (patch.plan_id, patch.action)):
            found = []
            for patch in own:
                lease.keep()
                # One that cannot be looked at now stays in doubt until the next turn.
                with suppress(ServerError):
                    found.append(Outcome(patch.change, *_what_became_of(context, client, patch)))
            Journal(context.warehouse, plan_id, action, identity, before_write=lease.require_no_heir).record(
                found
            )
        yield client, identity, lease


def _what_became_of(context: Context, client: Kubernetes, patch: Patch) -> tuple[Status, str]:
    undoing, is_git = patch.action is Action.ROLLBACK, patch.change.delivery is Delivery.GIT
    if is_git:
        plan = plans.load(context.warehouse, patch.plan_id)
        ((status, detail),) = committing.carry_out(
            context, plan, [patch.change], undoing=undoing, look_only=True
        )
    else:
        status, detail = sequencing.carry_out(client, patch.made, undoing=undoing, look_only=True)
    if status is Status.UNCHANGED:
        return Status.DONE, INTERRUPTED
    if status is Status.STARTED:
        if not is_git and sequencing.is_half_made(client, patch.made):
            return Status.WAITING, "An interrupted attempt had made part of it."
        return Status.ABANDONED, "An interrupted attempt had not made this patch."
    if status is Status.REFUSED:
        return status, f"An interrupted attempt may have made this patch. {detail}"
    return status if status in UNDER_WAY else Status.FAILED, detail
