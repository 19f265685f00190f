"""Where Delta tables are kept, and for how long."""

from pydantic import AnyHttpUrl, Field

from autopilot.model.settings import Settings


class S3Settings(Settings):
    """Credentials come from AWS's usual places, and never from this file."""

    endpoint: AnyHttpUrl | None = None
    """The URL of a store other than AWS's, such as `http://seaweedfs:8333`."""
    region: str | None = None
    """By default from AWS's usual places."""
    anonymous: bool = False
    """Do not sign requests."""


class Retention(Settings):
    usage_days: int = Field(default=100, ge=1, le=36_500)
    """How long usage is kept. It is always kept for longer than `history_days`."""
