"""Maps from any model's predicted risks to more even ones.

Risks have shape (rows, horizons). Each map is learnt on one sample and applied to others.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq, isotonic_regression

from equisurv.core.arrays import Floats, Ints, rows_by_code
from equisurv.core.predictions import Predictions, never_falling
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.risk_intervals import assign_intervals

_KNOTS = 201
_KEPT_SLOPE = 1e-3  # where a map would be level, this much of the original keeps the ranks


@dataclass(frozen=True)
class Shrinkage:
    """Move every risk the share `weight` of the way to the mean. The control for all methods."""

    weight: float
    means: list[float]

    @classmethod
    def learn(cls, sample: LearningRows, weight: float) -> Self:
        return cls(weight, np.average(sample.risk, 0, sample.weight).tolist())

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        return risk + self.weight * (np.array(self.means) - risk)


@dataclass(frozen=True)
class RankMap:
    """The map that minimises squared change plus `weight` times the mean gap between two patients.

    That mean gap is F_I as alpha goes to 0. With risks in order, the minimiser is the isotonic fit
    of r_(i) - weight (2i - n - 1) / (n - 1). The map is strictly increasing, so ranks survive.
    """

    weight: float
    knots: list[list[float]]
    values: list[list[float]]

    @classmethod
    def learn(cls, sample: LearningRows, weight: float) -> Self:
        knots, values = [], []
        for risk in sample.risk.T:
            weights = sample.weight / sample.weight.mean()
            if sample.patients.min_group == 1:
                distinct, slots = np.unique(risk, return_inverse=True)
                fitted = _fit_isotonic_map(distinct, np.bincount(slots, weights), weight)
                at = np.unique(np.quantile(risk, np.linspace(0, 1, _KNOTS), method="nearest"))
                moved = np.interp(at, distinct, fitted)
            else:
                # Only the intervals are fitted, so that no value depends on a part of one.
                intervals = assign_intervals(risk, sample.patients, _KNOTS)
                at = np.array(
                    [
                        _compute_knot(risk[rows], sample.patients.count(rows))
                        for rows in rows_by_code(intervals)
                    ]
                )
                moved = _fit_isotonic_map(at, np.bincount(intervals, weights), weight)
                # Past the data, each risk has the highest or the lowest rank.
                ends = min(weight, moved[0]), max(1 - weight, moved[-1])
                at, first = np.unique([*at, 0, 1], return_index=True)
                moved = np.append(moved, ends)[first]
            knots.append(at.tolist())
            values.append(moved.tolist())
        return cls(weight, knots, values)

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        if not self.weight:
            return risk
        moved = np.column_stack(list(map(np.interp, risk.T, self.knots, self.values, strict=True)))
        return never_falling(_keeping_ranks(moved, risk))


@dataclass(frozen=True)
class GroupShift:
    """The least shift for each group that closes the share `weight` of F_G, keeping the mean."""

    weight: float
    shifts: list[list[float]]  # by group, then by horizon

    @classmethod
    def learn(cls, sample: LearningRows, weight: float) -> Self:
        shifts = np.zeros((sample.groups, sample.risk.shape[1]))
        present = sample.ruled
        sizes = np.bincount(sample.group, sample.weight)[present]
        for column, risk in enumerate(sample.risk.T if weight and present.size else ()):
            means = np.bincount(sample.group, risk * sample.weight)[present] / sizes
            mean = np.average(means, weights=sizes)
            for group, goal in zip(
                present, mean + _narrowed(means - mean, sizes, weight), strict=True
            ):
                rows = sample.group == group
                shifts[group, column] = _shift_to(risk[rows], sample.weight[rows], goal)
        return cls(weight, shifts.tolist())

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        return never_falling(_shifted(risk, np.array(self.shifts)[group])) if self.weight else risk


def apply_map(
    mapping: Any, predictions: Predictions, group: Ints, covariates: pd.DataFrame | None = None
) -> Predictions:
    return Predictions(
        mapping(predictions.risk, group, covariates).clip(0, 1), predictions.horizons
    )


def _fit_isotonic_map(risks: Floats, counts: Floats, weight: float) -> Floats:
    """Return the rank map's values at increasing `risks`, which stand for `counts` rows."""
    row_count = round(counts.sum())
    signed_rank = (2 * np.cumsum(counts) - counts - row_count) / max(row_count - 1, 1)
    return isotonic_regression(risks - weight * signed_rank, weights=counts).x


def _compute_knot(risk: Floats, patient_count: int) -> float:
    """Return an interval's mean risk; or, as that would reveal the counts of ties, its mode."""
    distinct, counts = np.unique(risk, return_counts=True)
    has_many_ties = len(distinct) <= patient_count / 2
    return float(distinct[counts.argmax()] if has_many_ties else risk.mean())


def _narrowed(gaps: Floats, sizes: Floats, weight: float) -> Floats:
    """Clip the gaps to the narrower band, moving the others so that the mean stays."""
    reach = (1 - weight) * np.abs(gaps).max()
    if reach < 1e-12:
        return np.zeros(len(gaps))
    move = brentq(lambda move: sizes @ (gaps + move).clip(-reach, reach), -2, 2)
    return (gaps + move).clip(-reach, reach)


def _shift_to(risk: Floats, weights: Floats, goal: float) -> float:
    """Risks stop at 0 and 1, so the shift that reaches a mean is found by search."""

    def mean(shift: float) -> float:
        return float(np.average(_shifted(risk, shift), weights=weights))

    goal = np.clip(goal, mean(-1), mean(1))
    return brentq(lambda shift: mean(shift) - goal, -1, 1)


def _shifted(risk: Floats, shift: Floats | float) -> Floats:
    return _keeping_ranks((risk + shift).clip(0, 1), risk)


def _keeping_ranks(moved: Floats, risk: Floats) -> Floats:
    return moved + _KEPT_SLOPE * (risk - moved)
