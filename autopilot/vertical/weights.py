"""What a shortage costs each container, given its owner's policy."""

import numpy as np

from autopilot.model.columns import FloatPairs, Floats
from autopilot.model.costs import Costs
from autopilot.model.inventory import Inventory

#: A sample weighs its size to this power. Counting work, as the paper does, lets one spike set a size for
#: days. Counting time alone leaves much of a spiky container's work unmet.
LOAD_EXPONENT = 0.15

# Factors on the cost of an overrun.
_BATCH, _LATENCY_SENSITIVE, _TOLERANT = 0.2, 3, 0.25


def overrun_ratios(inventory: Inventory, costs: Costs) -> FloatPairs:
    """How many idle units one missing unit is worth."""
    cpu = np.where(inventory.is_batch, _BATCH, 1.0)
    cpu[inventory.job_class == "latency-sensitive"] = _LATENCY_SENSITIVE
    memory = np.where(inventory.oom_tolerance == "intermediate", _TOLERANT, 1.0)
    return np.column_stack([cpu, memory]) * costs.overrun_ratios


def cheapest_share(overrun_ratio: Floats) -> Floats:
    """The percentile at which one more unit saves as much shortage as it adds idleness."""
    return overrun_ratio / (1 + overrun_ratio)
