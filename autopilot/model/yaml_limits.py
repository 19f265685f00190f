"""Refuses YAML that would exhaust the stack or the memory, before anything is built from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from autopilot.model.errors import InputError

#: A guess at twice what the schema in a large CustomResourceDefinition needs.
MAX_DEPTH = 100
#: Enough for 10,000 rules that each repeat a dozen settings.
MAX_REPEATED_VALUES = 250_000
_CHARACTERS_PER_VALUE = 100


class YamlLimitError(InputError):
    """The message follows the name of a file."""


@dataclass
class _Extent:
    """Of a value, with its aliases written out."""

    n_values: int = 1
    depth: int = 0
    is_open: bool = False


def check(events: Iterable[Any]) -> None:
    """Takes the events of either YAML library. They share no classes, only the classes' names."""
    anchors: dict[str | None, _Extent] = {}
    parents, n_repeated = [_Extent()], 0
    for event in events:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            anchors[event.anchor] = opened = _Extent(depth=1, is_open=True)
            _check_depth(len(parents), line)
            parents.append(opened)
            continue
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            value = parents.pop()
            value.is_open = False
        elif kind == "ScalarEvent":
            anchors[event.anchor] = value = _Extent(1 + len(event.value) // _CHARACTERS_PER_VALUE)
        elif kind == "AliasEvent":
            # Whoever builds the values names an unknown alias.
            value = anchors.get(event.anchor, _Extent())
            n_repeated += value.n_values
            if value.is_open or n_repeated > MAX_REPEATED_VALUES:
                raise YamlLimitError(
                    f"its aliases repeat over {MAX_REPEATED_VALUES:,} values by line {line}. "
                    "Look for aliases of aliases, or one inside its own anchor."
                )
            _check_depth(len(parents) - 1 + value.depth, line)
        else:
            continue
        parents[-1].n_values += value.n_values
        parents[-1].depth = max(parents[-1].depth, value.depth + 1)


def _check_depth(depth: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise YamlLimitError(f"it is nested over {MAX_DEPTH} levels deep at line {line}. Flatten it.")
