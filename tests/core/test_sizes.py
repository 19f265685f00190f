"""From advice to requests and limits."""

import numpy as np
import pytest

from tests.support.cases import DAY, GIB, HOUR, MIB, at, kills, size

# A bucket rounds up by as much as 4%.
BUCKET = 0.04


def test_requests_follow_usage_and_no_limit_is_added():
    sized = size("500m", None, "700Mi", None)
    assert sized.planned.cpu == pytest.approx(0.3 * 1.15, rel=BUCKET)
    assert sized.planned.mib == pytest.approx(400 * 1.15, rel=BUCKET)
    assert sized.planned.cpu_limit == sized.planned.limit_mib == np.inf


@pytest.mark.parametrize("facts", [{"memory_limit_required": True}, {"memory_range_ratio": 4.0}])
def test_a_limit_is_added_where_policy_or_a_limit_range_requires_one(facts):
    assert size("500m", None, "700Mi", None, facts=facts).planned.limit_mib == 960
    assert size("500m", None, "700Mi", None, facts=facts, days=3).planned.limit_mib == np.inf


@pytest.mark.parametrize(
    ("limit", "wanted_mib"), [("550Mi", 960), ("600Mi", 600), ("1600Mi", 1600), ("2Gi", 960)]
)
def test_a_memory_limit_moves_only_when_tight_or_far_too_high(limit, wanted_mib):
    assert size("1", None, "500Mi", limit).wanted.limit_mib == wanted_mib


def test_the_limit_remembers_a_peak_that_the_request_has_forgotten():
    sized = size("1", None, "1Gi", "16Gi", days=35, memory=at([33 * DAY], 2 * GIB, otherwise=400 * MIB))
    assert sized.wanted.mib < 500
    assert sized.wanted.limit_mib == 4916


def test_a_percentile_never_becomes_a_hard_limit():
    """Field case: percentile as a hard limit."""
    sized = size("1", "1", "1Gi", "1Gi", memory=at([13 * DAY], 850 * MIB, otherwise=600 * MIB))
    assert sized.wanted.mib == sized.wanted.limit_mib == np.ceil(850 * 1.25)
    assert sized.planned.mib == sized.planned.limit_mib >= 850 * 1.15
    assert sized.planned.cpu == sized.planned.cpu_limit < 1


def test_minimal_oom_tolerance_ties_the_request_to_the_limit():
    sized = size("1", None, "300Mi", "800Mi", facts={"oom_tolerance": "minimal"})
    assert sized.planned.mib == sized.planned.limit_mib == 500


def test_best_effort_gets_requests_and_is_told():
    sized = size(None, None, None, None, days=1)
    assert sized.planned.cpu > 0.3
    assert sized.planned.mib > 400
    assert "Burstable" in sized.why


@pytest.mark.parametrize(
    ("fields", "covers_peak"), [({"pods": 1}, True), ({"facts": {"kind": "StatefulSet"}}, True), ({}, False)]
)
def test_the_request_covers_the_peak_where_an_eviction_is_an_outage(fields, covers_peak):
    sized = size(memory=at([9 * DAY], 900 * MIB, otherwise=400 * MIB), **fields)
    assert (sized.wanted.mib > 900) == covers_peak


def test_memory_is_sized_for_the_hungriest_replica():
    assert size(pods=200, days=0.5, memory=[900 * MIB] + [300 * MIB] * 199).wanted.mib > 900


def test_a_cpu_limit_is_not_derived_from_steady_use():
    """Field case: heavy start-up."""
    start_up = {"cpu": at([5 * DAY], 0.34, 0.05), "signals": {"cpu_burst_cores": at([5 * DAY], 1.5, 0.05)}}
    burstable = size("200m", "2", "500Mi", "1Gi", **start_up)
    assert (burstable.wanted.cpu_limit, burstable.wanted.cpu < 0.07) == (2, True)
    assert 1.5 < size("2", "2", "1Gi", "1Gi", **start_up).wanted.cpu_limit < 2


def test_a_cpu_limit_stays_above_the_request():
    sized = size("100m", "320m", "500Mi", "1Gi")
    assert sized.planned.cpu_limit > sized.planned.cpu > 0.32


def test_throttling_raises_the_cpu_limit_once_and_holds_the_request():
    throttled = {"signals": {"throttled_share": lambda age: np.where(age > 2 * HOUR, 0.3, 0)}}
    sized = size("800m", "1", "500Mi", "1Gi", **throttled)
    assert (sized.planned.cpu, sized.planned.cpu_limit) == (0.8, 1.25)
    assert "throttled in 27%" in sized.why

    after_the_raise = size("800m", "1250m", "500Mi", "1Gi", facts={"change_age_seconds": 7200}, **throttled)
    assert after_the_raise.planned.cpu_limit == 1.25


@pytest.mark.parametrize("used_mib", [200, 3900])
def test_a_heap_holds_its_limit(used_mib):
    facts = {"heap_setting": "MaxRAMPercentage"}
    sized = size(
        "1",
        None,
        "2Gi",
        "4Gi",
        memory=used_mib * MIB,
        signals={"memory_rss_bytes": used_mib * MIB},
        facts=facts,
    )
    assert sized.wanted.limit_mib == sized.planned.limit_mib == 4096
    assert "MaxRAMPercentage" in sized.why


def test_only_a_kill_moves_a_heaps_limit():
    facts = {"heap_setting": "-Xmx", "memory_owner_max_bytes": 2 * GIB}
    assert size("1", None, "1Gi", "4Gi", facts=facts).planned.limit_mib == 4096
    assert (
        size("1", None, "500Mi", "1000Mi", facts=facts, signals=kills([3], 1000 * MIB)).planned.limit_mib
        == 1200
    )


@pytest.mark.parametrize("signals", [{"memory_rss_bytes": 400 * MIB}, {}])
@pytest.mark.parametrize("memory_request", ["1Gi", "4Gi"])
def test_file_cache_does_not_ratchet_the_limit(signals, memory_request):
    """Field case: file cache."""
    sized = size("1", "1", memory_request, "4Gi", memory=3900 * MIB, signals=signals)
    assert sized.wanted.limit_mib == 4096
    assert "includes file cache" in sized.why


def test_resident_memory_near_the_limit_is_not_taken_for_cache():
    sized = size("1", None, "1Gi", "4Gi", memory=3900 * MIB, signals={"memory_rss_bytes": 3800 * MIB})
    assert sized.planned.limit_mib == 9360


def test_a_daemonset_does_not_starve_its_large_nodes():
    """Field case: DaemonSet on mixed nodes."""
    for n_small in (40, 400):
        sized = size(days=0.5, pods=n_small + 2, cpu=[0.1] * n_small + [0.9] * 2, facts={"kind": "DaemonSet"})
        assert sized.wanted.cpu > 0.9
        assert "typical pod uses 100m of CPU and its busiest 900m. One size wastes CPU" in sized.why


def test_kills_do_not_compound():
    killed = {"memory": 190 * MIB, "signals": kills(range(30), 200 * MIB)}
    first = size("1", "1", "200Mi", "200Mi", **killed)
    again = size("1", "1", "300Mi", "300Mi", **killed)
    assert first.planned.limit_mib == again.planned.limit_mib == 300


def test_a_kill_with_no_limit_on_record_counts_against_todays_limit_until_that_changes():
    killed = {"memory": 190 * MIB, "signals": {"oom_kills": at([3 * HOUR], 1)}}
    assert size("1", "1", "200Mi", "200Mi", **killed).planned.limit_mib == 300
    raised = size("1", "1", "300Mi", "300Mi", facts={"change_age_seconds": 7200}, **killed)
    assert raised.planned.limit_mib == 300


def test_an_eviction_lifts_the_request_to_the_peak():
    usage = {"memory": at([5 * DAY], 900 * MIB, 400 * MIB)}
    assert size("1", None, "500Mi", None, **usage).planned.mib < 500
    assert size("1", None, "500Mi", None, signals={"evictions": at([5 * DAY], 1)}, **usage).planned.mib > 900
