"""The main job: real Prometheus, real Airflow, real API server."""

import json
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from autopilot.airflow.local import LocalAirflow
from tests.support import fleets, manifests
from tests.support.airflow import AirflowApi
from tests.support.manifests import workload
from tests.support.processes import ROOT, free_port, wait_for
from tests.support.product import Autopilot
from tests.support.prometheus import History
from tests.support.proxy import proxy

RECOMMEND, APPLY, TUNE = "autopilot_recommend", "autopilot_apply", "autopilot_tune"
TOKEN = "prometheus-token-hunter2"
# The shipped DAGs, less the hourly schedule and the wait between tries, so the tests say when runs start.
DAG_FILE = """
from autopilot.airflow.dags import apply_dag, recommend_dag, tune_dag  # airflow dag
recommend = recommend_dag(schedule=None, default_args={"retries": 0})
apply = apply_dag(default_args={"retries": 0})
tune = tune_dag(schedule=None, default_args={"retries": 0})
"""


@pytest.fixture(scope="module")
def airflow(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    (folder / "dags").mkdir()
    (folder / "dags" / "autopilot_dags.py").write_text(DAG_FILE)
    autopilot = Autopilot(folder)
    settings = {
        "AUTOPILOT_CONFIG": str(autopilot.config_file),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
    }
    local = LocalAirflow(folder / "home", folder / "dags", free_port(), settings)
    with local.serving():
        api = AirflowApi(local)
        extra = json.dumps({"kube_config": cluster.kubeconfig("applier").read_text()})
        api(
            "POST",
            "/connections",
            {"connection_id": "autopilot_kubernetes", "conn_type": "kubernetes", "extra": extra},
        )
        wait_for(
            lambda: all(api("GET", f"/dags/{dag}") for dag in (APPLY, RECOMMEND, TUNE)), "the DAGs to load"
        )
        api.autopilot = autopilot
        yield api


@pytest.fixture
def scene(airflow, cluster, namespace, serve):
    history = History(scrape_seconds=120)
    bodies = [
        cluster.create(workload(namespace, *names))
        for names in (("cart", "Deployment"), ("shop", "DeploymentConfig"))
    ]
    for body in bodies:
        history.workload(namespace, body["metadata"]["name"], body["kind"])

    def needs_the_token(request):
        return None if request.headers.get("authorization") == f"Bearer {TOKEN}" else (401, b"")

    def plan_by_dag():
        """Gives the recommend run's end, and the apply run that its plan started."""
        earlier = airflow.runs(APPLY)
        ended = airflow.finish(airflow.trigger(RECOMMEND, namespaces=[namespace]))
        assert ended[1]["publish_plan"] == "success", ended
        (started,) = wait_for(lambda: airflow.runs(APPLY) - earlier, "the asset to start an apply run")
        return ended, started

    def rows(table):
        changes = airflow.autopilot.table("changes").query(
            "namespace == @namespace", local_dict={"namespace": namespace}
        )
        stored = airflow.autopilot.table(table)
        return stored[stored["run_id"].isin(changes["run_id"])]

    airflow.autopilot.configure()
    with proxy(serve(history), needs_the_token) as seen:
        connection = {
            "connection_id": "autopilot_prometheus",
            "conn_type": "http",
            "host": seen.url,
            "password": TOKEN,
        }
        airflow("POST", "/connections", connection)
        yield SimpleNamespace(
            bodies=bodies,
            plan_by_dag=plan_by_dag,
            rows=rows,
            cpu=lambda: [cluster.resources(b)["requests"]["cpu"] for b in bodies],
        )
        airflow("DELETE", "/connections/autopilot_prometheus")


def test_reject_changes_nothing_then_approve_patches_and_rollback_restores(
    scene, airflow, cluster, namespace
):
    (state, tasks), first_request = scene.plan_by_dag()
    assert state == "success"
    assert {"fit_fleet_models", "workload_guardrails", "fleet_guardrails"} < set(tasks)
    question = airflow.question(first_request)
    assert question["subject"].startswith("Resize 2 workloads? It saves $")
    assert (
        f"| DeploymentConfig default/{namespace}/shop | app | 1 → 500m | - | 1Gi → 512Mi |"
        in question["body"]
    )

    # The waiting request holds up neither the next plan nor its request.
    _, second_request = scene.plan_by_dag()
    airflow.question(second_request)
    airflow.answer(first_request, "Reject")
    assert airflow.finish(first_request)[1]["apply_approved"] == "skipped"
    assert [cluster.get(body)["spec"] for body in scene.bodies] == [body["spec"] for body in scene.bodies]
    assert scene.rows("outcomes").empty

    airflow.answer(second_request, "Approve")
    assert airflow.finish(second_request)[0] == "success"
    assert scene.cpu() == ["500m", "500m"]

    retry = {"dry_run": False, "only_failed": False, "dag_run_id": unquote(second_request.rpartition("/")[2])}
    assert (
        airflow("POST", f"/dags/{APPLY}/clearTaskInstances", retry | {"task_ids": ["apply_approved"]})[
            "total_entries"
        ]
        == 1
    )
    assert airflow.finish(second_request)[0] == "success"

    approvals = scene.rows("approvals").sort_values("decided_at")
    assert approvals["decision"].tolist() == ["rejected"] * 2 + ["approved"] * 2
    assert set(approvals["approver"]) == {"admin"}
    assert sorted(scene.rows("outcomes")["status"]) == ["done"] * 2 + ["started"] * 2
    assert (len(scene.rows("recommendations")), len(scene.rows("verdicts"))) == (4, 4)
    assert (
        not airflow.autopilot.table("usage").duplicated(["source", "namespace", "pod", "window_start"]).any()
    )

    undone = airflow.autopilot(
        "rollback", approvals["run_id"].iloc[-1], "--yes", "--kubeconfig", cluster.kubeconfig("applier")
    )
    assert undone.exit_code == 0
    assert [cluster.get(body)["spec"] for body in scene.bodies] == [body["spec"] for body in scene.bodies]

    cluster_token = json.loads(cluster.kubeconfig("applier").read_text())["users"][0]["user"]["token"]
    logs = "".join(path.read_text() for path in airflow.local.home.rglob("*.log"))
    xcoms = json.dumps(airflow("GET", "/dags/~/dagRuns/~/taskInstances/~/xcomEntries"))
    assert "Fetching usage" in logs
    assert not [secret for secret in (TOKEN, cluster_token) if secret in logs + xcoms]


def test_a_time_out_means_no_auto_needs_nobody_and_a_bad_cluster_stops_nothing(scene, airflow, cluster):
    airflow.autopilot.configure(
        approval_timeout_hours=1 / 3600,
        clusters=[{"name": "good"}, {"name": "bad", "connection": "missing"}],
        max_mode="auto",
    )
    cluster.merge(scene.bodies[1], {"metadata": {"annotations": {"autopilot/mode": "auto"}}})
    (state, tasks), request = scene.plan_by_dag()
    assert (state, tasks["extract good"], tasks["extract bad"]) == ("failed", "success", "failed")
    assert "Airflow has no connection missing" in scene.rows("plans")["failures"].item()[0]

    assert airflow.finish(request)[1]["apply_approved"] == "skipped"
    assert scene.cpu() == ["1", "500m"]
    answers = scene.rows("approvals")[["channel", "decision"]].to_numpy().tolist()
    assert sorted(answers) == [["airflow", "timed_out"], ["policy", "approved"]]

    by_hand = airflow.trigger(APPLY, plan="no-such-plan")
    airflow.autopilot.configure()
    assert airflow.finish(by_hand)[0] == "failed"


def test_an_hpas_target_is_approved_with_the_request_and_follows_the_rollout(scene, airflow, cluster):
    cart = scene.bodies[0]
    hpa = cluster.create(manifests.hpa(cart, [manifests.utilisation(40)], minReplicas=2))
    cluster.roll_out(cart)

    def target():
        return cluster.get(hpa)["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"]

    _, request = scene.plan_by_dag()
    assert "| 2 | 4 | 40% → 80% |" in airflow.question(request)["body"]
    airflow.answer(request, "Approve")
    sensor = f"{request}/taskInstances/finish_approved"
    wait_for(
        lambda: airflow("GET", sensor)["state"] == "up_for_reschedule", "the sensor to free its worker", 120
    )
    assert (scene.cpu()[0], target()) == ("500m", 40)
    cluster.roll_out(cart)
    assert (airflow.finish(request)[0], target()) == ("success", 80)


def test_a_tuning_that_wins_is_used_once_it_is_approved(airflow, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(n_workloads=20, days=13))
    airflow.autopilot.configure(warehouse=str(tmp_path / "warehouse"), **fleets.WASTEFUL)

    def cpu_model():
        return airflow.autopilot.run("--usage", usage).row("w00")["cpu_model"]

    before = cpu_model()
    tuning = airflow.trigger(TUNE)
    assert "It won again on the last 3" in airflow.question(tuning)["body"]
    assert cpu_model() == before
    airflow.answer(tuning, "Approve")
    assert airflow.finish(tuning)[0] == "success"
    assert cpu_model() != before


def test_the_shipped_dag_files_load_without_heavy_libraries(tmp_path):
    program = """
import runpy, sys
dags = [runpy.run_path(path)["dag"] for path in sys.argv[1:]]
heavy = {"duckdb", "deltalake", "numba", "sklearn", "autopilot.pipeline"} & set(sys.modules)
print([dag.dag_id for dag in dags], dags[1].schedule, heavy)
"""
    command = [sys.executable, "-c", program, *sorted((ROOT / "dags").glob("*.py"))]
    loaded = subprocess.run(
        command, env={"AIRFLOW_HOME": tmp_path}, capture_output=True, text=True, check=True
    )
    assert loaded.stdout.endswith(f"{[APPLY, RECOMMEND, TUNE]} @hourly set()\n")
