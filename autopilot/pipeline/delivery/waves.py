"""Sends a release out in waves: a canary, then wider ones, cluster by cluster.

Each step works out from the warehouse how far the release has come, so nothing has to wait in between.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from autopilot.model.changes import Action, Change, Outcome, Status
from autopilot.model.findings import Verdict
from autopilot.model.inventory import WORKLOAD_KEY
from autopilot.model.plan import Plan
from autopilot.model.releases import Release, State
from autopilot.model.units import describe_duration
from autopilot.pipeline.context import Context
from autopilot.pipeline.delivery import deliver, holds
from autopilot.report.wording import count
from autopilot.warehouse import audit, plans, releases, watches
from autopilot.warehouse.journal import Journal

_ENDS = {Status.DONE: State.DELIVERED, Status.UNCHANGED: State.DELIVERED, Status.REFUSED: State.REFUSED}


@dataclass(frozen=True)
class Step:
    is_over: bool
    #: What it waits for, or how it ended.
    note: str
    #: Once it is over: why some of what was approved was not made.
    failure: str = ""


def advance(context: Context, release: Release) -> Step:
    progress = _Progress(context, release)
    progress.end(progress.in_state(State.ASKED), State.TIMED_OUT)
    progress.settle(deliver.finish(context, release.plan, Action.APPLY, progress.sent()))
    if progress.unsent():
        if progress.why_halted():
            progress.end([change for change in progress.unsent() if change.goes_in_waves], State.STOPPED)
        _send(context, release, progress)
    if release.plan.created_at < context.oldest_usable_plan_at:
        progress.end(progress.in_state(State.APPROVED), State.EXPIRED)
    return progress.step()


def why_unwatched(context: Context, cluster: str) -> str:
    last = watches.last_pass(context.warehouse, cluster)
    silence = datetime.now(UTC) - last if last else None
    if silence is not None and silence <= timedelta(minutes=context.config.watch.max_silence_minutes):
        return ""
    since = f"for {describe_duration(silence.total_seconds())}" if silence else "yet"
    return (
        f"The watch has not checked cluster {cluster} {since}, so no wave goes out. Unpause autopilot_watch."
    )


class _Progress:
    def __init__(self, context: Context, release: Release) -> None:
        self._warehouse, self._release = context.warehouse, release
        self._states = releases.states(self._warehouse, release)
        self._journal = Journal(self._warehouse, release.plan.id, Action.APPLY)
        self._undone = Journal(self._warehouse, release.plan.id, Action.ROLLBACK)
        found = watches.findings(self._warehouse, release.opened_at, run_id=release.plan.id)
        self._judged = set(found["change_id"])
        self._sound = set(found.loc[found["verdict"] == Verdict.SOUND, "change_id"])
        bad = found[found["verdict"].isin([Verdict.HARMFUL, Verdict.UNVERIFIED])].drop_duplicates("change_id")
        self._causes = dict(zip(bad["change_id"], bad["detail"], strict=True))
        self._details: dict[str, str] = {}
        self.waits: list[str] = []
        # The watch may have finished a change, or undone it, since the last step.
        approved = self.in_state(State.APPROVED)
        self.settle(
            [o for c in approved if (o := self._journal.last_outcome(c, release.opened_at))], quietly=True
        )
        self.end([c for c in approved if self._undone.last_outcome(c, release.opened_at)], State.DELIVERED)

    def in_state(self, *states: State) -> list[Change]:
        return [change for change in self._release.changes if self._states[change.id] in states]

    def sent(self) -> list[Change]:
        """Those that are under way."""
        return [c for c in self.in_state(State.APPROVED) if self._journal.is_under_way(c)]

    def unsent(self) -> list[Change]:
        return [c for c in self.in_state(State.APPROVED) if not self._journal.is_under_way(c)]

    def soaking(self) -> list[Change]:
        out = [*self.sent(), *filter(self._journal.is_applied, self.in_state(State.DELIVERED))]
        out = [change for change in out if change.goes_in_waves and change.id not in self._judged]
        # The watch judges only a workload's last change.
        last = {name: audit.Ledger(self._warehouse, name).steady_resizes for name in {c.cluster for c in out}}
        return [c for c in out if (patch := last[c.cluster].get(c.target_uid)) and patch.change.id == c.id]

    def n_sound(self, cluster: str) -> int:
        return sum(
            c.cluster == cluster and c.goes_in_waves and c.id in self._sound for c in self._release.changes
        )

    def why_halted(self) -> str:
        for change in (change for change in self._release.changes if change.goes_in_waves):
            if change.id in self._causes:
                return f"{change}: {self._causes[change.id]}"
            if self._undone.last_outcome(change, self._release.opened_at):
                return f"{change} was rolled back."
        return ""

    def settle(self, outcomes: Sequence[Outcome], *, quietly: bool = False) -> None:
        self._details |= {outcome.change.id: outcome.detail for outcome in outcomes}
        self._move({o.change.id: _ENDS[o.status] for o in outcomes if o.status in _ENDS})
        if not quietly:
            waiting = (o for o in outcomes if o.status not in _ENDS and o.detail != holds.NEXT_WAVE)
            self.waits += [f"{outcome.change}: {outcome.detail}" for outcome in waiting]

    def end(self, changes: Sequence[Change], state: State) -> None:
        self._move({change.id: state for change in changes})

    def step(self) -> Step:
        counts = ", ".join(f"{n} {State(state).word}" for state, n in Counter(self._states.values()).items())
        if self.in_state(State.APPROVED):
            return Step(False, " ".join([f"So far: {counts}.", *self.waits[:5]]))
        return Step(True, f"It is over: {counts}.", self._failure())

    def _failure(self) -> str:
        if stopped := self.in_state(State.STOPPED):
            unsent = count(len(stopped), "change")
            return f"The remaining waves, with {unsent}, were stopped. {self.why_halted()}"
        for state, cause in (
            (State.REFUSED, "met with a refusal"),
            (State.EXPIRED, "grew too old while waiting"),
        ):
            if changes := self.in_state(state):
                last = self._journal.last_outcome(changes[0])
                detail = self._details.get(changes[0].id) or (last.detail if last else "")
                return (
                    f"{len(changes)} of {count(len(self._states), 'change')} {cause}. {changes[0]}: {detail}"
                )
        return ""

    def _move(self, states: dict[str, State]) -> None:
        releases.update(self._warehouse, self._release, states)
        self._states |= states


def _send(context: Context, release: Release, progress: _Progress) -> None:
    plan = release.plan
    if plan.created_at < context.oldest_usable_plan_at:
        return
    progress.end(_withdrawn(context, plan, progress.unsent()), State.WITHDRAWN)
    unsent = progress.unsent()
    if at_once := [change for change in unsent if not change.goes_in_waves]:
        progress.settle(deliver.apply(context, plan, at_once))
    if soaking := progress.soaking():
        progress.waits.append(
            f"The watch has yet to find {count(len(soaking), 'change')} sound, such as {soaking[0]}."
        )
        progress.waits += filter(None, [why_unwatched(context, soaking[0].cluster)])
        return

    def room(cluster: str) -> int:
        left = holds.widest_wave(context, plan, cluster) - _n_soaking(context, cluster)
        return min(context.config.waves.width(progress.n_sound(cluster)), left)

    in_waves = _safest_first(plan, [change for change in unsent if change.goes_in_waves])
    # A cluster in which nothing can go out does not hold up the next.
    for cluster in (cluster.name for cluster in context.config.clusters):
        if not (own := [change for change in in_waves if change.cluster == cluster]):
            continue
        if unwatched := why_unwatched(context, cluster):
            progress.waits.append(unwatched)
            continue
        outcomes = deliver.apply(context, plan, own, room=room)
        progress.settle(outcomes)
        if any(outcome.status is Status.DONE or outcome.is_waiting for outcome in outcomes):
            return


def _withdrawn(context: Context, plan: Plan, changes: list[Change]) -> list[Change]:
    """A pending change that is still sound is carried into each later plan that sees its workload."""
    if not (changes and (later := plans.later_than(context.warehouse, plan))):
        return []
    seen = set(map("/".join, later.containers[WORKLOAD_KEY].to_numpy()))
    held = {change.id for change in later.changes}
    return [c for c in changes if str(c) in seen and c.id not in held and not c.urgent]


def _n_soaking(context: Context, cluster: str) -> int:
    """Of every release, since their waves share the cluster."""
    since = datetime.now(UTC) - timedelta(minutes=context.config.waves.soak_minutes)
    steady = audit.Ledger(context.warehouse, cluster).steady_resizes
    return sum(patch.at > since and patch.change.goes_in_waves for patch in steady.values())


def _safest_first(plan: Plan, changes: list[Change]) -> list[Change]:
    """A canary has a second replica to fall back on, and pods that take the change up at once."""
    replicas = dict(zip(plan.containers["change_id"], plan.containers["replicas"], strict=True))

    def risk(change: Change) -> tuple[bool, bool, int]:
        n_pods = replicas.get(change.id, 0)
        proves_little = not n_pods or change.kind in ("CronJob", "ReplicaSet", "ReplicationController")
        return proves_little, n_pods == 1 or change.kind in ("StatefulSet", "DaemonSet"), n_pods

    return sorted(changes, key=risk)
