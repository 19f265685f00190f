"""Searches the five costs on the earlier days of a history, and tries the best on the later days."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from autopilot.backtest import peers
from autopilot.backtest.comparison import Bench
from autopilot.model.costs import Costs
from autopilot.model.errors import TooLittleHistoryError
from autopilot.model.tuning import Tuning
from autopilot.model.units import CPU
from autopilot.scoring.figures import summarise
from autopilot.scoring.trace import WARM_UP_DAYS
from autopilot.vertical import catalog
from autopilot.vertical.fleet import FleetModels

N_CHALLENGERS = 16
#: One search moves a cost by at most this factor, and keeps it within its range.
MAX_FACTOR = 2
RANGES = {
    "half_life_hours": (12, 336),
    "cpu_overrun": (4, 100),
    "memory_overrun": (9, 200),
    "underrun": (0.5, 2),
    "change": (1, 48),
    "switch": (0.02, 0.5),
}
MIN_HELD_OUT_DAYS = 3
#: A challenger must cut the cost of idle requests by this share.
MIN_SAVING = 0.03
#: It may change sizes this often, about half as often as VPA, even if the incumbent is calmer.
CHANGES_PER_DAY = 0.25

_REPORTED = ("monthly_waste", "kill_days_pct", "cpu_unmet_pct", "changes_per_day")


def search(bench: Bench, progress: Callable[[int, int], None]) -> Tuning:
    days = np.flatnonzero(bench.trace.scored.any(axis=0))
    n_held_out = len(days) // 3
    if n_held_out < MIN_HELD_OUT_DAYS:
        raise TooLittleHistoryError(f"Tuning needs {3 * MIN_HELD_OUT_DAYS + WARM_UP_DAYS} days of history.")
    history, incumbent = bench.trace.history, bench.config.costs

    def split(scores: pd.DataFrame) -> tuple[dict[str, float], dict[str, float]]:
        """A replay never looks ahead, so one serves for both periods."""
        held_out = scores["day"] >= days[-n_held_out]
        return summarise(scores[~held_out]), summarise(scores[held_out])

    def trial(costs: Costs, models: FleetModels | None) -> tuple[pd.DataFrame, FleetModels | None]:
        recommender = catalog.create(bench.config.recommender, costs=costs, models=models)
        schedule = bench.schedule(recommender, "steady", bench.config.updated(costs=costs))
        return bench.scorer.days(schedule), getattr(recommender, "models_", None)

    progress(0, N_CHALLENGERS + 1)
    krr_early, krr_late = split(bench.scorer.days(peers.krr(history)))
    scores, models = trial(incumbent, None)
    early, late = split(scores)
    challenger, least_waste = incumbent, np.inf
    rng = np.random.default_rng(history.demand[CPU].first_window)
    for done, costs in enumerate(_challengers(incumbent, rng), start=1):
        progress(done, N_CHALLENGERS + 1)
        # Fitting fleet models is most of a replay, so the search borrows the incumbent's.
        figures, _ = split(trial(costs, models)[0])
        if not failures(figures, early, krr_early) and figures["monthly_waste"] < least_waste:
            challenger, least_waste = costs, figures["monthly_waste"]

    tried = late if challenger == incumbent else split(trial(challenger, None)[0])[1]
    progress(N_CHALLENGERS + 1, N_CHALLENGERS + 1)
    return Tuning(
        incumbent=incumbent,
        challenger=challenger,
        failed=tuple(failures(tried, late, krr_late)),
        n_search_days=len(days) - n_held_out,
        n_held_out_days=n_held_out,
        figures={name: tuple(np.nan_to_num([late[name], tried[name]])) for name in _REPORTED},
    )


def failures(challenger: dict[str, float], incumbent: dict[str, float], krr: dict[str, float]) -> list[str]:
    """The figures on which the challenger falls short. Saving money makes up for none of the others."""
    allowed = {
        "kill_days_pct": incumbent["kill_days_pct"],
        "changes_per_day": max(incumbent["changes_per_day"], CHANGES_PER_DAY),
        "cpu_unmet_pct": max(incumbent["cpu_unmet_pct"], krr["cpu_unmet_pct"]),
        "monthly_waste": (1 - MIN_SAVING) * incumbent["monthly_waste"] - 1e-9,
    }
    return [name for name, most in allowed.items() if challenger[name] > most]


def _challengers(incumbent: Costs, rng: np.random.Generator) -> Iterator[Costs]:
    for _ in range(N_CHALLENGERS):
        moved = {
            name: np.clip(getattr(incumbent, name) * MAX_FACTOR ** rng.uniform(-1, 1), *RANGES[name])
            for name in RANGES
        }
        yield Costs(**{name: float(f"{value:.2g}") for name, value in moved.items()})
