"""The commands for getting started. As in the parent module, heavy libraries load only when one runs."""

from pathlib import Path
from typing import Annotated

import typer

from autopilot.cli.options import KubeContext, path_option

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="Where to write; by default here.", show_default=False)
    ] = Path(),
    dags: Annotated[
        Path | None, path_option("Airflow's DAG folder; by default FOLDER/dags.", metavar="FOLDER")
    ] = None,
    prometheus: Annotated[str | None, typer.Option(metavar="URL", help="Where Prometheus is.")] = None,
    warehouse: Annotated[
        str | None,
        path_option("A folder, s3://BUCKET/PREFIX or bigquery://PROJECT/DATASET.", metavar="LOCATION"),
    ] = None,
    context: KubeContext = None,
    pods: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="For an Airflow without Autopilot: run the stages as pods."),
    ] = None,
) -> None:
    """Write a short config, its schema and the DAG files. A file that is already there is left as it is."""
    from autopilot.cli import pod_dags, scaffold

    folder = folder.expanduser()
    dags = dags.expanduser() if dags else folder / "dags"
    files = scaffold.config_files(folder, prometheus, warehouse, context)
    files |= scaffold.dag_files(dags) if pods is None else pod_dags.files(dags, pods)
    for path, text in files.items():
        print(scaffold.write_new(path, text))
    if pods:
        print(pod_dags.next_steps(folder / scaffold.CONFIG_NAME, dags))
    else:
        print(scaffold.next_steps(folder, dags, knows_prometheus=bool(prometheus)))


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for an editor or a linter."""
    from autopilot.cli import scaffold

    print(scaffold.schema_text(), end="")
