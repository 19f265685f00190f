"""How the history is asked for: in slices, only once, and never in part."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model import config as configuration
from autopilot.model import overrides
from autopilot.model.config import Config
from autopilot.pipeline import extract, run, sampling
from autopilot.pipeline.context import Context
from autopilot.sources.prometheus import slicing
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support.manifests import hpa, utilisation, workload
from tests.support.processes import free_port
from tests.support.prometheus import DAY, HOUR, History
from tests.support.proxy import proxy


@pytest.fixture
def history(cluster, namespace):
    def of(days):
        cluster.create(workload(namespace, "cart"))
        made = History(days)
        made.workload(namespace, "cart", cpu=lambda ages: 0.4 + 0.2 * np.sin(ages / HOUR))
        return made

    return of


@pytest.fixture
def plan_at(autopilot, cluster, namespace):
    """Plans through the Python API, where the present can be chosen."""

    def at(url, now):
        config = configuration.load(autopilot.config_file, namespaces=[namespace])
        config = overrides.with_source(
            overrides.with_cluster(config, cluster.kubeconfig("reader"), None), url, None, None
        )
        plan = run.run(Context(config, DeltaWarehouse(config.warehouse, create=True)), now)
        return plan.containers.drop(columns="run_id")

    return at


def assert_every_window_once(autopilot, days):
    for _, starts in autopilot.table("usage", "window_start").groupby("pod")["window_start"]:
        assert set(starts.diff().dropna()) == {timedelta(minutes=5)}
        assert len(starts) == pytest.approx(days * 288, abs=2)


def refusal(status, error):
    return status, json.dumps({"status": "error", "error": error}).encode()


def test_a_later_run_fetches_only_what_is_new_and_equals_a_fresh_one(history, serve, plan_at, autopilot):
    """Field case: lost state."""
    now = datetime.now(UTC)
    with proxy(serve(history(days=8))) as seen:
        plan_at(seen.url, now - timedelta(hours=1))
        seen.requests.clear()
        later = plan_at(seen.url, now)
        asked = {
            (request.fields["start"][0], request.span_seconds)
            for request in seen.requests
            if request.is_query
        }
        assert [span for _, span in asked if span] == [HOUR + 300], "the new hour, and two unsettled windows"
        assert_every_window_once(autopilot, days=8)

        shutil.rmtree(autopilot.location)
        assert plan_at(seen.url, now).equals(later)


def test_a_hole_is_filled_when_its_data_turns_up(history, serve, plan_live, autopilot):
    empty = json.dumps({"status": "success", "data": {"resultType": "matrix", "result": []}}).encode()
    made, store_is_lagging = history(days=5), True

    def hide_a_day(request):
        if (
            store_is_lagging
            and request.is_query
            and 2 * DAY < made.end - int(request.fields["end"][0]) < 3 * DAY
        ):
            return 200, empty
        return None

    with proxy(serve(made), hide_a_day) as seen:
        plan_live(seen.url)
        assert autopilot.table("usage")["window_start"].nunique() == pytest.approx(4 * 288, abs=2)
        store_is_lagging = False
        plan_live(seen.url)
    assert_every_window_once(autopilot, days=5)


def test_a_long_history_is_split_under_every_cap(history, serve, plan_live, autopilot):
    """Field cases: too many points; range cap of a managed service."""

    def cap(request):
        return (
            refusal(422, "the query time range exceeds the limit") if request.span_seconds > DAY / 2 else None
        )

    autopilot.configure(history_days=45)
    with proxy(serve(history(days=45)), cap) as seen:
        assert plan_live(seen.url).exit_code == 0
    assert_every_window_once(autopilot, days=45)


def test_an_overloaded_server_gets_few_and_smaller_queries(cluster, serve, autopilot):
    """Field case: the scan overloads Prometheus. An hour of one namespace fits here, and no more."""
    namespaces, made = [cluster.namespace() for _ in range(2)], History(days=0.25)
    for name in namespaces:
        cluster.create(workload(name, "cart"))
        made.workload(name, "cart", n=20, revision=name)
    autopilot.configure(namespaces=namespaces, clusters=[{"prometheus": {"concurrency": 2}}])
    with proxy(serve(made, "--query.max-samples=400")) as seen:
        result = autopilot.run("--prometheus", seen.url, "--kubeconfig", cluster.kubeconfig("reader"))
    assert result.exit_code == 0, result.err
    assert seen.most_at_once <= 2
    assert any(r.is_query and namespaces[0] not in r.fields["query"][0] for r in seen.requests)
    assert autopilot.table("usage")["pod"].nunique() == 40
    assert_every_window_once(autopilot, days=0.25)


@given(st.dictionaries(st.text("abc", min_size=1), st.integers(0, 300_000), min_size=1, max_size=8))
def test_slices_tile_the_span_and_stay_small(n_series):
    pieces = list(slicing.slices(range(288), list(n_series), n_series))
    cells = sorted(
        (name, window) for piece in pieces for name in piece.namespaces for window in piece.windows
    )
    assert cells == [(name, window) for name in sorted(n_series) for window in range(288)]
    assert all(len(p.windows) * sum(map(n_series.get, p.namespaces)) <= slicing.MAX_POINTS for p in pieces)


@pytest.mark.parametrize("path", ["/prometheus", "/prometheus/"])
def test_the_prefix_and_headers_are_on_every_call(history, serve, plan_live, autopilot, tmp_path, path):
    """Field case: Mimir's URL and tenant."""
    (tmp_path / "token").write_text("hunter2\n")
    autopilot.configure(
        clusters=[{"prometheus": {"headers": {"X-Scope-OrgID": 42}, "bearer_token_file": "token"}}]
    )
    with proxy(serve(history(days=0.2)), prefix="/prometheus") as seen:
        assert plan_live(seen.url + path).exit_code == 0
    assert {request.path.split("/")[4] for request in seen.requests} == {"label", "series", "query_range"}
    assert {(r.headers["x-scope-orgid"], r.headers["authorization"]) for r in seen.requests} == {
        ("42", "Bearer hunter2")
    }


def test_a_passing_failure_is_retried(history, serve, plan_live, autopilot):
    failures = [(503, b"starting"), (429, b"slow down")]
    with proxy(
        serve(history(days=0.2)), lambda r: failures.pop() if r.is_query and failures else None
    ) as seen:
        assert plan_live(seen.url).exit_code == 0
    assert_every_window_once(autopilot, days=0.2)


MATRIX = b'{"status": "success", "data": {"resultType": "matrix", "result": []}'


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ((403, b"forbidden"), "answered 403. Give it credentials"),
        ((200, MATRIX + b', "warnings": ["store east is down"]}'), "partial reply: store east is down"),
        ((200, MATRIX + b', "isPartial": true}'), "partial reply"),
        ((200, MATRIX + b"}", 5000), "No complete answer"),
        ((200, MATRIX), "not a complete answer"),
        ((200, b"<html>Sign in</html>"), "login page"),
        (refusal(422, "too many samples"), "too many samples. Raise the server's query limits"),
    ],
)
def test_a_bad_reply_is_explained_and_leaves_no_plan(history, serve, plan_live, autopilot, reply, says):
    with proxy(serve(history(days=0.2)), lambda request: reply if request.is_query else None) as seen:
        result = plan_live(seen.url.replace("//", "//user:hunter2@"))
    assert (result.exit_code, result.out) == (1, "")
    assert says in result.err
    assert autopilot.table("plans").empty
    assert "hunter2" not in result.err + autopilot.table("extractions")["error"].item()


def test_a_server_that_is_down_is_not_an_empty_history(history, serve, plan_live, autopilot):
    """Field case: Prometheus is down."""
    history(days=1)
    result = plan_live(f"http://127.0.0.1:{free_port()}")
    assert (result.exit_code, "Connection refused" in result.err) == (1, True)

    elsewhere = History(days=0.1)
    elsewhere.workload("another-namespace", "cart")
    result = plan_live(serve(elsewhere))
    assert (result.exit_code, "has no history" in result.err, "cAdvisor" in result.err) == (2, True, True)
    assert autopilot.table("plans").empty


def test_a_refused_connection_is_tried_again(history, serve, plan_live, autopilot, monkeypatch):
    """Field case: Prometheus is down. Here it is back for the second attempt."""
    url, connect = serve(history(days=0.2)), urllib3.util.connection.create_connection
    refusals = [ConnectionRefusedError()]

    def starting_up(address, *arguments, **options):
        if url.endswith(f":{address[1]}") and refusals:
            raise refusals.pop()
        return connect(address, *arguments, **options)

    monkeypatch.setattr(urllib3.util.connection, "create_connection", starting_up)
    autopilot.configure(clusters=[{"prometheus": {"concurrency": 1}}])
    assert (plan_live(url).exit_code, refusals) == (0, [])
    assert_every_window_once(autopilot, days=0.2)


def test_no_request_or_query_is_made_for_each_workload(cluster, serve, autopilot):
    """Field case: large fleet. Each workload has an HPA, so that advice on replicas is counted too."""
    sizes, made = {cluster.namespace(): n for n in (2, 30)}, History(days=0.1)
    for name, n_workloads in sizes.items():
        for n in range(n_workloads):
            cluster.create(hpa(cluster.create(workload(name, f"w{n}", replicas=0)), [utilisation(50)]))
            made.workload(name, f"w{n}", n=1)
    url, counts = serve(made), []
    for name, n_workloads in sizes.items():
        shutil.rmtree(autopilot.location, ignore_errors=True)
        with (
            proxy(url) as seen,
            mock.patch.object(Kubernetes, "send", autospec=True, side_effect=Kubernetes.send) as send,
            mock.patch.object(
                DeltaWarehouse, "_open", autospec=True, side_effect=DeltaWarehouse._open
            ) as opened,
        ):
            reader = cluster.kubeconfig("reader")
            result = autopilot.run("--prometheus", seen.url, "--kubeconfig", reader, "-n", name)
        assert len(result.plan["workloads"]) == n_workloads
        counts.append((len(seen.requests), send.call_count, opened.call_count))
    assert 0 not in counts[0]
    assert counts[0] == counts[1]


def test_queries_and_shards_grow_in_step_with_the_fleet_and_keep_their_size():
    """Field case: large fleet. The size of a shard is what bounds a task's memory."""

    def n_slices_and_shards(n_workloads):
        names = {"namespace": np.arange(n_workloads) // 50, "workload": np.arange(n_workloads)}
        fleet = pd.DataFrame(names).astype(str).assign(cluster="east", kind="Deployment", replicas=3)
        shards = extract._shard_numbers(fleet, Config(), 35)
        samples = sampling.expected_samples(fleet, Config().history_days).groupby(shards).sum()
        assert samples.max() < 1.01 * Config().samples_per_shard
        n_series = fleet.groupby("namespace")["replicas"].sum().to_dict()
        return np.array([len(list(slicing.slices(range(288), list(n_series), n_series))), len(samples)])

    large = n_slices_and_shards(15_000)
    assert large == pytest.approx(10 * n_slices_and_shards(1_500), rel=0.1)
    assert (large < 15_000 / 100).all()


def test_one_bad_cluster_does_not_stop_the_rest(history, serve, plan_live, autopilot):
    autopilot.configure(clusters=[{"name": "bad", "context": "missing"}, {"name": "good"}])
    result = plan_live(serve(history(days=0.2)))
    assert (result.exit_code, result.row()["cluster"]) == (1, "good")
    assert result.plan["failures"][0].startswith("Cluster bad: Cannot sign in")
