"""What every recommender must do. Call `check_recommender` from the tests of your own."""

from dataclasses import replace

import numpy as np

from autopilot.forecast.history import History
from autopilot.model.inventory import Inventory
from autopilot.model.units import MIB, WINDOWS_PER_DAY
from autopilot.model.usage import SIGNALS, Usage
from autopilot.vertical.recommender import Recommender

_N_DAYS = 5
_STEADY, _LARGER, _GAPPY, _NO_CPU, _NEW, _UNSEEN = range(6)


def check_recommender(recommender: Recommender) -> None:
    """Raises AssertionError, naming the first rule that it breaks."""
    history = _history()
    parameters, before = recommender.get_params(), [series.values.copy() for series in history.demand]
    _require(recommender.fit(history) is recommender, "fit returns the recommender")
    advice = recommender.predict()
    _require(
        advice.shape == (6, 2) and advice.dtype.kind == "f", "predict gives floats of shape (containers, 2)"
    )
    _require(recommender.get_params() == parameters, "fit leaves the parameters alone")
    unchanged = all(
        np.array_equal(s.values, values) for s, values in zip(history.demand, before, strict=True)
    )
    _require(unchanged, "fit leaves the history alone")

    unknown = np.r_[advice[_UNSEEN], advice[_NO_CPU, 0]]
    _require(np.isnan(unknown).all(), "a resource with no usage gets NaN")
    to_typical = advice[[_STEADY, _GAPPY]] / [0.5, 500 * MIB]
    _require((to_typical > 0.9).all(), "a gap in the usage is not taken for zero")
    _require((to_typical < 3).all(), "steady usage gets less than three times its level")
    _require((advice[_LARGER] > 5 * advice[_STEADY]).all(), "ten times the usage gets a far larger size")
    _require(advice[_NO_CPU, 1] > 0, "missing CPU does not hold up memory")
    _require(_same(recommender.explain().advice, advice), "explain reports what predict gives")

    replayed = replace(recommender).replay(history)
    _require(replayed.shape == (6, history.n_hours + 1, 2), "replay has shape (containers, hours + 1, 2)")
    _require(_same(replayed[:, -1], advice), "the same history gives the same advice")
    for step in (1, 50, 100):
        cut = recommender.fit(_history(n_hours=step)).predict()
        _require(_same(cut, replayed[:, step]), "replay never looks ahead, and fit forgets an earlier fit")


def _require(holds: bool | np.bool_, rule: str) -> None:
    if not holds:
        raise AssertionError(f"The recommender breaks this rule: {rule}.")


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=1e-6, equal_nan=True)


def _history(n_hours: int = 24 * _N_DAYS) -> History:
    rng, first_window = np.random.default_rng(0), 20_000 * WINDOWS_PER_DAY
    level = rng.lognormal(0, 0.05, (2, 6, _N_DAYS * WINDOWS_PER_DAY)) * np.reshape(
        [0.5, 500 * MIB], (2, 1, 1)
    )
    level[:, _LARGER] *= 10
    level[:, _GAPPY, rng.random(level.shape[2]) < 0.8] = np.nan
    level[0, _NO_CPU] = level[:, _UNSEEN] = level[:, _NEW, :-WINDOWS_PER_DAY] = np.nan
    container, window = np.nonzero(~np.isnan(level[1, :, : 12 * n_hours]))
    signals = dict.fromkeys(SIGNALS, np.full(len(window), np.nan))
    signals["cpu_cores"], signals["memory_bytes"] = level[:, container, window]
    usage = Usage(
        n_containers=6,
        end_window=first_window + 12 * n_hours,
        container=container,
        pod=container,
        window=first_window + window,
        **signals,
    )
    texts = {"kind": "Deployment", "job_class": "serving", "oom_tolerance": "low"}
    inventory = Inventory.of(
        container=np.arange(6).astype(str).astype(object),
        replicas=np.full(6, 2),
        **{name: np.full(6, text, object) for name, text in texts.items()},
    )
    return History.of(usage, inventory, horizon_days=35)
