"""The paper's ML recommender as it is printed (equations 4 to 9). `ensemble` is the mended one."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from autopilot.forecast.compiled import compiled
from autopilot.forecast.history import History
from autopilot.model.columns import Floats, Integers
from autopilot.model.quantities import readable
from autopilot.model.units import MIB, RESOURCES, WINDOWS_PER_HOUR
from autopilot.vertical.recommender import OnePassRecommender


@dataclass(kw_only=True, eq=False)
class PaperEnsemble(OnePassRecommender):
    """The paper gives no values, so the defaults are guesses. Ties go to the smaller size and earlier model.

    Parameters
    ----------
    half_lives_hours : tuple of float, default=(12, 48, 168)
        d_m. There is a model for each of these with each margin.
    margins : tuple of (cores, bytes), default=((0, 0), (0.05, 64Mi), (0.2, 256Mi))
        M_m, which is added to the size.
    cost_half_life_hours : float, default=72
        d.
    overrun, underrun, change, switch : float, default=20, 1, 0.05 and 0.01
        w_o, w_u, w_ΔL and w_Δm.
    """

    half_lives_hours: tuple[float, ...] = (12, 48, 168)
    margins: tuple[tuple[float, float], ...] = ((0, 0), (0.05, 64 * MIB), (0.2, 256 * MIB))
    cost_half_life_hours: float = 72
    overrun: float = 20
    underrun: float = 1
    change: float = 0.05
    switch: float = 0.01

    def replay(self, history: History) -> Floats:
        advice, names = [], []
        for resource, series in zip(RESOURCES, history.demand, strict=True):
            margins = np.array(self.margins, float)[:, resource].copy()
            sizes, winner = _run(
                np.ascontiguousarray(series.starts),
                series.bucket,
                series.buckets.edges,
                _weight_of_a_window(np.array(self.half_lives_hours, float)),
                margins,
                float(_weight_of_a_window(np.array(self.cost_half_life_hours))),
                np.array([self.overrun, self.underrun, self.change, self.switch], float),
            )
            models = [
                f"paper's ensemble, half-life {hours:g} h + {readable(margin, resource)}"
                for hours, margin in product(self.half_lives_hours, margins)
            ]
            advice.append(sizes)
            names.append(np.array(models, object)[winner])
        self.grounds_ = {"model": np.column_stack(names)}
        return np.stack(advice, axis=2)


def _weight_of_a_window(half_life_hours: Floats) -> Floats:
    return 1 - 2 ** (-1 / (half_life_hours * WINDOWS_PER_HOUR))


@compiled
def _run(  # noqa: C901
    starts: Integers, bucket: Integers, edges: Floats, rates: Floats, margins: Floats, d: float, w: Floats
) -> tuple[Floats, Integers]:
    """A window with no samples changes nothing. Equation 9 is read as comparing with the last size."""
    w_overrun, w_underrun, w_change, w_switch = w
    n_windows, n_models = starts.shape[1] - 1, len(rates) * len(margins)
    advice = np.full((len(starts), n_windows // WINDOWS_PER_HOUR + 1), np.nan)
    winner = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        counts, mass = np.zeros((len(rates), len(edges))), np.zeros(len(rates))
        base, cost, sizes = np.full(len(rates), -1), np.zeros(n_models), np.full(n_models, np.nan)
        lowest, highest, chosen, size = len(edges), 0, -1, np.nan
        for window in range(n_windows):
            samples = bucket[starts[row, window] : starts[row, window + 1]]
            if len(samples):
                # No edge outside these can be cheaper.
                lowest, highest = min(lowest, samples[0]), max(highest, samples[-1])
                for rate in range(len(rates)):
                    counts[rate, lowest : highest + 1] *= 1 - rates[rate]
                    for sample in samples:
                        counts[rate, sample] += rates[rate]
                    mass[rate] = (1 - rates[rate]) * mass[rate] + rates[rate] * len(samples)
                    under, cheapest, before = 0.0, np.inf, base[rate]
                    for edge in range(lowest, highest + 1):  # equations 4 to 6
                        over = mass[rate] - under - counts[rate, edge]
                        edge_cost = w_overrun * over + w_underrun * under + w_change * (edge != before)
                        if edge_cost < cheapest - 1e-12:
                            cheapest, base[rate] = edge_cost, edge
                        under += counts[rate, edge]

                cheapest, before, size_before = np.inf, chosen, size
                for model in range(n_models):  # equations 7 to 9
                    own = edges[base[model // len(margins)]] + margins[model % len(margins)]
                    now = w_change * (own != sizes[model])
                    for sample in samples:
                        now += w_overrun * (edges[sample] > own) + w_underrun * (edges[sample] < own)
                    cost[model], sizes[model] = d * now + (1 - d) * cost[model], own
                    total = cost[model] + w_switch * (model != before) + w_change * (own != size_before)
                    if total < cheapest - 1e-12:
                        cheapest, chosen, size = total, model, own
            advice[row, window // WINDOWS_PER_HOUR + 1] = size
        winner[row] = max(chosen, 0)
    return advice, winner
