"""Writes a year of hourly runs to a Delta warehouse, and times the writes and reads of its days."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable

from autopilot.model.config import Config
from autopilot.model.units import WINDOWS_PER_DAY, WINDOWS_PER_HOUR, window_of
from autopilot.pipeline import maintain
from autopilot.pipeline.context import Context
from autopilot.warehouse import history
from autopilot.warehouse.delta import DeltaWarehouse
from benchmarks import printing, timing
from benchmarks.printing import Ratio

START = datetime(2027, 1, 1, tzinfo=UTC)
DAYS_AT_ONCE = 30


class Writer:
    """Writes as a run does, to the table that is merged into and to two that only grow."""

    def __init__(self, warehouse, n_containers):
        self.warehouse, self.rng = warehouse, np.random.default_rng(0)
        names = [f"service-{n:05}" for n in range(n_containers)]
        self.keys = pd.DataFrame({"workload": names}).assign(
            cluster="a", namespace="a", kind="Deployment", container="app"
        )

    def run(self, hours):
        """One run's rows for each hour, in one commit to each table."""
        run_ids = [f"{hour:%Y%m%d-%H%M}-000000" for hour in hours]
        # The latest two windows are fetched again.
        n_windows = len(hours) * WINDOWS_PER_HOUR + 2
        starts = pd.DataFrame(
            {"window_start": pd.date_range(end=hours[-1], periods=n_windows + 1, freq="5min")[:-1]}
        )
        usage = self.keys.merge(starts, "cross")
        usage = usage.assign(
            pod=usage["workload"],
            cpu_cores=self.rng.random(len(usage)),
            memory_bytes=self.rng.integers(1e5, 2e5, len(usage)) * 4096.0,
        )
        history.store(self.warehouse, "source", pa.Table.from_pandas(usage))
        texts = dict.fromkeys(["mode", "method", "cpu_model", "memory_model", "extraction"], "a")
        verdicts = pd.DataFrame({"run_id": run_ids}).merge(self.keys, "cross")
        verdicts = verdicts.assign(
            **texts,
            shard=0,
            replicas=1,
            urgent=False,
            planned_cpu_request_cores=self.rng.random(len(verdicts)),
        )
        verdicts["guardrails"] = verdicts["reasons"] = [["The sizes fit the usage."]] * len(verdicts)
        extractions = pd.DataFrame({"run_id": run_ids, "as_of": hours})
        extractions = extractions.assign(extraction="a", source="source", usage_days=100)
        for table, rows in (("verdicts", verdicts), ("extractions", extractions)):
            if len(hours) == 1:
                self.warehouse.replace(table, rows.drop(columns="run_id"), run_id=run_ids[0])
            else:
                self.warehouse.upsert(table, rows, ["run_id"], [("run_id", ">=", run_ids[0])])
        assert len(self.warehouse.read("verdicts", run_id=run_ids[-1])) == len(self.keys)


def _hours(first_day, end_day):
    return [START + timedelta(hours=hour) for hour in range(24 * first_day, 24 * end_day)]


def measure(folder, quick):
    n_containers, shown_days = 200, (2, 6) if quick else (35, 100, 365)
    warehouse = DeltaWarehouse(folder, create=True)
    # Logs and replaced files expire by the wall clock, which a day of this outruns.
    for table in ("usage", "verdicts", "extractions"):
        expiry = dict.fromkeys(
            ["delta.logRetentionDuration", "delta.deletedFileRetentionDuration"], "interval 10 seconds"
        )
        DeltaTable(folder / table).alter.set_table_properties(expiry)
    writer, context = Writer(warehouse, n_containers), Context(Config(), warehouse)
    rows, written = {}, 0
    for day in shown_days:
        # Hour by hour, a year takes half an hour to write.
        for start in range(written + 1, day - 1, DAYS_AT_ONCE):
            hours = _hours(start, min(start + DAYS_AT_ONCE, day - 1))
            writer.run(hours)
            maintain.maintain(context, hours[-1])
        for hour in _hours(day - 1, day):
            writer.run([hour])
        maintain.maintain(context, hour)
        hours, written = _hours(day, day + 1), day
        hourly = np.median([timing.call(writer.run, [hour]).cpu_seconds for hour in hours])
        upkeep = timing.call(maintain.maintain, context, hours[-1])
        end = window_of(hours[-1])
        windows = range(end - 35 * WINDOWS_PER_DAY, end)
        load = timing.call(history.load, warehouse, "source", writer.keys, windows)
        n_bytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        rows[day] = hourly, load.cpu_seconds, upkeep.cpu_seconds, upkeep.peak_bytes, n_bytes
    first, last = shown_days[0], shown_days[-1]
    cells = [
        [day, *map(printing.duration, rows[day][:3]), *map(printing.size, rows[day][3:])]
        for day in shown_days
    ]
    grown = [Ratio(b / a, at_most=last / first).cells() for a, b in zip(rows[first], rows[last], strict=True)]
    printing.table(
        f"CPU time, for {n_containers} containers. The days shown, and the day before each, are written "
        f"hour by hour, and the others {DAYS_AT_ONCE} at a time.",
        ["Day", "An hour's writes", "Loading 35 days", "Daily upkeep", "Its peak memory", "On disk"],
        [*cells, ["Growth", *(ratio for ratio, _ in grown)], ["Target", *(target for _, target in grown)]],
    )
