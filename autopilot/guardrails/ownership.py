"""Is the container Autopilot's to change? These rules need no usage, so apply asks them again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autopilot.guardrails.case import Case, Guardrail, Reason, Ruling
from autopilot.model.columns import FlagPairs, Flags
from autopilot.model.inventory import Inventory
from autopilot.model.kinds import SCALABLE_KINDS
from autopilot.model.sizes import Sizes
from autopilot.model.units import ONLY_CPU, ONLY_MEMORY, RESOURCE_LABELS


@dataclass(frozen=True)
class Refusal:
    where: FlagPairs
    reason: Reason
    #: Whether a limit may still rise.
    spares_raises: bool = False


def _whole_container(where: Flags, reason: Callable[[int], str]) -> Refusal:
    return Refusal(where[:, None] & (ONLY_CPU | ONLY_MEMORY), lambda row, _: reason(row))


def valid_policy(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.policy_error != "",
        lambda row: f"Fix the autopilot/ annotations or the rule for it: {inventory.policy_error[row]}",
    )


def operator(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.owner != "",
        lambda row: f"{inventory.owner[row]} owns this workload and would undo an edit. Set the sizes there.",
    )


def vpa(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.vpa != "",
        lambda row: (
            f"The VPA {inventory.vpa[row]} sizes this workload. Set its updateMode to Off to hand over."
        ),
    )


def hpa(inventory: Inventory) -> Refusal:
    cause = np.where(inventory.horizontal == "off", "its policy is `horizontal: off`", inventory.hpa_fixed)
    cause = np.where(inventory.partly_opted_in, "some of its containers have not opted in", cause)
    return Refusal(
        inventory.scaled_by_hpa & (cause != "")[:, None],
        lambda row, resource: (
            f"The HPA {inventory.hpa[row]} scales on {RESOURCE_LABELS[resource]}, and its target cannot "
            f"move, since {cause[row]}. So that request is left alone."
        ),
        spares_raises=True,
    )


def replica_count(inventory: Inventory) -> Refusal:
    """If the request and the count both followed CPU, each would chase the other."""
    follows_cpu = (inventory.horizontal == "count") & (inventory.hpa == "") & ~inventory.has_target_size
    return Refusal(
        (follows_cpu & np.isin(inventory.kind, SCALABLE_KINDS) & (inventory.qos != "BestEffort"))[:, None]
        & ONLY_CPU,
        lambda *_: "Its replica count follows CPU, so its CPU request is left alone.",
    )


def injected_container(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.injected,
        lambda _: "This container is injected and is not in the template. Set its sizes in the injector.",
    )


def immutable_job(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.kind == "Job",
        lambda _: "A Job's template cannot be edited. Set the sizes in whatever creates the Job.",
    )


def pod_level_resources(inventory: Inventory) -> Refusal:
    return _whole_container(
        inventory.has_pod_resources,
        lambda _: "The pod sets its own spec.resources, which its containers must fit. Size them by hand.",
    )


def container_mode(inventory: Inventory) -> Refusal:
    # Checks on the pod's total must not count on a neighbour's change that will never be made.
    left_out = ~inventory.opted_in & (inventory.pod_total(inventory.opted_in) > 0)
    return _whole_container(
        left_out | (inventory.mode == "off"),
        lambda row: f"The container's mode is {inventory.mode[row]}, so it is left alone.",
    )


REFUSALS = (
    valid_policy,
    container_mode,
    injected_container,
    operator,
    vpa,
    immutable_job,
    pod_level_resources,
    hpa,
    replica_count,
)


def _as_guardrail(refuse: Callable[[Inventory], Refusal]) -> Guardrail:
    def guardrail(case: Case, proposal: Sizes) -> Ruling:
        refusal = refuse(case.inventory)
        # A broken policy is worth hearing about even when the sizes are right.
        objects = refusal.where if refuse is valid_policy else None
        allowed = case.hold(proposal, refusal.where)
        if refusal.spares_raises:
            allowed = allowed.at_least(limit=np.where(case.tied, np.nan, proposal.limit))
        return Ruling(allowed, refusal.reason, objects)

    guardrail.__name__ = refuse.__name__
    return guardrail


GUARDRAILS = tuple(map(_as_guardrail, REFUSALS))
