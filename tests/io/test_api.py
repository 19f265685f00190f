"""The Python API gives a notebook what the command line prints."""

import io
import json
from datetime import UTC, datetime

import pandas as pd
import pytest

from autopilot import api
from autopilot.sources import synthetic

QUICK = {"recommender": "moving-window"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "usage.parquet"
    synthetic.write(path, datetime(2026, 6, 1, tzinfo=UTC))
    return path


@pytest.fixture
def usage(file):
    return pd.read_parquet(file)


def test_a_run_on_a_dataframe_equals_the_commands_and_stores_nothing(autopilot, file, usage, monkeypatch):
    monkeypatch.setenv("HOME", str(home := autopilot.folder / "home"))
    # As a notebook would leave it.
    usage = usage.astype({"workload": "category"}).set_index("timestamp").tz_convert("Asia/Tokyo")
    found = api.run(usage.sample(frac=1, random_state=0), config=QUICK)

    autopilot.configure(**QUICK)
    printed = pd.read_csv(io.StringIO(autopilot("run", "--usage", file, "-o", "csv").out))
    compared = ["workload", "verdict", "reasons", *printed.filter(regex="_cores|_bytes|_saving")]
    pd.testing.assert_frame_equal(found.containers[compared], printed[compared], check_dtype=False)
    assert "frontend" in set(found.workloads["workload"])
    assert not home.exists()


def test_a_named_warehouse_keeps_the_plan_for_the_commands_and_the_backtest(autopilot, file, usage):
    options = {"config": QUICK, "warehouse": autopilot.location, "namespaces": "shop"}
    found = api.run(usage, **options)
    assert autopilot("show", "-o", "json").plan_id == found.plan_id
    assert set(found.containers["namespace"]) == {"shop"}

    autopilot.configure(**QUICK)
    printed = json.loads(autopilot("backtest", file, "-n", "shop", "-o", "json").out)["policies"]
    for result in api.backtest(usage, **options), api.backtest(qos="burstable", **options):
        for policy in ("moving-window", "krr"):
            expected = printed[policy]["memory_slack"]
            assert result.figures.loc[policy, "memory_slack"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda usage: api.run(usage.drop(columns="cpu_cores")), "^The DataFrame .*cpu_cores"),
        (lambda usage: api.run(usage.assign(cpu_cores=[1, "x", 2])), "^The DataFrame cannot .*cpu_cores"),
        (lambda usage: api.backtest(usage.assign(cpu_cores=[1, -1, 2])), "^The DataFrame, row 2"),
        (lambda usage: api.backtest(usage, pace="fast"), "pace must be one of 'steady', 'hourly'"),
        (lambda usage: api.run(usage, config={"histroy_days": 3}), "history_days"),
        (lambda usage: api.run(usage.to_dict()), "DataFrame or a path, not dict"),
    ],
)
def test_bad_input_names_its_cause(usage, call, cause):
    with pytest.raises(api.InputError, match=cause):
        call(usage.head(3))
