"""The Kubernetes API as plain JSON. The official client signs in; its models are too slow for a fleet."""

import getpass
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import tenacity
import urllib3
import yaml

from autopilot.clients import replies
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import InputError, ServerError

PAGE_SIZE = 1000
#: Of one kind. Kubernetes supports 150,000 pods in a cluster.
MAX_LISTED = 1_000_000
CONCURRENCY = 6
FIELD_MANAGER = "autopilot"

_TIMEOUT = urllib3.Timeout(connect=10, read=60)
# Only reads are repeated once they have been sent: a write may have landed.
_RETRIES = urllib3.Retry(
    total=3,
    backoff_factor=0.5,
    allowed_methods=["GET"],
    status_forcelist=[429, 500, 502, 503, 504],
    raise_on_status=False,
)
_FIXES = {
    401: "Sign in again, or renew the kubeconfig's token.",
    403: "Grant it the role in deploy/read-role.yaml to plan, or deploy/apply-role.yaml to apply.",
}

Object = dict[str, Any]


def may_pass(error: BaseException) -> bool:
    """Whether the server was busy or gave no answer, rather than said no."""
    return isinstance(error, ServerError) and (error.status or 500) in (409, 429, 500, 502, 503, 504)


#: For a write that does no harm if it lands twice. It gives up after 1.5 seconds of waiting.
persistently = tenacity.retry(
    retry=tenacity.retry_if_exception(may_pass),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(multiplier=0.1),
    reraise=True,
)


class Kubernetes:
    def __init__(self, settings: ClusterSettings) -> None:
        # The package takes a third of a second to import, and most stages reach no cluster.
        from kubernetes import client

        self.name = settings.name
        self._configuration = _sign_in(settings)
        self._configuration.connection_pool_maxsize = CONCURRENCY
        self._pool = client.ApiClient(self._configuration).rest_client.pool_manager
        #: Runs just before each write, and stops it by raising.
        self.before_write: Callable[[], None] = lambda: None

    def get(self, path: str, **query: Any) -> Object:
        return self.send("GET", path, query=query)

    def list_all(self, path: str, **query: str) -> list[Object]:
        page = self.get(path, limit=PAGE_SIZE, **query)
        items = page["items"]
        while token := page["metadata"].get("continue"):
            if len(items) >= MAX_LISTED:
                raise InputError(
                    f"Cluster {self.name} has over {MAX_LISTED:,} objects at {path}. "
                    "Set namespaces in the config, or delete those that are no longer needed."
                )
            page = self.get(path, limit=PAGE_SIZE, **query, **{"continue": token})
            items += page["items"]
        return items

    def patch(self, path: str, operations: list[Object], *, dry_run: bool = False) -> Object:
        """JSON patch is the one kind that custom resources take and that can carry a precondition."""
        return self.send("PATCH", path, operations, _writing(dry_run), "application/json-patch+json")

    def create(self, path: str, body: Object, *, dry_run: bool = False) -> Object:
        return self.send("POST", path, body, _writing(dry_run))

    @persistently
    def identity(self) -> str:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        try:
            reply = self.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        except ServerError as error:
            if error.status != 404:
                raise
            return f"local user {getpass.getuser()}"  # before Kubernetes 1.28 the cluster cannot say
        return reply["status"]["userInfo"]["username"]

    def bearer_token(self) -> str | None:
        """The current one, which the client renews. A user with a client certificate has none."""
        for auth in self._configuration.auth_settings().values():
            scheme, _, token = (auth["value"] or "").partition(" ")
            if scheme.lower() == "bearer":
                return token
        return None

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        if method != "GET":
            self.before_write()
        return self.exchange(method, path, body, query, content_type)

    def exchange(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        """One request, without `before_write`."""
        host = self._configuration.host
        headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "Content-Type": content_type}
        # Asking each time lets the client renew a token that has expired.
        headers |= {auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values()}
        try:
            status, content = self._request(
                method,
                f"{host}{path}?{urlencode(query or {})}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
            )
            if content is None:
                raise ServerError(
                    f"Cluster {self.name} {replies.TOO_LARGE} to {method} {path}. "
                    "Check the kubeconfig's server, or set namespaces in the config."
                )
            reply = msgspec.json.decode(content) if status < 300 else None
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError, RecursionError) as error:
            reason = getattr(error, "reason", None) or error
            raise ServerError(
                f"No complete answer from cluster {self.name} at {host}: {reason.__cause__ or reason}. "
                "Check the kubeconfig, and that the API server is up."
            ) from error
        if reply is None:
            raise ServerError(
                f"Cluster {self.name} answered {status} to {method} {path}: "
                f"{_message(content)}. {_FIXES.get(status, '')}".strip(),
                status=status,
            )
        return reply

    def _request(self, method: str, url: str, **options: Any) -> tuple[int, bytes | None]:
        retries = _RETRIES
        while True:
            response = self._pool.request(
                method, url, timeout=_TIMEOUT, retries=retries, preload_content=False, **options
            )
            try:
                return response.status, replies.read(response)
            except (urllib3.exceptions.ProtocolError, urllib3.exceptions.ReadTimeoutError) as error:
                # The pool retries a broken body only if it reads that itself. This raises when it would.
                retries = response.retries.increment(method, url, error=error)
                retries.sleep()


def preconditions(live: Object) -> list[Object]:
    """The start of a JSON patch that fails if the object has been recreated or edited since it was read."""
    metadata = live["metadata"]
    # Unlike resourceVersion, generation ignores status, which changes all the time. Not every object has one.
    version = "generation" if "generation" in metadata else "resourceVersion"
    return [{"op": "test", "path": f"/metadata/{f}", "value": metadata[f]} for f in ("uid", version)]


def _writing(dry_run: bool) -> dict[str, str]:
    return {"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {})


def _message(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body)["message"])[:500]
    except (msgspec.DecodeError, KeyError, RecursionError, TypeError):
        return body[:200].decode(errors="replace").strip()


def _sign_in(settings: ClusterSettings) -> Any:
    from kubernetes import client, config

    configuration = client.Configuration()
    path = str(settings.kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser())
    has_kubeconfig = settings.kubeconfig or any(Path(part).exists() for part in path.split(os.pathsep))
    try:
        if settings.kubeconfig_text:
            values = yaml.safe_load(settings.kubeconfig_text.get_secret_value())
            config.load_kube_config_from_dict(values, settings.context, configuration)
        elif not has_kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(path, settings.context, configuration, persist_config=False)
    except (config.ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError) as error:
        # A YAML error quotes the file, and the file holds secrets.
        cause = error if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig"
        origin = f"the connection {settings.connection}" if settings.kubeconfig_text else path
        raise InputError(
            f"Cannot sign in to cluster {settings.name} with {origin}: {str(cause).rstrip('.')}. "
            "Give --kubeconfig FILE, or set kubeconfig and context in the config."
        ) from None
    return configuration
