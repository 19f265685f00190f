"""Turns a failure into a finding, so that the checks after it still run."""

from collections.abc import Iterator

from autopilot.model.checks import Check, Health
from autopilot.model.errors import AutopilotError


def guarded(name: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except Exception as error:  # a server that is not what it should be can cause any
        yield failure(name, error)


def failure(name: str, error: Exception) -> Check:
    if isinstance(error, AutopilotError):
        # Its message holds the fix too.
        return Check(name, Health.FAILED, str(error))
    # Only Autopilot's own messages are known to hold no secret.
    detail = f"The check ended with an unexpected {type(error).__name__}."
    return Check(name, Health.FAILED, detail, "Check the address. `autopilot run` shows the whole error.")


def unreachable(error: Exception, unchecked: str) -> list[Check]:
    return [failure("connection", error), Check("the rest", Health.UNKNOWN, f"Not checked: {unchecked}.")]
