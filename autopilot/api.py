"""`run` and `backtest` for a notebook: DataFrames in and out. docs/python.md describes them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, get_args

import pandas as pd
import pyarrow as pa

from autopilot.backtest.comparison import Backtest
from autopilot.backtest.replaying import Qos
from autopilot.model import config as configuration
from autopilot.model import overrides
from autopilot.model.config import Config
from autopilot.model.costs import Pace
from autopilot.model.errors import AutopilotError, InputError
from autopilot.pipeline import backtest as backtesting
from autopilot.pipeline import maintain
from autopilot.pipeline import run as planning
from autopilot.pipeline.context import Context
from autopilot.report import records
from autopilot.warehouse.opening import open_warehouse

__all__ = ["AutopilotError", "Backtest", "InputError", "Run", "backtest", "run"]

#: The columns of a usage file, or the path of one.
UsageInput: TypeAlias = pd.DataFrame | Path | str
#: A config file's path, or its content.
ConfigInput: TypeAlias = Mapping[str, Any] | Path | str


@dataclass(frozen=True)
class Run:
    plan_id: str
    #: A row for each container, with the columns of `autopilot run --output csv`.
    containers: pd.DataFrame
    #: A row for each workload that can scale, with its replica settings.
    workloads: pd.DataFrame
    warnings: tuple[str, ...]
    #: A message for each cluster that the plan had to leave out.
    failures: tuple[str, ...]


def run(
    usage: UsageInput | None = None,
    *,
    prometheus: str | None = None,
    bigquery: str | None = None,
    namespaces: Sequence[str] = (),
    config: ConfigInput | None = None,
    warehouse: Path | str | None = None,
    kubeconfig: Path | str | None = None,
) -> Run:
    """Sizes every container, as `autopilot run` does. It never writes to a cluster.

    A run on `usage` stores nothing, unless `warehouse` or the config names a warehouse.
    """
    settings = _settings(config, warehouse, namespaces)
    with TemporaryDirectory() as scratch, _as_file(usage) as file:
        settings = overrides.with_cluster(settings, Path(kubeconfig) if kubeconfig else None, None)
        settings = overrides.with_source(settings, prometheus, None, file, bigquery)
        # An experiment must not become the latest plan of the warehouse that the CLI uses.
        is_kept = file is None or "warehouse" in settings.model_fields_set
        if not is_kept:
            settings = settings.updated(warehouse=scratch)
        context = Context(settings, open_warehouse(settings, create=True))
        plan = planning.run(context)
        warnings = [*plan.warnings, *(maintain.after_run(context) if is_kept else ())]
    return Run(
        plan.id, records.container_table(plan), records.workload_table(plan), tuple(warnings), plan.failures
    )


def backtest(
    usage: UsageInput | None = None,
    *,
    recommenders: Sequence[str] = (),
    pace: Pace = "steady",
    qos: Qos | None = None,
    days: int = backtesting.DEFAULT_DAYS,
    namespaces: Sequence[str] = (),
    config: ConfigInput | None = None,
    warehouse: Path | str | None = None,
) -> Backtest:
    """Replays `usage`, or else the warehouse's history, as `autopilot backtest` does."""
    _check_choice("pace", pace, get_args(Pace))
    _check_choice("qos", qos, [*get_args(Qos), None])
    settings = _settings(config, warehouse, namespaces)
    with _as_file(usage) as file:
        return backtesting.backtest(
            settings, file, recommenders=_names(recommenders), pace=pace, qos=qos, days=days
        )


def _settings(config: ConfigInput | None, warehouse: Path | str | None, namespaces: Sequence[str]) -> Config:
    given: dict[str, Any] = {"warehouse": warehouse, "namespaces": _names(namespaces)}
    given = {name: value for name, value in given.items() if value}
    if isinstance(config, Mapping):
        return configuration.load(None, **{**config, **given})
    return configuration.load(Path(config).expanduser() if config else None, **given)


def _names(names: Sequence[str]) -> list[str]:
    """A string is a sequence too, but nobody means its letters."""
    return [names] if isinstance(names, str) else list(names)


def _check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


@contextmanager
def _as_file(usage: UsageInput | None) -> Iterator[Path | None]:
    """A DataFrame goes through the reader of files, so that both get the same checks."""
    if usage is None or isinstance(usage, Path | str):
        yield None if usage is None else Path(usage).expanduser()
        return
    if not isinstance(usage, pd.DataFrame):
        raise InputError(f"usage must be a pandas DataFrame or a path, not {type(usage).__name__}.")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "usage.parquet"
        in_index = [name for name in usage.index.names if name and name not in usage]
        try:
            (usage.reset_index(in_index) if in_index else usage).to_parquet(path, index=False)
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"The DataFrame cannot be read: {error}") from error
        try:
            yield path
        except InputError as error:
            raise type(error)(str(error).replace(str(path), "The DataFrame")) from None
