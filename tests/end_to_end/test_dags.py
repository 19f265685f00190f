"""The main job: real Prometheus, real Airflow, real API server, real notifiers."""

import html
import json
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest

from autopilot.airflow.local import LocalAirflow
from autopilot.model import config
from autopilot.warehouse.opening import open_warehouse
from tests.support import fleets, manifests
from tests.support.airflow import QUICK, AirflowApi, RefusedError
from tests.support.inboxes import inboxes
from tests.support.manifests import workload
from tests.support.processes import ROOT, free_port, wait_for
from tests.support.product import Autopilot
from tests.support.prometheus import History
from tests.support.proxy import proxy

DAGS = APPLY, RECOMMEND, ROLLBACK, TUNE, WATCH = [
    f"autopilot_{name}" for name in ("apply", "recommend", "rollback", "tune", "watch")
]
TOKEN = "prometheus-token-hunter2"
# The shipped DAGs, less their schedules and long waits, so the tests say when runs start.
DAG_FILE = """
from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from autopilot.airflow import dags

def mail(to, **options):
    return SmtpNotifier(
        to=f"{to}@example.test", subject="{{ notice.subject }}", html_content="{{ notice.html }}", **options
    )

shared = {
    # A task's exit can go unseen for a while, and Airflow fails a sensor whose next poke starts before that.
    "default_args": {"retries": 0, "poke_interval": 6},
    "notifiers": [mail("broken", smtp_conn_id="missing"), mail("all")],
    "team_notifiers": {"shop": SlackWebhookNotifier(text="{{ notice.slack }}"), "typo": mail("typo")},
}
apply, rollback = dags.apply_dag(**shared), dags.rollback_dag(**shared)
recommend = dags.recommend_dag(schedule=None, **shared)
tune = dags.tune_dag(schedule=None, **shared)
watch = dags.watch_dag(schedule=None, **shared)
"""
TEAMS = {
    "shop": {"approvers": [{"id": "ana", "name": "ana"}]},
    "billing": {"approvers": [{"id": "admin", "name": "admin"}]},
}


@pytest.fixture(scope="module")
def airflow(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "dags").mkdir()
    (folder / "dags" / "autopilot_dags.py").write_text(DAG_FILE)
    autopilot = Autopilot(folder)
    settings = QUICK | {
        "AUTOPILOT_CONFIG": str(autopilot.config_file),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,ana:user",
        "AIRFLOW__SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": "2",
    }
    with inboxes() as seen:
        local = LocalAirflow(folder / "home", folder / "dags", free_port(), settings | seen.connections)
        with local.serving():
            api = AirflowApi(local)
            extra = json.dumps({"kube_config": cluster.kubeconfig("applier").read_text()})
            connection = {"connection_id": "autopilot_kubernetes", "conn_type": "kubernetes", "extra": extra}
            api("POST", "/connections", connection)
            wait_for(lambda: all(api("GET", f"/dags/{dag}") for dag in DAGS), "the DAGs to load")
            api.autopilot, api.inboxes = autopilot, seen
            api.mails = lambda to, words: [
                mail.html for mail in seen.mails if mail.to == [f"{to}@example.test"] and words in mail.html
            ]
            yield api


@pytest.fixture
def scene(airflow, cluster, namespace, serve):
    """Gives a function that creates the workloads, each given as its name, kind and team."""

    def needs_the_token(request):
        return None if request.headers.get("authorization") == f"Bearer {TOKEN}" else (401, b"")

    def starts_an_apply(dag, **params):
        """Gives this run's end, and the apply run that its plan started."""
        earlier = airflow.runs(APPLY)
        ended = airflow.finish(airflow.trigger(dag, **params))
        (started,) = wait_for(lambda: airflow.runs(APPLY) - earlier, f"a plan from {ended}", 30)
        return ended, started

    def create(*workloads, **settings):
        airflow.autopilot.configure(warehouse=namespace, namespaces=[namespace], **settings)
        airflow.autopilot.location = airflow.autopilot.folder / namespace
        history, bodies = History(scrape_seconds=120), {}
        for name, kind, team in workloads:
            body = workload(namespace, name, kind)
            body["metadata"]["labels"] = {"team": team}
            bodies[name] = cluster.create(body)
            history.workload(namespace, name, kind)
        url = stack.enter_context(proxy(serve(history), needs_the_token)).url
        connection = {"connection_id": "autopilot_prometheus", "conn_type": "http", "host": url}
        airflow("POST", "/connections", connection | {"password": TOKEN})
        stack.callback(airflow, "DELETE", "/connections/autopilot_prometheus")
        return SimpleNamespace(
            **bodies,
            starts_an_apply=starts_an_apply,
            watch=lambda: airflow.finish(airflow.trigger(WATCH)),
            resized=lambda: {n for n, b in bodies.items() if cluster.resources(b)["requests"]["cpu"] != "1"},
            untouched=lambda: all(cluster.get(body)["spec"] == body["spec"] for body in bodies.values()),
        )

    with ExitStack() as stack:
        yield create


def test_from_each_teams_answer_through_the_waves_to_rollback(scene, airflow, cluster, namespace):
    shop = [(name, "Deployment", "shop") for name in ("cart", "search", "web")]
    scene = scene(*shop, ("ledger", "DeploymentConfig", "billing"), teams=TEAMS, waves={"soak_minutes": 0})
    ana, table = AirflowApi(airflow.local, "ana"), airflow.autopilot.table
    search = f"default/{namespace}/Deployment/search"
    hpa = cluster.create(manifests.hpa(scene.web, [manifests.utilisation(40)], minReplicas=2))
    for body in (scene.cart, scene.search, scene.web):
        cluster.roll_out(body)

    def target():
        return cluster.get(hpa)["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"]

    (state, tasks), run = scene.starts_an_apply(RECOMMEND, namespaces=[namespace])
    assert state == "success"
    assert {"fit_fleet_models", "workload_guardrails 0", "fleet_guardrails"} < set(tasks)
    question = airflow.question(run, "approval shop")
    assert question["subject"].startswith("Resize 3 workloads of shop? It saves $")
    assert f"| Deployment default/{namespace}/cart | app | 1 → 500m | - | 1Gi → 512Mi |" in question["body"]
    assert all(
        part in question["body"] for part in ("**By restart.**", "| 2 | 4 | 40% → 80% |", "**Warning:**")
    )
    assert "ledger" not in question["body"]
    assert search in question["params"]["leave_out"]["schema"]["examples"]
    (post,) = airflow.inboxes.posts
    assert f"/release.approval/mapped/{question['task_instance']['map_index']}/required_actions|" in post

    # The open requests do not hold up the next plan, and it asks nothing again.
    _, next_run = scene.starts_an_apply(RECOMMEND)
    assert airflow.finish(next_run) == (
        "success",
        {"open_releases": "success", "approval": "skipped", "waves": "skipped"},
    )

    airflow.answer(run, "Reject", "approval billing")
    with pytest.raises(RefusedError, match="403"):
        airflow.answer(run, "Approve", "approval shop")
    for typo in ({"leave_out": [search[:-1]]}, {"left_out": [search]}):
        ana.answer(run, "Approve", "approval shop", **typo)
        wait_for(partial(airflow.mails, "all", html.escape(f"it held {typo}")), "the request to be repeated")
    airflow.reach(run, "waves billing", "success")
    assert table("approvals")["decision"].tolist() == ["rejected"]
    ana.answer(run, "Approve", "approval shop", leave_out=[search])

    # No wave goes while the watch is silent, and the sensor holds no worker meanwhile.
    airflow.reach(run, "waves shop", "up_for_reschedule")
    assert scene.untouched()
    scene.watch()
    assert wait_for(scene.resized, "the canary") == {"cart"}
    cluster.roll_out(scene.cart)
    assert scene.resized() == {"cart"}
    scene.watch()
    wait_for(lambda: scene.resized() == {"cart", "web"}, "the second wave")
    assert target() == 40
    cluster.roll_out(scene.web)
    assert (airflow.finish(run)[0], target()) == ("success", 80)

    airflow.clear(run, "waves shop")
    assert airflow.finish(run)[0] == "success"
    answers = table("approvals")[["approver", "decision"]].to_numpy().tolist()
    assert sorted(answers) == [["admin", "rejected"], *[["ana", "approved"]] * 2, ["ana", "rejected"]]
    assert (table("outcomes")["status"] == "done").sum() == 2
    assert (len(table("recommendations")), len(table("verdicts"))) == (8, 8)
    assert not table("usage").duplicated(["source", "namespace", "pod", "window_start"]).any()

    # A kill after a shrink is rolled back. Any other asks for a raise.
    pods = {pod["metadata"]["labels"]["app"]: pod for pod in cluster.pods(namespace, 6)}
    for name in ("cart", "search"):
        cluster.mark_oom_killed(pods[name], datetime.now(UTC))
    (state, _), urgent_run = scene.starts_an_apply(WATCH)
    assert (state, scene.resized()) == ("success", {"web"})
    assert airflow.question(urgent_run, "approval shop")["subject"].startswith("Out of memory: resize 1 ")

    rollback = ana.trigger(ROLLBACK, namespace=namespace)
    assert airflow.finish(rollback)[0] == "success"
    assert (scene.untouched(), target()) == (True, 40)
    told = [post for post in airflow.inboxes.posts if post.startswith(("*Applied", "*Rolled back"))]
    assert [post.split()[0] for post in told] == ["*Applied"] * 2 + ["*Rolled"] * 2
    assert "OOM-killed" in told[2]
    assert "ana asked for it." in told[3]

    cluster_token = json.loads(cluster.kubeconfig("applier").read_text())["users"][0]["user"]["token"]
    logs = "".join(path.read_text() for path in airflow.local.home.rglob("*.log"))
    xcoms = json.dumps(airflow("GET", "/dags/~/dagRuns/~/taskInstances/~/xcomEntries"))
    assert "Fetching usage" in logs
    assert not [s for s in (TOKEN, cluster_token) if s in logs + xcoms + str(vars(airflow.inboxes))]


def test_a_time_out_means_no_auto_needs_nobody_and_a_bad_cluster_stops_nothing(
    scene, airflow, cluster, namespace
):
    scene = scene(
        ("cart", "Deployment", "shop"),
        ("ledger", "DeploymentConfig", "billing"),
        ("stray", "Deployment", "typo"),
        approval_timeout_hours=15 / 3600,  # longer than the asking process takes to exit
        clusters=[{"name": "good"}, {"name": "bad", "connection": "missing"}],
        max_mode="auto",
        teams=TEAMS,
        waves={"soak_minutes": 0},
    )
    cluster.merge(scene.ledger, {"metadata": {"annotations": {"autopilot/mode": "auto"}}})
    table = airflow.autopilot.table
    bad_watch = {"list_clusters": "success", "watch good": "success", "watch bad": "failed"}
    assert scene.watch() == ("failed", bad_watch)

    (state, tasks), run = scene.starts_an_apply(RECOMMEND)
    assert (state, tasks["extract good"], tasks["extract bad"]) == ("failed", "success", "failed")
    assert "Airflow has no connection missing" in table("plans")["failures"].item()[0]
    wait_for(scene.resized, "the automatic change")
    assert scene.watch() == ("failed", bad_watch)
    (told_once,) = airflow.mails("all", "autopilot_watch: watch (bad) failed")
    assert "Airflow has no connection missing" in told_once

    tasks = airflow.finish(run)[1]
    assert (tasks["waves mode auto"], tasks["waves shop"], tasks["approval typo"]) == (
        "success",
        "success",
        "failed",
    )
    assert scene.resized() == {"ledger"}
    answers = table("approvals")[["channel", "decision"]].to_numpy().tolist()
    assert sorted(answers) == [["airflow", "timed_out"], ["policy", "approved"]]
    assert airflow.mails("typo", "Nobody is assigned to approve for the team")

    mistakes = airflow.trigger(APPLY, plan="no-such-plan"), airflow.trigger(ROLLBACK, namespace="no-such")
    assert [airflow.finish(mistake)[0] for mistake in mistakes] == ["failed"] * 2


@pytest.mark.slow
def test_from_a_bigquery_table_to_a_patched_deployment_with_its_audit_in_bigquery(
    airflow, bigquery, cluster, namespace
):
    cart = cluster.create(workload(namespace, "cart", annotations={"autopilot/mode": "auto"}))
    cluster.roll_out(cart)
    times = pd.date_range(end=datetime.now(UTC), periods=36, freq="5min", unit="us")
    names = {"namespace": namespace, "workload": "cart", "container": "app"}
    rows = pd.DataFrame({"at": times, **names, "cpu_cores": 0.2, "mean_bytes": 1e8})
    warehouse = bigquery.warehouse()
    airflow.autopilot.configure(
        warehouse=warehouse,
        bigquery=bigquery.settings,
        usage_bigquery={"table": bigquery.load(rows, partition_by="at")},
        usage_columns={"timestamp": "at", "memory_bytes": "mean_bytes"},
        namespaces=[namespace],
        max_mode="auto",
        recommender="moving-window",
        guardrails={"shrink_history_days": 0.1},
        waves={"soak_minutes": 0},
    )
    # The stand-in cannot create one table from two tasks at once.
    open_warehouse(config.load(airflow.autopilot.config_file), create=True)
    earlier = airflow.runs(APPLY)
    watch, recommend = airflow.trigger(WATCH), airflow.trigger(RECOMMEND)
    # Only the default connection says that there is a cluster.
    assert airflow.finish(watch)[1]["watch default"] == "success"
    assert airflow.finish(recommend)[0] == "success"
    (run,) = wait_for(lambda: airflow.runs(APPLY) - earlier, "the plan's apply", 30)
    assert airflow.finish(run)[0] == "success"

    assert cluster.resources(cart)["requests"] == {"cpu": "500m", "memory": "1Gi"}
    audit = bigquery.api.query(
        """SELECT changes.workload, channel, decision FROM changes
           JOIN approvals USING (change_id) JOIN outcomes USING (change_id) WHERE status = 'done'""",
        dataset=warehouse.removeprefix("bigquery://").replace("/", "."),
    )
    assert audit.to_pylist() == [{"workload": "cart", "channel": "policy", "decision": "approved"}]


@pytest.mark.slow
def test_a_tuning_that_wins_is_used_once_it_is_approved(airflow, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(n_workloads=20, days=13))
    airflow.autopilot.configure(warehouse=str(tmp_path / "warehouse"), **fleets.WASTEFUL)

    def cpu_model():
        return airflow.autopilot.run("--usage", usage).row("w00")["cpu_model"]

    before = cpu_model()
    tuning = airflow.trigger(TUNE)
    assert "It won again on the last 3" in airflow.question(tuning)["body"]
    assert cpu_model() == before
    assert airflow.mails("all", "Size the fleet with new costs?")
    airflow.answer(tuning, "Approve")
    assert airflow.finish(tuning)[0] == "success"
    assert cpu_model() != before

    # As on a worker with a disk of its own.
    (tmp_path / "warehouse").rename(tmp_path / "elsewhere")
    assert airflow.finish(airflow.trigger(TUNE))[0] == "failed"
    logs = "".join(path.read_text() for path in airflow.local.home.rglob("dag_id=autopilot_tune/**/*.log"))
    assert ("Mount one volume there on every worker" in logs, (tmp_path / "warehouse").exists()) == (
        True,
        False,
    )


def test_the_shipped_dag_files_load_without_heavy_libraries(tmp_path):
    program = """
import runpy, sys
dags = [runpy.run_path(path)["dag"] for path in sys.argv[1:]]
heavy = {"duckdb", "deltalake", "numba", "sklearn", "autopilot.pipeline"} & set(sys.modules)
print([dag.dag_id for dag in dags], dags[1].schedule, dags[4].schedule, heavy)
"""
    command = [sys.executable, "-c", program, *sorted((ROOT / "dags").glob("*.py"))]
    loaded = subprocess.run(
        command, env={"AIRFLOW_HOME": tmp_path}, capture_output=True, text=True, check=True
    )
    assert loaded.stdout.endswith(f"{list(DAGS)} @hourly */5 * * * * set()\n")
