"""The paper's five hyperparameters (section 3.2.3), in units that mean the same for any container."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from autopilot.model.settings import Settings

Pace = Literal["steady", "hourly"]


class Costs(Settings):
    half_life_hours: float = Field(default=72, ge=1)
    """The age at which a model's past cost counts half. The paper's d."""
    cpu_overrun: PositiveFloat = 15
    """The cost of an hour of one unit of CPU usage above the request. The paper's w_o."""
    memory_overrun: PositiveFloat = 19
    """The cost of an hour of one unit of memory usage above the request. The paper's w_o."""
    underrun: PositiveFloat = 1
    """The cost of an hour of one unit that is requested and idle. The paper's w_u."""
    change: NonNegativeFloat = 6
    """The cost of a restart, for each unit of the container's size. The paper's w_ΔL."""
    switch: float = Field(default=0.2, ge=0, lt=1)
    """The share by which another model must be cheaper to take over. The paper's w_Δm."""

    @property
    def overrun_ratios(self) -> tuple[float, float]:
        """For CPU and memory: how many idle units one missing unit is worth."""
        return self.cpu_overrun / self.underrun, self.memory_overrun / self.underrun
