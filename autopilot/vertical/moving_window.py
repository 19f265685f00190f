"""The paper's moving-window recommenders (section 3.2.2)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from autopilot.forecast import trailing
from autopilot.forecast.history import History
from autopilot.forecast.percentiles import percentile
from autopilot.forecast.series import Series, mean_and_peak, peak_by_step
from autopilot.model.columns import Flags, Floats
from autopilot.model.units import CPU, MEMORY, WINDOWS_PER_HOUR
from autopilot.vertical import statistics
from autopilot.vertical.recommender import OnePassRecommender


@dataclass(kw_only=True, eq=False)
class MovingWindow(OnePassRecommender):
    """Recommends a statistic of recent usage, in which old windows fade, plus a margin.

    Parameters
    ----------
    cpu_half_life_hours : float, default=12
    memory_half_life_hours : float, default=48
        The age at which a window counts half.
    """

    cpu_half_life_hours: float = 12
    memory_half_life_hours: float = 48

    def replay(self, history: History) -> Floats:
        cpu, memory = statistics.choose(history.inventory)
        self.grounds_ = {"model": "moving window, " + np.column_stack([cpu.names, memory.names])}
        levels = [
            _highest_of_the_hour(history.demand[CPU], cpu, self.cpu_half_life_hours),
            _highest_of_the_hour(history.demand[MEMORY], memory, self.memory_half_life_hours),
        ]
        return statistics.with_margin(np.stack(levels, axis=2))


def _highest_of_the_hour(series: Series, chosen: statistics.Statistics, half_life_hours: float) -> Floats:
    level = percentile(
        series,
        np.nan_to_num(chosen.percent) / 100,
        half_life_hours=half_life_hours,
        load_exponent=1,
        hold_windows=WINDOWS_PER_HOUR,
    )
    if (averaged := np.isnan(chosen.percent)).any():
        level[averaged] = _average(series, averaged, half_life_hours)
    if (by_peak := chosen.peak_share > 0).any():
        peak = series.buckets.round_up(trailing.maximum(series.last_hour[1][by_peak], series.horizon_hours))
        level[by_peak] = np.maximum(level[by_peak], chosen.peak_share[by_peak, None] * peak)
    return level


def _average(series: Series, rows: Flags, half_life_hours: float) -> Floats:
    """Equation 2, which weighs windows alike however many replicas each one had."""
    edges = series.buckets.edges.astype(np.float32)
    window_mean, _ = mean_and_peak(series.starts[rows], edges[series.bucket], 1)
    faded = pd.DataFrame(window_mean.T).ewm(halflife=half_life_hours * WINDOWS_PER_HOUR).mean()
    return peak_by_step(faded.to_numpy().T)
