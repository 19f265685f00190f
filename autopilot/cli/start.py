"""The commands for getting started. As in the parent module, heavy libraries load only when one runs."""

from pathlib import Path
from typing import Annotated

import typer

from autopilot.cli.options import (
    ConfigFile,
    Kubeconfig,
    KubeContext,
    Namespaces,
    PlainFormat,
    PlainOutput,
    WarehouseLocation,
    path_option,
)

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
def doctor(
    prometheus: Annotated[str | None, typer.Option(metavar="URL", help="Check this Prometheus.")] = None,
    bigquery: Annotated[str | None, typer.Option(metavar="TABLE", help="Check this table of usage.")] = None,
    usage: Annotated[Path | None, path_option("Check this usage file.")] = None,
    selector: Annotated[str | None, typer.Option(help='Matchers for every query: cluster="east".')] = None,
    namespace: Namespaces = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    timeout: Annotated[
        float,
        typer.Option(min=0.1, max=3600, metavar="SECONDS", help="The wait for a server's first answer."),
    ] = 10,
    output: PlainFormat = PlainOutput.TABLE,
    config: ConfigFile = None,
    warehouse: WarehouseLocation = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Check the config, Prometheus, the clusters and the warehouse, and say how to fix each gap."""
    from autopilot.cli import doctor
    from autopilot.model import overrides
    from autopilot.pipeline.doctor.settings import read

    loaded, of_config = read(config, warehouse=warehouse, namespaces=namespace or None)
    if loaded:
        loaded = overrides.with_source(
            overrides.with_cluster(loaded, kubeconfig, context), prometheus, selector, usage, bigquery
        )
    sections = doctor.examine(loaded, of_config, timeout)
    doctor.show(sections, output)
    doctor.leave(doctor.exit_code(sections, strict))


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for an editor or a linter."""
    from autopilot.cli import scaffold

    print(scaffold.schema_text(), end="")
