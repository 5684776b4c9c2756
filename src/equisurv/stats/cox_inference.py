"""How sure a Cox fit is, and whether its hazards are proportional.

`patients` numbers each row's patient where the variance is to be robust, as sampling weights and
clusters need (Lin and Wei, 1989; Binder, 1992). Where it is None, the variance is the model's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from equisurv.core.arrays import Floats, Ints
from equisurv.stats.cox_regression import CoxFit
from equisurv.stats.ridge_choice import information_scale


class ScoreTest(NamedTuple):
    chi_square: float
    df: int
    p_value: float


def joint_covariance(fit: CoxFit, horizons: Floats, patients: Ints | None) -> Floats:
    """Of the coefficients, followed by the log baseline hazard at each horizon.

    A ridge counts as a prior, so that intervals allow for the bias of shrinking (Wahba, 1983).
    """
    terms, sets, size = fit.likelihood, fit.likelihood.sets, len(fit.columns)
    inverse = np.linalg.inv(fit.information)
    steps = (sets.times[sets.places] <= horizons[:, None]) * terms.term_weights / fit.totals
    hazard = steps.sum(axis=1, keepdims=True)
    shares = steps / np.where(hazard > 0, hazard, np.inf)
    covariance = np.zeros((size + len(horizons),) * 2)
    if patients is None:
        covariance[:size, :size] = inverse
        covariance[size:, size:] = (shares / terms.term_weights) @ shares.T
    else:
        on_baseline = np.array([-fit.risk * terms.by_row(each / fit.totals) for each in shares])
        on_baseline[:, sets.cases] += shares / terms.term_weights * sets.weight[sets.cases]
        influence = by_patient(np.vstack([fit.influence(), on_baseline]), patients)
        covariance += influence @ influence.T
        covariance[:size, :size] += (inverse * fit.ridge / information_scale(sets)) @ inverse
    # So far the baseline was at fixed coefficients. It falls as they rise.
    moved = np.eye(len(covariance))
    moved[size:, :size] = -shares @ fit.means.T
    return moved @ covariance @ moved.T


def proportional_hazards_tests(
    fit: CoxFit, clock: Floats, subsets: Sequence[Ints], patients: Ints | None
) -> list[ScoreTest]:
    """For each subset of columns, the score test of coefficients that move in line with `clock`.

    `clock` has a value for each time of an event. Grambsch and Therneau, Biometrika 81 (1994).
    """
    at_cases = clock[fit.likelihood.sets.places]
    at_cases = at_cases - at_cases.mean()
    across = fit.information_along(at_cases)
    explained = np.linalg.solve(fit.information, across).T
    if patients is None:
        score = fit.gradient_along(at_cases)
        variance = fit.information_along(at_cases**2) - explained @ across
    else:
        residuals = fit.score_residuals(at_cases)
        score = residuals.sum(axis=1)
        influence = by_patient(residuals - explained @ fit.score_residuals(), patients)
        variance = influence @ influence.T
    tests = []
    for columns in subsets:
        own = np.linalg.pinv(variance[np.ix_(columns, columns)], hermitian=True)
        statistic = float(score[columns] @ own @ score[columns]) if at_cases.any() else np.nan
        tests.append(ScoreTest(statistic, len(columns), float(chdtrc(len(columns), statistic))))
    return tests


def by_patient(influence: Floats, patients: Ints) -> Floats:
    return np.array([np.bincount(patients, each) for each in influence])
