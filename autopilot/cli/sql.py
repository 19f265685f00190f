"""The `autopilot sql` command. As in the parent module, heavy libraries load only when it runs."""

from enum import StrEnum
from typing import Annotated

import typer

from autopilot.cli.options import ConfigFile, WarehouseLocation

app = typer.Typer()


class RowsOutput(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


@app.command()
def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY|VIEW]", help="A SELECT statement, or a view's name.")
    ] = None,
    output: Annotated[
        RowsOutput, typer.Option("--output", "-o", case_sensitive=False, help="The format.")
    ] = RowsOutput.TABLE,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
) -> None:
    """Query the audit views and the warehouse's tables. With no argument, list the views."""
    from autopilot.model import config as configuration
    from autopilot.report import results
    from autopilot.warehouse import querying, views
    from autopilot.warehouse.opening import open_warehouse

    if query is None:
        rows = views.listing()
    else:
        rows = querying.answer(open_warehouse(configuration.load(config, warehouse=warehouse)), query)
    print({"table": results.as_text, "json": results.as_json, "csv": results.as_csv}[output](rows))
