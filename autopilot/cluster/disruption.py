"""What PodDisruptionBudgets ask of a replica count."""

import math
from collections import defaultdict

from autopilot.clients.kubernetes import Object
from autopilot.cluster.snapshot import Snapshot
from autopilot.cluster.workloads import Workload


class Budgets:
    def __init__(self, snapshot: Snapshot) -> None:
        self._specs: defaultdict[str, list[Object]] = defaultdict(list)
        for budget in snapshot.objects["PodDisruptionBudget"]:
            self._specs[budget["metadata"]["namespace"]].append(budget.get("spec") or {})

    def floor(self, workload: Workload) -> int:
        """The fewest replicas at which one pod may still be evicted."""
        labels = (workload.target["spec"]["template"].get("metadata") or {}).get("labels") or {}
        covering = (
            spec for spec in self._specs[workload.ref.namespace] if _selects(spec.get("selector"), labels)
        )
        return max((_fewest(str(spec.get("minAvailable", 0))) for spec in covering), default=1)


def _fewest(min_available: str) -> int:
    if not min_available.endswith("%"):
        return int(min_available) + 1
    # No count lets a pod go at 100%.
    spare_percent = 100 - int(min_available[:-1])
    return math.ceil(100 / spare_percent) if spare_percent > 0 else 1


def _selects(selector: Object | None, labels: dict[str, str]) -> bool:
    def holds(term: Object) -> bool:
        is_listed, exists = labels.get(term["key"]) in (term.get("values") or []), term["key"] in labels
        return {"In": is_listed, "NotIn": not is_listed, "Exists": exists}.get(term["operator"], not exists)

    if selector is None:
        return False
    wanted = (selector.get("matchLabels") or {}).items()
    return wanted <= labels.items() and all(map(holds, selector.get("matchExpressions") or []))
