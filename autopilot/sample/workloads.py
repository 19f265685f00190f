"""The fleet's objects in an API server that has no controllers and no nodes. Nothing is ever run."""

from datetime import UTC, datetime

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.model.errors import ServerError
from autopilot.model.kinds import PODS, WORKLOAD_APIS
from autopilot.sources.synthetic import FLEET, Sample

_MERGE = "application/merge-patch+json"


def create(client: Kubernetes) -> None:
    """What is already there stays as it is, so that a restart undoes no change."""
    for name in {sample.namespace for sample in FLEET}:
        metadata = {"name": name, "annotations": {"autopilot/mode": "approve"}}
        _create(client, "/api/v1/namespaces", {"metadata": metadata})
        _create(client, f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
    for sample in FLEET:
        _create(client, WORKLOAD_APIS[sample.kind].path(sample.namespace), _workload(sample))


def roll_out(client: Kubernetes) -> None:
    """Does the work of the controllers and the kubelets: each workload gets ready pods of its template."""
    pods = {pod["metadata"]["name"]: pod for pod in client.list_all("/api/v1/pods")}
    for sample in FLEET:
        if sample.kind == "CronJob":
            continue
        path = WORKLOAD_APIS[sample.kind].path(sample.namespace, sample.workload)
        workload = client.get(path)
        for replica in range(sample.replicas):
            name = f"{sample.workload}-{replica}"
            _keep_running(client, workload, name, pods.get(name))
        generation = workload["metadata"]["generation"]
        if workload["status"].get("observedGeneration") != generation:
            counts = (
                ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady")
                if sample.kind == "DaemonSet"
                else ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
            )
            status = dict.fromkeys(counts, sample.replicas) | {"observedGeneration": generation}
            client.send("PATCH", f"{path}/status", {"status": status}, content_type=_MERGE)


def _keep_running(client: Kubernetes, workload: Object, name: str, pod: Object | None) -> None:
    template, namespace = workload["spec"]["template"], workload["metadata"]["namespace"]
    path, generation = PODS.path(namespace, name), str(workload["metadata"]["generation"])
    if pod and pod["metadata"]["annotations"]["generation"] != generation:
        client.send("DELETE", path)
        pod = None
    if not pod:
        owner = {key: workload[key] for key in ("apiVersion", "kind")} | {"controller": True}
        owner |= {key: workload["metadata"][key] for key in ("name", "uid")}
        metadata = {"name": name, "annotations": {"generation": generation}, "ownerReferences": [owner]}
        pod = client.create(PODS.path(namespace), template | {"metadata": template["metadata"] | metadata})
    if pod["status"]["phase"] != "Running":
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
        status = {"phase": "Running", "startTime": now, "conditions": [ready]}
        client.send("PATCH", f"{path}/status", {"status": status}, content_type=_MERGE)


def _workload(sample: Sample) -> Object:
    cpu_request, cpu_limit, memory_request_mib, memory_limit_mib = sample.sizes
    resources = {
        "requests": {"cpu": str(cpu_request), "memory": f"{memory_request_mib}Mi"},
        "limits": {"memory": f"{memory_limit_mib}Mi"} | ({"cpu": str(cpu_limit)} if cpu_limit else {}),
    }
    labels = {"app": sample.workload}
    pod: Object = {"containers": [{"name": "app", "image": "example.invalid/app", "resources": resources}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec: Object = {"selector": {"matchLabels": labels}, "template": template}
    if sample.kind == "CronJob":
        pod["restartPolicy"] = "Never"
        spec = {"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": template}}}
    elif sample.kind != "DaemonSet":
        spec["replicas"] = sample.replicas
    return {"metadata": {"name": sample.workload, "labels": {"team": sample.namespace}}, "spec": spec}


def _create(client: Kubernetes, path: str, body: Object) -> None:
    try:
        client.create(path, body)
    except ServerError as error:
        if error.status != 409:
            raise
