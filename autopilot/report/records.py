"""Results for programs: JSON and CSV."""

import math
from typing import Any

import msgspec

from autopilot.model.inventory import CONTAINER_KEY
from autopilot.model.plan import Plan
from autopilot.model.sizes import SIZE_COLUMNS

_STAGES = ("current", "recommended", "planned")
_FACTS = [
    "verdict",
    "mode",
    "change_id",
    "replicas",
    "planned_monthly_saving",
    "recommended_monthly_saving",
    "method",
    "cpu_model",
    "memory_model",
]


def as_json(plan: Plan) -> str:
    containers = [
        {
            **{column: row[column] for column in CONTAINER_KEY},
            **{
                stage: {size: _size(size, row[f"{stage}_{size}"]) for size in SIZE_COLUMNS}
                for stage in _STAGES
            },
            **{column: row[column] for column in _FACTS},
            "guardrails": list(row["guardrails"]),
            "reasons": list(row["reasons"]),
        }
        for row in plan.containers.to_dict("records")
    ]
    document = {
        "plan": plan.id,
        "created_at": plan.created_at.isoformat(),
        "warnings": plan.warnings,
        "failures": plan.failures,
        "containers": containers,
    }
    return dumps(document)


def dumps(document: Any) -> str:
    """A number that is unknown or infinite becomes null."""
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=lambda value: value.tolist())).decode()


def as_csv(plan: Plan) -> str:
    rows = plan.containers
    sizes = [f"{stage}_{size}" for stage in _STAGES for size in SIZE_COLUMNS]
    table = rows[CONTAINER_KEY + sizes + _FACTS].assign(reasons=rows["reasons"].map(" ".join))
    for column in [*CONTAINER_KEY, "reasons"]:
        # A spreadsheet would run a cell that starts like a formula.
        table[column] = table[column].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    table.insert(0, "plan", plan.id)
    return table.to_csv(index=False, float_format="%.15g", lineterminator="\n").removesuffix("\n")


def _size(column: str, amount: float) -> float | None:
    if math.isnan(amount):
        return None
    return round(amount) if column.endswith("_bytes") else amount
