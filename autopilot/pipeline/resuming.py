"""Asks whether a half-made change may go on, and whether a bound may be rolled back."""

from collections.abc import Sequence

import numpy as np

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.changes import Action, Change
from autopilot.model.config import Config
from autopilot.model.units import RESOURCE_KEYS
from autopilot.pipeline import recheck
from autopilot.warehouse import audit, moves
from autopilot.warehouse.delta import Warehouse


def objections(
    client: Kubernetes, config: Config, journal: audit.Journal, changes: Sequence[Change]
) -> dict[str, str]:
    """By change id. A target fits one sum of requests, and that may have been edited during the wait."""
    live, found = recheck.look(client, config, changes), {}
    for change in changes:
        rows = live.rows_of(change) if live else []
        if not (live and rows and change.scaling):
            continue
        inventory = live.inventory
        if journal.action is Action.APPLY and (
            not inventory.opted_in[rows].any() or inventory.horizontal[rows[0]] == "off"
        ):
            found[change.id] = "Its owner has opted out since, so it is left as it stands."
        scaling = change.scaling if journal.action is Action.APPLY else change.scaling.reversed()
        for key, (before, after) in scaling.pod_requests.items():
            resource = RESOURCE_KEYS.index(key)
            counted = inventory.scaled_by_hpa[rows, resource] | (inventory.hpa[rows] == "")
            expected = [after] if journal.has_patched_sizes(change) else [before, after]
            if not np.isclose(live.sizes.request[rows, resource][counted].sum(), expected, rtol=0.01).any():
                found[change.id] = (
                    f"Its {key} requests have been edited since, so the HPA is left as it stands."
                )
    return found


def overtaken_bounds(
    warehouse: Warehouse, journal: audit.Journal, cluster: str, changes: Sequence[Change]
) -> dict[str, str]:
    """By change id. The live value may be Autopilot's own again, with an owner's edit in between."""
    bounds = [(change, change.scaling) for change in changes if change.scaling and not change.edits]
    trails = moves.read(warehouse, cluster)[0] if bounds else {}
    return {
        change.id: f"Its owner has set {move.setting} to {trail.owners} since, and that edit stands."
        for change, scaling in bounds
        for move in scaling.moves
        if (trail := trails.get((scaling.uid, move.setting)))
        and trail.began_at > journal.last_applied_at(change)
    }
