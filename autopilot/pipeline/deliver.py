"""The two stages that write to clusters: apply and rollback. Repeating either changes nothing more."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import patching
from autopilot.cluster.lease import Lease
from autopilot.model.changes import Action, Change, Outcome, Status
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.plan import Plan
from autopilot.pipeline import approve, recheck
from autopilot.pipeline.context import Context
from autopilot.warehouse import audit, plans

# Patches between two commits to the audit. A crash leaves at most this many with only a `started` row.
BATCH_SIZE = 25


@dataclass(frozen=True)
class _Turn:
    """The right to write to one cluster, for as long as its lease is held."""

    context: Context
    action: Action
    client: Kubernetes
    identity: str
    lease: Lease
    journal: audit.Journal


def apply(
    context: Context, plan: Plan, changes: Sequence[Change], *, as_approver: bool = False
) -> list[Outcome]:
    """Patches what is approved and still fits. `as_approver` first records the caller's own approval."""
    require_fresh(context, plan)

    def in_cluster(turn: _Turn, changes: list[Change]) -> Iterator[Outcome]:
        yield from (_still_applied(turn, c) for c in changes if turn.journal.is_applied(c))
        waiting = [change for change in changes if not turn.journal.is_applied(change)]
        if not waiting:
            return
        if as_approver:
            approve.approve_as_caller(context, plan, waiting, turn.identity)
        approved = audit.approved_change_ids(
            context.warehouse, turn.client.name, since=_oldest_usable(context)
        )
        objections = recheck.objections(turn.client, context.config, waiting)
        objections |= {
            c.id: "It has no approval, or none since its last patch." for c in waiting if c.id not in approved
        }
        refused = [Outcome(c, Status.REFUSED, objections[c.id]) for c in waiting if c.id in objections]
        turn.journal.record(refused)
        yield from refused
        yield from _patch(turn, [change for change in waiting if change.id not in objections])

    return _cluster_by_cluster(context, plan, Action.APPLY, changes, in_cluster)


def rollback(context: Context, plan: Plan) -> list[Outcome]:
    """Restores the earlier values. It needs no opt-in, and it never overwrites someone's later edit."""
    return _cluster_by_cluster(context, plan, Action.ROLLBACK, undoable(context, plan), _patch)


def plan_to_undo(context: Context, plan_id: str) -> Plan:
    """Here `latest` is the plan that was last applied, since newer ones arrive every hour."""
    if plan_id == plans.LATEST:
        plan_id = audit.last_applied_plan(context.warehouse) or plan_id
    return plans.load(context.warehouse, plan_id)


def undoable(context: Context, plan: Plan) -> list[Change]:
    journal = audit.Journal(context.warehouse, plan.id, Action.ROLLBACK)
    return [change for change in plan.changes if journal.may_be_applied(change)]


def require_fresh(context: Context, plan: Plan) -> None:
    if plan.created_at < _oldest_usable(context):
        raise InputError(
            f"Plan {plan.id} is over {context.config.max_plan_age_hours:g} hours old, and usage may have "
            "moved. Make a new plan."
        )


def require_success(outcomes: Sequence[Outcome]) -> None:
    if unsuccessful := [outcome for outcome in outcomes if not outcome.succeeded]:
        first = unsuccessful[0]
        raise AutopilotError(
            f"{len(unsuccessful)} of {len(outcomes)} changes were not made. {first.change}: {first.detail}"
        )


def _oldest_usable(context: Context) -> datetime:
    return datetime.now(UTC) - timedelta(hours=context.config.max_plan_age_hours)


def _cluster_by_cluster(
    context: Context,
    plan: Plan,
    action: Action,
    changes: Sequence[Change],
    work: Callable[[_Turn, list[Change]], Iterator[Outcome]],
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for name in sorted({change.cluster for change in changes}):
        own = [change for change in changes if change.cluster == name]
        try:
            with _take_turn(context, plan, action, name) as turn:
                # One by one, so that those before a failure are kept.
                for outcome in work(turn, own):
                    outcomes.append(outcome)
        except AutopilotError as error:
            settled = {outcome.change.id for outcome in outcomes}
            failed = [
                Outcome(change, Status.FAILED, str(error)) for change in own if change.id not in settled
            ]
            audit.Journal(context.warehouse, plan.id, action).record(failed)
            outcomes += failed
    return outcomes


@contextmanager
def _take_turn(context: Context, plan: Plan, action: Action, name: str) -> Iterator[_Turn]:
    settings = context.config.cluster(name)
    client = Kubernetes(settings)
    identity = client.identity()
    with Lease(client, settings.lease_namespace, identity) as lease:
        journal = audit.Journal(context.warehouse, plan.id, action, identity)
        yield _Turn(context, action, client, identity, lease, journal)


def _still_applied(turn: _Turn, change: Change) -> Outcome:
    turn.lease.keep()
    status, detail = patching.carry_out(turn.client, change, look_only=True)
    if status is Status.STARTED:
        return Outcome(change, Status.REFUSED, "It was applied, and something else has reverted it since.")
    return Outcome(change, status, detail)


def _patch(turn: _Turn, changes: list[Change]) -> Iterator[Outcome]:
    for start in range(0, len(changes), BATCH_SIZE):
        looks = [_attempt(turn, change, look_only=True) for change in changes[start : start + BATCH_SIZE]]
        turn.journal.record(looks)
        yield from (look for look in looks if look.status is not Status.STARTED)
        outcomes = []
        try:
            for change in (look.change for look in looks if look.status is Status.STARTED):
                outcomes.append(_attempt(turn, change, look_only=False))
                yield outcomes[-1]
        finally:
            turn.journal.record(outcomes)
        turn.context.progress(f"Patching {turn.client.name}", start + len(looks), len(changes))


def _attempt(turn: _Turn, change: Change, *, look_only: bool) -> Outcome:
    turn.lease.keep()
    wanted = change if turn.action is Action.APPLY else change.reversed()
    status, detail = patching.carry_out(turn.client, wanted, look_only=look_only)
    if status is Status.UNCHANGED and turn.journal.was_started(change, turn.action):
        return Outcome(change, Status.DONE, "An interrupted attempt had made this patch.")
    return Outcome(change, status, detail)
