"""The learn stage: once a day, and before any sharding, it fits a cluster's fleet model."""

from dataclasses import astuple, replace

from autopilot.forecast import features, forecaster
from autopilot.forecast.history import History
from autopilot.forecast.series import Series
from autopilot.horizontal import floors
from autopilot.horizontal.loads import Loads
from autopilot.model.changes import digest
from autopilot.model.config import Config
from autopilot.model.costs import Costs
from autopilot.model.inventory import Inventory
from autopilot.model.units import CPU, WINDOWS_PER_DAY, window_of
from autopilot.pipeline import sampling
from autopilot.pipeline.context import Context
from autopilot.vertical import catalog, fleet
from autopilot.warehouse import history, models

# About 400 pods' containers for 35 days, which is far more than the forest draws from.
MAX_SAMPLES = 4_000_000


def lineage(config: Config, source: str, costs: Costs) -> str:
    """Models share a lineage when one can take over from the other."""
    goals = [astuple(goal) for goal in fleet.goals(costs, "steady")]
    return digest(source, sorted(config.namespaces), config.history_days, goals, forecaster.VERSION)


def load_lineage(lineage: str) -> str:
    """That of the forecaster of total load."""
    return digest(lineage, astuple(floors.GOAL))


def learn(context: Context, run_id: str, name: str) -> None:
    warehouse, config = context.warehouse, context.config
    extractions = warehouse.read("extractions", run_id=run_id, extraction=name, error="")
    if extractions.empty:
        return
    extraction = extractions.iloc[0]
    containers = warehouse.read("inventory", run_id=run_id, extraction=name)
    midnight = window_of(extraction["as_of"]) // WINDOWS_PER_DAY * WINDOWS_PER_DAY
    of_sizes, of_load = extraction["lineage"], load_lineage(extraction["lineage"])
    wanted = {of_sizes: catalog.takes(config.recommender, "models"), of_load: (containers["hpa"] != "").any()}
    due = [own for own in wanted if wanted[own] and not models.exists(warehouse, models.name(own, midnight))]
    if not due:
        return

    context.progress("Fitting the fleet model", 0, 1)
    containers = sampling.within(containers, config.history_days, MAX_SAMPLES)
    windows = range(midnight - config.history_days * WINDOWS_PER_DAY, midnight)
    usage = history.load(warehouse, extraction["source"], containers, windows)
    past = History.of(usage, Inventory.from_frame(containers), config.history_days)

    def fit(series: Series, goal: forecaster.Goal) -> forecaster.Forecaster | None:
        return forecaster.fit(features.describe(series, goal.horizon_hours), goal, past.n_hours)

    if of_sizes in due:
        goals = fleet.goals(Costs.model_validate_json(extraction["costs"]), "steady")
        models.store(warehouse, of_sizes, midnight, list(map(fit, past.demand, goals)))
    if of_load in due:
        loads = Loads.of(usage, past)
        models.store(
            warehouse,
            of_load,
            midnight,
            [fit(Series.from_grid(loads.totals[CPU], loads.clock), floors.GOAL), None],
        )
    context.progress("Fitting the fleet model", 1, 1)


def models_for(context: Context, lineage: str, windows: range) -> tuple[str, fleet.FleetModels]:
    """The latest model's id, and each model that was in force in these windows."""
    stored = models.load(context.warehouse, lineage, windows)
    # The oldest also answers for the days that its trees never saw, so it has a record from the first run on.
    return stored.latest_id, [
        [replace(first, fitted_window=first.held_out_window) for first in forecasters[:1]] + forecasters[1:]
        for forecasters in stored.forecasters
    ]
