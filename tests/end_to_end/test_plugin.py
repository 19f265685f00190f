"""The plugin and the provider, as a real API server finds them by their entry points."""

import html
import json
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import pytest
import urllib3

from autopilot.airflow.local import LocalAirflow
from tests.support import fleets
from tests.support.airflow import AirflowApi
from tests.support.processes import ROOT, free_port, wait_for
from tests.support.product import Autopilot

PATHS = ["", "start", "plan?id=latest", "audit", "workload", "openapi.json", "docs", "no/such/asset.css"]
DAG_FILE = """
from autopilot.airflow.dags import recommend_dag  # an Airflow DAG
dag = recommend_dag(config={config!r}, dag_id="sizing", default_args={{"retries": 0}})
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It is served under a path, and only the DAG file knows where the config is."""
    folder, port = tmp_path_factory.mktemp("plugin"), free_port()
    autopilot = Autopilot(folder)
    (folder / "dags").mkdir()
    (folder / "dags" / "sizing.py").write_text(DAG_FILE.format(config=str(autopilot.config_file)))
    settings = {
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}/ops",
        "AIRFLOW__AUTOPILOT__DAG_ID": "sizing",
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.support.api_server.PickyAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,vi:viewer,no_dag:op,no_plugins:op",
    }
    local = LocalAirflow(folder / "home", folder / "dags", port, settings)
    local.url += "/ops"
    sign_in = cache(lambda user: AirflowApi(local, user))

    def get(path, user="vi", method="GET", **headers):
        if user:
            headers["Cookie"] = f"_token={sign_in(user).token}"
        reply = urllib3.request(
            method, f"{local.url}/autopilot/{path}", headers=headers, redirect=False, timeout=120
        )
        return SimpleNamespace(status=reply.status, text=html.unescape(reply.data.decode()), **reply.headers)

    command = [sys.executable, "-m", "tests.support.api_server"]
    with local.log_file.open("w") as log:
        process = subprocess.Popen(command, cwd=ROOT, env=local.env, stdout=log, stderr=log)
    try:
        usage = fleets.write(folder / "usage.parquet", fleets.varied(n_workloads=2, days=1))
        autopilot.configure(recommender="moving-window")
        plan_id = autopilot.run("--usage", usage).plan_id
        wait_for(lambda: process.poll() or sign_in("admin"), f"the API server: see {local.log_file}", 300)
        assert process.poll() is None, local.log_file.read_text()
        yield SimpleNamespace(get=get, api=sign_in("admin"), autopilot=autopilot, plan_id=plan_id)
    finally:
        process.kill()
        process.wait()


@pytest.fixture(autouse=True)
def _configured(request):
    if "server" in request.fixturenames:
        autopilot = request.getfixturevalue("server").autopilot
        autopilot.configure(warehouse=str(autopilot.location))


def test_a_viewer_sees_the_plan_from_the_config_that_the_dag_file_names(server):
    page = server.get(f"plan?id={server.plan_id}")
    assert (page.status, server.plan_id in page.text) == (200, True)
    assert "public" not in getattr(page, "cache-control")
    assert server.get("", user=None, Authorization=f"Bearer {server.api.token}").status == 200
    assert server.get("plan?id=no-such").status == 404


@pytest.mark.parametrize("path", PATHS)
def test_an_anonymous_request_is_refused(server, path):
    page = server.get(path, user=None)
    assert (page.status, "Sign in to Airflow" in page.text) == (401, True)
    assert server.get(path, user=None, Cookie="_token=expired.or.mistyped").status in (401, 403)


@pytest.mark.parametrize("user", ["no_dag", "no_plugins"])
def test_a_user_without_the_permission_is_refused(server, user):
    for path in [*PATHS, "?dag_id=another"]:
        page = server.get(path, user)
        assert (page.status, "read plugins, and the DAG sizing" in page.text) == (403, True)


def test_nothing_but_reading_is_routed(server):
    methods = ("POST", "PUT", "PATCH", "DELETE")
    assert {server.get("plan", "admin", method).status for method in methods} == {405}


@pytest.mark.parametrize(
    ("address", "page"),
    [
        ("/ops/plugin/autopilot/ops/autopilot/plan?id=7", "./plan?id=7"),
        ("/ops/plugin/autopilot", "./"),
        ("/ops/plugin/autopilot/ops/autopilot/../elsewhere", "./"),
    ],
)
def test_the_frame_opens_at_the_page_that_the_link_named(server, address, page):
    assert server.get("start", Referer=f"http://127.0.0.1{address}").location == page


def test_a_page_says_what_the_api_server_cannot_find(server, tmp_path):
    def problem():
        page = server.get("")
        assert page.status == 503
        return page.text

    server.autopilot.configure(warehouse=str(tmp_path / "unshared"))
    assert f"finds no warehouse at {tmp_path / 'unshared'}. Run the DAG sizing" in problem()
    assert not (tmp_path / "unshared").exists()
    server.autopilot.configure(wearhouse="typo")
    assert "did you mean 'warehouse'?" in problem()
    server.autopilot.config_file.unlink()
    assert f"has no config file at {server.autopilot.config_file}" in problem()


def test_bigquery_is_reached_through_its_connection(server):
    # Nothing is sent: both answers come before a client is made.
    settings = {"connection": "google", "endpoint": f"http://127.0.0.1:{free_port()}"}
    server.autopilot.configure(warehouse="bigquery://project/dataset", bigquery=settings)
    assert "Airflow has no connection google" in server.get("").text
    extra = json.dumps({"is_anonymous": True, "key_secret_name": "kept-elsewhere"})
    server.api("POST", "/connections", {"connection_id": "google", "conn_type": "generic", "extra": extra})
    assert "cannot use the key_secret_name of the connection google" in server.get("").text


def test_it_is_in_the_navigation_and_among_the_providers(server):
    (plugin,) = [p for p in server.api("GET", "/plugins")["plugins"] if p["name"] == "autopilot"]
    assert [(view["destination"], view["href"]) for view in plugin["external_views"]] == [
        ("nav", "autopilot/start")
    ]
    assert "autopilot-autoscaler" in [p["package_name"] for p in server.api("GET", "/providers")["providers"]]


@pytest.mark.parametrize(
    ("conn_type", "label", "secret"),
    [
        ("autopilotprometheus", "URL", "secret_headers"),
        ("autopilotkubernetes", "API server", "secret_kube_config"),
    ],
)
def test_a_connection_has_a_form_and_never_shows_its_secrets(server, conn_type, label, secret):
    forms = json.loads(server.get("../ui/connections/hook_meta", "admin").text)
    (form,) = [form for form in forms if form["connection_type"] == conn_type]
    assert form["standard_fields"]["host"]["title"] == label
    assert form["extra_fields"][secret]["schema"]["format"] == "password"

    secrets = {"password": "hunter2", "extra": json.dumps({secret: '{"key": "hunter3"}'})}
    server.api("POST", "/connections", {"connection_id": conn_type, "conn_type": conn_type} | secrets)
    assert "hunter" not in json.dumps(server.api("GET", f"/connections/{conn_type}"))


def test_loading_the_plugin_and_the_dag_files_takes_no_heavy_library_and_no_network(tmp_path):
    program = """
import runpy, sys

def refuse(event, _):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        used.append(event)
        raise OSError("no network")

used = []
sys.addaudithook(refuse)
# What Airflow loads by itself is not ours to answer for.
import airflow.plugins_manager, airflow.providers.standard.operators.hitl, airflow.sdk.bases.decorator
before = set(sys.modules)
import autopilot.airflow.hooks, autopilot.airflow.plugin
autopilot.airflow.plugin.AutopilotPlugin()
dags = [runpy.run_path(path)["dag"] for path in sys.argv[1:]]
heavy = {"deltalake", "duckdb", "numba", "sklearn", "sqlglot", "autopilot.pipeline"} & set(sys.modules)
heavy |= {"fastapi", "google", "kubernetes", "numpy", "pandas", "pyarrow"} & (set(sys.modules) - before)
print(len(dags), sorted(heavy), used)
"""
    command = [sys.executable, "-c", program, *(ROOT / "dags").glob("*.py")]
    loaded = subprocess.run(command, env={"AIRFLOW_HOME": tmp_path}, cwd=ROOT, capture_output=True, text=True)
    assert loaded.stdout.endswith("5 [] []\n"), loaded.stderr
