"""No change without a record: the intent goes into the audit, then the patch is made, then the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autopilot.cluster import events, sequencing
from autopilot.model.changes import Action, Change, Delivery, Outcome, Status, without
from autopilot.model.errors import ServerError
from autopilot.pipeline.delivery import committing
from autopilot.pipeline.delivery.turns import Turn
from autopilot.report import notices

# Patches between two commits to the audit. A crash leaves at most this many with only a `started` row.
BATCH_SIZE = 100


def set_aside(turn: Turn, changes: list[Change], status: Status, reasons: Mapping[str, str]) -> list[Outcome]:
    """Records why these changes are not made, and takes them out of the list."""
    outcomes = [Outcome(c, status, reasons[c.id]) for c in changes if c.id in reasons]
    turn.journal.record(outcomes)
    changes[:] = [change for change in changes if change.id not in reasons]
    return outcomes


def write(turn: Turn, changes: Sequence[Change]) -> Iterator[Outcome]:
    live = [change for change in changes if change.delivery is not Delivery.GIT]
    for start in range(0, len(live), BATCH_SIZE):
        batch = live[start : start + BATCH_SIZE]
        yield from _write_batch(turn, batch)
        turn.errand.context.progress(f"Patching {turn.client.name}", start + len(batch), len(live))
    # All together, so that a team gets one commit.
    yield from _write_batch(turn, [change for change in changes if change.delivery is Delivery.GIT])


def look(turn: Turn, changes: Sequence[Change]) -> list[Outcome]:
    """STARTED where there is something to write."""
    live = [change for change in changes if change.delivery is not Delivery.GIT]
    return [*_attempts(turn, live, True), *_attempts(turn, without(changes, live), True)]


def _write_batch(turn: Turn, changes: list[Change]) -> Iterator[Outcome]:
    journal = turn.journal
    resumed = {c.id for c in changes if journal.was_started(c, journal.action) or journal.is_done(c)}

    def settled(outcome: Outcome) -> Outcome:
        is_made = outcome.status is Status.UNCHANGED and journal.was_started(outcome.change, journal.action)
        return replace(outcome, status=Status.DONE, detail="") if is_made else outcome

    looks = list(map(settled, look(turn, changes)))
    journal.record(looks)
    yield from (outcome for outcome in looks if outcome.status is not Status.STARTED)
    outcomes = []
    try:
        for outcome in _attempts(turn, [o.change for o in looks if o.status is Status.STARTED], False):
            outcomes.append(settled(outcome))
            if outcome.succeeded and outcome.change.id not in resumed:
                turn.begun.append(outcome.change)
                outcomes[-1] = _with_event(turn, outcomes[-1])
            yield outcomes[-1]
    finally:
        journal.record(outcomes)


def _attempts(turn: Turn, changes: list[Change], look_only: bool) -> Iterator[Outcome]:
    errand = turn.errand
    undoing = errand.action is Action.ROLLBACK
    if changes and changes[0].delivery is Delivery.GIT:
        turn.lease.keep()
        results = committing.carry_out(
            errand.context, errand.plan, changes, undoing=undoing, look_only=look_only
        )
        yield from (Outcome(change, *result) for change, result in zip(changes, results, strict=True))
        return
    for change in changes:
        turn.lease.keep()
        result = sequencing.carry_out(
            turn.client,
            errand.wanted(change),
            undoing=undoing,
            sizes_patched=turn.journal.has_patched_sizes(change),
            look_only=look_only,
        )
        yield Outcome(change, *result)


def _with_event(turn: Turn, outcome: Outcome) -> Outcome:
    errand = turn.errand
    reason, message = notices.event(errand.plan.id, errand.action, outcome.change, errand.cause)
    try:
        events.post(turn.client, outcome.change, reason, message)
    except ServerError as error:
        return replace(outcome, detail=f"{outcome.detail} No Event was left: {error}".strip())
    return outcome
