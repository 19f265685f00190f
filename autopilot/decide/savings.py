"""What a change of requests is worth."""

import numpy as np

from autopilot.model.columns import Floats
from autopilot.model.config import Prices
from autopilot.model.inventory import Inventory
from autopilot.model.sizes import Sizes
from autopilot.model.units import HOURS_PER_MONTH


def monthly(
    inventory: Inventory, running_share: Floats, before: Sizes, after: Sizes, prices: Prices
) -> Floats:
    """Negative for growth, and NaN where a usage file does not say what is requested today."""
    hourly = prices.for_an_hour(*(before.request - after.request).T)
    # A job reserves nothing between its runs.
    hours = HOURS_PER_MONTH * np.where(inventory.is_batch, np.nan_to_num(running_share), 1)
    return np.where(inventory.qos == "", np.nan, hourly * hours * inventory.replicas)
