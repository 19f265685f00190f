"""Never take away what a container has shown that it needs."""

import numpy as np

from autopilot.guardrails.case import Case, Ruling
from autopilot.model import quantities
from autopilot.model.sizes import Sizes
from autopilot.model.units import MEMORY, ONLY_CPU, ONLY_MEMORY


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
