"""Ports of the rules of KRR and VPA, with the memory limit equal to the request."""

from dataclasses import replace

import numpy as np
import pandas as pd

from autopilot.forecast import trailing
from autopilot.forecast.compiled import compiled
from autopilot.forecast.histograms import Buckets
from autopilot.forecast.history import History
from autopilot.forecast.percentiles import percentile
from autopilot.forecast.series import Series, by_hour, by_step
from autopilot.model.columns import Floats, Integers
from autopilot.model.units import CPU, MEMORY, MIB, WINDOWS_PER_DAY, WINDOWS_PER_HOUR
from autopilot.scoring.trace import FLOORS, Schedule

PEER_MARGIN = 1.15
KRR_HISTORY_HOURS = 14 * 24

# VPA's histograms: each bucket is 5% wider than the last, and the first is 10m or 10 MB wide.
_VPA_EDGES = np.outer([0.01, 1e7], np.cumsum(1.05 ** np.arange(176)))
_VPA_DRIFT, _VPA_DRIFT_WAIT_HOURS = 0.1, 12
_VPA_OOM_FACTOR, _VPA_OOM_BYTES = 1.2, 100 * MIB


def krr(history: History) -> Schedule:
    """Rerun every hour: p95 of CPU, and the peak of memory plus its margin."""
    cpu = _plain_percentile(history.demand[CPU], 0.95, KRR_HISTORY_HOURS)
    hour_peak = history.measured_peaks[MEMORY]
    memory = trailing.latest(PEER_MARGIN * trailing.maximum(hour_peak, KRR_HISTORY_HOURS))[:, :-1]
    return Schedule(cpu, memory, memory)


def vpa(history: History) -> Schedule:
    """The recommender, its raise after a kill, and the updater's rule for when to evict."""
    series = history.demand[CPU]
    bucket = np.searchsorted(_VPA_EDGES[CPU, :-1], series.values, "right").astype(np.int16)
    starts, memory_bytes = np.ascontiguousarray(series.starts), np.ascontiguousarray(history.measured[MEMORY])
    cpu, memory = _simulate_vpa(starts, bucket, memory_bytes, _VPA_EDGES, np.array(FLOORS))
    return Schedule(cpu, memory, memory)


def banded_p99(history: History) -> Floats:
    """A plain rule for the memory request that is hard to beat: the last day's p99, held within a band."""
    by_window = (
        pd.DataFrame(history.measured[MEMORY].T).rolling(WINDOWS_PER_DAY, min_periods=1).quantile(0.99)
    )
    held = trailing.latest(by_step(by_hour(by_window.to_numpy().T)[..., -1]))[:, :-1]
    for hour in range(1, held.shape[1]):
        before, wanted = held[:, hour - 1], held[:, hour]
        held[:, hour] = np.where((before > 0.9 * wanted) & (before < 1.2 * wanted), before, wanted)
    return held


def _plain_percentile(series: Series, share: float, horizon_hours: int) -> Floats:
    """For each hour. The buckets are so narrow that their middles are within 0.1% of the exact answer."""
    narrow = Buckets(series.buckets.first_edge, 1.002, 8000)
    series = replace(series, buckets=narrow, bucket=narrow.index(series.values), horizon_hours=horizon_hours)
    return trailing.latest(percentile(series, share))[:, :-1] / narrow.ratio**0.5


@compiled
def _simulate_vpa(  # noqa: C901
    starts: Integers, cpu_bucket: Integers, memory: Floats, edges: Floats, floors: Floats
) -> Floats:
    n_containers, n_windows = memory.shape
    sizes = np.full((2, n_containers, n_windows // WINDOWS_PER_HOUR), np.nan)
    # For CPU and memory: the lower bound, the target and the upper bound.
    shares, bounds = np.array([0.5, 0.9, 0.95]), np.zeros((2, 3))
    for row in range(n_containers):
        histograms, size = np.zeros(edges.shape), np.full(2, np.nan)
        n_seen, changed_window, day_end, day_peak, peak_bucket = 0, 0, 0, -1.0, 0
        for window in range(n_windows):
            if window % WINDOWS_PER_HOUR == 0 and n_seen:
                days = n_seen / WINDOWS_PER_DAY
                confidence = ((1 + 0.001 / days) ** -2, 1.0, 1 + 1 / days)
                is_outside, drift = False, 0.0
                for resource in range(2):
                    weights = np.cumsum(histograms[resource])
                    for bound in range(3):
                        edge = edges[resource, np.searchsorted(weights, shares[bound] * weights[-1])]
                        bounds[resource, bound] = max(
                            PEER_MARGIN * edge * confidence[bound], floors[resource]
                        )
                    is_outside |= not bounds[resource, 0] <= size[resource] <= bounds[resource, 2]
                    drift += abs(bounds[resource, 1] / size[resource] - 1)
                is_old = window - changed_window >= _VPA_DRIFT_WAIT_HOURS * WINDOWS_PER_HOUR
                if is_outside or (is_old and drift >= _VPA_DRIFT):
                    size, changed_window = bounds[:, 1].copy(), window
                for resource in range(2):
                    sizes[resource, row, window // WINDOWS_PER_HOUR] = size[resource]

            # A sample's weight doubles every day. For memory, the only sample of a day is its peak.
            weight = 2 ** (window / WINDOWS_PER_DAY)
            for sample in range(starts[row, window], starts[row, window + 1]):
                histograms[CPU, cpu_bucket[sample]] += weight
            used = float(memory[row, window])
            if np.isnan(used):
                continue
            n_seen += 1
            if used > size[MEMORY]:
                used = max(used, _VPA_OOM_FACTOR * size[MEMORY], size[MEMORY] + _VPA_OOM_BYTES)
            if window >= day_end:
                day_end, day_peak = window + WINDOWS_PER_DAY, -1.0
            if used > day_peak:
                weight = 2 ** (day_end / WINDOWS_PER_DAY)
                if day_peak >= 0:
                    histograms[MEMORY, peak_bucket] = max(histograms[MEMORY, peak_bucket] - weight, 0)
                day_peak, peak_bucket = used, int(np.searchsorted(edges[MEMORY, :-1], used, "right"))
                histograms[MEMORY, peak_bucket] += weight
    return sizes
