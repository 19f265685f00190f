"""The `autopilot` command. This module only declares it, so that --help loads no heavy library."""

import gc
import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from autopilot import __version__
from autopilot.model.errors import AutopilotError, InputError

app = typer.Typer(
    help="Sizes Kubernetes and OpenShift workloads from their own history.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and those can hold secrets.
    pretty_exceptions_enable=False,
)


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


def _path_option(help_text: str, envvar: str | None = None, metavar: str = "FILE") -> typer.models.OptionInfo:
    return typer.Option(help=help_text, envvar=envvar, metavar=metavar, show_default=False)


ConfigFile = Annotated[Path | None, _path_option("The config file. None is needed.", "AUTOPILOT_CONFIG")]
WarehouseFolder = Annotated[
    Path | None,
    _path_option(
        "The warehouse's folder; by default ~/.autopilot/warehouse.", "AUTOPILOT_WAREHOUSE", "LOCATION"
    ),
]
Kubeconfig = Annotated[Path | None, _path_option("The kubeconfig; by default the one that kubectl uses.")]
KubeContext = Annotated[str | None, typer.Option(help="The kubeconfig's context.", metavar="NAME")]
Format = Annotated[Output, typer.Option("--output", "-o", case_sensitive=False, help="The format.")]
Top = Annotated[int, typer.Option(min=0, help="How many rows the table shows; 0 for all.")]
PlanId = Annotated[str, typer.Argument(metavar="PLAN", help="A plan's id, or `latest`.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    prometheus: Annotated[str | None, typer.Option(metavar="URL", help="Read usage from Prometheus.")] = None,
    usage: Annotated[Path | None, _path_option("Read usage from a Parquet or CSV file.")] = None,
    selector: Annotated[str | None, typer.Option(help='Matchers for every query: cluster="east".')] = None,
    namespace: Annotated[
        list[str] | None, typer.Option("--namespace", "-n", help="Size only this namespace. Repeatable.")
    ] = None,
    output: Format = Output.TABLE,
    top: Top = 30,
    config: ConfigFile = None,
    warehouse: WarehouseFolder = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Size every container, and store the result as a plan. It never writes to a cluster."""
    from autopilot.cli import commands, settings

    loaded = settings.load(config, warehouse=warehouse, namespaces=namespace or None)
    loaded = settings.with_source(
        settings.with_cluster(loaded, kubeconfig, context), prometheus, selector, usage
    )
    commands.run(loaded, output, top)


@app.command()
def show(
    plan: PlanId = "latest",
    output: Format = Output.TABLE,
    top: Top = 30,
    config: ConfigFile = None,
    warehouse: WarehouseFolder = None,
) -> None:
    """Print a stored plan, such as one that the DAG made."""
    from autopilot.cli import commands, settings

    commands.show(settings.load(config, warehouse=warehouse), plan, output, top)


@app.command()
def apply(
    plan: PlanId,
    yes: Yes = False,
    config: ConfigFile = None,
    warehouse: WarehouseFolder = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Approve a plan under your Kubernetes identity, and patch the workloads that have opted in."""
    from autopilot.cli import commands, settings

    commands.apply(
        settings.with_cluster(settings.load(config, warehouse=warehouse), kubeconfig, context), plan, yes
    )


@app.command()
def rollback(
    plan: PlanId,
    yes: Yes = False,
    config: ConfigFile = None,
    warehouse: WarehouseFolder = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Restore the exact sizes from before a plan was applied."""
    from autopilot.cli import commands, settings

    loaded = settings.with_cluster(settings.load(config, warehouse=warehouse), kubeconfig, context)
    commands.rollback(loaded, plan, yes)


def main() -> None:
    # Loading the libraries makes many lasting objects, and searching them for garbage is wasted time.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except AutopilotError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
