"""The recommend stage: one shard's usage becomes advice and evidence."""

import pandas as pd

from autopilot import __version__
from autopilot.model.inventory import CONTAINER_KEY, Inventory
from autopilot.model.units import WINDOWS_PER_DAY, window_of
from autopilot.pipeline.context import Context, Shard
from autopilot.vertical import measuring, moving_window
from autopilot.warehouse import history, plans


def recommend(context: Context, shard: Shard) -> None:
    warehouse = context.warehouse
    if plans.is_committed(warehouse, shard.run_id):
        return
    extraction = warehouse.read("extractions", run_id=shard.run_id, extraction=shard.extraction).iloc[0]
    containers = warehouse.read("inventory", CONTAINER_KEY, **shard._asdict())
    end_window = window_of(extraction["as_of"])
    windows = range(end_window - context.config.history_days * WINDOWS_PER_DAY, end_window)

    usage = history.load(warehouse, extraction["source"], containers, windows)
    inventory = Inventory.from_frame(containers)
    advice, evidence = moving_window.advise(usage, inventory), measuring.measure(usage, inventory)

    rows = pd.concat([containers[CONTAINER_KEY], advice.to_frame(), evidence.to_frame()], axis=1)
    rows = rows.assign(method=moving_window.METHOD, autopilot_version=__version__)
    warehouse.replace("recommendations", rows, **shard._asdict())
