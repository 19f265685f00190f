"""What the audit says about replica settings."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from autopilot.model.changes import Edit, Status
from autopilot.model.scaling import Scaling
from autopilot.warehouse import audit
from autopilot.warehouse.delta import Warehouse

_BOUNDS = ("replicas", "min_replicas", "max_replicas")


@dataclass(frozen=True)
class Trail:
    """One setting of one object."""

    #: Its value before the latest unbroken run of Autopilot's own moves.
    owners: Any
    #: The last value that Autopilot wrote, and any that it may have written since.
    ours: tuple[Any, ...]
    action: str
    at: datetime


@dataclass(frozen=True)
class Unfinished:
    """A change of requests and targets that was begun, and not seen to end."""

    plan_id: str
    action: str
    edits: tuple[Edit, ...]
    scaling: Scaling


def read(warehouse: Warehouse, cluster: str) -> tuple[dict[tuple[str, str], Trail], dict[str, Unfinished]]:
    """The trails by UID and setting, and the unfinished changes by their template's UID."""
    trails: dict[tuple[str, str], Trail] = {}
    unfinished = {}
    patches = audit.patches(warehouse, cluster=cluster)
    for row in patches[patches["scaling"] != "null"].itertuples():
        scaling, is_done = msgspec.json.decode(row.scaling, type=Scaling), row.status == Status.DONE
        if edits := msgspec.json.decode(row.edits, type=tuple[Edit, ...]):
            unfinished[row.target_uid] = (
                None if is_done else Unfinished(row.run_id, row.action, edits, scaling)
            )
        for move in (move for move in scaling.moves if move.setting in _BOUNDS):
            earlier = trails.get((scaling.uid, move.setting))
            # A rollback may pass over later moves, so its `before` says nothing.
            continues = earlier and (move.before in earlier.ours or row.action == "rollback")
            owners = earlier.owners if earlier and continues else move.before
            ours = (
                (move.after,)
                if is_done
                else (*(earlier.ours if earlier and continues else [move.before]), move.after)
            )
            trails[scaling.uid, move.setting] = Trail(owners, ours, row.action, row.recorded_at)
    return trails, {uid: begun for uid, begun in unfinished.items() if begun}
