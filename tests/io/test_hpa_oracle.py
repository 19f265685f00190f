"""The model of the HPA against the real kube-controller-manager, on generated cases."""

import os
import random
import re
import time
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from autopilot.horizontal import manifests as hpa_manifests
from autopilot.horizontal.arithmetic import V2
from autopilot.horizontal.controller import Controller, Pod
from tests.support import manifests, metrics_api
from tests.support.processes import wait_for

N_CASES = 100
SEED = int(os.environ.get("ORACLE_SEED", 0))
# As tests/support/kubernetes.py starts the controller.
PROFILE = replace(V2, down_window_seconds=0)
MIB = 2**20


def generated_metric(rng, name):
    amount = {"type": "AverageValue", "averageValue": f"{rng.randint(2, 9) * 100}m"}
    total = rng.choice([amount, {"type": "Value", "value": "3"}])
    service = {"apiVersion": "v1", "kind": "Service", "name": name}
    return rng.choice(
        [
            *[manifests.utilisation(rng.choice([30, 50, 80, 120]))] * 4,
            manifests.utilisation(rng.choice([50, 70]), "memory"),
            manifests.utilisation(60, container=rng.choice(["app", "proxy"])),
            {"type": "Resource", "resource": {"name": "cpu", "target": amount}},
            {"type": "Pods", "pods": {"metric": {"name": "sessions"}, "target": amount}},
            {
                "type": "Object",
                "object": {"metric": {"name": "hits"}, "describedObject": service, "target": total},
            },
            {
                "type": "External",
                "external": {
                    "metric": {"name": "queue", "selector": {"matchLabels": {"app": name}}},
                    "target": total,
                },
            },
        ]
    )


def generated_rules(rng):
    """Periods and windows outlast the test, so what happens does not depend on the clock."""
    policies = [
        {"type": "Pods", "value": rng.randint(1, 6), "periodSeconds": 600},
        {"type": "Percent", "value": rng.choice([10, 35, 50, 100]), "periodSeconds": 900},
    ]
    return {
        "policies": rng.sample(policies, rng.randint(1, 2)),
        "selectPolicy": rng.choice(["Max", "Max", "Min", "Min", "Disabled"]),
        "stabilizationWindowSeconds": rng.choice([0, 0, 0, 600]),
    }


def generated_case(rng, namespace, name):
    names = rng.choice([("app",), ("app", "proxy")])
    sizes = {c: (rng.choice([0.1, 0.25, 0.5, 1]), rng.choice([64, 256]) * MIB) for c in names}
    requests = {
        (c, key): amount for c in names for key, amount in zip(("cpu", "memory"), sizes[c], strict=True)
    }
    if rng.random() < 0.08:
        del requests[names[-1], "cpu"]
    busy, pods = rng.choice([0.15, 0.3, 0.45, 0.5, 0.55, 0.8, 1.2, 2.5]), {}
    for index in range(rng.randint(1, 7)):
        usage = {("", "sessions"): round(busy * rng.uniform(0.8, 1.2), 3)}
        for c, (cores, memory) in sizes.items():
            usage[c, "cpu"] = round(cores * busy * rng.uniform(0.8, 1.2), 3)
            usage[c, "memory"] = int(memory * rng.uniform(0.3, 0.9))
        state = rng.choice(["ready"] * 9 + ["pending", "starting", "unready", "ignored"])
        pods[f"{name}-{index}"] = Pod(
            containers=names, requests=requests, usage=usage if rng.random() > 0.12 else {}, state=state
        )

    current = max(len(pods) + rng.choice([0, 0, 0, 0, -1, 1]), 0)
    # No StatefulSet controller runs, so the pods stay as they are whatever the HPA decides.
    target = manifests.workload(namespace, name, "StatefulSet", replicas=current)
    behavior = {"behavior": {"scaleUp": generated_rules(rng), "scaleDown": generated_rules(rng)}}
    low = rng.choice([1, 1, 1, 2, 3])
    hpa = manifests.hpa(
        target,
        [generated_metric(rng, name) for _ in range(rng.choice([1, 1, 2, 3]))],
        max_replicas=low + rng.choice([3, 10, 40]),
        minReplicas=low,
        **(behavior if rng.random() < 0.5 else {}),
    )
    totals = {
        metric: round(busy * rng.uniform(3, 9), 3) for metric in ("hits", "queue") if rng.random() > 0.15
    }
    return SimpleNamespace(name=name, current=current, pods=pods, totals=totals, target=target, hpa=hpa)


def create_pod(cluster, namespace, app, name, pod):
    containers = [
        manifests.container(
            c, *(str(pod.requests[c, key]) if (c, key) in pod.requests else None for key in ("cpu", "memory"))
        )
        for c in pod.containers
    ]
    body = manifests.manifest("v1", "Pod", namespace, name, spec={"containers": containers})
    body["metadata"]["labels"] = {"app": app}
    cluster.create(body)
    if pod.state == "ignored":
        cluster.merge(body, {"status": {"phase": "Failed"}}, "/status")
    elif pod.state != "pending":
        cluster.mark_running(body, ready=pod.state == "ready", age=timedelta(hours=pod.state != "starting"))
    if pod.state == "unready":
        cluster.merge(body, {"status": {"startTime": "2020-01-01T00:00:00Z"}}, "/status")


def modelled(case):
    """Each rescale in turn, up to the fourth, and the conditions once it has settled."""
    controller = Controller(hpa_manifests.read(case.hpa), PROFILE, just_started=True)
    counts = [case.current]
    for second in range(5):
        status = controller.sync(counts[-1], list(case.pods.values()), case.totals, now_seconds=second)
        if status.replicas == counts[-1]:
            return counts[1:], {c.type: (str(c.status), c.reason) for c in status.conditions}
        counts.append(status.replicas)
    return counts[1:5], {}


@pytest.mark.slow
def test_the_model_agrees_with_the_real_controller(cluster, namespace):
    rng = random.Random(SEED)
    cases = [generated_case(rng, namespace, f"case{number}") for number in range(N_CASES)]
    expected = {case.name: modelled(case) for case in cases}
    assert sum(bool(counts) for counts, _ in expected.values()) > N_CASES / 3
    assert (
        len(Counter(reason for _, conditions in expected.values() for _, reason in conditions.values())) >= 12
    )

    def observed():
        rescales = {case.name: [] for case in cases}
        for event in sorted(
            cluster.api.list_all(f"/api/v1/namespaces/{namespace}/events"),
            key=lambda e: e["metadata"]["name"],
        ):
            if event["reason"] == "SuccessfulRescale":
                rescales[event["involvedObject"]["name"]].append(
                    int(re.search(r"\d+", event["message"]).group())
                )
        found = {}
        for hpa in cluster.api.list_all(cluster.path(cases[0].hpa, named=False)):
            name = hpa["metadata"]["name"]
            conditions = {c["type"]: (c["status"], c["reason"]) for c in hpa["status"].get("conditions", [])}
            found[name] = rescales[name][:4], {kind: conditions.get(kind) for kind in expected[name][1]}
        return found

    with metrics_api.serving(cluster) as served:
        for case in cases:
            served.pods[case.name], served.totals[case.name] = case.pods, case.totals
            cluster.create(case.target)
            n_running = sum(pod.state != "ignored" for pod in case.pods.values())
            cluster.merge(case.target, {"status": {"replicas": n_running}}, "/status")
            for name, pod in case.pods.items():
                create_pod(cluster, namespace, case.name, name, pod)
        time.sleep(2)  # for the controller's cache of pods to catch up
        try:
            for case in cases:
                cluster.create(case.hpa)
            try:
                wait_for(lambda: observed() == expected, "the controller to settle", seconds=45)
            finally:
                time.sleep(3)  # for any rescale that the model does not expect
                assert observed() == expected
        finally:
            cluster.api.send("DELETE", cluster.path(cases[0].hpa, named=False))
