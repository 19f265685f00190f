"""What each guardrail sees to, in a few words."""

from collections.abc import Collection, Mapping

OF_SIZES = {
    "leak": "A leak is not fed without end",
    "owner_bounds": "Within the owner's minimum and maximum",
    "limit_range": "Within the LimitRange",
    "valid_policy": "Its policy can be read",
    "container_mode": "The container opts in with its pod",
    "injected_container": "The container is in the pod template",
    "operator": "No operator owns it",
    "vpa": "No VPA sizes it",
    "hpa": "Its HPA's target can move with the request",
    "replica_count": "Its replica count does not follow this request",
    "immutable_job": "It is not a one-off Job",
    "pod_level_resources": "The pod sets no resources of its own",
    "enough_data": "Enough history to advise",
    "fresh_data": "The samples are recent",
    "history_to_shrink": "Enough history to shrink",
    "short_runs": "Its runs are long enough to measure",
    "unseen_peaks": "Memory peaks were measured",
    "unseen_bursts": "CPU bursts were measured",
    "distress": "No shrink after a kill, or while throttled",
    "cooldown": "Enough time since the last change",
    "step_down": "One step takes only so much away",
    "replay": "Last week's usage fits the new request",
    "memory_peak": "The memory limit clears the peak",
    "heap": "The limit still holds the heap",
    "failed_size": "Not a size that was rolled back",
    "in_place": "A resize in place can do it",
    "raise_alone": "No shrink rides on an urgent raise",
    "limit_ratio": "Within the LimitRange's ratio",
    "scaling_point": "The HPA still scales at the same usage",
    "worthwhile": "The change is worth a restart",
    "node_size": "The pod fits a node",
    "admissible": "The cluster would admit the pod",
    "quota": "The namespace's quota has room",
    "fleet_cap": "Not too many workloads change at once",
}

OF_REPLICAS = {
    "owner_bounds": "Within the owner's minimum and maximum",
    "disruption_budget": "Its disruption budget still allows a drain",
    "replay": "Last week's load fits a lower minimum",
    "slow_decay": "A count comes down slowly",
    "limited_growth": "One step adds only so many pods",
    "quota": "The namespace's quota has room",
    "within_maximum": "The minimum stays within the maximum",
    "small_change": "The change is large enough to make",
    "fresh_load": "Enough history of its load, and recent",
    "undone": "Its last change was not undone",
    "scaled_to_zero": "It is not scaled to zero",
    "ownership": "Its replica settings are Autopilot's to change",
}


def verdicts(described: Mapping[str, str], held: Collection[str]) -> dict[str, list[tuple[str, str]]]:
    return {
        "held": [(name, described.get(name, "")) for name in held],
        "passed": [(name, what) for name, what in described.items() if name not in held],
    }
