"""Resizes a workload's running pods, and follows what the kubelet makes of it. No pod is ever restarted."""

from dataclasses import replace

from autopilot.clients.kubernetes import FIELD_MANAGER, Kubernetes, Object, preconditions
from autopilot.cluster import patching, pod_specs, pods
from autopilot.model.changes import Change, Edit, Status
from autopilot.model.errors import ServerError
from autopilot.model.kinds import PODS


def write(client: Kubernetes, change: Change, *, look_only: bool) -> tuple[Status, str]:
    holder = client.get(change.target_path)
    if holder["metadata"]["uid"] != change.target_uid:
        return Status.REFUSED, patching.RECREATED
    if edited := edited_in_template(holder, change):
        return Status.REFUSED, patching.edit_stands(edited)
    active = pods.of_change(client, change, holder)
    ours = [pod for pod in active if is_ours(pod)]
    if active and not ours:
        return Status.REFUSED, "Someone else has resized its pods, and that edit stands."
    if not (stale := behind(ours, change)):
        return _progress(ours, change) or (Status.UNCHANGED, "Its pods already have these sizes.")
    if look_only:
        # A dry run finds a cluster that is too old, a missing permission or a change of QoS class.
        _resize(client, stale[0], change, dry_run=True)
        return Status.STARTED, ""
    resized = [_resize(client, pod, change) for pod in stale]
    resized += [pod for pod in ours if pod not in stale]
    left_alone = f"Someone else has resized {len(active) - len(ours)} of its pods, which are left alone."
    return _progress(resized, change) or (Status.DONE, left_alone * (len(ours) < len(active)))


def edited_in_template(holder: Object, change: Change) -> list[str]:
    unchanged = tuple(Edit(name, block, block) for name, block in (change.template or {}).items())
    return patching.differing(holder, replace(change, edits=unchanged), "before")


def is_ours(pod: Object) -> bool:
    return pods.resizers(pod).keys() <= {FIELD_MANAGER}


def behind(candidates: list[Object], change: Change) -> list[Object]:
    """Those that still have to be asked. An old pod that lacks one of the containers cannot be."""
    return [
        pod
        for pod in candidates
        if all(edit.container in pod_specs.by_name(pod["spec"]) for edit in change.edits)
        and not all(pods.has_taken(pod, edit) for edit in change.edits)
    ]


def has_begun(client: Kubernetes, change: Change) -> bool:
    holder = client.get(change.target_path)
    resized = [pod for pod in pods.of_change(client, change, holder) if FIELD_MANAGER in pods.resizers(pod)]
    return len(behind(resized, change)) < len(resized)


def state_of(pod: Object, change: Change) -> str:
    """One of infeasible, deferred and in progress; or empty once the new sizes are in force."""
    pending, under_way = (pods.condition(pod, name) for name in ("PodResizePending", "PodResizeInProgress"))
    generation = pod["metadata"].get("generation", 0)
    # An answer to an earlier wish says nothing of this one.
    if pending.get("status") == "True" and pending.get("observedGeneration", generation) >= generation:
        return "infeasible" if pending.get("reason") == "Infeasible" else "deferred"
    in_force = all(
        pods.asked_sizes(pod, edit.container).items() <= pods.sizes_in_force(pod, edit.container).items()
        for edit in change.edits
    )
    return "" if in_force and under_way.get("status") != "True" else "in progress"


def _progress(resized: list[Object], change: Change) -> tuple[Status, str] | None:
    states = [state_of(pod, change) for pod in resized]
    for state, meaning in (
        ("infeasible", "their nodes can never give this much"),
        ("deferred", "their nodes have no room for now"),
        ("in progress", "the kubelet has yet to carry it out"),
    ):
        if state in states:
            status = Status.FAILED if state == "infeasible" else Status.PATCHED
            return (
                status,
                f"The resize is {state} for {states.count(state)} of {len(states)} pods: {meaning}.",
            )
    return None


def _resize(client: Kubernetes, pod: Object, change: Change, *, dry_run: bool = False) -> Object:
    metadata, operations = pod["metadata"], preconditions(pod)
    edits = {edit.container: edit for edit in change.edits}
    for list_name, index, container in pod_specs.long_running(pod["spec"]):
        if edit := edits.get(container["name"]):
            live = container.get("resources") or {}
            merged = live | {name: live.get(name, {}) | sizes for name, sizes in (edit.after or {}).items()}
            operations.append({"op": "add", "path": f"/spec/{list_name}/{index}/resources", "value": merged})
    try:
        return client.patch(
            f"{PODS.path(change.namespace, metadata['name'])}/resize", operations, dry_run=dry_run
        )
    except ServerError as error:
        if error.status != 404:
            raise
        # The pod has gone, or the subresource is missing. Another look tells which.
        raise ServerError(f"{error} A resize in place needs Kubernetes 1.33 or later.", status=409) from error
