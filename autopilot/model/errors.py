"""Failures that a user can act on. Each message names the cause and the fix."""

#: What reading a manifest can raise, since a file or a custom resource's schema may let anything through.
MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)


def cause_of(malformed: Exception) -> str:
    if isinstance(malformed, RecursionError):
        return "it is nested too deeply"
    return f"it has no {malformed}" if isinstance(malformed, KeyError) else str(malformed)


class AutopilotError(Exception):
    """A failure that the front doors print without a traceback."""


class InputError(AutopilotError):
    """A file, setting or argument is wrong. Trying again will not help."""


class NoWarehouseError(InputError):
    """Nothing is stored at that location."""


class SchemaVersionError(InputError):
    """Another release of Autopilot made that warehouse."""


class TooLittleHistoryError(InputError):
    """Only time will mend this."""


class ServerError(AutopilotError):
    """Prometheus, a cluster or the warehouse failed or refused."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
