"""The three metrics APIs that the real HPA controller reads, on loopback."""

import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.manifests import manifest
from tests.support.processes import wait_for

_GROUPS = {
    "metrics.k8s.io": ("pods", "PodMetrics"),
    "custom.metrics.k8s.io": ("pods/sessions", "MetricValueList"),
    "external.metrics.k8s.io": ("queue", "ExternalMetricValueList"),
}


def _answer(served, url):
    group, _, *rest = unquote(url.path).split("/")[2:]
    now, version = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", f"{group}/v1beta1"
    if not rest:
        name, kind = _GROUPS[group]
        resource = {
            "name": name,
            "singularName": "",
            "namespaced": True,
            "kind": kind,
            "verbs": ["get", "list"],
        }
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": version,
            "resources": [resource],
        }

    app = parse_qs(url.query).get("labelSelector", ["=" + rest[-2]])[0].partition("=")[2]
    pods = served.pods.get(app, {})

    def value(amount, name=app):
        described = {"kind": "Pod", "name": name, "namespace": rest[1], "apiVersion": "v1"}
        return {"describedObject": described, "metricName": rest[-1], "timestamp": now, "value": f"{amount}"}

    if group == "metrics.k8s.io":
        kind, items = "PodMetricsList", []
        for name, pod in pods.items():
            usage = [
                {"name": c, "usage": {r: f"{pod.usage[c, r]}" for r in ("cpu", "memory")}}
                for c in pod.containers
                if pod.usage
            ]
            metadata = {"name": name, "namespace": rest[1], "labels": {"app": app}}
            items += [{"metadata": metadata, "timestamp": now, "window": "30s", "containers": usage}] * bool(
                usage
            )
    elif rest[-1] == "sessions":
        kind, items = (
            "MetricValueList",
            [value(p.usage["", "sessions"], name) for name, p in pods.items() if p.usage],
        )
    else:
        totals = served.totals.get(app, {})
        kind, items = _GROUPS[group][1], [value(totals[rest[-1]])] if rest[-1] in totals else []
    return {"kind": kind, "apiVersion": version, "metadata": {}, "items": items}


@contextmanager
def serving(cluster):
    """Fill `pods` and `totals` by a workload's name. The first holds the model's Pods by their names."""
    served = SimpleNamespace(pods={}, totals={})

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            known = self.path.startswith("/apis/")
            body = json.dumps(_answer(served, urlsplit(self.path)) if known else {}).encode()
            self.send_response(200 if known else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.folder / "tls.crt", cluster.folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket, server.block_on_close = tls.wrap_socket(server.socket, server_side=True), False
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        bodies = [
            manifest(
                "v1",
                "Service",
                "default",
                "metrics",
                spec={"type": "ExternalName", "externalName": "localhost"},
            )
        ]
        for group in _GROUPS:
            spec = {"group": group, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
            spec |= {"service": {"namespace": "default", "name": "metrics", "port": server.server_port}}
            spec |= {"insecureSkipTLSVerify": True}
            bodies.append(
                manifest("apiregistration.k8s.io/v1", "APIService", None, f"v1beta1.{group}", spec=spec)
            )
        try:
            for body in bodies:
                cluster.create(body)
            wait_for(lambda: all(cluster.api.get(f"/apis/{g}/v1beta1") for g in _GROUPS), "the metrics APIs")
            yield served
        finally:
            for body in reversed(bodies):
                cluster.delete(body)
            server.shutdown()
