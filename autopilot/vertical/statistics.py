"""Which statistic sizes which container (section 3.2.2 of the paper), and the margin on top."""

from dataclasses import dataclass

import numpy as np

from autopilot.model.columns import Amounts, Floats, Texts
from autopilot.model.inventory import Inventory
from autopilot.model.units import GIB

#: Each statistic is the larger of a percentile of load (NaN: the weighted average) and a share of the peak.
DEFINITIONS = {
    "average": (np.nan, 0.0),
    "p90": (90.0, 0.0),
    "p95": (95.0, 0.0),
    "p98": (98.0, 0.0),
    "p60 or half the peak": (60.0, 0.5),
    "peak": (0.0, 1.0),
}
_BY_JOB_CLASS = {"batch": "average", "serving": "p90", "latency-sensitive": "p95"}
_BY_OOM_TOLERANCE = {"minimal": "peak", "low": "p98", "intermediate": "p60 or half the peak"}

# The paper gives 10-15%, "the smaller for large limits". Where small ends and large begins is our guess.
_SMALL, _LARGE = np.array([1, GIB]), np.array([16, 32 * GIB])
_SMALL_MARGIN, _LARGE_MARGIN = 0.15, 0.10


@dataclass(frozen=True)
class Statistics:
    """A statistic of one resource for each container."""

    names: Texts

    @property
    def percent(self) -> Floats:
        return self._part(0)

    @property
    def peak_share(self) -> Floats:
        return self._part(1)

    def _part(self, position: int) -> Floats:
        conditions = [self.names == name for name in DEFINITIONS]
        return np.select(conditions, [definition[position] for definition in DEFINITIONS.values()])


def choose(inventory: Inventory) -> tuple[Statistics, Statistics]:
    """The statistics for CPU and for memory."""
    cpu = _look_up(_BY_JOB_CLASS, inventory.job_class)
    memory = _look_up(_BY_OOM_TOLERANCE, inventory.oom_tolerance)
    return Statistics(cpu), Statistics(memory)


def _look_up(table: dict[str, str], keys: Texts) -> Texts:
    return np.select([keys == key for key in table], list(table.values()), "").astype(object)


def with_margin(amounts: Amounts) -> Amounts:
    """Adds 15% to small amounts and 10% to large ones, sliding between them on a log scale."""
    largeness = np.log(np.clip(amounts, _SMALL, _LARGE) / _SMALL) / np.log(_LARGE / _SMALL)
    return amounts * (1 + _SMALL_MARGIN + largeness * (_LARGE_MARGIN - _SMALL_MARGIN))
