"""Scores recommenders on one history, beside the current sizes and the peers' rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from autopilot.backtest import peers, replaying
from autopilot.model.config import Config
from autopilot.model.costs import Pace
from autopilot.model.evidence import Profile
from autopilot.model.sizes import Sizes
from autopilot.model.units import CPU, HOURS_PER_MONTH, MEMORY, WINDOW_SECONDS, WINDOWS_PER_HOUR
from autopilot.scoring.figures import Scorer, summarise
from autopilot.scoring.trace import Schedule, Trace
from autopilot.vertical import catalog, profiling
from autopilot.vertical.recommender import Recommender

N_WORST = 10
#: KRR's requests under the recommender's limits. It shows what the two gain by being separate.
KRR_WITH_OUR_LIMITS = "krr, our limits"


@dataclass(frozen=True)
class Backtest:
    pace: Pace
    n_containers: int
    n_container_days: int
    #: A row for each policy, with the recommenders first.
    figures: pd.DataFrame
    #: A row for each recommender: its figures over its peers'.
    ratios: pd.DataFrame
    #: The containers that the first recommender served worst.
    worst: pd.DataFrame
    #: The first recommender's changes.
    schedule: pd.DataFrame
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bench:
    """One history, and what replays on it share."""

    trace: Trace
    current: Sizes
    config: Config

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.trace, self.config.prices)

    @cached_property
    def _profile(self) -> Profile:
        return profiling.profile(self.trace.history)

    def schedule(self, recommender: Recommender, pace: Pace, config: Config | None = None) -> Schedule:
        advice = catalog.replay(recommender, self.trace.history)
        return replaying.replay(self.trace, self._profile, advice, config or self.config, pace)


def compare(bench: Bench, names: Sequence[str], pace: Pace, progress: Callable[[int, int], None]) -> Backtest:
    trace, history = bench.trace, bench.trace.history
    ours: dict[str, Schedule] = {}
    for name in names:
        progress(len(ours), len(names) + 1)
        ours[name] = bench.schedule(catalog.create(name, costs=bench.config.costs, pace=pace), pace)
    progress(len(names), len(names) + 1)

    first, vpa, krr = ours[names[0]], peers.vpa(history), peers.krr(history)
    others = {"vpa": vpa, "krr": krr, KRR_WITH_OUR_LIMITS: replace(krr, memory_limit=first.memory_limit)}
    warnings = []
    sized = (bench.current.request.max(axis=1) > 0)[trace.scored.any(axis=1)]
    if sized.any():
        others = {"current": _constant(bench.current, history.n_hours)} | others
        if not sized.all():
            warnings.append(
                f"{(~sized).sum():,} containers have no current requests, and count as the smallest."
            )
    days = {name: bench.scorer.days(schedule) for name, schedule in (ours | others).items()}
    figures = pd.DataFrame({name: summarise(rows) for name, rows in days.items()}).T

    rivals = [vpa.memory_request, krr.memory_request, peers.banded_p99(history)]
    ratios = {}
    for name, schedule in ours.items():
        kill_days_pct = figures.loc[name, "kill_days_pct"]
        tuned = min(
            bench.scorer.slack_at_equal_kills(r, schedule.memory_limit, kill_days_pct) for r in rivals
        )
        ratios[name] = _ratios(figures, name, tuned, one_kill_pct=100 / trace.scored.sum())
    progress(len(names) + 1, len(names) + 1)
    return Backtest(
        pace=pace,
        n_containers=int(trace.scored.any(axis=1).sum()),
        n_container_days=int(trace.scored.sum()),
        figures=figures,
        ratios=pd.DataFrame(ratios).T,
        worst=_worst(trace, days[names[0]]),
        schedule=_changes(trace, first),
        warnings=tuple(warnings),
    )


def by_container(bench: Bench, recommender: Recommender) -> pd.DataFrame:
    """A row for each scored container under each policy: ours, current, vpa and krr.

    It counts no evictions, since those depend on which other containers are replayed.
    """
    trace, history = bench.trace, bench.trace.history
    schedules = {
        "ours": bench.schedule(recommender, "steady"),
        "current": _constant(bench.current, history.n_hours),
        "vpa": peers.vpa(history),
        "krr": peers.krr(history),
    }
    parts = []
    for policy, schedule in schedules.items():
        request = np.repeat(trace.in_force_by_day(schedule.memory_request, MEMORY), WINDOWS_PER_HOUR, axis=1)
        days = bench.scorer.days(schedule).assign(overrun=(trace.memory_by_day > request).any(axis=1), n=1)
        total = days.groupby("container").sum()
        if policy == "current":
            total = total[bench.current.request[total.index].max(axis=1) > 0]
        # A job is scored only on the days that it ran, and costs nothing on the others.
        first_day = days.groupby("container")["day"].min()[total.index]
        n_paid = total["n"].mask(history.inventory.is_batch[total.index], trace.scored.shape[1] - first_day)
        rows = history.inventory.keys.iloc[total.index].assign(
            policy=policy,
            n_days=total["n"],
            monthly_cost=total["hourly_cost"] / n_paid * HOURS_PER_MONTH,
            cpu_slack=total["cpu_idle"] / total["cpu_used"],
            cpu_unmet=total["cpu_unmet"] / total["cpu_used"],
            memory_slack=total["memory_idle"] / total["memory_used"],
            n_overrun_days=total["overrun"],
            n_oom_days=total["oom_killed"],
            n_changes=total["changes"].astype(int),
        )
        parts.append(rows)
    return pd.concat(parts, ignore_index=True)


def _constant(sizes: Sizes, n_hours: int) -> Schedule:
    columns = sizes.request[:, CPU], sizes.request[:, MEMORY], sizes.limit[:, MEMORY]
    return Schedule(*(np.repeat(column[:, None], n_hours, axis=1) for column in columns))


def _ratios(figures: pd.DataFrame, name: str, tuned_slack: float, one_kill_pct: float) -> pd.Series:
    own, krr, best = figures.loc[name], figures.loc["krr"], figures.loc[["vpa", "krr"]].min()
    pairs = {
        "memory_slack_vs_default": (own["memory_slack"], best["memory_slack"]),
        "kill_days_vs_default": (own["kill_days_pct"], max(best["kill_days_pct"], one_kill_pct)),
        "memory_slack_vs_tuned": (own["memory_slack"], tuned_slack),
        "cpu_slack_vs_krr": (own["cpu_slack"], krr["cpu_slack"]),
        "cpu_unmet_vs_krr": (own["cpu_unmet_pct"], krr["cpu_unmet_pct"]),
    }
    return pd.Series(
        {key: ours / theirs if 0 < theirs < np.inf else np.nan for key, (ours, theirs) in pairs.items()}
    )


def _worst(trace: Trace, days: pd.DataFrame) -> pd.DataFrame:
    """By kills, then by the CPU work that was above the request."""
    by_container = days.groupby("container")
    total, mean = by_container.sum(), by_container.mean()
    rows = trace.history.inventory.keys.iloc[total.index].assign(
        kill_days=total["killed"],
        cpu_unmet_pct=100 * total["cpu_unmet"] / total["cpu_used"],
        memory_slack=total["memory_idle"] / total["memory_used"],
        changes_per_day=mean["changes"],
        monthly_cost=mean["hourly_cost"] * HOURS_PER_MONTH,
    )
    return rows.sort_values(["kill_days", "cpu_unmet_pct"], ascending=False).head(N_WORST)


def _changes(trace: Trace, schedule: Schedule) -> pd.DataFrame:
    row, hour = np.nonzero(schedule.changed)
    seconds = trace.history.demand[CPU].step_windows[hour] * WINDOW_SECONDS
    changes = trace.history.inventory.keys.iloc[row].assign(
        cpu_request_cores=schedule.cpu_request[row, hour],
        memory_request_bytes=schedule.memory_request[row, hour],
        memory_limit_bytes=np.where(np.isinf(schedule.memory_limit), np.nan, schedule.memory_limit)[
            row, hour
        ],
    )
    changes.insert(0, "timestamp", pd.to_datetime(seconds, unit="s", utc=True))
    return changes.sort_values("timestamp", kind="stable", ignore_index=True)
