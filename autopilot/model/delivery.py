"""When and how fast changes go out, and who approves them."""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import AwareDatetime, Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from autopilot.model.settings import Settings


class Approver(Settings):
    """A user of Airflow, which matches by id."""

    id: str = Field(coerce_numbers_to_str=True)
    """The user's id in Airflow, which is what must match."""
    name: str
    """The name to show."""


class Team(Settings):
    approvers: tuple[Approver, ...] = Field(min_length=1)
    """The users of Airflow who may answer the team's requests."""


class Freeze(Settings):
    """Either one stretch of time, or one that recurs."""

    name: str
    """Names the freeze wherever it holds a change."""
    start: AwareDatetime | None = None
    """When a single freeze starts, with its offset, as in `2027-11-25T00:00:00Z`."""
    end: AwareDatetime | None = None
    """When that freeze ends."""
    cron: str | None = None
    """When a recurring freeze starts, as five cron fields. Instead of `start` and `end`."""
    hours: PositiveFloat | None = None
    """How long a recurring freeze lasts."""
    time_zone: ZoneInfo = ZoneInfo("UTC")
    """The zone of `cron`, such as `Europe/Berlin`."""

    @field_validator("cron")
    @classmethod
    def _readable(cls, cron: str) -> str:
        try:
            # Looking for a date also refuses one that never comes, such as 31 February.
            croniter(cron).get_prev()
        except ValueError:
            raise ValueError('write five cron fields, as in "0 16 * * fri"') from None
        return cron

    @model_validator(mode="after")
    def _one_form(self) -> "Freeze":
        if self.model_fields_set - {"name", "time_zone"} not in ({"start", "end"}, {"cron", "hours"}):
            raise ValueError("give start and end, or cron and hours")
        if self.start and self.end and self.start >= self.end:
            raise ValueError("end must come after start")
        return self

    def end_if_active(self, now: datetime) -> datetime | None:
        start, end = self.start, self.end
        if self.cron and self.hours:
            # `get_prev` leaves out the very second that it is given.
            local = (now + timedelta(seconds=1)).astimezone(self.time_zone)
            start = croniter(self.cron, local).get_prev(datetime)
            end = start + timedelta(hours=self.hours)
        return end if start and end and start <= now < end else None


class WaveSettings(Settings):
    canary_workloads: int = Field(default=1, ge=1)
    """How many workloads the first wave holds."""
    growth: float = Field(default=4, ge=1)
    """How many times larger each wave is than the last."""
    soak_minutes: NonNegativeFloat = 15
    """How long a wave must prove sound before the next."""
    freezes: tuple[Freeze, ...] = ()
    """Times in which no wave goes out."""

    def width(self, n_delivered: int) -> int:
        """With the defaults: 1, 4, 16, 64."""
        return math.ceil(self.canary_workloads + (self.growth - 1) * n_delivered)

    def why_frozen(self, now: datetime) -> str:
        for freeze in self.freezes:
            if end := freeze.end_if_active(now):
                return f"The freeze {freeze.name!r} lasts until {end:%Y-%m-%d %H:%M %Z}."
        return ""


class WatchSettings(Settings):
    recent_hours: PositiveFloat = 24
    """How long a change is checked. For Git it counts from the commit."""
    stall_minutes: PositiveFloat = 15
    """A rollout or a resize that makes no progress for this long is rolled back."""
    max_silence_minutes: PositiveFloat = 15
    """With no complete pass of the watch for this long, no wave goes to the cluster."""
    failed_size_days: PositiveFloat = 365
    """How long a harmful size is remembered."""
