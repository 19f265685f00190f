"""The HPA's arithmetic, for both profiles.

These functions run as plain Python under `controller`, and compiled under `simulation`. So they take only
numbers, arrays and named tuples. Amounts are whole thousandths, as in the real controller.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from autopilot.model.columns import Floats
from autopilot.model.hpa import Hpa


@dataclass(frozen=True)
class Profile:
    """What the controller's version and flags decide."""

    is_classic: bool
    down_window_seconds: int = 0
    up_cooldown_seconds: int = 0
    down_cooldown_seconds: int = 0
    tolerance: float = 0.1


V2 = Profile(is_classic=False, down_window_seconds=300)
CLASSIC = Profile(is_classic=True, up_cooldown_seconds=180, down_cooldown_seconds=300)

UP, DOWN = 0, 1
#: The columns of a log, which has a row for each decision so far.
SECONDS, PROPOSED, MOVED = 0, 1, 2
#: Why a count was cut, in the order of the numbers that `next_count` gives.
LIMITS = ("DesiredWithinRange", "TooFewReplicas", "TooManyReplicas", "ScaleUpLimit", "ScaleDownLimit")
_SELECT = {"Max": 1, "Min": -1, "Disabled": 0}


class Settings(NamedTuple):
    """An HPA under a profile. Each pair holds up, then down."""

    is_classic: bool
    has_behavior: bool
    tolerance: tuple[float, float]
    window_seconds: tuple[int, int]
    cooldown_seconds: tuple[int, int]
    #: 1 takes the policy that allows the largest change, -1 the smallest, and 0 allows none.
    select: tuple[int, int]
    #: A row for each policy: its direction, whether it is a percentage, its value and its period.
    policies: Floats

    @classmethod
    def of(cls, hpa: Hpa, profile: Profile) -> Self:
        tolerance, window, select = [profile.tolerance] * 2, [0, profile.down_window_seconds], [1, 1]
        policies = []
        for direction, rules in enumerate(() if profile.is_classic else hpa.behavior or ()):
            tolerance[direction] = profile.tolerance if rules.tolerance is None else rules.tolerance
            window[direction] = window[direction] if rules.window_seconds is None else rules.window_seconds
            select[direction] = _SELECT[rules.select]
            policies += [(direction, *policy) for policy in rules.policies]
        return cls(
            profile.is_classic,
            bool(policies),
            (float(tolerance[UP]), float(tolerance[DOWN])),
            (window[UP], window[DOWN]),
            (profile.up_cooldown_seconds, profile.down_cooldown_seconds),
            (select[UP], select[DOWN]),
            np.array(policies, float).reshape(-1, 4),
        )


class Group(NamedTuple):
    """Some pods. Their weight is their requests for a utilisation, and their number for an average."""

    n_pods: int
    weight: int
    #: For pods with no metric, what they are assumed to use when scaling down.
    usage: int


def is_tolerated(ratio: float, settings: Settings) -> bool:
    return 1 - settings.tolerance[DOWN] <= ratio <= 1 + settings.tolerance[UP]


def propose(
    current: int, ready: Group, missing: Group, unready: Group, scale: int, target: int, settings: Settings
) -> int:
    """One metric's count. `scale` is 100 for a utilisation, and 1 for an average."""
    if settings.is_classic:
        ratio = scale * ready.usage / ready.weight / target
        # Float error must not turn exactly 3 pods' worth of work into 4.
        return current if is_tolerated(ratio, settings) else math.ceil(ratio * ready.n_pods - 1e-9)

    ratio = scale * ready.usage // ready.weight / target
    if missing.n_pods == 0 and not (unready.n_pods > 0 and ratio > 1):
        return current if is_tolerated(ratio, settings) else math.ceil(ratio * ready.n_pods)

    # The pods that say nothing are assumed to argue against the move.
    n_pods, weight, usage = ready
    if ratio < 1:
        n_pods, weight, usage = n_pods + missing.n_pods, weight + missing.weight, usage + missing.usage
    elif ratio > 1:
        n_pods, weight = n_pods + missing.n_pods + unready.n_pods, weight + missing.weight + unready.weight
    cautious = scale * usage // weight / target
    count = math.ceil(cautious * n_pods)
    reverses = (ratio - 1) * (cautious - 1) < 0 or (cautious - 1) * (count - current) < 0
    return current if reverses or is_tolerated(cautious, settings) else count


def stabilise(current: int, proposed: int, now_seconds: float, log: Floats, settings: Settings) -> int:
    lowest = highest = proposed
    look_back_seconds = max(max(settings.window_seconds), max(settings.cooldown_seconds))
    for row in range(len(log) - 1, -1, -1):
        age_seconds, earlier = now_seconds - log[row, SECONDS], int(log[row, PROPOSED])
        if age_seconds >= look_back_seconds:
            break
        if log[row, MOVED] and age_seconds < settings.cooldown_seconds[UP if proposed > current else DOWN]:
            return current
        if earlier >= 0 and age_seconds < settings.window_seconds[UP]:
            lowest = min(lowest, earlier)
        if age_seconds < settings.window_seconds[DOWN]:
            highest = max(highest, earlier)
    return min(max(current, lowest), highest) if settings.has_behavior else highest


def furthest(current: int, direction: int, now_seconds: float, log: Floats, settings: Settings) -> int:
    """The count that the rate limit allows in one direction."""
    if not settings.has_behavior:
        return 0 if direction == DOWN else 2**31 if settings.is_classic else max(2 * current, 4)
    sign, select, reach = 1 if direction == UP else -1, settings.select[direction], -(2**31)
    for policy in settings.policies:
        if policy[0] == direction:
            start, row = current, len(log) - 1
            while row >= 0 and now_seconds - log[row, SECONDS] < policy[3]:
                start, row = start - int(log[row, MOVED]), row - 1
            allowed = start * (1 + sign * policy[2] / 100) if policy[1] else start + sign * policy[2]
            count = math.ceil(allowed) if direction == UP else int(allowed)
            reach = max(reach, select * sign * (count - current))
    return current + sign * max(select * reach, 0)


def next_count(
    current: int, wanted: int, low: int, high: int, now_seconds: float, log: Floats, settings: Settings
) -> tuple[int, int]:
    """The stabilised count within the bounds and the rate limits, and its place in `LIMITS`."""
    if wanted > current:
        reach = furthest(current, UP, now_seconds, log, settings)
        if wanted > min(high, reach):
            return (reach, 3) if reach < high else (high, 2)
    elif wanted < current:
        reach = furthest(current, DOWN, now_seconds, log, settings)
        if wanted < max(low, reach):
            return (reach, 4) if reach > low else (low, 1)
    return wanted, 0
