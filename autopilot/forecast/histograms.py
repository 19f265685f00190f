"""Histograms of usage for many containers at once (section 3.2.1 of the paper).

A histogram is an array of shape (containers, buckets). A bucket stands for its upper edge, so every
statistic rounds up. A container with no samples gives NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autopilot.model.columns import Floats, Integers
from autopilot.model.units import MIB, MILLICORE

N_BUCKETS = 400


@dataclass(frozen=True)
class Buckets:
    """Edges that grow by a fixed ratio, so that small and large containers get the same precision."""

    first_edge: float
    ratio: float

    @cached_property
    def edges(self) -> Floats:
        return self.first_edge * self.ratio ** np.arange(N_BUCKETS)

    def index(self, values: Floats) -> Integers:
        steps = np.log(np.maximum(values / self.first_edge, 1), dtype=float) / np.log(self.ratio)
        # The allowance keeps a value that lies on an edge, but for float error, in that edge's bucket.
        return np.minimum(np.ceil(steps - 1e-4), N_BUCKETS - 1).astype(np.int32)

    def mean(self, histogram: Floats) -> Floats:
        """Equation 2, given counts that add up to each window's weight."""
        total = histogram.sum(axis=1)
        return histogram @ self.edges / np.where(total > 0, total, np.nan)

    def percentile_of_load(self, histogram: Floats, percent: Floats) -> Floats:
        """Equation 3: the size at or below which this share of the work, not of the time, was done."""
        load = np.cumsum(histogram * self.edges, axis=1)
        total = load[:, -1]
        reached = load >= (total * percent / 100 * (1 - 1e-12))[:, None]
        return np.where(total > 0, self.edges[reached.argmax(axis=1)], np.nan)

    def peak(self, histogram: Floats) -> Floats:
        used = histogram > 0
        return np.where(used.any(axis=1), self.edges[::-1][used[:, ::-1].argmax(axis=1)], np.nan)


#: For CPU, 1m to 1,110 cores in steps of 3.6%. For memory, 1 MiB to 4.5 TiB in steps of 3.9%.
BUCKETS = (Buckets(MILLICORE, 10 ** (1 / 66)), Buckets(MIB, 2 ** (1 / 18)))


def count(container: Integers, bucket: Integers, weight: Floats, n_containers: int) -> Floats:
    cells = np.bincount(container * N_BUCKETS + bucket, weight, minlength=n_containers * N_BUCKETS)
    return cells.reshape(n_containers, N_BUCKETS).astype(float, copy=False)


def decay(age_windows: Integers, half_life_windows: float) -> Floats:
    """Equation 1."""
    return np.exp2(-age_windows / half_life_windows)
