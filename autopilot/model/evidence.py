"""What the history says about each container."""

from dataclasses import dataclass

from autopilot.model.columns import Amounts, Columns, FloatPairs, Floats, Texts


@dataclass(frozen=True, kw_only=True)
class Advice(Columns):
    """The recommender's answer. NaN where there is no usage."""

    advice: Amounts
    #: The same statistic over the last seven days, with no decay.
    weekly: Amounts
    cpu_statistic: Texts
    memory_statistic: Texts


@dataclass(frozen=True, kw_only=True)
class Evidence(Columns):
    """Plain measurements that the decision rests on. sql/tables.sql describes them. NaN is unknown."""

    history_seconds: FloatPairs
    observed_hours: FloatPairs
    sample_age_seconds: FloatPairs
    windows_per_run: Floats
    running_share: Floats

    peak: Amounts
    cpu_burst_cores: Floats
    cpu_burst_history_seconds: Floats
    cpu_typical_pod_cores: Floats
    cpu_busiest_pod_cores: Floats
    throttled_share: Floats
    memory_day_mean_bytes: Floats
    memory_day_peak_bytes: Floats
    memory_rss_day_peak_bytes: Floats

    week_oom_kills: Floats
    week_evictions: Floats
    oom_limit_bytes: Floats
    unsized_oom_age_seconds: Floats
