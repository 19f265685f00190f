"""The part of extract that concerns replicas: HPAs with no target, and the owners' target sizes."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from autopilot.clients.prometheus import Prometheus
from autopilot.horizontal import counts, health
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import AutopilotError
from autopilot.model.hpa import Hpa
from autopilot.model.inventory import WORKLOAD_KEY, ContainerKey
from autopilot.model.owners import Ref
from autopilot.model.units import start_of
from autopilot.pipeline.context import Context
from autopilot.sources import target_sizes
from autopilot.warehouse import history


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
                answers = target_sizes.from_promql(Prometheus(cluster).within(row.namespace), promql, windows)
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
