"""Moves a live object from a change's `before` to its `after`, touching nothing but those sizes."""

from autopilot.clients.kubernetes import Kubernetes, Object, preconditions
from autopilot.cluster import pod_specs
from autopilot.model.changes import SIZE_FIELDS, Change, Delivery, Edit, Resources, Status
from autopilot.model.errors import MALFORMED
from autopilot.model.kinds import pod_spec_path

RECREATED = "It was recreated, or this is not the cluster that was planned for."


def edit_stands(containers: list[str]) -> str:
    return f"The sizes of {', '.join(containers)} have been edited since, and that edit stands."


def write(client: Kubernetes, change: Change, *, look_only: bool) -> tuple[Status, str]:
    live = client.get(change.target_path)
    if live["metadata"]["uid"] != change.target_uid:
        return Status.REFUSED, RECREATED
    if not differing(live, change, "after"):
        return Status.UNCHANGED, "It already has these sizes."
    if edited := differing(live, change, "before"):
        return Status.REFUSED, edit_stands(edited)
    if look_only:
        return Status.STARTED, ""
    patched = client.patch(change.target_path, _operations(live, change))
    if altered := differing(patched, change, "after"):
        return Status.FAILED, f"An admission webhook altered the new sizes of {', '.join(altered)}."
    return Status.DONE, ""


def _containers(live: Object, kind: str) -> dict[str, tuple[str, Object]]:
    """Each container's JSON pointer and body."""
    spec_pointer = "/" + "/".join(pod_spec_path(kind))
    return {
        container["name"]: (f"{spec_pointer}/{list_name}/{index}", container)
        for list_name, index, container in pod_specs.long_running(pod_specs.of_workload(kind, live))
    }


def differing(live: Object, change: Change, side: str) -> list[str]:
    """The containers whose live sizes are not those on that side of the change."""
    try:
        containers = _containers(live, change.target_kind)
        sizes = {
            name: pod_specs.written_sizes(body.get("resources")) for name, (_, body) in containers.items()
        }
    except MALFORMED:
        sizes = {}
    return [
        e.container
        for e in change.edits
        if sizes.get(e.container) != pod_specs.written_sizes(getattr(e, side))
    ]


def is_reverted(live: Object, change: Change) -> bool:
    """Whether a template that was patched has its earlier sizes again."""
    return change.delivery is Delivery.ROLLOUT and not differing(live, change, "before")


def _operations(live: Object, change: Change) -> list[Object]:
    operations = preconditions(live)
    containers = _containers(live, change.target_kind)
    for edit in change.edits:
        pointer, container = containers[edit.container]
        resources = _with_new_sizes(container.get("resources"), edit)
        if resources is None:
            operations.append({"op": "remove", "path": f"{pointer}/resources"})
        else:
            operations.append({"op": "add", "path": f"{pointer}/resources", "value": resources})
    return operations


def _with_new_sizes(live: Resources, edit: Edit) -> Resources:
    """Keeps whatever else the live block holds, such as GPUs, and leaves behind no empty block of ours."""
    resources, after = dict(live or {}), edit.after or {}
    for section in ("requests", "limits"):
        others = {
            k: v for k, v in (resources.pop(section, None) or {}).items() if (section, k) not in SIZE_FIELDS
        }
        ours = {k: v for k, v in (after.get(section) or {}).items() if (section, k) in SIZE_FIELDS}
        if others or ours or section in after:
            resources[section] = others | ours
    return None if edit.after is None and not resources else resources
