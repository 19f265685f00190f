"""Why one workload has the sizes that it has: the model that won, its record, and the guardrails."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from autopilot.model.quantities import readable
from autopilot.model.units import RESOURCE_KEYS, RESOURCE_UNITS, RESOURCES, describe_duration
from autopilot.report import records, terminal, wording

#: A label, a column's name after `cpu_` and `memory_`, and a format. None is an amount of the resource.
_ROWS: tuple[tuple[str, str, Callable[[Any], str] | None], ...] = (
    ("Model", "model", wording.printable),
    ("Advice", "advice_{unit}", None),
    ("Median usage", "median_{unit}", None),
    ("Peak usage", "peak_{unit}", None),
    ("History", "history_seconds", describe_duration),
    ("Time above this model", "overrun_share", "{:.1%}".format),
    ("Cost of this model", "winner_cost", None),
    ("Cheapest of the ensemble", "ensemble_cost", None),
    ("Fleet model", "fleet_cost", None),
    ("Moving window", "window_cost", None),
)


def view(containers: pd.DataFrame, workloads: pd.DataFrame) -> RenderableType:
    parts = [part for row in containers.itertuples() for part in _container(row)]
    parts += terminal.replica_view(workloads, with_goal=True)
    first = containers.iloc[0]
    if containers.filter(like="_cost").notna().any(axis=None):
        note = (
            "A cost is what a model's past advice came to in idle request, with shortage and changes priced "
            f"in. Another model takes over when it is {json.loads(first['costs'])['switch']:.0%} cheaper."
        )
        parts.append(Text(note, "dim"))
    fleet_model = f", fleet model {first['fleet_model']}" if first["fleet_model"] else ""
    return Group(*parts, Text(f"Plan {first['run_id']}, recommender {first['method']}{fleet_model}.", "dim"))


def as_json(containers: pd.DataFrame, workloads: pd.DataFrame) -> str:
    rows = containers.drop(columns=["extraction", "shard"]).assign(costs=containers["costs"].map(json.loads))
    return records.dumps(
        {
            "plan": rows["run_id"].iloc[0],
            "containers": rows.drop(columns="run_id").to_dict("records"),
            "workloads": records.workloads(workloads),
        }
    )


def _container(row: Any) -> Iterator[RenderableType]:
    title = f"{row.kind} {wording.name(row, True)}, container {row.container}: {wording.verdict(row)}"
    yield Text(wording.printable(title), "bold")
    table = terminal.plain_table("", "CPU", "Memory", justify="left")
    for size in ("request", "limit"):
        table.add_row(
            size.title(),
            *(
                wording.size(row, f"{key}_{size}_{unit}")
                for key, unit in zip(RESOURCE_KEYS, RESOURCE_UNITS, strict=True)
            ),
        )
    for label, column, show in _ROWS:
        cells = [_cell(row, resource, column, show) for resource in RESOURCES]
        if cells != ["-", "-"]:
            table.add_row(label, *map(Text, cells))
    yield table
    yield from (Text(f"- {wording.printable(reason)}") for reason in row.reasons)
    yield ""


def _cell(row: Any, resource: int, column: str, show: Callable[[Any], str] | None) -> str:
    key = RESOURCE_KEYS[resource]
    value = getattr(row, f"{key}_{column.format(unit=RESOURCE_UNITS[resource])}")
    if math.isnan(getattr(row, f"{key}_history_seconds")) or pd.isna(value):
        return "-"
    return show(value) if show else readable(value, resource)
