"""Forecasts a high quantile of coming usage, with one model for all containers."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from autopilot.forecast.features import Features
from autopilot.forecast.forest import Forest
from autopilot.model import threads
from autopilot.model.columns import Floats
from autopilot.model.units import WINDOWS_PER_DAY, WINDOWS_PER_HOUR

#: Stored forecasters are used only by the version that fitted them. Change it with any feature.
VERSION = 1

MIN_HISTORY_HOURS = 36
MIN_ROWS, MAX_ROWS = 12, 12_000
OUTCOMES_PER_ROW = 12
# A forecast that expects no spread still has some, as a log ratio, for calibration to stretch.
MIN_SPREAD = 0.01
# A few unusual days must not undo what the weeks before them taught.
STRETCH_RANGE = (0.7, 1.5)


@dataclass(frozen=True)
class Goal:
    horizon_hours: int
    #: The forecast should be at or above this share of the samples.
    share: float
    #: A sample weighs its size to this power: 0 counts time, and 1 counts work.
    load_exponent: float = 0.0


@dataclass(frozen=True)
class Forecaster:
    #: The present, when it was fitted.
    fitted_window: int
    #: The trees saw nothing from here on. The rest of the history calibrated them.
    held_out_window: int
    n_containers: int
    forest: Forest

    def to_bytes(self) -> bytes:
        stored = io.BytesIO()
        np.savez_compressed(
            stored, facts=[self.fitted_window, self.held_out_window, self.n_containers], **vars(self.forest)
        )
        return stored.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
            fitted_window, held_out_window, n_containers = arrays["facts"].tolist()
            forest = Forest(*(arrays[field.name] for field in fields(Forest)))
            return cls(fitted_window, held_out_window, n_containers, forest)


def fit(features: Features, goal: Goal, step: int) -> Forecaster | None:
    """Learns from the horizon before this step. None where that holds too little."""
    series = features.series
    n_hours = int(series.age_hours[:, step].max())
    if n_hours < MIN_HISTORY_HOURS:
        return None
    held_out_step = step - min(n_hours // 3, 24 if goal.horizon_hours == 1 else 168)
    now_window, held_out_window = series.step_windows[[step, held_out_step]].tolist()
    rng = np.random.default_rng(now_window)
    training = _draw(features, goal, range(step - n_hours, held_out_step), rng)
    held_out = _draw(features, goal, range(held_out_step, step), rng)
    if min(len(training.table), len(held_out.table)) < MIN_ROWS:
        return None
    forest = Forest.grow(training.table, training.outcomes, training.weights, goal.share)
    n_containers = int((series.age_hours[:, step] > 0).sum())
    return Forecaster(now_window, held_out_window, n_containers, _calibrated(forest, held_out, goal.share))


def fit_daily(features: Features, goal: Goal) -> list[Forecaster]:
    """A forecaster for each day, as it would have been fitted in that day's first hour in UTC."""
    steps = np.flatnonzero(features.series.step_windows % WINDOWS_PER_DAY < WINDOWS_PER_HOUR)
    return [found for found in threads.mapped(partial(fit, features, goal), steps.tolist()) if found]


def forecast(features: Features, forecasters: Sequence[Forecaster]) -> Floats:
    """By step, from the latest forecaster that existed at that step. NaN before the first."""
    in_force = np.searchsorted([f.fitted_window for f in forecasters], features.series.step_windows, "right")
    log_factor = np.full_like(features.anchor, np.nan)
    for number, forecaster in enumerate(forecasters, start=1):
        # A damaged model gives no forecast, and the other recommenders take over.
        if forecaster.forest.is_sound(features.table.shape[2]):
            cells = (in_force == number) & ~np.isnan(features.anchor)
            log_factor[cells] = np.add(*forecaster.forest.predict(features.table[cells]))
    return features.anchor * np.exp(log_factor)


@dataclass(frozen=True)
class _Examples:
    table: Floats
    #: Samples of what followed each row, as the log of their ratio to its anchor.
    outcomes: Floats
    weights: Floats


def _draw(features: Features, goal: Goal, steps: range, rng: np.random.Generator) -> _Examples:
    """A bounded sample of these steps. No outcome comes from after their end."""
    series, step = features.series, np.array(steps)
    first = series.starts[:, step * WINDOWS_PER_HOUR]
    end = series.starts[:, np.minimum(step + goal.horizon_hours, steps.stop) * WINDOWS_PER_HOUR]
    row, column = np.nonzero((end > first) & ~np.isnan(features.anchor[:, step]))
    if len(row) > MAX_ROWS:
        # Large containers hold most of the waste, so they are drawn more often.
        lottery = rng.exponential(size=len(row)) / np.sqrt(features.anchor[row, step[column]])
        drawn = np.sort(np.argpartition(lottery, MAX_ROWS)[:MAX_ROWS])
        row, column = row[drawn], column[drawn]

    position = (np.arange(OUTCOMES_PER_ROW) + rng.random((len(row), 1))) / OUTCOMES_PER_ROW
    sample = first[row, column, None] + (position * (end - first)[row, column, None]).astype(int)
    anchor = features.anchor[row, step[column], None]
    ratio = np.maximum(series.values[sample], series.buckets.first_edge) / anchor
    return _Examples(features.table[row, step[column]], np.log(ratio), ratio**goal.load_exponent)


def _calibrated(forest: Forest, held_out: _Examples, share: float) -> Forest:
    """Stretches the distance from median to quantile, until it covers that share of unseen samples."""
    forest = replace(forest, leaves=np.maximum(forest.leaves, [-np.inf, MIN_SPREAD]))
    median, spread = forest.predict(held_out.table)
    errors = (held_out.outcomes - median[:, None]) / spread[:, None]
    # np.quantile takes weights only from NumPy 2, and an existing Airflow may be held to 1.26.
    order = np.argsort(errors, axis=None)
    covered = np.cumsum(held_out.weights.ravel()[order], dtype=np.float64)
    stretch = errors.ravel()[order[np.searchsorted(covered / covered[-1], share)]]
    return replace(forest, leaves=forest.leaves * [1, np.clip(stretch, *STRETCH_RANGE)])
