"""The default recommender: the ensemble, the fleet model and the moving window compete for each container."""

from dataclasses import dataclass

import numpy as np

from autopilot.forecast.history import History
from autopilot.model.columns import FlagPairs, Floats, Texts
from autopilot.model.units import ONLY_CPU
from autopilot.vertical import fleet
from autopilot.vertical.cushion import cushioned
from autopilot.vertical.ensemble import Ensemble, Entrant
from autopilot.vertical.moving_window import MovingWindow


@dataclass(kw_only=True, eq=False)
class Auto(Ensemble):
    """Takes the parameters of `Ensemble`, and `models` as in `FleetForecast`."""

    models: fleet.FleetModels | None = None

    def replay(self, history: History) -> Floats:
        window = MovingWindow()
        windowed = window.replay(history)
        shared = fleet.FleetForecast(costs=self.costs, pace=self.pace, models=self.models)
        forecast = shared.forecast(history)
        self.models_ = shared.models_

        entrants = [*self._percentiles(history), Entrant("window_cost", window.grounds_["model"], windowed)]
        entrants.append(Entrant("fleet_cost", fleet.NAME, forecast))
        advice = self._compete(history, entrants)
        if self.pace == "hourly":
            # No percentile knows what the next hour brings.
            advice = self._overruled(advice, ~np.isnan(forecast), forecast, fleet.NAME)

        young = np.stack([series.age_hours < fleet.YOUNG_HOURS for series in history.demand], axis=2)
        advice = self._overruled(advice, young & (forecast > advice), forecast, f"{fleet.NAME}, as it is new")
        # A job that is short of CPU for a moment only finishes a little later, so it gets its average.
        batch_cpu = np.broadcast_to(history.inventory.is_batch[:, None, None] & ONLY_CPU, advice.shape)
        advice = self._overruled(advice, batch_cpu, windowed, window.grounds_["model"])
        return cushioned(advice, history, self.pace)

    def _overruled(self, advice: Floats, where: FlagPairs, other: Floats, name: Texts | str) -> Floats:
        self.grounds_["model"] = np.where(where[:, -1], name, self.grounds_["model"])
        for record in ("overrun_share", "winner_cost"):
            self.grounds_[record][where[:, -1]] = np.nan
        return np.where(where, other, advice)
