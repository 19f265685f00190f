"""A small made-up fleet, for trying Autopilot without a cluster. None of it was measured anywhere."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from autopilot.model.units import DAY_SECONDS, MIB, WINDOW_SECONDS, WINDOWS_PER_DAY, window_of


class Sample(NamedTuple):
    namespace: str
    kind: str
    workload: str
    replicas: int
    cpu_cores: float
    memory_mib: float
    #: CPU request and limit in cores, then memory request and limit in MiB.
    sizes: tuple[float, float | None, float, float]
    days: float = 14
    #: A job runs for this many windows each day.
    daily_windows: int = WINDOWS_PER_DAY


FLEET = (
    Sample("shop", "Deployment", "frontend", 6, 0.35, 420, (2, None, 2048, 4096)),
    Sample("shop", "Deployment", "checkout", 4, 0.45, 700, (1, None, 1536, 2048)),
    Sample("shop", "Deployment", "search", 3, 0.9, 1500, (0.5, None, 1024, 4096)),
    Sample("shop", "Deployment", "thumbnails", 2, 0.2, 480, (0.3, None, 512, 512)),
    Sample("shop", "Deployment", "coupons", 2, 0.05, 150, (0.5, None, 512, 1024), days=2),
    Sample("data", "StatefulSet", "postgres", 3, 0.8, 5000, (4, 4, 16384, 16384)),
    Sample("data", "CronJob", "nightly-export", 1, 1.2, 1800, (4, None, 8192, 8192), daily_windows=12),
    Sample("platform", "DaemonSet", "log-agent", 8, 0.07, 160, (0.1, None, 200, 400)),
)


def write(path: Path, now: datetime, seed: int = 0) -> None:
    rows(now, seed).to_parquet(path, index=False)


def rows(now: datetime, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    pods = [
        _pod(sample, replica, window_of(now), rng) for sample in FLEET for replica in range(sample.replicas)
    ]
    return pd.concat(pods)


def _pod(sample: Sample, replica: int, end_window: int, rng: np.random.Generator) -> pd.DataFrame:
    windows = np.arange(end_window - round(sample.days * WINDOWS_PER_DAY), end_window)
    seconds = windows[windows % WINDOWS_PER_DAY < sample.daily_windows] * WINDOW_SECONDS
    daily_swing = np.sin(2 * np.pi * seconds / DAY_SECONDS)
    cpu_request, cpu_limit, memory_request_mib, memory_limit_mib = sample.sizes
    memory_mib = sample.memory_mib * (1 + 0.05 * daily_swing) * rng.lognormal(0, 0.02, len(seconds))
    return pd.DataFrame(
        {
            "timestamp": pd.to_datetime(seconds, unit="s", utc=True),
            "cluster": "synthetic",
            "namespace": sample.namespace,
            "kind": sample.kind,
            "workload": sample.workload,
            "pod": f"{sample.workload}-{replica}",
            "container": "app",
            "cpu_cores": sample.cpu_cores * (1 + 0.3 * daily_swing) * rng.lognormal(0, 0.08, len(seconds)),
            "memory_bytes": np.minimum(memory_mib, memory_limit_mib) * MIB,
            "oom_kills": (memory_mib > 1.03 * memory_limit_mib).astype(float),
            "cpu_request_cores": float(cpu_request),
            "cpu_limit_cores": np.nan if cpu_limit is None else float(cpu_limit),
            "memory_request_bytes": float(memory_request_mib * MIB),
            "memory_limit_bytes": float(memory_limit_mib * MIB),
        }
    )
