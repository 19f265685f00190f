"""Checks one cluster: its version, its APIs, and whether Autopilot may do what its owners ask for."""

import shlex
from collections.abc import Iterator
from datetime import datetime

import pandas as pd

from autopilot.clients.kubernetes import Kubernetes
from autopilot.cluster import inventory
from autopilot.model.checks import Check, Health
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.errors import ServerError
from autopilot.model.inventory import OPTED_IN_MODES, WORKLOAD_KEY
from autopilot.model.kinds import HPA, SCALER_APIS
from autopilot.pipeline.doctor import attempts, permissions
from autopilot.pipeline.doctor.permissions import Right, few

_METRICS_GROUP = "metrics.k8s.io"
_POLICY_COLUMNS = [*WORKLOAD_KEY, "mode", "delivery", "pace", "policy_error"]


def checks(config: Config, settings: ClusterSettings, now: datetime) -> Iterator[Check]:
    if "connection" in settings.model_fields_set and not (
        settings.kubeconfig or settings.kubeconfig_text or settings.context
    ):
        # kubectl's current context may well be another cluster.
        detail = f"Doctor cannot see the Airflow Connection {settings.connection}."
        yield Check("connection", Health.UNKNOWN, detail, "Give --kubeconfig FILE or --context NAME.")
        return
    try:
        cluster = _Cluster(config, settings)
    except Exception as error:
        yield from attempts.unreachable(error, "version, permissions, workloads and metrics API")
        return
    yield Check("connection", Health.OK, f"Signed in as {cluster.user}.")
    yield from attempts.guarded("version", cluster.version())
    yield from attempts.guarded("read permissions", cluster.reading())
    yield from attempts.guarded("workloads", cluster.workloads(now))
    yield from attempts.guarded("apply permissions", cluster.applying())
    yield from attempts.guarded("lease", cluster.lease())
    yield from attempts.guarded("in-place resize", cluster.resizing())
    yield from attempts.guarded("metrics API", cluster.metrics_api())


class _Cluster:
    def __init__(self, config: Config, settings: ClusterSettings) -> None:
        self._config, self._settings = config, settings
        self._client = Kubernetes(settings)
        self._groups = {group["name"]: group for group in self._client.get("/apis")["groups"]}
        self.user = self._client.identity()
        self._may_read = False
        #: The containers in mode `approve` or `auto`, as far as they could be listed.
        self._opted_in = pd.DataFrame(columns=_POLICY_COLUMNS)

    def version(self) -> Iterator[Check]:
        version = self._client.get("/version")["gitVersion"]
        # The newest of the APIs that Autopilot cannot do without.
        needed = SCALER_APIS[HPA].api_version
        if any(v["groupVersion"] == needed for group in self._groups.values() for v in group["versions"]):
            yield Check("version", Health.OK, f"Kubernetes {version}.")
        else:
            detail = f"Kubernetes {version} does not serve {needed}, so no run can list its HPAs."
            yield Check("version", Health.FAILED, detail, "Upgrade to Kubernetes 1.23 or later.")

    def reading(self) -> Iterator[Check]:
        namespaces, rights = self._config.namespaces, self._rights("autopilot-read")
        if namespaces:
            rights = [r for r in rights if r.resource != "nodes" and r != Right("list", "", "namespaces")]
        if missing := permissions.lacking(self._client, rights, namespaces):
            fix = self._binding("read", "autopilot-read", missing)
            fix += "" if namespaces else " Or set namespaces in the config, and bind it in each."
            yield Check("read permissions", Health.FAILED, permissions.describe(missing), fix)
        else:
            self._may_read = True
            yield Check("read permissions", Health.OK, f"Held {_scope(namespaces)}.")
        beyond = [Right("list", "", "nodes"), Right("get", "", "namespaces", "kube-system", "kube-system")]
        if namespaces and permissions.lacking(self._client, beyond):
            detail = "It may not read nodes and kube-system, so no size is checked against the largest node."
            yield Check("nodes", Health.WARNING, detail, self._binding("read", "autopilot-read", beyond[:1]))

    def workloads(self, now: datetime) -> Iterator[Check]:
        if not self._may_read:
            yield Check("workloads", Health.UNKNOWN, "They cannot be listed, so who opts in is unknown.")
            return
        containers = inventory.read(self._client, self._config, now).containers
        if containers.empty:
            fix = "Check the kubeconfig's context, and namespaces in the config."
            yield Check("workloads", Health.FAILED, f"None {_scope(self._config.namespaces)}.", fix)
            return
        self._opted_in = containers[containers["mode"].isin(OPTED_IN_MODES)]
        detail = (
            f"{len(_names(containers)):,} found, and {len(_names(self._opted_in)):,} opted in to changes."
        )
        yield Check("workloads", Health.OK, detail)
        if len(faulty := containers[containers["policy_error"] != ""]):
            detail = (
                f"Blocked by a bad policy: {few(_names(faulty))}. The first: {faulty['policy_error'].iloc[0]}"
            )
            yield Check(
                "annotations", Health.WARNING, detail, "Correct their autopilot/ annotations or rules."
            )

    def applying(self) -> Iterator[Check]:
        rights, opted_in = self._rights("autopilot-apply"), self._opted_in
        if opted_in.empty:
            namespaces = list(self._config.namespaces)
            missing = permissions.lacking(self._client, rights, namespaces)
        else:
            namespaces = sorted(set(opted_in["namespace"]))
            patched = set(
                opted_in["namespace"][(opted_in["delivery"] != "git") | (opted_in["pace"] == "hourly")]
            )
            # What goes through Git leaves only an Event in the cluster.
            missing = [
                right
                for right in permissions.lacking(self._client, rights, namespaces)
                if right.namespace in patched or right.resource == "events"
            ]
        if missing:
            fix = self._binding("apply", "autopilot-apply", missing)
            fix += "" if namespaces else " Or bind it only in the namespaces that opt in."
            yield self._cannot_write("apply permissions", permissions.describe(missing), fix)
        else:
            yield Check("apply permissions", Health.OK, f"Held {_scope(namespaces)}.")

    def lease(self) -> Iterator[Check]:
        namespace = self._settings.lease_namespace
        if missing := permissions.lacking(self._client, self._rights("autopilot-lease"), [namespace]):
            fix = self._binding("apply", "autopilot-lease", missing, kind="role")
            fix += f" First change that Role's namespace to {namespace}." * (namespace != "default")
            yield self._cannot_write("lease", permissions.describe(missing), fix)
        elif self._status_of(f"/api/v1/namespaces/{namespace}") == 404:
            fix = "Create it, or change lease_namespace."
            yield self._cannot_write("lease", f"There is no namespace {namespace}.", fix)
        else:
            yield Check("lease", Health.OK, f"It may take the writers' Lease in {namespace}.")

    def resizing(self) -> Iterator[Check]:
        if any(found["name"] == "pods/resize" for found in self._client.get("/api/v1")["resources"]):
            yield Check("in-place resize", Health.OK, "The API server serves pods/resize.")
            return
        opted_in = self._opted_in
        asking = _names(opted_in[(opted_in["delivery"] == "in-place") | (opted_in["pace"] == "hourly")])
        yield Check(
            "in-place resize",
            Health.FAILED if asking else Health.WARNING,
            "Not served, so delivery: in-place and pace: hourly cannot work."
            + (f" Asked for by {few(asking)}." if asking else ""),
            "Upgrade to Kubernetes 1.33 or later, or keep to delivery: rollout or git, and pace: steady.",
        )

    def metrics_api(self) -> Iterator[Check]:
        version = self._groups.get(_METRICS_GROUP, {}).get("preferredVersion", {}).get("version") or "v1beta1"
        if (status := self._status_of(f"/apis/{_METRICS_GROUP}/{version}")) == 200:
            yield Check("metrics API", Health.OK, f"{_METRICS_GROUP} answers.")
            return
        yield Check(
            "metrics API",
            Health.WARNING,
            f"{_METRICS_GROUP} {'is not installed' if status == 404 else f'answers {status}'}. "
            "Sizing does not read it, but without it no HPA scales on CPU or memory.",
            "Install metrics-server."
            if status == 404
            else f"See why: `kubectl describe apiservice {version}.{_METRICS_GROUP}`.",
        )

    def _status_of(self, path: str) -> int:
        try:
            self._client.get(path)
        except ServerError as error:
            if error.status is None:
                raise
            return error.status
        return 200

    def _rights(self, role: str) -> list[Right]:
        return permissions.of_role(role, self._groups)

    def _cannot_write(self, name: str, detail: str, fix: str) -> Check:
        if self._opted_in.empty:
            return Check(name, Health.WARNING, f"{detail} That matters only once a workload opts in.", fix)
        return Check(name, Health.FAILED, f"{detail} So workloads that opted in cannot be changed.", fix)

    def _binding(self, file: str, role: str, missing: list[Right], kind: str = "clusterrole") -> str:
        account = self.user.removeprefix("system:serviceaccount:")
        subject = f"--serviceaccount={account}" if account != self.user else f"--user={self.user}"
        first, *others = dict.fromkeys(right.namespace for right in missing)
        binding = ["rolebinding", role, "-n", first] if first else ["clusterrolebinding", role]
        install = shlex.join(["kubectl", "apply", "-f", str(permissions.role_file(file))])
        bind = shlex.join(["kubectl", "create", *binding, f"--{kind}={role}", subject])
        return f"Run `{install}`, then `{bind}`{f', and the same in {few(others)}' if others else ''}."


def _names(containers: pd.DataFrame) -> list[str]:
    workloads = containers.drop_duplicates(WORKLOAD_KEY)
    return [f"{row.namespace}/{row.workload}" for row in workloads.itertuples()]


def _scope(namespaces: list[str] | tuple[str, ...]) -> str:
    return f"in {few(namespaces)}" if namespaces else "across the cluster"
