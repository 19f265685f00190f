"""Checks one cluster's Prometheus: its metrics, how often it scrapes, and how far back it reaches."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from autopilot.clients.prometheus import Prometheus
from autopilot.clients.prometheus_http import NoStoreError
from autopilot.model.checks import Check, Health
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.owners import Owners
from autopilot.model.units import DAY_SECONDS, HOUR_SECONDS, WINDOWS_PER_HOUR, describe_duration, window_of
from autopilot.pipeline.doctor import attempts, metrics
from autopilot.pipeline.doctor.metrics import Metric
from autopilot.sources.prometheus import ownership
from autopilot.sources.prometheus.fetching import Fetcher, LiveFleet
from autopilot.sources.prometheus.promql import Queries, parse_selector

# Long enough for two samples at any interval that could still be made to work.
_LOOK_BACK = "1h"
_PROBED_DAYS = (28, 21, 14, 10, 7, 5, 3, 2, 1, 0.5)
_OF_CONTAINERS = ('namespace!=""', 'pod!=""', 'container!=""', 'container!="POD"')
_SCRAPE_CADVISOR = (
    "Have Prometheus scrape the kubelets' /metrics/cadvisor, and keep this metric with its labels namespace, "
    "pod and container. Check prometheus.selector and namespaces."
)
_SCRAPE_STATE = "Have Prometheus scrape kube-state-metrics with honor_labels: true, and keep this metric."


def checks(config: Config, cluster: ClusterSettings, now: datetime) -> Iterator[Check]:
    settings = cluster.prometheus
    if settings.url is None:
        fix = (
            "Set prometheus.url in the config, or give --prometheus URL. Doctor cannot see the Airflow "
            f"Connection {settings.connection}."
        )
        is_left_to_airflow = "connection" in settings.model_fields_set
        yield Check("connection", Health.UNKNOWN if is_left_to_airflow else Health.FAILED, "No URL.", fix)
        return
    if settings.namespace_tenancy and not config.namespaces:
        detail = "With namespace_tenancy, each question must name a namespace."
        yield Check("connection", Health.UNKNOWN, detail, "Set namespaces in the config, or give -n NAME.")
        return
    try:
        store = _Store(config, cluster, now)
        store.ask(lambda _: "vector(1)")
    except Exception as error:
        yield from attempts.unreachable(error, "metrics, scrape interval and history")
        return
    yield Check("connection", Health.OK, f"{store.client.address} answers queries.")
    for metric in metrics.USED:
        yield from attempts.guarded(metric.name, store.metric(metric))
    yield from attempts.guarded("kube_job_labels", store.job_labels())
    yield from attempts.guarded("one cluster", store.one_cluster())
    yield from attempts.guarded("scrape interval", store.scrape_interval())
    yield from attempts.guarded("history", store.history())


class _Store:
    def __init__(self, config: Config, cluster: ClusterSettings, now: datetime) -> None:
        self._config, self._cluster, self._now = config, cluster, now
        self.client, settings = Prometheus(cluster), cluster.prometheus
        queries = Queries(parse_selector(settings.selector), settings.rate_window_minutes)
        if settings.namespace_tenancy:
            self._scopes = [
                (self.client.within(n), queries.narrowed(namespace=[n])) for n in config.namespaces
            ]
        else:
            narrowed = queries.narrowed(namespace=config.namespaces) if config.namespaces else queries
            self._scopes = [(self.client, narrowed)]
        self._n_series: dict[str, int] = {}

    def ask(self, query: Callable[[Queries], str], age_seconds: float = 0) -> list[float]:
        at = self._now - timedelta(seconds=age_seconds)
        return [value for client, queries in self._scopes for _, value in client.instant(query(queries), at)]

    def _count(self, name: str, *matchers: str, age_seconds: float = 0) -> int:
        def counted(queries: Queries) -> str:
            return f"count(last_over_time({queries.select(name, *matchers)}[{_LOOK_BACK}]))"

        return int(sum(self.ask(counted, age_seconds)))

    def metric(self, metric: Metric) -> Iterator[Check]:
        # Without honor_labels, `namespace` is the exporter's own, and the real one is renamed.
        matchers = _OF_CONTAINERS if metric.is_cadvisors else ('namespace!=""', 'exported_namespace=""')
        self._n_series[metric.name] = n_series = self._count(metric.name, *matchers)
        fix = _SCRAPE_CADVISOR if metric.is_cadvisors else _SCRAPE_STATE
        exporter_is_seen = self._n_series.get(metrics.CPU if metric.is_cadvisors else metrics.POD_OWNER)
        if n_series:
            yield Check(metric.name, Health.OK, f"{n_series:,} series.")
        elif metric.absent_if and exporter_is_seen:
            detail = f"No series, which is normal if {metric.absent_if}. Otherwise {metric.lost}."
            yield Check(metric.name, Health.UNKNOWN, detail, fix)
        else:
            status, need = (Health.FAILED, "Required") if metric.is_required else (Health.WARNING, "Optional")
            found = (
                "Its series have the wrong labels"
                if self._count(metric.name)
                else "No series in the last hour"
            )
            yield Check(metric.name, status, f"{found}. {need}: without it, {metric.lost}.", fix)

    def job_labels(self) -> Iterator[Check]:
        if not (label := self._config.job_pool_label):
            return
        if self.ask(lambda queries: f"count({ownership.selectors(queries, label)[-1]})"):
            yield Check("kube_job_labels", Health.OK, f"Some Jobs have the label {label}.")
        else:
            detail = (
                f"No series has the label {label}. Optional: without it, Jobs that are gone join no pool."
            )
            fix = f"Start kube-state-metrics with --metric-labels-allowlist=jobs=[{label}]."
            yield Check("kube_job_labels", Health.WARNING, detail, fix)

    def one_cluster(self) -> Iterator[Check]:
        fetcher = Fetcher(self.client, self._config, self._cluster, LiveFleet(Owners(), {}, frozenset()))
        end = window_of(self._now) + 1
        # Planning is what refuses a store that pools several clusters.
        pieces = fetcher.plan([range(end - WINDOWS_PER_HOUR, end)])
        seen = {namespace for piece in pieces for namespace in piece.namespaces}
        if seen:
            yield Check("one cluster", Health.OK, "No label tells of a second cluster in these series.")
        if seen and (unseen := sorted(set(self._config.namespaces) - seen)):
            fix = "Check the spelling, that pods run there, and that they are scraped."
            yield Check("namespaces", Health.WARNING, f"No usage in {', '.join(unseen)}.", fix)

    def scrape_interval(self) -> Iterator[Check]:
        def gap(queries: Queries) -> str:
            # The last increase over its rate is the time between the last two samples, whatever a pod's age.
            counter = f"{queries.select(metrics.CPU, *_OF_CONTAINERS)}[{_LOOK_BACK}]"
            return f"quantile(0.5, (idelta({counter}) > 0) / irate({counter}))"

        if not (gaps := self.ask(gap)):
            yield Check("scrape interval", Health.UNKNOWN, "There are no two samples of CPU to tell it from.")
            return
        seconds, window_minutes = round(max(gaps)), self._cluster.prometheus.rate_window_minutes
        # A rate needs two samples in its window, and scrapes come late.
        needed_minutes = math.ceil(2.5 * seconds / 60)
        if needed_minutes <= window_minutes:
            yield Check("scrape interval", Health.OK, f"{seconds} seconds.")
            return
        yield Check(
            "scrape interval",
            Health.FAILED if seconds >= window_minutes * 60 else Health.WARNING,
            f"{seconds} seconds, so CPU rates over {window_minutes} minutes will have gaps or be missing.",
            "Scrape cAdvisor every minute or more often"
            + (
                f", or set prometheus.rate_window_minutes: {needed_minutes}." if needed_minutes <= 60 else "."
            ),
        )

    def history(self) -> Iterator[Check]:
        """By the data, since a store's own retention says nothing of when scraping began."""
        rules, most_days = self._config.guardrails, self._config.history_days
        days = {most_days, rules.shrink_history_days, rules.min_history_hours / 24, 0, *_PROBED_DAYS}
        ages = sorted((day * DAY_SECONDS for day in days if day <= most_days), reverse=True)
        reach = next(filter(self._has_usage, ages), None)
        if reach is None:
            yield Check("history", Health.UNKNOWN, "There is no memory usage to tell it from.")
        elif reach >= rules.shrink_history_days * DAY_SECONDS:
            yield Check("history", Health.OK, f"At least {describe_duration(reach)}.")
        else:
            next_age = min((age for age in ages if age > reach), default=None)
            found = f"Under {describe_duration(next_age)}" if next_age else "history_days cuts it short"
            is_new = reach < rules.min_history_hours * HOUR_SECONDS
            yield Check(
                "history",
                Health.WARNING,
                f"{found}. {f'Advice needs {rules.min_history_hours:g} hours. ' * is_new}Nothing shrinks "
                f"until there are {rules.shrink_history_days:g} days, here or in the warehouse.",
                "Raise Prometheus's --storage.tsdb.retention.time, or keep running Autopilot: the warehouse "
                "keeps what it has read."
                if next_age
                else "Raise history_days above guardrails.shrink_history_days.",
            )

    def _has_usage(self, age_seconds: float) -> bool:
        try:
            return self._count(metrics.MEMORY, *_OF_CONTAINERS, age_seconds=age_seconds) > 0
        except NoStoreError:
            return False  # how Thanos answers about a time before its retention
