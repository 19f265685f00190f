"""The part of extract that concerns replicas: what the audit remembers, and the owners' target sizes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import pandas as pd

from autopilot.clients.prometheus import Prometheus
from autopilot.cluster import pod_specs
from autopilot.horizontal import counts, health
from autopilot.model.changes import Action
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.errors import AutopilotError
from autopilot.model.hpa import Hpa
from autopilot.model.inventory import WORKLOAD_KEY, ContainerKey
from autopilot.model.owners import Ref
from autopilot.model.scaling import TARGETS, Scaler
from autopilot.model.units import HOUR_SECONDS, describe_duration, start_of
from autopilot.pipeline.context import Context
from autopilot.sources import target_sizes
from autopilot.warehouse import history, moves
from autopilot.warehouse.moves import Trail


def add_memory(context: Context, cluster: str, containers: pd.DataFrame, now: datetime) -> None:
    """Tells Autopilot's own settings from the owner's, and finds changes that are half made."""
    trails, unfinished = moves.read(context.warehouse, cluster)
    touched = {uid for uid, _ in trails}
    for row in containers[containers["scaler"] != ""].itertuples():
        scaler = Scaler.from_json(row.scaler)
        if scaler.uid in touched:
            containers.loc[row.Index, "scaler"] = _remembering(scaler, trails, context.config, now).to_json()
        if (begun := unfinished.get(row.target_uid)) and begun.scaling.uid == scaler.uid:
            own = containers["target_uid"] == row.target_uid
            resources = dict(
                zip(containers["container"][own], map(json.loads, containers["resources"][own]), strict=True)
            )
            if _is_half_made(begun, scaler, resources):
                containers.loc[own, "hpa_fixed"] = (
                    f"a change is half made: `autopilot {begun.action} {begun.plan_id}` finishes it"
                )
                containers.loc[row.Index, "scaler"] = replace(
                    scaler, fixed=containers.loc[row.Index, "hpa_fixed"]
                ).to_json()


def _remembering(
    scaler: Scaler, trails: dict[tuple[str, str], Trail], config: Config, now: datetime
) -> Scaler:
    for setting, slot in scaler.slots.items():
        if trail := trails.get((scaler.uid, setting)):
            age_seconds = (now - trail.at).total_seconds()
            if setting != "max_replicas":
                is_ours = slot.written in trail.ours
                scaler = replace(
                    scaler, owner_low=trail.owners if is_ours else None, change_age_seconds=age_seconds
                )
            wait_seconds = config.guardrails.shrink_cooldown_hours * HOUR_SECONDS - age_seconds
            reverted = slot.written == trail.owners and slot.written not in trail.ours
            if wait_seconds > 0 and (reverted or trail.action == Action.ROLLBACK):
                event = (
                    "was rolled back"
                    if trail.action == Action.ROLLBACK
                    else "has been reverted, as GitOps would"
                )
                advice = f"Make it at its source, or wait {describe_duration(wait_seconds)} for another try."
                scaler = replace(scaler, undone=f"The last change of {setting} {event}. {advice}")
    return scaler


def _is_half_made(begun: moves.Unfinished, scaler: Scaler, resources: dict[str, Any]) -> bool:
    """Whether some of its parts stand as they were before it, and some as after."""
    sides = set()
    for move in (move for move in begun.scaling.moves if move.setting in TARGETS):
        written = scaler.slots[move.setting].written if move.setting in scaler.slots else None
        sides.add("before" if written == move.before else "after" if written == move.after else "edited")
    keys = begun.scaling.target_resources
    for edit in begun.edits:
        live, before, after = (
            pod_specs.requests_of(r, keys) for r in (resources.get(edit.container), edit.before, edit.after)
        )
        if before != after:
            sides.add("before" if live == before else "after" if live == after else "edited")
    return sides == {"before", "after"}


def lost_hpa(cluster: str, target: Ref, name: str) -> dict[str, Any]:
    """The row of `replica_advice` for an HPA whose target does not exist."""
    hpa = Hpa(target_kind=target.kind, target_name=target.name, max_replicas=1)
    return dict(zip(WORKLOAD_KEY, (cluster, *target), strict=True)) | {
        "hpa": name,
        "conditions": json.dumps([condition._asdict() for condition in health.conditions(hpa, None, [])]),
        "problems": [health.missing_target(target.kind, target.name)],
    }


def ask_owners(
    context: Context, cluster: ClusterSettings, containers: pd.DataFrame, source: str, end_window: int
) -> Iterator[dict[str, Any]]:
    """Rows of the `target_sizes` table. A query that fails holds up its own workload alone."""
    config = context.config
    windows = range(end_window - counts.deferred_windows(config.replica_counts), end_window)
    firsts = containers.drop_duplicates(WORKLOAD_KEY)
    for row in firsts[firsts["has_target_size"]].itertuples():
        key = {column: getattr(row, column) for column in WORKLOAD_KEY}
        policy = config.configured(ContainerKey(**key, container=row.container))
        try:
            if promql := policy.get("target_size_promql"):
                answers = target_sizes.from_promql(Prometheus(cluster.prometheus), promql, windows)
            else:
                with history.of_workload(context.warehouse, source, key) as connection:
                    answers = target_sizes.from_sql(connection, policy["target_size_sql"])
            period = start_of(windows.start + 1), start_of(end_window)
            size = target_sizes.highest(answers, *period, config.guardrails.max_data_age_minutes * 60)
            yield key | {"replicas": size, "error": ""}
        except AutopilotError as error:
            yield key | {
                "replicas": float("nan"),
                "error": f"Its target-size query failed: {str(error).rstrip('.')}.",
            }
