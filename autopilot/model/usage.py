"""What containers used, as arrays of samples."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from autopilot.model.columns import Floats, Integers

#: The measured fields of a sample, which are also columns of the `usage` table.
SIGNALS = [
    "cpu_cores",
    "cpu_burst_cores",
    "memory_bytes",
    "memory_rss_bytes",
    "throttled_share",
    "oom_kills",
    "oom_limit_bytes",
    "evictions",
]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A sample for each pod, container and 5-minute window, in any order. NaN means not measured."""

    n_containers: int
    #: The first window after the history: the present.
    end_window: int

    #: The row of the inventory that the sample belongs to.
    container: Integers
    #: Tells the replicas of a container apart.
    pod: Integers
    window: Integers
    cpu_cores: Floats
    #: The highest rate between two scrapes, which shows a start-up that the window's mean hides.
    cpu_burst_cores: Floats
    #: The peak of the working set.
    memory_bytes: Floats
    memory_rss_bytes: Floats
    #: The share of CPU periods that were throttled.
    throttled_share: Floats
    oom_kills: Floats
    #: The memory limit in force, where the window has a kill.
    oom_limit_bytes: Floats
    evictions: Floats

    @classmethod
    def from_table(cls, rows: pa.Table, n_containers: int, end_window: int) -> Self:
        """Its columns are the fields of a sample. A signal that is never measured takes no memory."""
        unmeasured = np.broadcast_to(np.float32("nan"), len(rows))
        arrays: dict[str, Any] = {
            name: unmeasured if name in SIGNALS and column.null_count == len(rows) else column.to_numpy()
            for name, column in zip(rows.column_names, rows.columns, strict=True)
        }
        return cls(n_containers=n_containers, end_window=end_window, **arrays)

    @property
    def age_windows(self) -> Integers:
        """0 for the latest window."""
        return self.end_window - 1 - self.window

    def last(self, n_windows: int) -> Self:
        return self.take(np.flatnonzero(self.window >= self.end_window - n_windows))

    def take(self, samples: Integers) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: value[samples] for name, value in values.items() if np.ndim(value)})
