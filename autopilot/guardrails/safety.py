"""Never take away what a container has shown that it needs, and never feed a leak for ever."""

import numpy as np

from autopilot.guardrails.case import Case, Ruling, of_memory
from autopilot.model import quantities
from autopilot.model.sizes import Sizes
from autopilot.model.units import CPU, MEMORY, MIB, ONLY_CPU, ONLY_MEMORY, RESOURCE_LABELS
from autopilot.vertical.profiling import WEEK_SHARE

# A leaking container may grow to this many times the level that it starts from, or by this much.
LEAK_RATION, MIN_LEAK_RATION_BYTES = 4, 256 * MIB


def memory_peak(case: Case, proposal: Sizes) -> Ruling:
    """This outranks the owner's maximum, which can stop a raise but cannot force a fatal cut."""
    needed = np.where(ONLY_MEMORY, np.fmax(case.covered_peak, case.oom_floor), np.nan)
    floor = np.minimum(needed, case.current.limit)
    return Ruling(
        proposal.at_least(limit=floor),
        lambda row, _: (
            f"The memory limit goes no lower than {quantities.readable(floor[row, MEMORY], MEMORY)}, "
            "to stay above the peak and past OOM kills."
        ),
    )


def heap(case: Case, proposal: Sizes) -> Ruling:
    setting = case.inventory.heap_setting
    sized = (setting != "")[:, None] & ONLY_MEMORY & case.current.has_limit
    return Ruling(
        proposal.at_least(limit=np.where(sized, case.current.limit, np.nan)),
        lambda row, _: f"The heap is sized by {setting[row]}, so the memory limit is not lowered.",
    )


def distress(case: Case, proposal: Sizes) -> Ruling:
    """Kills and throttling cut usage off, so what was measured is less than what is needed."""
    cut_off = case.killed_lately[:, None] & ONLY_MEMORY | case.throttled[:, None] & ONLY_CPU
    return Ruling(
        case.no_shrink(proposal, cut_off),
        lambda _, resource: (
            "It was OOM-killed or evicted in the last week, so memory is not lowered."
            if resource == MEMORY
            else "Throttling hides how much CPU it needs, so CPU is not lowered."
        ),
    )


def replay(case: Case, proposal: Sizes) -> Ruling:
    """Tries each request on the last week and the last hour, whichever recommender it came from."""
    weekly, recent = case.profile.weekly, case.profile.recent
    floor = np.minimum(quantities.round_up(np.fmax(weekly, recent)), case.current.request)

    def reason(row: int, resource: int) -> str:
        tried, least = (quantities.readable(s[row, resource], resource) for s in (proposal.request, floor))
        if recent[row, resource] > weekly[row, resource]:
            return (
                f"It is using more {RESOURCE_LABELS[resource]} right now, so it goes no lower than {least}."
            )
        failure = (
            "is under its average"
            if resource == CPU and case.inventory.is_batch[row]
            else f"is too little over {1 - WEEK_SHARE[resource]:.0%} of the time"
        )
        return (
            f"Replayed over the last week, a {RESOURCE_LABELS[resource]} request of {tried} {failure}, "
            f"so it goes no lower than {least}."
        )

    return Ruling(proposal.at_least(request=floor), reason)


def leak(case: Case, proposal: Sizes) -> Ruling:
    """More memory only delays a leak's end. This comes before the owner's minimum, which can overrule it."""
    baseline, current = case.leak_baseline_bytes, case.current
    ration = quantities.round_up(
        of_memory(np.maximum(LEAK_RATION * baseline, baseline + MIN_LEAK_RATION_BYTES))
    )
    # A container that has no size yet must get one.
    ration[current.request == 0] = np.nan
    # Under a limit the request keeps up with usage, so that the node is not overcommitted.
    allowed = Sizes(
        np.fmin(proposal.request, np.where(current.has_limit, np.nan, np.maximum(ration, current.request))),
        np.fmin(proposal.limit, np.maximum(ration, current.limit)),
    )
    return Ruling(
        allowed,
        lambda row, _: (
            f"A leak gets no raise past {quantities.readable(ration[row, MEMORY], MEMORY)}. "
            "Fix it or, if the growth is intended, set min_memory."
        ),
    )
