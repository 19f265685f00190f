"""A real control plane with no kubelet: pods are created, and stay Pending."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import urllib3
import yaml

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.config import ClusterSettings
from autopilot.model.kinds import pod_spec_path
from tests.support import manifests
from tests.support.processes import ROOT, free_port, program, running, wait_for

# `reader` and `applier` hold exactly the roles in deploy/, and `nobody` holds none.
# One test binds those roles to `tenant`, by namespace.
USERS = ("admin", "reader", "applier", "nobody", "tenant")
_CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,resourcequota,serviceaccount,"
    "horizontalpodautoscaling,disruption"
)


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.api = Kubernetes(ClusterSettings(kubeconfig=self.kubeconfig("admin")))

    def kubeconfig(self, user):
        return self.folder / f"{user}.kubeconfig"

    def path(self, body, named=True):
        version, metadata = body["apiVersion"], body["metadata"]
        parts = ["/apis" if "/" in version else "/api", version]
        parts += ["namespaces", metadata["namespace"]] if "namespace" in metadata else []
        return "/".join([*parts, body["kind"].lower() + "s", *([metadata["name"]] if named else [])])

    def create(self, body):
        return self.api.send("POST", self.path(body, named=False), body)

    def get(self, body):
        return self.api.get(self.path(body))

    def delete(self, body):
        self.api.send("DELETE", self.path(body))

    def merge(self, body, patch, subresource=""):
        kind = "application/merge-patch+json"
        return self.api.send("PATCH", self.path(body) + subresource, patch, content_type=kind)

    def namespace(self, annotations=None):
        name = f"team-{secrets.token_hex(3)}"
        self.create(manifests.manifest("v1", "Namespace", None, name, annotations))
        wait_for(
            lambda: self.api.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "a service account"
        )
        return name

    def pods(self, namespace, at_least):
        def listed():
            pods = self.api.list_all(f"/api/v1/namespaces/{namespace}/pods")
            return len(pods) >= at_least and [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in pods]

        return wait_for(listed, "pods")

    def mark_running(self, pod, ready=True, age=timedelta(hours=1)):
        """Reports a start as the kubelet would."""
        since = f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%SZ}"
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": since}
        self.merge(
            pod, {"status": {"phase": "Running", "startTime": since, "conditions": [condition]}}, "/status"
        )

    def roll_out(self, body):
        """Starts a Deployment's pods as they come, until its rollout is complete."""

        def is_complete():
            for pod in self.pods(body["metadata"]["namespace"], 1):
                is_own = pod["metadata"]["labels"]["app"] == body["metadata"]["name"]
                if is_own and pod["status"]["phase"] == "Pending":
                    self.mark_running(pod)
            live = self.get(body)
            counts = {live["status"].get(n) for n in ("replicas", "updatedReplicas", "readyReplicas")}
            is_seen = live["status"]["observedGeneration"] == live["metadata"]["generation"]
            return is_seen and counts == {live["spec"]["replicas"]}

        wait_for(is_complete, "a rollout")

    def report(self, pod, **fields):
        """Adds to the status of the container `app`, as the kubelet would."""
        blank = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 0}
        (status,) = pod["status"].get("containerStatuses") or [blank]
        self.merge(pod, {"status": {"containerStatuses": [status | fields]}}, "/status")

    def mark_oom_killed(self, pod, at):
        ended = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": f"{at:%Y-%m-%dT%H:%M:%SZ}"}
        self.report(pod, restartCount=1, lastState={"terminated": ended})

    def answer_resize(self, pod, pending=None):
        """Puts the spec's sizes in force, or else reports why not."""
        conditions = [c for c in pod["status"]["conditions"] if c["type"] != "PodResizePending"]
        if pending:
            conditions.append({"type": "PodResizePending", "status": "True", "reason": pending})
        else:
            running = {"running": {"startedAt": pod["status"]["startTime"]}}
            self.report(pod, state=running, resources=pod["spec"]["containers"][0]["resources"])
        self.merge(pod, {"status": {"conditions": conditions}}, "/status")

    def set_resources(self, body, resources):
        path = "/spec/template/spec/containers/0/resources"
        self.api.patch(self.path(body), [{"op": "add", "path": path, "value": resources}])

    def resources(self, body, list_name="containers", index=0):
        spec = self.get(body)
        for key in pod_spec_path(body["kind"]):
            spec = spec[key]
        return spec[list_name][index].get("resources")


@contextmanager
def serving(folder):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        program(name)
    port, etcd, peer = free_port(), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
    _write_credentials(folder, port)
    etcd_flags = f"""--data-dir=etcd --unsafe-no-fsync
        --listen-client-urls={etcd} --advertise-client-urls={etcd}
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    api_flags = f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --external-hostname=localhost --endpoint-reconciler-type=none
        --tls-cert-file=tls.crt --tls-private-key-file=tls.key --cert-dir=. --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:{port}
        --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
        --service-cluster-ip-range=127.77.0.0/24"""
    controller_flags = f"""--kubeconfig=admin.kubeconfig --secure-port=0 --bind-address=127.0.0.1
        --leader-elect=false --flex-volume-plugin-dir=flex --kube-api-qps=200 --kube-api-burst=400
        --horizontal-pod-autoscaler-sync-period=1s --horizontal-pod-autoscaler-downscale-stabilization=0s
        --controllers={_CONTROLLERS}"""
    with ExitStack() as stack:
        stack.enter_context(running("etcd", folder, *etcd_flags.split()))
        stack.enter_context(running("kube-apiserver", folder, *api_flags.split()))
        cluster = Cluster(folder)
        wait_for(lambda: cluster.api.get("/api/v1/namespaces/default"), "the API server")
        _install(cluster)
        # The controller manager exits unless the server is healthy within 10 s, which a busy machine misses.
        with urllib3.PoolManager(ca_certs=str(folder / "tls.crt"), retries=False) as pool:
            health = f"https://127.0.0.1:{port}/healthz"
            wait_for(lambda: pool.request("GET", health).status == 200, "the API server's health")
        stack.enter_context(running("kube-controller-manager", folder, *controller_flags.split()))
        wait_for(lambda: cluster.api.get("/api/v1/namespaces/default/serviceaccounts/default"), "controllers")
        yield cluster


def _write_credentials(folder, port):
    for command in (
        "ecparam -name prime256v1 -genkey -noout -out sa.key",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost "
        "-addext subjectAltName=IP:127.0.0.1,DNS:localhost -keyout tls.key -out tls.crt",
    ):
        subprocess.run([program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)
    tokens = {user: secrets.token_hex() for user in USERS}
    lines = [f"{tokens[user]},{user},{user}{',system:masters' * (user == 'admin')}\n" for user in USERS]
    (folder / "tokens.csv").write_text("".join(lines))
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "tls.crt")}
    for user, token in tokens.items():
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        (folder / f"{user}.kubeconfig").write_text(json.dumps(kubeconfig))


def _install(cluster):
    for kind, api_version in manifests.CUSTOM_KINDS.items():
        cluster.create(manifests.stand_in_definition(kind, api_version))
    for path in sorted((ROOT / "deploy").glob("*-role.yaml")):
        for role in yaml.safe_load_all(path.read_text()):
            cluster.create(role)
            users = ["applier", "reader"] if path.name == "read-role.yaml" else ["applier"]
            cluster.create(manifests.binding(role, users))
