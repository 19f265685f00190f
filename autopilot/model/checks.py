"""What `autopilot doctor` finds."""

from enum import StrEnum
from typing import NamedTuple


class Health(StrEnum):
    OK = "ok"
    #: Autopilot runs, and something is lost.
    WARNING = "warning"
    #: Something that the config or an owner asks for cannot work.
    FAILED = "failed"
    #: It could not be checked, which is neither a pass nor a gap.
    UNKNOWN = "unknown"


class Check(NamedTuple):
    name: str
    status: Health
    detail: str
    fix: str = ""


class Section(NamedTuple):
    #: One of config, prometheus, kubernetes, source and warehouse.
    part: str
    cluster: str | None
    checks: list[Check]
