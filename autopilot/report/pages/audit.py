"""The audit trail: each setting that was moved, and each answer to a request for approval."""

from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from autopilot.model.inventory import CONTAINER_KEY
from autopilot.report.pages import cells, grids
from autopilot.report.pages.links import Links
from autopilot.report.pages.rendering import render

#: Of each table. `autopilot sql` has the rest.
MAX_ROWS = 5000
MAX_HOURLY_ROWS = 1000


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Rows of the views `audit_trail` and `answers`, latest first."""

    trail: pd.DataFrame
    hourly: pd.DataFrame
    answers: pd.DataFrame
    switches: pd.DataFrame


def body(facts: Facts, links: Links) -> Markup:
    trail, answers = facts.trail, facts.answers.head(MAX_ROWS)
    patches = trail.drop_duplicates(["change_id", "changed_at"])
    return render(
        "audit",
        links=links,
        n_changes=int((patches["action"] == "apply").sum()),
        n_rollbacks=int((patches["action"] == "rollback").sum()),
        n_in_force=int(((trail["state"] == "in force") & (trail["action"] == "apply")).sum()),
        n_drifted=int((trail["state"] == "drifted").sum()),
        max_rows=MAX_ROWS,
        max_hourly_rows=MAX_HOURLY_ROWS,
        n_settings=len(trail),
        n_answers=len(facts.answers),
        n_hourly=len(facts.hourly),
        trail=_grid(trail.head(MAX_ROWS)),
        hourly=_grid(facts.hourly),
        answers=[
            grids.column("When, UTC", map(cells.moment, answers["decided_at"]), "nowrap"),
            *grids.names(answers),
            grids.column(
                "Answer", answers["decision"].map(lambda d: d.replace("_", " ")), "badge", choice=True
            ),
            grids.column("By", answers["approver"], choice=True),
            grids.column("Through", answers["channel"]),
            grids.column("Plan", answers["run_id"], "plan"),
        ],
        switches=list(facts.switches.itertuples()),
    )


def worded(trail: pd.DataFrame) -> pd.DataFrame:
    """Adds `label` and `move`, and leaves no text null."""
    moves = [
        f"{cells.setting(name, before)} → {cells.setting(name, after)}"
        for name, before, after in trail[["setting", "before_value", "after_value"]].to_numpy()
    ]
    texts = trail[["approved_by", "changed_by", "reason", "watch_verdict"]].astype(object).fillna("")
    return trail.assign(**texts, label=[cells.SETTING_LABELS.get(s, s) for s in trail["setting"]], move=moves)


def since_plan(containers: pd.DataFrame, trail: pd.DataFrame) -> pd.Series:
    """What last became of each container's sizes after its plan saw them. It is empty if nothing did."""
    # By time and not by the change's id: it may come from an earlier plan, or from the watch.
    last = trail[trail["in_force_at"].notna()].drop_duplicates(CONTAINER_KEY)
    rows = containers[[*CONTAINER_KEY, "seen_at"]].merge(last, "left", CONTAINER_KEY)
    states = rows["action"].map({"apply": "applied", "rollback": "rolled back"})
    states = states.mask(rows["state"] == "drifted", "drifted")
    return states.where(rows["in_force_at"] > rows["seen_at"], "").set_axis(containers.index)


def _grid(trail: pd.DataFrame) -> list[grids.Column]:
    rows = worded(trail)
    return [
        grids.column("When, UTC", map(cells.moment, rows["changed_at"]), "nowrap"),
        *grids.names(rows),
        grids.column("Setting", rows["label"], "nowrap", choice=True),
        grids.column("Change", rows["move"], "nowrap"),
        grids.column("Action", rows["action"], "badge", choice=True),
        grids.column("State", rows["state"], "badge", choice=True),
        grids.column("Approved by", rows["approved_by"]),
        grids.column("Made by", rows["changed_by"]),
        grids.column("Why", rows["reason"], "note"),
        grids.column("Plan", rows["run_id"], "plan"),
    ]
