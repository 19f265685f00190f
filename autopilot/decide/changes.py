"""Turns planned sizes into changes: one for each workload, with each container's exact before and after."""

import json
from copy import deepcopy
from itertools import groupby

import numpy as np
import pandas as pd

from autopilot.model import quantities
from autopilot.model.changes import Change, Edit, Resources
from autopilot.model.columns import Flags
from autopilot.model.inventory import WORKLOAD_KEY
from autopilot.model.sizes import Sizes
from autopilot.model.units import RESOURCE_KEYS

_TARGET_COLUMNS = [*WORKLOAD_KEY, "target_kind", "target_name", "target_uid"]


def build(
    containers: pd.DataFrame, current: Sizes, planned: Sizes, where: Flags
) -> tuple[list[Change], list[str | None]]:
    """The changes, and for each container the id of the one that edits it."""
    changes: list[Change] = []
    change_ids: list[str | None] = [None] * len(containers)
    chosen = zip(np.flatnonzero(where).tolist(), containers[where].to_dict("records"), strict=True)
    for _, group in groupby(chosen, key=lambda item: item[1]["target_uid"]):
        rows = dict(group)
        edits = []
        for position, row in rows.items():
            before = json.loads(row["resources"])
            edits.append(Edit(row["container"], before, _resized(before, current, planned, position)))
        change = Change(
            **{column: row[column] for column in _TARGET_COLUMNS},
            mode="auto" if all(row["mode"] == "auto" for row in rows.values()) else "approve",
            edits=tuple(edits),
        )
        changes.append(change)
        for position in rows:
            change_ids[position] = change.id
    return changes, change_ids


def _resized(before: Resources, current: Sizes, planned: Sizes, row: int) -> Resources:
    after = deepcopy(before or {})

    def write(section: str, resource: int, amount: float) -> None:
        after[section] = (after.get(section) or {}) | {
            RESOURCE_KEYS[resource]: quantities.exact(amount, resource)
        }

    for resource, key in enumerate(RESOURCE_KEYS):
        at = (row, resource)
        new_limit = planned.limit[at] != current.limit[at]
        if new_limit:
            write("limits", resource, planned.limit[at])
        # A request that is not written down would follow the new limit.
        implied = key not in (after.get("requests") or {})
        if planned.request[at] != current.request[at] or (new_limit and implied):
            write("requests", resource, planned.request[at])
    return after
