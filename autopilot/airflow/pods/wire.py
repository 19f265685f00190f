"""A call to a pod, which travels in its arguments, and the result, which is the last line of its log.

A termination message holds only 4 KiB, and Airflow's XCom sidecar needs a second image and the right to exec.
"""

import json
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from autopilot.airflow.approval import Reply, Request
from autopilot.model.notices import Notice

RESULT_MARK = "autopilot-result "
# Linux allows 128 KiB in one argument.
_MAX_ARGUMENT_CHARS = 100_000
_TYPE, _FIELDS = "__type__", "__fields__"


@dataclass(frozen=True)
class Call:
    dag: str
    method: str
    arguments: tuple[Any, ...]
    config: str | None
    #: What the tasks read of Airflow's context.
    run: dict[str, Any]
    params: dict[str, Any]
    event_extras: list[dict[str, Any]]
    #: The Variable that names a folder warehouse, and its value.
    warehouse_key: str
    warehouse_identity: str | None


@dataclass
class Result:
    value: Any = None
    #: `fail` is final, and `error` is tried again as the task's `retries` allow.
    ending: Literal["done", "skip", "unclear", "fail", "error"] = "done"
    cause: str = ""
    notices: list[Notice] = field(default_factory=list)
    team: str = ""
    warehouse_identity: str | None = None


_BUILDERS: dict[str, Any] = {kind.__name__: kind for kind in (Call, Result, Notice, Request, Reply)} | {
    "tuple": lambda items: tuple(items),
    "datetime": lambda text: datetime.fromisoformat(text),
    "timedelta": timedelta,
    "dict": lambda items: dict(items),
}


def to_arguments(call: Call) -> list[str]:
    # The kubelet would replace $(NAME) in a user's text with that variable, which may be a secret.
    text = json.dumps(_plain(call)).replace("$", r"\u0024")
    return [text[start : start + _MAX_ARGUMENT_CHARS] for start in range(0, len(text), _MAX_ARGUMENT_CHARS)]


def from_arguments(arguments: list[str]) -> Call:
    return json.loads("".join(arguments), object_hook=_built)


def to_line(result: Result) -> str:
    return RESULT_MARK + json.dumps(_plain(result))


def from_log(log: str) -> Result | None:
    lines = [line for line in log.split("\n") if line.startswith(RESULT_MARK)]
    return json.loads(lines[-1].removeprefix(RESULT_MARK), object_hook=_built) if lines else None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        # A user's own keys must not be taken for a tag.
        if _TYPE in value:
            return _tagged("dict", items=[list(item) for item in value.items()])
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Request | Reply):
        return _tagged(type(value).__name__, **value._asdict())
    if is_dataclass(value):
        return _tagged(type(value).__name__, **vars(value))
    if isinstance(value, tuple):
        return _tagged("tuple", items=list(value))
    if isinstance(value, datetime):
        return _tagged("datetime", text=value.isoformat())
    return _tagged("timedelta", seconds=value.total_seconds()) if isinstance(value, timedelta) else value


def _tagged(kind: str, /, **fields: Any) -> dict[str, Any]:
    return {_TYPE: kind, _FIELDS: _plain(fields)}


def _built(plain: dict[str, Any]) -> Any:
    return _BUILDERS[plain[_TYPE]](**plain[_FIELDS]) if _TYPE in plain else plain
