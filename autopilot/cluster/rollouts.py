"""Whether a workload's pods have taken up a change. It looks at the pods, so it serves every kind."""

from collections.abc import Sequence
from itertools import product

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.cluster import pod_specs
from autopilot.model.changes import Change, Edit
from autopilot.model.kinds import WORKLOAD_APIS, Api
from autopilot.model.units import RESOURCE_KEYS

_PODS = Api("/api/v1", "pods")


def is_ready(pod: Object) -> bool:
    conditions = (pod.get("status") or {}).get("conditions") or []
    return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)


def what_is_left(client: Kubernetes, change: Change) -> str:
    """Empty once the rollout is complete. A new pod that finds no node does not hold it up."""
    if not change.edits:
        return ""
    live = client.get(WORKLOAD_APIS[change.kind].path(change.namespace, change.workload))
    selector = live["spec"].get("selector") or {}
    plain = "matchLabels" not in selector and "matchExpressions" not in selector
    holder = client.get(WORKLOAD_APIS[change.target_kind].path(change.namespace, change.target_name))
    labels = (selector if plain else selector.get("matchLabels")) or holder["spec"]["template"]["metadata"][
        "labels"
    ]
    listed = client.list_all(
        _PODS.path(change.namespace), labelSelector=",".join(map("=".join, labels.items()))
    )
    pods = [
        pod
        for pod in listed
        if "deletionTimestamp" not in pod["metadata"]
        and pod["status"].get("phase") not in ("Failed", "Succeeded")
    ]
    keys = list(change.scaling.pod_requests) if change.scaling else RESOURCE_KEYS
    if n_old := sum(any(_has_old_requests(pod, edit, keys) for edit in change.edits) for pod in pods):
        return f"{n_old} of its {len(pods)} pods still have the old requests"
    running = [pod for pod in pods if pod["status"].get("phase") == "Running"]
    is_complete = all(map(is_ready, running)) and (running or live["spec"].get("replicas") == 0)
    return "" if is_complete else "its new pods are not all ready"


def _has_old_requests(pod: Object, edit: Edit, keys: Sequence[str]) -> bool:
    before, after = pod_specs.written_sizes(edit.before), pod_specs.written_sizes(edit.after)
    moved = [key for key in product(["requests"], keys) if before.get(key) != after.get(key)]
    for _, _, container in pod_specs.long_running(pod["spec"]):
        if container["name"] == edit.container:
            has = pod_specs.written_sizes(container.get("resources"))
            # Where the template no longer says, a default decides, and only the old value is known.
            return any(has.get(k) != after[k] if k in after else has.get(k) == before[k] for k in moved)
    return False
