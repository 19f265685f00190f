"""The fleet model, and the numerics under it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autopilot.forecast import features, forecaster, trailing
from autopilot.forecast.forecaster import Forecaster, Goal
from autopilot.forecast.percentiles import percentile
from autopilot.forecast.series import by_hour
from autopilot.model.units import CPU
from autopilot.vertical.auto import Auto
from autopilot.vertical.ensemble import Ensemble
from tests.support.cases import DAY, END_WINDOW, HOUR, Container, history_of


@given(st.integers(0, 1000), st.integers(1, 40))
def test_trailing_statistics_equal_pandas(seed, n_columns):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((3, 30)) < 0.4, np.nan, rng.random((3, 30)))
    rolling = pd.DataFrame(values.T).rolling(n_columns, min_periods=1)
    for ours, theirs in (
        (trailing.maximum, rolling.max),
        (trailing.minimum, rolling.min),
        (trailing.mean, rolling.mean),
    ):
        np.testing.assert_allclose(ours(values, n_columns), theirs().to_numpy().T)


@pytest.mark.parametrize("half_life_hours", [0.05, 5, np.inf])
def test_a_running_percentile_equals_one_worked_out_afresh(half_life_hours):
    rng = np.random.default_rng(0)
    cpu = np.where(rng.random(2 * DAY) < 0.3, np.nan, rng.lognormal(0, 1, 2 * DAY))
    cpu[100:300] = np.nan
    series = history_of([Container(cpu=cpu, days=2, pods=1)]).demand[CPU]
    found = percentile(series, 0.8, half_life_hours=half_life_hours, horizon_hours=10, load_exponent=0.5)[0]
    for step in range(1, 49):
        values = series.buckets.round_up(cpu[::-1][: step * HOUR][::-1][: 10 * HOUR])
        weights = (2 ** (-np.arange(len(values)) / (half_life_hours * HOUR)) * values**0.5)[values > 0]
        expected = (
            np.quantile(values[values > 0], 0.8, weights=weights, method="inverted_cdf")
            if len(weights)
            else np.nan
        )
        assert found[step] == pytest.approx(expected, nan_ok=True)


def office_hours(seed, days=23):
    """Busy from 9 to 17 on weekdays."""

    def cpu(age):
        hours = (END_WINDOW - 1 - age) // HOUR
        busy = (hours % 24 >= 9) & (hours % 24 < 17) & ((hours // 24 + 3) % 7 < 5)
        rng = np.random.default_rng(seed)
        return rng.lognormal(0, 1) * np.where(busy, 4, 1) * rng.lognormal(0, 0.1, age.shape)

    return Container(cpu=cpu, days=days, pods=1)


@pytest.fixture(scope="module")
def fitted():
    known = features.describe(history_of([office_hours(seed) for seed in range(12)]).demand[CPU], 1)
    return known, forecaster.fit(known, Goal(1, 0.9), step=16 * 24)


def test_it_knows_the_hour_and_the_weekday_and_is_calibrated(fitted):
    known, model = fitted
    forecast = forecaster.forecast(known, [model])
    assert np.isnan(forecast[:, : 16 * 24]).all()

    coming, forecast = by_hour(known.series.level)[:, 16 * 24 :], forecast[:, 16 * 24 : -1]
    assert 0.85 < (coming <= forecast[..., None]).mean() < 0.97
    when = pd.to_datetime(known.series.step_windows[16 * 24 : -1] * 300, unit="s")
    to_quiet = (forecast / coming.min(axis=(1, 2))[:, None]).mean(axis=0)
    at_nine = when.hour == 9
    assert (
        to_quiet[at_nine & (when.day_of_week < 5)].mean()
        > 1.5 * to_quiet[at_nine & (when.day_of_week >= 5)].mean()
    )


def test_it_is_stored_as_plain_arrays_and_a_damaged_one_says_nothing(fitted):
    known, model = fitted
    loaded = Forecaster.from_bytes(model.to_bytes())
    np.testing.assert_array_equal(forecaster.forecast(known, [loaded]), forecaster.forecast(known, [model]))
    looping = replace(model, forest=replace(model.forest, children=model.forest.children * 0))
    assert np.isnan(forecaster.forecast(known, [looping])).all()


def test_a_young_workload_is_sized_for_the_day_that_it_has_not_seen():
    def cyclic(seed, days):
        # The history ends in the daily trough.
        return Container(cpu=lambda age: (1 + seed) * (1.2 - 0.2 * np.cos(2 * np.pi * age / DAY)), days=days)

    history = history_of(
        [cyclic(0, days=3 / 24), *(cyclic(seed, days=8 - seed // 4 + 3 / 24) for seed in range(24))]
    )
    found = Auto().fit(history).explain()
    assert "as it is new" in found.model[0, CPU]
    assert Ensemble().fit(history).predict()[0, CPU] < 1.15 < 1.25 < found.advice[0, CPU] < 1.6
