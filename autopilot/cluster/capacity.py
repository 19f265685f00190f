"""What a workload's pods must fit: LimitRanges, quotas and nodes."""

from collections import defaultdict
from functools import cache
from typing import Any

from autopilot.clients.kubernetes import Object
from autopilot.cluster import pod_specs, selectors
from autopilot.cluster.snapshot import Snapshot
from autopilot.cluster.workloads import Workload
from autopilot.model import quantities

_UNITS = {"cpu": "cores", "memory": "bytes"}
_QUOTA_COLUMNS = {
    "cpu_quota_request_room_cores": ("requests.cpu", "cpu"),
    "memory_quota_request_room_bytes": ("requests.memory", "memory"),
    "cpu_quota_limit_room_cores": ("limits.cpu",),
    "memory_quota_limit_room_bytes": ("limits.memory",),
    "quota_pod_room": ("pods", "count/pods"),
}


class Capacity:
    def __init__(self, snapshot: Snapshot) -> None:
        self._ranges: defaultdict[str, list[Object]] = defaultdict(list)
        for limit_range in snapshot.objects["LimitRange"]:
            self._ranges[limit_range["metadata"]["namespace"]] += limit_range["spec"].get("limits") or []
        self._quotas: defaultdict[str, list[Object]] = defaultdict(list)
        for quota in snapshot.objects["ResourceQuota"]:
            self._quotas[quota["metadata"]["namespace"]].append(quota)
        self._nodes = [node for node in snapshot.objects["Node"] if node["status"].get("allocatable")]
        # Many workloads share a namespace or a node selector.
        self._range_columns = cache(self._read_ranges)
        self._node_columns = cache(self._read_nodes)

    def defaults(self, namespace: str) -> pod_specs.Amounts:
        """The sizes that the LimitRanges give to a container that sets none."""
        defaults: pod_specs.Amounts = {}
        for item in self._ranges[namespace]:
            if item["type"] == "Container":
                resources = {"requests": item.get("defaultRequest"), "limits": item.get("default")}
                defaults = pod_specs.written_sizes(resources) | defaults
        return defaults

    def columns(self, workload: Workload) -> dict[str, Any]:
        selector = frozenset((workload.pod_spec.get("nodeSelector") or {}).items())
        return (
            self._range_columns(workload.ref.namespace)
            | self._node_columns(selector, workload.ref.kind == "DaemonSet")
            | self._quota_columns(workload)
        )

    def _read_ranges(self, namespace: str) -> dict[str, Any]:
        def amounts(item_type: str, bound: str, resource: str) -> list[float]:
            bounds = [item.get(bound) or {} for item in self._ranges[namespace] if item["type"] == item_type]
            return [quantities.parse(values[resource]) for values in bounds if resource in values]

        columns = {}
        for item_type, name in (("Container", "range"), ("Pod", "pod_range")):
            for resource, unit in _UNITS.items():
                prefix = f"{resource}_{name}"
                columns[f"{prefix}_min_{unit}"] = max(amounts(item_type, "min", resource), default=None)
                columns[f"{prefix}_max_{unit}"] = min(amounts(item_type, "max", resource), default=None)
                ratios = amounts(item_type, "maxLimitRequestRatio", resource)
                columns[f"{prefix}_ratio"] = min(ratios, default=None)
        return columns

    def _read_nodes(self, selector: frozenset[tuple[str, str]], must_fit_all: bool) -> dict[str, Any]:
        nodes = [node for node in self._nodes if selector <= (node["metadata"].get("labels") or {}).items()]
        offers = [node["status"]["allocatable"] for node in nodes]
        pick = min if must_fit_all else max
        return {
            f"{resource}_node_{unit}": pick(
                (quantities.parse(offer[resource]) for offer in offers if resource in offer), default=None
            )
            for resource, unit in _UNITS.items()
        }

    def _quota_columns(self, workload: Workload) -> dict[str, Any]:
        quotas = [
            quota for quota in self._quotas[workload.ref.namespace] if _covers(quota, workload.pod_spec)
        ]
        columns: dict[str, Any] = {"quota": ", ".join(quota["metadata"]["name"] for quota in quotas)}
        for column, names in _QUOTA_COLUMNS.items():
            rooms = [
                _room(quota, name)
                for quota in quotas
                for name in names
                if name in quota["spec"].get("hard", {})
            ]
            columns[column] = min(rooms, default=None)
        return columns


def _room(quota: Object, name: str) -> float:
    hard = quota["spec"]["hard"][name]
    # Until the controller has counted, the API server admits no pods, just as if the quota were full.
    used = ((quota.get("status") or {}).get("used") or {}).get(name, hard)
    return quantities.parse(hard) - quantities.parse(used)


def _covers(quota: Object, pod_spec: Object) -> bool:
    """Whether the quota's scopes take in this pod, once it has requests."""
    spec = quota["spec"]
    terms = [{"scopeName": scope, "operator": "Exists"} for scope in spec.get("scopes") or []]
    terms += (spec.get("scopeSelector") or {}).get("matchExpressions") or []
    has_deadline, priority = "activeDeadlineSeconds" in pod_spec, pod_spec.get("priorityClassName")
    holds = {"BestEffort": False, "Terminating": has_deadline, "NotTerminating": not has_deadline}

    def matches(term: Object) -> bool:
        if term["scopeName"] != "PriorityClass":
            return holds.get(term["scopeName"], True)
        return selectors.holds(term, priority or None)

    return all(map(matches, terms))
