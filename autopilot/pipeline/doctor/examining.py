"""Examines all parts at once, so that one that fails or hangs holds up no other."""

import queue
import re
import threading
import time
from collections.abc import Iterator
from datetime import datetime

from autopilot.model.checks import Check, Health, Section
from autopilot.model.config import Config
from autopilot.pipeline.doctor import attempts, cluster, prometheus, sources, storage

# A server that has answered once is up, and listing a large cluster takes a while.
LATER_WAIT_SECONDS = 300
# A run waits out an outage of BigQuery. A person at a terminal would rather hear of it.
_BIGQUERY_RETRY_SECONDS = 2
_THREAD_NAME = "doctor"


def examine(config: Config, now: datetime, timeout_seconds: float) -> list[Section]:
    """`timeout_seconds` is the wait for each server's first answer."""
    config = config.updated(bigquery=config.bigquery.updated(retry_seconds=_BIGQUERY_RETRY_SECONDS))
    parts: list[tuple[str, str | None, Iterator[Check]]] = []
    for settings in config.clusters[: 1 if config.usage_file else None]:
        if not (config.usage_file or config.usage_bigquery):
            parts.append(("prometheus", settings.name, prometheus.checks(config, settings, now)))
        if config.reads_cluster(settings):
            parts.append(("kubernetes", settings.name, cluster.checks(config, settings, now)))
    if config.usage_file:
        parts.append(("source", None, sources.of_file(config, config.usage_file, now)))
    elif config.usage_bigquery:
        parts.append(("source", None, sources.of_table(config, config.usage_bigquery, now)))
    parts.append(("warehouse", None, storage.checks(config)))

    _load_libraries(config)
    running = [_Running(checks) for _, _, checks in parts]
    return [
        Section(part, name, one.collect(None if _is_local(part, config) else timeout_seconds))
        for (part, name, _), one in zip(parts, running, strict=True)
    ]


def is_still_waiting() -> bool:
    """Whether a check that was given up on is still inside a request."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())


def _is_local(part: str, config: Config) -> bool:
    return {"source": config.usage_file is not None, "warehouse": "://" not in config.warehouse}.get(
        part, False
    )


def _load_libraries(config: Config) -> None:
    """Loading them must not count as a server's silence."""
    if config.usage_bigquery or config.warehouse.startswith("bigquery://"):
        import autopilot.sources.bigquery.reading
        import autopilot.warehouse.bigquery
    if not config.warehouse.startswith("bigquery://"):
        import autopilot.warehouse.delta  # noqa: F401


class _Running:
    def __init__(self, checks: Iterator[Check]) -> None:
        self._found: queue.SimpleQueue[Check | None] = queue.SimpleQueue()
        self._started_at = time.monotonic()
        self._thread = threading.Thread(target=self._work, args=[checks], name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def _work(self, checks: Iterator[Check]) -> None:
        try:
            for check in attempts.guarded("checks", checks):
                self._found.put(check)
        finally:
            self._found.put(None)

    def collect(self, first_wait_seconds: float | None) -> list[Check]:
        checks: list[Check] = []
        allowed = first_wait_seconds
        wait = allowed and max(self._started_at + allowed - time.monotonic(), 0)
        try:
            while check := self._found.get(timeout=wait):
                checks.append(check._replace(detail=_without_logins(check.detail)))
                wait = allowed = allowed and max(allowed, LATER_WAIT_SECONDS)
            self._thread.join()
        except queue.Empty:
            fix = "Check the address, and any firewall, VPN or proxy. If it is only slow, raise --timeout."
            checks.append(Check("connection", Health.FAILED, f"No answer in {allowed:g} seconds.", fix))
        return checks


def _without_logins(text: str) -> str:
    """A library's message may quote a URL whole."""
    return re.sub(r"://[^/\s]*@", "://", text)
