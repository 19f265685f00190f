"""Addresses of pages. They are relative, so the pages work under any mount, and in one file."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode


class WorkloadKey(NamedTuple):
    cluster: str
    namespace: str
    kind: str
    workload: str

    @classmethod
    def of(cls, row: Any) -> Self:
        return cls(row.cluster, row.namespace, row.kind, row.workload)

    @property
    def query(self) -> str:
        return urlencode(dict(zip(("cluster", "namespace", "kind", "name"), self, strict=True)))


@dataclass(frozen=True)
class Links:
    """Of served pages."""

    is_file = False

    def to(self, route: str) -> str:
        return route or "./"

    def workload(self, row: Any) -> str | None:
        return self.to(f"workload?{WorkloadKey.of(row).query}")

    def plan(self, plan_id: str) -> str | None:
        return f"plan?{urlencode({'id': plan_id})}"


@dataclass(frozen=True)
class FileLinks(Links):
    """A page that the file leaves out has no address."""

    plan_id: str
    workloads: frozenset[WorkloadKey]

    is_file = True

    def to(self, route: str) -> str:
        return f"#{route}"

    def workload(self, row: Any) -> str | None:
        return super().workload(row) if WorkloadKey.of(row) in self.workloads else None

    def plan(self, plan_id: str) -> str | None:
        return "#plan" if plan_id == self.plan_id else None
