"""Apply and rollback against a real API server, under the roles in deploy/."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster.lease import Lease
from autopilot.model import config as configuration
from autopilot.model import overrides
from autopilot.model.changes import Decision
from autopilot.model.errors import ServerError
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import approve, deliver, releases
from autopilot.warehouse import approvals, audit, plans
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support import manifests
from tests.support.manifests import container, workload
from tests.support.prometheus import History

# A custom resource keeps its quantities as they were typed, so it shows whether a rollback is exact.
TYPED = {
    "requests": {"cpu": 2, "memory": "1024Mi", "ephemeral-storage": "1Gi"},
    "limits": {"memory": "1.5Gi"},
}


@pytest.fixture
def scene(cluster, namespace, serve, plan_live, autopilot):
    history = History(scrape_seconds=120)
    cart = cluster.create(workload(namespace, "cart"))
    shop = cluster.create(workload(namespace, "shop", "DeploymentConfig", [container(resources=TYPED)]))
    history.workload(namespace, "cart")
    history.workload(namespace, "shop", "DeploymentConfig")
    url = serve(history)
    plan_id = plan_live(url).plan_id
    config = overrides.with_cluster(
        configuration.load(autopilot.config_file), cluster.kubeconfig("applier"), None
    )
    context = Context(config, DeltaWarehouse(config.warehouse))

    def command(name, *arguments, user="applier", plan=plan_id, **options):
        return autopilot(name, plan, "--kubeconfig", cluster.kubeconfig(user), *arguments, **options)

    return SimpleNamespace(
        cart=cart,
        shop=shop,
        url=url,
        context=context,
        plan=plans.load(context.warehouse, plan_id),
        command=command,
        cpu=lambda: [cluster.resources(body)["requests"]["cpu"] for body in (cart, shop)],
        trail=lambda name: [
            (row.action, row.status)
            for row in autopilot.table("outcomes", "recorded_at").itertuples()
            if row.workload == name
        ],
    )


BEFORE, AFTER = ["1", 2], ["500m", "1"]
APPLIED = [("apply", "started"), ("apply", "done")]


def edit_container(cluster, body, **fields):
    operations = [
        {"op": "add", "path": f"/spec/template/spec/containers/0/{k}", "value": v} for k, v in fields.items()
    ]
    cluster.api.patch(cluster.path(body), operations)


def answer(scene, decision):
    given = approvals.Answer(
        decision=decision, approver="reviewer", channel="airflow", decided_at=datetime.now(UTC)
    )
    (release,) = releases.open_for(scene.context, [scene.plan.id], "a run", by_hand=True)
    approve.record_answer(scene.context, release, given)


def statuses(scene):
    return [outcome.status for outcome in deliver.apply(scene.context, scene.plan, scene.plan.changes)]


def test_apply_and_rollback_are_exact_audited_and_repeatable(scene, cluster, autopilot):
    assert scene.cpu() == BEFORE, "planning writes nothing"
    edit_container(cluster, scene.shop, image="example.invalid/newer")
    expected = cluster.get(scene.shop)["spec"]

    for _ in range(2):
        assert scene.command("apply", "--yes").exit_code == 0
    patched = cluster.get(scene.shop)
    assert patched["spec"]["template"]["spec"]["containers"][0].pop("resources") == {
        "requests": {"cpu": "1", "memory": "512Mi", "ephemeral-storage": "1Gi"},
        "limits": {"memory": "768Mi"},
    }
    patched["spec"]["template"]["spec"]["containers"][0]["resources"] = TYPED
    assert patched["spec"] == expected, "nothing but resources is touched"
    assert "autopilot" in [entry["manager"] for entry in patched["metadata"]["managedFields"]]

    for _ in range(2):
        assert scene.command("rollback", "--yes").exit_code == 0
    assert cluster.get(scene.shop)["spec"] == expected
    assert cluster.get(scene.cart)["spec"] == scene.cart["spec"]

    assert scene.trail("shop") == [*APPLIED, ("rollback", "started"), ("rollback", "done")]
    answers = autopilot.table("approvals")
    assert (
        answers[["decision", "approver", "channel"]].to_numpy().tolist()
        == [["approved", "applier", "cli"]] * 2
    )
    last = autopilot.table("outcomes", "recorded_at").query("workload == 'shop'").iloc[-1]
    assert (last["actor"], json.loads(last["edits"])[0]["after"]) == ("applier", TYPED)


@pytest.mark.parametrize(
    "resources", [None, {"limits": {"cpu": "3", "memory": "4Gi"}}, {"limits": {"memory": "4Gi"}}]
)
def test_rollback_removes_what_was_not_there(cluster, namespace, serve, plan_live, autopilot, resources):
    bare = container(cpu=None, memory=None) | ({"resources": resources} if resources else {})
    shop = cluster.create(workload(namespace, "shop", "DeploymentConfig", [bare]))
    history = History(scrape_seconds=120)
    history.workload(namespace, "shop", "DeploymentConfig")
    plan_id, applier = (
        plan_live(serve(history)).plan_id,
        ("--yes", "--kubeconfig", cluster.kubeconfig("applier")),
    )
    autopilot("apply", plan_id, *applier)
    assert set(cluster.resources(shop)["requests"]) == {"cpu", "memory"}
    autopilot("rollback", plan_id, *applier)
    assert cluster.get(shop)["spec"] == shop["spec"]


@pytest.mark.parametrize(
    ("typed", "exit_code", "cpu"), [("y\n", 0, AFTER), ("n\n", 1, BEFORE), ("", 2, BEFORE)]
)
def test_apply_shows_the_changes_and_asks(scene, typed, exit_code, cpu):
    result = scene.command("apply", stdin=typed)
    assert "1 → 500m" in result.err
    assert (result.exit_code, scene.cpu()) == (exit_code, cpu)


def test_only_a_standing_approval_of_these_changes_counts(scene):
    assert statuses(scene) == ["refused"] * 2
    answer(scene, Decision.TIMED_OUT)
    assert statuses(scene) == ["refused"] * 2
    answer(scene, Decision.APPROVED)
    answer(scene, Decision.REJECTED)
    assert (statuses(scene), scene.cpu()) == (["refused"] * 2, BEFORE)

    answer(scene, Decision.APPROVED)
    assert (statuses(scene), scene.cpu()) == (["done"] * 2, AFTER)
    scene.command("rollback", "--yes")
    assert (statuses(scene), scene.cpu()) == (["refused"] * 2, BEFORE), "a retry must not undo the rollback"


def recreate(cluster, cart):
    cluster.delete(cart)
    cluster.create(workload(cart["metadata"]["namespace"], "cart"))


def add_limit_range(cluster, cart):
    spec = {"limits": [{"type": "Container", "min": {"cpu": "800m"}}]}
    cluster.create(manifests.manifest("v1", "LimitRange", cart["metadata"]["namespace"], "floor", spec=spec))


SINCE_THE_PLAN = {
    "edited since": lambda cluster, cart: edit_container(cluster, cart, resources={"requests": {"cpu": "1"}}),
    "recreated": recreate,
    "mode is off": lambda cluster, cart: cluster.merge(
        cart, {"metadata": {"annotations": {"autopilot/mode": "off"}}}
    ),
    "scales on cpu": lambda cluster, cart: cluster.create(manifests.hpa(cart, metrics=[])),
    "LimitRange no longer allows": add_limit_range,
    "owner's minimum": lambda cluster, cart: cluster.merge(
        cart, {"metadata": {"annotations": {"autopilot/min-cpu": "900m"}}}
    ),
    "names none of its containers": lambda cluster, cart: cluster.merge(
        cart, {"metadata": {"annotations": {"autopilot/min-cpu.ap": "900m"}}}
    ),
    "OOM-killed since": lambda cluster, cart: cluster.mark_oom_killed(
        cluster.pods(cart["metadata"]["namespace"], 2)[0], datetime.now(UTC)
    ),
}


@pytest.mark.parametrize("says", SINCE_THE_PLAN)
def test_apply_checks_the_live_object_again(scene, cluster, says):
    SINCE_THE_PLAN[says](cluster, scene.cart)
    result = scene.command("apply", "--yes")
    assert (result.exit_code, scene.cpu()) == (1, ["1", "1"])
    assert says in result.err
    assert (scene.trail("cart"), scene.trail("shop")) == ([("apply", "refused")], APPLIED)
    assert (scene.command("rollback", "--yes").exit_code, scene.cpu()) == (0, BEFORE)


def test_an_edit_between_the_check_and_the_patch_survives(scene, cluster, monkeypatch):
    patch = Kubernetes.patch

    def after_a_rival(self, path, operations):
        if self is not cluster.api and path.endswith("cart"):
            edit_container(cluster, scene.cart, resources={"requests": {"cpu": "7"}})
        return patch(self, path, operations)

    monkeypatch.setattr(Kubernetes, "patch", after_a_rival)
    assert (scene.command("apply", "--yes").exit_code, scene.cpu()) == (1, ["7", "1"])


def test_rollback_keeps_a_later_edit(scene, cluster):
    scene.command("apply", "--yes")
    edit_container(cluster, scene.cart, resources={"requests": {"cpu": "7"}})
    result = scene.command("rollback", "--yes")
    assert (result.exit_code, scene.cpu()) == (1, ["7", 2])
    assert "that edit stands" in result.err


@pytest.mark.parametrize(("then", "cpu"), [("apply", AFTER), ("rollback", BEFORE)])
def test_a_crash_after_a_patch_leaves_a_record_to_go_on_from(scene, monkeypatch, then, cpu):
    patch = Kubernetes.patch

    def and_die(*arguments):
        patch(*arguments)
        raise MemoryError

    with monkeypatch.context() as crashing, pytest.raises(MemoryError):
        crashing.setattr(Kubernetes, "patch", and_die)
        scene.command("apply", "--yes")
    assert (scene.cpu(), scene.trail("cart")) == (["500m", 2], [("apply", "started")])
    assert (scene.command(then, "--yes").exit_code, scene.cpu()) == (0, cpu)
    assert scene.trail("cart")[-1] == (then, "done")


def test_two_applies_at_once_patch_once(scene):
    answer(scene, Decision.APPROVED)
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(statuses, [scene] * 2)) == [["done"] * 2, ["unchanged"] * 2]
    assert scene.trail("cart") == APPLIED


def test_a_held_lease_keeps_others_out_until_it_runs_out(scene, cluster, monkeypatch):
    monkeypatch.setattr("autopilot.cluster.lease.WAIT_SECONDS", 0)
    with Lease(cluster.api, "default", "another writer"):
        assert "another writer" in scene.command("apply", "--yes").err
        assert scene.cpu() == BEFORE
        lease = manifests.manifest("coordination.k8s.io/v1", "Lease", "default", "autopilot")
        cluster.merge(lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
        assert (scene.command("apply", "--yes").exit_code, scene.cpu()) == (0, AFTER)


def test_the_read_role_cannot_apply(scene):
    result = scene.command("apply", "--yes", user="reader")
    assert (result.exit_code, scene.cpu()) == (1, BEFORE)
    assert "deploy/apply-role.yaml" in result.err


def test_an_old_plan_cannot_be_applied_but_can_be_undone(scene, autopilot):
    scene.command("apply", "--yes")
    autopilot.configure(max_plan_age_hours=1e-9)
    assert "Make a new plan" in scene.command("apply", "--yes").err
    assert (scene.command("rollback", "--yes").exit_code, scene.cpu()) == (0, BEFORE)


def test_the_next_plan_waits_out_the_cooldown_and_latest_undoes_the_applied_one(scene, plan_live):
    scene.command("apply", "--yes")
    row = plan_live(scene.url).row("cart")
    assert (row["verdict"], row["guardrails"]) == ("blocked", ["cooldown"])
    assert (scene.command("rollback", "--yes", plan="latest").exit_code, scene.cpu()) == (0, BEFORE)
    assert "it was rolled back" in plan_live(scene.url).row("cart")["why"]


@pytest.mark.parametrize(("status", "in_doubt"), [(504, True), (403, False)])
def test_only_a_patch_that_may_have_landed_starts_a_cooldown(scene, plan_live, monkeypatch, status, in_doubt):
    def fail(*_):
        raise ServerError("No.", status=status)

    with monkeypatch.context() as failing:
        failing.setattr(Kubernetes, "patch", fail)
        assert scene.command("apply", "--yes").exit_code == 1
    assert ("cooldown" in plan_live(scene.url).row("cart")["guardrails"]) == in_doubt
    assert (audit.last_applied_plan(scene.context.warehouse) == scene.plan.id) == in_doubt


def test_a_repeated_plan_points_to_the_one_that_made_the_change(scene, plan_live):
    repeat = plan_live(scene.url).plan_id
    scene.command("apply", "--yes")
    assert f"autopilot rollback {scene.plan.id}" in scene.command("apply", "--yes", plan=repeat).err
    result = scene.command("rollback", "--yes", plan=repeat)
    assert (result.exit_code, f"Plan {scene.plan.id} did" in result.err) == (2, True)


def test_a_reverted_change_is_not_called_applied(scene, cluster):
    before = cluster.resources(scene.cart)
    scene.command("apply", "--yes")
    edit_container(cluster, scene.cart, resources=before)
    result = scene.command("apply", "--yes")
    assert (result.exit_code, scene.cpu(), "reverted" in result.err) == (1, ["1", "1"], True)


def test_a_kill_protects_memory_that_a_limit_range_supplies(cluster, namespace, serve, plan_live, autopilot):
    spec = {"limits": [{"type": "Container", "default": {"memory": "4Gi"}}]}
    cluster.create(manifests.manifest("v1", "LimitRange", namespace, "defaults", spec=spec))
    cluster.create(workload(namespace, "cart", containers=[container(cpu=None, memory=None)]))
    history = History(scrape_seconds=120)
    history.workload(namespace, "cart")
    plan_id = plan_live(serve(history)).plan_id
    cluster.mark_oom_killed(cluster.pods(namespace, 2)[0], datetime.now(UTC))
    result = autopilot("apply", plan_id, "--yes", "--kubeconfig", cluster.kubeconfig("applier"))
    assert (result.exit_code, "OOM-killed since" in result.err) == (1, True)
