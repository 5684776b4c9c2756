"""The working models of a causal audit: a chance or a mean given covariates, cross-fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.stats.logistic import fit_logistic

FOLDS = 5
MOST_TRAINING_ROWS = 25_000
ROWS_FOR_TREES = 500
_MOST_SPREADS, _MOST_PRODUCTS = 4, 60
_RIDGE, _BEND = 1.0, 0.15  # bends and products are scaled down, so the ridge holds them harder


def with_bends(x: Floats) -> Floats:
    """Terms of shape (terms, rows): a constant, the columns, numbers' bends, and a few products."""
    x = x[:, np.ptp(x, axis=0) > 0].astype(float).clip(-_MOST_SPREADS, _MOST_SPREADS).T
    is_number = ((x != x.min(axis=1, keepdims=True)) & (x != x.max(axis=1, keepdims=True))).any(
        axis=1
    )
    bends = [np.abs(x[is_number] - knot) * 2 for knot in (-1, 0, 1)]
    first, second = np.triu_indices(len(x), 1)
    products = [x[first] * x[second]] if len(first) <= _MOST_PRODUCTS else []
    return np.vstack([np.full((1, x.shape[1]), 10.0), x, _BEND * np.vstack([*bends, *products])])


def regression(terms: Floats, target: Floats, weights: Floats, *, is_chance: bool = True) -> Floats:
    """The coefficients of a ridge regression, which for a chance is logistic."""
    weights = weights / weights.mean()
    if is_chance:
        return fit_logistic(terms, target, weights, prior=_RIDGE).coefficients
    return np.linalg.solve(
        terms * weights @ terms.T + _RIDGE * np.eye(len(terms)), terms @ (weights * target)
    )


@dataclass(frozen=True)
class CrossFitter:
    """Rows with encoded covariates `x`, in folds that keep a patient's rows together."""

    x: Floats
    terms: Floats
    weights: Floats
    order: Ints

    @classmethod
    def of(cls, x: Floats, weights: Floats, units: Ints) -> Self:
        return cls(
            x, with_bends(x), weights, np.random.default_rng(2).permutation(units.max() + 1)[units]
        )

    def predict(self, target: Floats, among: Bools) -> Floats:
        """Every row's mean of `target`, learnt on the other folds' rows `among`.

        A regression's residuals go to boosted trees, whose part is as large as held-out rows ask.
        """
        from sklearn.ensemble import HistGradientBoostingRegressor

        smooth, trees = np.zeros((2, len(target)))
        usable = np.flatnonzero(among)[np.argsort(self.order[among], kind="stable")]
        for fold in range(FOLDS):
            is_held = self.order % FOLDS == fold
            rows = usable[~is_held[usable]][:MOST_TRAINING_ROWS]
            if not (rows.size and is_held.any()):
                continue
            fitted = expit(
                regression(self.terms[:, rows], target[rows], self.weights[rows]) @ self.terms
            )
            smooth[is_held] = fitted[is_held]
            if len(rows) >= ROWS_FOR_TREES and self.x.shape[1]:
                model = HistGradientBoostingRegressor(
                    learning_rate=0.2,
                    max_iter=30,
                    max_depth=3,
                    max_bins=63,
                    min_samples_leaf=40,
                    early_stopping=False,
                    random_state=0,
                )
                weights = self.weights[rows] if np.ptp(self.weights) else None
                model.fit(self.x[rows], (target - fitted)[rows], weights)
                trees[is_held] = model.predict(self.x[is_held])
        moved = self.weights * among * trees
        share = np.clip(moved @ (target - smooth) / (moved @ trees or 1), 0, 1)
        return (smooth + share * trees).clip(0, 1)
