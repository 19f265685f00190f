"""What must hold for any container, whichever rules happen to meet."""

import numpy as np
import pytest

from autopilot.decide.decision import decide
from autopilot.decide.targets import Targets
from autopilot.model.units import MEMORY
from autopilot.vertical.ensemble import Ensemble
from tests.support.cases import DAY, GIB, MIB, Container, case_of, kills


def random_container(rng):
    def sometimes(share=0.15):
        return rng.random() < share

    cpu, memory = round(rng.lognormal(-1, 1) + 0.001, 3), int(rng.lognormal(20, 1))
    cpu_limit, memory_limit = round(cpu * rng.choice([1, 1.5, 8]), 3), int(memory * rng.choice([1, 1.5, 8]))
    sizes = [cpu, None if sometimes(0.4) else cpu_limit, memory, None if sometimes() else memory_limit]
    sizes = [cpu, cpu, memory, memory] if sometimes(0.3) else [None] * 4 if sometimes(0.05) else sizes
    possible_facts = {
        "cpu_owner_min_cores": 0.3,
        "cpu_owner_max_cores": 0.5,
        "memory_owner_max_bytes": 600 * MIB,
        "memory_range_max_bytes": 2 * GIB,
        "memory_range_ratio": 2.0,
        "cpu_range_min_cores": 0.2,
        "memory_node_bytes": GIB,
        "heap_setting": "-Xmx",
        "oom_tolerance": "minimal",
        "cpu_scaled_by_hpa": True,
        "memory_limit_required": True,
        "change_age_seconds": 7200.0,
        "job_class": "batch",
    }
    days, pods = rng.choice([0.02, 2, 8, 8, 8]), int(rng.integers(1, 3))
    noise = rng.lognormal(0, 0.2, (2, pods, round(days * DAY))) * rng.lognormal(-0.7, 1, (2, 1, 1))
    return Container(
        sizes=tuple(sizes),
        cpu=np.nan if sometimes(0.05) else list(cpu * noise[0]),
        memory=list(memory * noise[1]),
        days=days,
        pods=pods,
        signals=(kills([2], memory_limit) if sometimes() else {})
        | ({"throttled_share": 0.5} if sometimes() else {}),
        facts={"hpa_fixed": "KEDA is paused"}
        | {name: value for name, value in possible_facts.items() if sometimes()},
    )


@pytest.fixture(scope="module", params=range(3))
def fleet(request):
    rng = np.random.default_rng(request.param)
    containers = [random_container(rng) for _ in range(300)]
    case = case_of(containers, Ensemble)
    planned = decide(Targets(case)).planned
    assert 100 < planned.differs_from(case.current).any(axis=1).sum() < 290
    return containers, case, planned


def test_sizes_are_valid(fleet):
    _, case, planned = fleet
    assert np.isfinite(planned.request).all()
    assert (planned.request <= planned.limit).all()
    assert (planned.has_limit >= case.current.has_limit).all()


def test_guaranteed_stays_guaranteed(fleet):
    _, case, planned = fleet
    assert (planned.request == planned.limit)[case.inventory.qos == "Guaranteed"].all()


def test_no_step_takes_more_than_half(fleet):
    _, case, planned = fleet
    assert (planned.request >= case.current.request / 2).all()
    assert (planned.limit >= case.current.limit / 2)[case.current.has_limit].all()


def test_a_lowered_memory_limit_clears_the_peak_and_every_kill(fleet):
    _, case, planned = fleet
    lowered = planned.limit[:, MEMORY] < case.current.limit[:, MEMORY]
    highest = np.fmax(case.profile.peak[:, MEMORY], case.evidence.oom_limit_bytes)
    assert lowered.any()
    assert (planned.limit[:, MEMORY] >= 1.1 * highest)[lowered].all()


def test_nothing_shrinks_early(fleet):
    containers, case, planned = fleet
    early = [c.days < 7 or "change_age_seconds" in c.facts for c in containers]
    assert (planned.request >= case.current.request)[early].all()
    assert (planned.limit >= case.current.limit)[early].all()


def test_nothing_grows_past_its_owners_maximum(fleet):
    _, case, planned = fleet
    for before, after in ((case.current.request, planned.request), (case.current.limit, planned.limit)):
        assert not ((after > before) & (after > case.inventory.owner_max)).any()


def test_every_change_satisfies_the_limit_range_and_spares_a_fixed_hpas_resource(fleet):
    _, case, planned = fleet
    inventory = case.inventory
    broken = (planned.request < inventory.range_min) | (planned.limit > inventory.range_max)
    broken |= planned.limit > inventory.range_ratio * planned.request
    assert not (planned.differs_from(case.current) & broken).any()
    assert (planned.request == case.current.request)[inventory.scaled_by_hpa].all()


def test_a_container_is_sized_the_same_whatever_shares_its_shard(fleet):
    containers, _, planned = fleet
    some = decide(Targets(case_of(containers[::7], Ensemble))).planned
    assert (some.request == planned.request[::7]).all()
    assert (some.limit == planned.limit[::7]).all()
