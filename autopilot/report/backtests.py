"""Backtests and tunings, for people and for programs."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from autopilot.backtest.comparison import Backtest
from autopilot.backtest.loads import LoadBacktest
from autopilot.model.quantities import readable
from autopilot.model.tuning import Tuning
from autopilot.model.units import CPU, MEMORY
from autopilot.report import markdown, records, terminal, wording

_SHARE, _PERCENT, _NUMBER = "{:.0%}".format, "{:.2f}%".format, "{:.2f}".format
_CORES, _BYTES = partial(readable, resource=CPU), partial(readable, resource=MEMORY)

#: Each figure's label and format.
FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "monthly_cost": ("Requests, a month", wording.money),
    "monthly_waste": ("Idle requests, a month", wording.money),
    "memory_slack": ("Idle memory over used", _SHARE),
    "kill_days_pct": ("Days with a kill or an eviction", _PERCENT),
    "cpu_slack": ("Idle CPU over used", _SHARE),
    "cpu_unmet_pct": ("CPU work above the request", _PERCENT),
    "changes_per_day": ("Changes a day", _NUMBER),
    "busiest_changes": ("Changes a day, busiest container", _NUMBER),
    "unchanged_days_pct": ("Days with no change", _PERCENT),
    "oom_free_days_pct": ("Days with no OOM kill", _PERCENT),
    "limit_to_peak": ("Memory limit over peak, p90", _NUMBER),
    "footprint_cores": ("Footprint: CPU", _CORES),
    "footprint_bytes": ("Footprint: memory", _BYTES),
    "relative_slack": ("Relative slack of memory", _SHARE),
    "absolute_slack_bytes": ("Absolute slack of memory", _BYTES),
}
RATIOS = {
    "memory_slack_vs_default": "Idle memory over the better peer's",
    "kill_days_vs_default": "Kills over the better peer's",
    "memory_slack_vs_tuned": "Idle memory over a rule tuned in hindsight",
    "cpu_slack_vs_krr": "Idle CPU over KRR's",
    "cpu_unmet_vs_krr": "Unmet CPU over KRR's",
}
_PEERS_NOTE = "vpa and krr are ports of their rules, with the memory limit equal to the request."


def view(result: Backtest) -> RenderableType:
    figures, ratios = result.figures, result.ratios
    table = terminal.plain_table("", *figures.index)
    for name, (label, _) in FIGURES.items():
        table.add_row(label, *(_cell(name, value) for value in figures[name]))
    table.add_section()
    for name, label in RATIOS.items():
        table.add_row(label, *(_NUMBER(value) if math.isfinite(value) else "-" for value in ratios[name]))

    shown = ["cpu_unmet_pct", "memory_slack", "changes_per_day"]
    worst = terminal.plain_table("Worst served", "Days with a kill", *(FIGURES[name][0] for name in shown))
    for row in result.worst.itertuples():
        name = (
            f"{wording.name(row, result.worst['cluster'].nunique() > 1)} {wording.printable(row.container)}"
        )
        worst.add_row(Text(name), f"{row.kill_days:.1f}", *(_cell(key, getattr(row, key)) for key in shown))
    scope = (
        f"{wording.count(result.n_containers, 'container')} and "
        f"{wording.count(result.n_container_days, 'scored day')}, at the {result.pace} pace."
    )
    return Group(Text(scope), "", table, Text(_PEERS_NOTE, "dim"), "", worst)


def as_json(result: Backtest) -> str:
    first = result.ratios.index[0]
    return records.dumps(
        {
            "pace": result.pace,
            "recommender": first,
            "containers": result.n_containers,
            "container_days": result.n_container_days,
            "ratios": result.ratios.loc[first].to_dict(),
            "policies": pd.concat([result.figures, result.ratios], axis=1).to_dict("index"),
            "worst": result.worst.to_dict("records"),
            "warnings": result.warnings,
        }
    )


def loads_view(result: LoadBacktest) -> RenderableType:
    headings = (
        "Replica-hours",
        "Overloaded minutes",
        "The plain HPA's",
        "Its target",
        "Minutes over its",
        "Unserved over its",
    )
    table = terminal.plain_table("Series", *headings)
    for row in result.series.itertuples():
        counts = (
            f"{n:,.0f}" for n in (row.replica_hours, row.overloaded_minutes, row.hpa_overloaded_minutes)
        )
        ratios = (_NUMBER(getattr(row, name)) for name in result.medians)
        table.add_row(
            Text(wording.printable(row.workload)), *counts, f"{row.hpa_target_percent:.0f}%", *ratios
        )
    table.add_section()
    table.add_row("Median", "", "", "", "", *map(_NUMBER, result.medians.values()))
    return table


def loads_as_json(result: LoadBacktest) -> str:
    series = result.series.to_dict("records")
    return records.dumps(
        {**result.medians, "median": result.medians, "series": series, "warnings": result.warnings}
    )


def tuning_page(tuning: Tuning) -> str:
    searched = f"the first {tuning.n_search_days} scored days"
    held_out = f"the last {tuning.n_held_out_days}, which the search did not see"
    if tuning.challenger == tuning.incumbent:
        return f"No challenger beat the costs in force on {searched}, so they stay."
    failed = "; ".join(FIGURES[name][0] for name in tuning.failed)
    verdict = (
        f"It won again on {held_out}. New costs change later plans, and each of those is approved as usual. "
        "`autopilot tune --undo` sets them aside."
        if tuning.won
        else f"It did not win on {held_out}, so the costs in force stay. It fell short on: {failed}."
    )
    old, new = tuning.incumbent.model_dump(), tuning.challenger.model_dump()
    costs = [[f"`{name}`", f"{old[name]:g}", f"{new[name]:g}"] for name in old]
    figures = [[FIGURES[name][0], *(_cell(name, v) for v in pair)] for name, pair in tuning.figures.items()]
    return "\n\n".join(
        [
            f"A challenger did best on {searched}. {verdict}",
            markdown.table(["Cost", "In force", "Challenger"], costs),
            markdown.table(["On the held-out days", "In force", "Challenger"], figures),
        ]
    )


def _cell(figure: str, value: float) -> str:
    return FIGURES[figure][1](value) if math.isfinite(value) else "-"
