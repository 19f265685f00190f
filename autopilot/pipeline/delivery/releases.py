"""Shares a plan's changes out into releases: one for each team, and one for mode auto."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from autopilot.model.changes import Change, dated_digest
from autopilot.model.plan import Plan
from autopilot.model.releases import Release, State
from autopilot.pipeline.backlog import Backlog
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import approve, deliver
from autopilot.warehouse import plans, releases


def open_for(context: Context, plan_ids: Sequence[str], key: str, *, by_hand: bool) -> list[Release]:
    """The same `key` gives the same releases. `by_hand` includes what is pending or was turned down."""
    found = sorted(
        (plans.load(context.warehouse, plan_id) for plan_id in plan_ids), key=lambda p: p.created_at
    )
    # Plans that were published while no run could start arrive together, and the last supersedes the rest.
    current = [*[p for p in found if p.origin == "watch"], *[p for p in found if p.origin == "run"][-1:]]
    return [release for plan in current for release in _open(context, plan, key, by_hand)]


def load(context: Context, release_id: str) -> Release:
    return releases.load(context.warehouse, release_id)


def _open(context: Context, plan: Plan, key: str, by_hand: bool) -> list[Release]:
    deliver.require_fresh(context, plan)
    changes = plan.changes if by_hand else Backlog(context, apart_from=key).new_among(plan.changes)
    groups: defaultdict[tuple[bool, str], list[Change]] = defaultdict(list)
    for change in changes:
        groups[(False, "") if change.mode == "auto" else (True, change.team)].append(change)
    opened = []
    for (needs_a_person, team), own in sorted(groups.items()):
        release_id = dated_digest(plan.created_at, plan.id, key, needs_a_person, team)
        if context.warehouse.read("releases", release_id=release_id).empty:
            release = Release(
                id=release_id,
                plan=plan,
                team=team,
                needs_a_person=needs_a_person,
                changes=tuple(own),
                opened_at=datetime.now(UTC),
            )
            if not needs_a_person:
                approve.approve_by_policy(context, plan, own)
            releases.store(context.warehouse, release, key, State.ASKED if needs_a_person else State.APPROVED)
        else:
            release = load(context, release_id)
        opened.append(release)
    return opened
