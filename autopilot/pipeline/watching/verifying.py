"""Judges recent changes, from the cluster's own objects and from Prometheus."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain

from autopilot.clients.prometheus import Prometheus
from autopilot.cluster import pod_specs
from autopilot.cluster.inventory import ClusterInventory
from autopilot.cluster.symptoms import Examination
from autopilot.guardrails.case import THROTTLED_SHARE
from autopilot.model.changes import Action, Delivery, Status
from autopilot.model.config import ClusterSettings
from autopilot.model.errors import AutopilotError
from autopilot.model.findings import Finding, Patch, Verdict
from autopilot.model.inventory import CONTAINER_KEY, ContainerKey
from autopilot.pipeline.context import Context
from autopilot.sources.prometheus import health

# Throttling is new if it has grown this much.
THROTTLING_GROWTH = 2

#: Each with its cause. None means that it is too early to say.
_Verdicts = Iterator[tuple[Verdict | None, str]]


class Verifier:
    def __init__(
        self, context: Context, cluster: ClusterSettings, live: ClusterInventory, now: datetime
    ) -> None:
        self._context, self._cluster, self._live, self._now = context, cluster, live, now
        self._soak = timedelta(minutes=context.config.waves.soak_minutes)
        self._patience = timedelta(minutes=context.config.watch.stall_minutes)

    def judge(self, patch: Patch, sound_at: datetime | None) -> Finding | None:
        """None while there is nothing to say."""
        if not (seen := self._examine(patch, sound_at)):
            return Finding(patch, Verdict.LAPSED, "It no longer exists.") if patch.change.edits else None
        if not seen.stands:
            # A commit has yet to be merged, or the sizes wait for an HPA's target.
            is_early = patch.change.delivery is Delivery.GIT or patch.status in (
                Status.STARTED,
                Status.WAITING,
            )
            return None if is_early else _no_longer_standing(patch, seen)
        verdicts = self._of_sizes(patch, seen) if patch.change.edits else self._of_replicas(patch, seen)
        verdict, cause = next(verdicts, (None, ""))
        return Finding(patch, verdict, cause) if verdict else None

    def stands(self, patch: Patch) -> bool:
        seen = self._examine(patch, None)
        return bool(seen and seen.stands)

    def _examine(self, patch: Patch, sound_at: datetime | None) -> Examination | None:
        workload = self._live.workloads.get(patch.change.target_uid)
        return (
            Examination(workload, patch.made, patch.at, self._now, self._patience, sound_at)
            if workload
            else None
        )

    def _of_sizes(self, patch: Patch, seen: Examination) -> _Verdicts:
        """Only the first counts."""
        change = patch.change
        if patch.action is Action.ROLLBACK or change.urgent:
            yield from ((Verdict.UNVERIFIED, cause) for cause in seen.pods_left_behind())
        if patch.action is Action.ROLLBACK:
            return
        yield from ((Verdict.HARMFUL, cause) for cause in seen.kills_since(after_a_shrink=True))
        # The pods that did get their raise keep it.
        failure = Verdict.UNVERIFIED if change.urgent and change.resizes_pods else Verdict.HARMFUL
        yield from ((failure, cause) for cause in seen.failures_to_run() if not seen.is_redeployed)
        if change.delivery is Delivery.HOURLY:
            return
        if not (change.urgent or seen.is_redeployed):
            # A raise answers these. Going back would not, and might take memory away.
            yield from ((Verdict.UNVERIFIED, cause) for cause in seen.kills_since(after_a_shrink=False))
            yield from ((Verdict.HARMFUL, cause) for cause in seen.failures_once_running())
            if seen.changed_pods:
                yield from self._by_metrics(
                    patch, chain(self._new_throttling(patch, seen), self._ill_health(patch))
                )
        if seen.is_complete and self._now - patch.at >= self._soak:
            yield Verdict.SOUND, ""

    def _of_replicas(self, patch: Patch, seen: Examination) -> _Verdicts:
        moves = patch.change.scaling.moves if patch.change.scaling else ()
        takes_pods = any(isinstance(move.after, int) and move.after < (move.before or 0) for move in moves)
        if takes_pods and patch.action is Action.APPLY and not seen.is_redeployed:
            yield from (
                found
                for found in self._by_metrics(patch, self._ill_health(patch))
                if found[0] is Verdict.HARMFUL
            )

    def _by_metrics(self, patch: Patch, causes: Iterator[str]) -> _Verdicts:
        try:
            yield from ((Verdict.HARMFUL, cause) for cause in causes)
        except AutopilotError as error:
            is_hopeless = self._now - patch.at > self._soak + self._patience
            yield Verdict.UNVERIFIED if is_hopeless else None, str(error)

    def _ill_health(self, patch: Patch) -> Iterator[str]:
        for key, most in self._health_bounds.get(patch.change.target_uid, ()):
            if not (template := self._context.config.configured(key).get("health_promql")):
                continue
            if (value := health.reading(self._prometheus, template, key, self._now)) is None:
                raise AutopilotError("Its health_promql gives no value.")
            if value > most:
                before = health.reading(self._prometheus, template, key, patch.at)
                if before is not None and before > most:
                    raise AutopilotError(f"Its health_promql was over {most:g} before the change too.")
                yield f"Its health_promql has risen to {value:g}, past {most:g}."

    @cached_property
    def _health_bounds(self) -> dict[str, list[tuple[ContainerKey, float]]]:
        """By UID. An injected sidecar has no metrics of the owner's."""
        rows, bounds = self._live.containers, defaultdict(list)
        for uid, most, *key in rows.loc[
            ~rows["injected"], ["target_uid", "health_max", *CONTAINER_KEY]
        ].to_numpy():
            bounds[uid].append((ContainerKey(*key), most))
        return bounds

    def _new_throttling(self, patch: Patch, seen: Examination) -> Iterator[str]:
        change = patch.change
        limited = [e for e in change.edits if ("limits", "cpu") in pod_specs.written_sizes(e.after)]
        shrunk = [edit.container for edit in limited if pod_specs.lowers(edit, "cpu")]
        if not shrunk or self._cluster.prometheus.url is None:
            return
        # Start-up is often throttled, and passes.
        names = seen.pods_older_than(health.THROTTLING_WINDOW + health.START_UP)
        shares = health.throttled_shares(
            self._prometheus, self._cluster.prometheus, change.namespace, names, self._now
        )
        for container in shrunk:
            if (share := shares.get(container, 0)) >= THROTTLED_SHARE:
                rows = self._context.warehouse.read(
                    "recommendations",
                    run_id=patch.plan_id,
                    namespace=change.namespace,
                    workload=change.workload,
                )
                own = (rows["cluster"] == change.cluster) & (rows["container"] == container)
                if not (share <= THROTTLING_GROWTH * rows.loc[own, "throttled_share"]).any():
                    yield f"{container} is now throttled in {share:.0%} of its CPU periods."

    @cached_property
    def _prometheus(self) -> Prometheus:
        return Prometheus(self._cluster)


def _no_longer_standing(patch: Patch, seen: Examination) -> Finding:
    if seen.is_reverted:
        detail = "Something has put the old sizes back, as GitOps would. Use delivery: git."
        return Finding(patch, Verdict.REVERTED, detail)
    return Finding(patch, Verdict.LAPSED, "Its sizes have been edited since.")
