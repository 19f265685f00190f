"""The fleet's usage under cAdvisor's and kube-state-metrics' names: as a history, and as it goes on."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autopilot.model.units import WINDOW_SECONDS, start_of, window_of
from autopilot.sources import synthetic

_CPU, _MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
# A rate over five minutes needs two samples in each window.
_STEP_SECONDS = WINDOW_SECONDS // 2


def write_history(path: Path, now: datetime) -> None:
    """OpenMetrics text, for `promtool tsdb create-blocks-from`."""
    rows = _rows_through(now)
    rows["second"] = rows["timestamp"].dt.as_unit("s").astype("int64") + 1
    rows = pd.concat([rows, rows.assign(second=rows["second"] + _STEP_SECONDS, oom_kills=0.0)])
    rows = rows[rows["second"] < now.timestamp()].sort_values("second")
    with path.open("w") as file:
        for _, pod in rows.groupby("pod"):
            for series, seconds, values in _series_of(pod):
                points = zip(np.broadcast_to(values, len(seconds)).round(3).tolist(), seconds, strict=True)
                file.writelines(f"{series} {value} {second}\n" for value, second in points)
        file.write("# EOF\n")


class Exporter:
    """Its counters start from zero, which Prometheus takes for a restart."""

    def __init__(self, now: datetime) -> None:
        self._last = now
        self._cpu_seconds: dict[str, float] = defaultdict(float)

    def page(self, now: datetime) -> str:
        elapsed_seconds, self._last = (now - self._last).total_seconds(), now
        rows, lines = _rows_through(now, seed=window_of(now)), []
        for pod in rows[rows["timestamp"] == start_of(window_of(now))].itertuples():
            self._cpu_seconds[pod.pod] += pod.cpu_cores * elapsed_seconds
            lines += [
                f"{_name(_CPU, pod)} {self._cpu_seconds[pod.pod]:.3f}\n",
                f"{_name(_MEMORY, pod)} {pod.memory_bytes:.0f}\n",
                f"{_owner(pod)} 1\n",
            ]
        return "".join(lines)


def _rows_through(now: datetime, seed: int = 0) -> pd.DataFrame:
    return synthetic.rows(start_of(window_of(now) + 1), seed)


def _series_of(rows: pd.DataFrame) -> Iterator[tuple[str, list[int], Any]]:
    pod, seconds = rows.iloc[0], rows["second"].tolist()
    yield _name(_CPU, pod), seconds, rows["cpu_cores"].cumsum() * _STEP_SECONDS
    yield _name(_MEMORY, pod), seconds, rows["memory_bytes"]
    yield _owner(pod), seconds, 1
    if (n_kills := rows["oom_kills"].cumsum()).any():
        since_a_kill = rows.loc[n_kills.to_numpy() > 0, "second"].tolist()
        yield _name("kube_pod_container_status_restarts_total", pod), seconds, n_kills
        yield (
            _name("kube_pod_container_status_last_terminated_reason", pod, reason="OOMKilled"),
            since_a_kill,
            1,
        )
        limit = _name("kube_pod_container_resource_limits", pod, resource="memory")
        yield limit, seconds, rows["memory_limit_bytes"]


def _owner(pod: Any) -> str:
    return _name("kube_pod_owner", pod, container="", owner_kind=pod.kind, owner_name=pod.workload)


def _name(metric: str, row: Any, **more: str) -> str:
    labels = {"namespace": row.namespace, "pod": row.pod, "container": row.container} | more
    return metric + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items() if value) + "}"
