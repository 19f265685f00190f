"""Checks a usage file or a BigQuery table, where one takes the place of Prometheus."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from autopilot.model.bigquery_source import BigQuerySource
from autopilot.model.checks import Check, Health
from autopilot.model.config import Config
from autopilot.model.units import (
    DAY_SECONDS,
    WINDOW_SECONDS,
    WINDOWS_PER_DAY,
    describe_duration,
    start_of,
    window_of,
)
from autopilot.pipeline.doctor import attempts
from autopilot.sources.files import UsageFile


def of_file(config: Config, path: Path, now: datetime) -> Iterator[Check]:
    try:
        file = UsageFile(path, config.clusters[0].name, config.usage_columns)
    except Exception as error:
        yield attempts.failure("file", error)
        return
    yield Check("file", Health.OK, f"{path} holds {len(file.containers()):,} containers.")
    seconds, end = (file.end_window - file.first_window) * WINDOW_SECONDS, start_of(file.end_window)
    detail, needed_days = (
        f"{describe_duration(seconds)}, to {end:%Y-%m-%d}.",
        config.guardrails.shrink_history_days,
    )
    if seconds < needed_days * DAY_SECONDS:
        detail += f" Nothing shrinks on under {needed_days:g} days."
        yield Check("history", Health.WARNING, detail, "Export a longer period.")
    elif config.reads_cluster(config.clusters[0]) and now - end > timedelta(days=1):
        yield Check("history", Health.WARNING, f"{detail} Usage may have moved since.", "Export it again.")
    else:
        yield Check("history", Health.OK, detail)
    yield from _columns(config, None, file.has_pods)


def of_table(config: Config, source: BigQuerySource, now: datetime) -> Iterator[Check]:
    from autopilot.sources.bigquery.reading import Reader

    try:
        reader = Reader(config, source, None)
    except Exception as error:
        yield attempts.failure("table", error)
        return
    yield Check("table", Health.OK, f"{source.label} has the columns that are needed.")
    yield from _columns(config, source, reader.has("pod"))
    for warning in reader.warnings():
        fix = "Partition it by time. For a view or a query, set usage_bigquery.partition_column."
        yield Check("cost", Health.WARNING, warning, fix)
    try:
        reader.rehearse(range(window_of(now) - WINDOWS_PER_DAY, window_of(now)))
    except Exception as error:
        yield attempts.failure("reading", error)
    else:
        yield Check("reading", Health.OK, "BigQuery accepts a dry run of the query for usage.")
    yield Check("history", Health.UNKNOWN, "No rows were read, since that is billed.")


def _columns(config: Config, table: BigQuerySource | None, has_pods: bool) -> Iterator[Check]:
    if config.usage_columns.has_peaks(table):
        yield Check("memory peaks", Health.OK, "Memory is taken for peaks.")
    else:
        fix = "If it is a peak or a frequent sample, set usage_columns.memory_has_peaks: true."
        yield Check("memory peaks", Health.WARNING, "Memory may be a mean, so none is lowered.", fix)
    if has_pods or config.usage_columns.replicas:
        yield Check("pods", Health.OK, "Replicas can be counted.")
    else:
        detail = (
            "There is no pod column. Each row is taken for one pod's usage, and replicas cannot be counted."
        )
        yield Check("pods", Health.WARNING, detail, "Map usage_columns.pod or usage_columns.replicas.")
