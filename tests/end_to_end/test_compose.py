"""docker-compose.yml and the Dockerfile. No container runs: their commands run natively."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.config import ClusterSettings
from autopilot.sample import credentials, metrics
from autopilot.sources import synthetic
from tests.support import compose
from tests.support.airflow import AirflowApi
from tests.support.processes import ROOT, wait_for


def test_only_loopback_is_published_and_no_secret_is_fixed(installed):
    installed("docker-compose")
    services = compose.config()["services"]
    published = {(name, p["host_ip"]) for name, service in services.items() for p in service.get("ports", [])}
    assert published == {("api-server", "127.0.0.1"), ("prometheus", "127.0.0.1")}
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert value.startswith("/secrets/") or not re.search("PASS|SECRET|KEY|TOKEN", name)
            assert not re.search(r"://[^/]*:[^/]*@", value)


def test_the_build_is_sent_what_it_copies_and_nothing_else():
    copied = {source for words in compose.instructions("COPY") for source in words[:-1]}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert ("*" in rules, {rule[1:] for rule in rules if rule.startswith("!")}) == (True, copied)
    assert all((ROOT / source).exists() for source in copied)


def test_passwords_are_private_new_for_each_stack_and_kept_at_a_restart(tmp_path):
    def start(name):
        (tmp_path / name).mkdir(exist_ok=True)
        credentials.write(tmp_path / name, "https://127.0.0.1:1", tmp_path / "certificate")
        return {path.read_text() for path in (tmp_path / name).iterdir()}

    first = start("a")
    assert (start("a"), start("b") & first) == (first, set())
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "a").iterdir()} == {0o600}


def test_the_live_metrics_carry_on_the_historys_series(tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "FLEET", [sample._replace(days=1) for sample in synthetic.FLEET[:1]])
    now = datetime(2026, 3, 1, 12, 1, tzinfo=UTC)
    metrics.write_history(tmp_path / "history.om", now)
    history = [line.split() for line in (tmp_path / "history.om").read_text().splitlines()[:-1]]
    page = dict(
        line.split() for line in metrics.Exporter(now).page(now + timedelta(seconds=100)).splitlines()
    )
    assert set(page) == {series for series, _, _ in history}
    assert now.timestamp() - 150 <= max(int(second) for _, _, second in history) < now.timestamp()
    # 0.35 cores for 100 seconds, with noise of 8%.
    assert [float(v) for name, v in page.items() if "cpu" in name] == pytest.approx([35] * 6, rel=0.3)


@pytest.mark.slow
def test_the_stack_sizes_the_fleet_changes_it_and_rolls_it_back(installed, tmp_path, monkeypatch):
    installed(
        "docker-compose", "postgres", "initdb", "psql", "prometheus", "promtool", "etcd", "kube-apiserver"
    )
    monkeypatch.setattr("tests.support.airflow.RUN_SECONDS", compose.START_SECONDS)
    with compose.Stack(tmp_path, compose.build(tmp_path)).up() as stack:
        passwords = "/state/airflow/simple_auth_manager_passwords.json.generated"
        password = json.loads(stack.run("api-server", "cat", passwords, capture_output=True).stdout)["admin"]
        url, log = stack.native("http://127.0.0.1:8080"), tmp_path / "services.log"
        api = AirflowApi(SimpleNamespace(url=url, password=lambda _: password, log_file=log, home=tmp_path))
        cluster = Kubernetes(ClusterSettings(kubeconfig=tmp_path / "secrets" / "kubeconfig"))

        def cpu_request():
            pod = cluster.get("/api/v1/namespaces/shop/pods/frontend-0")
            return pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]

        # Nobody has to ask for the first plan.
        run = min(wait_for(lambda: api.runs("autopilot_apply"), "a plan", 2 * compose.START_SECONDS))
        shown = stack.run(
            "scheduler", "autopilot", "show", "--output", "json", capture_output=True, check=True
        )
        rows = {row["workload"]: row for row in json.loads(shown.stdout)["containers"]}
        for sample in synthetic.FLEET:
            advice = rows[sample.workload]["recommended"]["cpu_request_cores"]
            assert 0.7 < advice / sample.cpu_cores < 3, sample.workload

        question = api.question(run, "approval shop")
        others = [w for w in question["params"]["leave_out"]["schema"]["examples"] if "frontend" not in w]
        assert cpu_request() == "2"
        api.answer(run, "Approve", "approval shop", leave_out=others)
        wait_for(lambda: cpu_request() == "1", "the change", compose.START_SECONDS)
        assert api.finish(api.trigger("autopilot_rollback", workload="shop/frontend"))[0] == "success"
        wait_for(lambda: cpu_request() == "2", "the rollback")

        fresh = 'count(time() - timestamp(container_memory_working_set_bytes{namespace="shop"}) < 60)'
        reply = urllib3.request(
            "GET", stack.native("http://127.0.0.1:9090/api/v1/query"), fields={"query": fresh}
        )
        n_pods = sum(sample.replicas for sample in synthetic.FLEET if sample.namespace == "shop")
        assert reply.json()["data"]["result"][0]["value"][1] == str(n_pods)
        count = ["psql", "-tAc", "SELECT count(*) FROM dag", "postgresql://airflow@postgres:5432/airflow"]
        assert stack.run("scheduler", *count, capture_output=True).stdout == b"5\n"
