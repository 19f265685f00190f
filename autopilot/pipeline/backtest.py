"""The backtest stage: loads a file's history or the warehouse's, and compares policies on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from autopilot.backtest import comparison, replaying
from autopilot.backtest.comparison import Backtest, Bench
from autopilot.backtest.replaying import Qos
from autopilot.forecast.history import History
from autopilot.model.config import Config
from autopilot.model.costs import Pace
from autopilot.model.errors import InputError, TooLittleHistoryError
from autopilot.model.inventory import Inventory
from autopilot.model.sizes import Sizes
from autopilot.model.units import WINDOWS_PER_DAY, WINDOWS_PER_HOUR, window_of
from autopilot.model.usage import Usage
from autopilot.pipeline import extract, sampling
from autopilot.pipeline.context import Context, Progress
from autopilot.scoring.trace import WARM_UP_DAYS, Trace
from autopilot.sources.files import UsageFile
from autopilot.vertical import catalog
from autopilot.warehouse import history, plans, tunings
from autopilot.warehouse.opening import open_warehouse
from autopilot.warehouse.schema import Schema

DEFAULT_DAYS = 90
# About 4,600 pods' containers for 30 days. A replay needs some 250 bytes a sample.
MAX_SAMPLES = 40_000_000


@dataclass(frozen=True)
class Subject:
    """A fleet with its history, before the history is loaded."""

    containers: pd.DataFrame
    windows: range
    load: Callable[[pd.DataFrame, range], Usage]


def from_file(config: Config, path: Path) -> Subject:
    file = UsageFile(path, config.clusters[0].name, config.usage_columns)
    containers = extract.with_policy(file.containers(), config.updated(usage_file=path))
    containers = containers.assign(run_id="", extraction="", shard=0)
    containers = Schema().conform("inventory", containers).to_pandas()
    return Subject(containers, range(file.first_window, file.end_window), file.usage)


def from_warehouse(context: Context) -> Subject:
    """Each cluster as the latest plan that holds it found it."""
    warehouse = context.warehouse
    extractions = plans.latest_extractions(warehouse)
    containers = pd.concat(
        warehouse.read("inventory", run_id=row.run_id, extraction=row.extraction).assign(source=row.source)
        for row in extractions.itertuples()
    ).reset_index(drop=True)
    if namespaces := context.config.namespaces:
        containers = containers[containers["namespace"].isin(namespaces)]
        if containers.empty:
            raise InputError(f"The latest plan has no containers in {', '.join(namespaces)}.")

    def load(wanted: pd.DataFrame, windows: range) -> Usage:
        parts = []
        for source, rows in wanted.groupby("source"):
            usage = history.load(warehouse, source, rows, windows)
            parts.append(replace(usage, container=rows.index.to_numpy(np.int32)[usage.container]))
        arrays = [field.name for field in fields(Usage) if np.ndim(getattr(parts[0], field.name))]
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
        return Usage(n_containers=len(wanted), end_window=windows.stop, **joined)

    first_window = min(history.first_window(warehouse, source) for source in extractions["source"])
    return Subject(containers, range(first_window, window_of(extractions["as_of"].max())), load)


def prepare(
    subject: Subject, config: Config, qos: Qos, days: int = DEFAULT_DAYS, max_samples: int = MAX_SAMPLES
) -> tuple[Bench, list[str]]:
    """Loads the history, and says what it had to leave out."""
    # Decisions fall on the full hour, wherever the history ends.
    end_window = -(-subject.windows.stop // WINDOWS_PER_HOUR) * WINDOWS_PER_HOUR
    windows = range(max(subject.windows.start, end_window - days * WINDOWS_PER_DAY), end_window)
    containers = sampling.within(subject.containers, len(windows) / WINDOWS_PER_DAY, max_samples)
    warnings = []
    if windows.start > subject.windows.start:
        warnings.append(f"Only the last {days} days were replayed. --days sets how many.")
    if len(containers) < len(subject.containers):
        warnings.append(
            f"To fit in memory, this is a sample: {len(containers):,} of {len(subject.containers):,} "
            "containers. For every container, replay fewer days or one namespace at a time."
        )
    usage, current = subject.load(containers, windows), Sizes.from_frame(containers)
    inventory = replaying.taken_as(Inventory.from_frame(containers), current, qos)
    trace = Trace.of(History.of(usage, inventory, config.history_days), usage)
    if not trace.scored.any():
        raise TooLittleHistoryError(
            f"There is too little history. A container needs {WARM_UP_DAYS} days of memory samples, "
            "5 minutes apart or less, and then at least half a day more."
        )
    return Bench(trace, current, config), warnings


def backtest(
    config: Config,
    file: Path | None = None,
    *,
    recommenders: Sequence[str] = (),
    pace: Pace = "steady",
    qos: Qos | None = None,
    days: int = DEFAULT_DAYS,
    progress: Progress = lambda *_: None,
) -> Backtest:
    """Of a file, or else of the warehouse's history under the costs that are in force."""
    names = list(dict.fromkeys(name.strip().lower() for name in recommenders)) or [config.recommender]
    for name in names:
        catalog.find(name)
    progress("Reading the history", 0, 1)
    if file:
        # The subject holds the file's whole content, which is freed here.
        bench, warnings = prepare(from_file(config, file), config, qos or "burstable", days)
    else:
        warehouse = open_warehouse(config)
        config = config.updated(costs=tunings.costs_in_force(warehouse, config.costs))
        bench, warnings = prepare(from_warehouse(Context(config, warehouse)), config, qos or "current", days)
    progress("Reading the history", 1, 1)
    result = comparison.compare(bench, names, pace, lambda done, total: progress("Replaying", done, total))
    return replace(result, warnings=(*warnings, *result.warnings))
