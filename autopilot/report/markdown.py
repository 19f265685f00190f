"""Plans as Markdown, for an approval request or a pull request."""

import re
from collections.abc import Sequence

import pandas as pd

from autopilot.model.changes import Change, Delivery
from autopilot.model.plan import Plan
from autopilot.report import replicas, wording

# Everything that can start markup, HTML, a link or a new cell in the middle of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&!@]|:(?=//)|(?<=www)\.")


def plan_page(plan: Plan) -> str:
    notices = [f"> {escaped(notice)}" for notice in plan.failures + plan.warnings]
    return "\n\n".join(
        [
            *map(escaped, wording.summary(plan)),
            *notices,
            _sizes(plan.containers, True),
            *_replicas(replicas.managed(plan), True),
            wording.LEGEND,
        ]
    )


def approval_subject(plan: Plan, changes: Sequence[Change], team: str = "") -> str:
    saving = wording.rows_of(plan, changes)["planned_monthly_saving"].sum()
    whose = f" of {wording.printable(team)}" if team else ""
    urgency = "Out of memory: resize" if any(change.urgent for change in changes) else "Resize"
    return f"{urgency} {wording.workloads(changes)}{whose}? It {wording.effect(saving)}."


def approval_body(plan: Plan, changes: Sequence[Change], warnings: Sequence[str] = ()) -> str:
    """Lists every change under the way it is delivered, since the approval covers exactly these."""
    parts = [
        f"Plan `{plan.id}`. Approving sends these out in waves, except any that you leave out. "
        "No answer means no.",
        *(f"> **Warning:** {escaped(warning)}" for warning in warnings),
    ]
    for way in sorted({_how(change) for change in changes}):
        own = [change for change in changes if _how(change) == way]
        resized = wording.rows_of(plan, own)
        parts += [way, *([_sizes(resized, with_goal=False)] if len(resized) else [])]
        parts += _replicas(replicas.rows_of(plan, own), with_goal=False)
    return "\n\n".join(
        [*parts, "To undo it, run `autopilot_rollback` for a workload, a namespace or the plan."]
    )


def _how(change: Change) -> str:
    if change.delivery is Delivery.GIT:
        return "**Through Git.** Nothing changes in the cluster until the edit is merged and synced."
    if change.delivery is Delivery.HOURLY:
        return "**In place, at the hourly pace.** Running pods follow the forecast, with no restart."
    if change.delivery is Delivery.IN_PLACE:
        return "**In place.** Running pods are resized, with no restart."
    if change.edits:
        return "**By restart.** The pod template is patched, so new pods replace the old."
    return "**Replica settings only.** No pod restarts."


def _sizes(rows: pd.DataFrame, with_goal: bool) -> str:
    headings = ["Workload", "Container", *wording.SIZE_HEADINGS.values(), "Saves/mo", "Verdict", "Why"]
    lines = []
    for row in rows.itertuples():
        lines.append(
            [
                escaped(f"{row.kind} {wording.name(row, with_cluster=True)}"),
                escaped(row.container),
                *(wording.size(row, column, with_goal) for column in wording.SIZE_HEADINGS),
                wording.saving(row, with_goal),
                wording.verdict(row),
                escaped(" ".join(row.reasons)),
            ]
        )
    return table(headings, lines)


def _replicas(rows: pd.DataFrame, with_goal: bool) -> list[str]:
    settings = replicas.used_settings(rows)
    lines = [
        [
            escaped(f"{row.kind} {wording.name(row, with_cluster=True)}"),
            *(replicas.cell(row, setting, with_goal) for setting in settings),
            replicas.verdict(row),
            escaped(" ".join(row.reasons)),
        ]
        for row in rows.itertuples()
    ]
    return (
        [table(["Workload", *(replicas.HEADINGS[s] for s in settings), "Verdict", "Why"], lines)]
        if lines
        else []
    )


def table(headings: list[str], rows: list[list[str]]) -> str:
    """The cells are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *rows])


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", wording.printable(text))
