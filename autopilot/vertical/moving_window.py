"""The paper's moving-window recommenders (section 3.2.2)."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from autopilot.forecast import grouping, histograms
from autopilot.model.columns import Amounts, Flags, Floats, Integers
from autopilot.model.evidence import Advice
from autopilot.model.inventory import Inventory
from autopilot.model.units import CPU, MEMORY, WINDOWS_PER_HOUR, WINDOWS_PER_WEEK
from autopilot.model.usage import Usage
from autopilot.vertical import statistics

#: Recorded with each recommendation. Change it whenever the same usage would give other advice.
METHOD = "moving-window/1"


class MovingWindow:
    """Recommends requests from a statistic of recent usage, in which old windows fade.

    Parameters
    ----------
    cpu_half_life_hours : float, default=12
    memory_half_life_hours : float, default=48
        The age at which a window counts half. Infinity weighs all windows alike.
    hold_windows : int, default=12
        The answer is the highest recommendation of this many latest windows.

    Attributes
    ----------
    statistics_ : tuple of two Statistics
        The statistic behind each container's CPU and memory.
    request_ : ndarray of shape (n_containers, 2)
        Cores and bytes, margin included. NaN where a resource has no samples.
    """

    def __init__(
        self,
        *,
        cpu_half_life_hours: float = 12,
        memory_half_life_hours: float = 48,
        hold_windows: int = WINDOWS_PER_HOUR,
    ) -> None:
        self.cpu_half_life_hours = cpu_half_life_hours
        self.memory_half_life_hours = memory_half_life_hours
        self.hold_windows = hold_windows

    def fit(self, usage: Usage, inventory: Inventory) -> Self:
        self.statistics_ = statistics.choose(inventory)
        # A DaemonSet's pods differ with their nodes, so pooling them would starve the busiest.
        cpu = self._highest_of_late(usage, CPU, hungriest_only=inventory.kind == "DaemonSet")
        memory = self._highest_of_late(usage, MEMORY, hungriest_only=np.full(len(inventory), True))
        self.request_ = statistics.with_margin(np.column_stack([cpu, memory]))
        return self

    def predict(self) -> Amounts:
        return self.request_

    def _highest_of_late(self, usage: Usage, resource: int, hungriest_only: Flags) -> Floats:
        buckets, chosen = histograms.BUCKETS[resource], self.statistics_[resource]
        percent = chosen.percent
        averaged = np.isnan(percent)
        container, age, values = _samples(usage, resource, hungriest_only)

        half_life_hours = (self.cpu_half_life_hours, self.memory_half_life_hours)[resource]
        weight = histograms.decay(age, half_life_hours * WINDOWS_PER_HOUR)
        if averaged.any():
            # Equation 2 weighs windows alike, however many replicas each one had.
            cell = container.astype(np.int64) * (age.max(initial=0) + 1) + age
            weight /= np.where(averaged[container], np.bincount(cell)[cell], 1)

        highest = np.full(usage.n_containers, np.nan)
        for histogram in self._histograms(container, age, buckets.index(values), weight, usage.n_containers):
            level = np.where(
                averaged, buckets.mean(histogram), buckets.percentile_of_load(histogram, percent)
            )
            highest = np.fmax(highest, level)
        return np.fmax(highest, chosen.peak_share * buckets.peak(histogram))

    def _histograms(
        self, container: Integers, age: Integers, bucket: Integers, weight: Floats, n_containers: int
    ) -> Iterator[Floats]:
        """The histogram as it stood at each window of the hold, oldest first.

        Ageing scales a whole histogram, which moves no statistic, so today's weights serve for all of them.
        """
        held = age < self.hold_windows
        histogram = histograms.count(container, bucket, np.where(held, 0, weight), n_containers)
        container, age, bucket, weight = container[held], age[held], bucket[held], weight[held]
        for step in reversed(range(self.hold_windows)):
            arrived = age == step
            np.add.at(histogram, (container[arrived], bucket[arrived]), weight[arrived])
            yield histogram


def _samples(usage: Usage, resource: int, hungriest_only: Flags) -> tuple[Integers, Integers, Floats]:
    """Container, age and value of the samples that count: every replica's, or each window's highest."""
    values = (usage.cpu_cores, usage.memory_bytes)[resource]
    pooled = ~hungriest_only[usage.container] & ~np.isnan(values)
    samples = [(usage.container[pooled], usage.age_windows[pooled], values[pooled])]
    if hungriest_only.any():
        grid = grouping.hungriest_replica(usage, values)
        container, age = np.nonzero(hungriest_only[:, None] & ~np.isnan(grid))
        samples.append((container, age, grid[container, age]))
    containers, ages, amounts = zip(*samples, strict=True)
    return np.concatenate(containers), np.concatenate(ages), np.concatenate(amounts)


def advise(usage: Usage, inventory: Inventory) -> Advice:
    model = MovingWindow().fit(usage, inventory)
    weekly = MovingWindow(cpu_half_life_hours=np.inf, memory_half_life_hours=np.inf, hold_windows=1)
    return Advice(
        advice=model.predict(),
        weekly=weekly.fit(usage.last(WINDOWS_PER_WEEK), inventory).predict(),
        cpu_statistic=model.statistics_[CPU].names,
        memory_statistic=model.statistics_[MEMORY].names,
    )
