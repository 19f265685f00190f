"""The approval stage. An answer covers the changes that were shown, and nothing else."""

from collections.abc import Sequence
from datetime import UTC, datetime

from autopilot.model.changes import Change, Decision, digest_of_changes
from autopilot.model.errors import InputError
from autopilot.model.plan import Plan
from autopilot.pipeline.context import Context
from autopilot.warehouse import audit


def needing_a_person(plan: Plan) -> list[Change]:
    return [change for change in plan.changes if change.mode != "auto"]


def record_answer(context: Context, plan: Plan, shown_digest: str, answer: audit.Answer) -> None:
    changes = needing_a_person(plan)
    if digest_of_changes(changes) != shown_digest:
        raise InputError(f"Plan {plan.id} does not hold the changes that were shown. Ask for approval again.")
    audit.record_answer(context.warehouse, plan.id, [change.id for change in changes], answer)


def approve_by_policy(context: Context, plan: Plan) -> list[Change]:
    """Approves the changes in mode auto, as of the plan's own time: a retry cannot undo a later rollback."""
    changes = [change for change in plan.changes if change.mode == "auto"]
    answer = audit.Answer(
        decision=Decision.APPROVED, approver="mode auto", channel="policy", decided_at=plan.created_at
    )
    audit.record_answer(context.warehouse, plan.id, [change.id for change in changes], answer)
    return changes


def approve_as_caller(context: Context, plan: Plan, changes: Sequence[Change], identity: str) -> None:
    answer = audit.Answer(
        decision=Decision.APPROVED, approver=identity, channel="cli", decided_at=datetime.now(UTC)
    )
    audit.record_answer(context.warehouse, plan.id, [change.id for change in changes], answer)
