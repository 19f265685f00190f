"""A real Prometheus or VictoriaMetrics, backfilled with made-up cAdvisor and kube-state-metrics series."""

import re
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import urllib3

from autopilot.clients.prometheus import Prometheus
from autopilot.model.config import ClusterSettings
from tests.support.processes import free_port, program, running, wait_for

MIB, HOUR, DAY = 2**20, 3600, 86400


class History:
    """Series that end at `end`. A value is a number, or a function of the samples' age in seconds."""

    def __init__(self, days=8, scrape_seconds=60, end=None, **common_labels):
        self.end = int(end or time.time())
        # Off the grid of windows, as real scrapes are.
        self.ages = np.arange(self.end % scrape_seconds + 7, days * DAY, scrape_seconds)[::-1].astype(int)
        self.scrape_seconds = scrape_seconds
        self.common_labels = common_labels
        self._series = defaultdict(list)

    def add(self, metric, value, alive=(np.inf, 0), counter=False, **labels):
        """`alive` is the age at which the series starts, and that at which it ends."""
        ages = self.ages[(self.ages <= alive[0]) & (self.ages >= alive[1])]
        values = np.broadcast_to(value(ages) if callable(value) else value, ages.shape).astype(float)
        if counter:
            values = np.cumsum(values * self.scrape_seconds)
        self._series[metric].append((self.common_labels | labels, self.end - ages, values))

    def usage(self, namespace, pod, container="app", cpu=0.1, memory=200 * MIB, alive=(np.inf, 0), **labels):
        labels |= {"namespace": namespace, "pod": pod, "container": container}
        self.add("container_cpu_usage_seconds_total", cpu, alive, counter=True, **labels)
        self.add("container_memory_working_set_bytes", memory, alive, **labels)

    def owner(self, namespace, kind, name, owner_kind, owner_name, alive=(np.inf, 0), **labels):
        name_label = "job_name" if kind == "Job" else kind.lower()
        labels |= {name_label: name, "owner_kind": owner_kind, "owner_name": owner_name}
        labels["owner_is_controller"] = "true" if owner_name else ""
        self.add(f"kube_{kind.lower()}_owner", 1, alive, namespace=namespace, **labels)

    def pods(self, namespace, workload, kind="Deployment", n=2, revision="a", alive=(np.inf, 0)):
        """Adds the owner series of some pods, and returns their names."""
        between = {
            "Deployment": "ReplicaSet",
            "Rollout": "ReplicaSet",
            "DeploymentConfig": "ReplicationController",
            "CronJob": "Job",
        }.get(kind)
        parent = (between, f"{workload}-{revision}") if between else (kind, workload)
        if between:
            self.owner(namespace, *parent, kind, workload, alive)
        names = [f"{workload}-{revision}-{index}" for index in range(n)]
        for name in names:
            self.owner(namespace, "Pod", name, *parent, alive)
        return names

    def workload(self, namespace, workload, kind="Deployment", n=2, revision="a", alive=(np.inf, 0), **usage):
        names = self.pods(namespace, workload, kind, n, revision, alive)
        for name in names:
            self.usage(namespace, name, alive=alive, **usage)
        return names

    def oom_kills(self, namespace, pod, at_ages, limit_bytes, prefix="kube_pod_container", **labels):
        labels = {"namespace": namespace, "pod": pod, "container": "app"} | labels
        restarts = lambda ages: (ages[:, None] < np.array(at_ages)).sum(axis=1)  # noqa: E731
        self.add(f"{prefix}_status_restarts_total", restarts, **labels)
        self.add(
            f"{prefix}_status_last_terminated_reason", 1, (max(at_ages), 0), reason="OOMKilled", **labels
        )
        self.add(f"{prefix}_resource_limits", limit_bytes, resource="memory", unit="byte", **labels)

    def thin_out(self, prefix, stride):
        """Keeps one sample in `stride` of the metrics with this prefix."""
        for metric in [name for name in self._series if name.startswith(prefix)]:
            self._series[metric] = [
                (labels, t[::stride], v[::stride]) for labels, t, v in self._series[metric]
            ]

    def write(self, path):
        with path.open("wb") as file:
            for metric, series in self._series.items():
                for labels, seconds, values in (one for one in series if len(one[1])):
                    name = metric + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
                    value, second = (
                        pa.array(column).cast(pa.string()) for column in (values.round(3), seconds)
                    )
                    lines = pc.binary_join_element_wise(name, " ", value, " ", second, "\n", "")
                    file.write(
                        pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
                    )
            file.write(b"# EOF\n")


def client(url, kubeconfig=None, **settings):
    return Prometheus(ClusterSettings(kubeconfig=kubeconfig, prometheus={"url": url, **settings}))


def backfill(folder, history):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    history.write(folder / "history.om")
    # The hidden flag makes one block instead of one for every two hours, which is 40 times faster.
    arguments = ["tsdb", "create-blocks-from", "openmetrics", "-q", "--max-block-duration=500h"]
    subprocess.run([program("promtool"), *arguments, "history.om", "data"], cwd=folder, check=True)
    (folder / "history.om").unlink()


@contextmanager
def serving(folder, *flags, port=None, is_ready=None):
    address = f"127.0.0.1:{port or free_port()}"
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")
    with running(
        "prometheus",
        folder,
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=10y",
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}",
        *flags,
    ):
        wait_for(is_ready or (lambda: _answers(f"http://{address}/-/ready")), "Prometheus")
        yield f"http://{address}"


@contextmanager
def serving_victoria(folder, *flags):
    address = f"127.0.0.1:{free_port()}"
    flags = f"-httpListenAddr={address}", "-storageDataPath=victoria", "-retentionPeriod=12", *flags
    with running("victoria-metrics", folder, *flags):
        wait_for(lambda: _answers(f"http://{address}/health"), "VictoriaMetrics")
        yield f"http://{address}"


def import_to_victoria(url, folder, history):
    def n_added():
        metrics = urllib3.request("GET", f"{url}/metrics").data.decode()
        return int(re.search(r"^vm_rows_added_to_storage_total (\d+)", metrics, re.MULTILINE)[1])

    history.write(folder / "import.om")
    text = (folder / "import.om").read_bytes()
    n_wanted = n_added() + text.count(b"\n") - 1
    assert urllib3.request("POST", f"{url}/api/v1/import/prometheus", body=text, timeout=60).status == 204
    wait_for(lambda: n_added() >= n_wanted, "the import")
    assert _answers(f"{url}/internal/force_flush")


def _answers(url):
    return urllib3.request("GET", url, retries=False).status == 200
