"""The recommend stage: one shard's usage becomes advice on sizes and replicas, and its evidence."""

import numpy as np
import pandas as pd

from autopilot import __version__
from autopilot.forecast.history import History
from autopilot.horizontal.advising import Adviser
from autopilot.horizontal.loads import Loads
from autopilot.model.columns import Amounts
from autopilot.model.costs import Costs
from autopilot.model.inventory import CONTAINER_KEY, WORKLOAD_KEY, Inventory
from autopilot.model.sizes import Sizes
from autopilot.model.units import CPU, WINDOWS_PER_DAY, window_of
from autopilot.pipeline import learn
from autopilot.pipeline.context import Context, Shard
from autopilot.vertical import catalog, measuring, profiling
from autopilot.warehouse import history, plans


def recommend(context: Context, shard: Shard) -> None:
    warehouse, config = context.warehouse, context.config
    if plans.is_committed(warehouse, shard.run_id):
        return
    extraction = warehouse.read("extractions", run_id=shard.run_id, extraction=shard.extraction).iloc[0]
    containers = warehouse.read("inventory", CONTAINER_KEY, **shard._asdict())
    end_window = window_of(extraction["as_of"])
    windows = range(end_window - config.history_days * WINDOWS_PER_DAY, end_window)

    usage = history.load(warehouse, extraction["source"], containers, windows)
    inventory = Inventory.from_frame(containers)
    past = History.of(usage, inventory, config.history_days)
    model_id, forecasters = learn.models_for(context, extraction["lineage"], windows)
    costs = Costs.model_validate_json(extraction["costs"])
    recommender = catalog.create(config.recommender, costs=costs, models=forecasters)
    found = (
        catalog.advise(recommender, past),
        profiling.at_present(past),
        measuring.measure(usage, inventory),
    )

    rows = pd.concat([containers[CONTAINER_KEY], *(columns.to_frame() for columns in found)], axis=1).assign(
        method=f"{config.recommender}/{recommender.version}",
        fleet_model=model_id if catalog.takes(config.recommender, "models") else "",
        costs=extraction["costs"],
        autopilot_version=__version__,
    )
    rows[["cpu_hourly_cores", "memory_hourly_bytes"]] = _hourly(context, extraction, containers, windows)
    warehouse.replace("recommendations", rows, **shard._asdict())

    has_hpa, has_query = (inventory.hpa != "").any(), inventory.has_target_size.any()
    load_model, load_forecasters = (
        learn.models_for(context, learn.load_lineage(extraction["lineage"]), windows)
        if has_hpa
        else ("", [[]])
    )
    adviser = Adviser(
        inventory,
        Loads.of(past),
        Sizes.from_frame(containers).request,
        found[0].advice,
        load_forecasters[CPU],
        _target_sizes(context, shard) if has_query else {},
        config,
    )
    rows = pd.DataFrame(adviser.rows()).assign(load_model=load_model)
    warehouse.replace("replica_advice", rows, **shard._asdict())


def _hourly(context: Context, extraction: pd.Series, containers: pd.DataFrame, windows: range) -> Amounts:
    """Advice for the coming hour alone. It is NaN at the steady pace, where none is worked out."""
    config, advice = context.config, np.full((len(containers), 2), np.nan)
    is_hourly = (containers["pace"] == "hourly").to_numpy()
    if not (is_hourly.any() and catalog.takes(config.recommender, "pace")):
        return advice
    hourly = containers[is_hourly].reset_index(drop=True)
    usage = history.load(context.warehouse, extraction["source"], hourly, windows)
    past = History.of(usage, Inventory.from_frame(hourly), config.history_days)
    costs = Costs.model_validate_json(extraction["costs"])
    _, forecasters = learn.models_for(context, learn.hourly_lineage(extraction["lineage"], costs), windows)
    recommender = catalog.create(config.recommender, costs=costs, pace="hourly", models=forecasters)
    advice[is_hourly] = catalog.advise(recommender, past).advice
    return advice


def _target_sizes(context: Context, shard: Shard) -> dict[tuple[str, ...], tuple[float, str]]:
    rows = context.warehouse.read("target_sizes", run_id=shard.run_id, extraction=shard.extraction)
    return {
        tuple(key): (size, error)
        for *key, size, error in rows[[*WORKLOAD_KEY, "replicas", "error"]].to_numpy()
    }
