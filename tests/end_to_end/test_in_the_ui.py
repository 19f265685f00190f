"""The pages, links and forms in Airflow's real UI. Each test leaves screenshots in its folder."""

import base64
import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from autopilot.airflow.local import NEEDS_TRIGGERER, LocalAirflow
from tests.support import browser
from tests.support.airflow import AirflowApi
from tests.support.manifests import workload
from tests.support.processes import free_port, wait_for
from tests.support.product import Autopilot
from tests.support.prometheus import History
from tests.support.proxy import proxy

pytestmark = pytest.mark.slow

TOKEN = "prometheus-token-hunter2"
# A task that waits in the triggerer has no label yet.
APPROVAL = "approval 0" if NEEDS_TRIGGERER else "approval no team"
DAG_FILE = """
from autopilot.airflow import dags  # Airflow DAGs

shared = {{"config": {config!r}, "default_args": {{"retries": 0, "poke_interval": 15}}}}
apply, rollback = dags.apply_dag(**shared), dags.rollback_dag(**shared)
recommend, watch = dags.recommend_dag(schedule=None, **shared), dags.watch_dag(schedule=None, **shared)
"""


@pytest.fixture(scope="module")
def autopilot(tmp_path_factory):
    return Autopilot(tmp_path_factory.mktemp("ui"))


@pytest.fixture(scope="module")
def airflow(autopilot):
    folder = autopilot.folder
    (folder / "dags").mkdir()
    (folder / "dags" / "dags.py").write_text(DAG_FILE.format(config=str(autopilot.config_file)))
    settings = {"AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False"}
    local = LocalAirflow(folder / "home", folder / "dags", free_port(), settings)
    with local.serving():
        api = AirflowApi(local)
        wait_for(lambda: api("GET", "/dags")["total_entries"] == 4, "the DAGs to load", 180)
        yield api


@pytest.fixture(scope="module")
def page(chromium, airflow):
    expect.set_options(timeout=60_000)
    with browser.tab(chromium, base_url=airflow.local.url) as page:
        page.set_default_timeout(90_000)
        page.goto("/")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(airflow.local.password())
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Autopilot", exact=True).wait_for()
        yield page


def shown(page):
    return page.frame_locator("iframe[title=Autopilot]").locator("body")


def in_ui(run):
    return run.replace("/dagRuns/", "/runs/")


def add_kubernetes(airflow, cluster):
    kubeconfig = json.loads(cluster.kubeconfig("applier").read_text())
    server, token = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]["token"]
    authority = base64.b64encode(Path(server["certificate-authority"]).read_bytes()).decode()
    connection = {"connection_id": "autopilot_kubernetes", "conn_type": "autopilotkubernetes"}
    extra = json.dumps({"certificate_authority_data": authority, "secret_kube_config": None})
    airflow(
        "POST", "/connections", connection | {"host": server["server"], "password": token, "extra": extra}
    )
    return token


def test_from_the_navigation_through_the_links_to_an_approved_change(
    airflow, page, autopilot, cluster, namespace, serve, tmp_path
):
    def needs_both(request):
        sent = request.headers.get("authorization"), request.headers.get("x-scope-orgid")
        return None if sent == (f"Bearer {TOKEN}", "shop") else (401, b"")

    def photograph(name):
        page.screenshot(path=tmp_path / f"{name}.png", animations="disabled")

    autopilot.configure(namespaces=[namespace], waves={"soak_minutes": 0})
    page.get_by_role("link", name="Autopilot", exact=True).click()
    expect(shown(page)).to_contain_text("Run the DAG autopilot_recommend")
    photograph("no-warehouse")
    # An open page of Airflow's keeps polling.
    page.goto("about:blank")

    history, bodies = History(scrape_seconds=120), {}
    for name in ("cart", "search"):
        bodies[name] = cluster.create(workload(namespace, name))
        cluster.roll_out(bodies[name])
        history.workload(namespace, name, "Deployment")
    cluster_token = add_kubernetes(airflow, cluster)
    with proxy(serve(history), needs_both) as prometheus:
        connection = {"connection_id": "autopilot_prometheus", "conn_type": "autopilotprometheus"}
        fields = {"host": prometheus.url, "password": TOKEN, "extra": '{"tenant": "shop"}'}
        airflow("POST", "/connections", connection | fields)
        watch, recommend = airflow.trigger("autopilot_watch"), airflow.trigger("autopilot_recommend")
        assert [airflow.finish(run)[0] for run in (watch, recommend)] == ["success"] * 2
    plan_id = autopilot.table("plans")["run_id"].item()

    page.goto(f"{in_ui(recommend)}/tasks/fleet_guardrails/details")
    link = page.locator(f"a[href*='{quote(plan_id)}']", has_text="Autopilot")
    link.wait_for()
    photograph("task")
    page.goto(link.get_attribute("href"))
    expect(shown(page)).to_contain_text(plan_id)

    (run,) = wait_for(lambda: airflow.runs("autopilot_apply"), "the plan's apply")
    airflow.question(run, APPROVAL)
    page.goto(f"{in_ui(run)}/tasks/release.approval/mapped/0/required_actions")
    link = page.get_by_role("link", name="in Autopilot")
    link.wait_for()
    photograph("request")
    assert link.get_attribute("href").endswith(f"plan?id={plan_id}")

    search = f"default/{namespace}/Deployment/search"
    if NEEDS_TRIGGERER:
        # This form sends text in place of a list, and marks the box as required although it is not.
        approve = page.get_by_role("button", name="Approve", exact=True)
        expect(approve).to_be_enabled()
        page.locator("[name=element_leave_out]").fill(search)
        approve.click()
    else:
        airflow.answer(run, "Approve", APPROVAL, leave_out=[search])
    wait_for(lambda: cluster.resources(bodies["cart"])["requests"]["cpu"] == "500m", "the change", 300)
    cluster.roll_out(bodies["cart"])
    assert airflow.finish(run)[0] == "success"
    assert cluster.resources(bodies["search"])["requests"]["cpu"] == "1"

    for theme in ("light", "dark"):
        # Airflow's own choice wins over the system's, which stays light.
        page.evaluate("theme => localStorage.setItem('theme', theme)", theme)
        for name, path in {"fleet": "", "plan": f"plan?id={plan_id}", "audit": "audit"}.items():
            page.goto(f"/plugin/autopilot/autopilot/{path}")
            expect(shown(page)).to_contain_text("cart")
            photograph(f"{name}-{theme}")
            red = shown(page).evaluate("body => parseInt(getComputedStyle(body).color.slice(4))")
            assert (red > 128) == (theme == "dark")

    logs = "".join(path.read_text() for path in airflow.local.home.rglob("*.log"))
    assert not [secret for secret in (TOKEN, cluster_token) if secret in logs]
    assert not [problem for problem in page.problems if "Policy" in problem or "asked for" in problem]


def test_a_connections_form_saves_what_the_tasks_read(airflow, page, tmp_path):
    page.goto("/connections")
    page.get_by_role("button", name="Add Connection").click()
    page.locator("input[name=connection_id]").fill("typed")
    page.get_by_role("dialog").get_by_role("combobox").fill("autopilot")
    page.get_by_role("option", name=re.compile("prometheus", re.I)).click()
    page.locator("input[name=host]").fill("http://127.0.0.1:1")
    page.get_by_role("button", name="Extra Fields", exact=True).click()
    page.locator("[name=element_tenant]").fill("shop")
    page.screenshot(path=tmp_path / "form.png", animations="disabled")
    page.get_by_role("button", name="Save").click()
    saved = wait_for(lambda: airflow("GET", "/connections/typed"), "the form to be saved")
    assert (saved["conn_type"], saved["host"]) == ("autopilotprometheus", "http://127.0.0.1:1")
    assert json.loads(saved["extra"])["tenant"] == "shop"
