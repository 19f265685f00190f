"""The commands that make, show and apply plans."""

import sys
from collections.abc import Sequence

from autopilot.cli import console
from autopilot.model.changes import Action, Outcome, Status
from autopilot.model.config import Config
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.plan import Plan
from autopilot.pipeline import deliver
from autopilot.pipeline import run as planning
from autopilot.pipeline.context import Context
from autopilot.report import markdown, records, terminal, wording
from autopilot.warehouse import audit, plans
from autopilot.warehouse.delta import Warehouse

_FORMATS = {"json": records.as_json, "csv": records.as_csv, "markdown": markdown.plan_page}


def run(config: Config, output: str, top: int) -> None:
    with console.with_progress(Context(config, Warehouse(config.warehouse, create=True))) as context:
        plan = planning.run(context)
    _print_plan(plan, output, top)
    if plan.failures:
        raise AutopilotError("The plan leaves out what failed.\n" + "\n".join(plan.failures))


def show(config: Config, plan_id: str, output: str, top: int) -> None:
    plan = plans.load(Warehouse(config.warehouse), plan_id)
    _print_plan(plan, output, top)
    console.warn(plan.failures)


def apply(config: Config, plan_id: str, yes: bool, wait_seconds: int) -> None:
    context = Context(config, Warehouse(config.warehouse))
    plan = plans.load(context.warehouse, plan_id)
    if not plan.changes:
        print(f"Plan {plan.id} changes nothing. Only workloads in mode approve or auto are ever patched.")
        return
    if not deliver.begun(context, plan, Action.APPLY, plan.changes):
        deliver.require_fresh(context, plan)
    console.warn(plan.warnings)
    console.confirm(
        terminal.changes_view(plan, plan.changes),
        f"Patch {wording.workloads(plan.changes)}?",
        yes,
    )
    with console.with_progress(context) as context:
        outcomes = deliver.apply(context, plan, plan.changes, as_approver=True)
        outcomes = deliver.wait_for_rollouts(context, plan, Action.APPLY, outcomes, wait_seconds)
    _print_outcomes(outcomes, f"autopilot apply {plan.id}")
    if applied_by := audit.last_applied_plan(context.warehouse, plan.changes):
        print(f"To undo it: autopilot rollback {applied_by}", file=sys.stderr)


def rollback(config: Config, plan_id: str, yes: bool, wait_seconds: int) -> None:
    context = Context(config, Warehouse(config.warehouse))
    plan = deliver.plan_to_undo(context, plan_id)
    changes = deliver.undoable(context, plan)
    if not changes:
        applied_by = audit.last_applied_plan(context.warehouse, plan.changes)
        if applied_by not in (None, plan.id):
            raise InputError(f"Plan {plan.id} patched nothing. Plan {applied_by} did: roll that one back.")
        print(f"Nothing of plan {plan.id} is applied, so there is nothing to undo.")
        return
    console.confirm(terminal.undo_view(plan, changes), f"Restore {wording.workloads(changes)}?", yes)
    with console.with_progress(context) as context:
        outcomes = deliver.rollback(context, plan)
        outcomes = deliver.wait_for_rollouts(context, plan, Action.ROLLBACK, outcomes, wait_seconds)
    _print_outcomes(outcomes, f"autopilot rollback {plan.id}")


def _print_plan(plan: Plan, output: str, top: int) -> None:
    if output in _FORMATS:
        print(_FORMATS[output](plan))
    else:
        console.show(terminal.plan_view(plan, top))
    console.warn(plan.warnings)


def _print_outcomes(outcomes: Sequence[Outcome], command: str) -> None:
    console.show(terminal.outcomes_view(outcomes))
    if any(outcome.status is Status.WAITING for outcome in outcomes):
        console.warn([f"Until the rest is made, the HPA runs more pods than it needs. Repeat: {command}"])
    deliver.require_success(outcomes)
