"""Pod mode from end to end, in an Airflow that does not have Autopilot installed."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote

import pytest

from autopilot.airflow.local import LocalAirflow
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support import fleets
from tests.support import kubelet as played
from tests.support.airflow import AirflowApi, RefusedError
from tests.support.inboxes import inboxes
from tests.support.manifests import workload
from tests.support.processes import ROOT, free_port, wait_for
from tests.support.product import Autopilot, invoke
from tests.support.prometheus import History
from tests.support.proxy import proxy

pytestmark = pytest.mark.slow

TOKEN = "prometheus-token-hunter2"
NAMES = ("apply", "recommend", "rollback", "tune", "watch")
APPLY, RECOMMEND, ROLLBACK, TUNE, WATCH = (f"autopilot_{name}" for name in NAMES)
SHARED = """
from airflow.providers.smtp.notifications.smtp import SmtpNotifier

mail = SmtpNotifier(to="shop@example.test", subject="{{ notice.subject }}", html_content="{{ notice.html }}")
shared = {"default_args": {"retries": 0, "poke_interval": 20}, "team_notifiers": {"shop": mail}}
IMAGE ="""
# Spares each task the seconds that the provider takes to load.
EXECUTOR = """
from airflow.executors.local_executor import LocalExecutor

class Executor(LocalExecutor):
    def start(self):
        import airflow.providers.cncf.kubernetes.operators.pod
        import airflow.sdk.execution_time.task_runner
        super().start()
"""


def _bare_python(folder):
    uv = [Path(sys.executable).with_name("uv"), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    packages = ["apache-airflow", "apache-airflow-providers-cncf-kubernetes"]
    options = ["--python", folder, "--constraint", ROOT / "constraints.txt"]
    subprocess.run([*uv, "pip", "install", *options, *packages], check=True)
    return str(folder / "bin" / "python")


def _write_dags(folder):
    """What `init` writes, in a subfolder, with a volume and a notifier and without schedules."""
    invoke("init", folder, "--dags", folder / "dags" / "team", "--pods", "example.invalid/autopilot:1")
    file = folder / "dags" / "team" / "autopilot_in_pods.py"
    text = file.read_text().replace("\nIMAGE =", SHARED).replace("_dag(", "_dag(**shared, ")
    for name in ("recommend", "tune", "watch"):
        text = text.replace(f"{name}_dag(", f"{name}_dag(schedule=None, ")
    file.write_text(text.replace("(IMAGE,", '(IMAGE, warehouse_claim="shared",'))


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    _write_dags(folder)
    python = _bare_python(folder / "venv")
    (folder / "preloading.py").write_text(EXECUTOR)
    with (
        mock.patch.dict(os.environ, AIRFLOW_HOME=str(folder / "home-of-the-forks")),
        played.playing(cluster, tmp_path_factory.mktemp("node"), played.forked) as kubelet,
        inboxes() as seen,
    ):
        settings = seen.connections | {
            "PYTHONPATH": str(folder),
            "AIRFLOW__CORE__EXECUTOR": "preloading.Executor",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
            "AIRFLOW_CONN_KUBERNETES_DEFAULT": kubelet.airflow_connection(),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,ana:user",
        }
        with mock.patch.object(sys, "executable", python):
            local = LocalAirflow(folder / "home", folder / "dags", free_port(), settings)
            serving = ExitStack()
            serving.enter_context(local.serving())
        # A run starts up to ten pods, one after another.
        with serving, mock.patch("tests.support.airflow.RUN_SECONDS", 900):
            api = AirflowApi(local)
            wait_for(lambda: all(api("GET", f"/dags/autopilot_{name}") for name in NAMES), "the DAGs", 300)
            warehouse = kubelet.folder / "shared" / "autopilot"
            yield SimpleNamespace(api=api, kubelet=kubelet, seen=seen, warehouse=warehouse)


def test_from_advice_through_a_teams_answer_to_rollback(site, cluster, namespace, serve):
    api, kubelet, ana = site.api, site.kubelet, AirflowApi(site.api.local, "ana")
    history, bodies = History(scrape_seconds=120), {}
    for name in ("cart", "search"):
        body = workload(namespace, name)
        body["metadata"]["labels"] = {"team": "shop"}
        bodies[name] = cluster.create(body)
        cluster.roll_out(body)
        history.workload(namespace, name)

    def cpu_requests():
        return [cluster.resources(body)["requests"]["cpu"] for body in bodies.values()]

    def starts_an_apply(dag):
        earlier = api.runs(APPLY)
        state, tasks = api.finish(api.trigger(dag))
        assert state == "success", tasks
        return wait_for(lambda: api.runs(APPLY) - earlier, "a plan").pop()

    def needs_the_token(request):
        return None if request.headers.get("authorization") == f"Bearer {TOKEN}" else (401, b"")

    with proxy(serve(history), needs_the_token) as prometheus:
        teams = {"shop": {"approvers": [{"id": "ana", "name": "ana"}]}}
        config = {"namespaces": [namespace], "teams": teams, "waves": {"soak_minutes": 0}}
        connection = {"conn_type": "http", "host": prometheus.url, "password": TOKEN}
        kubelet.set_secret("autopilot-config", {"autopilot.yaml": json.dumps(config)})
        kubelet.set_secret("autopilot-env", {"AIRFLOW_CONN_AUTOPILOT_PROMETHEUS": json.dumps(connection)})

        run = starts_an_apply(RECOMMEND)
        assert api.question(run, "approval shop")["subject"].startswith("Resize 2 workloads of shop?")
        with pytest.raises(RefusedError, match="403"):
            api.answer(run, "Approve", "approval shop")
        ana.answer(run, "Approve", "approval shop", leave_out=["mistyped"])
        wait_for(
            lambda: any("approved nothing" in mail.html for mail in site.seen.mails), "a new request", 600
        )
        assert api.finish(api.trigger(WATCH))[0] == "success"
        ana.answer(run, "Approve", "approval shop", leave_out=[f"default/{namespace}/Deployment/search"])
        wait_for(lambda: cpu_requests() == ["500m", "1"], "the change", 600)
        cluster.roll_out(bodies["cart"])
        assert api.finish(run)[0] == "success"

        killed = next(
            pod for pod in cluster.pods(namespace, 4) if pod["metadata"]["labels"]["app"] == "search"
        )
        cluster.mark_oom_killed(killed, datetime.now(UTC))
        urgent = starts_an_apply(WATCH)
        assert api.question(urgent, "approval shop")["subject"].startswith("Out of memory: resize 1 ")

        assert api.finish(ana.trigger(ROLLBACK, namespace=namespace))[0] == "success"
        assert cpu_requests() == ["1", "1"]

    answers = DeltaWarehouse(site.warehouse).read("approvals", ["decision"])
    assert answers[["approver", "decision"]].to_numpy().tolist() == [["ana", "approved"], ["ana", "rejected"]]
    mails = "".join(mail.html for mail in site.seen.mails)
    assert all(words in mails for words in ("Resize 2 workloads", "Applied", "ana asked for it."))

    xcoms = api("GET", "/dags/~/dagRuns/~/taskInstances/~/xcomEntries?limit=100")["xcom_entries"]
    values = [
        api(
            "GET",
            "/dags/{dag_id}/dagRuns/{}/taskInstances/{task_id}/xcomEntries/{key}?map_index={map_index}".format(
                quote(x["run_id"]), **x
            ),
        )["value"]
        for x in xcoms
        # Airflow keeps the answer there itself.
        if not x["task_id"].endswith("approval")
    ]
    assert max(len(json.dumps(value)) for value in values) < 120
    logs = "".join(path.read_text() for path in api.local.home.rglob("*.log"))
    assert "Fetching usage" in logs
    assert TOKEN not in logs + mails + json.dumps([values, kubelet.pods]) + str(kubelet.logs)
    assert kubelet.listed() == []


def test_a_tuning_is_used_once_it_is_approved(site, tmp_path):
    usage = fleets.write(tmp_path / "usage.parquet", fleets.varied(n_workloads=20, days=13))
    autopilot = Autopilot(tmp_path)
    autopilot.configure(warehouse=str(site.warehouse), **fleets.WASTEFUL)
    site.kubelet.set_secret("autopilot-config", {"autopilot.yaml": autopilot.config_file.read_text()})

    def cpu_model():
        return autopilot.run("--usage", usage).row("w00")["cpu_model"]

    before, run = cpu_model(), site.api.trigger(TUNE)
    assert "It won again on the last 3" in site.api.question(run)["body"]
    site.api.answer(run, "Approve")
    assert site.api.finish(run)[0] == "success"
    assert cpu_model() != before
