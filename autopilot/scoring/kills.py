"""Who would have been killed: by its own limit, or by eviction from a node that has no room to spare."""

from functools import cached_property

import numpy as np

from autopilot.forecast.compiled import compiled
from autopilot.model.columns import Flags, Floats, Integers
from autopilot.model.units import WINDOWS_PER_HOUR
from autopilot.scoring.trace import Trace

CONTAINERS_PER_NODE = 16
N_DEALS = 10


class Nodes:
    """Each day the containers are dealt at random onto nodes exactly as large as the requests on them.

    When a node's usage passes its size, the container furthest above its request goes. This is what keeps a
    low request honest.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def kills(self, request: Floats, limit: Floats) -> tuple[Flags, Floats]:
        """By day: whether the limit killed it, and in what share of the deals anything did."""
        request, limit = (
            np.repeat(s, WINDOWS_PER_HOUR, axis=1) for s in (request, np.maximum(limit, request))
        )
        usage = self._trace.memory_by_day
        at_limit = np.asarray((usage > limit).any(axis=1))
        excess = np.minimum(usage, limit, out=limit)
        excess -= request
        return at_limit, np.maximum(at_limit, _evicted(excess, *self._deals).mean(axis=0))

    @cached_property
    def _deals(self) -> tuple[Integers, Integers]:
        """Each deal's container-days in the order of their nodes, and where each node starts."""
        day = np.nonzero(self._trace.scored)[1]
        days = [np.flatnonzero(day == number) for number in np.unique(day)]
        rng = np.random.default_rng(0)
        seats = np.array([np.concatenate([rng.permutation(rows) for rows in days]) for _ in range(N_DEALS)])
        nodes = [
            node for rows in days for node in np.array_split(rows, max(len(rows) // CONTAINERS_PER_NODE, 1))
        ]
        return seats, np.cumsum([0, *map(len, nodes)])


@compiled
def _evicted(excess: Floats, seats: Integers, node_starts: Integers) -> Flags:
    evicted = np.zeros(seats.shape, np.bool_)
    overflow = np.zeros(excess.shape[1])
    for deal in range(len(seats)):
        for node in range(len(node_starts) - 1):
            rows = seats[deal, node_starts[node] : node_starts[node + 1]]
            overflow[:] = 0
            for row in rows:
                for window in range(len(overflow)):
                    overflow[window] += 0.0 if np.isnan(excess[row, window]) else excess[row, window]
            for full in np.flatnonzero(overflow > 0):
                victim, furthest = 0, 0.0
                for row in rows:
                    if excess[row, full] > furthest:
                        victim, furthest = row, excess[row, full]
                evicted[deal, victim] = True
    return evicted
