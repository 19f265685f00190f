"""How the API server, which parses no DAG file, finds the config and the warehouse that the tasks use."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.models.serialized_dag import SerializedDagModel

from autopilot.airflow.compat import conf
from autopilot.airflow.dags.common import CONFIG_KEY
from autopilot.airflow.provider import DEFAULT_DAG_ID
from autopilot.model.errors import InputError, NoWarehouseError

if TYPE_CHECKING:
    from autopilot.pipeline.context import Context

# Opening a warehouse costs a query, and a sign-in where it is BigQuery.
_last: "Context | None" = None


def dag_id() -> str:
    return conf.get("autopilot", "dag_id", fallback=None) or DEFAULT_DAG_ID


def context() -> "Context":
    """The config is read for each request, so that an edit needs no restart."""
    from autopilot.airflow import settings
    from autopilot.pipeline.context import Context
    from autopilot.warehouse.opening import open_warehouse

    global _last
    path = _config_file()
    config = settings.load(path)
    if (last := _last) and last.config == config:
        return last
    try:
        _last = opened = Context(config, open_warehouse(config))
    except NoWarehouseError:
        fix = (
            "mount the workers' warehouse here too, or use s3:// or bigquery://"
            if path
            else "give the API server the workers' AUTOPILOT_CONFIG"
        )
        raise NoWarehouseError(
            f"The API server finds no warehouse at {config.warehouse}. Run the DAG {dag_id()}. "
            f"If it has already run, {fix}."
        ) from None
    return opened


def _config_file() -> str | None:
    stored = SerializedDagModel.get(dag_id())
    of_the_dag = stored.dag.default_args.get(CONFIG_KEY) if stored else None
    named = [path for path in (of_the_dag, os.environ.get("AUTOPILOT_CONFIG")) if path]
    found = next((path for path in named if Path(path).is_file()), None)
    if named and not found:
        raise InputError(
            f"The API server has no config file at {' or '.join(named)}. Mount it there, or set "
            "AUTOPILOT_CONFIG on the API server to a copy of it."
        )
    return found
