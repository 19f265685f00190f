"""Times a first and a later `autopilot run` beside KRR's queries, on one real Prometheus and API server.

.venv/bin/python -m benchmarks.against_krr
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import krr_queries
from tests.support import kubernetes, manifests, prometheus
from tests.support.processes import free_port
from tests.support.prometheus import DAY, HOUR, MIB, History

DAYS, SCRAPE_SECONDS, NAMESPACES = 14, 30, 10


def add_fleet(history, deployments, lifetimes):
    """Each Deployment has two pods for each of its revisions."""
    rng = np.random.default_rng(0)
    for namespace, name in deployments:
        cores, mib = rng.lognormal(-1.5, 1), rng.lognormal(6, 0.7)

        def varying(level, spread):
            return lambda ages: (
                level
                * (1 + spread * np.sin(ages * 2 * np.pi / DAY))
                * rng.lognormal(0, spread / 2, len(ages))
            )

        def whole_pages(signal):
            return lambda ages: signal(ages) // 4096 * 4096

        for revision, alive in lifetimes.items():
            memory = whole_pages(varying(mib * MIB, 0.05))
            for pod in history.workload(
                namespace, name, revision=revision, alive=alive, cpu=varying(cores, 0.4), memory=memory
            ):
                labels = {"namespace": namespace, "pod": pod}
                history.add(
                    "container_memory_rss",
                    whole_pages(varying(0.8 * mib * MIB, 0.05)),
                    alive,
                    container="app",
                    **labels,
                )
                history.add("kube_pod_status_phase", 1, alive, phase="Running", **labels)
                history.add("kube_pod_status_reason", 0, alive, reason="Evicted", **labels)


def median_seconds(work, repeats, prepare=lambda: None):
    times = []
    for _ in range(repeats):
        prepare()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(folder, n_deployments, repeats):
    deployments = [(f"team-{n % NAMESPACES}", f"service-{n}") for n in range(n_deployments)]
    store, warehouse, after_first = folder / "prometheus", folder / "warehouse", folder / "after-first-run"

    print("Backfilling all but the last hour...", file=sys.stderr)
    past = History(DAYS, SCRAPE_SECONDS, end=time.time() - HOUR)
    add_fleet(past, deployments, {"old": (np.inf, DAYS / 2 * DAY), "new": (DAYS / 2 * DAY, 0)})
    prometheus.backfill(store, past)

    (folder / "kubernetes").mkdir()
    with kubernetes.serving(folder / "kubernetes") as cluster:
        for namespace in sorted({namespace for namespace, _ in deployments}):
            cluster.create(manifests.manifest("v1", "Namespace", None, namespace))
        for namespace, name in deployments:
            cluster.create(manifests.workload(namespace, name))
        for namespace, _ in deployments[:NAMESPACES]:
            cluster.pods(namespace, at_least=2 * (n_deployments // NAMESPACES))

        def run():
            options = [
                "--prometheus",
                url,
                "--kubeconfig",
                cluster.kubeconfig("reader"),
                "--warehouse",
                warehouse,
            ]
            command = [Path(sys.executable).with_name("autopilot"), "run", "--output", "json", *options]
            rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["containers"]
            assert sum(row["recommended"]["cpu_request_cores"] is not None for row in rows) == n_deployments

        def start_from(saved):
            shutil.rmtree(warehouse, ignore_errors=True)
            if saved:
                shutil.copytree(saved, warehouse)

        port = free_port()
        with prometheus.serving(store, port=port) as url:
            first = median_seconds(run, repeats, lambda: start_from(None))
        shutil.copytree(warehouse, after_first)

        since = History((time.time() - past.end) / DAY, SCRAPE_SECONDS)
        add_fleet(since, deployments, {"new": (np.inf, 0)})
        prometheus.backfill(store, since)
        with prometheus.serving(store, port=port) as url:
            later = median_seconds(run, repeats, lambda: start_from(after_first))
            krr = median_seconds(lambda: krr_queries.send_all(url, deployments), repeats)

    print(f"{n_deployments} Deployments, {DAYS} days at {SCRAPE_SECONDS} s; medians of {repeats}")
    print(f"KRR's queries             {krr:6.1f} s")
    print(f"autopilot run, first      {first:6.1f} s  {krr / first:5.1f}x (goal: 2x)")
    print(f"autopilot run, an hour on {later:6.1f} s  {krr / later:5.1f}x (goal: 10x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--deployments", type=int, default=150)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), arguments.deployments, arguments.repeats)
