"""The paper's horizontal recommender (section 3.3), up to deferred downscaling.

Its other three policies depend on the count in force, so they are guardrails.
"""

import numpy as np
import pandas as pd

from autopilot.model.columns import Floats
from autopilot.model.config import CountSettings
from autopilot.model.units import WINDOWS_PER_HOUR


def needed_load(total_load: Floats, settings: CountSettings) -> Floats:
    """For each row of total usage by window: the highest r_S of the last `defer_hours`."""
    horizon_windows, n_deferred = settings.horizon_hours * WINDOWS_PER_HOUR, deferred_windows(settings)
    recent = total_load[:, -(horizon_windows + n_deferred - 1) :]
    if settings.statistic == "p95":
        rolling = pd.DataFrame(recent.T).rolling(horizon_windows, min_periods=1)
        recent = rolling.quantile(0.95, interpolation="higher").to_numpy().T[:, -n_deferred:]
    return np.fmax.reduce(recent, axis=1).astype(float)


def deferred_windows(settings: CountSettings) -> int:
    return settings.defer_hours * WINDOWS_PER_HOUR + 1


def whole_pods(pods: float) -> float:
    """Rounds up, but not for the error in a sum of 32-bit samples. NaN stays NaN."""
    return float(np.ceil(pods * (1 - 1e-5)))
