"""Links the pods of the past, dead ones too, to their workloads, through kube-state-metrics' series."""

import re
from collections import ChainMap

from autopilot.model.owners import Owners, Ref
from autopilot.sources.prometheus.promql import Queries

# The metric that names each kind's owner, and the label that names the object itself.
_OWNER_METRICS = {
    "kube_pod_owner": ("Pod", "pod"),
    "kube_replicaset_owner": ("ReplicaSet", "replicaset"),
    "kube_replicationcontroller_owner": ("ReplicationController", "replicationcontroller"),
    "kube_job_owner": ("Job", "job_name"),
}


def selectors(queries: Queries, job_pool_label: str | None) -> list[str]:
    wanted = [queries.select(metric, 'owner_is_controller!="false"') for metric in _OWNER_METRICS]
    if job_pool_label:
        wanted.append(queries.select("kube_job_labels", f'{_as_metric_label(job_pool_label)}!=""'))
    return wanted


def from_series(series: list[dict[str, str]], live: Owners, job_pool_label: str | None) -> Owners:
    """The live cluster answers where the series do not."""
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
    return owners


def _as_metric_label(label: str) -> str:
    """How kube-state-metrics spells a Kubernetes label: app.io/jobQueue is label_app_io_job_queue."""
    snake_case = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", re.sub(r"[^a-zA-Z0-9_]", "_", label))
    return f"label_{snake_case.lower()}"
