"""Reads what became of each patch, across plans. `journal` writes it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

import pandas as pd

from autopilot.model.changes import UNDER_WAY, Action, Change, Delivery, Status, dated
from autopilot.model.findings import Patch
from autopilot.warehouse import plans
from autopilot.warehouse.base import Warehouse, equalities

# What moves every hour is most of the audit, and the watch reads every 5 minutes. It looks this far back.
HOURLY_MEMORY = timedelta(days=7)
# Neither tells what became of the attempt before it.
_INCONCLUSIVE = (Status.FAILED, Status.HELD)


class Ledger:
    """One cluster's audit as it stood when this was made."""

    def __init__(self, warehouse: Warehouse, cluster: str) -> None:
        self._warehouse, self.cluster = warehouse, cluster
        self._recent = _conclusive(warehouse, datetime.now(UTC) - HOURLY_MEMORY, cluster=cluster)
        self._steady = _conclusive(warehouse, None, cluster=cluster, track="steady")

    @cached_property
    def unfinished(self) -> list[Patch]:
        """The intents with no outcome, and the changes that are under way, of every plan."""
        rows = pd.concat([self._steady, self._recent[self._recent["track"] != "steady"]], ignore_index=True)
        return as_patches(rows[_is_last(rows) & rows["status"].isin([Status.STARTED, *UNDER_WAY])])

    @property
    def open_intents(self) -> list[Patch]:
        return [patch for patch in self.unfinished if patch.status is Status.STARTED]

    @cached_property
    def steady_resizes(self) -> dict[str, Patch]:
        """By UID, the last patch of steady sizes."""
        return _last_by_target(self._steady)

    @cached_property
    def hourly_resizes(self) -> dict[str, Patch]:
        """By UID, the last patch at the hourly pace."""
        return _last_by_target(self._recent[self._recent["track"] == "hourly"])

    @cached_property
    def rescalings(self) -> dict[str, Patch]:
        """By UID, the last live patch of replica settings alone."""
        rows = self._recent
        return _last_by_target(rows[(rows["track"] == "replicas") & (rows["delivery"] == Delivery.ROLLOUT)])

    def with_scaling(self) -> pd.DataFrame:
        """The rows of `patches` that move a replica setting, however old. This reads the audit again."""
        alone = _conclusive(self._warehouse, None, cluster=self.cluster, track="replicas")
        rows = pd.concat([self._steady, alone]).sort_values("written_at", kind="stable", ignore_index=True)
        return _landed(rows[rows["scaling"] != "null"])


def patches(warehouse: Warehouse, **equal_to: str) -> pd.DataFrame:
    """Oldest first."""
    return _landed(_conclusive(warehouse, None, **equal_to))


def last_applied_plan(warehouse: Warehouse, among: Sequence[Change] | None = None) -> str | None:
    rows = patches(warehouse)
    rows = rows[rows["action"] == Action.APPLY].drop_duplicates(["run_id", "change_id"])
    if among is not None:
        rows = rows[rows["change_id"].isin([change.id for change in among])]
    return rows["run_id"].iloc[-1] if len(rows) else None


def as_patches(rows: pd.DataFrame) -> list[Patch]:
    return [
        Patch(
            row.run_id,
            made if row.action == Action.APPLY else made.reversed(),
            Action(row.action),
            Status(row.status),
            row.recorded_at.to_pydatetime(),
        )
        for row, made in zip(rows.itertuples(), plans.changes_in(rows), strict=True)
    ]


def _landed(rows: pd.DataFrame) -> pd.DataFrame:
    """A patch that started, and then failed or has no outcome, may well have landed."""
    return rows[
        rows["status"].isin([Status.DONE, *UNDER_WAY]) | (_is_last(rows) & (rows["status"] == Status.STARTED))
    ]


def _conclusive(warehouse: Warehouse, since: datetime | None, **equal_to: str) -> pd.DataFrame:
    """Each row's `recorded_at` is that of its intent, which is when the patch was made."""
    conditions = equalities(equal_to) + ([("batch_id", ">=", dated(since))] if since else [])
    rows = warehouse.read_where("outcomes", conditions, ["recorded_at"])
    rows = rows[~rows["status"].isin(_INCONCLUSIVE)]
    started_at = rows["recorded_at"].where(rows["status"] == Status.STARTED)
    started_at = started_at.groupby([rows["run_id"], rows["change_id"], rows["action"]]).ffill()
    return rows.assign(written_at=rows["recorded_at"], recorded_at=started_at.fillna(rows["recorded_at"]))


def _is_last(rows: pd.DataFrame) -> pd.Series:
    return ~rows.duplicated(["run_id", "change_id"], keep="last")


def _last_by_target(rows: pd.DataFrame) -> dict[str, Patch]:
    """A patch dates from its first step. Its later steps, and its resizes of new pods, are no new change."""
    if (rows := _landed(rows)).empty:
        return {}
    name = rows["run_id"] + rows["change_id"] + rows["action"]
    first_at = rows["recorded_at"].where(name != name.groupby(rows["target_uid"]).shift())
    rows = rows.assign(recorded_at=first_at.groupby(rows["target_uid"]).ffill())
    return {p.change.target_uid: p for p in as_patches(rows.drop_duplicates("target_uid", keep="last"))}
