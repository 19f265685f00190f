"""`autopilot hpa`, where it needs no cluster."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from autopilot.backtest import loads
from autopilot.model.config import Config
from tests.support import manifests
from tests.support.product import invoke


@pytest.mark.parametrize("profile", [[], ["--classic"]])
@pytest.mark.parametrize(("request_cores", "count"), [("1.4", "4"), ("1500m", "3")])
def test_the_classic_worked_examples(profile, request_cores, count):
    result = invoke(
        "hpa", "replicas", "--request", request_cores, "--target", 80, "--usage", "1.1,1.4,1.3", *profile
    )
    assert (result.exit_code, result.out) == (0, f"{count}\n")


@pytest.mark.parametrize(
    ("arguments", "v2", "classic"),
    [
        (f"--request 1 --target 50% --usage {','.join(['559m'] * 10)}", 10, 12),
        ("--request 1 --target 50 --usage 2,2", 4, 8),
        ("--request 1 --target 50 --usage 2,2 --max 3", 3, 3),
        ("--request 1 --target 50 --usage 0.1,0.1,missing", 3, 1),
        ("--request 1Gi --target 50 --usage 900Mi,900Mi", 4, 4),
        ("--target 10 --usage 25,25,25,25", 8, 10),
    ],
)
def test_where_the_profiles_differ_and_agree(arguments, v2, classic):
    found = [int(invoke("hpa", "replicas", *arguments.split(), *flag).out) for flag in ([], ["--classic"])]
    assert found == [v2, classic]


@pytest.mark.parametrize(
    "arguments",
    [
        "--request 0 --target 80 --usage 1",
        "--request 1 --target 0.8 --usage 1",
        "--request 1 --target 80 --usage 1,,x",
    ],
)
def test_bad_numbers_are_refused(arguments):
    assert invoke("hpa", "replicas", *arguments.split()).exit_code == 2


def test_a_file_of_manifests_is_explained(tmp_path):
    kinds = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DeploymentConfig"]
    targets = [manifests.workload("shop", kind.lower(), kind) for kind in kinds]
    bare = manifests.workload("shop", "bare", containers=[manifests.container(cpu=None)])
    gone = manifests.workload("shop", "gone")
    hpas = [manifests.hpa(target, [manifests.utilisation(50)], 3) for target in [*targets, bare, gone]]
    (file := tmp_path / "all.yaml").write_text(yaml.safe_dump_all([*targets, bare, *hpas]))

    found = json.loads(invoke("hpa", "explain", "--file", file, "--usage", "0.9,0.9", "-o", "json").out)[
        "hpas"
    ]
    reasons = [[condition["reason"] for condition in one["conditions"]] for one in found]
    assert reasons[:5] == [["SucceededRescale", "ValidMetricFound", "TooManyReplicas"]] * 5
    assert reasons[5:] == [["SucceededGetScale", "FailedGetResourceMetric"], ["FailedGetScale"]]
    assert [bool(one["problems"]) for one in found] == [False] * 5 + [True] * 2
    assert (
        "Problem: The container app has no cpu request"
        in invoke("hpa", "explain", "shop/bare", "--file", file).out
    )


def daily_job(name, days=7):
    """Quiet, but for a job that starts at 09:20 each day."""
    minute = np.arange(days * 1440)
    load = np.where((minute % 1440 >= 560) & (minute % 1440 < 680), 100, 30) * np.random.default_rng(
        0
    ).normal(1, 0.02, len(minute))
    return pd.DataFrame(
        {"timestamp": pd.to_datetime(minute + 20_000 * 1440, unit="m"), "workload": name, "load": load}
    )


def test_the_floor_rises_ahead_of_a_jump_at_equal_replica_hours(tmp_path):
    pd.concat([daily_job("shop"), daily_job("short", days=2)]).to_csv(tmp_path / "loads.csv", sep=";")
    result = invoke("hpa", "backtest", tmp_path / "loads.csv", "--output", "json")
    (row,) = json.loads(result.out)["series"]
    assert row["replica_hours"] == pytest.approx(row["hpa_replica_hours"], rel=0.03)
    assert (row["overloaded_minutes"], row["hpa_overloaded_minutes"] >= 9) == (0, True)
    assert "short is left out" in result.err


def test_the_floors_never_look_ahead():
    load, cut = daily_job("shop")["load"].to_numpy() / 5, 5 * 1440 + 530
    whole = loads.hourly_floors(17, np.where(np.arange(len(load)) < cut, load, 9 * load), Config())
    np.testing.assert_array_equal(whole[:cut], loads.hourly_floors(17, load[:cut], Config()))
    next_step = cut + (-cut - 17) % 60
    assert (whole[cut:next_step] == whole[cut - 1]).all()


def test_the_goals_on_real_load(traces):
    found = json.loads(invoke("hpa", "backtest", traces / "loads.parquet", "--output", "json").out)
    assert found["overloaded_minutes_vs_hpa"] <= 0.25
    assert found["unserved_load_vs_hpa"] <= 0.6
    assert all(
        row["replica_hours"] == pytest.approx(row["hpa_replica_hours"], rel=0.01) for row in found["series"]
    )
