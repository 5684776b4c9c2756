"""Choosing the penalties of a regression by marginal likelihood.

Each term's coefficients have a normal prior with its own variance, which is drawn toward that of
the terms of its kind. The variances follow the fixed-point updates of MacKay (Neural Computation
4, 1992) and of Wood and Fasiolo (Biometrics 73, 2017), on a quadratic form of the likelihood.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.stats.risk_sets import RiskSets

_ROUNDS, _UPDATES_IN_A_ROUND = 2, 8


class Slopes(Protocol):
    """A fit's coefficients, and their information with the ridge."""

    @property
    def coefficients(self) -> Floats: ...

    @property
    def information(self) -> Floats: ...


class Prior(NamedTuple):
    """`term` numbers each column's term, and `kind` each term's kind.

    For each kind, `variance` is a first guess, worth one coefficient, and `pooling` is how many
    coefficients the kind's variance counts for in that of a term.
    """

    term: Ints
    kind: Ints
    variance: Floats
    pooling: Floats


def choose_ridge(
    regress: Callable[[Floats, Floats], Slopes], prior: Prior, scale: float
) -> tuple[Floats, Floats]:
    """Each column's ridge, and coefficients near the fit with it.

    `regress` fits with a ridge and from a start. `scale` is the weights' `information_scale`.
    """
    term, kind, kinds = prior.term, prior.kind, len(prior.variance)
    of_kind, pooling = prior.variance, prior.pooling[kind]
    variance, coefficients = of_kind[kind], np.zeros(len(term))
    for _ in range(_ROUNDS):
        fit = regress(1 / (variance[term] * scale), coefficients)
        pull = scale * fit.information @ fit.coefficients
        of_data = scale * fit.information - np.diag(1 / variance[term])
        for _ in range(_UPDATES_IN_A_ROUND):
            covariance = np.linalg.inv(of_data + np.diag(1 / variance[term]))
            coefficients = covariance @ pull
            freedom = np.bincount(term, 1 - covariance.diagonal() / variance[term])
            squares = np.bincount(term, coefficients**2)
            of_kind = np.bincount(kind, squares * of_kind[kind] / variance, kinds) + prior.variance
            of_kind /= np.bincount(kind, freedom, kinds) + 1
            variance = (squares + pooling * of_kind[kind]) / (freedom + pooling)
    return 1 / (variance[term] * scale), coefficients


def information_scale(sets: RiskSets) -> float:
    """The factor on sampling weights with which the cases weigh as much as they inform."""
    weights = sets.weight[sets.cases]
    return float(weights.sum() / (weights @ weights)) if len(weights) else 1.0
