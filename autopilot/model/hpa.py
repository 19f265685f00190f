"""A HorizontalPodAutoscaler's settings, whichever version of the API they came in."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Metric:
    #: Resource, ContainerResource, Pods, Object or External.
    source: str
    name: str
    target_type: Literal["Utilization", "AverageValue", "Value"]
    #: A percentage of the request, or an amount in the metric's own unit.
    target: float
    container: str = ""

    @property
    def is_of_resource(self) -> bool:
        return self.source in ("Resource", "ContainerResource")

    def counts(self, container: str) -> bool:
        return self.container in ("", container)


class RatePolicy(NamedTuple):
    is_percent: bool
    value: int
    period_seconds: int


@dataclass(frozen=True)
class Rules:
    """For one direction of `behavior`. None is the controller's own default."""

    policies: tuple[RatePolicy, ...]
    select: Literal["Max", "Min", "Disabled"] = "Max"
    window_seconds: int | None = None
    tolerance: float | None = None


DEFAULT_UP = Rules((RatePolicy(True, 100, 15), RatePolicy(False, 4, 15)), window_seconds=0)
DEFAULT_DOWN = Rules((RatePolicy(True, 100, 15),))
DEFAULT_METRIC = Metric("Resource", "cpu", "Utilization", 80)


@dataclass(frozen=True, kw_only=True)
class Hpa:
    name: str = ""
    namespace: str = ""
    target_kind: str = ""
    target_name: str = ""
    min_replicas: int = 1
    max_replicas: int
    metrics: tuple[Metric, ...] = (DEFAULT_METRIC,)
    #: Up, then down. Even an empty `behavior` takes the controller down another path than none.
    behavior: tuple[Rules, Rules] | None = None

    def metrics_of(self, resource: str) -> list[Metric]:
        return [metric for metric in self.metrics if metric.is_of_resource and metric.name == resource]
