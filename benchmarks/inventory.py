"""Times listing a cluster and describing its containers.

A real control plane makes one namespace of Deployments, with two pods each and an HPA on every other one.
It would take minutes to make 10,000, so a stand-in serves copies of that namespace, page by page.
"""

import json
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from autopilot.clients.kubernetes import PAGE_SIZE, Kubernetes
from autopilot.cluster import inventory
from autopilot.model.config import ClusterSettings, Config
from benchmarks import printing, timing
from benchmarks.made_up import PER_NAMESPACE
from tests.support import kubernetes, manifests


def measure(folder, quick):
    with kubernetes.serving(folder) as cluster:
        namespace = _fill(cluster)
        replies = _replies(cluster.api)
    costs = {}
    for n_workloads in (50, 500) if quick else (1000, 10_000):
        with _serving(folder, _pages(replies, namespace, n_workloads // PER_NAMESPACE)) as client:
            cost = timing.call(lambda: len(_read(client).containers), repeats=3)
        assert cost.output == n_workloads
        costs[n_workloads] = {"The inventory": cost}
    caption = "Medians of 3. A stand-in in the same process serves copies of a real API server's objects."
    printing.growth(caption, "Deployments", costs)


def _read(client):
    return inventory.read(client, Config(), datetime.now(UTC))


def _fill(cluster):
    namespace = cluster.namespace()
    for n in range(PER_NAMESPACE):
        body = cluster.create(manifests.workload(namespace, f"service-{n}"))
        if n % 2:
            cluster.create(manifests.hpa(body, [manifests.utilisation(70)]))
    cluster.pods(namespace, 2 * PER_NAMESPACE)
    return namespace


def _replies(client):
    """What the server says to each request of an inventory, by path."""
    replies, get = {}, client.get
    client.get = lambda path, **query: replies.setdefault(path, get(path, **query))
    _read(client)
    return replies


def _pages(replies, namespace, n_copies):
    """Each reply's bytes, by its path and the token that asks for it."""
    pages = {}
    for path, reply in replies.items():
        own = [text for text in map(json.dumps, reply.get("items", [])) if namespace in text]
        if not own:
            pages[path, "0"] = json.dumps(reply).encode()
            continue
        items = [
            re.sub(r'("uid": ")', rf"\g<1>{n}-", text.replace(namespace, f"team-{n}"))
            for n in range(n_copies)
            for text in own
        ]
        for start in range(0, len(items), PAGE_SIZE):
            end = start + PAGE_SIZE
            metadata = json.dumps({"continue": str(end) if end < len(items) else ""})
            pages[path, str(start)] = (
                f'{{"metadata":{metadata},"items":[{",".join(items[start:end])}]}}'.encode()
            )
    return pages


@contextmanager
def _serving(folder, pages):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = urlsplit(self.path)
            page = pages[asked.path, *parse_qs(asked.query).get("continue", ["0"])]
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        kubeconfig = json.loads((folder / "nobody.kubeconfig").read_text())
        kubeconfig["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{server.server_port}"}
        (path := folder / "stand-in.kubeconfig").write_text(json.dumps(kubeconfig))
        threading.Thread(target=server.serve_forever).start()
        try:
            yield Kubernetes(ClusterSettings(kubeconfig=path))
        finally:
            server.shutdown()
