"""The chain from a pod up to its workload."""

from collections.abc import MutableMapping
from typing import NamedTuple

#: For each kind that only stands between pods and a workload, the workloads that it can serve.
PARENT_KINDS = {
    "ReplicaSet": ("Deployment", "Rollout"),
    "ReplicationController": ("DeploymentConfig",),
    "Job": ("CronJob",),
}


class Ref(NamedTuple):
    namespace: str
    kind: str
    name: str


class Owners:
    """Links objects to the workload that their usage counts toward."""

    def __init__(self) -> None:
        self.links: MutableMapping[Ref, Ref] = {}

    def add(self, child: Ref, owner_kind: str = "", owner_name: str = "") -> None:
        """An object with no owner, or with one that is no workload, stands for itself."""
        serves = bool(owner_kind) and (child.kind == "Pod" or owner_kind in PARENT_KINDS.get(child.kind, ()))
        if serves:
            self.links[child] = Ref(child.namespace, owner_kind, owner_name)
        else:
            self.links.setdefault(child, child)

    def pool(self, job: Ref, pool_name: str) -> None:
        if self.links.get(job, job) == job:
            self.links[job] = Ref(job.namespace, "Job", pool_name)

    def workload_of(self, child: Ref) -> Ref | None:
        """None where a link of the chain is unknown."""
        owner = self.links.get(child)
        if child.kind == "Pod" and owner and owner.kind in PARENT_KINDS:
            return self.links.get(owner)
        return owner
