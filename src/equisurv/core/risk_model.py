"""What equisurv asks of a model."""

from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats


@runtime_checkable
class RiskModel(Protocol):
    """Any object with these three methods can be evaluated and audited. None need inherit.

    Example:
        >>> import equisurv as es
        >>> isinstance(es.CoxPH(), es.RiskModel)
        True
    """

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """Learn from raw covariates and the structured array that `equisurv.outcome` builds."""

    def predict_risk(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """The chance of the event by each time, with shape (rows, times)."""

    def save(self, folder: Path | str) -> None:
        """Write the fitted model into a folder."""
