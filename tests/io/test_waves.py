"""Releases and their waves against a real API server, under the roles in deploy/."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from autopilot.model.changes import Decision
from autopilot.model.errors import InputError
from autopilot.pipeline.delivery import approve, releases
from autopilot.warehouse.approvals import Answer
from tests.support import manifests
from tests.support.processes import wait_for


def test_a_canary_goes_first_and_each_wave_waits_for_the_watch(fleet, cluster):
    for name in "abcdef":
        fleet.add(name, replicas=2 if name == "d" else 1)
    fleet.start(guardrails={"min_fleet_workloads": 10}, waves={"soak_minutes": 10})
    (release,) = fleet.open()
    assert ("has not checked" in fleet.advance(release).note, fleet.changed()) == (True, [])

    fleet.watch()
    fleet.advance(release)
    assert fleet.changed() == ["d"], "the canary has a second replica"
    fleet.watch(minutes_on=11)
    fleet.advance(release)
    assert fleet.changed() == ["d"], "its rollout is not complete"
    fleet.roll_out("d")
    fleet.watch()
    fleet.advance(release)
    assert fleet.changed() == ["d"], "it has not soaked"
    assert fleet.open() == [], "the next plan carries the rest, and starts no second canary"

    fleet.watch(minutes_on=11)
    fleet.configure(watch={"max_silence_minutes": 1e-6})
    assert ("has not checked" in fleet.advance(release).note, fleet.changed()) == (True, ["d"])
    fleet.configure()
    assert (fleet.advance(release).is_over, len(fleet.changed())) == (False, 5)
    fleet.roll_out()
    fleet.watch()
    step = fleet.advance(release)
    assert (step.is_over, step.failure, len(fleet.changed())) == (True, "", 6)

    events = cluster.api.list_all(
        f"/api/v1/namespaces/{fleet.namespace}/events", fieldSelector="source=autopilot"
    )
    assert sorted(e["involvedObject"]["uid"] for e in events) == sorted(
        b["metadata"]["uid"] for b in fleet.bodies.values()
    )
    assert "app cpu request 1 → 500m" in events[0]["message"]
    assert "Applied 4 changes" in fleet.told("applied")


def test_a_bad_canary_is_rolled_back_stops_the_rest_and_is_not_proposed_again(fleet, cluster):
    for name in "ab":
        fleet.add(name)
    fleet.start(guardrails={"shrink_cooldown_hours": 0, "grow_cooldown_hours": 0})
    start = fleet.resources("a")
    (release,) = fleet.open()
    fleet.watch()
    fleet.advance(release)
    fleet.roll_out("a")
    cluster.mark_oom_killed(fleet.pods("a")[0], datetime.now(UTC))
    fleet.watch()
    step = fleet.advance(release)
    assert (fleet.resources("a"), fleet.changed(), step.is_over) == (start, [], True)
    assert "OOM-killed after its memory was lowered" in step.failure
    assert "OOM-killed" in fleet.told("rolled_back")

    fleet.roll_out("a")
    plan = fleet.plan()
    row = fleet.row("a", plan)
    assert (row["verdict"], "failed_size" in row["guardrails"]) == ("blocked", True)
    assert fleet.open(plan.id) == [], "what was stopped rests too"


def test_clusters_go_one_by_one_and_an_unwatched_one_holds_up_no_other(fleet):
    """One API server stands for three clusters, each with a workload of its own."""
    for name in ("dark", "east", "west"):
        fleet.add(name, mode="recommend", metadata={"annotations": {}})
    rules = [{"match": {"cluster": name, "workload": name}, "mode": "auto"} for name in fleet.bodies]
    fleet.start(names=list(fleet.bodies), rules=rules)
    (release,) = fleet.open()
    for name in ("east", "west"):
        fleet.watch(cluster=name)
    for _ in range(2):
        fleet.advance(release)
        assert fleet.changed() == ["east"]
    fleet.roll_out("east")
    fleet.watch(cluster="east")
    assert "cluster dark" in fleet.advance(release).note
    assert fleet.changed() == ["east", "west"]


def test_each_team_is_asked_once_and_auto_waits_for_nobody(fleet, cluster):
    for name, team in (("a", "red"), ("b", "red"), ("c", "blue")):
        fleet.add(name, "approve", metadata={"labels": {"team": team}})
    fleet.add("d")
    fleet.add("late", "recommend", metadata={"labels": {"team": "red"}})
    fleet.start(guardrails={"min_fleet_workloads": 2}, waves={"soak_minutes": 0, "canary_workloads": 5})
    plan = fleet.plan()
    automatic, blue, red = fleet.open(plan.id)
    assert [(r.team, len(r.changes)) for r in (automatic, blue, red)] == [("", 1), ("blue", 1), ("red", 2)]
    assert [r.id for r in releases.open_for(fleet.context, [plan.id], "run 0", by_hand=False)] == [
        automatic.id,
        blue.id,
        red.id,
    ]
    fleet.watch()
    assert (fleet.advance(automatic).is_over, fleet.changed()) == (True, ["d"])

    # Usage drifts a little, and another workload opts in.
    cluster.merge(fleet.bodies["late"], {"metadata": {"annotations": {"autopilot/mode": "approve"}}})
    fleet.configure(guardrails={"max_step_down": 0.48}, waves={"soak_minutes": 0, "canary_workloads": 5})
    later = fleet.plan()
    assert {c.id for c in red.changes} < {c.id for c in later.changes}
    assert f"carries over from plan {plan.id}" in fleet.row("a", later)["why"]
    assert fleet.open(later.id) == []

    yes = Answer(
        decision=Decision.APPROVED, approver="reviewer", channel="airflow", decided_at=datetime.now(UTC)
    )
    with pytest.raises(InputError, match="cannot be left out"):
        approve.record_answer(fleet.context, red, yes, ["typo"])
    fleet.answer(red, left_out=["b"])
    fleet.answer(blue, Decision.TIMED_OUT)
    assert [fleet.advance(release).failure for release in (red, blue)] == ["", ""]
    assert fleet.changed() == ["a", "d"]
    assert "1 rejected" in fleet.advance(red).note
    asked_again = {r.team: [c.workload for c in r.changes] for r in fleet.open()}
    assert asked_again == {"blue": ["c"], "red": ["late"]}


def test_a_pending_change_that_is_no_longer_sound_is_withdrawn(fleet, cluster):
    fleet.add("a", "approve")
    (release,) = fleet.start().open()
    cluster.merge(fleet.bodies["a"], {"metadata": {"annotations": {"autopilot/min-cpu": "900m"}}})
    assert fleet.row("a")["planned_cpu_request_cores"] == 0.9
    fleet.answer(release)
    fleet.watch()
    assert (fleet.advance(release).note, fleet.changed()) == ("It is over: 1 withdrawn.", [])
    assert len(fleet.open()) == 1


def test_pauses_rollouts_and_budgets_hold_their_own_workload_alone(fleet, cluster):
    for name in ("budget", "free", "paused", "rolling"):
        fleet.add(name)
    fleet.start()
    plan = fleet.plan()
    cluster.merge(fleet.bodies["paused"], {"spec": {"paused": True}})
    cluster.merge(fleet.bodies["rolling"], {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "budget"}}}
    budget = cluster.create(
        manifests.manifest("policy/v1", "PodDisruptionBudget", fleet.namespace, "one", spec=spec)
    )
    sick = fleet.pods("budget")[0]
    cluster.mark_running(sick, ready=False)
    wait_for(lambda: cluster.get(budget)["status"]["currentHealthy"] == 1, "the budget's status")

    out = " ".join(fleet.apply(plan.id).out.split())
    assert fleet.changed() == ["free"]
    assert all(says in out for says in ("budget one has no room", "It is paused", "rollout is in progress"))
    cluster.mark_running(sick)
    cluster.merge(fleet.bodies["paused"], {"spec": {"paused": False}})
    fleet.roll_out()
    wait_for(lambda: cluster.get(budget)["status"]["currentHealthy"] == 2, "the budget's status")
    assert (fleet.apply(plan.id).exit_code, len(fleet.changed())) == (0, 4)


def test_the_stop_switch_and_a_freeze_hold_changes_but_no_rollback(fleet, autopilot):
    fleet.add("a")
    (release,) = fleet.start().open()
    fleet.watch()
    now = datetime.now(UTC)
    sale = {"name": "sale", "start": str(now), "end": str(now + timedelta(hours=1))}
    fleet.configure(waves={"freezes": [sale]})
    assert "The freeze 'sale' lasts until" in fleet.advance(release).note
    fleet.configure()
    autopilot("stop", "--reason", "an incident")
    assert "(an incident)" in fleet.advance(release).note
    assert (fleet.apply(release.plan.id).exit_code, fleet.changed()) == (1, [])
    autopilot("resume")
    assert (fleet.advance(release).is_over, fleet.changed()) == (True, ["a"])

    autopilot("stop")
    fleet.configure(waves={"freezes": [sale]})
    assert (autopilot("rollback", "latest", "--yes").exit_code, fleet.changed()) == (0, [])


def test_one_apply_sends_one_wave_and_a_release_that_waits_too_long_expires(fleet):
    fleet.add("a")
    fleet.add("b", "approve")
    fleet.start(guardrails={"min_fleet_workloads": 1})
    automatic, asked = fleet.open()
    assert ("wave is full" in fleet.apply(asked.plan.id).out, fleet.changed()) == (True, ["a"])
    fleet.answer(asked)
    old = replace(asked, plan=replace(asked.plan, created_at=datetime.now(UTC) - timedelta(days=3)))
    assert ("grew too old" in fleet.advance(old).failure, fleet.changed()) == (True, ["a"])
    assert fleet.advance(automatic).note == "It is over: 1 delivered."


def test_a_workload_or_a_namespace_goes_back_one_change_or_all_the_way(fleet, autopilot):
    for name in "ab":
        fleet.add(name)
    fleet.start(guardrails={"shrink_cooldown_hours": 0, "grow_cooldown_hours": 0}, costs={"change": 0})
    start = fleet.resources("a")
    for _ in range(2):
        fleet.apply()
        fleet.roll_out()

    def cpu():
        return [fleet.resources(name)["requests"]["cpu"] for name in "ab"]

    assert cpu() == ["250m", "250m"]
    assert autopilot("rollback", "--workload", f"{fleet.namespace}/a", "--yes").exit_code == 0
    assert cpu() == ["500m", "250m"]
    assert autopilot("rollback", "-n", fleet.namespace, "--all", "--yes").exit_code == 0
    assert [fleet.resources(name) for name in "ab"] == [start, start]
    assert "nothing to undo" in autopilot("rollback", "-n", fleet.namespace, "--yes").out
    assert "never changed" in autopilot("rollback", "-n", "typo", "--yes").err
    assert "Name one thing" in autopilot("rollback", "--yes").err
