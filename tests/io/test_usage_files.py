"""`autopilot run --usage`."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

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


def test_a_bad_file_is_explained_and_leaves_no_plan(run_on, autopilot):
    result = run_on(usage(1, memory_bytes="lots").to_csv(index=False))
    assert (result.exit_code, result.out) == (2, "")
    assert "line 2: the column memory_bytes holds 'lots'" in result.err
    assert autopilot.table("plans").empty


def test_another_mapping_is_another_history(run_on, autopilot):
    in_cores = run_on(usage(1)).row()["recommended"]["cpu_request_cores"]
    autopilot.configure(usage_columns={"cpu_cores": {"column": "cpu_cores", "times": "cpu_request_cores"}})
    assert run_on(usage(1)).row()["recommended"]["cpu_request_cores"] == pytest.approx(2 * in_cores, rel=0.05)


def documented_mapping(n):
    manual = (Path(__file__).parents[2] / "docs" / "usage-files.md").read_text(encoding="utf-8")
    return yaml.safe_load(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[n])


def through_the_product(autopilot, path, mapping):
    autopilot.configure(**mapping)
    backtest = autopilot("backtest", path, "--recommender", "moving-window", "--output", "json")
    assert backtest.exit_code == 0, backtest.err
    return autopilot.run("--usage", path).row(), autopilot.table("usage", "window_start", "pod")


def test_an_openshift_cost_report(autopilot, traces):
    path = traces / "exports" / "openshift-cost-report.csv"
    row, stored = through_the_product(autopilot, path, documented_mapping(0))
    assert [row[key] for key in ("namespace", "kind", "workload", "container")] == [
        *("america", "DeploymentConfig", "eap-app", "eap-app")
    ]
    assert list(row["current"].values()) == [None, None, GIB, GIB]
    assert autopilot.table("inventory")["replicas"].tolist() == [2]

    # Each row is three windows of two pods, whose CPU adds up to the report's own sum.
    report = pd.read_csv(path).sort_values("interval_start")
    by_window = stored.groupby("window_start")
    assert set(by_window.size()) == {2}
    starts = pd.to_datetime(report["interval_start"].str[:16], utc=True)
    assert list(by_window.groups) == [t + pd.Timedelta(minutes=m) for t in starts for m in (0, 5, 10)]
    for found, column in (
        (by_window["cpu_cores"].sum(), "cpu_usage_container_sum"),
        (by_window["cpu_burst_cores"].max(), "cpu_usage_container_max"),
        (by_window["memory_bytes"].max(), "memory_usage_container_max"),
    ):
        np.testing.assert_allclose(found, report[column].repeat(3), rtol=1e-4)


def test_a_virtual_machines_export(autopilot, traces):
    path = traces / "exports" / "one-vm-semicolons.csv"
    row, stored = through_the_product(autopilot, path, documented_mapping(1))
    assert (row["workload"], list(row["current"].values())) == ("my-vm", [2, None, 8 * GIB, None])
    assert row["planned"]["memory_request_bytes"] >= 8 * GIB

    # The mapping reads the percentage; this takes the other road, through MHz.
    seconds, cores, capacity_mhz, used_mhz, _, _, used_kib = np.loadtxt(path, delimiter=";", skiprows=1).T[:7]
    expected = pd.DataFrame({"cpu": used_mhz / capacity_mhz * cores, "memory": used_kib * 1024})
    expected = expected.groupby(pd.to_datetime(seconds // 300 * 300, unit="s", utc=True))
    assert stored["window_start"].tolist() == list(expected.groups)
    np.testing.assert_allclose(stored["cpu_cores"], expected["cpu"].mean(), rtol=1e-4)
    np.testing.assert_allclose(stored["memory_bytes"], expected["memory"].max(), rtol=1e-6)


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


def test_rows_are_ranked_by_saving_and_shards_do_not_matter(run_on, autopilot):
    parts = [
        usage(workload=f"w{n}", namespace=f"n{n % 2}", container=container, cpu_request_cores=float(n))
        for n in (2, 9, 4)
        for container in ("app", "proxy")
    ]
    whole = run_on(pd.concat(parts)).plan["containers"]
    assert [row["workload"] for row in whole] == ["w9", "w9", "w4", "w4", "w2", "w2"]

    autopilot.configure(samples_per_shard=1)
    assert run_on(pd.concat(parts)).plan["containers"] == whole
    assert sorted(autopilot.table("extractions")["n_shards"]) == [1, 3]


def test_names_stay_text_in_every_format(run_on, autopilot):
    name = "=1|[red]<b>*'x"
    assert run_on(usage(workload=name)).row()["workload"] == name
    assert name in autopilot("show").out
    assert next(csv.DictReader(io.StringIO(autopilot("show", "-o", "csv").out)))["workload"] == f"'{name}"
    assert r"=1\|\[red\]\<b\>\*'x" in autopilot("show", "-o", "markdown").out
    assert "There is no plan" in autopilot("show", "x' OR '1'='1").err
