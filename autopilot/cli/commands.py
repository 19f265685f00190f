"""What each command does. Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from autopilot.model.changes import Outcome
from autopilot.model.config import Config
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.plan import Plan
from autopilot.pipeline import deliver
from autopilot.pipeline import run as planning
from autopilot.pipeline.context import Context
from autopilot.report import markdown, records, terminal, wording
from autopilot.warehouse import audit, plans
from autopilot.warehouse.delta import Warehouse

# A pipe has no width, and rich would squeeze the table into 80 columns.
_PIPE_WIDTH = 160
_FORMATS = {"json": records.as_json, "csv": records.as_csv, "markdown": markdown.plan_page}


def run(config: Config, output: str, top: int) -> None:
    with _progress_bars(Context(config, Warehouse(config.warehouse, create=True))) as context:
        plan = planning.run(context)
    _print_plan(plan, output, top)
    if plan.failures:
        raise AutopilotError("The plan leaves out what failed.\n" + "\n".join(plan.failures))


def show(config: Config, plan_id: str, output: str, top: int) -> None:
    plan = plans.load(Warehouse(config.warehouse), plan_id)
    _print_plan(plan, output, top)
    _warn(plan.failures)


def apply(config: Config, plan_id: str, yes: bool) -> None:
    context = Context(config, Warehouse(config.warehouse))
    plan = plans.load(context.warehouse, plan_id)
    if not plan.changes:
        print(f"Plan {plan.id} changes nothing. Only workloads in mode approve or auto are ever patched.")
        return
    deliver.require_fresh(context, plan)
    _warn(plan.warnings)
    _confirm(
        terminal.changes_view(plan, plan.changes),
        f"Patch {wording.count(len(plan.changes), 'workload')}?",
        yes,
    )
    with _progress_bars(context) as context:
        outcomes = deliver.apply(context, plan, plan.changes, as_approver=True)
    _print_outcomes(outcomes)
    if applied_by := audit.last_applied_plan(context.warehouse, plan.changes):
        print(f"To undo it: autopilot rollback {applied_by}", file=sys.stderr)


def rollback(config: Config, plan_id: str, yes: bool) -> None:
    context = Context(config, Warehouse(config.warehouse))
    plan = deliver.plan_to_undo(context, plan_id)
    changes = deliver.undoable(context, plan)
    if not changes:
        applied_by = audit.last_applied_plan(context.warehouse, plan.changes)
        if applied_by not in (None, plan.id):
            raise InputError(f"Plan {plan.id} patched nothing. Plan {applied_by} did: roll that one back.")
        print(f"Nothing of plan {plan.id} is applied, so there is nothing to undo.")
        return
    _confirm(terminal.undo_view(plan, changes), f"Restore {wording.count(len(changes), 'workload')}?", yes)
    with _progress_bars(context) as context:
        outcomes = deliver.rollback(context, plan)
    _print_outcomes(outcomes)


def _print_plan(plan: Plan, output: str, top: int) -> None:
    if output in _FORMATS:
        print(_FORMATS[output](plan))
    else:
        _console().print(terminal.plan_view(plan, top))
    _warn(plan.warnings)


def _print_outcomes(outcomes: Sequence[Outcome]) -> None:
    _console().print(terminal.outcomes_view(outcomes))
    deliver.require_success(outcomes)


def _confirm(view: RenderableType, question: str, yes: bool) -> None:
    _console(stderr=True).print(view)
    try:
        agreed = yes or typer.confirm(question, err=True)
    except typer.Abort:
        raise InputError("There was no answer, so nothing was changed. In a script, give --yes.") from None
    if not agreed:
        raise AutopilotError("Nothing was changed.")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"Warning: {wording.printable(warning)}", file=sys.stderr)


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH)


@contextmanager
def _progress_bars(context: Context) -> Iterator[Context]:
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=_console(stderr=True), redirect_stdout=False) as bars:

        def advance(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield Context(context.config, context.warehouse, advance)
