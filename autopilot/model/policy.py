"""What owners ask for, from the config file's rules and from annotations."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    Field,
    ValidationError,
    model_validator,
)

from autopilot.model.inventory import ContainerKey
from autopilot.model.settings import Bytes, Cores, Settings, Word, describe_errors

ANNOTATION_PREFIX = "autopilot/"
BATCH_KINDS = ("Job", "CronJob")
MAX_REPLICAS = 100_000
# These run with Autopilot's own access, which whoever can annotate a workload must not borrow.
_CONFIG_ONLY = ("target_size_promql", "target_size_sql", "health_promql")

Mode = Literal["off", "recommend", "approve", "auto"]
MODES: tuple[Mode, ...] = get_args(Mode)


class Policy(Settings):
    """How to size a container."""

    mode: Annotated[Mode, Word] = "recommend"
    """`off`: no advice. `recommend`: advice only. `approve`: patched once a person agrees. `auto`: patched by
    the DAG without asking."""
    job_class: Annotated[Literal["batch", "serving", "latency-sensitive"], Word] | None = None
    """How much CPU shortage it can bear. By default `batch` for Jobs and CronJobs, else `serving`. See
    [recommenders](recommenders.md)."""
    oom_tolerance: Annotated[Literal["minimal", "low", "intermediate"], Word] = "low"
    """How much risk of an OOM kill it can bear. `minimal` sets the memory request to the limit."""
    min_cpu: Cores | None = None
    """The lowest CPU request or limit."""
    max_cpu: Cores | None = None
    """The highest CPU request or limit."""
    min_memory: Bytes | None = None
    """The lowest memory request or limit."""
    max_memory: Bytes | None = None
    """The highest memory request or limit."""
    require_cpu_limit: bool = False
    """Add a CPU limit where there is none."""
    require_memory_limit: bool = False
    """Add a memory limit where there is none."""
    horizontal: Annotated[Literal["off", "bounds", "count", "cpu-hpa", "memory-hpa"], Word] = "bounds"
    """What is done about [replicas](replicas.md): nothing, an HPA's bounds, a count, or a new HPA on CPU or
    memory."""
    min_replicas: int | None = Field(default=None, ge=1, le=MAX_REPLICAS)
    """The lowest minimum or count. By default, the value that the owner last set."""
    max_replicas: int | None = Field(default=None, ge=1, le=MAX_REPLICAS)
    """The highest maximum or count."""
    failover_headroom: float = Field(default=0, ge=0, le=10)
    """Extra load for the replicas to be ready for: 0.5 is half as much again."""
    target_size_promql: str = ""
    """A query that gives the owner's own replica count. No annotation can set it."""
    target_size_sql: str = ""
    """As `target_size_promql`, in SQL. No annotation can set it."""
    team: str = Field(default="", coerce_numbers_to_str=True)
    """The team that [approves](delivery.md#approval) its changes. Here the config overrides an annotation."""
    delivery: Annotated[Literal["rollout", "in-place", "git"], Word] = "rollout"
    """What is [written](delivery.md): the pod template, the running pods, or files in Git."""
    pace: Annotated[Literal["steady", "hourly"], Word] = "steady"
    """`hourly` also has running pods' requests [follow the forecast](delivery.md#the-hourly-pace). It needs
    mode `auto` and Kubernetes 1.33."""
    gitops_ignores_sizes: bool = False
    """Says that Argo CD or Flux has the [ignore rules](gitops.md#ignore-rules), and so will not undo a
    patch."""
    health_promql: str = ""
    """The owner's check. [The watch](watch.md) rolls a change back if this is above `health_max`. No
    annotation can set it."""
    health_max: float = 0
    """The highest healthy value of `health_promql`."""

    @model_validator(mode="after")
    def _minimums_fit(self) -> "Policy":
        for name, low, high in (
            ("cpu", self.min_cpu, self.max_cpu),
            ("memory", self.min_memory, self.max_memory),
            ("replicas", self.min_replicas, self.max_replicas),
        ):
            if high == 0:
                raise ValueError(f"max_{name} is 0; leave it out for no maximum")
            if low is not None and high is not None and low > high:
                raise ValueError(f"min_{name} is above max_{name}; lower one or raise the other")
        return self

    @model_validator(mode="after")
    def _choices_agree(self) -> "Policy":
        if self.target_size_promql and self.target_size_sql:
            raise ValueError("give target_size_promql or target_size_sql, not both")
        if self.horizontal.endswith("-hpa") and self.delivery != "rollout":
            raise ValueError(f"horizontal: {self.horizontal} needs delivery: rollout")
        if self.pace == "hourly" and self.delivery == "in-place":
            raise ValueError(
                "pace: hourly keeps the steady size in the template; use delivery: rollout or git"
            )
        return self

    def overrides(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set if name in Policy.model_fields}


class Match(Settings):
    """Shell-style patterns, all of which must match."""

    cluster: str = "*"
    """A pattern for the cluster's name."""
    namespace: str = "*"
    """A pattern for the namespace, such as `shop-*`."""
    kind: str = "*"
    """A pattern for the workload's kind."""
    workload: str = "*"
    """A pattern for the workload's name."""
    container: str = "*"
    """A pattern for the container's name."""

    def covers(self, key: ContainerKey) -> bool:
        return all(
            fnmatchcase(getattr(key, name).lower(), getattr(self, name).lower())
            for name in self.model_fields_set
        )


class Rule(Policy):
    match: Match
    """The containers that the rule is for: shell-style patterns, all of which must match."""


class Policies(Settings):
    """The part of the config file that sets policy."""

    max_mode: Annotated[Mode, Word] = "approve"
    """The highest mode that an annotation may ask for."""
    defaults: Policy = Policy()
    """The [policy](configuration.md#policy) of every container."""
    rules: tuple[Rule, ...] = ()
    """Policy for the containers that match. A later rule overrides an earlier one."""

    def configured(self, key: ContainerKey) -> dict[str, Any]:
        """What this file alone sets for the container."""
        return self.defaults.overrides() | self._by_rule(key)

    def _by_rule(self, key: ContainerKey) -> dict[str, Any]:
        return {
            name: v for rule in self.rules if rule.match.covers(key) for name, v in rule.overrides().items()
        }

    def policy_columns(self, key: ContainerKey, *annotations: Mapping[str, str]) -> dict[str, Any]:
        """The container's policy as inventory columns. Later rules and later annotations win."""
        by_rule = self._by_rule(key)
        configured = self.defaults.overrides() | by_rule
        asked = _from_annotations(annotations, key.container)
        policy, error = _validated(*(configured | asked).items())

        if misplaced := [name for name in _CONFIG_ONLY if name in asked]:
            policy, error = Policy(), f"{misplaced[0]} can only be set in the config file"

        mode = policy.mode
        if by_rule.get("mode") == "off":
            mode = "off"
        elif "mode" in asked:
            ceiling = max(self.max_mode, configured.get("mode", "off"), key=MODES.index)
            mode = min(mode, ceiling, key=MODES.index)
        return {
            "mode": mode,
            "job_class": policy.job_class or ("batch" if key.kind in BATCH_KINDS else "serving"),
            "oom_tolerance": policy.oom_tolerance,
            "cpu_owner_min_cores": policy.min_cpu,
            "cpu_owner_max_cores": policy.max_cpu,
            "memory_owner_min_bytes": policy.min_memory,
            "memory_owner_max_bytes": policy.max_memory,
            "cpu_limit_required": policy.require_cpu_limit,
            "memory_limit_required": policy.require_memory_limit,
            "horizontal": policy.horizontal,
            "owner_min_replicas": policy.min_replicas,
            "owner_max_replicas": policy.max_replicas,
            "failover_headroom": policy.failover_headroom,
            "has_target_size": bool(policy.target_size_promql or policy.target_size_sql),
            # The config's word is final, since the team decides who may approve.
            "team": configured.get("team") or policy.team,
            "delivery": policy.delivery,
            "pace": policy.pace,
            "gitops_ignores_sizes": policy.gitops_ignores_sizes,
            "health_max": policy.health_max,
            "policy_error": error,
        }


# A fleet has many containers, and few distinct policies.
@lru_cache(maxsize=1024)
def _validated(*settings: tuple[str, Any]) -> tuple[Policy, str]:
    try:
        return Policy.model_validate(dict(settings)), ""
    except ValidationError as invalid:
        return Policy(), describe_errors(invalid)


def stray_annotation(annotations: Mapping[str, str], containers: Iterable[str]) -> str:
    """Says so if a workload's annotation names none of its containers, since a typo would drop a bound."""
    for name in annotations:
        if name.startswith(ANNOTATION_PREFIX) and name.partition(".")[2] not in ("", *containers):
            return f"{name} names none of its containers"
    return ""


def _from_annotations(layers: Iterable[Mapping[str, str]], container: str) -> dict[str, str]:
    """`autopilot/max-cpu` sets max_cpu for all containers, and `autopilot/max-cpu.app` for `app` alone."""
    asked = {}
    for annotations in layers:
        # Sorting puts a setting for all containers ahead of the same setting for one.
        for name in sorted(name for name in annotations if name.startswith(ANNOTATION_PREFIX)):
            setting, _, only_for = name.removeprefix(ANNOTATION_PREFIX).partition(".")
            if only_for in ("", container):
                asked[setting.replace("-", "_")] = annotations[name]
    return asked
