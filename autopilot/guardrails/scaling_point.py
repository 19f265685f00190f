"""An HPA adds pods when they use their requests times its target. That product must survive a resize."""

import numpy as np

from autopilot.guardrails.case import Case, Ruling
from autopilot.model import quantities
from autopilot.model.columns import Amounts, FloatPairs
from autopilot.model.inventory import Inventory
from autopilot.model.sizes import Sizes
from autopilot.model.units import ONLY_CPU, ONLY_MEMORY, RESOURCE_LABELS

#: More pods do not lower each one's memory. So an HPA on memory gives pods back only while their usage is
#: well under its scaling point, and otherwise keeps all that it added in a rollout.
CALM_MEMORY_SHARE = 0.85


def counted(inventory: Inventory, requests: Amounts) -> Amounts:
    """For each container: the sum of its pod's requests that the HPA divides by."""
    return inventory.pod_total(np.where(inventory.scaled_by_hpa, requests, 0))


def targets_for(inventory: Inventory, current: Amounts, planned: Amounts) -> FloatPairs:
    """The targets that keep the scaling point. They round down, which can only add pods."""
    before, after = counted(inventory, current), counted(inventory, planned)
    exact = inventory.hpa_target * before / np.where(after > 0, after, np.nan)
    # Requests round up to a whole step, which must not cost a whole percent.
    return np.where(before == after, inventory.hpa_target, np.maximum(np.floor(exact + 0.1), 1))


def least_requests(case: Case) -> Amounts:
    """The least that the counted requests may add up to, once they move."""
    highest_target = np.fmin(case.settings.max_hpa_target, np.where(ONLY_CPU, case.safe_cpu_target, np.nan))
    return counted(case.inventory, case.current.request) * case.inventory.hpa_target / highest_target


def scaling_point(case: Case, proposal: Sizes) -> Ruling:
    inventory, current, least = case.inventory, case.current, least_requests(case)
    before, after = counted(inventory, current.request), counted(inventory, proposal.request)
    point = before * inventory.hpa_target / 100

    # Each container that shrinks gives back the same share of its cut.
    cuts = np.where(inventory.scaled_by_hpa, np.maximum(current.request - proposal.request, 0), 0)
    missing = np.nan_to_num(np.maximum(np.minimum(least, before) - after, 0))
    share = np.minimum(missing / np.maximum(inventory.pod_total(cuts), 1e-9), 1)
    floor = np.minimum(quantities.round_up(proposal.request + share * cuts), current.request)
    raised = proposal.at_least(request=np.where(share * cuts > 0, floor, np.nan))
    raised = raised.at_least(limit=raised.request)

    targets = targets_for(inventory, current.request, raised.request)
    too_high = (targets > case.settings.max_hpa_target) & (counted(inventory, raised.request) != before)
    no_request = inventory.pod_total(inventory.scaled_by_hpa & (current.request == 0)) > 0
    is_tense = counted(inventory, case.profile.median) > CALM_MEMORY_SHARE * point
    would_stick = ONLY_MEMORY & is_tense & (after < before)
    kept = Sizes(current.request, np.where(case.tied, current.limit, raised.limit))

    def reason(row: int, resource: int) -> str:
        at, label = (row, resource), RESOURCE_LABELS[resource]
        hpa = inventory.hpa[row]
        if no_request[at]:
            return f"A {label} request would wake the HPA {hpa} at a point that nobody chose. Set it by hand."
        if would_stick[at]:
            return f"Its memory is so near {hpa}'s scaling point that pods added in a rollout would stay."
        return (
            f"The HPA {hpa} adds pods at {quantities.readable(point[at], resource)} of {label} each. To keep "
            f"that with a target of at most {100 * point[at] / least[at]:.0f}%, a pod's requests must add up "
            f"to {quantities.readable(least[at], resource)}."
        )

    return Ruling(
        raised.replaced(inventory.scaled_by_hpa & (too_high | no_request | would_stick), kept), reason
    )
