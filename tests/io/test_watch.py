"""The watch against a real API server and Prometheus. The tests report on pods as the kubelet would."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.errors import ServerError
from tests.support import manifests
from tests.support.processes import wait_for
from tests.support.prometheus import MIB, History

TIGHT = {"limits": {"memory": "256Mi"}, "memory_request": "200Mi"}


def kill(fleet, name):
    fleet.cluster.mark_oom_killed(fleet.pods(name)[0], datetime.now(UTC))


def limit(fleet, name):
    return fleet.resources(name)["limits"]["memory"]


def test_a_kill_is_answered_once_within_the_cap_and_unattended_only_in_mode_auto(fleet):
    """Field cases: runaway OOM raises; a threshold blocks an OOM fix."""
    fleet.add("auto", **TIGHT)
    fleet.add("capped", policy={"max-memory": "300Mi"}, **TIGHT)
    fleet.add("asks", "approve", **TIGHT)
    fleet.add("advised", "recommend", **TIGHT)
    always = {"name": "always", "cron": "* * * * *", "hours": 1}
    fleet.start(guardrails={"min_change_memory": "10Gi"}, waves={"freezes": [always]})
    latest = fleet.plan()
    for name in fleet.bodies:
        kill(fleet, name)

    report = fleet.watch()
    raised = ["615Mi", "300Mi", "256Mi", "256Mi"]
    assert ([limit(fleet, name) for name in fleet.bodies], fleet.changed()) == (raised, [])
    assert "That cap is causing the OOM kills" in fleet.told("failure")
    assert fleet.autopilot("show", "-o", "json").plan_id == latest.id

    # The old pods go on being killed, and the capped ones are killed at the cap.
    fleet.roll_out("capped")
    for _ in range(2):
        for name in fleet.bodies:
            fleet.cluster.mark_oom_killed(fleet.pods(name, "Running")[0], datetime.now(UTC))
        assert fleet.watch().plan_id is None
    assert [limit(fleet, name) for name in fleet.bodies] == raised
    assert len(fleet.autopilot.table("plans")) == 3

    (release,) = [release for release in fleet.open(report.plan_id) if release.needs_a_person]
    fleet.answer(release)
    assert (fleet.advance(release).failure, limit(fleet, "asks")) == ("", "615Mi")


def test_a_kill_is_answered_with_no_history_and_inside_a_cooldown(fleet):
    fleet.add("a", **TIGHT)
    fleet.start()
    kill(fleet, "a")
    fleet.autopilot("stop")
    fleet.watch()
    assert limit(fleet, "a") == "256Mi"
    fleet.autopilot("resume")
    assert "answers kills with 1 change." in fleet.autopilot("watch").out
    assert limit(fleet, "a") == "615Mi"
    fleet.roll_out()
    kill(fleet, "a")
    fleet.watch()
    assert limit(fleet, "a") == "1476Mi", "a kill at the new limit is new evidence, and no cause to go back"


def evict(fleet, name, message):
    at = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    condition = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": at}
    status = {"phase": "Failed", "reason": "Evicted", "message": message, "conditions": [condition]}
    fleet.cluster.merge(fleet.pods(name)[0], {"status": status}, "/status")


def test_an_eviction_for_memory_undoes_a_shrink_or_else_raises_the_request(fleet):
    for name in ("disk", "plain"):
        fleet.add(name, "recommend")
    fleet.add("shrunk")
    fleet.start().apply()
    fleet.roll_out()
    low = "The node was low on resource: {0}. Container app was using 1500Mi, request is 1Gi."
    for name in fleet.bodies:
        fleet.cluster.merge(fleet.bodies[name], {"metadata": {"annotations": {"autopilot/mode": "auto"}}})
        evict(fleet, name, low.format("ephemeral-storage" if name == "disk" else "memory"))
    fleet.watch()
    assert [fleet.resources(name)["requests"]["memory"] for name in fleet.bodies] == ["1Gi", "1800Mi", "1Gi"]
    fleet.watch()
    assert fleet.resources("plain")["requests"]["memory"] == "1800Mi"


def new_pod(fleet, name):
    return wait_for(lambda: fleet.pods(name, "Pending"), "a new pod")[0]


def crash(fleet, name):
    ended = {"exitCode": 1, "reason": "Error", "finishedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
    fleet.cluster.report(
        new_pod(fleet, name),
        restartCount=4,
        ready=False,
        state={"waiting": {"reason": "CrashLoopBackOff"}},
        lastState={"terminated": ended},
    )


def test_crashes_refused_pods_full_nodes_and_stalls_are_rolled_back(fleet, cluster):
    for name in ("crashes", "released", "stalls", "well"):
        fleet.add(name)
    fleet.add("too-large", usage={"cpu": 3})
    fleet.start().apply()
    fleet.roll_out("well")
    crash(fleet, "crashes")
    unschedulable = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "No CPU.",
    }
    cluster.merge(new_pod(fleet, "too-large"), {"status": {"conditions": [unschedulable]}}, "/status")
    crash(fleet, "released")
    time.sleep(1)  # Kubernetes keeps whole seconds
    image = [{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "example.invalid/next"}]
    path = cluster.path(fleet.bodies["released"])
    cluster.api.send("PATCH", path, image, {"fieldManager": "pipeline"}, "application/json-patch+json")

    fleet.watch()
    assert fleet.changed() == ["released", "stalls", "too-large", "well"]
    fleet.watch(minutes_on=16)
    assert fleet.changed() == ["released", "well"], "a later release is the owner's to mend"
    told = fleet.told("rolled_back")
    assert all(
        says in told
        for says in ("crash loop", "no progress for over 15 minutes", "cannot be scheduled: No CPU.")
    )


def test_pods_that_a_quota_refuses_are_rolled_back_without_overwriting_an_edit(fleet, cluster):
    for name in ("edited", "refused"):
        fleet.add(name)
    plan = fleet.start().plan()
    quota = cluster.create(
        manifests.manifest("v1", "ResourceQuota", fleet.namespace, "few", spec={"hard": {"pods": "4"}})
    )
    wait_for(lambda: cluster.get(quota)["status"]["used"], "the quota's status")
    fleet.apply(plan.id)
    cluster.set_resources(fleet.bodies["edited"], {"requests": {"cpu": "7"}})
    wait_for(lambda: "ReplicaFailure" in str(cluster.get(fleet.bodies["refused"])["status"]), "the refusal")
    fleet.watch()
    assert [fleet.resources(name)["requests"]["cpu"] for name in fleet.bodies] == ["7", "1"]
    assert "exceeded quota" in fleet.told("rolled_back")


def test_prometheus_tells_of_new_throttling_and_of_the_owners_own_check(fleet, serve):
    checks = ("fast", "slow", "silent", "was-slow")
    for name in checks:
        fleet.add(name)
    fleet.add("throttled", limits={"cpu": "2", "memory": "2Gi"})
    query = 'latency_seconds{service="$workload"}'
    config = {
        "rules": [{"match": {"workload": name}, "health_promql": query, "health_max": 0.5} for name in checks]
    }
    fleet.start(**config).apply()
    fleet.roll_out()

    # The next 20 minutes, in which all goes wrong after the first 5.
    future = History(days=0.05, scrape_seconds=30, end=time.time() + 1200)
    for name, before, after in (("fast", 0.1, 0.2), ("slow", 0.1, 0.9), ("was-slow", 0.9, 0.9)):
        future.add("latency_seconds", lambda age, b=before, a=after: np.where(age < 900, a, b), service=name)
    labels = {
        "namespace": fleet.namespace,
        "pod": fleet.pods("throttled")[0]["metadata"]["name"],
        "container": "app",
    }
    future.add("container_cpu_cfs_periods_total", 10, counter=True, **labels)
    future.add(
        "container_cpu_cfs_throttled_periods_total", lambda age: 4 * (age < 900), counter=True, **labels
    )
    fleet.url = serve(future)
    fleet.configure(**config)

    fleet.watch()
    assert len(fleet.changed()) == 5
    fleet.watch(minutes_on=16)
    assert fleet.changed() == ["fast", "silent", "was-slow"]
    assert all(says in fleet.told("rolled_back") for says in ("risen to 0.9, past 0.5", "throttled in 40%"))
    assert all(says in fleet.told("failure") for says in ("gives no value", "before the change too"))


@pytest.mark.parametrize(
    ("tool", "label"),
    [("Argo CD", "argocd.argoproj.io/instance"), ("Flux", "kustomize.toolkit.fluxcd.io/name")],
)
def test_what_gitops_would_revert_cannot_be_in_mode_auto(fleet, tool, label):
    """Field case: Argo CD drift."""
    managed = {"metadata": {"labels": {label: "shop"}}}
    fleet.add("managed", **managed)
    fleet.add("ignored", policy={"gitops-ignores-sizes": "true"}, **managed)
    fleet.add("in-git", policy={"delivery": "git"}, **managed)
    plan = fleet.start().plan()
    assert {c.workload: c.mode for c in plan.changes} == {
        "managed": "approve",
        "ignored": "auto",
        "in-git": "auto",
    }
    assert f"{tool} may revert" in fleet.row("managed", plan)["why"]


def test_a_revert_is_reported_once_and_not_fought(fleet, cluster):
    fleet.add("a", usage={"cpu": 3, "memory": 800 * MIB})
    start = fleet.start(guardrails={"grow_cooldown_hours": 0}).resources("a")
    fleet.apply()
    cluster.set_resources(fleet.bodies["a"], start)
    for _ in range(2):
        fleet.watch()
    assert (fleet.verdicts(), fleet.told("failure").count("put the old sizes back")) == (["reverted"], 1)
    row = fleet.row("a")
    assert (row["verdict"], "Something reverted" in row["why"]) == ("blocked", True)
    fleet.configure(guardrails={"shrink_cooldown_hours": 0})
    assert [change.mode for change in fleet.plan().changes] == ["approve"]


def test_the_watch_reconciles_intents_of_any_plan(fleet, monkeypatch):
    for name in "ab":
        fleet.add(name)
    fleet.start()
    patch = Kubernetes.patch

    def and_die(*arguments):
        patch(*arguments)
        raise MemoryError

    with monkeypatch.context() as crashing, pytest.raises(MemoryError):
        crashing.setattr(Kubernetes, "patch", and_die)
        fleet.apply()
    fleet.watch()
    last = fleet.autopilot.table("outcomes", "recorded_at").groupby("workload")["status"].agg(list).to_dict()
    assert (last, fleet.changed()) == ({"a": ["started", "done"], "b": ["started", "abandoned"]}, ["a"])


def test_only_a_rollout_that_is_really_stuck_counts_as_stalled(fleet, cluster):
    fleet.add("flaps", replicas=1)
    fleet.add("limps", replicas=4, strategy={"type": "Recreate"})
    fleet.add("slow", progressDeadlineSeconds=3600)
    fleet.start().apply()
    fleet.roll_out("flaps")
    cluster.mark_running(new_pod(fleet, "limps"))
    fleet.watch()
    assert fleet.autopilot.table("findings")["workload"].tolist() == ["flaps"], "one pod of four is not sound"
    cluster.mark_running(fleet.pods("flaps")[0], ready=False)
    fleet.watch(minutes_on=30)
    assert fleet.changed() == ["flaps", "slow"]


def test_a_rollback_is_tried_again_and_names_a_pod_that_a_statefulset_leaves_behind(
    fleet, cluster, monkeypatch
):
    fleet.add("db", kind="StatefulSet", replicas=1, serviceName="db")
    fleet.start().apply()
    # No controller serves StatefulSets here.
    template = cluster.get(fleet.bodies["db"])["spec"]["template"]
    pod = manifests.manifest("v1", "Pod", fleet.namespace, "db-0", spec=template["spec"])
    pod["metadata"] |= template["metadata"]
    cluster.create(manifests.owned_by(pod, "StatefulSet", "db", "apps/v1"))
    crash(fleet, "db")

    def refuse(*_, **__):
        raise ServerError("Forbidden.", status=403)

    with monkeypatch.context() as refusing:
        refusing.setattr(Kubernetes, "patch", refuse)
        fleet.watch()
    assert ("Could not roll back" in fleet.told("failure"), fleet.changed()) == (True, ["db"])
    for _ in range(2):
        fleet.watch()
    assert ("will not replace the unready pod db-0" in fleet.told("failure"), fleet.changed()) == (True, [])


def test_a_killed_canary_that_grew_gets_a_raise_and_stops_its_waves(fleet):
    for name in "ab":
        fleet.add(name, limits={"memory": "512Mi"}, memory_request="100Mi", usage={"cpu": 3})
    (release,) = fleet.start().open()
    fleet.watch()
    fleet.advance(release)
    fleet.roll_out("a")
    kill(fleet, "a")
    fleet.watch()
    assert ("OOM-killed" in fleet.advance(release).failure, fleet.changed()) == (True, ["a"])
    assert limit(fleet, "a") == "1229Mi"


def test_the_owners_check_also_undoes_fewer_replicas(fleet, cluster):
    fleet.add(
        "a",
        policy={"horizontal": "count", "min-replicas": "2"},
        replicas=6,
        usage={"memory": 1000 * MIB},
        limits={"memory": "2Gi"},
    )
    rules = [{"match": {}, "health_promql": f"vector(time() > bool {time.time() + 300})"}]
    fleet.start(rules=rules, guardrails={"min_change": 1}).apply()
    assert cluster.get(fleet.bodies["a"])["spec"]["replicas"] < 6
    fleet.watch(minutes_on=10)
    assert cluster.get(fleet.bodies["a"])["spec"]["replicas"] == 6
