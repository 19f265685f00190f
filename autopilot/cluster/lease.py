"""One writer at a time in each cluster, by a Kubernetes Lease."""

import contextlib
import time
import uuid
from datetime import UTC, datetime, timedelta
from typing import Self

import tenacity

from autopilot.clients.kubernetes import Kubernetes, Object
from autopilot.model.errors import ServerError
from autopilot.model.kinds import Api

NAME = "autopilot"
# How long a writer that has died keeps the others out.
DURATION_SECONDS = 120
WAIT_SECONDS = 150

_LEASES = Api("/apis/coordination.k8s.io/v1", "leases")


class Lease:
    def __init__(self, client: Kubernetes, namespace: str, actor: str) -> None:
        self._client, self._namespace = client, namespace
        self._path = _LEASES.path(namespace, NAME)
        self._holder = f"{actor} ({uuid.uuid4().hex[:8]})"
        self._lease: Object = {}
        self._renewed_at = 0.0

    def __enter__(self) -> Self:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "status", None) == 409),
            stop=tenacity.stop_after_delay(WAIT_SECONDS),
            wait=tenacity.wait_random(0.2, 1),
            reraise=True,
        )(self._take)
        return self

    def __exit__(self, *_: object) -> None:
        # If this fails, the lease runs out by itself.
        with contextlib.suppress(ServerError):
            self._client.send("PUT", self._path, self._lease | {"spec": {}})

    def keep(self) -> None:
        """Call this before each write. It raises if another writer has taken over."""
        if time.monotonic() - self._renewed_at > DURATION_SECONDS / 6:
            self._hold("PUT", self._path)

    def _take(self) -> None:
        try:
            self._lease = self._client.get(self._path)
        except ServerError as error:
            if error.status != 404:
                raise
            self._lease = {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": NAME},
            }
            self._hold("POST", _LEASES.path(self._namespace))
            return
        spec = self._lease.get("spec") or {}
        if spec.get("holderIdentity") and spec.get("renewTime"):
            held_for = timedelta(seconds=spec.get("leaseDurationSeconds", DURATION_SECONDS))
            if datetime.fromisoformat(spec["renewTime"]) + held_for > datetime.now(UTC):
                raise ServerError(
                    f"{spec['holderIdentity']} is writing to cluster {self._client.name} and holds the Lease "
                    f"{self._namespace}/{NAME}. Try again when it has finished.",
                    status=409,
                )
        self._hold("PUT", self._path)

    def _hold(self, method: str, path: str) -> None:
        # The body carries the resourceVersion that was read, so only one of two rivals succeeds.
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        self._lease = self._client.send(method, path, self._lease | {"spec": spec})
        self._renewed_at = time.monotonic()
