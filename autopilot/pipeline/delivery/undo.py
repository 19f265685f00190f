"""Rollback by hand: of a plan, a namespace or a workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from autopilot.model.changes import Action, Change, Delivery, Outcome, Status
from autopilot.model.errors import InputError
from autopilot.model.findings import Patch
from autopilot.model.plan import Plan
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import deliver
from autopilot.warehouse import audit, moves, plans
from autopilot.warehouse.journal import Journal


@dataclass(frozen=True)
class Undo:
    plan: Plan
    changes: list[Change]


def find(
    context: Context,
    *,
    plan_id: str | None = None,
    namespace: str | None = None,
    workload: str | None = None,
    cluster: str | None = None,
    everything: bool = False,
) -> list[Undo]:
    """Newest first. It takes a workload's last change of sizes or, with `everything`, all of them."""
    if sum(map(bool, (plan_id, namespace, workload))) != 1:
        raise InputError("Name one thing to roll back: a plan, a namespace or a workload.")
    scope = {"cluster": context.config.cluster(cluster).name} if cluster else {}
    if plan_id:
        return _of_plan(context, plan_id, cluster)
    if workload:
        namespace, _, name = workload.partition("/")
        if not name:
            raise InputError(f"Name the workload as NAMESPACE/{workload}.")
        scope["workload"] = name
    rows = audit.patches(context.warehouse, namespace=namespace or "", **scope)
    if rows.empty:
        raise InputError(f"Autopilot has never changed {workload or namespace}. Check the name.")
    last_rows = rows.drop_duplicates(["run_id", "change_id"], keep="last")
    applied = last_rows[(last_rows["action"] == Action.APPLY) | (last_rows["status"] != Status.DONE)]
    chosen = _chosen(context, audit.as_patches(applied.sort_values("recorded_at")), everything)
    return [
        Undo(plans.load(context.warehouse, own_plan), [patch.change for patch in own])
        for own_plan, own in groupby(chosen, key=lambda patch: patch.plan_id)
    ]


def carry_out(context: Context, undos: Sequence[Undo], *, asked_by: str = "") -> list[Outcome]:
    cause = f"{asked_by} asked for it." if asked_by else ""
    return [
        outcome for undo in undos for outcome in deliver.rollback(context, undo.plan, undo.changes, cause)
    ]


def _of_plan(context: Context, plan_id: str, cluster: str | None) -> list[Undo]:
    warehouse = context.warehouse
    # Newer plans arrive every hour, so `latest` is the one that was last applied.
    if plan_id == plans.LATEST:
        plan_id = audit.last_applied_plan(warehouse) or plan_id
    plan = plans.load(warehouse, plan_id)
    journal = Journal(warehouse, plan.id, Action.ROLLBACK)
    if changes := [c for c in plan.changes if journal.may_be_applied(c) and cluster in (None, c.cluster)]:
        return [Undo(plan, changes)]
    if (applied_by := audit.last_applied_plan(warehouse, plan.changes)) not in (None, plan.id):
        raise InputError(f"Plan {plan.id} patched nothing. Plan {applied_by} did: roll that one back.")
    return []


def _chosen(context: Context, oldest_first: list[Patch], everything: bool) -> list[Patch]:
    ledgers = [audit.Ledger(context.warehouse, name) for name in {p.change.cluster for p in oldest_first}]
    trails = {key: trail for ledger in ledgers for key, trail in moves.read(ledger)[0].items()}
    hourly = {uid: patch for ledger in ledgers for uid, patch in ledger.hourly_resizes.items()}
    picked: dict[object, Patch] = {}
    for patch in oldest_first:
        change, scaling = patch.change, patch.change.scaling
        if change.delivery is Delivery.HOURLY:
            # Undoing the last of them returns to the steady size.
            if (last := hourly.get(change.target_uid)) and last.plan_id == patch.plan_id:
                picked[change.target_uid, "hourly"] = patch
        elif (
            scaling
            and (own := [trails.get((scaling.uid, move.setting)) for move in scaling.moves])
            and all(own)
        ):
            # Undoing the first of Autopilot's own moves of a bound returns to the owner's value.
            if any(trail and trail.began_at == patch.at and trail.ours != (trail.owners,) for trail in own):
                picked[change.id, patch.plan_id] = patch
        else:
            picked[(change.id, patch.plan_id) if everything else (change.target_uid, bool(change.edits))] = (
                patch
            )
    return sorted(picked.values(), key=lambda patch: patch.at, reverse=True)
