"""Lays what the audit remembers over the replica settings that a run has found."""

import json
from dataclasses import replace
from datetime import datetime
from typing import Any

import pandas as pd

from autopilot.cluster import pod_specs
from autopilot.model.changes import Action
from autopilot.model.scaling import NEW_HPA, TARGETS, Scaler
from autopilot.model.units import HOUR_SECONDS, describe_duration
from autopilot.pipeline.context import Context
from autopilot.warehouse import audit, moves
from autopilot.warehouse.moves import Pair, Trail


def add(context: Context, ledger: audit.Ledger, containers: pd.DataFrame, now: datetime) -> list[str]:
    """Edits `containers` in place, and gives a warning for each workload whose two halves disagree."""
    trails, pairs = moves.read(ledger)
    hold_seconds, warnings = context.config.guardrails.shrink_cooldown_hours * HOUR_SECONDS, []
    for row in containers[containers["scaler"] != ""].itertuples() if trails or pairs else ():
        scaler = found = Scaler.from_json(row.scaler)
        for setting in scaler.slots:
            if trail := trails.get((scaler.uid, setting)):
                scaler = _after_moves(scaler, setting, trail, (now - trail.at).total_seconds(), hold_seconds)
        if (
            not scaler.hpa
            and row.horizontal.endswith("-hpa")
            and (trail := trails.get((row.target_uid, NEW_HPA)))
        ):
            wait_seconds = hold_seconds - (now - trail.at).total_seconds()
            scaler = replace(
                scaler, owner_low=trail.owners, undone=_undone("Its new HPA was removed", wait_seconds)
            )

        if (pair := pairs.get(row.target_uid)) and pair.scaling.uid == scaler.uid:
            own = containers["target_uid"] == row.target_uid
            if _is_split(pair, scaler, containers[own]):
                scaler = replace(scaler, fixed=_how_to_mend(pair))
                containers.loc[own, "hpa_fixed"] = scaler.fixed
                warnings.append(
                    f"The HPA of {row.namespace}/{row.workload} scales at the wrong point: {scaler.fixed}."
                )
        if scaler != found:
            containers.loc[row.Index, "scaler"] = scaler.to_json()
    return warnings


def _after_moves(
    scaler: Scaler, setting: str, trail: Trail, age_seconds: float, hold_seconds: float
) -> Scaler:
    slot = scaler.slots[setting]
    is_ours = slot.is_ours and slot.written in trail.ours
    if setting != "max_replicas":
        scaler = replace(scaler, owner_low=trail.owners if is_ours else None, change_age_seconds=age_seconds)
    if trail.action == Action.ROLLBACK:
        event = "was rolled back"
    elif slot.written == trail.owners and slot.written not in trail.ours:
        event = "has been reverted, as GitOps would"
    else:
        return scaler
    return replace(
        scaler,
        undone=scaler.undone or _undone(f"The last change of {setting} {event}", hold_seconds - age_seconds),
    )


def _undone(event: str, wait_seconds: float) -> str:
    advice = f"Make the change at its source, or wait {describe_duration(wait_seconds)} for another try."
    return f"{event}. {advice}" if wait_seconds > 0 else ""


def _how_to_mend(pair: Pair) -> str:
    if pair.is_done:
        return f"one half of plan {pair.plan_id} has been reverted: restore that half, or roll the plan back"
    return f"a change is half made: `autopilot {pair.action} {pair.plan_id}` finishes it"


def _is_split(pair: Pair, scaler: Scaler, containers: pd.DataFrame) -> bool:
    """Whether some of its parts stand as they were before it, and the rest as after."""

    def side(live: Any, before: Any, after: Any) -> str:
        return "before" if live == before else "after" if live == after else "edited"

    sides = {
        side(getattr(scaler.slots.get(move.setting), "written", None), move.before, move.after)
        for move in pair.scaling.moves
        if move.setting in TARGETS
    }
    resources = dict(zip(containers["container"], map(json.loads, containers["resources"]), strict=True))
    for edit in pair.edits:
        blocks = (resources.get(edit.container), edit.before, edit.after)
        live, before, after = (
            pod_specs.requests_of(block, list(pair.scaling.pod_requests)) for block in blocks
        )
        if before != after:
            sides.add(side(live, before, after))
    return sides == {"before", "after"}
