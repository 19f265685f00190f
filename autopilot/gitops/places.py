"""From a workload to the places in files that hold its settings."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autopilot.model.changes import SIZE_FIELDS, Change, Edit, quantity_in
from autopilot.model.errors import InputError
from autopilot.model.git import PLACEHOLDER, GitTarget, Item, Step, Steps, steps_of
from autopilot.model.inventory import ContainerKey
from autopilot.model.text import digest

NO_TEAM = "unassigned"
# Leaves room for a kind and a namespace within a file name's 255 bytes.
_MAX_NAME_LENGTH = 100


class Support(NamedTuple):
    """A value that has to be there for a place to take effect, such as a patch's entry in a list."""

    file: str
    path: Steps
    text: str


@dataclass(frozen=True)
class Place:
    file: str
    path: Steps
    #: For a person.
    name: str
    before: Any
    after: Any
    #: What the manifests give where the place is empty, if that is known.
    inherited: Any = None
    #: The text that its file starts from, if Autopilot may create that.
    blank: str | None = None
    supports: tuple[Support, ...] = ()


class Size(NamedTuple):
    section: str
    resource: str
    before: Any
    after: Any


def sizes(edit: Edit) -> Iterator[Size]:
    """All four, since a request is only sound beside the limit that was planned with it."""
    for section, resource in SIZE_FIELDS:
        before, after = (quantity_in(side, section, resource) for side in (edit.before, edit.after))
        yield Size(section, resource, before, after)


def safe_name(text: str) -> str:
    """One part of a path or of a branch's name. Different texts give different names."""
    name = re.sub(r"[^A-Za-z0-9_.-]+|\.\.+|\.lock$", "-", text)[:_MAX_NAME_LENGTH].strip(".-")
    return name if name == text else f"{name}-{digest(text)[:8]}".lstrip("-")


def for_team(template: str, team: str) -> str:
    return template.replace("{team}", safe_name(team or NO_TEAM))


def key_of(change: Change, container: str = "") -> ContainerKey:
    return ContainerKey(change.cluster, change.namespace, change.kind, change.workload, container)


def target_for(targets: Sequence[GitTarget], key: ContainerKey, setting: str) -> GitTarget | None:
    """As with rules, the last that matches wins."""
    return next(
        (
            t
            for t in reversed(targets)
            if (t.kustomization or getattr(t, setting, None)) and t.match.covers(key)
        ),
        None,
    )


def require_target(targets: Sequence[GitTarget], key: ContainerKey, setting: str) -> GitTarget:
    if found := target_for(targets, key, setting):
        return found
    what = f"the resources of {key.container}" if key.container else f"its {setting}"
    raise InputError(f"No entry of git.targets says where to write {what}. Add one to the config.")


def file_of(target: GitTarget, key: ContainerKey, team: str) -> str:
    """The file of values, or the kustomization's folder."""
    names = key._asdict() | {"team": team or NO_TEAM}
    template = target.values or target.kustomization or "."
    return posixpath.normpath(PLACEHOLDER.sub(lambda found: safe_name(names[found[1]]), template))


def path_of(target: GitTarget, key: ContainerKey, team: str, setting: str) -> Steps:
    names = key._asdict() | {"team": team or NO_TEAM}

    # Names go in after the path is split, so that a dot in one stays a dot.
    def filled(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: names[found[1]], text)

    def step_with_names(step: Step) -> Step:
        if isinstance(step, Item):
            return Item(step.key, filled(step.value))
        return filled(step) if isinstance(step, str) else step

    return tuple(map(step_with_names, steps_of(getattr(target, setting))))
