"""The commands that make and show plans."""

from autopilot.cli import console
from autopilot.model.config import Config
from autopilot.model.errors import AutopilotError
from autopilot.model.plan import Plan
from autopilot.pipeline import maintain
from autopilot.pipeline import run as planning
from autopilot.pipeline.context import Context
from autopilot.report import markdown, records, terminal
from autopilot.warehouse import plans
from autopilot.warehouse.opening import open_warehouse

_FORMATS = {"json": records.as_json, "csv": records.as_csv, "markdown": markdown.plan_page}


def run(config: Config, output: str, top: int) -> None:
    with console.with_progress(Context(config, open_warehouse(config, create=True))) as context:
        plan = planning.run(context)
    _print_plan(plan, output, top)
    console.warn(maintain.after_run(context))
    if plan.failures:
        raise AutopilotError("The plan leaves out what failed.\n" + "\n".join(plan.failures))


def show(config: Config, plan_id: str, output: str, top: int) -> None:
    plan = plans.load(open_warehouse(config), plan_id)
    _print_plan(plan, output, top)
    console.warn(plan.failures)


def _print_plan(plan: Plan, output: str, top: int) -> None:
    if output in _FORMATS:
        print(_FORMATS[output](plan))
    else:
        console.show(terminal.plan_view(plan, top))
    console.warn(plan.warnings)
