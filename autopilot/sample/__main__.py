"""The commands of the services `setup` and `fleet` in docker-compose.yml."""

import logging
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Annotated, Any

import tenacity
import typer

from autopilot.clients.kubernetes import Kubernetes
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import AutopilotError
from autopilot.sample import credentials, metrics, workloads

_ROLL_OUT_SECONDS = 5
_CLUSTER_START_SECONDS = 300

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
log = logging.getLogger(__name__)


@app.command()
def setup(
    secrets: Annotated[Path, typer.Option()],
    state: Annotated[Path, typer.Option()],
    cluster: Annotated[str, typer.Option(help="The API server's URL.")],
) -> None:
    """Make the passwords and the fleet's history, unless they are there."""
    credentials.write(secrets, cluster, state / "kubernetes" / "apiserver.crt")
    if not (state / "prometheus").exists():
        metrics.write_history(state / "history.om", datetime.now(UTC))
        (state / "prometheus").mkdir()


@app.command()
def serve(
    kubeconfig: Annotated[Path, typer.Option()], listen: Annotated[str, typer.Option(metavar="HOST:PORT")]
) -> None:
    """Create the workloads, keep their pods up to date, and serve their metrics."""
    client = _seeded_cluster(kubeconfig)
    host, _, port = listen.rpartition(":")
    threading.Thread(target=_metrics_server(host, int(port)).serve_forever, daemon=True).start()
    while True:
        time.sleep(_ROLL_OUT_SECONDS)
        try:
            workloads.roll_out(client)
        except AutopilotError as error:
            log.warning("%s", error)


@tenacity.retry(
    stop=tenacity.stop_after_delay(_CLUSTER_START_SECONDS), wait=tenacity.wait_fixed(2), reraise=True
)
def _seeded_cluster(kubeconfig: Path) -> Kubernetes:
    """The API server may still be starting, and may not have written its certificate yet."""
    client = Kubernetes(ClusterSettings(name="sample", kubeconfig=kubeconfig))
    workloads.create(client)
    workloads.roll_out(client)
    return client


def _metrics_server(host: str, port: int) -> HTTPServer:
    exporter = metrics.Exporter(datetime.now(UTC))

    class Page(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = exporter.page(datetime.now(UTC)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any, **__: Any) -> None:
            """A line for each scrape would bury the warnings."""

    return HTTPServer((host, port), Page)


if __name__ == "__main__":
    app()
