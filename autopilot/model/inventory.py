"""What is known about each container, apart from its usage and its sizes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from autopilot.model.columns import Amounts, Columns, FlagPairs, Flags, FloatPairs, Floats, Integers, Texts

WORKLOAD_KEY = ["cluster", "namespace", "kind", "workload"]
CONTAINER_KEY = [*WORKLOAD_KEY, "container"]
OPTED_IN_MODES = ("approve", "auto")


class ContainerKey(NamedTuple):
    cluster: str
    namespace: str
    kind: str
    workload: str
    container: str


@dataclass(frozen=True, kw_only=True)
class Inventory(Columns):
    """A row for each container, with the rows of a workload side by side.

    sql/tables.sql describes the fields. An unknown number is NaN, and an absent text is empty.
    """

    cluster: Texts
    namespace: Texts
    kind: Texts
    workload: Texts
    container: Texts

    mode: Texts
    job_class: Texts
    oom_tolerance: Texts
    owner_min: Amounts
    owner_max: Amounts
    limit_required: FlagPairs
    horizontal: Texts
    owner_min_replicas: Floats
    owner_max_replicas: Floats
    failover_headroom: Floats
    has_target_size: Flags
    team: Texts
    delivery: Texts
    pace: Texts
    policy_error: Texts

    replicas: Integers
    max_replicas: Integers
    surge_pods: Integers
    qos: Texts
    has_memory_peaks: Flags
    has_total_load: Flags
    injected: Flags
    heap_setting: Texts
    has_pod_resources: Flags
    rollout_note: Texts
    resize_fixed: Texts
    reverter: Texts
    owner: Texts
    vpa: Texts
    hpa: Texts
    scaled_by_hpa: FlagPairs
    hpa_target: FloatPairs
    hpa_fixed: Texts
    scaler: Texts

    range_min: Amounts
    range_max: Amounts
    range_ratio: FloatPairs
    pod_range_min: Amounts
    pod_range_max: Amounts
    pod_range_ratio: FloatPairs
    node: Amounts
    quota: Texts
    quota_request_room: Amounts
    quota_limit_room: Amounts
    quota_pod_room: Floats

    live_oom_age_seconds: Floats
    live_oom_limit_bytes: Floats
    live_eviction_age_seconds: Floats
    live_crowded_bytes: Floats
    change_age_seconds: Floats
    rolled_back: Flags
    reverted: Flags
    hourly_undone_age_seconds: Floats
    failed_request: Amounts
    failed_limit: Amounts

    def __len__(self) -> int:
        return len(self.container)

    @cached_property
    def keys(self) -> pd.DataFrame:
        return pd.DataFrame({column: getattr(self, column) for column in CONTAINER_KEY})

    @cached_property
    def is_batch(self) -> Flags:
        return self.job_class == "batch"

    @cached_property
    def opted_in(self) -> Flags:
        return (self.mode == "approve") | (self.mode == "auto")

    @cached_property
    def partly_opted_in(self) -> Flags:
        """Replicas belong to the whole workload, so one container's consent is not enough to move them."""
        return (self.pod_total(self.opted_in) > 0) & (self.pod_total(~self.opted_in & ~self.injected) > 0)

    @cached_property
    def starts_workload(self) -> Flags:
        """Marks the first container of each workload."""
        key = np.column_stack([self.cluster, self.namespace, self.kind, self.workload])
        return np.r_[True, (key[1:] != key[:-1]).any(axis=1)]

    @cached_property
    def workload_index(self) -> Integers:
        return np.cumsum(self.starts_workload) - 1

    @cached_property
    def workload_rows(self) -> list[slice]:
        starts = np.flatnonzero(self.starts_workload).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(self)])]

    def pod_total(self, values: Floats | Flags) -> Floats:
        """Gives each container the sum of `values` over its workload's containers."""
        totals = np.add.reduceat(values.astype(float), np.flatnonzero(self.starts_workload))
        return totals[self.workload_index]
