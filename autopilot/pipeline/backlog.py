"""What people have yet to answer, have approved or have turned down."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import pandas as pd

from autopilot.model.changes import Change, Delivery
from autopilot.model.releases import State
from autopilot.pipeline.context import Context
from autopilot.warehouse import releases


class Backlog:
    """The changes of recent releases that bear on a new plan."""

    def __init__(self, context: Context, *, apart_from: str = "") -> None:
        config, now = context.config, datetime.now(UTC)
        oldest_usable = context.oldest_usable_plan_at
        # Someone who has said no does not want the question again within the hour.
        rested_since = now - timedelta(hours=config.guardrails.shrink_cooldown_hours)
        rows = releases.updated_since(context.warehouse, min(oldest_usable, rested_since))
        rows = rows[rows["opened_by"] != apart_from]
        in_time = rows["opened_at"] > now - timedelta(hours=config.approval_timeout_hours)
        self.asked = rows[(rows["state"] == State.ASKED) & in_time]
        approved = rows[(rows["state"] == State.APPROVED) & (rows["opened_at"] > oldest_usable)]
        self.pending = pd.concat([self.asked, approved]).sort_values("opened_at")
        halted_since = now - timedelta(hours=config.watch.recent_hours)
        self.turned_down = rows[
            ((rows["state"] == State.DECLINED) & (rows["updated_at"] > rested_since))
            | ((rows["state"] == State.STOPPED) & (rows["updated_at"] > halted_since))
        ]

    def new_among(self, changes: Sequence[Change]) -> list[Change]:
        pending = set(self.pending["change_id"])
        busy_teams = set(self.asked.loc[~self.asked["urgent"], "team"])
        declined = {(row.target_uid, row.resizes, row.urgent) for row in self.turned_down.itertuples()}

        def is_new(change: Change) -> bool:
            # A no to a saving is no answer about a kill.
            was_declined = any(
                (change.target_uid, bool(change.edits), u) in declined for u in {change.urgent, True}
            )
            is_busy = change.mode != "auto" and not change.urgent and change.team in busy_teams
            return not (
                change.id in pending or is_busy or (was_declined and change.delivery is not Delivery.HOURLY)
            )

        return list(filter(is_new, changes))
