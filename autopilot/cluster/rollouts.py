"""Whether a workload's pods have taken up a change. It looks at the pods, so it serves every kind."""

from collections.abc import Sequence
from itertools import product

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.cluster import pod_specs, pods
from autopilot.model.changes import Change, Edit
from autopilot.model.kinds import WORKLOAD_APIS
from autopilot.model.units import RESOURCE_KEYS


def what_is_left(client: Kubernetes, change: Change) -> str:
    """Empty once the rollout is complete. A new pod that finds no node does not hold it up."""
    if not change.edits:
        return ""
    live = client.get(WORKLOAD_APIS[change.kind].path(change.namespace, change.workload))
    holder = client.get(change.target_path)
    active = pods.of_change(client, change, holder)
    keys = list(change.scaling.pod_requests) if change.scaling else RESOURCE_KEYS
    if n_old := sum(any(_has_old_requests(pod, edit, keys) for edit in change.edits) for pod in active):
        return f"{n_old} of its {len(active)} pods still have the old requests"
    running = list(filter(pods.is_running, active))
    is_complete = all(map(pods.is_ready, running)) and (running or live["spec"].get("replicas") == 0)
    return "" if is_complete else "its new pods are not all ready"


def _has_old_requests(pod: Object, edit: Edit, keys: Sequence[str]) -> bool:
    before, after = pod_specs.written_sizes(edit.before), pod_specs.written_sizes(edit.after)
    moved = [key for key in product(["requests"], keys) if before.get(key) != after.get(key)]
    has = pods.asked_sizes(pod, edit.container)
    # Where the template no longer says, a default decides, and only the old value is known.
    return any(has.get(k) != after[k] if k in after else has.get(k) == before[k] for k in moved)
