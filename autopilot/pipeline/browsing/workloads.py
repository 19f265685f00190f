"""Workloads' usage and past sizes. A report reads many in one pass, and a served page reads one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autopilot.model.changes import dated
from autopilot.model.inventory import CONTAINER_KEY, WORKLOAD_KEY
from autopilot.model.sizes import SIZE_COLUMNS
from autopilot.model.units import WINDOWS_PER_DAY, start_of, window_of
from autopilot.pipeline import sampling
from autopilot.pipeline.browsing.reader import Reader
from autopilot.report.pages import audit, risks, usage_charts, workload
from autopilot.report.pages.links import WorkloadKey
from autopilot.warehouse import history
from autopilot.warehouse.base import Condition

#: The most that is loaded at once. Pages are served from Airflow's API server, which must not run short.
MAX_SAMPLES = 4_000_000

_SAMPLE_COLUMNS = ["window", "cpu_cores", "memory_bytes", "oom_kills"]


def rows_of(rows: pd.DataFrame, keys: Sequence[WorkloadKey]) -> pd.DataFrame:
    named = rows[rows["workload"].isin([key.workload for key in keys])]
    return named[pd.MultiIndex.from_frame(named[WORKLOAD_KEY]).isin(keys)]


def batches(
    reader: Reader, keys: Sequence[WorkloadKey], days: int
) -> Iterator[tuple[pd.DataFrame, pd.Series, int]]:
    """Whole workloads' containers, their row of `extractions`, and how many of the days fit in memory."""
    chosen = rows_of(reader.found.containers, keys).sort_values(CONTAINER_KEY)
    for (run_id, name), rows in chosen.groupby(["run_id", "extraction"]):
        extraction = reader.warehouse.read("extractions", run_id=run_id, extraction=name).iloc[0]
        daily = sampling.expected_samples(rows, 1).groupby([rows[c] for c in WORKLOAD_KEY]).sum()
        batch: list[WorkloadKey] = []
        n_samples = 0
        for key, n_daily in daily.items():
            if n_daily * days > MAX_SAMPLES:
                yield rows_of(rows, [WorkloadKey(*key)]), extraction, max(MAX_SAMPLES // n_daily, 1)
                continue
            if n_samples + n_daily * days > MAX_SAMPLES:
                yield rows_of(rows, batch), extraction, days
                batch, n_samples = [], 0
            batch.append(WorkloadKey(*key))
            n_samples += n_daily * days
        if batch:
            yield rows_of(rows, batch), extraction, days


def facts(reader: Reader, keys: Sequence[WorkloadKey], days: int) -> Iterator[workload.Facts]:
    trail = audit.worded(rows_of(reader.trail, keys))
    trails = _by_workload(trail)
    scalings = {WorkloadKey.of(row): row for row in rows_of(reader.found.workloads, keys).itertuples()}
    for rows, extraction, n_days in batches(reader, keys, days):
        end = window_of(extraction["as_of"])
        windows = range(end - n_days * WINDOWS_PER_DAY, end)
        usage = history.load(reader.warehouse, extraction["source"], rows, windows)
        samples = pd.DataFrame({name: getattr(usage, name) for name in _SAMPLE_COLUMNS}, usage.container)
        sightings = _by_workload(_sightings(reader, rows, windows))
        containers = _by_workload(rows.assign(since_plan=audit.since_plan(rows, trail)))
        flags, names = risks.standing(rows), pd.Categorical(rows["container"])
        for key, positions in rows.groupby(WORKLOAD_KEY).indices.items():
            own = samples[np.isin(usage.container, positions)]
            past = usage_charts.Past(
                windows=windows,
                samples=own.assign(container=names[own.index]).reset_index(drop=True),
                sightings=sightings[key],
                trail=trails[key],
            )
            yield workload.Facts(
                key=WorkloadKey(*key),
                containers=containers[key],
                risks=list(flags.columns[flags.iloc[positions].any()]),
                scaling=scalings.get(key),
                past=past,
                days=days,
            )


def _by_workload(rows: pd.DataFrame) -> defaultdict[WorkloadKey, list[Any]]:
    found = defaultdict(list)
    for row in rows.itertuples():
        found[WorkloadKey.of(row)].append(row)
    return found


def _sightings(reader: Reader, rows: pd.DataFrame, windows: range) -> pd.DataFrame:
    """The view of this name reads every run there has been, and keeps only two sightings a day."""
    runs = reader.runs[["run_id"]].assign(seen_at=reader.runs["seen_at"].fillna(reader.runs["created_at"]))
    conditions: list[Condition] = [("run_id", ">=", dated(start_of(windows.start)))]
    for column in ("namespace", "workload"):
        conditions += [(column, ">=", rows[column].min()), (column, "<=", rows[column].max())]
    wanted, parts = rows[WORKLOAD_KEY].drop_duplicates(), []
    for table, container, settings in (
        ("verdicts", "container", SIZE_COLUMNS),
        ("replica_verdicts", "''", ["min_replicas", "max_replicas"]),
    ):
        key = ", ".join(WORKLOAD_KEY)
        with reader.warehouse.scan_for(table, conditions, wanted[["namespace", "workload"]]) as cursor:
            cursor.register("wanted", wanted)
            cursor.register("runs", runs)
            found = cursor.sql(
                f"""FROM (
                        SELECT {key}, {container} AS container, seen_at,
                            {", ".join(f"current_{setting} AS {setting}" for setting in settings)}
                        FROM {table} JOIN wanted USING ({key}) JOIN runs USING (run_id)
                    ) UNPIVOT INCLUDE NULLS (value FOR setting IN ({", ".join(settings)}))"""
            )
            parts.append(found.to_arrow_table().to_pandas())
    return pd.concat(parts, ignore_index=True)
