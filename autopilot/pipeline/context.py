"""What every stage is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from autopilot.model.config import Config
from autopilot.model.notices import Notice
from autopilot.warehouse.base import Warehouse

#: Called with a step's name, how many of its parts are done, and how many there are.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Context:
    config: Config
    warehouse: Warehouse
    progress: Progress = lambda *_: None
    notify: Callable[[Notice], None] = lambda _: None

    @property
    def oldest_usable_plan_at(self) -> datetime:
        return datetime.now(UTC) - timedelta(hours=self.config.max_plan_age_hours)


class Shard(NamedTuple):
    """Whole workloads, few enough for their history to fit in memory. The fields are columns' names."""

    run_id: str
    extraction: str
    shard: int
