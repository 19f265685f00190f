"""Scores a schedule. docs/backtest.md defines each figure."""

from functools import cached_property

import numpy as np
import pandas as pd

from autopilot.forecast import trailing
from autopilot.forecast.compiled import compiled
from autopilot.model.columns import Floats, Integers
from autopilot.model.config import Prices
from autopilot.model.units import CPU, HOURS_PER_MONTH, MEMORY, WINDOWS_PER_DAY, WINDOWS_PER_HOUR
from autopilot.scoring.kills import Nodes
from autopilot.scoring.trace import FLOORS, Schedule, Trace

PEAK_DAYS = 35


class Scorer:
    def __init__(self, trace: Trace, prices: Prices) -> None:
        self.trace, self._prices, self._nodes = trace, prices, Nodes(trace)

    def days(self, schedule: Schedule) -> pd.DataFrame:
        """A row for each scored container-day. Amounts are means over the day, of all its pods together."""
        trace = self.trace
        cpu = trace.in_force_by_day(schedule.cpu_request, CPU)
        memory = trace.in_force_by_day(schedule.memory_request, MEMORY)
        limit = trace.in_force_by_day(schedule.memory_limit, MEMORY)
        at_limit, killed = self._nodes.kills(memory, limit)
        series = trace.history.demand[CPU]
        sums = _cpu_sums(
            np.ascontiguousarray(series.starts), series.values, np.fmax(schedule.cpu_request, FLOORS[CPU])
        )
        cpu_used, cpu_idle, cpu_unmet = (
            np.nansum(trace.hours_by_day(s), axis=1) / WINDOWS_PER_DAY for s in sums
        )
        cpu_reserved, memory_reserved = ((trace.pods_by_day * size).mean(axis=1) for size in (cpu, memory))
        memory_idle = self._idle_memory(memory)
        container, day = np.nonzero(trace.scored)
        return pd.DataFrame(
            {
                "container": container,
                "day": day,
                "cpu_used": cpu_used,
                "cpu_idle": cpu_idle,
                "cpu_unmet": cpu_unmet,
                "cpu_reserved": cpu_reserved,
                "memory_used": trace.memory_used_by_day,
                "memory_idle": memory_idle,
                "memory_reserved": memory_reserved,
                "relative_slack": 1 - self._memory_p95 / memory.mean(axis=1),
                "limit_to_peak": (limit / self._memory_peak).mean(axis=1),
                "oom_killed": at_limit,
                "killed": killed,
                "changes": np.nansum(trace.hours_by_day(schedule.changed), axis=1),
                "hourly_cost": self._prices.for_an_hour(cpu_reserved, memory_reserved),
                "hourly_waste": self._prices.for_an_hour(cpu_idle, memory_idle),
            }
        )

    def slack_at_equal_kills(self, request: Floats, limit: Floats, kill_days_pct: float) -> float:
        """The memory slack of a rule, given in hindsight the least margin that kills no more than this."""
        request, limit = self.trace.hours_by_day(request), self.trace.in_force_by_day(limit, MEMORY)
        too_low, enough = np.log(0.3), np.log(10)
        while enough - too_low > 0.003:
            margin = (too_low + enough) / 2
            _, killed = self._nodes.kills(np.fmax(np.exp(margin) * request, FLOORS[MEMORY]), limit)
            too_low, enough = (
                (too_low, margin) if 100 * killed.mean() <= kill_days_pct + 1e-9 else (margin, enough)
            )
        idle = self._idle_memory(np.fmax(np.exp(enough) * request, FLOORS[MEMORY]))
        used = self.trace.memory_used_by_day.sum()
        return float(idle.sum() / used) if used else np.nan

    def _idle_memory(self, request: Floats) -> Floats:
        n_pods, used = map(self.trace.windows_by_day, (self.trace.n_pods, self.trace.total_memory))
        idle = np.fmax(n_pods * np.repeat(request, WINDOWS_PER_HOUR, axis=1) - used, 0)
        return idle.mean(axis=1)

    @cached_property
    def _memory_p95(self) -> Floats:
        ordered = np.sort(self.trace.memory_by_day, axis=1)
        rank = np.ceil(0.95 * (~np.isnan(ordered)).sum(axis=1)).astype(int) - 1
        return ordered[np.arange(len(ordered)), rank]

    @cached_property
    def _memory_peak(self) -> Floats:
        hour_peak = self.trace.history.measured_peaks[MEMORY]
        return self.trace.in_force_by_day(trailing.maximum(hour_peak, 24 * PEAK_DAYS)[:, :-1], MEMORY)


def summarise(days: pd.DataFrame) -> dict[str, float]:
    total, containers = days.sum(), days.groupby("container")
    fleet = total / days["day"].nunique()
    with np.errstate(invalid="ignore", divide="ignore"):
        figures = {
            "memory_slack": total["memory_idle"] / total["memory_used"],
            "kill_days_pct": 100 * days["killed"].mean(),
            "limit_to_peak": containers["limit_to_peak"].mean().quantile(0.9),
            "cpu_slack": total["cpu_idle"] / total["cpu_used"],
            "cpu_unmet_pct": 100 * total["cpu_unmet"] / total["cpu_used"],
            "changes_per_day": days["changes"].mean(),
            "busiest_changes": containers["changes"].mean().max(),
            "footprint_cores": fleet["cpu_reserved"],
            "footprint_bytes": fleet["memory_reserved"],
            "relative_slack": days["relative_slack"].mean(),
            "absolute_slack_bytes": fleet["memory_reserved"] - fleet["memory_used"],
            "oom_free_days_pct": 100 - 100 * days["oom_killed"].mean(),
            "unchanged_days_pct": 100 * (days["changes"] == 0).mean(),
            "monthly_cost": fleet["hourly_cost"] * HOURS_PER_MONTH,
            "monthly_waste": fleet["hourly_waste"] * HOURS_PER_MONTH,
        }
    return {name: float(value) for name, value in figures.items()}


@compiled
def _cpu_sums(starts: Integers, values: Floats, request: Floats) -> Floats:
    """Over each hour's samples: the usage, the idle request, and the usage above the request."""
    sums = np.zeros((3, *request.shape))
    for row in range(len(request)):
        for hour in range(request.shape[1]):
            for sample in range(
                starts[row, hour * WINDOWS_PER_HOUR], starts[row, (hour + 1) * WINDOWS_PER_HOUR]
            ):
                excess = values[sample] - request[row, hour]
                sums[0, row, hour] += values[sample]
                sums[1, row, hour] += max(-excess, 0)
                sums[2, row, hour] += max(excess, 0)
    return sums
