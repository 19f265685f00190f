"""Fitted fleet models, one for each day."""

from dataclasses import dataclass

import pandas as pd

from autopilot.forecast.forecaster import Forecaster
from autopilot.model.text import digest
from autopilot.model.units import RESOURCE_KEYS, start_of
from autopilot.warehouse.base import Warehouse


@dataclass(frozen=True)
class StoredModels:
    #: Names the latest. Empty where there is none.
    latest_id: str
    #: For CPU and for memory, oldest first.
    forecasters: list[list[Forecaster]]


def name(lineage: str, fitted_window: int) -> str:
    return f"{start_of(fitted_window):%Y%m%d}-{digest(lineage)[:8]}"


def exists(warehouse: Warehouse, model_id: str) -> bool:
    return warehouse.count("models", [("model_id", "=", model_id)]) > 0


def store(warehouse: Warehouse, lineage: str, fitted_window: int, fitted: list[Forecaster | None]) -> None:
    """A day with too little history is stored too, so that it is not tried again every hour."""
    row = {
        f"{key}_forecaster": found and found.to_bytes()
        for key, found in zip(RESOURCE_KEYS, fitted, strict=True)
    }
    rows = pd.DataFrame([row | {"lineage": lineage, "fitted_at": start_of(fitted_window)}])
    warehouse.replace("models", rows, model_id=name(lineage, fitted_window))


def load(warehouse: Warehouse, lineage: str, windows: range) -> StoredModels:
    with warehouse.scan(
        "models",
        [
            ("lineage", "=", lineage),
            ("fitted_at", ">=", start_of(windows.start)),
            ("fitted_at", "<=", start_of(windows.stop)),
        ],
    ) as cursor:
        rows = cursor.execute(
            """SELECT cpu_forecaster, memory_forecaster, model_id FROM models
               WHERE coalesce(cpu_forecaster, memory_forecaster) IS NOT NULL ORDER BY fitted_at"""
        ).fetchall()
    forecasters = [[Forecaster.from_bytes(row[column]) for row in rows if row[column]] for column in (0, 1)]
    return StoredModels(rows[-1][2] if rows else "", forecasters)
