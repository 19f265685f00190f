"""Prometheus's HTTP API. A reply is either whole, or an error: partial data never passes for usage."""

import contextlib
import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autopilot.clients.prometheus_http import (
    ASK_FOR_LESS,
    NO_STORE,
    Fields,
    NoStoreError,
    TooLargeError,
    Transport,
    UnknownFieldError,
)
from autopilot.model.columns import Floats, Integers
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import ServerError
from autopilot.model.units import WINDOW_SECONDS

#: In one reply. Kubernetes supports 300,000 containers in a whole cluster.
MAX_SERIES = 500_000
# What a reply holds once for each series, so that they are counted before any is built. Label values have
# only their commas.
_SERIES_MARKS = {"query": b'"metric"', "query_range": b'"metric"', "series": b"{"}

# Without these, Thanos answers from whichever stores are up, and may use downsampled data.
_THANOS_FIELDS = [("partial_response", "false"), ("dedup", "true"), ("max_source_resolution", "0")]
# VictoriaMetrics' cache would hide data that arrived late, and its cluster too may answer in part.
_VICTORIA_FIELDS = [("nocache", "1"), ("deny_partial_response", "1")]


class _Reply(msgspec.Struct, rename="camel"):
    status: str = ""
    data: msgspec.Raw = msgspec.Raw(b"null")
    warnings: list[str] | None = None
    is_partial: bool = False


class _Series(msgspec.Struct):
    metric: dict[str, str]
    #: Left as text, so that no sample becomes a Python object.
    values: msgspec.Raw


class _Matrix(msgspec.Struct):
    result: list[_Series]


class _Point(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[_Point]


@dataclass(frozen=True)
class Samples:
    """Each series' labels, and three arrays with an entry for each measured point."""

    labels: list[dict[str, str]]
    series: Integers
    window: Integers
    value: Floats


@dataclass
class _Dialect:
    """Shared by a client and its copies, since one of them may learn it from a refusal."""

    extra_fields: Fields
    is_google: bool


class Prometheus:
    """Safe to share between threads. Times are ranges of windows."""

    def __init__(self, cluster: ClusterSettings) -> None:
        settings = cluster.prometheus
        self._transport = Transport(cluster)
        #: The address without its credentials, which makes it safe to show.
        self.address = self._transport.address
        self._has_tenancy = settings.namespace_tenancy
        self._tenant: Fields = []
        is_managed = settings.sign_in in ("aws", "google")
        self._dialect = _Dialect(
            [] if is_managed else _THANOS_FIELDS + _VICTORIA_FIELDS, is_google=settings.sign_in == "google"
        )

    def within(self, namespace: str) -> Self:
        """A client for questions about one namespace, which OpenShift's tenancy port must be told."""
        narrowed = copy.copy(self)
        narrowed._tenant = [("namespace", namespace)] if self._has_tenancy else []
        return narrowed

    def samples(self, query: str, windows: range) -> Samples:
        """Evaluates the query at the end of each window."""
        fields = [
            ("query", query),
            ("start", str((windows.start + 1) * WINDOW_SECONDS)),
            ("end", str(windows.stop * WINDOW_SECONDS)),
            ("step", str(WINDOW_SECONDS)),
        ]
        return _as_samples(self._query("query_range", fields, _Matrix).result)

    def instant(self, query: str, at: datetime) -> list[tuple[dict[str, str], float]]:
        """Each series' labels and value, leaving out NaN, which is what a ratio of nothing gives."""
        found = self._query("query", [("query", query), ("time", str(at.timestamp()))], _Vector).result
        return [(point.metric, value) for point in found if not math.isnan(value := float(point.value[1]))]

    def series(self, selectors: Sequence[str], windows: range) -> list[dict[str, str]]:
        """The label sets that match. This reads the index alone, so it costs far less than a query."""
        return self._metadata("POST", "series", selectors, windows)

    def label_values(self, label: str, selectors: Sequence[str], windows: range) -> list[str]:
        try:
            return sorted(set(self._metadata("GET", f"label/{label}/values", selectors, windows)))
        except NoStoreError:
            return []  # how some releases of Thanos answer about a time before their retention

    def _query(self, path: str, fields: Fields, shape: Any) -> Any:
        with self._noticing_google():
            return self._ask("POST", path, fields + self._dialect.extra_fields, shape)
        return self._ask("POST", path, fields, shape)

    def _metadata(self, method: str, path: str, selectors: Sequence[str], windows: range) -> list[Any]:
        period = [("start", str(windows.start * WINDOW_SECONDS)), ("end", str(windows.stop * WINDOW_SECONDS))]
        matches = [("match[]", selector) for selector in selectors]
        shape = list[Any] | None
        if not self._dialect.is_google:
            with self._noticing_google():
                return self._ask(method, path, matches + period + self._dialect.extra_fields, shape) or []
        # Google's API declares a single selector, and none in the body of a POST.
        return [item for match in matches for item in self._ask("GET", path, [match, *period], shape) or []]

    @contextlib.contextmanager
    def _noticing_google(self) -> Iterator[None]:
        """Behind Google's own frontend proxy, only its refusal of the extra fields gives it away."""
        try:
            yield
        except UnknownFieldError:
            self._dialect.extra_fields, self._dialect.is_google = [], True

    def _ask(self, method: str, path: str, fields: Fields, shape: Any) -> Any:
        # The tenancy port reads the namespace from the URL, and takes a POST to need the right to create.
        method = "GET" if self._has_tenancy else method
        body = self._transport.request(method, path, self._tenant + fields)
        # The envelope has one brace or comma of its own.
        if body.count(_SERIES_MARKS.get(path, b",")) > MAX_SERIES + 1:
            raise TooLargeError(
                f"Prometheus at {self.address} sent over {MAX_SERIES:,} series in one reply. {ASK_FOR_LESS}"
            )
        reply = _as_reply(body)
        warnings = [text for text in reply.warnings or [] if not text.startswith("PromQL info")]
        if warnings or reply.is_partial:
            has_no_store = warnings and all(NO_STORE in text for text in warnings)
            raise (NoStoreError if has_no_store else ServerError)(
                f"Prometheus at {self.address} gave a partial reply: {'; '.join(warnings) or 'isPartial'}. "
                "Sizes from part of the history would be too low. Restore the missing store, and run again."
            )
        with contextlib.suppress(msgspec.DecodeError):
            if reply.status == "success":
                return msgspec.json.decode(reply.data, type=shape)
        raise ServerError(
            f"The reply from {self.address} is not a complete answer of Prometheus's API. "
            "Check the URL's path prefix, and any proxy or login page in front."
        )


def _as_reply(body: bytes) -> _Reply:
    try:
        return msgspec.json.decode(body, type=_Reply)
    except (msgspec.DecodeError, RecursionError):
        return _Reply()


def _as_samples(matrix: list[_Series]) -> Samples:
    # A series reads [[seconds,"value"],...]. Without brackets and quotes, that is one list of numbers.
    texts = [bytes(series.values).translate(None, b'[]" \t\r\n') for series in matrix]
    numbers = pc.split_pattern(pa.array([text or None for text in texts], pa.string()), ",")
    seconds, values = numbers.flatten().cast(pa.float64()).to_numpy().reshape(-1, 2).T
    measured = np.isfinite(values) & (values >= 0)
    return Samples(
        labels=[series.metric for series in matrix],
        series=numbers.value_parent_indices().to_numpy()[::2][measured],
        window=np.rint(seconds[measured] / WINDOW_SECONDS).astype(int) - 1,
        value=values[measured],
    )
