"""The recommenders against the paper's equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autopilot.forecast import histograms
from autopilot.forecast.percentiles import percentile
from autopilot.model.units import CPU, MEMORY
from autopilot.vertical.moving_window import MovingWindow
from autopilot.vertical.statistics import with_margin
from tests.support.cases import DAY, GIB, MIB, Container, at, history_of


def advice(container, **parameters):
    return MovingWindow(**parameters).fit(history_of([container])).predict()[0]


def test_the_papers_worked_example():
    cpu = history_of([Container(cpu=at([0], 10, otherwise=1), days=10 / DAY, pods=1)]).demand[CPU]

    def of_load(share):
        return percentile(cpu, share, load_exponent=1)[0, -1]

    assert percentile(cpu, 0.9)[0, -1] == pytest.approx(1)
    # Load 1 is 9 of the 19 units of work, which is 47%.
    assert [of_load(0.47), of_load(0.48), of_load(0.9)] == pytest.approx([1, 10, 10])


@given(st.sampled_from([CPU, MEMORY]), st.floats(0, 1))
def test_a_bucket_rounds_up_by_under_four_percent(resource, position):
    buckets = histograms.BUCKETS[resource]
    value = buckets.edges[0] * (buckets.edges[-1] / buckets.edges[0]) ** position
    assert value * 0.99999 <= buckets.edges[buckets.index(np.array([value]))[0]] < value * 1.04


def transcription(windows, edges, half_life_windows, statistic):
    """Section 3.2.2 with plain loops. `windows[age]` lists that window's samples."""

    def as_of(now):
        rounded = [[min(edges[edges >= value]) for value in window] for window in windows[now:]]
        weighted = [(2 ** (-age / half_life_windows), window) for age, window in enumerate(rounded) if window]
        if not weighted:
            return 0
        peak = max(max(window) for _, window in weighted)

        def percentile(percent):
            load = sorted((value, value * weight) for weight, window in weighted for value in window)
            needed, so_far = sum(mass for _, mass in load) * percent / 100, 0
            return next(value for value, mass in load if (so_far := so_far + mass) >= needed)

        return {
            "average": lambda: (
                sum(w * np.mean(window) for w, window in weighted) / sum(w for w, _ in weighted)
            ),
            "p90": lambda: percentile(90),
            "p95": lambda: percentile(95),
            "p98": lambda: percentile(98),
            "intermediate": lambda: max(percentile(60), peak / 2),
            "peak": lambda: peak,
        }[statistic]()

    return max(as_of(now) for now in range(12))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("job_class", "cpu_statistic", "oom_tolerance", "memory_statistic"),
    [
        ("batch", "average", "intermediate", "intermediate"),
        ("serving", "p90", "low", "p98"),
        ("latency-sensitive", "p95", "minimal", "peak"),
    ],
)
def test_it_equals_a_literal_transcription(seed, job_class, cpu_statistic, oom_tolerance, memory_statistic):
    rng = np.random.default_rng(seed)
    cpu, memory = rng.lognormal(0, 0.7, (2, 3, DAY)) * np.array([0.5, GIB])[:, None, None]
    cpu[rng.random(cpu.shape) < 0.4] = memory[rng.random(cpu.shape) < 0.4] = np.nan
    facts = {"job_class": job_class, "oom_tolerance": oom_tolerance}

    found = advice(Container(cpu=list(cpu), memory=list(memory), days=1, pods=3, facts=facts))

    every_replica = [window[~np.isnan(window)].tolist() for window in cpu.T]
    hungriest_replica = [sorted(window[~np.isnan(window)])[-1:] for window in memory.T]
    expected = [
        transcription(every_replica, histograms.BUCKETS[CPU].edges, 12 * 12, cpu_statistic),
        transcription(hungriest_replica, histograms.BUCKETS[MEMORY].edges, 48 * 12, memory_statistic),
    ]
    assert found == pytest.approx(with_margin(np.array([expected]))[0])


def test_the_margin_slides_from_15_to_10_percent():
    amounts = np.array([[0.1, 100 * MIB], [1, GIB], [4, 32**0.5 * GIB], [16, 32 * GIB], [64, 500 * GIB]])
    assert with_margin(amounts) / amounts == pytest.approx(np.c_[(m := [1.15, 1.15, 1.125, 1.1, 1.1]), m])


def test_a_recommendation_is_held_for_an_hour():
    def spike(age):
        return Container(cpu=at([age], 10, otherwise=0.1), days=1)

    quick = {"cpu_half_life_hours": 0.02}
    assert advice(spike(11), **quick)[CPU] > 10
    assert advice(spike(12), **quick)[CPU] > 10, "it still dominates the oldest window of the hold"
    assert advice(spike(16), **quick)[CPU] < 0.12


def test_missing_windows_are_not_zeros():
    batch = {"job_class": "batch"}
    one_in_twelve = Container(cpu=lambda age: np.where(age % 12, np.nan, 1.0), facts=batch)
    assert advice(one_in_twelve)[CPU] == pytest.approx(1.15)
    assert np.isnan(advice(Container(cpu=np.nan))[CPU])


def test_advice_does_not_move_without_a_new_method_version():
    """Field case: advice moves on upgrade. CPU pools the replicas, and memory follows the hungriest."""
    rng = np.random.RandomState(7)  # its stream is frozen across NumPy's releases
    scale = np.linspace(0.5, 1.5, 20)[:, None]
    cpu, memory = rng.lognormal(0, 0.3, (2, 20, 30 * DAY)) * scale
    found = advice(Container(cpu=list(cpu), memory=list(memory * GIB), days=30, pods=20))
    assert (MovingWindow.version, round(found[CPU], 3), round(found[MEMORY] / MIB)) == ("1", 2.208, 3976)
