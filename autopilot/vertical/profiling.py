"""Measures how much history there is, and its levels, as they stood at every step."""

from collections.abc import Callable

import numpy as np

from autopilot.forecast import trailing
from autopilot.forecast.history import History
from autopilot.forecast.percentiles import percentile
from autopilot.forecast.series import by_hour, by_step
from autopilot.model.columns import Flags, Floats
from autopilot.model.evidence import Profile
from autopilot.model.units import CPU, MEMORY, RESOURCES, WINDOW_SECONDS, WINDOWS_PER_HOUR
from autopilot.vertical import leaks

#: A level that has held this long is a shift, such as a release brings, and not a spike.
SUSTAINED_HOURS = 2
#: For CPU and memory: the share of the last week that a lowered request must cover.
WEEK_SHARE = (0.9, 0.95)


def profile(history: History) -> Profile:
    """Each field has the steps as its second axis. `at` picks one of them."""
    return _profile(history, history.n_hours)


def at_present(history: History) -> Profile:
    return _profile(history, SUSTAINED_HOURS).at(-1)


def _profile(history: History, n_sorted_hours: int) -> Profile:
    """`recent` and `sustained` sort each hour's windows, and cover only the last `n_sorted_hours`."""
    horizon_hours, is_batch = history.demand[CPU].horizon_hours, history.inventory.is_batch[:, None]
    seen = [~np.isnan(grid) for grid in history.measured]
    hour_peak = history.measured_peaks

    def pair(measure: Callable[[int], Floats]) -> Floats:
        return np.stack([measure(resource) for resource in RESOURCES], axis=2)

    def n_in_horizon(windows: Flags) -> Floats:
        return trailing.total(by_step(by_hour(windows).sum(axis=2, dtype=float)), horizon_hours)

    first = pair(lambda r: trailing.minimum(_seen_at(seen[r], last=False), horizon_hours))
    end = pair(lambda r: trailing.maximum(_seen_at(seen[r], last=True), horizon_hours)) + 1
    now = WINDOWS_PER_HOUR * np.arange(history.n_hours + 1)[:, None]
    n_windows = n_in_horizon(seen[MEMORY])
    n_runs = n_in_horizon(seen[MEMORY] & ~np.pad(seen[MEMORY][:, :-1], [(0, 0), (1, 0)]))

    weekly = pair(lambda r: percentile(history.demand[r], WEEK_SHARE[r], horizon_hours=168))
    weekly[..., CPU] = np.where(
        is_batch, trailing.mean(history.demand[CPU].last_hour[0], 168), weekly[..., CPU]
    )
    leak_rate, leak_baseline = leaks.find(history.demand[MEMORY])
    levels = [series.level[:, -n_sorted_hours * WINDOWS_PER_HOUR :] for series in history.demand]
    # A job is expected to work flat out.
    recent, sustained = (
        np.where(is_batch[..., None], np.nan, np.stack(list(map(measure, levels)), axis=2))
        for measure in (_recent, _sustained)
    )
    return Profile(
        history_seconds=(end - first) * WINDOW_SECONDS,
        observed_hours=pair(lambda r: trailing.total(~np.isnan(hour_peak[r]), horizon_hours)),
        sample_age_seconds=(now - end) * WINDOW_SECONDS,
        windows_per_run=n_windows / np.maximum(n_runs, 1),
        running_share=n_windows / (now - first)[..., MEMORY],
        peak=pair(lambda r: trailing.maximum(hour_peak[r], horizon_hours)),
        median=pair(lambda r: percentile(history.demand[r], 0.5, half_life_hours=48)),
        recent=recent,
        sustained=sustained,
        weekly=weekly,
        memory_day_mean_bytes=trailing.mean(history.demand[MEMORY].last_hour[0], 24),
        memory_day_peak_bytes=trailing.maximum(hour_peak[MEMORY], 24),
        leak_bytes_per_day=leak_rate,
        leak_baseline_bytes=leak_baseline,
    )


def _seen_at(seen: Flags, last: bool) -> Floats:
    """By step: the first or the last window with a sample, in the hour before it."""
    hours = by_hour(seen)
    within = WINDOWS_PER_HOUR - 1 - hours[..., ::-1].argmax(axis=2) if last else hours.argmax(axis=2)
    return by_step(np.where(hours.any(axis=2), within + WINDOWS_PER_HOUR * np.arange(hours.shape[1]), np.nan))


def _sustained(level: Floats) -> Floats:
    """A restart or a garbage collection makes a dip, which must not hide a shift."""
    hours = by_hour(level)
    mostly_seen = np.isnan(hours).sum(axis=2) <= WINDOWS_PER_HOUR // 2
    usual = by_step(np.where(mostly_seen, _quantile(hours, 0.25), np.nan))
    return np.minimum.reduce([trailing.earlier(usual, hours_ago) for hours_ago in range(SUSTAINED_HOURS)])


def _recent(level: Floats) -> Floats:
    hours = by_hour(level)
    return by_step(np.fmax(_quantile(hours, 0.5), _quantile(hours[..., -3:], 0.5)))


def _quantile(hours: Floats, share: float) -> Floats:
    rank = share * np.maximum((~np.isnan(hours)).sum(axis=2, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(hours, axis=2), rank.astype(int), axis=2)[..., 0].astype(float)
