"""What an approver reads."""

from types import SimpleNamespace

import pytest

from autopilot.model.changes import Change, Delivery, Edit
from autopilot.report import markdown
from autopilot.warehouse import plans
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support import fleets


def test_a_request_says_how_each_change_is_delivered(autopilot, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(n_workloads=4, days=1))
    plan_id = autopilot.run("--usage", usage).plan_id
    plan = plans.load(DeltaWarehouse(autopilot.location), plan_id)
    ways = {Delivery.ROLLOUT: "By restart", Delivery.IN_PLACE: "In place", Delivery.GIT: "Through Git"}
    edits = (Edit("app", None, {}),)
    changes = [
        Change("c", "n", "Deployment", "w", "Deployment", "w", "uid", "approve", edits, delivery=delivery)
        for delivery in ways
    ]
    plan.containers.loc[plan.containers.index[:3], "change_id"] = [change.id for change in changes]

    body = markdown.approval_body(plan, changes, ["<b>silent</b>"])
    assert r"> **Warning:** \<b\>silent\</b\>" in body
    names = plan.containers["workload"].tolist()
    for way, name in zip(ways.values(), names, strict=False):
        table = body.partition(f"**{way}.**")[2].split("\n\n")[1]
        assert [listed for listed in names if listed in table] == [name]


def test_workloads_to_leave_out_may_be_typed_but_not_mistyped(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    from autopilot.airflow.tasks.apply import UnclearReplyError, _left_out

    release = SimpleNamespace(changes=["c/n/Deployment/a", "c/n/Deployment/b"])
    assert _left_out(release, {"leave_out": "c/n/Deployment/a, c/n/Deployment/b"}) == release.changes
    with pytest.raises(UnclearReplyError):
        _left_out(release, {"leave_out": "c/n/Deployment/a b"})
