"""Tells a memory leak from a busy day: a leak climbs nearly all the time, and only a restart lowers it."""

import numpy as np

from autopilot.forecast import trailing
from autopilot.forecast.series import Series
from autopilot.model.columns import Floats

# Pairs of a stride and a span, in hours. The long stride finds a slow leak under the noise.
_SCALES = ((1, 48), (6, 168))
# A daily cycle climbs half of the time.
MIN_RISING_SHARE = 0.85
# Over the span, it must gain this share of its baseline.
MIN_GAIN = 0.2
# The baseline is a peak over this long, so that the first minutes of a pod do not set it.
SETTLING_HOURS = 3


def find(memory: Series) -> tuple[Floats, Floats]:
    """By step: the bytes gained in a day, and the level that it started from. NaN where there is no leak."""
    mean, peak = memory.last_hour
    settled = np.where(memory.age_hours >= SETTLING_HOURS, trailing.maximum(peak, SETTLING_HOURS), np.nan)
    baseline = trailing.minimum(settled, memory.horizon_hours)
    bytes_per_day = np.full(mean.shape, np.nan)
    for stride_hours, span_hours in _SCALES:
        level = trailing.mean(mean, stride_hours)
        gain_per_hour = (level - trailing.earlier(level, stride_hours)) / stride_hours
        rising = np.where(np.isnan(gain_per_hour), np.nan, gain_per_hour > 1e-5 * level)
        usual_gain = trailing.mean(np.where(rising == 1, gain_per_hour, np.nan), span_hours)
        leaks = trailing.mean(rising, span_hours, min_values=span_hours * 3 // 4) >= MIN_RISING_SHARE
        leaks &= usual_gain * span_hours >= MIN_GAIN * baseline
        bytes_per_day = np.fmax(bytes_per_day, np.where(leaks, 24 * usual_gain, np.nan))
    return bytes_per_day, np.where(np.isnan(bytes_per_day), np.nan, baseline)
