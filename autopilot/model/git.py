"""Where changes are written in Git."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from autopilot.model.locations import Location
from autopilot.model.policy import Match
from autopilot.model.settings import Settings

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_STEP = re.compile(r'"([^"]+)"|\[(\d+)\]|\[([^=\[\]]+)=([^\[\]]+)\]|([^."\[\]]+)')
_STEPS = re.compile(rf"(?:{_STEP.pattern})(?:(?:\.|(?=\[))(?:{_STEP.pattern}))*")


class Item(NamedTuple):
    """The item of a list in which this key has this value."""

    key: str
    value: str


Step = str | int | Item
#: The way from the top of a YAML document to one value.
Steps = tuple[Step, ...]


def steps_of(path: str) -> Steps:
    """Reads a path such as `web.sidecars[name=proxy].resources`, `jobs[0]` or `"a.b".resources`."""
    if not _STEPS.fullmatch(path):
        raise ValueError("is not a path; write it like web.resources or sidecars[name=proxy].resources")
    return tuple(
        int(index) if index else Item(key, value) if key else quoted or plain
        for quoted, index, key, value, plain in _STEP.findall(path)
    )


def _with_placeholders(*known: str) -> AfterValidator:
    def check(template: object) -> object:
        for name in PLACEHOLDER.findall(str(template)):
            if name not in known:
                raise ValueError(f"{{{name}}} is unknown; use {', '.join(f'{{{k}}}' for k in known)}")
        return template

    return AfterValidator(check)


def _inside(path: str) -> str:
    if path.startswith("/") or {"..", ".git"} & set(path.lower().split("/")) or not path.isprintable():
        raise ValueError("must be a relative path within the repository or folder")
    return path


_NAMES = ("cluster", "namespace", "kind", "workload", "team")
FilePath = Annotated[str, AfterValidator(_inside), _with_placeholders(*_NAMES)]
_READABLE = AfterValidator(lambda path: steps_of(path) and path)
WorkloadPath = Annotated[str, _READABLE, _with_placeholders(*_NAMES)]
ContainerPath = Annotated[str, _READABLE, _with_placeholders(*_NAMES, "container")]
#: It cannot start with a dash, so Git cannot take it for an option.
RefName = Annotated[str, Field(pattern=r"^[\w{][\w./{}-]*$")]


class GitTarget(Settings):
    """Where some workloads' sizes are kept: in a kustomization, or at paths in a file of Helm values."""

    match: Match = Match()
    """The containers that it is for, as in a rule. An entry that matches on `container` is for resources
    alone."""
    kustomization: FilePath | None = None
    """The folder of a kustomization."""
    native_sidecars: tuple[str, ...] = ()
    """Containers that stand in `initContainers`. Needed only where no local file holds the manifest."""
    values: FilePath | None = None
    """Instead of `kustomization`: an existing file of Helm values."""
    resources: ContainerPath | None = None
    """The path to a container's resources in `values`, such as `sidecars[name={container}].resources`."""
    replicas: WorkloadPath | None = None
    """The path to the replica count in `values`."""
    min_replicas: WorkloadPath | None = None
    """The path to the HPA's minimum in `values`."""
    max_replicas: WorkloadPath | None = None
    """The path to the HPA's maximum in `values`."""

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if (self.kustomization is None) == (self.values is None):
            raise ValueError("give kustomization or values, and not both")
        if bool(self.values) != any((self.resources, self.replicas, self.min_replicas, self.max_replicas)):
            raise ValueError("values goes with a path for resources, replicas, min_replicas or max_replicas")
        return self


DEFAULT_TARGET = GitTarget(kustomization="{cluster}/{namespace}")


class GitSettings(Settings):
    folder: Annotated[Location, _with_placeholders("team")] | None = None
    """Instead of `repository`: edit files in this folder. It may hold `{team}`."""
    repository: Location | None = None
    """The top of a local clone, which may be bare. Its checkout and index are never touched."""
    base: Annotated[RefName, _with_placeholders()] = "main"
    """The branch that is deployed."""
    branch: Annotated[RefName, _with_placeholders("team")] = "autopilot/{team}"
    """The branch that changes are committed to. With no team, `{team}` is `unassigned`."""
    remote: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    """A remote's name. Branches are then read from it and pushed to it, never by force."""
    author_name: str = Field(default="Autopilot", min_length=1)
    """The name on commits."""
    author_email: str = "autopilot@localhost"
    """The address on commits."""
    targets: tuple[GitTarget, ...] = (DEFAULT_TARGET,)
    """Where sizes are kept; by default in the kustomization `{cluster}/{namespace}`. The last entry that
    matches, and has a place for the setting, wins."""

    @model_validator(mode="after")
    def _one_destination(self) -> Self:
        if (self.folder is None) == (self.repository is None):
            raise ValueError("give folder or repository, and not both")
        if self.folder and self.remote:
            raise ValueError("remote needs repository, not folder")
        return self
