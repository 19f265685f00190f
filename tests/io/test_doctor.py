import json
import os
import re
import socket
import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest
import yaml

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.checks import Health
from autopilot.model.config import Config
from autopilot.model.errors import ServerError
from autopilot.pipeline.doctor import cluster as of_cluster
from autopilot.pipeline.doctor import examining, metrics, sources, storage
from autopilot.pipeline.doctor import prometheus as of_prometheus
from autopilot.warehouse.opening import open_warehouse
from tests.support import manifests, metrics_api, prometheus
from tests.support.processes import ROOT, free_port, wait_for
from tests.support.product import invoke
from tests.support.prometheus import DAY, HOUR, History
from tests.support.proxy import proxy

OK, WARNING, FAILED, UNKNOWN = Health
NOW = datetime.now(UTC)


class Found(dict):
    def __init__(self, checks):
        super().__init__((check.name, check) for check in checks)

    @property
    def gaps(self):
        return {name: check.status for name, check in self.items() if check.status != OK}


def by_name(result):
    checks = json.loads(result.out)["checks"]
    return {"/".join(filter(None, [c["part"], c["cluster"], c["name"]])): c for c in checks}


@pytest.fixture(scope="module")
def url(tmp_path_factory, installed):
    """One store, with a setup under each value of the label `cluster`."""
    installed("prometheus", "promtool")
    history = History(days=8.1, end=NOW.timestamp())
    lately, pod = (HOUR, 0), {"namespace": "shop", "pod": "web", "container": "app"}
    for metric in metrics.USED:
        alive = (9 * DAY, 0) if metric.name == metrics.MEMORY else lately
        history.add(metric.name, 1, alive, counter=True, cluster="whole", **pod)
    history.add("kube_job_labels", 1, lately, cluster="whole", namespace="shop", label_queue="a")
    history.usage("shop", "web", alive=(2.5 * DAY, 0), cluster="bare")
    history.owner("monitoring", "Pod", "web", "Job", "a", lately, cluster="bare", exported_namespace="shop")
    history.usage("shop", "web", alive=(300, 0), cluster="new")
    history.owner("shop", "Pod", "web", "StatefulSet", "web", (300, 0), cluster="new")
    history.add(metrics.CPU, 1, lately, cluster="unlabelled", pod_name="web")
    for minutes in (3, 6):
        history.ages, history.scrape_seconds = History(1, minutes * 60, history.end).ages, minutes * 60
        history.usage("shop", "web", alive=lately, cluster=f"every-{minutes}")
    folder = tmp_path_factory.mktemp("prometheus")
    prometheus.backfill(folder, history)
    with prometheus.serving(folder) as address:
        yield address


def of_store(url, setup, settings=(), **top):
    given = {"url": url, "selector": setup and f'cluster="{setup}"', **dict(settings)}
    config = Config(clusters=[{"prometheus": given}], **top)
    return Found(of_prometheus.checks(config, config.clusters[0], NOW))


def test_it_knows_each_metric_that_a_run_reads():
    text = "".join(path.read_text() for path in (ROOT / "autopilot/sources/prometheus").glob("*.py"))
    named = set(re.findall(r"[\"']((?:container|kube)_\w+)[\"']", text))
    prefixes = {name for name in named if name.endswith("_container")}
    endings = {*re.findall(r"\{(?:p|prefix)\}(_\w+[a-z])[\"']", text)}
    read = named - prefixes | {prefix + ending for prefix in prefixes for ending in endings}
    assert read == {metric.name for metric in metrics.USED} | {"kube_job_labels"}


def test_a_whole_prometheus_passes(url):
    found = of_store(url, "whole", job_pool_label="queue")
    assert found.gaps == {}
    assert {metric.name for metric in metrics.USED} | {"kube_job_labels", "one cluster"} < set(found)
    assert (found["scrape interval"].detail, found["history"].detail) == ("60 seconds.", "At least 7 days.")


def test_optional_metrics_and_a_short_history_are_warnings_that_say_what_is_lost(url):
    found = of_store(url, "bare", job_pool_label="queue")
    assert FAILED not in found.gaps.values()
    assert {found.gaps[m.name] for m in metrics.USED if not m.is_cadvisors} == {WARNING}
    assert found.gaps["container_memory_rss"] == found.gaps["kube_job_labels"] == WARNING
    assert "wrong labels. Optional: without it, only pods that are alive" in found["kube_pod_owner"].detail
    assert "honor_labels" in found["kube_pod_owner"].fix
    assert found["history"].detail.startswith("Under 3 days. Nothing shrinks until there are 7 days")


def test_a_metric_that_may_rightly_be_absent_is_unknown_and_young_pods_give_the_interval(url):
    found = of_store(url, "new")
    assert found.gaps["kube_job_owner"] == found.gaps["container_cpu_cfs_periods_total"] == UNKNOWN
    assert found.gaps["kube_pod_container_status_restarts_total"] == WARNING
    assert found["scrape interval"].detail == "60 seconds."
    assert "Advice needs 2 hours" in found["history"].detail


def test_without_usage_it_fails_and_goes_on(url):
    found = of_store(url, "unlabelled")
    assert found.gaps[metrics.CPU] == found.gaps[metrics.MEMORY] == FAILED
    assert "wrong labels" in found[metrics.CPU].detail
    assert "No series" in found[metrics.MEMORY].detail
    assert found.gaps["scrape interval"] == found.gaps["history"] == UNKNOWN


@pytest.mark.parametrize(("minutes", "status"), [(3, WARNING), (6, FAILED)])
def test_rare_scrapes_are_found_and_the_fix_works(url, minutes, status):
    check = of_store(url, f"every-{minutes}")["scrape interval"]
    assert (check.status, check.detail.split()[0]) == (status, str(minutes * 60))
    fixed = {"rate_window_minutes": re.search(r"rate_window_minutes: (\d+)", check.fix)[1]}
    assert of_store(url, f"every-{minutes}", fixed)["scrape interval"].status == OK


def test_pooled_clusters_and_a_history_setting_that_is_too_short(url):
    found = of_store(url, "", history_days=3)
    assert found.gaps == {"one cluster": FAILED, "history": WARNING}
    assert "prometheus.selector" in found["one cluster"].detail
    assert "Raise history_days" in found["history"].fix


def test_with_tenancy_each_question_names_its_namespace(url):
    def tenants_only(request):
        return None if "namespace" in request.fields else (400, b"no namespace")

    with proxy(url, tenants_only) as front:
        found = of_store(front.url, "whole", {"namespace_tenancy": True}, namespaces=["shop", "shpo"])
        assert of_store(front.url, "whole", {"namespace_tenancy": True}).gaps == {"connection": UNKNOWN}
    assert found.gaps == {"namespaces": WARNING}
    assert found["namespaces"].detail == "No usage in shpo."


def test_one_refused_query_stops_no_other_and_no_secret_is_quoted(url):
    def refuse_rss(request):
        return (400, request.headers["authorization"].encode()) if b"memory_rss" in request.body else None

    with proxy(url, refuse_rss) as front:
        found = of_store(front.url, "whole", {"headers": {"Authorization": "Bearer hunter2"}})
    assert found.gaps == {"container_memory_rss": FAILED}
    assert "hunter2" not in str(found)


def as_user(cluster, user, namespaces=(), settings=(), **top):
    given = {"kubeconfig": cluster.kubeconfig(user), **dict(settings)}
    config = Config(clusters=[given], namespaces=namespaces, **top)
    return Found(of_cluster.checks(config, config.clusters[0], NOW))


@pytest.fixture(scope="module")
def shop(cluster):
    name = cluster.namespace()
    cluster.create(manifests.workload(name, "web", replicas=0, annotations={}))
    return name


def test_the_roles_in_deploy_pass(cluster, shop):
    with metrics_api.serving(cluster):
        found = as_user(cluster, "applier", [shop], defaults={"mode": "auto", "pace": "hourly"})
    assert found.gaps == {}
    assert found["workloads"].detail == "1 found, and 1 opted in to changes."
    assert found["version"].detail.startswith("Kubernetes v1.")
    assert found["connection"].detail == "Signed in as applier."


def test_a_reader_fails_only_once_a_workload_opts_in(cluster, shop):
    gaps = {"apply permissions": WARNING, "lease": WARNING, "metrics API": WARNING}
    assert as_user(cluster, "reader", [shop]).gaps == gaps
    found = as_user(cluster, "reader", [shop], defaults={"mode": "approve"})
    assert found.gaps == gaps | {"apply permissions": FAILED, "lease": FAILED}
    assert (
        f"In {shop} it cannot patch replicationcontrollers, pods/resize" in found["apply permissions"].detail
    )
    bind = f"kubectl create rolebinding autopilot-apply -n {shop} --clusterrole=autopilot-apply --user=reader"
    assert bind in found["apply permissions"].fix
    assert found["metrics API"].fix == "Install metrics-server."

    by_git = as_user(cluster, "reader", [shop], defaults={"mode": "approve", "delivery": "git"})
    assert by_git["apply permissions"].detail.startswith(f"In {shop} it cannot create events. ")


def test_roles_bound_by_namespace(cluster, shop, namespace):
    cluster.create(manifests.workload(namespace, "web", replicas=0))
    cluster.create(manifests.workload(namespace, "odd", replicas=0, annotations={"autopilot/mode": "yes"}))
    everywhere = as_user(cluster, "nobody")
    assert (everywhere.gaps["read permissions"], everywhere.gaps["workloads"]) == (FAILED, UNKNOWN)
    assert "create clusterrolebinding autopilot-read" in everywhere["read permissions"].fix

    for kind in ("read", "apply"):
        role = next(yaml.safe_load_all((ROOT / f"deploy/{kind}-role.yaml").read_text()))
        binding = manifests.binding(role, ["nobody"]) | {"kind": "RoleBinding"}
        binding["metadata"]["namespace"] = namespace
        cluster.create(binding)

    def once_bound():
        found = as_user(cluster, "nobody", [namespace])
        return found["apply permissions"].status == OK and found

    found = wait_for(once_bound, "the bindings", seconds=10)
    assert found.gaps == {"nodes": WARNING, "annotations": WARNING, "lease": FAILED, "metrics API": WARNING}
    assert f"{namespace}/odd" in found["annotations"].detail
    both = as_user(cluster, "nobody", [namespace, shop])["read permissions"]
    assert (both.status, namespace in both.detail, shop in both.detail) == (FAILED, False, True)


def test_namespaces_that_do_not_exist(cluster):
    found = as_user(cluster, "admin", ["nowhere"], {"lease_namespace": "gone"})
    assert (found.gaps["workloads"], found.gaps["lease"]) == (FAILED, WARNING)
    assert found["lease"].detail.startswith("There is no namespace gone.")


def test_an_old_cluster_with_a_broken_metrics_server(cluster, shop, monkeypatch):
    """The real server's answers, less what an old one lacks."""
    real = Kubernetes.get

    def get(self, path, **query):
        if path.startswith("/apis/metrics.k8s.io"):
            raise ServerError("unavailable", status=503)
        text = json.dumps(real(self, path, **query))
        return json.loads(
            text.replace("pods/resize", "pods/x").replace('"autoscaling/v2"', '"autoscaling/x"')
        )

    monkeypatch.setattr(Kubernetes, "get", get)
    found = as_user(cluster, "applier", [shop])
    assert found.gaps == {"version": FAILED, "in-place resize": WARNING, "metrics API": WARNING}
    assert "describe apiservice v1beta1.metrics.k8s.io" in found["metrics API"].fix
    asked = as_user(cluster, "applier", [shop], defaults={"mode": "auto", "delivery": "in-place"})
    assert asked.gaps["in-place resize"] == FAILED


def test_a_folder_as_the_warehouse(tmp_path, monkeypatch):
    config = Config(warehouse=tmp_path / "a/warehouse")
    assert Found(storage.checks(config)).gaps == {}
    assert list(tmp_path.iterdir()) == []

    warehouse = open_warehouse(config, create=True)
    assert [check.detail for check in storage.checks(config)][1:] == [
        "Version 1.",
        "This user may write there.",
    ]
    warehouse.replace("schema_version", pd.DataFrame(index=[0]), version=99)
    assert Found(storage.checks(config)).gaps == {"schema": FAILED}

    (tmp_path / "file").touch()
    assert Found(storage.checks(Config(warehouse=tmp_path / "file/warehouse"))).gaps == {"writing": FAILED}
    # No mode keeps root out, and the tests may run as root.
    monkeypatch.setattr(os, "access", lambda path, _: path.parts[-2:] != ("usage", "_delta_log"))
    assert Found(storage.checks(config))["writing"].detail.endswith("usage/_delta_log is not writable.")


def samples(days, **columns):
    times = pd.date_range(end=NOW, periods=days * 24, freq="h")
    return pd.DataFrame(
        {"timestamp": times, "workload": "web", "cpu_cores": 0.5, "memory_bytes": 2e8, **columns}
    )


def test_a_usage_file(tmp_path):
    def of_file(rows, **top):
        rows.to_csv(tmp_path / "usage.csv", index=False)
        config = Config(usage_file=tmp_path / "usage.csv", **top)
        return Found(sources.of_file(config, config.usage_file, NOW))

    assert of_file(samples(8, pod="a")).gaps == {}
    means = {"memory_has_peaks": False}
    assert of_file(samples(2), usage_columns=means).gaps == dict.fromkeys(
        ["history", "memory peaks", "pods"], WARNING
    )
    status, detail = of_file(samples(1).drop(columns="cpu_cores"))["file"][1:3]
    assert (status, "cpu_cores" in detail) == (FAILED, True)


@pytest.mark.slow
def test_bigquery_as_source_and_warehouse(bigquery):
    def examined(table, warehouse):
        config = Config(bigquery=bigquery.settings, usage_bigquery={"table": table}, warehouse=warehouse)
        n_jobs = len(bigquery.jobs())
        source, stored = (Found(section.checks) for section in examining.examine(config, NOW, 60))
        assert all(job.get("dryRun") for job in bigquery.jobs()[n_jobs:])
        return source, stored

    location = bigquery.warehouse()
    source, stored = examined(bigquery.load(samples(1, pod="a"), partition_by="timestamp"), location)
    assert (source.gaps, stored.gaps) == ({"history": UNKNOWN}, {"writing": UNKNOWN})

    open_warehouse(Config(bigquery=bigquery.settings, warehouse=location), create=True)
    source, stored = examined(bigquery.load(samples(1)), location)
    assert (source.gaps, stored.gaps) == ({"history": UNKNOWN, "cost": WARNING, "pods": WARNING}, {})
    assert examined(f"{bigquery.dataset()}.missing", location)[0].gaps == {"table": FAILED}


def test_bigquery_that_refuses():
    denial = {"error": {"code": 403, "message": "Denied", "errors": [{"reason": "accessDenied"}]}}
    with proxy("", lambda _: (403, json.dumps(denial).encode())) as front:
        settings = {"project": "p", "endpoint": front.url, "anonymous": True}
        config = Config(bigquery=settings, usage_bigquery={"table": "p.d.t"}, warehouse="bigquery://p/w")
        sections = examining.examine(config, NOW, 60)
    assert [section.part for section in sections] == ["source", "warehouse"]
    assert all(s.checks[0].status == FAILED and "Grant BigQuery" in s.checks[0].detail for s in sections)


@pytest.mark.slow
def test_s3_as_the_warehouse(s3_settings):
    config = Config(warehouse="s3://audit/doctor", s3=s3_settings)
    assert Found(storage.checks(config))["schema"].detail.startswith("Nothing is stored yet")
    open_warehouse(config, create=True)
    found = Found(storage.checks(config))
    assert (found.gaps, found["schema"].detail) == ({"writing": UNKNOWN}, "Version 1.")


@pytest.mark.parametrize(
    ("status", "code", "cause"), [(403, "AccessDenied", "credentials"), (404, "NoSuchBucket", "Create it")]
)
def test_s3_that_refuses(status, code, cause):
    with proxy("", lambda _: (status, f"<Error><Code>{code}</Code></Error>".encode())) as front:
        s3 = {"endpoint": front.url, "region": "us-east-1", "anonymous": True}
        found = Found(storage.checks(Config(warehouse="s3://audit/x", s3=s3)))
    assert found.gaps == {"connection": FAILED, "the rest": UNKNOWN}
    assert cause in found["connection"].detail


def test_the_command_checks_every_cluster_and_changes_nothing(autopilot, cluster, shop, url, tmp_path):
    good = {
        "kubeconfig": str(cluster.kubeconfig("reader")),
        "prometheus": {"url": url, "selector": 'cluster="whole"'},
    }
    autopilot.configure(clusters=[good])
    lenient = autopilot("doctor", "-n", shop, "-n", "shop")
    assert lenient.exit_code == 0, lenient.out
    assert "  warning  metrics API: metrics.k8s.io is not installed" in lenient.out
    assert "Fix: Install metrics-server." in lenient.out
    assert autopilot("doctor", "-n", shop, "-n", "shop", "--strict").exit_code == 1

    expired = json.loads(cluster.kubeconfig("reader").read_text())
    expired["users"][0]["user"]["token"] = "hunter2"
    bad = {
        "kubeconfig_text": json.dumps(expired),
        "prometheus": {"url": url.replace("//", "//me:hunter2@") + "/x"},
    }
    elsewhere = {"name": "north", "connection": "north", "prometheus": {"connection": "north_usage"}}
    autopilot.configure(
        clusters=[bad | {"name": "west"}, good | {"name": "east"}, elsewhere], namespaces=[shop]
    )
    result = autopilot("doctor", "--output", "json")
    found = by_name(result)
    assert result.exit_code == 1
    for name, status in {"west": "failed", "east": "ok", "north": "unknown"}.items():
        assert {found[f"{part}/{name}/connection"]["status"] for part in ("prometheus", "kubernetes")} == {
            status
        }
    assert "renew the kubeconfig's token" in found["kubernetes/west/connection"]["detail"]
    assert "hunter2" not in result.out + result.err
    assert [path.name for path in tmp_path.iterdir()] == ["autopilot.yaml"]


def test_a_faulty_config_stops_the_checks_only_if_it_hides_where_the_servers_are(autopilot):
    autopilot.configure(defaults={"mode": "aprove"}, history_days=0, recommender="best")
    result = autopilot("doctor", "-o", "json")
    found = by_name(result)
    assert result.exit_code == 2
    assert re.search("defaults.mode.*history_days", found["config/settings"]["detail"])
    assert (
        found["config/recommender"]["status"] == found["prometheus/default/connection"]["status"] == "failed"
    )
    assert found["warehouse/connection"]["detail"] == str(autopilot.location)

    for fault in ({"clusers": []}, {"clusters": [{"contxt": "a"}]}):
        autopilot.configure(**fault)
        result = autopilot("doctor", "-o", "json")
        assert (result.exit_code, list(by_name(result))) == (2, ["config/settings", "config/the rest"])
    assert "Cannot read" in invoke("doctor", "--config", autopilot.folder / "missing.yaml").out


def pointed_at(port):
    address = f"http://me:hunter2@127.0.0.1:{port}"
    kubeconfig = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": address}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    cluster = {"kubeconfig_text": json.dumps(kubeconfig), "prometheus": {"url": address}}
    s3 = {"endpoint": address, "region": "us-east-1", "anonymous": True}
    return {"clusters": [cluster], "warehouse": "s3://audit/x", "s3": s3}


@pytest.mark.parametrize("listens", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_servers_that_are_silent_or_down_do_not_keep_it_from_ending(autopilot, listens):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        autopilot.configure(**pointed_at(silent.getsockname()[1] if listens else free_port()))
        words = ["doctor", "--config", autopilot.config_file, "--timeout", "0.3" if listens else "60"]
        # Below the clients' own time-outs, so that waiting for one of those fails the test.
        result = subprocess.run(
            [sys.executable, "-m", "autopilot", *words], cwd=ROOT, capture_output=True, text=True, timeout=100
        )
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.count("failed   connection: " + "No answer in 0.3 seconds" * listens) == 3
    assert "hunter2" not in result.stdout
