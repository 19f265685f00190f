"""Asks again, just before a patch, whether each change is still Autopilot's to make."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import inventory as cluster_inventory
from autopilot.cluster import pod_specs
from autopilot.guardrails import ownership
from autopilot.model.changes import Change, Delivery, Edit
from autopilot.model.config import Config
from autopilot.model.inventory import CONTAINER_KEY, Inventory
from autopilot.model.scaling import NEW_HPA, TARGETS, Scaler, Scaling
from autopilot.model.sizes import Sizes
from autopilot.model.units import MEMORY, RECENT_KILL_SECONDS, RESOURCE_KEYS

# Past this, one list of each kind for the whole cluster is quicker.
MAX_NAMESPACES_ONE_BY_ONE = 20

_NOT_FOUND = "It was deleted or recreated, or this is not the cluster that was planned for."


def objections(live: "Live | None", changes: Sequence[Change]) -> dict[str, str]:
    """By change id. Whether the object and its sizes are still the same is the patch's own check."""
    found = {change.id: next(live.objections(change), None) if live else _NOT_FOUND for change in changes}
    return {change_id: reason for change_id, reason in found.items() if reason}


def look(client: Kubernetes, config: Config, changes: Sequence[Change]) -> "Live | None":
    """The namespaces of these changes as they are now. None where they hold no workload."""
    namespaces = tuple(sorted({change.namespace for change in changes}))
    if config.namespaces or len(namespaces) <= MAX_NAMESPACES_ONE_BY_ONE:
        config = config.updated(namespaces=namespaces)
    cluster = cluster_inventory.read(client, config, datetime.now(UTC))
    return None if cluster.containers.empty else Live(cluster)


class Live:
    def __init__(self, cluster: cluster_inventory.ClusterInventory) -> None:
        self.cluster, containers = cluster, cluster.containers.sort_values(CONTAINER_KEY)
        self.inventory, self.sizes = Inventory.from_frame(containers), Sizes.from_frame(containers)
        self._rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for row, (uid, name) in enumerate(
            zip(containers["target_uid"], containers["container"], strict=True)
        ):
            self._rows[uid][name] = row
        self._refusals = [refuse(self.inventory) for refuse in ownership.REFUSALS]

    def rows_of(self, change: Change) -> list[int]:
        return list(self._rows[change.target_uid].values())

    def objections(self, change: Change) -> Iterator[str]:
        for edit in change.edits:
            row = self._rows[change.target_uid].get(edit.container)
            if row is None:
                yield _NOT_FOUND
            else:
                yield from self._to_edit(edit, row, change)
        if change.scaling:
            yield from self._to_scaling(change, change.scaling)
        yield from self.to_delivery(change)

    def to_delivery(self, change: Change) -> Iterator[str]:
        inventory, rows = self.inventory, self.rows_of(change)
        if change.delivery is Delivery.HOURLY:
            if "hourly" not in inventory.pace[rows]:
                yield "It has left the hourly pace."
        # Replica settings are patched live under any delivery but Git.
        elif (now := inventory.delivery[rows[0]]) != change.delivery and (
            change.edits or "git" in (now, change.delivery)
        ):
            yield f"Its delivery is now {now}. Give the same --config as for the plan."
        if change.resizes_pods:
            edited = (self._rows[change.target_uid].get(edit.container) for edit in change.edits)
            for cause in filter(None, (inventory.resize_fixed[row] for row in edited if row is not None)):
                yield f"It can no longer be resized in place, since {cause}."

    def _moves_the_point(self, change: Change, resource: int) -> bool:
        """The HPA, or a container that the change leaves alone, may differ from when it was planned."""
        rows = self._rows[change.target_uid]
        counted = {name: row for name, row in rows.items() if self.inventory.scaled_by_hpa[row, resource]}
        now = {name: self.sizes.request[row, resource] for name, row in counted.items()}
        key = ("requests", RESOURCE_KEYS[resource])
        written = {edit.container: pod_specs.written_sizes(edit.after).get(key) for edit in change.edits}
        after = sum(written.get(name) or amount for name, amount in now.items())
        target = self.inventory.hpa_target[next(iter(counted.values())), resource]
        moves = change.scaling.moves if change.scaling else ()
        new_target = next((float(move.after) for move in moves if move.setting == TARGETS[resource]), target)
        return not abs(sum(now.values()) * target / after - new_target) < 1

    def _to_scaling(self, change: Change, scaling: Scaling) -> Iterator[str]:
        inventory = self.inventory
        rows = self.rows_of(change)
        if not rows or not inventory.scaler[rows[0]]:
            yield _NOT_FOUND
            return
        first, scaler = rows[0], Scaler.from_json(inventory.scaler[rows[0]])
        if (
            not np.isin(inventory.mode[rows][~inventory.injected[rows]], (change.mode, "auto")).all()
            or inventory.horizontal[first] == "off"
        ):
            yield "Its policy no longer allows this. Give the same --config as for the plan."
        if cause := scaler.fixed or inventory.policy_error[first]:
            yield f"Its replicas are left alone, since {cause}."
        if inventory.replicas[first] == 0:
            yield "It has been scaled to zero since the plan, and stays there."
        if scaler.kind != scaling.kind and scaler.hpa:
            yield f"The HPA {scaler.hpa.name} has taken it over."
        for move in scaling.moves:
            if move.setting == NEW_HPA and scaler.hpa and scaler.name != scaling.name:
                yield f"The HPA {scaler.name} has taken it over."
            is_count = move.setting in ("replicas", "min_replicas", "max_replicas")
            low, high = inventory.owner_min_replicas[first], inventory.owner_max_replicas[first]
            if is_count and (
                move.after < min(low, move.before or 0) or move.after > max(high, move.before or 0)
            ):
                yield "The owner's min_replicas or max_replicas no longer allows this count."

    def _to_edit(self, edit: Edit, row: int, change: Change) -> Iterator[str]:
        inventory = self.inventory
        before, after = pod_specs.written_sizes(edit.before), pod_specs.written_sizes(edit.after)
        written = {field: amount for field, amount in after.items() if before.get(field) != amount}
        for (section, key), amount in written.items():
            at = (row, RESOURCE_KEYS.index(key))
            # Not `before`, which lacks what a LimitRange's default supplies.
            in_template = (self.sizes.request if section == "requests" else self.sizes.limit)[at]
            in_force = before[section, key] if change.resizes_pods else in_template
            raises_limit = section == "limits" and amount > in_force
            yield from (
                r.reason(*at)
                for r in self._refusals
                if r.where[at] and not (r.spares_raises and raises_limit)
            )
            if section == "requests" and inventory.scaled_by_hpa[at] and self._moves_the_point(change, at[1]):
                yield f"It would now move the point at which the HPA {inventory.hpa[row]} scales on {key}."
            if amount < inventory.range_min[at] or amount > inventory.range_max[at]:
                yield f"The namespace's LimitRange no longer allows this much or this little {key}."
            low, high = (
                np.minimum(inventory.owner_min[at], in_force),
                np.maximum(inventory.owner_max[at], in_force),
            )
            if amount < low or amount > high:
                yield f"The owner's minimum or maximum no longer allows this much or this little {key}."
            kill_age_seconds = np.fmin(
                inventory.live_oom_age_seconds[row], inventory.live_eviction_age_seconds[row]
            )
            killed_lately = kill_age_seconds < RECENT_KILL_SECONDS
            if at[1] == MEMORY and amount < in_force < np.inf and killed_lately:
                yield "It has been OOM-killed since the plan, so its memory is not lowered."
        if inventory.mode[row] not in (change.mode, "auto"):
            yield f"Its mode is now {inventory.mode[row]}. Give the same --config as for the plan."
