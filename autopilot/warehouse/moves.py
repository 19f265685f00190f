"""What the audit says about replica settings."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from autopilot.model.changes import Action, Delivery, Edit, Status
from autopilot.model.scaling import NEW_HPA, TARGETS, Move, Scaling
from autopilot.warehouse import audit


@dataclass(frozen=True)
class Trail:
    """The latest unbroken run of Autopilot's own moves of one bound."""

    #: Its value before them.
    owners: Any
    #: The last value that Autopilot wrote, and any that it may have written since.
    ours: tuple[Any, ...]
    began_at: datetime
    action: str
    at: datetime


@dataclass(frozen=True)
class Pair:
    """A workload's last change of requests and targets together."""

    plan_id: str
    action: str
    is_done: bool
    edits: tuple[Edit, ...]
    scaling: Scaling


def read(ledger: audit.Ledger) -> tuple[dict[tuple[str, str], Trail], dict[str, Pair]]:
    """The trails by UID and setting, and the pairs by their template's UID."""
    trails: dict[tuple[str, str], Trail] = {}
    pairs = {}
    patches = ledger.with_scaling()
    # A commit is no move until it is merged, and then it is the owner's.
    for row in patches[patches["delivery"] != Delivery.GIT].itertuples():
        scaling = msgspec.json.decode(row.scaling, type=Scaling)
        for move in scaling.moves:
            if move.setting in TARGETS:
                edits = msgspec.json.decode(row.edits, type=tuple[Edit, ...])
                pairs[row.target_uid] = Pair(
                    row.run_id, row.action, row.status == Status.DONE, edits, scaling
                )
            elif move.setting != NEW_HPA:
                key = (scaling.uid, move.setting)
                trails[key] = _extended(trails.get(key), move, row)
            elif row.status == Status.DONE:
                owners = (move.after or move.before)["spec"]["minReplicas"]
                trails[row.target_uid, NEW_HPA] = Trail(
                    owners, (), row.recorded_at, row.action, row.recorded_at
                )
    return trails, pairs


def _extended(trail: Trail | None, move: Move, row: Any) -> Trail:
    # A rollback may pass over later moves, so its `before` says nothing.
    if not trail or not (move.before in trail.ours or row.action == Action.ROLLBACK):
        trail = Trail(move.before, (move.before,), row.recorded_at, row.action, row.recorded_at)
    ours = (move.after,) if row.status == Status.DONE else (*trail.ours, move.after)
    return Trail(trail.owners, ours, trail.began_at, row.action, row.recorded_at)
