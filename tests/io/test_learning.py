"""The daily fit, and the hourly advice that rests on it."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from autopilot.forecast import forecaster
from autopilot.model import config as configuration
from autopilot.model.config import Config
from autopilot.pipeline import backtest, learn, run
from autopilot.pipeline.context import Context
from autopilot.vertical import catalog
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support import fleets
from tests.support.manifests import workload
from tests.support.prometheus import History

HOURLY = ["cpu_hourly_cores", "memory_hourly_bytes"]


def at_the_hourly_pace(*workloads):
    return [{"match": {"workload": name}, "pace": "hourly"} for name in workloads]


def test_hourly_advice_is_the_backtests_and_rises_before_a_daily_peak(autopilot, tmp_path):
    rows = fleets.varied(days=6.5)
    # Every workload has its rush from noon, and the file ends just before one.
    rows.loc[rows["timestamp"].dt.hour.isin([12, 13]), "cpu_cores"] *= 5
    usage = fleets.write(tmp_path / "usage.parquet", rows)
    hourly = [1, 2, 10]
    autopilot.configure(rules=at_the_hourly_pace("w01", "w02", "w10"), samples_per_shard=13_000)
    assert autopilot.run("--usage", usage).exit_code == 0
    live = autopilot.table("recommendations", "workload")
    assert live.loc[hourly, "shard"].nunique() == 2
    assert live.drop(hourly)[HOURLY].isna().all(axis=None)

    bench, _ = backtest.prepare(backtest.from_file(Config(), usage), Config(), "burstable")
    replayed = catalog.create("auto", pace="hourly").replay(bench.trace.history)[hourly]
    np.testing.assert_allclose(live.loc[hourly, HOURLY], replayed[:, -1], rtol=1e-5)
    # The rush is five times the load. Twice the advice of two hours ago cannot come from noise.
    assert (live.loc[hourly, "cpu_hourly_cores"] > 2 * replayed[:, -3, 0]).all()


@pytest.mark.parametrize(
    ("configured", "n_models"),
    [({}, 1), ({"recommender": "moving-window", "defaults": {"pace": "hourly"}}, 0)],
    ids=["steady fleet", "recommender with no pace"],
)
def test_nothing_hourly_is_worked_out_where_it_has_no_use(autopilot, tmp_path, configured, n_models):
    autopilot.configure(**configured)
    autopilot.run("--usage", fleets.write(tmp_path / "usage.parquet", fleets.varied(2, days=3)))
    advised = autopilot.table("recommendations")
    assert advised["cpu_advice_cores"].notna().sum() == 2
    assert advised[HOURLY].isna().all(axis=None)
    assert len(autopilot.table("models")) == n_models


def test_a_failed_fit_is_a_warning_and_is_tried_again(autopilot, tmp_path, monkeypatch):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(2, days=3))
    autopilot.configure(rules=at_the_hourly_pace("w00"))
    fit = forecaster.fit

    def fails_for_a_day_ahead(features, goal, step):
        if goal.horizon_hours == 24:
            raise MemoryError("no room for the trees")
        return fit(features, goal, step)

    with monkeypatch.context() as patch:
        patch.setattr(forecaster, "fit", fails_for_a_day_ahead)
        result = autopilot.run("--usage", usage)
    assert result.exit_code == 0
    (warning,) = [text for text in result.plan["warnings"] if "could not be fitted" in text]
    assert "MemoryError: no room for the trees" in warning
    assert result.row("w01")["recommended"]["cpu_request_cores"] > 0
    # The hourly model does not share the steady one's fate.
    assert len(autopilot.table("models")) == 1

    assert not [text for text in autopilot.run("--usage", usage).plan["warnings"] if "fitted" in text]
    assert len(autopilot.table("models")) == 2


def test_a_cluster_whose_fit_fails_keeps_yesterdays_model_and_stops_no_other(
    cluster, namespace, serve, autopilot, monkeypatch
):
    cluster.create(workload(namespace, "cart"))
    history = History(days=4, scrape_seconds=120)
    history.workload(namespace, "cart", n=1)
    url, now = serve(history), datetime.now(UTC)
    reach = {"kubeconfig": str(cluster.kubeconfig("reader")), "prometheus": {"url": url}}
    autopilot.configure(
        namespaces=[namespace],
        history_days=8,
        clusters=[{"name": name, **reach} for name in ("east", "west")],
    )
    context = Context(
        configuration.load(autopilot.config_file), DeltaWarehouse(autopilot.location, create=True)
    )

    def plan_at(moment):
        plan = run.run(context, moment)
        advised = context.warehouse.read("recommendations", ["cluster"], run_id=plan.id)
        return plan, advised["fleet_model"].tolist()

    _, (east_before, west_before) = plan_at(now - timedelta(days=1))
    failures, fit = [ValueError("singular")], forecaster.fit

    def fails_once(*arguments):
        if failures:
            raise failures.pop()
        return fit(*arguments)

    monkeypatch.setattr(forecaster, "fit", fails_once)
    plan, (east, west) = plan_at(now)
    assert east == east_before != ""
    assert west > west_before
    assert list(plan.warnings) == [f"east: {learn.FIT_FAILED} ValueError: singular"]
