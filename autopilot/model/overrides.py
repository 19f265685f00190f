"""Lays a caller's options over the config file."""

from pathlib import Path

from pydantic import SecretStr, ValidationError

from autopilot.model.bigquery_source import BigQuerySource
from autopilot.model.config import ClusterSettings, Config
from autopilot.model.errors import InputError
from autopilot.model.settings import describe_errors


def with_cluster(config: Config, kubeconfig: Path | None, context: str | None) -> Config:
    if context and len(config.clusters) > 1:
        raise InputError("--context cannot serve several clusters. Set each one's context in the config.")
    clusters = (
        c.updated(kubeconfig=kubeconfig and kubeconfig.absolute(), context=context) for c in config.clusters
    )
    return config.updated(clusters=tuple(clusters))


def with_source(
    config: Config, url: str | None, selector: str | None, usage_file: Path | None, table: str | None = None
) -> Config:
    options = {"--prometheus": url, "--bigquery": table, "--usage": usage_file}
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"Give {given[0]} or {given[1]}, not both.")
    if selector and len(config.clusters) > 1:
        raise InputError("--selector cannot serve several clusters. Set each one's selector in the config.")

    def with_prometheus(cluster: ClusterSettings) -> ClusterSettings:
        prometheus = cluster.prometheus.updated(url=SecretStr(url) if url else None, selector=selector)
        return cluster.updated(prometheus=prometheus)

    if url or usage_file or table is not None:
        source = None if table is None else _with_table(config.usage_bigquery, table)
        config = config.model_copy(update={"usage_file": usage_file, "usage_bigquery": source})
    return config.updated(clusters=tuple(map(with_prometheus, config.clusters)))


def _with_table(configured: BigQuerySource | None, table: str) -> BigQuerySource:
    others = configured.model_dump(exclude_unset=True, exclude={"query"}) if configured else {}
    try:
        return BigQuerySource.model_validate(others | {"table": table})
    except ValidationError as error:
        raise InputError(f"--bigquery: {describe_errors(error)}") from None
