"""Turns a snapshot of a cluster into rows of the `inventory` table, one for each container."""

import gc
import json
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.cluster import kills, managers, pod_specs, workloads
from autopilot.cluster.autoscalers import Autoscalers
from autopilot.cluster.capacity import Capacity
from autopilot.cluster.disruption import Budgets
from autopilot.cluster.snapshot import Snapshot, take_snapshot
from autopilot.cluster.workloads import Workload
from autopilot.horizontal import health
from autopilot.model.changes import FAILED_COLUMNS, SIZE_FIELDS
from autopilot.model.config import Config
from autopilot.model.errors import MALFORMED, InputError, cause_of
from autopilot.model.inventory import ContainerKey
from autopilot.model.owners import Owners, Ref
from autopilot.model.policy import stray_annotation
from autopilot.model.units import RECENT_KILL_SECONDS

# The columns that the audit fills in, as they are for a workload that Autopilot has never changed.
_UNCHANGED = {
    "change_age_seconds": np.nan,
    "rolled_back": False,
    "reverted": False,
    "is_resized": False,
    "hourly_resources": "null",
    "hourly_undone_age_seconds": np.nan,
    **dict.fromkeys(FAILED_COLUMNS.values(), np.nan),
}


@dataclass(frozen=True)
class ClusterInventory:
    containers: pd.DataFrame
    owners: Owners
    warnings: list[str]
    cluster_uid: str
    #: Each HPA whose target does not exist: that target, and the HPA's name.
    lost_hpas: list[tuple[Ref, str]]
    #: By the UID of the object that holds the template.
    workloads: dict[str, Workload]
    budgets: Budgets


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Decoded JSON is millions of objects and no cycle. Searching them took longer than all the rest."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_garbage_collection()
def read(client: Kubernetes, config: Config, now: datetime) -> ClusterInventory:
    snapshot = take_snapshot(client, config.namespaces)
    found, owners = workloads.find(snapshot, config.job_pool_label)
    autoscalers = Autoscalers(snapshot)
    describer = _Describer(snapshot, autoscalers, client.name, config, now)
    rows, warnings = [], list(snapshot.warnings)
    for workload in found:
        try:
            rows += list(describer.rows(workload))
        except (*MALFORMED, InputError) as error:
            warnings.append(f"{'/'.join(workload.ref)} cannot be read, and is left out: {cause_of(error)}.")
    lost_hpas = list(autoscalers.without_a_target())
    warnings += [
        f"The HPA {ref.namespace}/{name} is broken. {health.missing_target(*ref[1:])}"
        for ref, name in lost_hpas
    ]
    containers = pd.DataFrame(rows).fillna(np.nan).infer_objects()
    by_uid = {workload.target["metadata"]["uid"]: workload for workload in found}
    return ClusterInventory(
        containers, owners, warnings, snapshot.cluster_uid, lost_hpas, by_uid, autoscalers.budgets
    )


class _Describer:
    def __init__(
        self, snapshot: Snapshot, autoscalers: Autoscalers, cluster: str, config: Config, now: datetime
    ) -> None:
        self._cluster, self._config, self._now = cluster, config, now
        self._autoscalers, self._capacity = autoscalers, Capacity(snapshot)
        self._namespaces = {body["metadata"]["name"]: body for body in snapshot.objects["Namespace"]}

    def rows(self, workload: Workload) -> Iterator[dict[str, Any]]:
        spec, (namespace, kind, name) = workload.pod_spec, workload.ref
        defaults = self._capacity.defaults(namespace)
        annotated = [self._namespaces.get(namespace, {}), workload.target, workload.body]
        annotations = [body.get("metadata", {}).get("annotations") or {} for body in annotated]
        shared = self._capacity.columns(workload) | {
            "target_kind": workload.target_kind,
            "target_name": workload.target["metadata"]["name"],
            "target_uid": workload.target["metadata"]["uid"],
            "replicas": workload.replicas,
            "surge_pods": workload.surge_pods,
            "qos": pod_specs.qos_class(spec, defaults),
            "has_pod_resources": bool(spec.get("resources")),
            "rollout_note": workload.rollout_note,
            "has_memory_peaks": True,
            "owner": workload.operator,
        }
        in_template = pod_specs.by_name(spec)
        containers = _in_newest_pod(workload) | in_template
        if stray := stray_annotation(annotations[1] | annotations[2], containers):
            shared["policy_error"] = stray
        keys = {own: ContainerKey(self._cluster, namespace, kind, name, own) for own in containers}
        policies = {own: self._policy(key, workload, annotated, annotations) for own, key in keys.items()}
        if len({(policy["delivery"], policy["team"]) for policy in policies.values()}) > 1:
            shared["policy_error"] = (
                "its containers differ in delivery or team, which are for a whole workload"
            )
        scaler = self._autoscalers.scaler(workload)
        killed = list(kills.among(workload.pods))
        for container_name, container in containers.items():
            key, policy = keys[container_name], policies[container_name]
            sizes = pod_specs.effective_sizes(container, defaults)
            scaling = self._autoscalers.columns(workload, scaler, container_name)
            if policy["delivery"] != "rollout" and scaling["hpa"]:
                scaling["hpa_fixed"] = f"delivery: {policy['delivery']} cannot keep it in step with the pods"
            yield {
                **_UNCHANGED,
                "has_total_load": True,
                **key._asdict(),
                **{column: sizes.get(field) for field, column in SIZE_FIELDS.items()},
                **policy,
                **shared,
                **scaling,
                **self._live_kills([kill for kill in killed if kill.container == container_name]),
                "scaler": scaler.to_json() if scaler and container_name == min(containers) else "",
                "resources": json.dumps(container.get("resources")),
                "pod_resources": json.dumps(pod_specs.effective_block(container, defaults)),
                "resize_fixed": pod_specs.why_no_resize(kind, spec, container),
                "injected": container_name not in in_template,
                "heap_setting": pod_specs.heap_setting(spec, container),
            }

    def _policy(
        self, key: ContainerKey, workload: Workload, bodies: list[Object], annotations: list[dict[str, str]]
    ) -> dict[str, Any]:
        policy = self._config.policy_columns(key, *annotations)
        labels = [body.get("metadata", {}).get("labels") or {} for body in reversed(bodies)]
        policy["team"] = policy["team"] or ChainMap(*labels).get(self._config.team_label, "")
        policy["reverter"] = "" if policy["gitops_ignores_sizes"] else managers.gitops_tool(workload.target)
        if policy["reverter"] and (policy["mode"], policy["delivery"]) == ("auto", "rollout"):
            policy["mode"] = "approve"
        return policy

    def _live_kills(self, killed: list[kills.Kill]) -> dict[str, float | None]:
        def age_seconds(kill: kills.Kill) -> float:
            return (self._now - kill.at).total_seconds()

        recent = [kill for kill in killed if age_seconds(kill) < RECENT_KILL_SECONDS]
        return {
            "live_oom_age_seconds": min((age_seconds(k) for k in killed if not k.evicted), default=None),
            "live_oom_limit_bytes": max(filter(None, (k.limit_bytes for k in killed)), default=None),
            "live_eviction_age_seconds": min((age_seconds(k) for k in killed if k.evicted), default=None),
            "live_crowded_bytes": max(filter(None, (k.crowded_bytes for k in recent)), default=None),
        }


def _in_newest_pod(workload: Workload) -> dict[str, Object]:
    newest = max(workload.pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    return pod_specs.by_name(newest["spec"]) if newest else {}
