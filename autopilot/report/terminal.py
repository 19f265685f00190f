"""Plans and outcomes as tables for a terminal. Text objects keep users' names from being read as markup."""

from collections.abc import Sequence

import pandas as pd
from rich import box
from rich.console import Group, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from autopilot.model.changes import Change, Delivery, Outcome, Status
from autopilot.model.plan import Plan
from autopilot.report import notices, replicas, wording

_VERDICT_STYLES = {"change": "bold green", "advice": "green", "blocked": "yellow", "keep": "dim"}


def plan_view(plan: Plan, max_rows: int) -> RenderableType:
    shown = plan.containers.head(max_rows or len(plan.containers))
    parts: list[RenderableType] = [
        _sizes(shown, with_goal=True),
        Text(wording.LEGEND, "dim"),
        _reasons(shown),
    ]
    if n_hidden := len(plan.containers) - len(shown):
        parts.append(Text(f"{wording.count(n_hidden, 'more row')}: autopilot show {plan.id} --top 0", "dim"))
    scaled = replicas.managed(plan)
    parts += replica_view(scaled.head(max_rows or len(scaled)), with_goal=True)
    return Group(*parts, *map(Text, wording.summary(plan)))


def changes_view(plan: Plan, changes: Sequence[Change]) -> RenderableType:
    rows = wording.rows_of(plan, changes)
    sizes = [_sizes(rows, with_goal=False), _reasons(rows)] if len(rows) else []
    return Group(*sizes, *replica_view(replicas.rows_of(plan, changes), with_goal=False), *_hourly(changes))


def undo_view(plan: Plan, changes: Sequence[Change]) -> RenderableType:
    rows = wording.rows_of(plan, changes)
    swaps = {
        f"{a}_{c}": f"{b}_{c}"
        for a, b in (("current", "planned"), ("planned", "current"))
        for c in [*wording.SIZE_HEADINGS, *replicas.HEADINGS]
    }
    undone = rows.rename(columns=swaps).assign(planned_monthly_saving=-rows["planned_monthly_saving"])
    scaled = replica_view(replicas.rows_of(plan, changes).rename(columns=swaps), with_goal=False)
    return Group(
        *([_sizes(undone, with_goal=False)] if len(rows) else []),
        *scaled[:1],
        *_hourly([c.reversed() for c in changes]),
    )


def replica_view(rows: pd.DataFrame, with_goal: bool) -> list[RenderableType]:
    """A table and its reasons, or nothing."""
    if rows.empty:
        return []
    settings = replicas.used_settings(rows)
    table = plain_table("#", "Workload", *(replicas.HEADINGS[s] for s in settings), "Verdict", justify="left")
    with_cluster = rows["cluster"].nunique() > 1
    for number, row in enumerate(rows.itertuples(), start=1):
        name, verdict = Text(wording.name(row, with_cluster)), replicas.verdict(row)
        cells = (replicas.cell(row, setting, with_goal) for setting in settings)
        table.add_row(str(number), name, *cells, Text(verdict, _VERDICT_STYLES[verdict]))
    return [table, _reasons(rows)]


def outcomes_view(outcomes: Sequence[Outcome]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    for outcome in outcomes:
        status = Text(
            Status.WAITING if outcome.is_waiting else outcome.status,
            "yellow"
            if outcome.is_waiting or outcome.status is Status.HELD
            else "green"
            if outcome.succeeded
            else "red",
        )
        table.add_row(
            status,
            Text(f"{outcome.change}{' (replicas)' * (not outcome.change.edits)}"),
            Text(wording.printable(outcome.detail)),
        )
    for column in table.columns:
        column.overflow = "fold"
    return table


def plain_table(first_heading: str, *headings: str, justify: JustifyMethod = "right") -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(Text(first_heading), overflow="fold")
    for heading in headings:
        table.add_column(Text(heading), justify=justify, overflow="fold")
    return table


def _hourly(changes: Sequence[Change]) -> list[Text]:
    return [
        Text(wording.printable(f"{c}: {notices.summary(c)}"))
        for c in changes
        if c.delivery is Delivery.HOURLY
    ]


def _sizes(rows: pd.DataFrame, with_goal: bool) -> Table:
    sizes = [c for c in wording.SIZE_HEADINGS if rows.filter(like=c).notna().any(axis=None)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in ["#", "Workload", "Container", *(wording.SIZE_HEADINGS[c] for c in sizes)]:
        table.add_column(heading, overflow="fold")
    table.add_column("Saves/mo", justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    with_cluster = rows["cluster"].nunique() > 1
    for number, row in enumerate(rows.itertuples(), start=1):
        verdict = wording.verdict(row)
        table.add_row(
            str(number),
            Text(wording.name(row, with_cluster)),
            Text(wording.printable(row.container)),
            *(Text(wording.size(row, column, with_goal)) for column in sizes),
            wording.saving(row, with_goal),
            Text(verdict, _VERDICT_STYLES[verdict]),
        )
    return table


def _reasons(rows: pd.DataFrame) -> RenderableType:
    """Each reason once, after the numbers of the rows that it is about."""
    numbers: dict[str, list[int]] = {}
    for number, reasons in enumerate(rows["reasons"], start=1):
        for reason in reasons:
            numbers.setdefault(reason, []).append(number)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(max_width=20, style="dim")
    for reason, about in numbers.items():
        label = "all" if len(about) == len(rows) > 1 else ", ".join(map(str, about))
        grid.add_row(label, Text(wording.printable(reason)))
    return Group("", grid, "")
