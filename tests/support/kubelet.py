"""Plays the kubelet for one namespace: it runs each pod's command natively, and serves its log.

It gives the command the pod's variables, Secrets, volumes and a token of its service account. It pulls no
image and isolates nothing. A volume becomes a folder, and only the variables are pointed at that.
"""

import base64
import json
import multiprocessing
import os
import re
import runpy
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import yaml

from autopilot.model.errors import ServerError
from tests.support.manifests import manifest
from tests.support.processes import ROOT

NAMESPACE, NODE = "autopilot", "played"
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_PYTHON = sys.executable
_PRELOADED = [
    *(f"autopilot.airflow.tasks.{dag}" for dag in ("apply", "recommend", "rollback", "tune", "watch")),
    *("autopilot.warehouse.delta", "kubernetes.utils.quantity", "numba", "sklearn.ensemble", __name__),
]


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def spawned(words, env, log):
    with log.open("wb") as file:
        return subprocess.Popen(words, env=env, cwd="/", stdout=file, stderr=file)


def forked(words, env, log):
    """For `python -m`: forks a process that has the libraries loaded, which saves seconds for each pod."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=_run_module, args=(words, env, log))
    process.start()
    return SimpleNamespace(
        terminate=process.terminate, kill=process.kill, wait=lambda: process.join() or process.exitcode
    )


def _run_module(words, env, log):
    assert words[:2] == ["python", "-m"]
    os.environ.clear()
    os.environ.update(env)
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = words[2:]
    runpy.run_module(words[2], run_name="__main__")


class Kubelet:
    def __init__(self, cluster, folder, start):
        self.cluster, self.folder, self._start = cluster, folder, start
        #: Every pod that was started, its process, and its log as pairs of a time and a line.
        self.pods, self.processes, self.logs = {}, {}, {}
        self.ended = {}

    def set_secret(self, name, values):
        secret = manifest("v1", "Secret", NAMESPACE, name, stringData=values)
        with suppress(ServerError):
            self.cluster.delete(secret)
        self.cluster.create(secret)

    def kubeconfig(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        token = self.cluster.api.send("POST", path, {"spec": {}})["status"]["token"]
        kubeconfig = json.loads(self.cluster.kubeconfig("nobody").read_text())
        kubeconfig["users"][0]["user"] = {"token": token}
        return json.dumps(kubeconfig)

    def airflow_connection(self):
        """With no more rights than deploy/pods.yaml gives to Airflow."""
        extra = {"kube_config": self.kubeconfig("airflow", "airflow-worker")}
        return json.dumps({"conn_type": "kubernetes", "extra": extra})

    def listed(self):
        return [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in self.cluster.api.list_all(_PODS)]

    def watch(self, stop):
        with ThreadPoolExecutor(16) as pool:
            runs = []
            while not stop.wait(0.2):
                for pod in self.listed():
                    name = pod["metadata"]["name"]
                    if name not in self.pods:
                        self.pods[name], self.logs[name], self.ended[name] = pod, [], threading.Event()
                        runs.append(pool.submit(self._run, name, pod))
                    elif "deletionTimestamp" in pod["metadata"] and name in self.processes:
                        self.processes[name].terminate()
            for process in self.processes.values():
                process.kill()
        for run in runs:
            run.result()

    def _run(self, name, pod):
        self.cluster.api.send(
            "POST",
            f"{_PODS}/{name}/binding",
            manifest("v1", "Binding", NAMESPACE, name, target={"name": NODE}),
        )
        (container,) = pod["spec"]["containers"]
        env = self._env(pod, container, self.folder / name)
        words = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", word)
            for word in container["command"] + container.get("args", [])
        ]
        of_image = {"PATH": f"{Path(_PYTHON).parent}:{os.defpath}", "PYTHONPATH": str(ROOT)}
        log = self.folder / name / "log"
        process = self.processes[name] = self._start(words, env | of_image, log)
        self._report(pod, "Running", {"running": {"startedAt": _now()}})
        status = process.wait()
        self.logs[name] = [(_now(), line) for line in log.read_bytes().splitlines(keepends=True)]
        code = status if status >= 0 else 128 - status
        end = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": _now()}
        self._report(pod, "Failed" if code else "Succeeded", {"terminated": end})
        self.ended[name].set()
        with suppress(ServerError):
            if "deletionTimestamp" in self.cluster.get(pod)["metadata"]:
                self.cluster.api.send("DELETE", f"{_PODS}/{name}", {"gracePeriodSeconds": 0})

    def _report(self, pod, phase, state):
        status = {
            "name": "base",
            "image": "x",
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": state,
        }
        self.cluster.merge(pod, {"status": {"phase": phase, "containerStatuses": [status]}}, "/status")

    def _env(self, pod, container, own):
        own.mkdir()
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounts = {m["mountPath"]: self._mount(volumes[m["name"]], own) for m in container["volumeMounts"]}
        env = {}
        for source in container["envFrom"]:
            with suppress(ServerError):
                env |= self._secret(source["secretRef"]["name"])
        for variable in container["env"]:
            value = variable["value"]
            mount = next((path for path in mounts if Path(value).is_relative_to(path)), None)
            env[variable["name"]] = str(mounts[mount] / Path(value).relative_to(mount)) if mount else value
        # In place of the token that a real pod finds under /var/run.
        (own / "kubeconfig").write_text(self.kubeconfig(NAMESPACE, pod["spec"]["serviceAccountName"]))
        return env | {"KUBECONFIG": str(own / "kubeconfig")}

    def _mount(self, volume, own):
        claim = volume.get("persistentVolumeClaim")
        folder = self.folder / claim["claimName"] if claim else own / volume["name"]
        folder.mkdir(exist_ok=True)
        if "secret" in volume:
            for name, text in self._secret(volume["secret"]["secretName"]).items():
                (folder / name).write_text(text)
        return folder

    def _secret(self, name):
        data = self.cluster.get(manifest("v1", "Secret", NAMESPACE, name))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}


def _log_server(kubelet):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            name, query = url.path.split("/")[3], parse_qs(url.query)
            if "follow" in query:
                kubelet.ended[name].wait()
            self.send_response(200)
            self.end_headers()
            for time, line in kubelet.logs[name]:
                self.wfile.write(f"{time} ".encode() * ("timestamps" in query) + line)

        def log_message(self, *_):
            pass

    server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Logs), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(kubelet.cluster.folder / "tls.crt", kubelet.cluster.folder / "tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    return server


def _install(cluster):
    """deploy/pods.yaml as it is shipped, and the service account that it names for Airflow."""
    of_airflow = [
        manifest("v1", "Namespace", None, "airflow"),
        manifest("v1", "ServiceAccount", "airflow", "airflow-worker"),
    ]
    for body in [*yaml.safe_load_all((ROOT / "deploy" / "pods.yaml").read_text()), *of_airflow]:
        try:
            cluster.create(body)
        except ServerError as error:
            assert error.status == 409, error


@contextmanager
def playing(cluster, folder, start=spawned):
    _install(cluster)
    kubelet, stop = Kubelet(cluster, folder, start), threading.Event()
    with _log_server(kubelet) as server, ThreadPoolExecutor(2) as pool:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
            "allocatable": {"cpu": "64", "memory": "256Gi"},
        }
        node = cluster.create(manifest("v1", "Node", None, NODE, status=status))
        pool.submit(server.serve_forever, 0.05)
        watching = pool.submit(kubelet.watch, stop)
        try:
            yield kubelet
        finally:
            stop.set()
            server.shutdown()
            cluster.delete(node)
            watching.result()
