"""One plan, and how far each of its changes has come."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import pandas as pd

from autopilot.model.changes import UNDER_WAY, Action, Change, Decision, Delivery, Status
from autopilot.model.findings import Verdict
from autopilot.model.inventory import WORKLOAD_KEY
from autopilot.model.releases import State
from autopilot.pipeline.browsing import containers
from autopilot.pipeline.browsing.reader import Reader
from autopilot.pipeline.browsing.remembering import Memo
from autopilot.report.pages import plan
from autopilot.warehouse import plans, watches
from autopilot.warehouse.base import Warehouse

N_RECENT = 24
# Longer than a request for approval stays open.
_CARRIED_OVER = timedelta(days=14)

_FOUND: Memo[containers.Found] = Memo(n_kept=2)


class _Event(NamedTuple):
    at: datetime
    change_id: str
    state: str
    detail: str = ""
    #: Once a change has been made, attempts and requests that came to nothing no longer describe it.
    is_made: bool = False


def facts(reader: Reader, manifest: pd.Series) -> plan.Facts:
    warehouse, run_id = reader.warehouse, manifest["run_id"]
    key = (warehouse.location, run_id, manifest["created_at"])
    found = _FOUND.get(key, lambda: containers.of_run(warehouse, manifest)).within(reader.namespaces)
    rows = warehouse.read("changes", [*WORKLOAD_KEY, "delivery"], run_id=run_id)
    changes = plans.changes_in(containers.within(rows, reader.namespaces))
    return plan.Facts(
        manifest=manifest,
        containers=found.containers,
        workloads=found.workloads,
        changes=changes,
        progress=progress(warehouse, changes, manifest["created_at"]),
        recent=reader.manifests.head(N_RECENT),
        why_stopped=watches.why_stopped(warehouse),
    )


def progress(warehouse: Warehouse, changes: Sequence[Change], planned_at: datetime) -> pd.DataFrame:
    """A change is the same one in any plan that holds it, so this follows it into earlier and later plans."""
    columns = ["state", "at", "detail", "approver"]
    if not changes:
        return pd.DataFrame(columns=columns)
    ids = [change.id for change in changes]

    def since(table: str, time: str, start: datetime) -> list[Any]:
        rows = warehouse.read_where(table, [(time, ">=", start)], [time])
        return list(rows[rows["change_id"].isin(ids)].itertuples())

    answers = since("approvals", "decided_at", planned_at - _CARRIED_OVER)
    outcomes = list(map(_of_outcome, since("outcomes", "recorded_at", planned_at)))
    events = [
        *_of_releases(since("releases", "updated_at", planned_at - _CARRIED_OVER), planned_at),
        *(_Event(a.decided_at, a.change_id, a.decision) for a in answers if a.decided_at >= planned_at),
        *outcomes,
        *(
            _Event(
                f.found_at,
                f.change_id,
                "verified" if f.verdict == Verdict.SOUND else f.verdict,
                f.detail,
                True,
            )
            for f in since("findings", "found_at", planned_at)
        ),
    ]
    last = {event.change_id: event for event in sorted(events, key=lambda e: (e.is_made, e.at))}
    made_at = {event.change_id: event.at for event in reversed(outcomes) if event.is_made}
    # An answer that came after the patch was not the one that let it through.
    approvers = {
        a.change_id: a.approver if a.decision == Decision.APPROVED else ""
        for a in answers
        if a.decided_at <= made_at.get(a.change_id, a.decided_at)
    }
    rows = [
        (event.state.replace("_", " "), event.at, event.detail, approvers.get(change_id, ""))
        if (event := last.get(change_id))
        else ("not started", None, "", "")
        for change_id in ids
    ]
    return pd.DataFrame(rows, columns=columns)


def _of_releases(rows: list[Any], planned_at: datetime) -> Iterator[_Event]:
    for row in rows:
        is_open = row.state in (State.ASKED, State.APPROVED)
        # Outcomes say more than these two states do.
        if (is_open or row.updated_at >= planned_at) and row.state not in (State.DELIVERED, State.REFUSED):
            state = "awaiting approval" if row.state == State.ASKED else State(row.state).word
            yield _Event(row.updated_at, row.change_id, state)


def _of_outcome(row: Any) -> _Event:
    is_made = row.status in (Status.DONE, *UNDER_WAY)
    if not is_made:
        state = "under way" if row.status == Status.STARTED else row.status
    elif row.action == Action.ROLLBACK:
        state = "rolled back" if row.status == Status.DONE else "rolling back"
    else:
        state = (
            "under way"
            if row.status != Status.DONE
            else "committed"
            if row.delivery == Delivery.GIT
            else "applied"
        )
    detail = f"{row.cause} {row.detail}".strip()
    return _Event(row.recorded_at, row.change_id, state, detail, is_made)
