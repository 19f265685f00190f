"""Delivers changes to Git, team by team. Repeating it changes nothing more."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tenacity

from autopilot.gitops import places
from autopilot.gitops.branches import Branch, OvertakenError
from autopilot.gitops.drafting import Request
from autopilot.gitops.folders import Folder
from autopilot.gitops.sharing import Sharing
from autopilot.model.changes import Change, Status, digest_of_changes
from autopilot.model.errors import AutopilotError, InputError
from autopilot.model.git import GitSettings, GitTarget
from autopilot.model.inventory import CONTAINER_KEY, ContainerKey
from autopilot.model.plan import Plan
from autopilot.pipeline.context import Context
from autopilot.report import pull_requests

# Each lost race means that another writer got through.
_ATTEMPTS = 5


def carry_out(
    context: Context, plan: Plan, changes: Sequence[Change], *, undoing: bool, look_only: bool
) -> list[tuple[Status, str]]:
    """A result for each change, in order. Give the changes as planned, also to undo them."""
    if not (settings := context.config.git):
        return [(Status.REFUSED, "Its delivery is git, and the config has no `git` block. Add one.")] * len(
            changes
        )
    shared = sharing(context, plan, changes, settings.targets)
    request = Request(
        changes=(), shared=shared, planned_at_seconds=plan.created_at.timestamp(), undoing=undoing
    )
    by_team = defaultdict(list)
    for position, change in enumerate(changes):
        by_team[change.team].append(position)
    results: dict[int, tuple[Status, str]] = {}
    for team, positions in by_team.items():
        own = replace(request, changes=[changes[position] for position in positions])
        try:
            found = _deliver(_destination(settings, plan, own, team), plan, own, look_only)
        except (AutopilotError, OSError) as error:
            found = [(Status.REFUSED if isinstance(error, InputError) else Status.FAILED, str(error))] * len(
                positions
            )
        results.update(zip(positions, found, strict=True))
    return [results[position] for position in range(len(changes))]


def sharing(context: Context, plan: Plan, changes: Sequence[Change], targets: Sequence[GitTarget]) -> Sharing:
    rows = context.warehouse.read("inventory", run_id=plan.id)
    rows = rows.loc[~rows["injected"].astype(bool), [*CONTAINER_KEY, "team"]]
    teams = {ContainerKey(*key): team for *key, team in rows.itertuples(index=False)}
    teams |= {places.key_of(c, edit.container): c.team for c in changes for edit in c.edits}
    known = {key[:4] for key in teams}
    teams |= {key: c.team for c in changes if (key := places.key_of(c))[:4] not in known}
    return Sharing(targets, teams)


def _destination(settings: GitSettings, plan: Plan, request: Request, team: str) -> Branch | Folder:
    if settings.repository:
        return Branch(settings.repository, settings, places.for_team(settings.branch, team))
    # A plan arrives in waves, and each has its own summary.
    name = f"{places.safe_name(plan.id)}-{digest_of_changes(request.changes)[:8]}{'-undo' * request.undoing}"
    return Folder.with_hidden_summary(Path(places.for_team(str(settings.folder), team)), name)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(OvertakenError),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=tenacity.wait_random(0, 0.5),
    reraise=True,
)
def _deliver(
    destination: Branch | Folder, plan: Plan, request: Request, look_only: bool
) -> list[tuple[Status, str]]:
    with destination.turn(look_only=look_only):
        draft, saved = destination.draft(request), ""
        written = [
            c
            for c, (status, _) in zip(request.changes, draft.results, strict=True)
            if status is Status.STARTED
        ]
        if written and not look_only:
            saved = destination.save(draft, pull_requests.summary(plan, written, undoing=request.undoing))

    def worded(status: Status, text: str) -> tuple[Status, str]:
        if status is Status.UNCHANGED:
            return (
                status,
                f"There is nothing to {'undo' if request.undoing else 'write'} in {text} of {destination}.",
            )
        if status is Status.STARTED:
            return (status, "") if look_only else (Status.DONE, f"Wrote {text} in {destination}. {saved}")
        return status, text

    return [worded(*result) for result in draft.results]
