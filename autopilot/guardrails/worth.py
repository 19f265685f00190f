"""A change restarts pods, so it has to pay for itself."""

import numpy as np

from autopilot.guardrails.case import Case, Ruling
from autopilot.model import quantities
from autopilot.model.columns import Amounts, FlagPairs, FloatPairs
from autopilot.model.sizes import Sizes
from autopilot.model.units import HOUR_SECONDS, MEMORY, ONLY_MEMORY, RESOURCE_LABELS
from autopilot.vertical import weights

#: A change must have paid for itself within this time.
PAYBACK_HOURS = 72
# Another restart this soon costs this many times as much, so that a ramp is climbed in a few large steps.
SETTLING_HOURS, REPEAT_FACTOR = 12, 3
# In an exponential tail, the usual advice lies about this many of its scales above the median.
SCALES_ABOVE_MEDIAN = 2.5
MIN_SCALE_SHARE = 0.01


def worthwhile(case: Case, proposal: Sizes) -> Ruling:
    """Once one size is worth a restart, the container's other sizes move with it."""
    inventory, settings, current = case.inventory, case.settings, case.current
    smallest = np.array([settings.min_change_cpu, settings.min_change_memory])

    def moves_enough(before: Amounts, after: Amounts) -> FlagPairs:
        return abs(after - before) >= np.maximum(settings.min_change * before, smallest)

    request_moves = moves_enough(current.request, proposal.request)
    gain = PAYBACK_HOURS * case.costs.underrun * (_hourly_gain(case, proposal) * request_moves).sum(axis=1)
    just_changed = inventory.change_age_seconds < SETTLING_HOURS * HOUR_SECONDS
    price = case.costs.change * np.where(just_changed, REPEAT_FACTOR, 1)
    pays = request_moves.any(axis=1) & (gain >= price)

    both_limited = current.has_limit & proposal.has_limit
    limits = (np.where(both_limited, sizes.limit, np.nan) for sizes in (current, proposal))
    # A tied limit is also a request, and lowering it is a matter of money alone.
    limit_moves = moves_enough(*limits) & ~(case.tied & (proposal.limit < current.limit))
    below_peak = case.request_covers_peak & (current.request < case.profile.peak)[:, MEMORY]
    needed = (
        limit_moves
        | case.urgent
        | request_moves & below_peak[:, None] & ONLY_MEMORY
        | (current.request == 0)
        | (proposal.has_limit & ~current.has_limit)
        | (current.request < inventory.owner_min)
        | (current.request > inventory.owner_max)
    ) & proposal.differs_from(current)

    def reason(row: int, resource: int) -> str:
        if request_moves[row].any():
            share = gain[row] / price[row]
            return f"In {PAYBACK_HOURS // 24} days the change would gain {share:.0%} of what a restart costs."
        return (
            f"The {RESOURCE_LABELS[resource]} change is under {settings.min_change:.0%} or "
            f"{quantities.readable(smallest[resource], resource)}, which is not worth a restart."
        )

    return Ruling(case.hold(proposal, ~(pays | needed.any(axis=1))), reason, blocks=False)


def _hourly_gain(case: Case, proposal: Sizes) -> FloatPairs:
    """The cost of idleness and shortage that the new request avoids, as a share of its size.

    Usage is taken to have an exponential tail, with the proposal at the cheapest point. That gives a
    steady container a narrow band and a spiky one a wide band, and makes too little dearer than too much.
    """
    size = np.where(proposal.request > 0, proposal.request, np.nan)
    scale = np.fmax(abs(size - case.profile.median) / SCALES_ABOVE_MEDIAN, MIN_SCALE_SHARE * size)
    excess = (case.current.request - size) / scale
    # Once usage is always above the request, each unit less costs the overrun and no more.
    overrun = weights.overrun_ratios(case.inventory, case.costs)
    in_tail = np.maximum(excess, -np.log1p(overrun))
    cost = np.expm1(-in_tail) + in_tail + overrun * (in_tail - excess)
    return np.nan_to_num(cost * scale / size)
