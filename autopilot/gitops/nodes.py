"""A YAML document as a tree that knows where each value stands in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from autopilot.model import yaml_limits
from autopilot.model.errors import InputError
from autopilot.model.git import Item, Step

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(eq=False)
class Node:
    kind: Literal["scalar", "map", "list", "alias"]
    start: int
    #: After its last character. Comments that follow are not part of it.
    end: int
    value: str | None = None
    is_flow: bool = False
    #: Whether a tag such as !!int restricts what it can hold.
    is_typed: bool = False
    children: list["Node"] = field(default_factory=list)
    #: Its key, if it stands in a map.
    key: "Node | None" = None
    #: What an alias repeats.
    original: "Node | None" = None
    #: The name of its anchor, if an alias uses that.
    shared_as: str = ""
    _by_step: dict[Step, list["Node"]] | None = None

    @property
    def resolved(self) -> "Node":
        return self.original or self

    @property
    def is_null(self) -> bool:
        return self.kind == "scalar" and self.value is None

    def own(self, step: Step) -> "Node | None":
        """The child that is written here, as opposed to merged in."""
        if self._by_step is None:
            self._by_step = {}
            for index, child in enumerate(self.children):
                for name in child.names(index):
                    self._by_step.setdefault(name, []).append(child)
        found = self._by_step.get(step, [])
        if len(found) > 1:
            raise InputError(f"it has {step.value if isinstance(step, Item) else step} twice. Remove one.")
        return found[0] if found else None

    def child(self, step: Step) -> "Node | None":
        if found := self.own(step):
            return found
        merged = self.own("<<")
        sources = [] if merged is None else merged.children if merged.kind == "list" else [merged]
        return next(filter(None, (source.resolved.child(step) for source in sources)), None)

    def names(self, index: int) -> list[Step]:
        if self.key:
            return [self.key.value or ""]
        pairs = ((c.key.value, c.resolved.value) for c in self.resolved.children if c.key)
        return [index, *(Item(key, value) for key, value in pairs if key and value)]

    def scalars(self) -> Iterator["Node"]:
        if self.value is not None:
            yield self
        for child in self.children:
            yield from child.scalars()


def parse(text: str) -> Node:
    try:
        yaml_limits.check(yaml.parse(text, Loader=LOADER))
        events = iter(list(yaml.parse(text, Loader=LOADER)))
        roots = [
            _node(text, next(events), events, {}) for e in events if isinstance(e, yaml.DocumentStartEvent)
        ]
    except (yaml.YAMLError, UnicodeError) as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"it is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.") from None
    if len(roots) > 1:
        raise InputError("it holds several YAML documents. Give the values a file of their own.")
    if roots and roots[0].end > roots[0].start:
        return roots[0]
    end = len(text.rstrip("\r\n"))
    return Node("scalar", end, end)


def _node(text: str, event: Any, events: Iterator[Any], anchors: dict[str, Node]) -> Node:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise InputError(f"its alias *{event.anchor} follows no anchor.")
        anchors[event.anchor].shared_as = event.anchor
        return Node("alias", start, end, original=anchors[event.anchor])
    if isinstance(event, yaml.ScalarEvent):
        prefix = _ANCHOR_AND_TAG.match(text, start, end)
        value = None if not event.style and event.value in _NULLS else event.value
        node = Node("scalar", prefix.end() if prefix else start, start + len(text[start:end].rstrip()), value)
        node.is_typed = event.tag not in (None, "tag:yaml.org,2002:str")
    else:
        is_map = isinstance(event, yaml.MappingStartEvent)
        node = Node(
            "map" if is_map else "list", end - bool(event.flow_style), end, is_flow=bool(event.flow_style)
        )
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            key = _node(text, inner, events, anchors) if is_map else None
            node.children.append(_node(text, next(events) if is_map else inner, events, anchors))
            node.children[-1].key = key
        node.end = inner.end_mark.index if node.is_flow else node.children[-1].end
    if event.anchor:
        anchors[event.anchor] = node
    return node
