"""The interface of every recommender, in the manner of scikit-learn."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from autopilot.forecast.history import History
from autopilot.model.columns import Amounts, Floats
from autopilot.model.evidence import Advice


@dataclass(kw_only=True, eq=False)
class Recommender(ABC):
    """Turns history into advice on requests. A subclass is a dataclass whose fields are its parameters.

    Attributes
    ----------
    request_ : ndarray of shape (n_containers, 2)
        Cores and bytes to request from the end of the history on. NaN where there is nothing to go by.
    """

    #: Recorded with each recommendation. Change it whenever the same usage would give other advice.
    version: ClassVar[str] = "1"

    @abstractmethod
    def fit(self, history: History) -> Self:
        """Sets `request_`, and forgets any earlier fit."""
        self.request_: Amounts
        raise NotImplementedError

    def predict(self) -> Amounts:
        return self.request_

    def explain(self) -> Advice:
        """The advice with its grounds. By default those are the class's name."""
        return Advice.of(
            advice=self.request_, model=np.full(self.request_.shape, type(self).__name__, object)
        )

    def replay(self, history: History) -> Floats:
        """What `predict` would have said at every step, with shape (containers, hours + 1, 2)."""
        advice = [np.full((len(history.inventory), 2), np.nan)]
        advice += [replace(self).fit(history.until(s)).predict() for s in range(1, history.n_hours + 1)]
        return np.stack(advice, axis=1)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(replace(self, **parameters).get_params())
        return self


class OnePassRecommender(Recommender):
    """One that finds its advice for every step in a single pass. The present is the last of them."""

    @abstractmethod
    def replay(self, history: History) -> Floats:
        """Also sets `grounds_`: the fields of `Advice` that explain the last step."""
        self.grounds_: dict[str, Any]
        raise NotImplementedError

    def fit(self, history: History) -> Self:
        self.request_ = self.replay(history)[:, -1]
        return self

    def explain(self) -> Advice:
        return Advice.of(advice=self.request_, **self.grounds_)
