"""Asks whether a half-made change may go on, and whether a later one has overtaken it."""

from collections.abc import Iterator, Sequence

import numpy as np

from autopilot.cluster import pod_specs
from autopilot.model.changes import Action, Change, Delivery
from autopilot.model.findings import Patch
from autopilot.model.units import RESOURCE_KEYS
from autopilot.pipeline.delivery import recheck
from autopilot.pipeline.delivery.turns import Turn
from autopilot.warehouse import audit, moves


def objections(turn: Turn, changes: Sequence[Change]) -> dict[str, str]:
    """By change id."""
    live = recheck.look(turn.client, turn.errand.context.config, changes)
    found = {c.id: next(_objections(turn, live, c), "") for c in changes if live and live.rows_of(c)}
    return {change_id: reason for change_id, reason in found.items() if reason}


def _objections(turn: Turn, live: recheck.Live, change: Change) -> Iterator[str]:
    inventory, rows, scaling = live.inventory, live.rows_of(change), turn.errand.wanted(change).scaling
    if turn.errand.action is Action.APPLY:
        if not inventory.opted_in[rows].any() or (scaling and inventory.horizontal[rows[0]] == "off"):
            yield "Its owner has opted out since, so it is left as it stands."
        if change.resizes_pods:
            yield from live.to_delivery(change)
    # A target fits one sum of requests, and that may have been edited during the wait.
    for key, (before, after) in scaling.pod_requests.items() if scaling else ():
        resource = RESOURCE_KEYS.index(key)
        counted = inventory.scaled_by_hpa[rows, resource] | (inventory.hpa[rows] == "")
        expected = [after] if turn.journal.has_patched_sizes(change) else [before, after]
        if not np.isclose(live.sizes.request[rows, resource][counted].sum(), expected, rtol=0.01).any():
            yield f"Its {key} requests have been edited since, so the HPA is left as it stands."


def overtaken_bounds(turn: Turn, changes: Sequence[Change]) -> dict[str, str]:
    """By change id. The live value may be Autopilot's own again, with an owner's edit in between."""
    bounds = [(c, c.scaling) for c in changes if c.scaling and not c.edits and c.delivery is Delivery.ROLLOUT]
    trails = moves.read(audit.Ledger(turn.errand.context.warehouse, turn.client.name))[0] if bounds else {}
    return {
        change.id: f"Its owner has set {move.setting} to {trail.owners} since, and that edit stands."
        for change, scaling in bounds
        for move in scaling.moves
        if (trail := trails.get((scaling.uid, move.setting)))
        and trail.began_at > turn.journal.last_applied_at(change)
    }


def overtaken_resizes(turn: Turn, changes: Sequence[Change], *, begun: bool) -> dict[str, str]:
    """By change id. Pods come and go, so it is the audit that knows which size in place is in force."""
    if not (resizes := [change for change in changes if change.resizes_pods]):
        return {}
    ledger = audit.Ledger(turn.errand.context.warehouse, turn.client.name)
    found = {}
    for change in resizes:
        is_hourly = change.delivery is Delivery.HOURLY
        last = (ledger.hourly_resizes if is_hourly else ledger.steady_resizes).get(change.target_uid)
        # Any hourly size may follow any other.
        if last and (begun or not is_hourly) and _contradicts(last, turn.errand.wanted(change), begun):
            found[change.id] = f"Plan {last.plan_id} has resized its pods since."
    return found


def _contradicts(last: Patch, wanted: Change, begun: bool) -> bool:
    templates = last.change.template or {}
    for edit in last.made.edits:
        for own in (own for own in wanted.edits if own.container == edit.container):
            allowed = map(pod_specs.written_sizes, [own.after] if begun else [own.before, own.after])
            is_same_base = (wanted.template or {}).get(own.container) == templates.get(own.container, ...)
            if is_same_base and pod_specs.written_sizes(edit.after) not in allowed:
                return True
    return False
