"""Synthetic inputs of any size. None of it was measured anywhere."""

import numpy as np
import pandas as pd

from autopilot.model.units import MIB, WINDOWS_PER_DAY

PER_NAMESPACE = 50


def usage(n_containers, days=14):
    """The rows of a usage file: one pod for each container, every five minutes."""
    rng = np.random.default_rng(n_containers)
    times = pd.date_range(end=pd.Timestamp.now("UTC").floor("h"), periods=days * WINDOWS_PER_DAY, freq="5min")
    cores, n_bytes = rng.lognormal(-1.5, 1, n_containers), rng.lognormal(6, 0.7, n_containers) * MIB
    rows, number, wave = _grid(rng, n_containers, times)
    return rows.assign(
        namespace=_names("team", number // PER_NAMESPACE),
        cpu_cores=cores[number] * (1 + 0.6 * wave) * rng.lognormal(0, 0.2, len(rows)),
        memory_bytes=n_bytes[number] * (1 + 0.1 * wave) * rng.lognormal(0, 0.02, len(rows)),
        cpu_request_cores=np.ceil(cores * 30)[number] / 10,
        memory_request_bytes=2 ** np.ceil(np.log2(n_bytes) + 0.5)[number],
        memory_limit_bytes=2 ** np.ceil(np.log2(n_bytes) + 1.5)[number],
    )


def loads(n_workloads, days=14):
    """The rows of a file for `autopilot hpa backtest`."""
    rng = np.random.default_rng(n_workloads)
    rows, _, wave = _grid(
        rng, n_workloads, pd.date_range("2026-01-01", periods=days * 1440, freq="min", tz="UTC")
    )
    return rows.assign(load=100 * (1 + 0.8 * wave) * rng.lognormal(0, 0.1, len(rows)))


def _grid(rng, n_workloads, times):
    """A row for each workload and time, its workload's number, and that workload's daily wave."""
    number, step = np.divmod(np.arange(n_workloads * len(times)), len(times))
    days = ((times - times[0]) / pd.Timedelta(days=1)).to_numpy()
    swing, phase = rng.random((2, n_workloads))
    rows = pd.DataFrame({"timestamp": times[step], "workload": _names("service", number)})
    return rows, number, swing[number] * np.sin(2 * np.pi * (days[step] + phase[number]))


def _names(prefix, numbers):
    return pd.Categorical.from_codes(numbers, [f"{prefix}-{n}" for n in range(numbers.max() + 1)])
