"""Short names and safe lines. Pod mode copies this module, so it needs only the standard library."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A short name that depends on these values and nothing else."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def printable(text: str) -> str:
    """Names and reasons can carry users' text, which must not steer a terminal or break a line."""
    return "".join(character if character.isprintable() else " " for character in text)
