"""Reads the YAML that users write."""

from pathlib import Path
from typing import Any

from autopilot.model.errors import InputError
from autopilot.model.units import MIB


def read_documents(path: Path, max_bytes: int) -> list[Any]:
    # YAML 1.2 reads `mode: off` as a word, and refuses a repeated key.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is over {max_bytes // MIB} MiB, which is too large for such a file.")
        return list(YAML(typ="safe").load_all(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (YAMLError, RecursionError) as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it is not UTF-8 text, or is nested too deeply")
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise InputError(f"{place} is not valid YAML: {problem.split(' with value')[0]}.") from None
