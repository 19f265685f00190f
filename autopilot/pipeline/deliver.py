"""The two stages that write to clusters: apply and rollback. Repeating either changes nothing more."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import sequencing
from autopilot.cluster.lease import Lease
from autopilot.model.changes import Action, Change, Outcome, Status
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.plan import Plan
from autopilot.pipeline import approve, recheck, resuming
from autopilot.pipeline.context import Context
from autopilot.warehouse import audit, plans

# Patches between two commits to the audit. A crash leaves at most this many with only a `started` row.
BATCH_SIZE = 25
POLL_SECONDS = 2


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
    if not begun(context, plan, Action.APPLY, changes):
        require_fresh(context, plan)

    def in_cluster(turn: _Turn, changes: list[Change]) -> Iterator[Outcome]:
        yield from (_still_applied(turn, c) for c in changes if turn.journal.is_applied(c))
        waiting = [change for change in changes if not turn.journal.is_applied(change)]
        half_made = _half_made(turn, waiting)
        yield from _resume(turn, half_made)
        if not (waiting := [change for change in waiting if change not in half_made]):
            return
        require_fresh(context, plan)
        if as_approver:
            approve.approve_as_caller(context, plan, waiting, turn.identity)
        approved = audit.approved_change_ids(
            context.warehouse, turn.client.name, since=_oldest_usable(context)
        )
        objections = recheck.objections(turn.client, context.config, waiting)
        objections |= {
            c.id: "It has no approval, or none since its last patch." for c in waiting if c.id not in approved
        }
        yield from _patch_unless(turn, waiting, objections)

    return _cluster_by_cluster(context, plan, Action.APPLY, changes, in_cluster)


def rollback(context: Context, plan: Plan) -> list[Outcome]:
    """Restores the earlier values. It needs no opt-in, and it never overwrites someone's later edit."""

    def in_cluster(turn: _Turn, changes: list[Change]) -> Iterator[Outcome]:
        half_made = _half_made(turn, changes)
        yield from _resume(turn, half_made)
        rest = [change for change in changes if change not in half_made]
        yield from _patch_unless(
            turn, rest, resuming.overtaken_bounds(context.warehouse, turn.journal, turn.client.name, rest)
        )

    return _cluster_by_cluster(context, plan, Action.ROLLBACK, undoable(context, plan), in_cluster)


def finish(context: Context, plan: Plan, action: Action, changes: Sequence[Change]) -> list[Outcome]:
    """Goes on with those of these changes that are half made. They need no new approval, however old."""
    begun_changes = begun(context, plan, action, changes)
    return _cluster_by_cluster(
        context, plan, action, begun_changes, lambda turn, own: _resume(turn, _half_made(turn, own))
    )


def wait_for_rollouts(
    context: Context, plan: Plan, action: Action, outcomes: list[Outcome], seconds: float
) -> list[Outcome]:
    """The same outcomes, with each that was waiting brought up to date."""
    latest, deadline = {outcome.change.id: outcome for outcome in outcomes}, time.monotonic() + seconds
    while time.monotonic() < deadline and (
        waiting := [o.change for o in latest.values() if o.status is Status.WAITING]
    ):
        context.progress("Waiting for rollouts", len(latest) - len(waiting), len(latest))
        time.sleep(POLL_SECONDS)
        latest |= {outcome.change.id: outcome for outcome in finish(context, plan, action, waiting)}
    return list(latest.values())


def begun(context: Context, plan: Plan, action: Action, changes: Sequence[Change]) -> list[Change]:
    """The changes in several steps that were started, and not seen to end."""
    in_steps = [change for change in changes if change.edits and change.scaling]
    journal = audit.Journal(context.warehouse, plan.id, action) if in_steps else None
    return [change for change in in_steps if journal and journal.was_started(change, action)]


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


def _half_made(turn: _Turn, changes: list[Change]) -> list[Change]:
    """One that was waiting counts whatever has become of it, so that its end goes on record."""
    return [
        change
        for change in changes
        if turn.journal.is_waiting(change)
        or turn.journal.has_patched_sizes(change)
        or (
            turn.journal.was_started(change, turn.action)
            and sequencing.is_half_made(turn.client, _wanted(turn, change))
        )
    ]


def _resume(turn: _Turn, changes: list[Change]) -> Iterator[Outcome]:
    if changes:
        yield from _patch_unless(
            turn, changes, resuming.objections(turn.client, turn.context.config, turn.journal, changes)
        )


def _patch_unless(turn: _Turn, changes: list[Change], objections: dict[str, str]) -> Iterator[Outcome]:
    refused = [Outcome(c, Status.REFUSED, objections[c.id]) for c in changes if c.id in objections]
    turn.journal.record(refused)
    yield from refused
    yield from _patch(turn, [change for change in changes if change.id not in objections])


def _wanted(turn: _Turn, change: Change) -> Change:
    return change if turn.action is Action.APPLY else change.reversed()


def _still_applied(turn: _Turn, change: Change) -> Outcome:
    turn.lease.keep()
    status, detail = sequencing.carry_out(turn.client, change, look_only=True)
    if status in (Status.STARTED, Status.WAITING):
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
    status, detail = sequencing.carry_out(
        turn.client,
        _wanted(turn, change),
        undoing=turn.action is Action.ROLLBACK,
        sizes_patched=turn.journal.has_patched_sizes(change),
        look_only=look_only,
    )
    if status is Status.UNCHANGED and turn.journal.was_started(change, turn.action):
        return Outcome(change, Status.DONE, "An interrupted attempt had made this patch.")
    return Outcome(change, status, detail)
