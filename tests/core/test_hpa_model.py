"""The HPA's model over time, and its manifests. tests/io/test_hpa_oracle.py has the real controller."""

import json
from dataclasses import replace

import numpy as np
import pytest

from autopilot.horizontal import manifests
from autopilot.horizontal.arithmetic import CLASSIC, V2
from autopilot.horizontal.controller import Controller, Pod
from autopilot.horizontal.simulation import simulate
from autopilot.model.errors import InputError
from autopilot.model.hpa import DEFAULT_DOWN, DEFAULT_UP, Hpa, Metric, RatePolicy, Rules

HPA = Hpa(max_replicas=100, metrics=(Metric("Resource", "cpu", "Utilization", 50),))


def pods(n, cores, state="ready"):
    usage = {("app", "cpu"): cores}
    return [Pod(containers=("app",), requests={("app", "cpu"): 1}, usage=usage, state=state)] * n


def counts(hpa, profile, start, loads):
    """`loads` gives the total load at each of some seconds."""
    controller, found = Controller(hpa, profile), [start]
    for seconds, load in loads.items():
        found.append(
            controller.sync(found[-1], pods(found[-1], load / found[-1]), now_seconds=seconds).replicas
        )
    return found[1:]


def test_the_classic_hpa_cools_down_for_three_minutes_up_and_five_down():
    loads = {0: 4, 150: 8, 180: 8, 450: 0.9, 480: 0.9}
    assert counts(HPA, CLASSIC, 2, loads) == [8, 8, 16, 16, 2]


def test_the_classic_hpa_scales_on_memory_and_on_an_absolute_target():
    pod = Pod(
        containers=("app",),
        requests={("app", "memory"): 100},
        usage={("app", "memory"): 90, ("", "hits"): 25},
    )
    for metric, count in (
        (Metric("Resource", "memory", "Utilization", 50), 4),
        (Metric("Pods", "hits", "AverageValue", 10), 5),
    ):
        assert Controller(replace(HPA, metrics=(metric,)), CLASSIC).sync(2, [pod] * 2).replicas == count


def test_a_shrink_waits_out_the_window_and_growth_doubles():
    assert counts(HPA, V2, 2, {0: 5, 15: 5, 30: 5, 45: 1, 315: 1, 330: 1}) == [4, 8, 10, 10, 10, 2]


def test_a_policy_allows_its_step_once_in_each_period():
    slow = Rules((RatePolicy(False, 2, 60), RatePolicy(True, 10, 60)), window_seconds=0)
    hpa = replace(HPA, behavior=(DEFAULT_UP, slow))
    assert counts(hpa, V2, 40, {0: 1, 30: 1, 60: 1, 120: 1}) == [36, 36, 32, 28]
    assert counts(replace(HPA, behavior=(DEFAULT_UP, DEFAULT_DOWN)), V2, 2, {0: 4}) == [6]
    assert counts(replace(HPA, behavior=(replace(DEFAULT_UP, tolerance=0.01), slow)), V2, 10, {0: 5.2}) == [
        11
    ]


@pytest.mark.parametrize("profile", [V2, CLASSIC])
def test_the_compiled_replay_equals_the_controller(profile):
    hpa = replace(HPA, min_replicas=2, max_replicas=30)
    load = np.repeat(np.random.default_rng(0).integers(1, 20, 40), 6).astype(float)
    replay = simulate(load, hpa, 50, profile=profile)
    controller = Controller(hpa, profile)
    for minute in range(1, len(load)):
        count = replay.replicas[minute - 1]
        for seconds in range(0, 60, 30 if profile.is_classic else 60):
            n_ready = min(replay.ready[minute - 1], count)
            running = pods(1, load[minute - 1]) + pods(n_ready - 1, 0) + pods(count - n_ready, 0, "pending")
            count = controller.sync(count, running, now_seconds=60 * minute + seconds).replicas
        assert count == replay.replicas[minute]
    assert len(set(replay.replicas)) > 5
    assert (
        replay.ready[2:]
        == np.minimum.reduce([replay.replicas[2:], replay.replicas[1:-1], replay.replicas[:-2]])
    ).all()


def hpa_manifest(version, annotations=None, **spec):
    target = {"scaleTargetRef": {"kind": "DeploymentConfig", "name": "shop"}, "maxReplicas": 3}
    metadata = {"name": "shop", "annotations": annotations}
    return {"apiVersion": f"autoscaling/{version}", "metadata": metadata, "spec": target | spec}


def test_every_version_of_a_manifest_means_the_same():
    service = {"kind": "Service", "name": "shop"}
    flat = [
        {"type": "Pods", "pods": {"metricName": "sessions", "targetAverageValue": "1k"}},
        {"type": "Object", "object": {"metricName": "hits", "target": service, "targetValue": "500m"}},
        {"type": "External", "external": {"metricName": "queue", "targetAverageValue": 30}},
        {"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": 60}},
    ]
    nested = [
        {"type": "Pods", "pods": {"metric": {"name": "sessions"}, "target": {"averageValue": "1000"}}},
        {
            "type": "Object",
            "object": {"metric": {"name": "hits"}, "describedObject": service, "target": {"value": 0.5}},
        },
        {"type": "External", "external": {"metric": {"name": "queue"}, "target": {"averageValue": "30"}}},
        {"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 60}}},
    ]
    behavior = {"scaleDown": {"stabilizationWindowSeconds": 60, "tolerance": "50m"}}
    carried = {
        "autoscaling.alpha.kubernetes.io/metrics": json.dumps(flat[:3]),
        "autoscaling.alpha.kubernetes.io/behavior": '{"ScaleDown":{"StabilizationWindowSeconds":60}}',
        "autoscaling.alpha.kubernetes.io/scale-down-tolerance": "0.05",
    }
    today = manifests.read(hpa_manifest("v2", metrics=nested, behavior=behavior))
    assert [(m.target_type, m.target) for m in today.metrics] == [
        ("AverageValue", 1000),
        ("Value", 0.5),
        ("AverageValue", 30),
        ("Utilization", 60),
    ]
    assert today.behavior == (DEFAULT_UP, replace(DEFAULT_DOWN, window_seconds=60, tolerance=0.05))
    assert manifests.read(hpa_manifest("v2beta2", metrics=nested, behavior=behavior)) == today
    assert manifests.read(hpa_manifest("v1", carried, targetCPUUtilizationPercentage=60)) == today
    assert manifests.read(hpa_manifest("v2beta1", metrics=flat)) == replace(today, behavior=None)
    assert manifests.read(hpa_manifest("v1")).metrics[0].target == 80


@pytest.mark.parametrize(
    ("manifest", "says"),
    [
        (hpa_manifest("v3"), "apiVersion must be"),
        (hpa_manifest("v2", minReplicas=9), "between 0 and maxReplicas"),
        (hpa_manifest("v2", metrics=[{"type": "Resource", "resource": {"name": "cpu"}}]), "needs a target"),
        (
            hpa_manifest(
                "v2", metrics=[{"type": "Pods", "pods": {"metricName": "a", "targetAverageUtilization": 5}}]
            ),
            "absolute",
        ),
        (hpa_manifest("v2", scaleTargetRef={}), "has no 'kind'"),
    ],
)
def test_a_bad_manifest_is_named(manifest, says):
    with pytest.raises(InputError, match=says):
        manifests.read(manifest)
