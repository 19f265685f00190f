"""Lays what the audit remembers over the sizes that a run has found."""

import json
from datetime import datetime, timedelta
from typing import Any

import msgspec
import pandas as pd

from autopilot.cluster import patching, pod_specs, resizing
from autopilot.cluster.inventory import ClusterInventory
from autopilot.cluster.workloads import Workload
from autopilot.model.changes import FAILED_COLUMNS, SIZE_FIELDS, Action, Delivery, Edit, Status
from autopilot.model.findings import Patch, Verdict
from autopilot.pipeline.context import Context
from autopilot.warehouse import audit, watches

# A full cluster gets more nodes, and a workload that needs to grow cannot wait for ever.
FAILED_GROWTH_REST = timedelta(days=7)


def add(context: Context, ledger: audit.Ledger, inventory: ClusterInventory, now: datetime) -> None:
    """Edits the inventory's containers in place."""
    steady, hourly = ledger.steady_resizes, ledger.hourly_resizes
    failed = _failed_sizes(context, ledger.cluster, now)
    containers, known = inventory.containers, {}
    containers["seen_at"] = now
    for row in containers[containers["target_uid"].isin([*steady, *hourly])].itertuples():
        workload = inventory.workloads[row.target_uid]
        columns: dict[str, Any] = dict(failed.get((row.target_uid, row.container), {}))
        if patch := steady.get(row.target_uid):
            columns |= _after_steady(row, workload, patch, now)
        if patch := hourly.get(row.target_uid):
            columns |= _after_hourly(row, workload, patch, now)
        known[row.Index] = columns
    for column, values in pd.DataFrame.from_dict(known, orient="index").items():
        containers.loc[values.dropna().index, column] = values.dropna().tolist()


def _after_steady(row: Any, workload: Workload, patch: Patch, now: datetime) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "change_age_seconds": (now - patch.at).total_seconds(),
        "rolled_back": patch.action is Action.ROLLBACK,
    }
    has_landed = patch.status in (Status.DONE, Status.PATCHED)
    if has_landed and row.delivery == Delivery.ROLLOUT and patching.is_reverted(workload.target, patch.made):
        # Its undo would not stick either, so it must not go unattended.
        columns |= {"reverted": True, "mode": "approve" if row.mode == "auto" else row.mode}
    if row.delivery == Delivery.IN_PLACE and (edit := _standing(row, workload, patch)):
        sizes = pod_specs.written_sizes(edit.after)
        columns |= {column: sizes.get(field) for field, column in SIZE_FIELDS.items()}
        columns |= {"pod_resources": json.dumps(edit.after), "is_resized": True}
    return columns


def _after_hourly(row: Any, workload: Workload, patch: Patch, now: datetime) -> dict[str, Any]:
    if patch.action is Action.ROLLBACK:
        return {"hourly_undone_age_seconds": (now - patch.at).total_seconds()}
    edit = _standing(row, workload, patch)
    return {"hourly_resources": json.dumps(edit.after)} if edit else {}


def _standing(row: Any, workload: Workload, patch: Patch) -> Edit | None:
    """A size in place lapses when the template's sizes change, since that replaces the pods."""
    if not patch.change.resizes_pods or resizing.edited_in_template(workload.target, patch.change):
        return None
    return next((edit for edit in patch.made.edits if edit.container == row.container), None)


def _failed_sizes(context: Context, cluster: str, now: datetime) -> dict[tuple[str, str], dict[str, float]]:
    since = now - timedelta(days=context.config.watch.failed_size_days)
    harmful = watches.findings(context.warehouse, since, cluster=cluster, verdict=Verdict.HARMFUL.value)
    failed: dict[tuple[str, str], dict[str, float]] = {}
    for row in harmful[harmful["delivery"] != Delivery.HOURLY].itertuples():
        for edit in msgspec.json.decode(row.edits, type=list[Edit]):
            before, after = pod_specs.written_sizes(edit.before), pod_specs.written_sizes(edit.after)
            moved = {field: amount for field, amount in after.items() if before.get(field) != amount}
            if now - row.found_at > FAILED_GROWTH_REST:
                moved = {field: amount for field, amount in moved.items() if pod_specs.lowers(edit, field[1])}
            columns = failed.setdefault((row.target_uid, edit.container), {})
            columns |= {FAILED_COLUMNS[field]: amount for field, amount in moved.items()}
    return failed
