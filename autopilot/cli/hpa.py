"""The `autopilot hpa` commands. As in the parent module, heavy libraries load only when one runs."""

from pathlib import Path
from typing import Annotated

import typer

from autopilot.cli.options import ConfigFile, PlainFormat, PlainOutput, WarehouseLocation, path_option

app = typer.Typer(help="Ask a model of the HorizontalPodAutoscaler.", no_args_is_help=True)

Classic = Annotated[
    bool, typer.Option("--classic", help="OpenShift's classic HPA instead of autoscaling/v2.")
]


@app.command()
def replicas(
    target: Annotated[
        str, typer.Option(help="A percentage of the request or, with no request, an amount a pod.")
    ],
    usage: Annotated[
        str, typer.Option(help="Each pod's usage, `missing` or `unready`, as in 1.1,1400m,missing.")
    ],
    request: Annotated[str | None, typer.Option(help="Each pod's request, as in 1.4, 500m or 2Gi.")] = None,
    min_replicas: Annotated[int, typer.Option("--min", min=1)] = 1,
    max_replicas: Annotated[int, typer.Option("--max", min=1, show_default=False)] = 2**31 - 1,
    classic: Classic = False,
) -> None:
    """Print the count that an HPA moves to next, if this usage has held for a while."""
    from autopilot.cli import hpa_commands

    hpa_commands.replicas(request, target, usage, (min_replicas, max_replicas), classic)


@app.command()
def explain(
    name: Annotated[
        str, typer.Argument(metavar="[NAMESPACE/NAME]", help="An HPA or its target; by default all.")
    ] = "",
    file: Annotated[Path | None, path_option("Read manifests instead of the latest plan.")] = None,
    usage: Annotated[str, typer.Option(help="With --file: each pod's CPU usage, as in 0.5,700m.")] = "",
    output: PlainFormat = PlainOutput.TABLE,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Show each HPA's three conditions, and what is wrong with it."""
    from autopilot.cli import hpa_commands
    from autopilot.model import config as configuration

    hpa_commands.explain(configuration.load(config, warehouse=warehouse), name, file, usage, output)


@app.command()
def backtest(
    file: Annotated[Path, typer.Argument(metavar="LOADS", help="A file of timestamp, workload and load.")],
    classic: Classic = False,
    output: PlainFormat = PlainOutput.TABLE,
    config: ConfigFile = None,
) -> None:
    """Replay load under hourly floors, beside a plain HPA with the same replica-hours."""
    from autopilot.cli import hpa_commands
    from autopilot.model import config as configuration

    hpa_commands.backtest(configuration.load(config), file, classic, output)
