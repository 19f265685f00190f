"""Explains an HPA by its three conditions, and finds what is wrong with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autopilot.horizontal.controller import Condition, Controller, Pod
from autopilot.model.columns import Amounts, Floats
from autopilot.model.hpa import Hpa
from autopilot.model.units import RESOURCE_KEYS, WINDOWS_PER_DAY, WINDOWS_PER_WEEK

#: At its maximum for this share of the last day, an HPA is pinned there.
PINNED_SHARE = 0.9

_IDLE = "It has not been above its minimum"


def typical_pod(containers: Sequence[str], requests: Amounts, usage: Amounts) -> Pod:
    """A request of 0 and a usage of NaN are absent."""
    places = [
        ((name, key), (row, r)) for row, name in enumerate(containers) for r, key in enumerate(RESOURCE_KEYS)
    ]
    return Pod(
        containers=tuple(containers),
        requests={key: requests[at] for key, at in places if requests[at] > 0},
        usage={key: usage[at] for key, at in places if not np.isnan(usage[at])},
    )


def conditions(hpa: Hpa, replicas: int | None, pods: Sequence[Pod]) -> tuple[Condition, ...]:
    """Autopilot reads no custom metric, so an HPA that has others is judged by CPU and memory alone."""
    own = tuple(metric for metric in hpa.metrics if metric.is_of_resource)
    if replicas and not own:
        return (
            Condition(
                "AbleToScale", True, "SucceededGetScale", "Its metrics are not ones that Autopilot reads."
            ),
        )
    return Controller(replace(hpa, metrics=own)).sync(replicas, pods).conditions


def missing_target(kind: str, name: str) -> str:
    return f"Its target, the {kind} {name}, does not exist or cannot be scaled."


def missing_requests(hpa: Hpa, pod: Pod) -> Iterator[str]:
    for metric in hpa.metrics:
        if metric.container not in ("", *pod.containers):
            yield f"It scales on the container {metric.container}, which the pods do not have."
        for name in filter(metric.counts, pod.containers) if metric.target_type == "Utilization" else ():
            if (name, metric.name) not in pod.requests:
                yield f"The container {name} has no {metric.name} request, so it cannot scale on that."


def stuck(hpa: Hpa, n_pods: Floats, minimum: int) -> Iterator[str]:
    """`n_pods` is by window. A rollout's extra pods last minutes, so they do not count as scaling."""
    day, week = (w[~np.isnan(w)] for w in (n_pods[-WINDOWS_PER_DAY:], n_pods[-WINDOWS_PER_WEEK:]))
    if minimum >= hpa.max_replicas:
        yield f"Its minimum and maximum are both {hpa.max_replicas}, so it cannot scale."
    elif len(day) >= WINDOWS_PER_DAY / 2 and (day >= hpa.max_replicas).mean() >= PINNED_SHARE:
        yield f"It has been pinned at its maximum of {hpa.max_replicas} for the last day."
    elif len(week) >= PINNED_SHARE * WINDOWS_PER_WEEK and (week > minimum).mean() < 0.005:
        yield f"{_IDLE} of {minimum} for a week."


def is_risk(problem: str) -> bool:
    """An HPA that rests at its minimum may waste money, but it works."""
    return not problem.startswith(_IDLE)
