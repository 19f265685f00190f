"""The HPAs and VPAs that already act on a workload."""

from collections import defaultdict
from typing import Any

from autopilot.clients.kubernetes import Object
from autopilot.cluster.snapshot import Snapshot
from autopilot.cluster.workloads import Workload
from autopilot.model.owners import Ref


class Autoscalers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._hpas = _by_target(snapshot.objects["HorizontalPodAutoscaler"], "scaleTargetRef")
        self._vpas = _by_target(snapshot.objects["VerticalPodAutoscaler"], "targetRef")

    def columns(self, workload: Workload, container: str) -> dict[str, Any]:
        hpas = self._hpas[workload.ref]
        scaled = {resource for hpa in hpas for resource in _scaled_resources(hpa, container)}
        return {
            "hpa": _names(hpas),
            "cpu_scaled_by_hpa": "cpu" in scaled,
            "memory_scaled_by_hpa": "memory" in scaled,
            "max_replicas": max([workload.replicas, *(hpa["spec"]["maxReplicas"] for hpa in hpas)]),
            "vpa": _names([vpa for vpa in self._vpas[workload.ref] if _is_active(vpa)]),
        }


def _by_target(autoscalers: list[Object], target_field: str) -> defaultdict[Ref, list[Object]]:
    found = defaultdict(list)
    for autoscaler in autoscalers:
        target = (autoscaler.get("spec") or {}).get(target_field) or {}
        ref = Ref(autoscaler["metadata"]["namespace"], target.get("kind", ""), target.get("name", ""))
        found[ref].append(autoscaler)
    return found


def _scaled_resources(hpa: Object, container: str) -> list[str]:
    # With no metrics an HPA scales on CPU.
    metrics = hpa["spec"].get("metrics") or [{"resource": {"name": "cpu"}}]
    sources = [metric.get("resource") or metric.get("containerResource") for metric in metrics]
    return [
        source["name"] for source in sources if source and source.get("container", container) == container
    ]


def _is_active(vpa: Object) -> bool:
    return (vpa["spec"].get("updatePolicy") or {}).get("updateMode") != "Off"


def _names(autoscalers: list[Object]) -> str:
    return ", ".join(autoscaler["metadata"]["name"] for autoscaler in autoscalers)
