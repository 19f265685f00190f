"""Lays the command line's options over the config file."""

from pathlib import Path

from pydantic import SecretStr

from autopilot.model.config import ClusterSettings, Config, load
from autopilot.model.errors import InputError

__all__ = ["load", "with_cluster", "with_source"]


def with_cluster(config: Config, kubeconfig: Path | None, context: str | None) -> Config:
    if context and len(config.clusters) > 1:
        raise InputError("--context cannot serve several clusters. Set each one's context in the config.")
    clusters = (
        c.updated(kubeconfig=kubeconfig and kubeconfig.absolute(), context=context) for c in config.clusters
    )
    return config.updated(clusters=tuple(clusters))


def with_source(config: Config, url: str | None, selector: str | None, usage_file: Path | None) -> Config:
    if url and usage_file:
        raise InputError("Give --prometheus or --usage, not both.")
    if selector and len(config.clusters) > 1:
        raise InputError("--selector cannot serve several clusters. Set each one's selector in the config.")

    def with_prometheus(cluster: ClusterSettings) -> ClusterSettings:
        prometheus = cluster.prometheus.updated(url=SecretStr(url) if url else None, selector=selector)
        return cluster.updated(prometheus=prometheus)

    if url:
        config = config.model_copy(update={"usage_file": None})
    return config.updated(usage_file=usage_file, clusters=tuple(map(with_prometheus, config.clusters)))
