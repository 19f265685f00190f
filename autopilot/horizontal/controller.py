"""A model of the HPA controller: from pods and their metrics to a count, with its three conditions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from autopilot.horizontal import arithmetic
from autopilot.horizontal.arithmetic import LIMITS, V2, Group, Profile, Settings
from autopilot.model.hpa import Hpa, Metric

#: By a container's name and a resource. A custom metric of the whole pod has "" for a container.
PodAmounts = Mapping[tuple[str, str], float]


@dataclass(frozen=True, kw_only=True)
class Pod:
    containers: tuple[str, ...]
    requests: PodAmounts
    usage: PodAmounts = field(default_factory=dict)
    #: `starting` runs and has not yet been ready for a whole sample. `unready` was ready, and no longer is.
    #: `ignored` has failed or is being deleted.
    state: Literal["ready", "pending", "starting", "unready", "ignored"] = "ready"


class Condition(NamedTuple):
    type: str
    status: bool
    reason: str
    message: str


@dataclass(frozen=True)
class Status:
    replicas: int
    #: A condition that the controller did not reach is left out.
    conditions: tuple[Condition, ...]


class _MetricError(Exception):
    pass


_ABLE = Condition("AbleToScale", True, "SucceededGetScale", "Its target can be scaled.")
_LIMIT_MESSAGES = (
    "The count that it wants is within its bounds.",
    "It wants {wanted}, and is held at its minimum.",
    "It wants {wanted}, and is held at its maximum.",
    "It wants {wanted}, and may not grow that fast.",
    "It wants {wanted}, and may not shrink that fast.",
)


class Controller:
    """One HPA, with the memory of its earlier decisions."""

    def __init__(self, hpa: Hpa, profile: Profile = V2, *, just_started: bool = False) -> None:
        """A controller that has just started takes the present count for a recent recommendation."""
        self._hpa, self._settings = hpa, Settings.of(hpa, profile)
        self._just_started = just_started
        self._log = np.empty((0, 3))

    def sync(
        self,
        current: int | None,
        pods: Sequence[Pod],
        totals: Mapping[str, float] | None = None,
        now_seconds: float = 0,
    ) -> Status:
        """`current` is None where the target does not exist. `totals` holds Object and External metrics."""
        hpa = self._hpa
        if current is None:
            missing = f"There is no {hpa.target_kind} {hpa.target_name} that it can scale."
            return Status(0, (Condition("AbleToScale", False, "FailedGetScale", missing),))
        if self._just_started and not len(self._log):
            self._remember(now_seconds - 1e-6, current, 0)
        if current == 0 and hpa.min_replicas:
            off = Condition("ScalingActive", False, "ScalingDisabled", "Its target is scaled to zero.")
            return Status(0, (_ABLE, off))
        if (bounded := min(max(current, hpa.min_replicas), hpa.max_replicas)) != current:
            self._remember(now_seconds, -1, bounded - current)
            return Status(bounded, (_rescaled(bounded),))

        proposals, failures = [], []
        for metric in hpa.metrics:
            try:
                proposals.append((self._propose(metric, current, pods, totals or {}), metric.name))
            except _MetricError as error:
                failures.append(
                    Condition("ScalingActive", False, f"FailedGet{metric.source}Metric", str(error))
                )
        # A metric that failed might have objected to a shrink.
        if not proposals or (failures and max(proposals)[0] < current):
            return Status(current, (_ABLE, failures[0]))
        return self._act(current, *max(proposals), now_seconds)

    def _act(self, current: int, proposed: int, metric_name: str, now_seconds: float) -> Status:
        hpa, recent = self._hpa, (now_seconds, self._log, self._settings)
        wanted = arithmetic.stabilise(current, proposed, *recent)
        count, limit = arithmetic.next_count(current, wanted, hpa.min_replicas, hpa.max_replicas, *recent)
        self._remember(now_seconds, proposed, count - current)

        able = Condition("AbleToScale", True, "ReadyForNewScale", "Nothing holds it back.")
        if count != current:
            able = _rescaled(count)
        elif wanted != proposed and self._settings.is_classic:
            able = Condition("AbleToScale", False, "Backoff", "It scaled a moment ago, and is cooling down.")
        elif wanted != proposed:
            is_up = self._settings.has_behavior and proposed >= current
            reason = "ScaleUpStabilized" if is_up else "ScaleDownStabilized"
            able = Condition("AbleToScale", True, reason, f"Recent recommendations hold it at {wanted}.")
        active = Condition("ScalingActive", True, "ValidMetricFound", f"{metric_name} calls for {proposed}.")
        message = _LIMIT_MESSAGES[limit].format(wanted=wanted)
        return Status(count, (able, active, Condition("ScalingLimited", limit > 0, LIMITS[limit], message)))

    def _remember(self, seconds: float, proposed: int, moved: int) -> None:
        self._log = np.vstack([self._log, (seconds, proposed, moved)])

    def _propose(self, metric: Metric, current: int, pods: Sequence[Pod], totals: Mapping[str, float]) -> int:
        if metric.source in ("Object", "External"):
            return self._from_total(metric, current, pods, totals)
        is_utilisation = metric.target_type == "Utilization"
        target = int(metric.target) if is_utilisation else _thousandths(metric.target)
        ready, missing, unready = sums = np.zeros((3, 3), object)
        for pod in pods:
            weight, usage = _request(pod, metric) if is_utilisation else 1, _usage(pod, metric)
            if pod.state == "ignored":
                continue
            if pod.state != "pending" and usage is None:
                missing += (1, weight, weight * max(100, target) // 100 if is_utilisation else target)
            elif pod.state == "pending" or (pod.state == "starting" and metric.name == "cpu"):
                unready += (1, weight, 0)
            else:
                ready += (1, weight, usage)
        if not ready[1]:
            raise _MetricError(f"No ready pod has a measure of {metric.name}.")
        groups = [Group(*row) for row in sums]
        scale = 100 if is_utilisation else 1
        return arithmetic.propose(current, groups[0], groups[1], groups[2], scale, target, self._settings)

    def _from_total(
        self, metric: Metric, current: int, pods: Sequence[Pod], totals: Mapping[str, float]
    ) -> int:
        if metric.name not in totals:
            raise _MetricError(f"There is no measure of {metric.name}.")
        total, target = _thousandths(totals[metric.name]), _thousandths(metric.target)
        if current == 0:
            return math.ceil(total / target)
        if metric.target_type == "AverageValue":
            n_running = sum(pod.state != "ignored" for pod in pods)
            tolerated = n_running and arithmetic.is_tolerated(total / (target * n_running), self._settings)
            return n_running if tolerated else math.ceil(total / target)
        n_ready = sum(pod.state == "ready" for pod in pods)
        tolerated = arithmetic.is_tolerated(total / target, self._settings)
        return current if tolerated else math.ceil(total / target * n_ready)


def _rescaled(count: int) -> Condition:
    return Condition("AbleToScale", True, "SucceededRescale", f"It scales to {count}.")


def _request(pod: Pod, metric: Metric) -> int:
    counted = [metric.container] if metric.container else pod.containers
    for container in counted:
        if (container, metric.name) not in pod.requests:
            raise _MetricError(f"The container {container} has no {metric.name} request.")
    return sum(_thousandths(pod.requests[container, metric.name]) for container in counted)


def _usage(pod: Pod, metric: Metric) -> int | None:
    counted = [metric.container] if metric.source != "Resource" else pod.containers
    if any((container, metric.name) not in pod.usage for container in counted):
        return None
    return sum(_thousandths(pod.usage[container, metric.name]) for container in counted)


def _thousandths(amount: float) -> int:
    return math.ceil(round(amount * 1000, 6))
