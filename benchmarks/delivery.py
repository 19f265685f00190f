"""Times the whole processes of apply, the watch and rollback, on a real API server."""

import json

import pandas as pd

from autopilot.model.units import MIB
from benchmarks import printing, timing
from tests.support import kubernetes, manifests

COMMANDS = {
    "Watch, with no recent change": "watch",
    "Apply": "apply latest --yes",
    "Watch, after the apply": "watch",
    "Rollback": "rollback latest --yes",
}


def measure(folder, quick):
    with kubernetes.serving(folder) as cluster:
        costs = {n: _costs(folder, cluster, n) for n in ((2, 10) if quick else (100, 1000))}
    printing.growth("Whole processes, in one wave. The control plane shares the cores.", "Deployments", costs)


def _write_usage(path, namespace, names):
    hours = pd.date_range(end=pd.Timestamp.now("UTC"), periods=8 * 24, freq="h")
    rows = pd.MultiIndex.from_product([hours, names], names=["timestamp", "workload"]).to_frame(index=False)
    rows.assign(namespace=namespace, container="app", cpu_cores=0.1, memory_bytes=200 * MIB).to_parquet(path)


def _costs(folder, cluster, n_deployments):
    namespace, names = cluster.namespace(), [f"service-{n}" for n in range(n_deployments)]
    for name in names:
        cluster.create(manifests.workload(namespace, name, replicas=1))
    cluster.pods(namespace, n_deployments)
    _write_usage(folder / "usage.parquet", namespace, names)
    config = {
        "warehouse": f"warehouse-{n_deployments}",
        "usage_file": "usage.parquet",
        "namespaces": [namespace],
        "clusters": [{"kubeconfig": str(cluster.kubeconfig("applier"))}],
        "guardrails": {"max_fleet_share": 1},
    }
    (folder / "autopilot.yaml").write_text(json.dumps(config))

    def cost_of(command):
        cost = timing.autopilot(*command.split(), "--config", folder / "autopilot.yaml")
        assert "--yes" not in command or cost.output.count("done") == n_deployments
        return cost

    cost_of("run")
    return {name: cost_of(command) for name, command in COMMANDS.items()}
