"""The rules for replicas. Each yields the counts that it allows and its reason, if it has anything to say."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from autopilot.horizontal.bounds import OVERLOAD_SHARE
from autopilot.model.config import Config
from autopilot.model.scaling import Scaler
from autopilot.model.units import DAY_SECONDS, HOUR_SECONDS, describe_duration

#: One plan raises a maximum by at most this factor.
MAX_GROWTH = 2


class Counts(NamedTuple):
    #: minReplicas or, with no HPA, the count.
    low: int
    #: maxReplicas or, with no HPA, infinity.
    high: float


@dataclass(frozen=True, kw_only=True)
class ReplicaCase:
    #: The workload's first row of `inventory`, and its row of `replica_advice`.
    facts: Any
    advice: Any
    scaler: Scaler
    current: Counts
    #: How many more pods its namespace's quotas have room for.
    room_pods: float
    config: Config

    @property
    def is_count(self) -> bool:
        return self.current.high == math.inf

    @property
    def owner_low(self) -> int:
        return self.scaler.owner_low or self.current.low


Rulings = Iterator[tuple[Counts, str]]
Rule = Callable[[ReplicaCase, Counts], Rulings]


def ownership(case: ReplicaCase, wanted: Counts) -> Rulings:
    if case.facts.policy_error:
        yield case.current, f"Fix the autopilot/ annotations or the rule for it: {case.facts.policy_error}"
    elif cause := case.scaler.fixed or (
        "its policy is `horizontal: off`" if case.facts.horizontal == "off" else ""
    ):
        yield case.current, f"Its replicas are left alone, since {cause}."
    elif case.scaler.hpa and "min_replicas" not in case.scaler.slots:
        yield wanted._replace(low=case.current.low), "KEDA may scale it to zero, so it gets no floor."


def scaled_to_zero(case: ReplicaCase, wanted: Counts) -> Rulings:
    if case.facts.replicas == 0:
        yield case.current, "It is scaled to zero, and stays there."


def undone(case: ReplicaCase, wanted: Counts) -> Rulings:
    if case.scaler.undone:
        yield case.current, case.scaler.undone


def fresh_load(case: ReplicaCase, wanted: Counts) -> Rulings:
    settings, advice = case.config.guardrails, case.advice
    if (
        not case.facts.has_target_size
        and not advice.history_seconds >= settings.min_history_hours * HOUR_SECONDS
    ):
        yield (
            case.current,
            f"Advice on replicas starts at {settings.min_history_hours:g} hours of CPU history.",
        )
    elif advice.load_age_seconds > settings.max_data_age_minutes * 60:
        yield (
            case.current,
            f"The last measure of its load is {describe_duration(advice.load_age_seconds)} old.",
        )


def owner_bounds(case: ReplicaCase, wanted: Counts) -> Rulings:
    floor, cap = case.facts.owner_min_replicas, case.facts.owner_max_replicas
    if math.isnan(floor):
        how = f"The owner set {case.owner_low}, which stays the floor. Set min_replicas to let it go lower."
        yield (wanted := wanted._replace(low=max(wanted.low, case.owner_low))), how
    else:
        yield (
            (wanted := Counts(max(wanted.low, int(floor)), max(wanted.high, floor))),
            f"The owner's min_replicas is {floor:g}.",
        )
    if not math.isnan(cap):
        high = wanted.high if case.is_count else min(wanted.high, cap)
        yield Counts(min(wanted.low, int(cap)), high), f"The owner's max_replicas is {cap:g}."


def disruption_budget(case: ReplicaCase, wanted: Counts) -> Rulings:
    floor = min(case.scaler.budget_floor, case.current.low)
    yield (
        wanted._replace(low=max(wanted.low, floor)),
        f"Under {floor} replicas its disruption budget would block every drain.",
    )


def replay(case: ReplicaCase, wanted: Counts) -> Rulings:
    """Going below what the owner set takes a week of history, on which the lower floor does no harm."""
    advice, needed_days = case.advice, case.config.guardrails.shrink_history_days
    kept = wanted._replace(low=max(wanted.low, min(case.owner_low, case.current.low)))
    if not advice.history_seconds >= needed_days * DAY_SECONDS:
        yield (
            kept,
            f"Going below the owner's {case.owner_low} replicas needs {needed_days:g} days of history.",
        )
    elif advice.overloaded_pct_after > max(advice.overloaded_pct_before, 100 * OVERLOAD_SHARE):
        yield (
            kept,
            f"A lower minimum would have been overloaded {advice.overloaded_pct_after:.1f}% of last week.",
        )


def slow_decay(case: ReplicaCase, wanted: Counts) -> Rulings:
    """Under an HPA, its own stabilisation does this."""
    if case.is_count:
        half_life_hours, age_seconds = (
            case.config.replica_counts.decay_half_life_hours,
            case.scaler.change_age_seconds,
        )
        halvings = 1 if age_seconds is None else min(age_seconds / HOUR_SECONDS / half_life_hours, 1)
        floor = math.ceil(case.current.low * 2**-halvings)
        yield (
            wanted._replace(low=max(wanted.low, floor)),
            f"A count halves at most once in {half_life_hours:g} h.",
        )


def limited_growth(case: ReplicaCase, wanted: Counts) -> Rulings:
    if case.is_count:
        share, n_ready = case.config.replica_counts.max_unready_share, case.scaler.n_ready
        most = max(math.floor(n_ready / (1 - share) + 1e-9), n_ready + 1, case.current.low)
        yield (
            wanted._replace(low=min(wanted.low, most)),
            f"With {n_ready} pods ready, it grows no further than {most}.",
        )
    else:
        most = MAX_GROWTH * int(case.current.high)
        yield wanted._replace(high=min(wanted.high, most)), "One plan at most doubles a maximum."


def quota(case: ReplicaCase, wanted: Counts) -> Rulings:
    most = case.facts.replicas + case.room_pods
    low = min(wanted.low, max(most, case.current.low))
    high = min(wanted.high, max(most, case.current.high))
    yield Counts(int(low), high), f"The quota {case.facts.quota} has room for {most:g} of its pods."


def within_maximum(case: ReplicaCase, wanted: Counts) -> Rulings:
    yield wanted._replace(low=int(min(wanted.low, wanted.high))), f"Its maximum is {wanted.high:g}."


def small_change(case: ReplicaCase, wanted: Counts) -> Rulings:
    share, current = case.config.replica_counts.min_change, case.current.low
    # The way back to the owner's value is always open.
    is_owed = wanted.low in (
        case.owner_low,
        case.facts.owner_min_replicas,
        case.facts.owner_max_replicas,
        wanted.high,
    )
    if abs(wanted.low - current) < share * current and not is_owed:
        yield wanted._replace(low=current), f"A change of under {share:.0%} is not made."


# The rules that hold everything come last, so that nothing can move what they have held.
RULES: tuple[Rule, ...] = (
    owner_bounds,
    disruption_budget,
    replay,
    slow_decay,
    limited_growth,
    quota,
    within_maximum,
    small_change,
    fresh_load,
    undone,
    scaled_to_zero,
    ownership,
)
