"""The config as Airflow's processes see it."""

import os
from pathlib import Path

from autopilot.airflow import connections
from autopilot.model import config as configuration


def load(path: str | None) -> configuration.Config:
    config = configuration.load(Path(path) if path else None, warehouse=os.environ.get("AUTOPILOT_WAREHOUSE"))
    if config.usage_bigquery or config.warehouse.startswith("bigquery://"):
        return connections.with_google(config)
    return config
