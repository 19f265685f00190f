"""A release: changes that are approved together, and go out in one series of waves."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from autopilot.model.changes import Change
from autopilot.model.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Release:
    id: str
    plan: Plan
    #: Whose approvers are asked. Empty for workloads with no team, and in mode auto.
    team: str
    needs_a_person: bool
    changes: tuple[Change, ...]
    opened_at: datetime


class State(StrEnum):
    """Of one change in a release."""

    ASKED = "asked"
    APPROVED = "approved"
    #: Rejected, or left out.
    DECLINED = "declined"
    TIMED_OUT = "timed_out"
    DELIVERED = "delivered"
    REFUSED = "refused"
    #: A later plan no longer holds it.
    WITHDRAWN = "withdrawn"
    #: An earlier wave went wrong.
    STOPPED = "stopped"
    EXPIRED = "expired"

    @property
    def word(self) -> str:
        """As people read it, which agrees with the audit's answers."""
        return "rejected" if self is State.DECLINED else self.replace("_", " ")
