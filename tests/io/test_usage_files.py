"""`autopilot run --usage`."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

MIB, GIB = 2**20, 2**30


def usage(days=8, start="2026-03-10", **columns):
    times = pd.date_range(start, periods=round(days * 288), freq="5min", tz="UTC")
    cpu = np.random.default_rng(0).uniform(0.2, 0.3, len(times)).round(3)
    sizes = {"cpu_request_cores": 2.0, "memory_request_bytes": 4 * GIB, "memory_limit_bytes": 6 * GIB}
    return pd.DataFrame(
        {"timestamp": times, "workload": "cart", "cpu_cores": cpu, "memory_bytes": 500 * MIB}
        | sizes
        | columns
    )


@pytest.fixture
def run_on(autopilot, tmp_path):
    def run(content, *arguments):
        path = tmp_path / "usage [1].data"
        path.write_bytes(content.encode() if isinstance(content, str) else content.to_parquet())
        return autopilot.run("--usage", path, *arguments)

    return run


def test_the_json_has_the_documented_shape(run_on):
    result = run_on(usage())
    row = result.row()
    assert result.exit_code == 0
    assert [row[key] for key in ("cluster", "namespace", "kind", "container")] == [
        "default",
        "default",
        "Deployment",
        "main",
    ]
    assert row["current"] == {
        "cpu_request_cores": 2,
        "cpu_limit_cores": None,
        "memory_request_bytes": 4 * GIB,
        "memory_limit_bytes": 6 * GIB,
    }
    assert row["recommended"]["cpu_request_cores"] == pytest.approx(0.293, rel=0.04)
    assert row["planned"] == row["current"] | {
        "cpu_request_cores": 1,
        "memory_request_bytes": 2 * GIB,
        "memory_limit_bytes": 3 * GIB,
    }
    assert (row["verdict"], row["change_id"]) == ("change", None)
    assert row["planned_monthly_saving"] == pytest.approx((1 * 0.03 + 2 * 0.004) * 730)


def with_times(spelling):
    return lambda rows: rows.assign(timestamp=rows["timestamp"].dt.strftime(spelling)).to_csv(index=False)


def in_unix(per_second):
    return lambda rows: rows.assign(
        timestamp=[int(t.timestamp()) * per_second for t in rows["timestamp"]]
    ).to_csv(index=False)


SPELLINGS = {
    "semicolons": lambda rows: rows.to_csv(index=False, sep=";"),
    "tabs and CRLF": lambda rows: rows.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "byte-order mark": lambda rows: "\ufeff" + rows.to_csv(index=False),
    "headings in words": lambda rows: rows.rename(columns=lambda name: name.replace("_", " ").title()).to_csv(
        index=False
    ),
    "title": lambda rows: "Usage in March\n\n" + rows.to_csv(index=False),
    "title from a spreadsheet": lambda rows: "Usage in March,,,,,,\n,,,,,,\n" + rows.to_csv(index=False),
    "empty rows": lambda rows: rows.to_csv(index=False) + "\n,,,,,,\n  \n\n",
    "shuffled and repeated": lambda rows: (
        pd.concat([rows, rows]).sample(frac=1, random_state=0).to_csv(index=False)
    ),
    "another zone": lambda rows: rows.assign(
        timestamp=rows["timestamp"].dt.tz_convert("Asia/Kolkata")
    ).to_csv(index=False),
    "day first": with_times("%d/%m/%Y %H:%M"),
    "month first": with_times("%m/%d/%Y %I:%M %p"),
    "unix seconds": in_unix(1),
    "unix milliseconds": in_unix(1000),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_csv_as_people_save_it_equals_the_parquet(run_on, autopilot, spelling):
    assert run_on(SPELLINGS[spelling](usage())).row() == run_on(usage()).row()
    assert autopilot.table("extractions")["as_of"].nunique() == 1


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (usage(1).drop(columns="cpu_cores"), "has no column cpu_cores"),
        (usage(1, cpu_limits_cores=1.0), "Did you mean cpu_limit_cores?"),
        (usage(0), "has no rows"),
        ("", "has no column timestamp"),
        (usage(1, cpu_cores=-1.0), "cpu_cores holds '-1.0'"),
        (usage(1, cpu_cores=25e7), "check its unit"),
        (usage(1, memory_bytes=512.0), "check its unit"),
        (
            usage(1, memory_bytes="lots").to_csv(index=False),
            "memory_bytes holds 'lots'. It must be a plain number",
        ),
        (usage(1, timestamp="yesterday").to_csv(index=False), "timestamp holds 'yesterday'"),
        (with_times("%d/%m/%Y %H:%M")(usage(2, start="2026-03-01")), "could have the day or the month first"),
        (usage(1, workload="").to_csv(index=False), "288 rows with no timestamp or workload"),
        (usage(1).to_csv(index=False).replace(",0.2", ",0,2", 1), "more fields than its header"),
        ("PAR1 cut short", "cannot be read as Parquet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained_and_leaves_no_plan(run_on, autopilot, content, says):
    result = run_on(content)
    assert (result.exit_code, result.out) == (2, "")
    assert says in result.err
    assert autopilot.table("plans").empty


def test_blank_cells_are_unknown_not_zero(run_on):
    row = run_on(usage(cpu_cores=np.nan).to_csv(index=False)).row()
    assert (row["recommended"]["cpu_request_cores"], row["planned"]["cpu_request_cores"]) == (None, 2)


def test_too_little_data_gives_no_placeholder(run_on):
    row = run_on(usage(days=4 / 288)).row()
    assert set(row["recommended"].values()) == {None}
    assert (row["verdict"], row["planned"]) == ("blocked", row["current"])


def test_one_files_usage_never_colours_anothers_advice(run_on, autopilot):
    first = run_on(usage()).row()
    assert run_on(usage(memory_bytes=3 * GIB)).row() != first
    assert run_on(usage()).row() == first
    assert len(autopilot.table("usage")) == 2 * len(usage())


def test_rows_are_ranked_by_saving_and_shards_do_not_matter(run_on, autopilot, monkeypatch):
    parts = [
        usage(workload=f"w{n}", namespace=f"n{n % 2}", container=container, cpu_request_cores=float(n))
        for n in (2, 9, 4)
        for container in ("app", "proxy")
    ]
    whole = run_on(pd.concat(parts)).plan["containers"]
    assert [row["workload"] for row in whole] == ["w9", "w9", "w4", "w4", "w2", "w2"]

    monkeypatch.setattr("autopilot.pipeline.extract.SAMPLES_PER_SHARD", 1)
    assert run_on(pd.concat(parts)).plan["containers"] == whole
    assert sorted(autopilot.table("extractions")["n_shards"]) == [1, 3]


def test_names_stay_text_in_every_format(run_on, autopilot):
    name = "=1|[red]<b>*'x"
    assert run_on(usage(workload=name)).row()["workload"] == name
    assert name in autopilot("show").out
    assert next(csv.DictReader(io.StringIO(autopilot("show", "-o", "csv").out)))["workload"] == f"'{name}"
    assert r"=1\|\[red\]\<b\>\*'x" in autopilot("show", "-o", "markdown").out
    assert "There is no plan" in autopilot("show", "x' OR '1'='1").err
