"""The result of one search for better costs."""

from autopilot.model.costs import Costs
from autopilot.model.settings import Settings


class Tuning(Settings):
    incumbent: Costs
    #: The best on the search's days. It is the incumbent where nothing did better.
    challenger: Costs
    #: The figures on which it fell short on the later days, which played no part in choosing it.
    failed: tuple[str, ...]
    n_search_days: int
    n_held_out_days: int
    #: On those later days: each figure, for the incumbent and then for the challenger.
    figures: dict[str, tuple[float, float]]

    @property
    def won(self) -> bool:
        return not self.failed
