"""Tells a memory leak from a busy day: a leak climbs nearly all the time, and only a restart lowers it."""

import numpy as np
import pandas as pd

from autopilot.forecast import trailing
from autopilot.forecast.series import Series
from autopilot.model.columns import Floats, Integers
from autopilot.model.units import WINDOWS_PER_DAY, WINDOWS_PER_WEEK
from autopilot.model.usage import Usage

# Pairs of a stride and a span, in hours. The long stride finds a slow leak under the noise.
_SCALES = ((1, 48), (6, 168))
_POD_STRIDES_WINDOWS = (3, 12, 72)
# A daily cycle climbs half of the time.
MIN_RISING_SHARE = 0.85
# Over the span, it must gain this share of its baseline.
MIN_GAIN = 0.2
# A cache that is filling slows down. A leak's latest gain is at least this share of its usual one.
MIN_LATEST_GAIN = 0.7
# The baseline is a peak over this long, so that the first minutes of a pod do not set it.
SETTLING_HOURS = 3
# A rise of this share in two hours, and this many times the moves before it, is a release and no leak.
JUMP_SHARE, JUMP_FACTOR = 0.25, 4


def find(memory: Series) -> tuple[Floats, Floats]:
    """By step: the bytes gained in a day, and the level that the climb started from. NaN with no leak."""
    mean, peak = memory.last_hour
    before = trailing.earlier(mean, 2)
    usual_move = np.nan_to_num(trailing.maximum(trailing.earlier(abs(mean - before), 2), 3))
    jumped = mean - before > np.maximum(JUMP_SHARE * before, JUMP_FACTOR * usual_move)

    baseline = np.where(memory.age_hours >= SETTLING_HOURS, trailing.maximum(peak, SETTLING_HOURS), np.nan)
    lowest = trailing.minimum(baseline, memory.horizon_hours)
    for step in range(1, baseline.shape[1]):
        climbing_from = np.fmin(baseline[:, step - 1], baseline[:, step])
        baseline[:, step] = np.where(jumped[:, step], baseline[:, step], climbing_from)
    baseline = np.maximum(baseline, lowest)

    bytes_per_day = np.full(mean.shape, np.nan)
    for stride_hours, span_hours in _SCALES:
        level = trailing.mean(mean, stride_hours)
        gain_per_hour = (level - trailing.earlier(level, stride_hours)) / stride_hours
        gain_per_hour[trailing.total(jumped, 2 * stride_hours + 1) > 0] = np.nan
        rising = np.where(np.isnan(gain_per_hour), np.nan, gain_per_hour > 1e-5 * level)
        gains = np.where(rising == 1, gain_per_hour, np.nan)
        usual_gain = trailing.mean(gains, span_hours)
        leaks = trailing.mean(rising, span_hours, min_values=span_hours * 3 // 4) >= MIN_RISING_SHARE
        leaks &= usual_gain * span_hours >= MIN_GAIN * baseline
        leaks &= trailing.mean(gains, span_hours // 3) >= MIN_LATEST_GAIN * usual_gain
        bytes_per_day = np.fmax(bytes_per_day, np.where(leaks, 24 * usual_gain, np.nan))
    return bytes_per_day, np.where(np.isnan(bytes_per_day), np.nan, baseline)


def find_in_killed_pods(usage: Usage, n_killed_windows: Integers) -> tuple[Floats, Floats]:
    """The same at present, pod by pod, for containers that were killed more than once in the last week.

    Replicas that die in turn make the hungriest look flat, and a quick leak hides within an hour.
    """
    bytes_per_day, baseline = np.full((2, usage.n_containers), np.nan)
    if not (keeps_dying := n_killed_windows >= 2).any():
        return bytes_per_day, baseline
    week = usage.take(np.flatnonzero(keeps_dying[usage.container])).last(WINDOWS_PER_WEEK)
    for stride in _POD_STRIDES_WINDOWS:
        keys = [week.container, week.pod, week.window // stride]
        level = pd.Series(week.memory_bytes, dtype=float).groupby(keys).mean()
        gain = level.groupby(level=[0, 1]).diff().dropna()
        rising = (gain > 1e-4 * level[gain.index]).groupby(level=0)
        leaks = (rising.mean() >= MIN_RISING_SHARE) & (rising.size() >= 48)
        found = leaks.index[leaks & np.isnan(baseline[leaks.index])]
        bytes_per_day[found] = gain.groupby(level=0).median()[found] * WINDOWS_PER_DAY / stride
        baseline[found] = level.groupby(level=0).quantile(0.05)[found]
    return bytes_per_day, baseline
