"""Records what is done with a plan's changes, and knows how far each has come."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from autopilot.model.changes import UNDER_WAY, Action, Change, Delivery, Outcome, Status, dated_digest
from autopilot.warehouse import plans
from autopilot.warehouse.base import Warehouse


class Journal:
    """The outcomes of one plan's changes. To write to it, open it while holding the cluster's lease."""

    def __init__(
        self,
        warehouse: Warehouse,
        plan_id: str,
        action: Action,
        actor: str = "",
        cause: str = "",
        *,
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        self._warehouse, self.plan_id, self.action = warehouse, plan_id, action
        self._before_write = before_write
        self._signature = {"actor": actor, "cause": cause}
        self._last_rows: dict[str, tuple[str, str, str]] = {}
        self._last_at: dict[str, datetime] = {}
        self._last_done: dict[str, str] = {}
        self._unsettled: dict[str, str | None] = {}
        self._before_intent: dict[str, str | None] = {}
        self._sizes_patched: set[str] = set()
        self._last_applied_at: dict[str, datetime] = {}
        for row in warehouse.read("outcomes", ["recorded_at"], run_id=plan_id).itertuples():
            self._note(row.change_id, row.action, row.status, row.detail, row.recorded_at)

    def is_applied(self, change: Change) -> bool:
        return self._last_done.get(change.id) == Action.APPLY and not self.was_started(
            change, Action.ROLLBACK
        )

    def is_done(self, change: Change) -> bool:
        return self._last_done.get(change.id) == self.action

    def was_started(self, change: Change, action: Action) -> bool:
        """Whether a patch was begun and never seen to succeed."""
        return self._unsettled.get(change.id) == action

    def is_under_way(self, change: Change) -> bool:
        last = self.last_outcome(change)
        return bool(last and last.is_waiting)

    def has_patched_sizes(self, change: Change) -> bool:
        """Whether this action has come as far as waiting for the pods."""
        return change.id in self._sizes_patched

    def last_outcome(self, change: Change, since: datetime | None = None) -> Outcome | None:
        """None unless its last row is of this journal's action."""
        action, status, detail = self._last_rows.get(change.id, ("", "", ""))
        if action != self.action or (since and self._last_at[change.id] < since):
            return None
        return Outcome(change, Status(status), detail)

    def last_applied_at(self, change: Change) -> datetime:
        """The present, for one that was never seen to succeed."""
        return self._last_applied_at.get(change.id, datetime.now(UTC))

    def may_be_applied(self, change: Change) -> bool:
        return self._last_done.get(change.id) == Action.APPLY or bool(self._unsettled.get(change.id))

    def record(self, outcomes: Sequence[Outcome]) -> None:
        """Leaves out what would only repeat a change's last row."""
        rows = {o.change.id: (self.action.value, o.status.value, o.detail) for o in outcomes}
        fresh = [o.change for o in outcomes if self._last_rows.get(o.change.id) != rows[o.change.id]]
        if not fresh:
            return
        self._before_write()
        frame = plans.change_rows(fresh if self.action is Action.APPLY else [c.reversed() for c in fresh])
        frame["change_id"] = [change.id for change in fresh]
        frame["track"] = list(map(_track, fresh))
        frame[["action", "status", "detail"]] = [rows[change.id] for change in fresh]
        now = datetime.now(UTC)
        frame = frame.assign(run_id=self.plan_id, recorded_at=now, **self._signature)
        self._warehouse.replace("outcomes", frame, batch_id=dated_digest(now, self.plan_id, fresh[0].id))
        for change in fresh:
            self._note(change.id, *rows[change.id], now)

    def record_failures(self, outcomes: Sequence[Outcome]) -> None:
        """For a failure of the whole turn, which says nothing new of a change that is done or under way."""
        further = (Status.DONE, Status.UNCHANGED, Status.STARTED, *UNDER_WAY)
        self.record(
            [o for o in outcomes if not ((last := self.last_outcome(o.change)) and last.status in further)]
        )

    def _note(self, change_id: str, action: str, status: str, detail: str, at: datetime) -> None:
        self._last_rows[change_id], self._last_at[change_id] = (action, status, detail), at
        if status == Status.DONE and action == Action.APPLY:
            self._last_applied_at[change_id] = at
        if action != self.action or status == Status.DONE:
            self._sizes_patched.discard(change_id)
        elif status == Status.PATCHED:
            self._sizes_patched.add(change_id)

        if status in (Status.STARTED, *UNDER_WAY):
            self._before_intent[change_id] = self._unsettled.get(change_id)
            self._unsettled[change_id] = action
        elif status == Status.ABANDONED:
            self._unsettled[change_id] = self._before_intent.get(change_id)
        elif status == Status.DONE or (status, action) == (Status.UNCHANGED, Action.ROLLBACK):
            self._last_done[change_id], self._unsettled[change_id] = action, None


def _track(change: Change) -> str:
    return "replicas" if not change.edits else "hourly" if change.delivery is Delivery.HOURLY else "steady"
