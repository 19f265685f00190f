"""The paper's ML recommender (section 3.2.3), mended. docs/recommenders.md lists the departures."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autopilot.forecast import contest
from autopilot.forecast.history import History
from autopilot.forecast.percentiles import percentile
from autopilot.model.columns import Floats, Texts
from autopilot.model.costs import Costs, Pace
from autopilot.model.units import RESOURCES
from autopilot.vertical import weights
from autopilot.vertical.cushion import cushioned
from autopilot.vertical.recommender import OnePassRecommender

HALF_LIVES_HOURS = {"steady": (12, 36, 96), "hourly": (2, 12, 48)}
MARGINS = (0, 0.05)

# `contest.Scoring` explains these two.
MIN_RECORD_HOURS = 72
SPIKE_CAP = 1.25
# Advice that has moved by about this share has cost one change.
TYPICAL_CHANGE = 0.5


class Entrant(NamedTuple):
    #: The field of `Advice` that reports the cost of the best of its kind.
    family: str
    #: For each container and resource.
    name: Texts | str
    #: With shape (containers, steps, 2).
    advice: Floats


@dataclass(kw_only=True, eq=False)
class Ensemble(OnePassRecommender):
    """Percentiles with several decay rates and margins compete for each container.

    Parameters
    ----------
    costs : Costs
        The five hyperparameters.
    pace : {"steady", "hourly"}, default="steady"
        How long a size is expected to stay.
    """

    costs: Costs = field(default_factory=Costs)
    pace: Pace = "steady"

    def replay(self, history: History) -> Floats:
        return cushioned(self._compete(history, self._percentiles(history)), history, self.pace)

    def _percentiles(self, history: History) -> list[Entrant]:
        shares = weights.cheapest_share(weights.overrun_ratios(history.inventory, self.costs))
        percent = np.char.mod("ensemble, p%.3g", 100 * shares).astype(object)
        levels = {}
        for hours in HALF_LIVES_HOURS[self.pace]:
            by_resource = [
                percentile(series, share, half_life_hours=hours, load_exponent=weights.LOAD_EXPONENT)
                for series, share in zip(history.demand, shares.T, strict=True)
            ]
            levels[f"half-life {hours} h"] = np.stack(by_resource, axis=2)
        # The mean is the hardest to beat, so it goes first and leads until another has proved cheaper.
        levels = {"mean of all half-lives": np.mean(list(levels.values()), axis=0)} | levels
        return [
            Entrant(
                "ensemble_cost",
                percent + f" + {margin:.0%}" * (margin > 0) + f", {decay}",
                level * (1 + margin),
            )
            for decay, level in levels.items()
            for margin in MARGINS
        ]

    def _compete(self, history: History, entrants: list[Entrant]) -> Floats:
        costs, steady = self.costs, self.pace == "steady"
        overrun = weights.overrun_ratios(history.inventory, costs)
        standings = [
            contest.hold(
                history.demand[resource],
                np.stack([entrant.advice[..., resource] for entrant in entrants], axis=2),
                contest.Scoring(
                    half_life_hours=costs.half_life_hours,
                    overrun=overrun[:, resource],
                    movement=costs.change / costs.underrun / TYPICAL_CHANGE if steady else 0,
                    switch=costs.switch,
                    spike_cap=SPIKE_CAP,
                    min_record_hours=MIN_RECORD_HOURS,
                ),
            )
            for resource in RESOURCES
        ]
        self.grounds_ = _grounds(entrants, standings)
        return np.stack([standing.advice for standing in standings], axis=2)


def _grounds(entrants: list[Entrant], standings: list[contest.Standings]) -> dict[str, Any]:
    # These have shape (containers, 2, entrants).
    cost = np.stack([standing.cost for standing in standings], axis=1)
    overrun_share = np.stack([standing.overrun_share for standing in standings], axis=1)
    names = np.stack([np.broadcast_to(np.array(e.name, object), cost.shape[:2]) for e in entrants], axis=2)
    winner = np.column_stack([standing.winner[:, -1] for standing in standings])[..., None]
    families = np.array([entrant.family for entrant in entrants])
    return {
        "model": np.take_along_axis(names, winner, 2)[..., 0],
        "overrun_share": np.take_along_axis(overrun_share, winner, 2)[..., 0],
        "winner_cost": np.take_along_axis(cost, winner, 2)[..., 0],
        **{family: np.fmin.reduce(cost[..., families == family], axis=2) for family in families.tolist()},
    }
