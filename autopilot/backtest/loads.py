"""Replays series of load under hourly floors, beside a plain HPA that is given the same replica-hours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autopilot.forecast.histograms import BUCKETS
from autopilot.forecast.series import Series
from autopilot.horizontal import floors
from autopilot.horizontal.arithmetic import V2, Profile
from autopilot.horizontal.simulation import Replay, simulate
from autopilot.model.columns import Floats
from autopilot.model.config import Config
from autopilot.model.errors import InputError
from autopilot.model.hpa import Hpa
from autopilot.model.units import CPU, WINDOWS_PER_HOUR

DAY_MINUTES = 24 * 60
#: Each series is scaled so that the p95 of its first days fills this many pods.
SCALING_DAYS, PODS_AT_P95 = 3, 20
UNSCORED_DAYS = 4
MAX_DAYS = 400
HPA = Hpa(min_replicas=2, max_replicas=100_000)
RATIOS = {"overloaded_minutes_vs_hpa": "overloaded_minutes", "unserved_load_vs_hpa": "unserved_load"}


@dataclass(frozen=True)
class LoadBacktest:
    #: A row for each series.
    series: pd.DataFrame
    warnings: tuple[str, ...]

    @property
    def medians(self) -> dict[str, float]:
        return {name: float(self.series[name].median()) for name in RATIOS}


def compare(rows: pd.DataFrame, config: Config, profile: Profile = V2) -> LoadBacktest:
    """`rows` has the columns workload, minute and load."""
    results, warnings = [], []
    for name, own in rows.groupby("workload"):
        try:
            first_minute, load = scaled(own)
        except InputError as error:
            warnings.append(f"{name} is left out: {error}")
            continue
        target = config.guardrails.max_hpa_target
        ours = simulate(load, HPA, target, hourly_floors(first_minute, load, config), profile)
        results.append({"workload": name, **_beside_plain(load, _figures(load, ours), profile)})
    if not results:
        raise InputError(" ".join(["No series can be replayed.", *warnings[:3]]))
    return LoadBacktest(pd.DataFrame(results), tuple(warnings))


def scaled(rows: pd.DataFrame) -> tuple[int, Floats]:
    """The first minute, and the load in pods for each minute from there on."""
    minutes = rows["minute"].to_numpy(int)
    if not UNSCORED_DAYS * DAY_MINUTES <= np.ptp(minutes) < MAX_DAYS * DAY_MINUTES:
        raise InputError(f"it must span between {UNSCORED_DAYS} and {MAX_DAYS} days.")
    load = np.full(np.ptp(minutes) + 1, np.nan)
    load[minutes - minutes.min()] = rows["load"]
    p95 = np.nanquantile(load[: SCALING_DAYS * DAY_MINUTES], 0.95)
    if not p95 > 0:
        raise InputError(f"it has almost no load in its first {SCALING_DAYS} days to scale it by.")
    return int(minutes.min()), load * PODS_AT_P95 / p95


def hourly_floors(first_minute: int, load: Floats, config: Config) -> Floats:
    """For each minute. The series has a forecaster of its own, since the others may cover other dates."""
    since_full_hour = np.arange(len(load)) + first_minute % 60
    measured = ~np.isnan(load)
    series = Series.from_samples(
        since_full_hour[measured] // 5,
        load[measured],
        (1, (since_full_hour[-1] // 60 + 1) * WINDOWS_PER_HOUR),
        first_window=first_minute // 60 * WINDOWS_PER_HOUR,
        horizon_hours=24 * config.history_days,
        buckets=BUCKETS[CPU],
    )
    by_step = floors.pods_for(floors.forecast(series)[0], config.guardrails.max_hpa_target / 100)
    return by_step[since_full_hour // 60]


def _figures(load: Floats, replay: Replay) -> dict[str, float]:
    scored = slice(UNSCORED_DAYS * DAY_MINUTES, None)
    unserved = np.fmax(load - replay.ready, 0)[scored]
    return {
        "replica_hours": replay.replicas[scored].sum() / 60,
        "overloaded_minutes": int((unserved > 0).sum()),
        "unserved_load": unserved.sum(),
    }


def _beside_plain(load: Floats, ours: dict[str, float], profile: Profile) -> dict[str, float]:
    plain = min(
        _sweep(load, ours["replica_hours"], profile),
        key=lambda figures: abs(figures["replica_hours"] - ours["replica_hours"]),
    )
    ratios = {}
    for name, figure in RATIOS.items():
        # A plain HPA that is never short counts as short once, unless that is a tie.
        ratios[name] = ours[figure] / (plain[figure] or 1) if ours[figure] or plain[figure] else 1.0
    return ratios | ours | {f"hpa_{name}": value for name, value in plain.items()}


def _sweep(load: Floats, replica_hours: float, profile: Profile) -> Iterator[dict[str, float]]:
    too_low, too_high = 1.0, 200.0
    while too_high / too_low > 1.0005:
        target = (too_low * too_high) ** 0.5
        figures = _figures(load, simulate(load, HPA, target, profile=profile))
        yield figures | {"target_percent": target}
        too_low, too_high = (
            (target, too_high) if figures["replica_hours"] > replica_hours else (too_low, target)
        )
