"""What PodDisruptionBudgets ask of a replica count, and of a rollout."""

import math
from collections import Counter, defaultdict

from autopilot.clients.kubernetes import Object
from autopilot.cluster import selectors
from autopilot.cluster.snapshot import Snapshot
from autopilot.cluster.workloads import Workload


class Budgets:
    def __init__(self, snapshot: Snapshot) -> None:
        self._drawn: Counter[str] = Counter()
        self._budgets: defaultdict[str, list[Object]] = defaultdict(list)
        for budget in snapshot.objects["PodDisruptionBudget"]:
            self._budgets[budget["metadata"]["namespace"]].append(budget)

    def floor(self, workload: Workload) -> int:
        """The fewest replicas at which one pod may still be evicted."""
        covering = self._covering(workload)
        return max((_fewest(str(b["spec"].get("minAvailable", 0))) for b in covering), default=1)

    def draw(self, workload: Workload) -> str:
        """Counts a rollout against its budgets, or else names the one that has no room for it.

        Kubernetes asks budgets about evictions alone, so a rollout would go ahead regardless.
        """
        covering = self._covering(workload) if workload.rolls_by_itself and workload.replicas else []
        for budget in covering:
            status = budget.get("status") or {}
            is_whole = status.get("currentHealthy", 0) >= status.get("expectedPods", 0)
            is_spent = status.get("disruptionsAllowed", 0) <= self._drawn[budget["metadata"]["uid"]]
            if is_spent and (workload.stops_pods_first or not is_whole):
                return budget["metadata"]["name"]
        if workload.stops_pods_first:
            self._drawn.update(budget["metadata"]["uid"] for budget in covering)
        return ""

    def _covering(self, workload: Workload) -> list[Object]:
        labels = (workload.target["spec"]["template"].get("metadata") or {}).get("labels") or {}
        in_namespace = self._budgets[workload.ref.namespace]
        return [b for b in in_namespace if selectors.selects((b.get("spec") or {}).get("selector"), labels)]


def _fewest(min_available: str) -> int:
    if not min_available.endswith("%"):
        return int(min_available) + 1
    # No count lets a pod go at 100%.
    spare_percent = 100 - int(min_available[:-1])
    return math.ceil(100 / spare_percent) if spare_percent > 0 else 1
