"""Measures what single pods went through: bursts, throttling and kills."""

import numpy as np
import pandas as pd

from autopilot.forecast import grouping
from autopilot.model.columns import Floats, Integers
from autopilot.model.evidence import Evidence
from autopilot.model.inventory import Inventory
from autopilot.model.units import WINDOW_SECONDS, WINDOWS_PER_DAY, WINDOWS_PER_HOUR, WINDOWS_PER_WEEK
from autopilot.model.usage import Usage
from autopilot.vertical import leaks

# Old pods can outlive a change by this long, and their throttling says nothing about the new limit.
ROLLOUT_SECONDS = 30 * 60


def measure(usage: Usage, inventory: Inventory) -> Evidence:
    n = usage.n_containers
    day = usage.last(WINDOWS_PER_DAY)
    events = usage.take(np.flatnonzero((usage.oom_kills > 0) | (usage.evictions > 0)))
    bursts = np.flatnonzero(~np.isnan(usage.cpu_burst_cores))

    def of_bursts(values: Floats) -> Floats:
        return grouping.maximum(usage.container[bursts], values.astype(float), n)

    def of_kills(values: Floats) -> Floats:
        return grouping.maximum(
            events.container, np.where(events.oom_kills > 0, values, np.nan).astype(float), n
        )

    def age_seconds(window: Integers) -> Floats:
        return (usage.end_window - window) * float(WINDOW_SECONDS)

    week = events.last(WINDOWS_PER_WEEK)
    typical_pod, busiest_pod = _cpu_spread(day)
    leak_rate, leak_baseline = leaks.find_in_killed_pods(
        usage, np.bincount(week.container[week.oom_kills > 0], minlength=n)
    )
    unsized_age_seconds = np.where(np.isnan(events.oom_limit_bytes), age_seconds(events.window), np.nan)
    return Evidence(
        cpu_burst_cores=of_bursts(usage.cpu_burst_cores[bursts]),
        cpu_burst_history_seconds=of_bursts(age_seconds(usage.window[bursts])),
        cpu_typical_pod_cores=typical_pod,
        cpu_busiest_pod_cores=busiest_pod,
        throttled_share=_throttling_since_last_change(day, inventory),
        memory_rss_day_peak_bytes=grouping.maximum(day.container, day.memory_rss_bytes, n),
        pod_leak_bytes_per_day=leak_rate,
        pod_leak_baseline_bytes=leak_baseline,
        week_oom_kills=grouping.total(week.container, week.oom_kills, n),
        week_evictions=grouping.total(week.container, week.evictions, n),
        oom_limit_bytes=of_kills(events.oom_limit_bytes),
        unsized_oom_age_seconds=-of_kills(-unsized_age_seconds),
    )


def _cpu_spread(day: Usage) -> tuple[Floats, Floats]:
    """The mean CPU of the median pod and of the busiest pod."""
    by_pod = pd.Series(day.cpu_cores, dtype=float).groupby([day.container, day.pod]).mean().groupby(level=0)
    rows = range(day.n_containers)
    return by_pod.median().reindex(rows).to_numpy(), by_pod.max().reindex(rows).to_numpy()


def _throttling_since_last_change(day: Usage, inventory: Inventory) -> Floats:
    """Older throttling has been answered already, and counting it again would compound the raise."""
    answered_before_seconds = inventory.change_age_seconds[day.container] - ROLLOUT_SECONDS
    answered = (day.age_windows + 1) * WINDOW_SECONDS > answered_before_seconds
    share = np.where(answered, np.nan, day.throttled_share)
    return grouping.mean(day.container, share, day.n_containers, min_samples=WINDOWS_PER_HOUR)
