"""Replica settings and HPAs, in words and cells."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from autopilot.model.changes import Change
from autopilot.model.plan import Plan
from autopilot.model.scaling import SETTINGS

HEADINGS = dict(zip(SETTINGS, ("Replicas", "Minimum", "Maximum", "CPU target", "Memory target"), strict=True))


def managed(plan: Plan) -> pd.DataFrame:
    """Changes first."""
    rows = plan.workloads[plan.workloads["managed"]]
    return rows.sort_values("verdict", key=lambda verdicts: verdicts != "change", kind="stable")


def rows_of(plan: Plan, changes: Sequence[Change]) -> pd.DataFrame:
    ids = {change.id for change in changes}
    return plan.workloads[[not ids.isdisjoint(own) for own in plan.workloads["change_ids"]] or slice(0)]


def used_settings(rows: pd.DataFrame) -> list[str]:
    stages = ("current", "recommended", "planned")
    return [name for name in SETTINGS if rows[[f"{stage}_{name}" for stage in stages]].notna().any(axis=None)]


def cell(row: Any, setting: str, with_goal: bool) -> str:
    now, step, goal = (
        "-" if math.isnan(value) else f"{value:.0f}{'%' * setting.endswith('_target')}"
        for value in (getattr(row, f"{stage}_{setting}") for stage in ("current", "planned", "recommended"))
    )
    text = now if step == now else f"{now} → {step}"
    return f"{text} ({goal})" if with_goal and goal not in ("-", step) else text


def verdict(row: Any) -> str:
    return "advice" if row.verdict == "change" and not len(row.change_ids) else row.verdict


def diagnosis(row: Any) -> dict[str, Any]:
    """From a row of `replica_advice`."""
    names = {column: getattr(row, column) for column in ("cluster", "namespace", "hpa", "kind", "workload")}
    return names | {"conditions": json.loads(row.conditions), "problems": list(row.problems)}


def diagnosis_lines(found: dict[str, Any]) -> Iterator[str]:
    yield f"HPA {found['namespace']}/{found['hpa']} scales the {found['kind']} {found['workload']}"
    for condition in found["conditions"]:
        yield "  {type:15}{status!s:7}{reason:26}{message}".format_map(condition)
    yield from (f"  Problem: {problem}" for problem in found["problems"])
