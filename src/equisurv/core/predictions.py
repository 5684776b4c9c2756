"""Predicted risks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.errors import InputError

_ROUNDING_ERROR = 1e-6
_FEWEST_FALLS = 9  # for each rise


@dataclass(frozen=True, eq=False)
class Predictions:
    """The chance of the event by each horizon, from 0 to 1, with shape (rows, horizons).

    Our own models' risks never fall with time. Another model's may, where it fits each horizon
    apart; `is_reversed` tells that from survival that was given in the place of risk.
    With `is_score`, the numbers are any that rise with risk, and serve only to rank and to cut.
    """

    risk: Floats
    horizons: Floats
    is_score: bool = False

    def __post_init__(self) -> None:
        if self.risk.ndim != 2 or self.risk.shape[1] != len(self.horizons):
            count = len(self.horizons)
            raise InputError(f"The predictions have shape {self.risk.shape}, for {count} horizons.")
        if (
            self.risk.size
            and not self.is_score
            and not (self.risk.min() >= 0 and self.risk.max() <= 1)
        ):
            raise InputError(
                "Predictions must be probabilities from 0 to 1, with none missing; they run from "
                f"{self.risk.min():g} to {self.risk.max():g}."
            )

    @classmethod
    def from_survival(cls, survival: Floats, horizons: Floats) -> Self:
        predictions = cls(1 - survival, horizons)
        # One minus a tiny survival is 1, which would tie the sickest patients' ranks.
        vars(predictions)["survival"] = survival
        return predictions

    @cached_property
    def survival(self) -> Floats:
        return 1 - self.risk

    @property
    def is_reversed(self) -> bool:
        """Whether risk falls with time nearly throughout."""
        steps = np.diff(self.risk, axis=1)
        falls, rises = (steps < -_ROUNDING_ERROR).sum(), (steps > _ROUNDING_ERROR).sum()
        return bool(falls > _FEWEST_FALLS * (1 + rises))

    def take(self, rows: Ints | Bools | slice) -> Predictions:
        taken = Predictions(self.risk[rows], self.horizons, self.is_score)
        vars(taken)["survival"] = self.survival[rows]
        return taken


def never_falling(risk: Floats) -> Floats:
    """The nearest valid risks."""
    return never_rising(risk[:, ::-1])[:, ::-1].clip(0, 1)


def never_rising(survival: Floats) -> Floats:
    """The nearest rows, in squared error, that do not rise from one horizon to the next."""
    rises = (np.diff(survival, axis=1) > 0).any(axis=1)
    values, horizons = survival[rises], survival.shape[1]
    # Isotonic regression's min-max formula: the least, over starts, of the greatest later mean.
    fitted = np.full(values.shape, np.inf)
    for start in range(horizons):
        means = np.cumsum(values[:, start:], axis=1) / np.arange(1, horizons - start + 1)
        greatest = np.maximum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
        fitted[:, start:] = np.minimum(fitted[:, start:], greatest)
    projected = survival.copy()
    projected[rises] = fitted
    return projected
