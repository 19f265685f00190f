"""What the watch has found, when it last ran, and the stop switch."""

from collections.abc import Sequence
from datetime import UTC, datetime

import pandas as pd

from autopilot.model.changes import dated_digest
from autopilot.model.findings import Finding
from autopilot.warehouse import plans
from autopilot.warehouse.base import Warehouse, equalities

_OF_THE_CHANGE = ["change_id", "cluster", "namespace", "kind", "workload", "target_uid", "delivery", "edits"]


def record(warehouse: Warehouse, found: Sequence[Finding]) -> None:
    if found:
        now = datetime.now(UTC)
        rows = plans.change_rows([finding.patch.change for finding in found])[_OF_THE_CHANGE].assign(
            run_id=[finding.patch.plan_id for finding in found],
            verdict=[finding.verdict.value for finding in found],
            detail=[finding.detail for finding in found],
            found_at=now,
        )
        warehouse.replace("findings", rows, batch_id=dated_digest(now, found[0].patch.change.id))


def findings(warehouse: Warehouse, since: datetime, **equal_to: str) -> pd.DataFrame:
    """Oldest first."""
    return warehouse.read_where("findings", [("found_at", ">=", since), *equalities(equal_to)], ["found_at"])


def record_answered_kills(warehouse: Warehouse, run_id: str, rows: pd.DataFrame) -> None:
    warehouse.replace("answered_kills", rows.assign(answered_at=datetime.now(UTC)), run_id=run_id)


def answered_kills(warehouse: Warehouse, since: datetime) -> set[str]:
    return set(warehouse.read_where("answered_kills", [("answered_at", ">=", since)])["situation"])


def record_pass(warehouse: Warehouse, cluster: str) -> None:
    warehouse.replace("watches", pd.DataFrame({"watched_at": [datetime.now(UTC)]}), cluster=cluster)


def last_pass(warehouse: Warehouse, cluster: str) -> datetime | None:
    return max(warehouse.read("watches", cluster=cluster)["watched_at"], default=None)


def set_switch(warehouse: Warehouse, *, stopped: bool, actor: str, reason: str) -> None:
    now = datetime.now(UTC)
    row = {"stopped": stopped, "actor": actor, "reason": reason, "switched_at": now}
    warehouse.replace("switches", pd.DataFrame([row]), switch_id=dated_digest(now, actor))


def why_stopped(warehouse: Warehouse) -> str:
    rows = warehouse.read("switches", ["switched_at"])
    if rows.empty or not (last := rows.iloc[-1])["stopped"]:
        return ""
    reason = f" ({last['reason']})" if last["reason"] else ""
    return (
        f"{last['actor']} stopped Autopilot on {last['switched_at']:%Y-%m-%d at %H:%M} UTC{reason}. "
        "`autopilot resume` lets it go on."
    )
