"""The approval stage. An answer covers the changes that were shown, and nothing else."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from autopilot.model.changes import Change, Decision
from autopilot.model.errors import InputError
from autopilot.model.plan import Plan
from autopilot.model.releases import Release, State
from autopilot.pipeline.context import Context
from autopilot.warehouse import approvals, releases
from autopilot.warehouse.approvals import Answer

_STATES = {
    Decision.APPROVED: State.APPROVED,
    Decision.REJECTED: State.DECLINED,
    Decision.TIMED_OUT: State.TIMED_OUT,
}


def record_answer(context: Context, release: Release, answer: Answer, left_out: Collection[str] = ()) -> None:
    """`left_out` names workloads, for which a yes counts as a no."""
    if unknown := set(left_out) - set(map(str, release.changes)):
        raise InputError(f"The request does not hold {', '.join(sorted(unknown))}, so it cannot be left out.")
    declined = [change for change in release.changes if str(change) in left_out]
    answered = [change for change in release.changes if str(change) not in left_out]
    _record(context, release.plan, declined, replace(answer, decision=Decision.REJECTED))
    _record(context, release.plan, answered, answer)
    states = {c.id: _STATES[answer.decision] for c in answered} | {c.id: State.DECLINED for c in declined}
    releases.update(context.warehouse, release, states)


def approve_by_policy(context: Context, plan: Plan, changes: Sequence[Change]) -> None:
    """As of the plan's own time, so that a retry cannot undo a later rollback."""
    answer = Answer(
        decision=Decision.APPROVED, approver="mode auto", channel="policy", decided_at=plan.created_at
    )
    _record(context, plan, changes, answer)


def approve_as_caller(context: Context, plan: Plan, changes: Sequence[Change], identity: str) -> None:
    answer = Answer(
        decision=Decision.APPROVED, approver=identity, channel="cli", decided_at=datetime.now(UTC)
    )
    _record(context, plan, changes, answer)


def _record(context: Context, plan: Plan, changes: Sequence[Change], answer: Answer) -> None:
    approvals.record_answer(context.warehouse, plan.id, [change.id for change in changes], answer)
