"""A namespace of running Deployments with a history, and the stages as the DAGs call them."""

import itertools
from datetime import UTC, datetime, timedelta

from autopilot.model import config as configuration
from autopilot.model.changes import Decision
from autopilot.pipeline import run
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import approve, releases, waves
from autopilot.pipeline.watching import watch
from autopilot.warehouse.approvals import Answer
from autopilot.warehouse.delta import DeltaWarehouse
from tests.support.manifests import container, workload
from tests.support.prometheus import History


class Scene:
    """Each workload requests 1 core and 1Gi under a limit of 2Gi, and uses far less."""

    def __init__(self, cluster, namespace, serve, autopilot):
        self.cluster, self.namespace, self.autopilot = cluster, namespace, autopilot
        self._serve, self._keys = serve, itertools.count()
        self.history, self.bodies, self.notices = History(scrape_seconds=150), {}, []

    def add(self, name, mode="auto", policy=None, limits=None, memory_request="1Gi", usage=None, **spec):
        annotations = {f"autopilot/{key}": value for key, value in ({"mode": mode} | (policy or {})).items()}
        containers = spec.pop(
            "containers", [container(memory=memory_request, limits=limits or {"memory": "2Gi"})]
        )
        metadata = spec.pop("metadata", {})
        body = workload(self.namespace, name, containers=containers, annotations=annotations, **spec)
        body["metadata"] |= metadata
        self.bodies[name] = self.cluster.create(body)
        self.history.workload(self.namespace, name, body["kind"], n=1, **usage or {})

    def start(self, **config):
        self.url = self._serve(self.history)
        self.roll_out()
        self.configure(**config)
        return self

    def configure(self, names=("default",), **config):
        access = {"kubeconfig": str(self.cluster.kubeconfig("applier")), "prometheus": {"url": self.url}}
        self.autopilot.configure(
            **{
                "namespaces": [self.namespace],
                "max_mode": "auto",
                "recommender": "moving-window",
                "clusters": [{"name": name, **access} for name in names],
                "waves": {"soak_minutes": 0},
            }
            | config
        )
        loaded = configuration.load(self.autopilot.config_file)
        self.context = Context(
            loaded, DeltaWarehouse(loaded.warehouse, create=True), notify=self.notices.append
        )

    def roll_out(self, *names):
        for name in names or [name for name, body in self.bodies.items() if body["kind"] == "Deployment"]:
            self.cluster.roll_out(self.bodies[name])

    def plan(self):
        return run.run(self.context)

    def row(self, name, plan=None):
        row = (plan or self.plan()).containers.query("workload == @name").iloc[0].copy()
        row["why"] = " ".join(row["reasons"])
        return row

    def open(self, plan_id=None, by_hand=False):
        plan_id = plan_id or self.plan().id
        return releases.open_for(self.context, [plan_id], f"run {next(self._keys)}", by_hand=by_hand)

    def answer(self, release, decision=Decision.APPROVED, left_out=()):
        answer = Answer(
            decision=decision, approver="reviewer", channel="airflow", decided_at=datetime.now(UTC)
        )
        names = [str(change) for change in release.changes if change.workload in left_out]
        approve.record_answer(self.context, release, answer, names)

    def advance(self, release):
        return waves.advance(self.context, release)

    def watch(self, minutes_on=0, cluster="default"):
        later = datetime.now(UTC) + timedelta(minutes=minutes_on) if minutes_on else None
        return watch.watch(self.context, cluster, later)

    def apply(self, plan_id=None):
        return self.autopilot("apply", plan_id or self.plan().id, "--yes", "--wait", 0)

    def resources(self, name):
        return self.cluster.resources(self.bodies[name])

    def changed(self):
        return sorted(name for name in self.bodies if self.resources(name)["requests"]["cpu"] != "1")

    def pods(self, name, phase=None):
        return [
            pod
            for pod in self.cluster.pods(self.namespace, 1)
            if pod["metadata"]["labels"]["app"] == name and phase in (None, pod["status"]["phase"])
        ]

    def pod_requests(self, name, key="cpu"):
        return [pod["spec"]["containers"][0]["resources"]["requests"][key] for pod in self.pods(name)]

    def told(self, topic):
        return " ".join(f"{n.subject} {' '.join(n.lines)}" for n in self.notices if n.topic == topic)

    def verdicts(self):
        return self.autopilot.table("findings", "found_at")["verdict"].tolist()
