"""Bounds that others have set: the owner, the namespace's LimitRange, and the nodes."""

import numpy as np

from autopilot.guardrails.case import Case, Ruling
from autopilot.model import quantities
from autopilot.model.columns import Amounts, FlagPairs
from autopilot.model.sizes import Sizes
from autopilot.model.units import RESOURCE_LABELS


def owner_bounds(case: Case, proposal: Sizes) -> Ruling:
    return _between(case, proposal, case.inventory.owner_min, case.inventory.owner_max, "the owner's")


def limit_range(case: Case, proposal: Sizes) -> Ruling:
    return _between(case, proposal, case.inventory.range_min, case.inventory.range_max, "the LimitRange's")


def _between(case: Case, proposal: Sizes, low: Amounts, high: Amounts, whose: str) -> Ruling:
    def reason(row: int, resource: int) -> str:
        at, label = (row, resource), RESOURCE_LABELS[resource]
        if proposal.request[at] < low[at]:
            return (
                f"The {label} request is held at {whose} minimum, {quantities.readable(low[at], resource)}."
            )
        capped = f"The {label} size is held at {whose} maximum, {quantities.readable(high[at], resource)}."
        if case.oom_floor[at] > high[at]:
            return f"{capped} That cap is causing the OOM kills: raise it."
        return capped

    return Ruling(proposal.at_least(low, low).at_most(high), reason)


def limit_ratio(case: Case, proposal: Sizes) -> Ruling:
    """Lowering only the request can break a LimitRange, so the request stays near enough to the limit."""
    ratio = case.inventory.range_ratio
    checked = proposal.differs_from(case.current) & proposal.has_limit
    floor = np.minimum(quantities.round_up(np.where(checked, proposal.limit, np.nan) / ratio), proposal.limit)
    # Where the owner's maximum forbids that request, `admissible` withdraws the change.
    floor = np.where(floor > np.maximum(case.inventory.owner_max, case.current.request), np.nan, floor)
    return Ruling(
        proposal.at_least(request=floor),
        lambda row, resource: (
            f"The LimitRange allows a {RESOURCE_LABELS[resource]} limit of at most {ratio[row, resource]:g} "
            f"times the request, so the request is {quantities.readable(floor[row, resource], resource)}."
        ),
    )


def admissible(case: Case, proposal: Sizes) -> Ruling:
    """The API server accepts a template that breaks a LimitRange, and then refuses to create its pods."""
    inventory = case.inventory
    pod = Sizes(inventory.pod_total(proposal.request), inventory.pod_total(proposal.limit))
    container_fails = proposal.differs_from(case.current) & _outside(
        proposal, inventory.range_min, inventory.range_max, inventory.range_ratio
    )
    pod_fails = _outside(pod, inventory.pod_range_min, inventory.pod_range_max, inventory.pod_range_ratio)
    return Ruling(
        case.hold(proposal, pod_fails | (inventory.pod_total(container_fails) > 0)),
        lambda _, resource: (
            f"With the new {RESOURCE_LABELS[resource]} sizes, the namespace's LimitRange would refuse the "
            "pods. Widen the LimitRange, or size the workload by hand."
        ),
    )


def _outside(sizes: Sizes, low: Amounts, high: Amounts, ratio: Amounts) -> FlagPairs:
    # Sums of millicores carry float error.
    slack = 1 + 1e-9
    return (
        (sizes.request * slack < low)
        | (sizes.limit > high * slack)
        | (sizes.limit > ratio * sizes.request * slack)
    )


def node_size(case: Case, proposal: Sizes) -> Ruling:
    inventory = case.inventory
    wanted = inventory.pod_total(proposal.request)
    too_large = (wanted > inventory.node) & (wanted > inventory.pod_total(case.current.request))
    # The limit may still rise: it takes no room on the node.
    kept = Sizes(case.current.request, np.where(case.tied, case.current.limit, proposal.limit))
    return Ruling(
        proposal.replaced(too_large, kept),
        lambda row, resource: (
            f"The pod would request {quantities.readable(wanted[row, resource], resource)} of "
            f"{RESOURCE_LABELS[resource]}, and its nodes offer "
            f"{quantities.readable(inventory.node[row, resource], resource)}. Add replicas or larger nodes."
        ),
    )
