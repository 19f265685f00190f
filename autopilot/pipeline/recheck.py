"""Asks again, just before a patch, whether each change is still Autopilot's to make."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import inventory as cluster_inventory
from autopilot.cluster import pod_specs
from autopilot.guardrails import ownership
from autopilot.guardrails.case import RECENT_KILL_SECONDS
from autopilot.model.changes import Change, Edit
from autopilot.model.config import Config
from autopilot.model.inventory import CONTAINER_KEY, Inventory
from autopilot.model.sizes import Sizes
from autopilot.model.units import MEMORY, RESOURCE_KEYS

# Past this, one list of each kind for the whole cluster is quicker.
MAX_NAMESPACES_ONE_BY_ONE = 20

_NOT_FOUND = "It was deleted or recreated, or this is not the cluster that was planned for."


def objections(client: Kubernetes, config: Config, changes: Sequence[Change]) -> dict[str, str]:
    """By change id. Whether the object and its sizes are still the same is the patch's own check."""
    namespaces = tuple(sorted({change.namespace for change in changes}))
    if config.namespaces or len(namespaces) <= MAX_NAMESPACES_ONE_BY_ONE:
        config = config.updated(namespaces=namespaces)
    containers = cluster_inventory.read(client, config, datetime.now(UTC)).containers
    if containers.empty:
        return {change.id: _NOT_FOUND for change in changes}
    containers = containers.sort_values(CONTAINER_KEY).assign(change_age_seconds=np.nan, rolled_back=False)
    live = _Live(containers)
    found = {change.id: next(live.objections(change), None) for change in changes}
    return {change_id: reason for change_id, reason in found.items() if reason}


class _Live:
    def __init__(self, containers: pd.DataFrame) -> None:
        self._inventory, self._sizes = Inventory.from_frame(containers), Sizes.from_frame(containers)
        keys = zip(containers["target_uid"], containers["container"], strict=True)
        self._rows = {key: row for row, key in enumerate(keys)}
        self._refusals = [refuse(self._inventory) for refuse in ownership.REFUSALS]

    def objections(self, change: Change) -> Iterator[str]:
        for edit in change.edits:
            row = self._rows.get((change.target_uid, edit.container))
            if row is None:
                yield _NOT_FOUND
            else:
                yield from self._to_edit(edit, row, change.mode)

    def _to_edit(self, edit: Edit, row: int, planned_mode: str) -> Iterator[str]:
        inventory = self._inventory
        before, after = pod_specs.written_sizes(edit.before), pod_specs.written_sizes(edit.after)
        written = {field: amount for field, amount in after.items() if before.get(field) != amount}
        for (section, key), amount in written.items():
            at = (row, RESOURCE_KEYS.index(key))
            # Not `before`, which lacks what a LimitRange's default supplies.
            in_force = (self._sizes.request if section == "requests" else self._sizes.limit)[at]
            yield from (refusal.reason(*at) for refusal in self._refusals if refusal.where[at])
            if amount < inventory.range_min[at] or amount > inventory.range_max[at]:
                yield f"The namespace's LimitRange no longer allows this much or this little {key}."
            low, high = (
                np.minimum(inventory.owner_min[at], in_force),
                np.maximum(inventory.owner_max[at], in_force),
            )
            if amount < low or amount > high:
                yield f"The owner's minimum or maximum no longer allows this much or this little {key}."
            killed_lately = inventory.live_oom_age_seconds[row] < RECENT_KILL_SECONDS
            if at[1] == MEMORY and amount < in_force < np.inf and killed_lately:
                yield "It has been OOM-killed since the plan, so its memory is not lowered."
        if inventory.mode[row] not in (planned_mode, "auto"):
            yield f"Its mode is now {inventory.mode[row]}. Give the same --config as for the plan."
