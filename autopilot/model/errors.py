"""Failures that a user can act on. Each message names the cause and the fix."""


class AutopilotError(Exception):
    """A failure that the front doors print without a traceback."""


class InputError(AutopilotError):
    """A file, setting or argument is wrong. Trying again will not help."""


class TooLittleHistoryError(InputError):
    """Only time will mend this."""


class ServerError(AutopilotError):
    """Prometheus, a cluster or the warehouse failed or refused."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
