"""The paper's five hyperparameters (section 3.2.3), in units that mean the same for any container."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from autopilot.model.policy import Settings

Pace = Literal["steady", "hourly"]


class Costs(Settings):
    """docs/recommenders.md describes each."""

    #: d: the age at which a model's past cost counts half.
    half_life_hours: float = Field(default=72, ge=1)
    #: w_o: the cost of an hour of one unit of usage above the request.
    cpu_overrun: PositiveFloat = 15
    memory_overrun: PositiveFloat = 19
    #: w_u: the cost of an hour of one unit that is requested and idle.
    underrun: PositiveFloat = 1
    #: w_ΔL: the cost of a restart, for each unit of the container's size.
    change: NonNegativeFloat = 6
    #: w_Δm: the share by which another model must be cheaper to take over.
    switch: float = Field(default=0.2, ge=0, lt=1)

    @property
    def overrun_ratios(self) -> tuple[float, float]:
        """For CPU and memory: how many idle units one missing unit is worth."""
        return self.cpu_overrun / self.underrun, self.memory_overrun / self.underrun
