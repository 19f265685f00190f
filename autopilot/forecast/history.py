"""What a recommender is given: how much each container needed, window by window."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from autopilot.forecast import grouping
from autopilot.forecast.histograms import BUCKETS
from autopilot.forecast.series import Series, peak_by_step
from autopilot.model.columns import Flags, Floats
from autopilot.model.inventory import Inventory
from autopilot.model.units import CPU, MEMORY, WINDOWS_PER_HOUR
from autopilot.model.usage import Usage

#: A container that was killed at its limit needed at least this many times that limit. VPA assumes the same.
KILLED_NEED_FACTOR = 1.2


@dataclass(frozen=True)
class History:
    """Whole hours that end at the present. Each pair holds CPU, then memory."""

    inventory: Inventory
    #: Usage, raised where throttling or a kill cut it off. CPU pools the replicas, and memory follows the
    #: hungriest.
    demand: tuple[Series, Series]
    #: The hungriest replica as it was measured, with shape (containers, windows).
    measured: tuple[Floats, Floats]

    @classmethod
    def of(cls, usage: Usage, inventory: Inventory, horizon_days: int) -> Self:
        span_windows = usage.end_window - int(usage.window.min(initial=usage.end_window - 1))
        n_windows = -(-span_windows // WINDOWS_PER_HOUR) * WINDOWS_PER_HOUR
        first_window, shape = usage.end_window - n_windows, (usage.n_containers, n_windows)
        cell = (usage.container * n_windows + (usage.window - first_window)).astype(np.int32)

        def hungriest(values: Floats) -> Floats:
            return grouping.maximum(cell, values, shape[0] * shape[1]).astype(np.float32).reshape(shape)

        def series(resource: int, values: Floats, pooled: Flags) -> Series:
            every = pooled[usage.container] & ~np.isnan(values)
            cells, samples = [cell[every]], [values[every]]
            if not pooled.all():
                highest = hungriest(np.where(every, np.nan, values)).ravel()
                cells.append(np.flatnonzero(~np.isnan(highest)).astype(np.int32))
                samples.append(highest[cells[-1]])
            return Series.from_samples(
                np.concatenate(cells),
                np.concatenate(samples, dtype=np.float32),
                shape,
                first_window=first_window,
                horizon_hours=24 * horizon_days,
                buckets=BUCKETS[resource],
            )

        # A DaemonSet's pods differ with their nodes, so pooling them would starve the busiest.
        cpu = series(CPU, _cpu_demand(usage), pooled=inventory.kind != "DaemonSet")
        memory = series(MEMORY, _memory_demand(usage), pooled=np.full(shape[0], False))
        return cls(inventory, (cpu, memory), (hungriest(usage.cpu_cores), hungriest(usage.memory_bytes)))

    @property
    def n_hours(self) -> int:
        return self.demand[CPU].n_hours

    @cached_property
    def measured_peaks(self) -> list[Floats]:
        """By step: the highest of `measured` in the hour before it."""
        return [peak_by_step(grid).astype(float) for grid in self.measured]

    def until(self, step: int) -> Self:
        """The history as it stood after this many hours."""
        return replace(
            self,
            demand=(self.demand[CPU].until(step), self.demand[MEMORY].until(step)),
            measured=(
                self.measured[CPU][:, : step * WINDOWS_PER_HOUR],
                self.measured[MEMORY][:, : step * WINDOWS_PER_HOUR],
            ),
        )


def _cpu_demand(usage: Usage) -> Floats:
    """Nothing tells how much work a throttled period held back. This assumes as much as a mean period did."""
    return usage.cpu_cores * (1 + np.fmax(usage.throttled_share, 0))


def _memory_demand(usage: Usage) -> Floats:
    killed = np.flatnonzero(usage.oom_kills > 0)
    demand = usage.memory_bytes.astype(np.float32)
    demand[killed] = KILLED_NEED_FACTOR * np.fmax(demand[killed], usage.oom_limit_bytes[killed])
    return demand
