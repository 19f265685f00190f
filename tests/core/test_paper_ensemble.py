"""The compiled ensemble against equations 4 to 9, written out with plain loops."""

from itertools import product

import numpy as np
import pytest

from autopilot.forecast.histograms import BUCKETS
from autopilot.model.units import CPU
from autopilot.vertical.paper_ensemble import PaperEnsemble
from tests.support.cases import HOUR, Container, history_of


def transcription(windows, b, models, d, w_o, w_u, w_dl, w_dm):
    """`windows[t][j]` is s[t][j], and `models` lists (d_m, M_m). It yields L[t]."""

    def over(s, limit):
        return s[b > limit].sum()

    def under(s, limit):
        return s[b < limit].sum()

    def first_cheapest(costs):
        return int(np.argmin(np.round(costs, 11)))

    o, u = np.zeros((2, len(models), len(b)))
    c, base, limits = np.zeros(len(models)), [None] * len(models), [None] * len(models)
    model = limit = None
    for s in windows:
        if s.sum():
            above, below = (np.array([count(s, edge) for edge in b]) for count in (over, under))
            for m, (d_m, margin) in enumerate(models):
                o[m] = (1 - d_m) * o[m] + d_m * above  # (4)
                u[m] = (1 - d_m) * u[m] + d_m * below  # (5)
                base[m] = b[first_cheapest(w_o * o[m] + w_u * u[m] + w_dl * (b != base[m]))]  # (6)
                own = base[m] + margin  # (7)
                now = w_o * over(s, own) + w_u * under(s, own) + w_dl * (own != limits[m])
                c[m], limits[m] = d * now + (1 - d) * c[m], own  # (8)
            model = first_cheapest(
                [c[m] + w_dm * (m != model) + w_dl * (limits[m] != limit) for m in range(len(models))]
            )
            limit = limits[model]  # (9)
        yield limit


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_a_literal_transcription(seed):
    rng = np.random.default_rng(seed)
    cpu = rng.lognormal(0, 0.3, (3, 16 * HOUR)) * np.repeat(rng.lognormal(0, 0.6, 8), 2 * HOUR)
    cpu[:, 1:-1][rng.random((3, cpu.shape[1] - 2)) < 0.5] = np.nan
    weights = {"overrun": rng.uniform(1.5, 6), "underrun": 1, "change": rng.uniform(0, 0.2), "switch": 0.02}
    recommender = PaperEnsemble(
        half_lives_hours=(0.5, 3), margins=((0, 0), (0.3, 0)), cost_half_life_hours=1, **weights
    )
    found = recommender.replay(history_of([Container(cpu=list(cpu), days=16 / 24, pods=3)]))[0, 1:, CPU]

    edges = BUCKETS[CPU].edges
    oldest_first = (window[~np.isnan(window)] for window in cpu.T[::-1])
    windows = [np.bincount(np.searchsorted(edges, samples), minlength=400) for samples in oldest_first]
    rate = {hours: 1 - 2 ** (-1 / (hours * HOUR)) for hours in (0.5, 1, 3)}
    models = list(product([rate[0.5], rate[3]], [0, 0.3]))
    expected = list(transcription(windows, edges, models, rate[1], *weights.values()))[HOUR - 1 :: HOUR]
    assert len(set(expected)) > 1
    assert found == pytest.approx(expected)
