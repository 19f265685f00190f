"""backtest, explain and tune, through the command line."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from autopilot.backtest import tuning
from autopilot.model.config import Config
from autopilot.pipeline import backtest
from autopilot.vertical import catalog
from tests.support import fleets
from tests.support.cases import DAY, GIB
from tests.support.processes import ROOT

SIZES = ["cpu_request_cores", "memory_request_bytes", "memory_limit_bytes"]


@pytest.fixture
def usage(tmp_path):
    return fleets.write(tmp_path / "usage.parquet", fleets.varied())


def report(autopilot, *arguments):
    result = autopilot("backtest", *arguments, "--output", "json")
    assert result.exit_code == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("pace", ["steady", "hourly"])
def test_cutting_the_trace_leaves_the_earlier_rows(autopilot, tmp_path, pace):
    rows, cut = fleets.varied(), fleets.START + pd.Timedelta("5 days 07:25:00")
    # What follows the cut would show in anything that looked ahead: new levels, and a new workload.
    rows.loc[rows["timestamp"] >= cut, ["cpu_cores", "memory_bytes"]] *= 3
    rows = rows[(rows["workload"] != "w03") | (rows["timestamp"] > cut)]

    def schedule(rows):
        file = fleets.write(tmp_path / "usage.parquet", rows)
        report(autopilot, file, "--pace", pace, "--schedule", tmp_path / "schedule.parquet")
        return pd.read_parquet(tmp_path / "schedule.parquet").query(
            "timestamp <= @cut", local_dict={"cut": cut}
        )

    whole = schedule(rows)
    assert whole["timestamp"].max() > fleets.START + pd.Timedelta(days=3)
    pd.testing.assert_frame_equal(whole, schedule(rows[rows["timestamp"] < cut]))


def test_figures_worked_out_by_hand(autopilot, tmp_path):
    rows = fleets.varied(n_workloads=1, days=5).assign(cpu_cores=1.0, memory_bytes=float(GIB))
    rows.loc[4 * DAY + 100, ["cpu_cores", "memory_bytes"]] = 5.0, 5.0 * GIB
    rows = pd.concat([rows.assign(pod="a"), rows.assign(pod="b")])
    rows[SIZES] = 3.0, 2.0 * GIB, 4.0 * GIB
    found = report(autopilot, fleets.write(tmp_path / "usage.parquet", rows))
    used = 2 * DAY + 4
    assert (found["containers"], found["container_days"]) == (1, 2)
    expected = {
        "memory_slack": (2 * DAY - 1) / used,
        "cpu_slack": 2 * (2 * DAY - 1) / used,
        "cpu_unmet_pct": 100 * 2 / used,
        "kill_days_pct": 50,
        "oom_free_days_pct": 50,
        "changes_per_day": 0,
        "footprint_cores": 6,
        "footprint_bytes": 4 * GIB,
        "relative_slack": 0.5,
        "absolute_slack_bytes": (4 - used / DAY) * GIB,
        "monthly_cost": (6 * 0.03 + 4 * 0.004) * 730,
    }
    assert {key: found["policies"]["current"][key] for key in expected} == pytest.approx(expected)
    assert found["worst"][0]["kill_days"] == 1


def test_a_recorded_kill_counts_against_the_limit_that_made_it(autopilot, tmp_path):
    rows = fleets.varied(n_workloads=1, days=5).assign(memory_bytes=0.9 * GIB, oom_kills=0.0)
    rows.loc[4 * DAY + 100, "oom_kills"] = 1
    rows[SIZES] = 1.0, GIB, GIB
    found = report(autopilot, fleets.write(tmp_path / "usage.parquet", rows))["policies"]
    assert (found["current"]["oom_free_days_pct"], found["auto"]["oom_free_days_pct"]) == (50, 100)


def test_guaranteed_pods_keep_the_request_at_the_limit(autopilot, usage, tmp_path):
    found = report(autopilot, usage, "--qos", "guaranteed", "--schedule", tmp_path / "schedule.parquet")
    schedule = pd.read_parquet(tmp_path / "schedule.parquet")
    assert schedule["memory_request_bytes"].equals(schedule["memory_limit_bytes"])
    assert (
        found["policies"]["auto"]["memory_slack"]
        > report(autopilot, usage)["policies"]["auto"]["memory_slack"]
    )


def test_the_warehouse_gives_what_its_file_gives(autopilot, usage):
    autopilot.run("--usage", "no-such-file")
    assert "Start with `autopilot run`" in autopilot("backtest").err
    autopilot.run("--usage", usage)
    stored, from_file = report(autopilot, "--qos", "burstable"), report(autopilot, usage)
    assert stored["policies"]["auto"] == pytest.approx(from_file["policies"]["auto"], rel=1e-4)
    assert re.search(
        r"auto +moving-window +vpa +krr",
        autopilot("backtest", "--recommender", "auto", "--recommender", "Moving-Window").out,
    )


def test_sharded_live_runs_give_the_backtests_advice(autopilot, tmp_path):
    autopilot.configure(samples_per_shard=9_000)
    rows = fleets.varied(days=6.5)
    # The youngest takes its size from the fleet model.
    rows = rows[(rows["workload"] != "w05") | (rows["timestamp"] >= fleets.START + pd.Timedelta(days=6.25))]
    usage = fleets.write(tmp_path / "usage.parquet", rows)
    autopilot.run("--usage", usage)
    live = autopilot.table("recommendations", "workload")
    assert live["shard"].nunique() == 3
    assert "fleet model" in live.loc[5, "cpu_model"]

    bench, _ = backtest.prepare(backtest.from_file(Config(), usage), Config(), "burstable")
    replayed = catalog.create("auto").replay(bench.trace.history)[:, -1]
    np.testing.assert_allclose(live[["cpu_advice_cores", "memory_advice_bytes"]], replayed, rtol=1e-5)

    autopilot.run("--usage", usage)
    assert set(autopilot.table("recommendations")["fleet_model"]) == {
        autopilot.table("models")["model_id"].item()
    }


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--recommender", "magic"], "Use one of auto, ensemble"),
        (["--schedule", "/no/such/folder/out.parquet"], "Cannot write the schedule"),
        (["--schedule", "{usage}"], "would overwrite"),
        (["-n", "other"], "no rows in other"),
    ],
)
def test_bad_input_is_named(autopilot, usage, arguments, says):
    result = autopilot("backtest", usage, *(argument.format(usage=usage) for argument in arguments))
    assert (result.exit_code, says in result.err) == (2, True)


def test_a_short_history_is_refused(autopilot, tmp_path):
    result = autopilot("backtest", fleets.write(tmp_path / "usage.parquet", fleets.varied(days=3)))
    assert (result.exit_code, "too little history" in result.err) == (2, True)


def test_explain_names_the_winner_and_its_rivals(autopilot, usage):
    row = autopilot.run("--usage", usage).row("w01")
    printed = autopilot("explain", "default/w01").out
    for text in (
        row["cpu_model"],
        "Time above this model",
        "Fleet model",
        "Moving window",
        "auto/1, fleet model 2026",
    ):
        assert text in printed
    (found,) = json.loads(autopilot("explain", "w01", "-o", "json").out)["containers"]
    assert found["cpu_window_cost"] > found["cpu_ensemble_cost"] > 0
    assert "Did you mean default/w01" in autopilot("explain", "defualt/w01").err


def test_the_documented_plugin_gets_the_guardrails_and_the_backtest(autopilot, usage, tmp_path, monkeypatch):
    example = (ROOT / "docs/writing-a-recommender.md").read_text().split("```python\n")[1].split("```")[0]
    assert len(example.splitlines()) < 40
    (tmp_path / "daily_peak.py").write_text(
        example + "\nclass Broken(DailyPeak):\n    def fit(self, _): 1 / 0\n"
    )
    (package := tmp_path / "daily_peak-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: daily-peak\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[autopilot.recommenders]\ndaily-peak = daily_peak:DailyPeak\nbroken = daily_peak:Broken\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    sys.modules.pop("daily_peak", None)
    __import__("daily_peak").test_it_conforms()

    autopilot.configure(recommender="daily-peak", defaults={"max_cpu": "100m"})
    row = autopilot.run("--usage", usage).row("w00")
    assert (row["method"], row["planned"]["cpu_request_cores"]) == ("daily-peak/1", 0.1)
    policies = report(autopilot, usage)["policies"]
    assert policies["daily-peak"]["cpu_unmet_pct"] < policies["krr"]["cpu_unmet_pct"]
    assert "Broken failed: ZeroDivisionError" in autopilot("backtest", usage, "--recommender", "broken").err


@pytest.fixture
def tunable(autopilot, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(n_workloads=20, days=13))
    autopilot.configure(**fleets.WASTEFUL)

    def costs_of_a_new_run():
        autopilot.run("--usage", usage)
        return json.loads(autopilot("explain", "w00", "-o", "json").out)["containers"][0]["costs"]

    return costs_of_a_new_run


def test_a_tuning_needs_a_yes_and_can_be_undone(autopilot, tunable):
    configured = tunable()
    assert autopilot("tune", stdin="n\n").exit_code == 1
    assert tunable() == configured
    assert "is in force" in autopilot("tune", "--yes").out
    tuned = tunable()
    assert tuned != configured

    autopilot.configure(recommender="ensemble", costs={"change": 9})
    assert tunable()["change"] == 9
    autopilot.configure(**fleets.WASTEFUL)
    assert tunable() == tuned
    autopilot("tune", "--undo", "--yes")
    assert tunable() == configured


def test_a_challenger_that_fails_on_the_later_days_is_not_offered(autopilot, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "N_CHALLENGERS", 8)
    rows = fleets.varied(n_workloads=20, days=13)
    # From day 10 the load soars, which a leaner size meets worse.
    late = rows["timestamp"] >= fleets.START + pd.Timedelta(days=10)
    rows.loc[late, "cpu_cores"] *= np.exp((rows.loc[late, "timestamp"] - fleets.START).dt.days - 9)
    autopilot.configure(**fleets.WASTEFUL)
    autopilot.run("--usage", fleets.write(tmp_path / "usage.parquet", rows))
    result = autopilot("tune", "--yes")
    assert "It did not win on the last 3" in " ".join(result.out.split())
    assert autopilot.table("approvals").empty


def test_the_figures_agree_with_an_independent_scorer_and_meet_the_goals(autopilot, traces, tmp_path):
    trace, schedule = traces / "borg.parquet", tmp_path / "schedule.parquet"
    ours = report(autopilot, trace, "--schedule", schedule)
    command = [sys.executable, traces.parent / "yardstick.py", trace, schedule, "--json"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    del theirs["krr"]["changes_per_day"], theirs["krr"]["busiest_changes"]
    for name, other in (("auto", "schedule"), ("auto", "ratios"), ("vpa", "vpa"), ("krr", "krr")):
        assert {key: ours["policies"][name][key] for key in theirs[other]} == pytest.approx(
            theirs[other], rel=0.02
        )
    goals = {
        "memory_slack_vs_default": 0.35,
        "kill_days_vs_default": 0.5,
        "cpu_slack_vs_krr": 1.1,
        "cpu_unmet_vs_krr": 1,
    }
    assert [name for name, goal in goals.items() if theirs["ratios"][name] > goal] == []


@pytest.mark.parametrize("name", ["borg", "vms-august"])
def test_a_fleet_of_five_does_no_worse_than_the_moving_window(traces, tmp_path, name):
    """By the cost that both try to lower, over several fleets, since one spike decides any single one."""
    rows = pd.read_parquet(
        traces / f"{name}.parquet", columns=["timestamp", "workload", "cpu_cores", "memory_bytes"]
    )
    rows = rows[rows["timestamp"] < rows["timestamp"].min() + pd.Timedelta(days=10)]
    longest = rows["workload"].value_counts().sort_index().nlargest(20).index
    ratios = []
    for five in np.split(longest.to_numpy(), 4):
        usage = fleets.write(tmp_path / "usage.parquet", rows[rows["workload"].isin(five)])
        bench, _ = backtest.prepare(backtest.from_file(Config(), usage), Config(), "burstable")

        def cost(recommender, history=bench.trace.history):
            advice = np.repeat(catalog.create(recommender).replay(history)[:, 72:-1], 12, axis=1)
            excess = np.stack([series.level[:, 72 * 12 :] for series in history.demand], axis=2) - advice
            return np.nansum(np.maximum(excess * Config().costs.overrun_ratios, -excess), axis=(0, 1))

        ratios.append([cost(recommender) / cost("moving-window") for recommender in ("fleet", "auto")])
    assert (np.mean(ratios, axis=0) <= 1).all()
