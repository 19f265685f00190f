"""The `autopilot report` command. As in the parent module, heavy libraries load only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from autopilot.cli.options import ConfigFile, Namespaces, WarehouseLocation
from autopilot.model.errors import InputError

app = typer.Typer()


@app.command()
def report(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="Where to write it.")] = Path(
        "autopilot-report.html"
    ),
    namespace: Namespaces = None,
    details: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many workloads get a page of their own.")
    ] = 100,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Write the fleet, its workloads, the latest plan and the audit trail as one HTML file."""
    from autopilot.cli import console
    from autopilot.model import config as configuration
    from autopilot.pipeline.browsing import single_file
    from autopilot.pipeline.context import Context
    from autopilot.warehouse.opening import open_warehouse

    # The ending also keeps a slip from overwriting a config or a usage file.
    if file.suffix.lower() not in (".html", ".htm") or not file.absolute().parent.is_dir():
        raise InputError(f"Cannot write the report to {file}. Name an .html file in a folder that exists.")
    loaded = configuration.load(config, warehouse=warehouse)
    with console.with_progress(Context(loaded, open_warehouse(loaded))) as context:
        content = single_file.build(context, details, namespace or ())
    try:
        file.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write the report to {file}: {error}") from error
    print(file.absolute())
