"""The Delta warehouse over time, and on S3."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from autopilot.model.config import Config
from autopilot.model.errors import InputError, ServerError
from autopilot.model.storage import S3Settings
from autopilot.pipeline import maintain
from autopilot.pipeline.context import Context
from autopilot.warehouse import history, usage_layout
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support import fleets, s3

NOW, DAY = datetime(2027, 6, 1, tzinfo=UTC), timedelta(days=1)


def store_days(warehouse, source, end, n_days, run_at, usage_days=100):
    starts = pd.date_range(end=end - DAY, periods=n_days, freq="D")
    names = dict.fromkeys(["cluster", "namespace", "kind", "workload", "pod", "container"], "a")
    history.store(warehouse, source, pa.Table.from_pandas(pd.DataFrame({"window_start": starts, **names})))
    history.mark_covered(warehouse, source, "", starts.as_unit("s").asi8 // 300)
    extraction = pd.DataFrame([{"source": source, "as_of": end, "usage_days": usage_days}])
    warehouse.replace("extractions", extraction, run_id=f"{run_at:%Y%m%d-%H%M}-0", extraction=source)


def test_raw_usage_expires_by_its_own_age_and_the_audit_stays(tmp_path):
    context, n_kept = Context(Config(), warehouse := DeltaWarehouse(tmp_path, create=True)), 100
    store_days(warehouse, "live", NOW - DAY, 119, run_at=NOW - DAY)
    store_days(warehouse, "live", NOW, 120, run_at=NOW, usage_days=36)  # a run by hand, with another config
    store_days(warehouse, "old file", NOW - 3000 * DAY, 30, run_at=NOW)
    store_days(warehouse, "paused", NOW - 20 * DAY, 30, run_at=NOW - 20 * DAY)
    store_days(warehouse, "gone", NOW - 102 * DAY, 30, run_at=NOW - 102 * DAY)
    answer = {
        "change_id": "a",
        "decision": "approved",
        "approver": "",
        "channel": "",
        "decided_at": NOW - 3000 * DAY,
    }
    warehouse.replace("approvals", pd.DataFrame([answer]), approval_id="a", run_id="20190101-0000-0")

    maintain.maintain(context, NOW - 2 * DAY)
    maintain.maintain(context, NOW - 1.5 * DAY)
    assert len(warehouse.read("usage")) == 210, "it is not due yet"
    maintain.maintain(context, NOW)
    for table in ("usage", "coverage"):
        assert warehouse.read(table)["source"].value_counts().to_dict() == {
            "live": n_kept,
            "old file": 30,
            "paused": 30,
        }
    assert (len(warehouse.read("approvals")), len(warehouse.read("extractions"))) == (1, 5)


def test_a_files_expired_days_come_back_when_a_run_needs_them(autopilot, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", rows := fleets.varied(n_workloads=1))
    autopilot.configure(history_days=2, retention={"usage_days": 1}, recommender="moving-window")
    autopilot.run("--usage", usage)
    maintain.maintain(Context(Config(), DeltaWarehouse(autopilot.location)), datetime.now(UTC) + DAY)
    assert len(autopilot.table("usage")) == 3 * 288, "a day more than the history"
    autopilot.configure(recommender="moving-window")
    autopilot.run("--usage", usage)
    assert len(autopilot.table("usage")) == len(rows)


@pytest.mark.parametrize("on_s3", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["folder", "s3"])
def test_a_day_that_has_ended_is_sorted_by_name_and_keeps_a_sample_that_comes_meanwhile(
    on_s3, tmp_path, request, monkeypatch
):
    settings = S3Settings(**request.getfixturevalue("s3_settings")) if on_s3 else None
    location = f"s3://{s3.BUCKET}/sorted" if on_s3 else tmp_path
    warehouse, rival = (DeltaWarehouse(location, create=True, s3=settings) for _ in range(2))

    def store(into, source, hour, names):
        rows = pd.DataFrame(
            dict.fromkeys(["cluster", "namespace", "kind", "workload", "pod", "container"], names)
        )
        rows = rows.assign(window_start=NOW + timedelta(hours=hour), cpu_cores=float(hour))
        history.store(into, source, pa.Table.from_pandas(rows))

    def sorting_slowly(*arguments, by_name=usage_layout.by_name):
        rows = by_name(*arguments)
        if late:
            store(rival, "live", late.pop(), ["late"])
        return rows

    for hour in (0, 1, 23, 24, 25):
        store(warehouse, "live", hour, ["b", "a"])
    store(warehouse, "other", 1, ["other"])
    late = [1]
    monkeypatch.setattr(usage_layout, "by_name", sorting_slowly)
    warehouse._compact("usage")

    ended = warehouse.read_where("usage", [("source", "=", "live"), ("window_start", "<", NOW + DAY)])
    assert ended["pod"].tolist() == [*"aaabbb", "late"]
    assert ended["cpu_cores"].tolist() == [0, 1, 23, 0, 1, 23, 1]
    assert len(warehouse.read("usage")) == 12
    # One for that day, two for the day that is not over, and the other source's.
    assert len((usage := warehouse._open("usage")).file_uris()) == 4
    assert not usage_layout.scattered_days(usage)


def write_while_compacting(open_one):
    def write(writer):
        warehouse = open_one()
        for n in range(3):
            for n_shards in (1, 2):
                warehouse.replace(
                    "extractions", pd.DataFrame({"n_shards": [n_shards]}), run_id=str(n), extraction=writer
                )

    warehouse = open_one()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, writer) for writer in "abc"]
        while not all(writer.done() for writer in writers):
            warehouse._compact("extractions")
            time.sleep(0.1)
        [writer.result() for writer in writers]
    return warehouse.read("extractions")["n_shards"].tolist()


def test_compaction_leaves_one_file_and_loses_nothing_that_is_written_meanwhile(tmp_path):
    assert write_while_compacting(lambda: DeltaWarehouse(tmp_path, create=True)) == [2] * 9
    DeltaWarehouse(tmp_path).compact()
    assert len(DeltaTable(tmp_path / "extractions").file_uris()) == 1


def test_the_same_holds_on_s3(s3_settings):
    def open_one():
        return DeltaWarehouse(f"s3://{s3.BUCKET}/compacted", create=True, s3=S3Settings(**s3_settings))

    assert write_while_compacting(open_one) == [2] * 9


def test_a_missing_bucket_is_named(s3_settings):
    with pytest.raises((InputError, ServerError), match="s3://missing"):
        DeltaWarehouse("s3://missing/autopilot", s3=S3Settings(**s3_settings))
