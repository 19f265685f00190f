"""Reads the YAML that users write."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autopilot.model import yaml_limits
from autopilot.model.errors import InputError
from autopilot.model.units import MIB

# What word processors and chat programs put in, and YAML would take as part of a value.
_PASTED = {
    r"^[\u2018-\u201f\u00ab\u00bb]": "a value is in curly quotes. Use straight ones, or none",
    r"[\u200b\u200e\u200f\u2060\ufeff]": "a value holds an invisible character. Type it again",
    r"\ufffd": "a value is not UTF-8 text. Save the file as UTF-8",
}


def read_documents(path: Path, max_bytes: int) -> list[Any]:
    text = _read_text(path, max_bytes)
    _check_limits(path, text)
    with _parser(path, text) as parser:
        return list(parser.load_all(text))


class SettingsFile:
    """One document of settings, which knows their lines."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path = path
        # Text copied from a web page is indented with no-break spaces.
        text = re.sub("[\u00a0\u202f]", " ", _read_text(path, max_bytes))
        _check_limits(path, text)
        with _parser(path, text) as parser:
            roots = [node for node in parser.compose_all(text) if not node.tag.endswith(":null")]
            seen: set[int] = set()
            for root in roots:
                self._check(root, seen)
        for n, root in enumerate(roots):
            if n or root.id != "mapping":
                raise InputError(f"{self._place(root)} must hold `key: value` settings, in one document.")
        self._root = roots[0] if roots else None
        with _parser(path, text) as parser:
            self.values: dict[str, Any] = next(filter(None, parser.load_all(text)), {})

    def place(self, keys: Sequence[str | int]) -> str:
        """The file, and the line of the last of these nested keys that it has."""
        node, found = self._root, None
        for key in keys:
            if node is None or node.id == "scalar":
                break
            pairs = node.value if node.id == "mapping" else [(item, item) for item in node.value]
            names = [pair[0].value for pair in pairs] if node.id == "mapping" else range(len(pairs))
            if pair := dict(zip(map(str, names), pairs, strict=True)).get(str(key)):
                found, node = pair
        return self._place(found) if found else str(self.path)

    def _place(self, node: Any) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"

    def _check(self, node: Any, seen: set[int]) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        if node.id == "scalar":
            for pattern, cause in _PASTED.items():
                if re.search(pattern, node.value):
                    raise InputError(f"{self._place(node)}: {cause}.")
            return
        for child in node.value:
            if node.id == "sequence":
                self._check(child, seen)
                continue
            key, value = child
            # Such a key is the rest of a value, perhaps of a secret, so no message may name it.
            if node.flow_style and value.value == "" and not value.style:
                raise InputError(
                    f"{self._place(key)}: a key has no value. Put a space after each colon, write "
                    "decimals with a point, and put quotes around text with a comma."
                )
            self._check(key, seen)
            self._check(value, seen)


def _read_text(path: Path, max_bytes: int) -> str:
    try:
        # A pipe does not know its size.
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise InputError(f"{path} is over {max_bytes // MIB} MiB, which is too large for such a file.")
    # YAML tells its encodings apart as JSON does.
    return content.decode(json.detect_encoding(content), errors="replace")


def _check_limits(path: Path, text: str) -> None:
    try:
        with _parser(path, text) as parser:
            yaml_limits.check(parser.parse(text))
    except yaml_limits.YamlLimitError as error:
        raise InputError(f"In {path}, {error}") from None


@contextmanager
def _parser(path: Path, text: str) -> Iterator[Any]:
    # YAML 1.2 reads `mode: off` as a word, and refuses a repeated key.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        yield YAML(typ="safe", pure=True)
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line} is not valid YAML: it holds a control character.") from None
    except YAMLError as error:
        raise InputError(_explained(path, error)) from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not valid YAML: a date or a tagged value needs quotes.") from None


def _explained(path: Path, error: Any) -> str:
    """The library's own message quotes the line, which may hold a secret."""
    problem, mark = str(error.problem or error.context).split(" with value")[0], error.problem_mark
    if "'\\t'" in problem:
        problem = "it holds a tab; use spaces"
    elif re.search(r"\b(alias|tag)\b", problem):
        problem = "a value that starts with * or ! needs quotes"
    elif "quoted scalar" in str(error.context) or "simple key" in str(error.context):
        mark = error.context_mark
        problem = "a quote is not closed, a backslash needs single quotes, or a colon lacks its space"
    return f"{path}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}."
