"""Links the pods of the past, dead ones too, to their workloads, through kube-state-metrics' series."""

import re
from collections import ChainMap
from collections.abc import Iterable

import pyarrow as pa

from autopilot.model.owners import Owners, Ref
from autopilot.sources.prometheus.promql import Queries

# The metric that names each kind's owner, and the label that names the object itself.
_OWNER_METRICS = {
    "kube_pod_owner": ("Pod", "pod"),
    "kube_replicaset_owner": ("ReplicaSet", "replicaset"),
    "kube_replicationcontroller_owner": ("ReplicationController", "replicationcontroller"),
    "kube_job_owner": ("Job", "job_name"),
}
_POD_COLUMNS = pa.schema([(name, pa.string()) for name in ("namespace", "pod", "kind", "workload")])


def selectors(queries: Queries, job_pool_label: str | None) -> list[str]:
    wanted = [queries.select(metric, 'owner_is_controller!="false"') for metric in _OWNER_METRICS]
    if job_pool_label:
        wanted.append(queries.select("kube_job_labels", f'{_as_metric_label(job_pool_label)}!=""'))
    return wanted


def link(
    pods: Iterable[Ref], series: list[dict[str, str]], live: Owners, job_pool_label: str | None
) -> pa.Table:
    """Namespace, pod, kind and workload. The live cluster answers where the series do not."""
    owners = Owners()
    owners.links = ChainMap({}, live.links)
    for labels in series:
        if labels["__name__"] in _OWNER_METRICS:
            kind, name_label = _OWNER_METRICS[labels["__name__"]]
            child = Ref(labels["namespace"], kind, labels.get(name_label, ""))
            owners.add(
                child, labels.get("owner_kind", "").replace("<none>", ""), labels.get("owner_name", "")
            )
    for labels in series:
        if job_pool_label and labels["__name__"] == "kube_job_labels":
            job = Ref(labels["namespace"], "Job", labels.get("job_name", ""))
            owners.pool(job, labels[_as_metric_label(job_pool_label)])

    linked = ((pod, owners.workload_of(pod)) for pod in pods)
    rows = [
        {"namespace": pod.namespace, "pod": pod.name, "kind": workload.kind, "workload": workload.name}
        for pod, workload in linked
        if workload
    ]
    return pa.Table.from_pylist(rows, _POD_COLUMNS)


def _as_metric_label(label: str) -> str:
    """How kube-state-metrics spells a Kubernetes label: app.io/jobQueue is label_app_io_job_queue."""
    snake_case = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", re.sub(r"[^a-zA-Z0-9_]", "_", label))
    return f"label_{snake_case.lower()}"
