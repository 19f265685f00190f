"""Turns a snapshot of a cluster into rows of the `inventory` table, one for each container."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.cluster import pod_specs, workloads
from autopilot.cluster.autoscalers import Autoscalers
from autopilot.cluster.capacity import Capacity
from autopilot.cluster.snapshot import Snapshot, take_snapshot
from autopilot.cluster.workloads import Workload
from autopilot.horizontal import health
from autopilot.model.changes import SIZE_FIELDS
from autopilot.model.config import Config
from autopilot.model.errors import MALFORMED, InputError, cause_of
from autopilot.model.inventory import ContainerKey
from autopilot.model.owners import Owners, Ref
from autopilot.model.policy import stray_annotation


@dataclass(frozen=True)
class ClusterInventory:
    containers: pd.DataFrame
    owners: Owners
    warnings: list[str]
    cluster_uid: str
    #: Each HPA whose target does not exist: that target, and the HPA's name.
    lost_hpas: list[tuple[Ref, str]]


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
    return ClusterInventory(containers, owners, warnings, snapshot.cluster_uid, lost_hpas)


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
            "owner": workload.operator,
        }
        in_template = _containers_by_name(spec)
        containers = _in_newest_pod(workload) | in_template
        if stray := stray_annotation(annotations[1] | annotations[2], containers):
            shared["policy_error"] = stray
        scaler = self._autoscalers.scaler(workload)
        for container_name, container in containers.items():
            key = ContainerKey(self._cluster, namespace, kind, name, container_name)
            sizes = pod_specs.effective_sizes(container, defaults)
            yield {
                **key._asdict(),
                **{column: sizes.get(field) for field, column in SIZE_FIELDS.items()},
                **self._config.policy_columns(key, *annotations),
                **shared,
                **self._autoscalers.columns(workload, scaler, container_name),
                **self._live_kills(workload, container_name),
                "scaler": scaler.to_json() if scaler and container_name == min(containers) else "",
                "resources": json.dumps(container.get("resources")),
                "injected": container_name not in in_template,
                "heap_setting": pod_specs.heap_setting(spec, container),
            }

    def _live_kills(self, workload: Workload, container_name: str) -> dict[str, float | None]:
        """The pods' own status knows of a kill that came too early or too lately for a scrape."""
        ages_seconds, limits_bytes = [], []
        for pod in workload.pods:
            for ended in _oom_terminations(pod, container_name):
                ended_at = datetime.fromisoformat(
                    ended.get("finishedAt") or pod["metadata"]["creationTimestamp"]
                )
                ages_seconds.append((self._now - ended_at).total_seconds())
                in_force = _containers_by_name(pod["spec"]).get(container_name, {}).get("resources")
                limits_bytes.append(pod_specs.written_sizes(in_force).get(("limits", "memory")))
        return {
            "live_oom_age_seconds": min(ages_seconds, default=None),
            "live_oom_limit_bytes": max(filter(None, limits_bytes), default=None),
        }


def _containers_by_name(spec: Object) -> dict[str, Object]:
    return {container["name"]: container for _, _, container in pod_specs.long_running(spec)}


def _in_newest_pod(workload: Workload) -> dict[str, Object]:
    newest = max(workload.pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    return _containers_by_name(newest["spec"]) if newest else {}


def _oom_terminations(pod: Object, container_name: str) -> Iterator[Object]:
    pod_status = pod.get("status") or {}
    for status in pod_status.get("containerStatuses", []) + pod_status.get("initContainerStatuses", []):
        for state in ("state", "lastState"):
            ended = (status.get(state) or {}).get("terminated") or {}
            if status["name"] == container_name and ended.get("reason") == "OOMKilled":
                yield ended
