"""The buckets of a histogram of usage (section 3.2.1 of the paper).

A bucket stands for its upper edge, so every statistic rounds up.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autopilot.model.columns import Floats, Integers
from autopilot.model.units import MIB, MILLICORE

_PIECE = 16_384


@dataclass(frozen=True)
class Buckets:
    """Edges that grow by a fixed ratio, so that small and large containers get the same precision."""

    first_edge: float
    ratio: float
    n_buckets: int = 400

    @cached_property
    def edges(self) -> Floats:
        return self.first_edge * self.ratio ** np.arange(self.n_buckets)

    def index(self, values: Floats) -> Integers:
        flat, found = values.ravel(), np.empty(values.size, np.int16)
        # In pieces that stay in the processor's cache.
        for start in range(0, values.size, _PIECE):
            piece = flat[start : start + _PIECE]
            steps = np.log(np.maximum(piece / self.first_edge, 1), dtype=float) / np.log(self.ratio)
            # The allowance keeps a value that lies on an edge, but for float error, in that edge's bucket.
            found[start : start + _PIECE] = np.minimum(np.ceil(steps - 1e-4), self.n_buckets - 1)
        return found.reshape(values.shape)

    def round_up(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, self.edges[self.index(np.nan_to_num(values))])


#: For CPU, 1m to 1,110 cores in steps of 3.6%. For memory, 1 MiB to 4.5 TiB in steps of 3.9%.
BUCKETS = (Buckets(MILLICORE, 10 ** (1 / 66)), Buckets(MIB, 2 ** (1 / 18)))
