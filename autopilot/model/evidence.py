"""What the history says about each container. sql/tables.sql describes the fields. NaN is unknown."""

from dataclasses import dataclass

from autopilot.model.columns import Amounts, Columns, FloatPairs, Floats, TextPairs


@dataclass(frozen=True, kw_only=True)
class Advice(Columns):
    """The recommender's answer, and its grounds."""

    advice: Amounts
    model: TextPairs
    overrun_share: FloatPairs
    winner_cost: FloatPairs
    ensemble_cost: FloatPairs
    fleet_cost: FloatPairs
    window_cost: FloatPairs


@dataclass(frozen=True, kw_only=True)
class Profile(Columns):
    """How much history there is, and its levels. A backtest has one of these for every hour."""

    history_seconds: FloatPairs
    observed_hours: FloatPairs
    sample_age_seconds: FloatPairs
    windows_per_run: Floats
    running_share: Floats

    peak: Amounts
    median: Amounts
    recent: Amounts
    sustained: Amounts
    weekly: Amounts
    memory_day_mean_bytes: Floats
    memory_day_peak_bytes: Floats
    leak_bytes_per_day: Floats
    leak_baseline_bytes: Floats


@dataclass(frozen=True, kw_only=True)
class Evidence(Columns):
    """What single pods went through: bursts, throttling and kills."""

    cpu_burst_cores: Floats
    cpu_burst_history_seconds: Floats
    cpu_typical_pod_cores: Floats
    cpu_busiest_pod_cores: Floats
    throttled_share: Floats
    memory_rss_day_peak_bytes: Floats
    pod_leak_bytes_per_day: Floats
    pod_leak_baseline_bytes: Floats

    week_oom_kills: Floats
    week_evictions: Floats
    oom_limit_bytes: Floats
    unsized_oom_age_seconds: Floats
