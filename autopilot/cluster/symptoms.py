"""What a workload's live objects say about a change that was made to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from autopilot.clients.kubernetes import Object
from autopilot.cluster import kills, managers, patching, pod_specs, pods, resizing
from autopilot.cluster.workloads import Workload
from autopilot.model.changes import Change, Delivery
from autopilot.model.units import DAY_SECONDS, RESOURCE_KEYS, describe_duration

# One restart can be chance.
CRASH_LOOP_RESTARTS = 3
# A large workload always has a few pods starting.
MIN_READY_SHARE = 0.9


@dataclass(frozen=True)
class Examination:
    workload: Workload
    change: Change
    patched_at: datetime
    now: datetime
    #: How long a rollout, a resize or a pod's scheduling may go without progress.
    patience: timedelta
    #: When the watch found it sound, if it has.
    sound_at: datetime | None = None

    @property
    def stands(self) -> bool:
        if self.change.resizes_pods:
            return not resizing.edited_in_template(self.workload.target, self.change)
        return not patching.differing(self.workload.target, self.change, "after")

    @property
    def is_reverted(self) -> bool:
        return patching.is_reverted(self.workload.target, self.change)

    @cached_property
    def is_redeployed(self) -> bool:
        """A later release is the likelier cause of a crash. A commit itself arrives as a release."""
        since = self.sound_at if self.change.delivery is Delivery.GIT else self.patched_at
        return bool(since and managers.last_deployed_at(self.workload.target) > since)

    @cached_property
    def changed_pods(self) -> list[Object]:
        return list(filter(self._has_the_change, self.workload.pods))

    @property
    def is_complete(self) -> bool:
        if self.change.resizes_pods:
            return not self._resize_states
        return not self.workload.is_rolling_out and (
            not self.workload.rolls_by_itself or self._are_new_pods_up
        )

    def pods_older_than(self, age: timedelta) -> list[str]:
        """The names of those that have had the new sizes for this long."""
        since = self.now - age
        settled = (pod for pod in self.changed_pods if max(_created_at(pod), self.patched_at) <= since)
        return [pod["metadata"]["name"] for pod in settled]

    def kills_since(self, *, after_a_shrink: bool) -> Iterator[str]:
        shrunk = {edit.container for edit in self.change.edits if pod_specs.lowers(edit, "memory")}
        for kill in kills.among(self.changed_pods):
            if (kill.container in shrunk) == after_a_shrink and self._is_since_the_patch(kill.at):
                fate = "evicted for memory" if kill.evicted else "OOM-killed"
                yield f"{kill.container} was {fate}{' after its memory was lowered' * after_a_shrink}."

    def pods_left_behind(self) -> Iterator[str]:
        """A StatefulSet waits for a broken pod to mend, even if only the new template could mend it."""
        body = self.workload.body
        if self.workload.ref.kind == "StatefulSet" and body["spec"].get("podManagementPolicy") != "Parallel":
            for pod in filter(pods.is_active, self.workload.pods):
                if not (self.change.resizes_pods or pods.is_ready(pod) or self._has_the_change(pod)):
                    name = pod["metadata"]["name"]
                    yield f"Its StatefulSet will not replace the unready pod {name}. Delete that pod."

    def failures_to_run(self) -> Iterator[str]:
        """The cluster cannot give it the new sizes."""
        if self.change.resizes_pods:
            # At the hourly pace, growth that comes late is of no use.
            is_late = self.change.delivery is Delivery.HOURLY and "deferred" in self._resize_states
            if "infeasible" in self._resize_states or is_late:
                yield f"Its resize is {'deferred' if is_late else 'infeasible'}: the node has no room."
            elif self._resize_states and self._is_overdue(self._last_resized_at):
                yield f"Its resize is still {min(self._resize_states)} after {self._patience_text}."
            return
        # Once it has rolled out, a rollback would only restart healthy pods in a cluster that is full.
        if self.sound_at:
            return
        failure = pods.condition(self.workload.body, "ReplicaFailure")
        if failure.get("status") == "True" and self._began_since(failure):
            yield f"Its pods cannot be created: {failure.get('message', '')[:300]}"
        for pod in filter(pods.is_active, self.changed_pods):
            scheduled = pods.condition(pod, "PodScheduled")
            # A cluster autoscaler may be adding a node. And a smaller pod is not to blame for a full cluster.
            if _is_unschedulable(pod) and self._asks_for_more and self._is_stuck(pod):
                yield f"Its pods cannot be scheduled: {scheduled.get('message', '')[:300]}"

    def failures_once_running(self) -> Iterator[str]:
        for pod in filter(pods.is_active, self.changed_pods):
            for name, status in pods.statuses(pod).items():
                if self._is_crash_looping(status):
                    yield f"{name} is in a crash loop, with {status['restartCount']} restarts."
        if not (self.sound_at or self.change.resizes_pods or self.is_complete) and self._has_stalled:
            yield f"Its rollout has made no progress for over {self._patience_text}."

    def _has_the_change(self, pod: Object) -> bool:
        # The hourly pace may have moved a new pod's sizes already.
        is_resized_since = pods.resizers(pod) and self._is_since_the_patch(_created_at(pod))
        if is_resized_since and not self.change.resizes_pods:
            return True
        return all(pods.has_taken(pod, edit) for edit in self.change.edits)

    def _is_crash_looping(self, status: Object) -> bool:
        ended_at = ((status.get("lastState") or {}).get("terminated") or {}).get("finishedAt")
        is_backing_off = ((status.get("state") or {}).get("waiting") or {}).get(
            "reason"
        ) == "CrashLoopBackOff"
        # A pod that was resized brings its old restarts along.
        is_new = not self.change.resizes_pods
        return (
            status.get("restartCount", 0) >= CRASH_LOOP_RESTARTS
            and (is_backing_off or (is_new and not status.get("ready")))
            and bool(ended_at and self._is_since_the_patch(datetime.fromisoformat(ended_at)))
        )

    @property
    def _has_stalled(self) -> bool:
        """Each new pod is progress, so a slow rollout of many is no stall."""
        if self.workload.body["spec"].get("paused") or self._is_paused_between_steps:
            return False
        began_at = max(self.patched_at, managers.last_deployed_at(self.workload.target))
        spec = self.workload.body["spec"]
        deadline = max(
            self.patience, timedelta(seconds=min(spec.get("progressDeadlineSeconds", 0), DAY_SECONDS))
        )
        waits_seconds = spec.get("minReadySeconds", 0) + self.workload.pod_spec.get(
            "terminationGracePeriodSeconds", 0
        )
        moved_at = max([began_at, *map(_last_moved_at, self.changed_pods)])
        return self.now - moved_at > deadline + timedelta(seconds=waits_seconds)

    @property
    def _is_paused_between_steps(self) -> bool:
        return bool((self.workload.body.get("status") or {}).get("pauseConditions"))  # an Argo Rollout

    @property
    def _are_new_pods_up(self) -> bool:
        active = list(filter(pods.is_active, self.workload.pods))
        # Pods that wait for a node have a check of their own.
        placed = [pod for pod in active if not _is_unschedulable(pod)]
        needed = max(MIN_READY_SHARE * len(placed), min(1, self.workload.replicas))
        return all(map(self._has_the_change, active)) and sum(map(pods.is_ready, placed)) >= needed

    @cached_property
    def _resize_states(self) -> set[str]:
        ours = [pod for pod in self.workload.pods if pods.is_active(pod) and resizing.is_ours(pod)]
        states = {resizing.state_of(pod, self.change) for pod in ours if self._has_the_change(pod)}
        return states - {""}

    @property
    def _last_resized_at(self) -> datetime:
        return max(
            [self.patched_at, *(at for pod in self.changed_pods for at in pods.resizers(pod).values())]
        )

    @property
    def _asks_for_more(self) -> bool:
        """Only requests take room on a node."""
        return any(
            (after or 0) > (before or 0)
            for edit in self.change.edits
            for before, after in zip(
                *(pod_specs.requests_of(block, RESOURCE_KEYS) for block in (edit.before, edit.after)),
                strict=True,
            )
        )

    def _is_stuck(self, pod: Object) -> bool:
        return self._is_overdue(_created_at(pod))

    def _began_since(self, condition: Object) -> bool:
        return self._is_since_the_patch(datetime.fromisoformat(condition["lastTransitionTime"]))

    def _is_since_the_patch(self, moment: datetime) -> bool:
        # Kubernetes keeps whole seconds.
        return moment >= self.patched_at.replace(microsecond=0)

    def _is_overdue(self, since: datetime) -> bool:
        return self.now - since > self.patience

    @property
    def _patience_text(self) -> str:
        return describe_duration(self.patience.total_seconds())


def _is_unschedulable(pod: Object) -> bool:
    return pods.condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def _last_moved_at(pod: Object) -> datetime:
    flipped_at = pods.condition(pod, "Ready").get("lastTransitionTime")
    return max(_created_at(pod), datetime.fromisoformat(flipped_at)) if flipped_at else _created_at(pod)


def _created_at(pod: Object) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
