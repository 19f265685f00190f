"""Each hour's `minReplicas`, from a forecast of the load. It goes ahead, where an HPA can only follow."""

from collections.abc import Sequence

import numpy as np

from autopilot.forecast import features, forecaster, trailing
from autopilot.forecast.forecaster import Forecaster, Goal
from autopilot.forecast.series import Series, by_hour, mean_and_peak
from autopilot.model.columns import Floats

GOAL = Goal(horizon_hours=1, share=0.95)
#: The floor also covers the start of the next hour, since the next plan and its pods take time.
LEAD_WINDOWS = 3
REMEMBERED_DAYS = 7
#: The floor's pods meet the forecast at this many times the usage at which the HPA adds more. So the floor
#: depends on the scaling point and not on the request, and sizing cannot move it.
STRETCH = 1.25


def forecast(load: Series, models: Sequence[Forecaster] | None = None) -> Floats:
    """By step: the forecast, or the coming hour's peak on earlier days if that is higher.

    An HPA copes with ramps and is caught out by jumps. Most of those are scheduled, and so rare within their
    hour that a quantile misses them. With no models given, one is fitted for each day.
    """
    known = features.describe(load, GOAL.horizon_hours)
    expected = forecaster.forecast(known, forecaster.fit_daily(known, GOAL) if models is None else models)
    _, window_peak = mean_and_peak(load.starts, load.values, 1)
    # This looks past its step, so it is only used a day later.
    opening = np.pad(by_hour(window_peak)[..., :LEAD_WINDOWS].max(axis=2), [(0, 0), (0, 1)])
    peak = np.fmax(load.last_hour[1], opening)
    return np.fmax.reduce(
        [expected, *(trailing.earlier(peak, 24 * days - 1) for days in range(1, REMEMBERED_DAYS + 1))]
    )


def pods_for(forecast_load: Floats, scaling_point: float) -> Floats:
    """`scaling_point` is the usage of a pod at which the HPA holds it."""
    return np.ceil(forecast_load / (STRETCH * scaling_point))
