"""Weighted logistic regression, as a model, to measure calibration and to mend it."""

from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Bools, Floats

MAX_STEPS = 50
RISK_LIMIT = 1e-6
_LARGEST_SCORE = 700


class LogisticFit(NamedTuple):
    """`influence` is each row's on the coefficients, with shape (terms, rows)."""

    coefficients: Floats
    influence: Floats
    has_settled: bool
    information: Floats


def fit_logistic(
    terms: Floats,
    is_case: Bools | Floats,
    weights: Floats,
    offset: Floats | float = 0,
    prior: float | Floats = 0,
    start: Floats | None = None,
) -> LogisticFit:
    """By Newton's method. `terms` have shape (terms, rows). `prior` is a normal one's precision.

    `is_case` may also hold numbers whose mean is a chance, such as pseudo values. `start` is a
    guess at the coefficients.
    """
    coefficients: Floats = np.zeros(len(terms))
    cases = weights * is_case

    def cost_and_chances(coefficients: Floats) -> tuple[float, Floats]:
        scores = offset + coefficients.dot(terms)
        odds = np.exp(np.minimum(scores, _LARGEST_SCORE))
        softplus = np.maximum(np.log(1 + odds), scores)
        penalty = prior / 2 * coefficients @ coefficients
        return weights @ softplus - cases @ scores + penalty, odds / (1 + odds)

    lowest, chance = cost_and_chances(coefficients)
    if start is not None and (trial := cost_and_chances(start))[0] < lowest:
        coefficients, (lowest, chance) = start, trial
    for _ in range(MAX_STEPS):
        expected = weights * chance
        residuals = cases - expected
        information = (terms * (expected * (1 - chance))) @ terms.T + prior * np.eye(len(terms))
        inverse = _pseudo_inverse(information)
        step = inverse @ (terms @ residuals - prior * coefficients)
        if np.abs(step).max() < 1e-7:
            return LogisticFit(
                coefficients + step, inverse.dot(terms) * residuals, True, information
            )
        while (trial := cost_and_chances(coefficients + step))[0] > lowest + 1e-12 * abs(lowest):
            step /= 2
        coefficients, (lowest, chance) = coefficients + step, trial
    return LogisticFit(coefficients, inverse.dot(terms) * residuals, False, information)


def _pseudo_inverse(symmetric: Floats) -> Floats:
    """As `np.linalg.pinv`, whose overhead would be most of a small fit."""
    values, vectors = np.linalg.eigh(symmetric)
    is_kept = np.abs(values) > 1e-15 * np.abs(values).max()
    return (vectors[:, is_kept] / values[is_kept]) @ vectors[:, is_kept].T


def expit(scores: Floats) -> Floats:
    """SciPy's, and its logit, take three times as long."""
    return 1 / (1 + np.exp(np.minimum(-scores, _LARGEST_SCORE)))


def logit(risk: Floats) -> Floats:
    return np.log(risk / (1 - risk))


def clipped_logit(risk: Floats) -> Floats:
    return logit(risk.clip(RISK_LIMIT, 1 - RISK_LIMIT))
