"""The tables of docs/configuration.md: every setting, with its type, default and meaning."""

import json

from autopilot.model import config_schema
from autopilot.model.config_schema import Node

_FORMATS = {"path": "path", "uri": "URL", "date-time": "date and time", "zoneinfo": "time zone"}
_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true` or `false`"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
# Where the first key that leads to a block would name it badly.
_HEADINGS = {"Column": "A column", "Match": "`match`"}


def tables() -> str:
    return _Reference(config_schema.describe()).text


class _Reference:
    def __init__(self, top: Node) -> None:
        self._blocks: dict[str, Node] = top["$defs"]
        self._paths: dict[str, str] = {}
        self._find_blocks(top, "")
        sections = [self._section("Top level", top), *map(self._block_section, self._paths)]
        self.text = "\n".join(sections)

    def _find_blocks(self, block: Node, prefix: str) -> None:
        for key, node in block["properties"].items():
            inner, step = _inner(node)
            if (name := _block_name(inner)) and name not in self._paths:
                self._paths[name] = prefix + key + step
                self._find_blocks(self._blocks[name], f"{self._paths[name]}.")

    def _heading(self, name: str) -> str:
        return _HEADINGS.get(name, f"`{self._paths[name]}`")

    def _block_section(self, name: str) -> str:
        block, note = self._blocks[name], ""
        if name == "Rule":
            shared = self._blocks["Policy"]["properties"]
            block = block | {"properties": {k: v for k, v in block["properties"].items() if k not in shared}}
            note = "\nA rule also takes every setting of [`defaults`](#defaults).\n"
        return self._section(self._heading(name), block) + note

    def _section(self, heading: str, block: Node) -> str:
        lines = [f"### {heading}", "", "| Setting | Type | Default | Meaning |", "|---|---|---|---|"]
        for key, node in block["properties"].items():
            default = "Required" if key in block.get("required", ()) else _default(node)
            meaning = node["description"].removesuffix(".").replace("|", "\\|")
            lines.append(f"| `{key}` | {self._type(node)} | {default} | {meaning} |")
        return "\n".join(lines) + "\n"

    def _type(self, node: Node) -> str:
        inner, step = _inner(node)
        if step:
            return f"{'list of' if step == '[]' else 'names to'} {self._type(inner)}"
        if name := _block_name(node):
            anchor = "".join(c for c in self._heading(name).lower() if c.isalnum() or c in "_ ")
            return f"[{'column' if name == 'Column' else 'settings'}](#{anchor.replace(' ', '-')})"
        if "enum" in node:
            return ", ".join(f"`{word}`" for word in node["enum"])
        if label := node.get("title") or _FORMATS.get(node.get("format", "")):
            return label
        kind = node["type"][0] if isinstance(node["type"], list) else node["type"]
        bounds = ", ".join(f"{sign} {node[key]:g}" for key, sign in _BOUNDS.items() if key in node)
        return f"{_TYPES[kind]} {bounds}".strip()


def _inner(node: Node) -> tuple[Node, str]:
    """What a list or a map holds, and how a path steps into it."""
    if node.get("type") == "array":
        return node["items"], "[]"
    if node.get("type") == "object":
        return node["additionalProperties"] or next(iter(node["patternProperties"].values())), ".NAME"
    return node, ""


def _block_name(node: Node) -> str:
    return node.get("$ref", "").rpartition("/")[2]


def _default(node: Node) -> str:
    if "default" not in node:
        return ""
    value = node["default"]
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
