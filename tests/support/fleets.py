"""Made-up usage files, with daily cycles, noise and spikes."""

import numpy as np
import pandas as pd

from tests.support.cases import DAY, MIB

START = pd.Timestamp("2026-03-02", tz="UTC")
#: Settings that leave a search something to find.
WASTEFUL = {"recommender": "ensemble", "costs": {"cpu_overrun": 100, "memory_overrun": 19}}


def varied(n_workloads=12, days=8, seed=0):
    rng, window = np.random.default_rng(seed), np.arange(round(days * DAY))
    frames = []
    for number in range(n_workloads):
        cycle = np.sin(2 * np.pi * (window / DAY + rng.random()))
        cpu = rng.lognormal(-0.5, 0.7) * (1 + 0.6 * cycle) * rng.lognormal(0, 0.4, len(window))
        memory = rng.lognormal(6.5, 0.5) * MIB * (1 + 0.1 * cycle) * rng.lognormal(0, 0.02, len(window))
        columns = {"workload": f"w{number:02}", "cpu_cores": cpu, "memory_bytes": memory}
        frames.append(pd.DataFrame({"timestamp": START + pd.to_timedelta(5 * window, "min"), **columns}))
    return pd.concat(frames, ignore_index=True)


def write(path, rows):
    rows.to_parquet(path, index=False)
    return path
