"""Replays a workload's total load through the HPA's arithmetic."""

from dataclasses import dataclass

import numpy as np

from autopilot.forecast.compiled import compiled_with
from autopilot.horizontal.arithmetic import (
    V2,
    Group,
    Profile,
    Settings,
    furthest,
    is_tolerated,
    next_count,
    propose,
    stabilise,
)
from autopilot.model.columns import Floats, Integers
from autopilot.model.hpa import Hpa

#: A new pod serves after this long.
START_MINUTES = 2


@dataclass(frozen=True)
class Replay:
    """Each has an entry for every minute."""

    replicas: Integers
    ready: Integers


def simulate(
    load: Floats, hpa: Hpa, target_percent: float, floors: Floats | None = None, profile: Profile = V2
) -> Replay:
    """`load` is each minute's mean in pods' requests, or NaN. `floors` raises the minimum, minute by minute.

    The HPA reads the minute that has just ended, once a minute, or twice in the classic profile. It sees
    the whole load, even above the requests, as it does where there is no CPU limit.
    """
    low = np.clip(np.fmax(hpa.min_replicas, np.nan if floors is None else floors), 1, hpa.max_replicas)
    # Whole percents are too coarse to match a budget, so a fraction of one goes into the pod's size.
    whole_percent = max(round(target_percent), 1)
    return Replay(
        *_simulate(
            np.asarray(load, float) * (whole_percent / target_percent),
            np.broadcast_to(low, load.shape).astype(np.int64),
            hpa.max_replicas,
            whole_percent,
            2 if profile.is_classic else 1,
            Settings.of(hpa, profile),
        )
    )


@compiled_with(is_tolerated, propose, stabilise, furthest, next_count)
def _simulate(
    load: Floats, low: Integers, high: int, target: int, syncs_per_minute: int, settings: Settings
) -> tuple[Integers, Integers]:
    replicas, ready = np.zeros(len(load), np.int64), np.zeros(len(load), np.int64)
    log, n_logged = np.zeros((len(load) * syncs_per_minute, 3)), 0
    count = 0 if np.isnan(load[0]) else int(np.ceil(100 * load[0] / target))
    for minute in range(len(load)):
        for sync in range(syncs_per_minute):
            before, proposed, seconds = count, -1, 60 * (minute + sync / syncs_per_minute)
            count = min(max(count, low[minute]), high)
            if count == before and minute > 0 and not np.isnan(load[minute - 1]):
                n_ready = min(ready[minute - 1], count)
                serving = Group(n_ready, 1000 * n_ready, int(1000 * load[minute - 1]))
                starting = Group(count - n_ready, 1000 * (count - n_ready), 0)
                proposed = propose(count, serving, Group(0, 0, 0), starting, 100, target, settings)
                wanted = stabilise(count, proposed, seconds, log[:n_logged], settings)
                count, _ = next_count(count, wanted, low[minute], high, seconds, log[:n_logged], settings)
            log[n_logged, 0], log[n_logged, 1], log[n_logged, 2] = seconds, proposed, count - before
            n_logged += 1
        # The newest pods are the first to go, so those that serve have been there throughout.
        replicas[minute] = ready[minute] = count
        for earlier in range(max(minute - START_MINUTES, 0), minute):
            ready[minute] = min(ready[minute], replicas[earlier])
    return replicas, ready
