"""Each workload's total load and pods, window by window. Unlike for sizes, replicas are added up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from autopilot.forecast.history import History
from autopilot.forecast.series import Series
from autopilot.model.columns import Amounts, Flags, Floats
from autopilot.model.units import CPU, MEMORY


@dataclass(frozen=True)
class Loads:
    #: With shape (containers, windows): the pods that ran it, and their CPU and memory. NaN with no sample.
    n_pods: Floats
    totals: tuple[Floats, Floats]
    clock: Series

    @classmethod
    def of(cls, history: History) -> Self:
        def where_known(grid: Floats) -> Floats:
            is_known = history.inventory.has_total_load
            return grid if is_known.all() else np.where(is_known[:, None], grid, np.nan)

        cpu, memory = history.replicas
        totals = where_known(cpu.total), where_known(memory.total)
        return cls(where_known(cpu.count_measured), totals, history.demand[CPU])

    def of_workloads(self, starts_workload: Flags, counted: Flags, resource: int) -> Floats:
        """The sum over each workload's counted containers."""
        starts, own = (
            np.flatnonzero(starts_workload),
            np.where(counted[:, None], self.totals[resource], np.nan),
        )
        if starts_workload.all():
            return own
        seen = np.logical_or.reduceat(~np.isnan(own), starts)
        return np.where(seen, np.add.reduceat(np.nan_to_num(own), starts), np.nan)

    def pod_now(self, rows: slice) -> Amounts:
        """What each of these containers last used in an average pod, within 3 windows."""
        n_pods = self.n_pods[rows, -3:]
        known = np.flatnonzero(~np.isnan(n_pods).all(axis=0))
        if not len(known):
            return np.full((len(n_pods), 2), np.nan)
        return np.column_stack([(self.totals[r][rows, -3:] / n_pods)[:, known[-1]] for r in (CPU, MEMORY)])
