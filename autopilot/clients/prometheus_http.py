"""One request to Prometheus: signed, tried again if that may help, and explained when it fails."""

import contextlib
import re
from collections.abc import Iterable
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import tenacity
import urllib3

from autopilot.clients import prometheus_tls, replies
from autopilot.clients.prometheus_sign_in import SignIn
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import InputError, ServerError
from autopilot.model.prometheus import PrometheusSettings
from autopilot.model.units import MIB

ATTEMPTS = 4
ASK_FOR_LESS = "Narrow prometheus.selector or the namespaces."
NO_STORE = "No StoreAPIs matched"

_SAYS_TOO_LARGE = re.compile(r"exceed|too (many|large|long)|timed? ?out", re.IGNORECASE)

Fields = list[tuple[str, str]]


class TooLargeError(ServerError):
    """The server might answer a smaller question."""


class UnknownFieldError(ServerError):
    """Google refuses the fields that other servers ignore."""


class NoStoreError(ServerError):
    """No store behind Thanos holds the period."""


class _PassingError(ServerError):
    """The server might answer the same question in a moment."""


_KNOWN_REFUSALS: list[tuple[str, type[ServerError], str]] = [
    ("Cannot bind query parameter", UnknownFieldError, "Set prometheus.sign_in: google."),
    ("HTTP request .*to (an )?HTTPS", ServerError, "Start the URL with https://."),
    ("request or configuration is malformed", ServerError, "On OpenShift, set prometheus.namespace_tenancy."),
    # Thanos gives these two under the status that otherwise means too large.
    (NO_STORE, NoStoreError, "Check Thanos's stores, and prometheus.selector."),
    ("code = Unavailable|connection refused", _PassingError, "Restore the missing store, and run again."),
]


class Transport:
    def __init__(self, cluster: ClusterSettings) -> None:
        self._settings = settings = cluster.prometheus
        self._url = url = _parse_url(settings)
        self.address = url._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self._sign_in = SignIn(cluster, url)
        self._pool = urllib3.PoolManager(
            maxsize=settings.concurrency,
            timeout=urllib3.Timeout(connect=10, read=settings.timeout_seconds),
            retries=False,
            **(prometheus_tls.pool_options(settings) if url.scheme == "https" else {}),
        )

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_PassingError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=0.5),
        reraise=True,
    )
    def request(self, method: str, path: str, fields: Fields) -> bytes:
        # Amazon's signature wants a space as %20.
        url, form = f"{self.address}/api/v1/{path}", urlencode(fields, quote_via=quote)
        url, sent = (url, form.encode()) if method == "POST" else (f"{url}?{form}", None)
        credentials = self._sign_in.headers(method, url, sent)
        headers = {"user-agent": "autopilot"} | credentials
        if sent:
            headers["content-type"] = "application/x-www-form-urlencoded"
        try:
            response = self._pool.request(
                method, url, body=sent, headers=headers, redirect=False, preload_content=False
            )
            if (body := replies.read(response)) is None:
                raise TooLargeError(f"Prometheus at {self.address} {replies.TOO_LARGE}. {ASK_FOR_LESS}")
        except urllib3.exceptions.HTTPError as error:
            if problem := prometheus_tls.explain(error, self._url, self._settings):
                raise ServerError(f"Prometheus at {self.address} {problem}") from error
            raise _PassingError(
                f"No complete answer from Prometheus at {self.address}: {error.__cause__ or error}. "
                "Check the URL, and that the server is up."
            ) from error
        if target := response.get_redirect_location():
            raise ServerError(
                f"Prometheus at {self.address} redirects to {_without_secrets(target)}, where credentials "
                "must not follow. Give the final URL, or if that is a login page, a token that it accepts."
            )
        if response.status != 200:
            raise self._failure(response.status, _detail(body, credentials.values()))
        return body

    def _failure(self, status: int, detail: str) -> ServerError:
        said = f"Prometheus at {self.address} answered {status}"
        if status in (401, 403):
            return ServerError(f"{said}. {self._sign_in.advice}", status=status)
        if status == 404 or status < 400:
            return ServerError(f"{said}. Check the URL's path prefix, and that no login page is in front.")
        for pattern, kind, fix in _KNOWN_REFUSALS:
            if re.search(pattern, detail):
                return kind(f"{said}: {detail.rstrip('.')}. {fix}", status=status)
        if status in (413, 414, 422, 431, 504) or (status in (400, 503) and _SAYS_TOO_LARGE.search(detail)):
            return TooLargeError(f"{said}: {detail}. Raise the server's query limits.")
        kind = _PassingError if status == 429 or status >= 500 else ServerError
        return kind(f"{said}: {detail}. Check the server's log, and prometheus.selector.", status=status)


def _detail(body: bytes, header_values: Iterable[str]) -> str:
    """What the server said, less any credential that it quoted back."""
    if len(body) > MIB:
        return "a message too long to show"
    text = body.decode(errors="replace")
    with contextlib.suppress(msgspec.DecodeError, KeyError, RecursionError, TypeError):
        error = msgspec.json.decode(text)["error"]
        text = str(error["message"] if isinstance(error, dict) else error)
    for value in header_values:
        if secret := value.rpartition(" ")[2]:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    # VictoriaMetrics quotes the whole query first, and gives the cause last.
    return (text if len(text) <= 500 else f"{text[:200]} ... {text[-300:]}").strip()


def _without_secrets(target: str) -> str:
    try:
        parts = urlsplit(target)
    except ValueError:
        return "another address"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()[:200]


def _parse_url(settings: PrometheusSettings) -> urllib3.util.Url:
    if settings.url is None:
        raise InputError(
            "There is no source of usage. Give --prometheus URL or --usage FILE, set prometheus.url "
            f"in the config, or add the Airflow connection {settings.connection}."
        )
    try:
        url = urllib3.util.parse_url(settings.url.get_secret_value().strip())
    except ValueError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("The Prometheus URL must look like http://host:9090 or https://host/prefix.")
    if url.query:
        raise InputError(
            "The Prometheus URL must end before its `?`. To narrow it, set prometheus.selector, "
            "prometheus.headers or prometheus.namespace_tenancy."
        )
    return url
