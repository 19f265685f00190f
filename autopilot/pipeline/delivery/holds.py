"""Why a change that is approved and fits must still wait."""

from collections.abc import Sequence
from datetime import UTC, datetime

from autopilot.cluster import patching
from autopilot.cluster.inventory import ClusterInventory
from autopilot.model.changes import Change, Delivery
from autopilot.model.inventory import WORKLOAD_KEY
from autopilot.model.plan import Plan
from autopilot.pipeline.context import Context
from autopilot.warehouse import watches

NEXT_WAVE = "This wave is full. Repeat the command for the next, once this one has soaked."


def widest_wave(context: Context, plan: Plan, cluster: str) -> int:
    workloads = plan.containers.loc[plan.containers["cluster"] == cluster, WORKLOAD_KEY].drop_duplicates()
    return context.config.guardrails.most_at_once(len(workloads))


def by_the_clock(context: Context, changes: Sequence[Change]) -> dict[str, str]:
    """By change id: the stop switch, and freezes."""
    if stopped := watches.why_stopped(context.warehouse):
        return {change.id: stopped for change in changes}
    frozen = context.config.waves.why_frozen(datetime.now(UTC))
    return {change.id: frozen for change in changes if frozen and not _keeps_it_up(change)}


def by_the_cluster(
    cluster: ClusterInventory, changes: Sequence[Change], room: int
) -> tuple[dict[str, str], set[str]]:
    """By change id, what holds each up; and the ids of those that the wave has no room for."""
    held, next_wave = {}, set()
    for change in changes:
        target = cluster.workloads[change.target_uid].target
        if change.delivery is Delivery.ROLLOUT and patching.differing(target, change, "before"):
            continue  # nothing will be written, and the patch's own check says why
        if change.goes_in_waves and room <= 0:
            next_wave.add(change.id)
        elif reason := _obstacle(cluster, change):
            held[change.id] = reason
        else:
            room -= change.goes_in_waves
    return held, next_wave


def _keeps_it_up(change: Change) -> bool:
    """A freeze guards against outages, so it does not hold what prevents one."""
    moves = change.scaling.moves if change.scaling and not change.edits else ()
    adds_replicas = bool(moves) and all(isinstance(m.after, int) and m.after > (m.before or 0) for m in moves)
    return change.urgent or adds_replicas or change.delivery is Delivery.HOURLY


def _obstacle(cluster: ClusterInventory, change: Change) -> str:
    workload = cluster.workloads[change.target_uid]
    if not change.edits or change.delivery in (Delivery.GIT, Delivery.HOURLY):
        return ""
    if workload.body["spec"].get("paused"):
        return "It is paused."
    # Pods that keep being killed never finish a rollout, nor fill a budget.
    if change.urgent:
        return ""
    if workload.is_rolling_out:
        return "A rollout is in progress."
    budget = "" if change.resizes_pods else cluster.budgets.draw(workload)
    return budget and f"The disruption budget {budget} has no room for a rollout."
