"""Firth's penalised likelihood, whose maximum is finite under separation or monotone likelihood.

The penalty is half the log determinant of the information matrix. Firth, Biometrika 80 (1993);
Heinze and Schemper, Biometrics 57 (2001) and Statistics in Medicine 21 (2002).
"""

from collections.abc import Callable

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.stats.cox_regression import CoxFit, PartialLikelihood, Ties, as_columns
from equisurv.stats.logistic import LogisticFit, clipped_logit, expit
from equisurv.stats.ridge_choice import information_scale
from equisurv.stats.risk_sets import RiskSets

_OPTIMIZER_OPTIONS = {"gtol": 1e-7, "ftol": 1e-15, "maxiter": 500}


def fit_firth_cox(x: Floats, sets: RiskSets, ridge: Floats, ties: Ties) -> CoxFit:
    """Maximise the log partial likelihood with Firth's penalty.

    The penalty is scaled with the cases' sampling weights, so the scale of those has no effect.

    Args:
        x: The covariates, with shape (rows, columns).
        sets: The risk sets of the cause.
        ridge: An L2 penalty for each column, which also enters the information matrix.
        ties: The method for tied event times.

    Returns:
        The likelihood without Firth's penalty, and its derivatives, at the estimate.
    """
    likelihood = PartialLikelihood(sets, ties)
    columns = as_columns(x)
    penalty_weight = 0.5 / information_scale(sets)

    def compute_objective(coefficients: Floats) -> tuple[float, Floats]:
        fit = CoxFit(likelihood, columns, ridge, coefficients)
        objective = fit.objective + penalty_weight * np.linalg.slogdet(fit.information).logabsdet
        return objective, fit.gradient + penalty_weight * _compute_log_determinant_gradient(fit)

    initial_fit = CoxFit(likelihood, columns, ridge, np.zeros(len(columns)))
    coefficients = _maximize_objective(
        compute_objective, initial_fit.coefficients, initial_fit.information
    )
    return CoxFit(likelihood, columns, ridge, coefficients)


def fit_firth_logistic(
    terms: Floats, is_case: Bools, weights: Floats, ridge: Floats, weight_scale: float
) -> LogisticFit:
    """Maximise the log likelihood of a logistic regression with Firth's penalty.

    Args:
        terms: The design, with shape (terms, rows). The last term is the intercept.
        is_case: Each row's outcome.
        weights: Each row's sampling weight.
        ridge: An L2 penalty for each term, which also enters the information matrix.
        weight_scale: The `information_scale` of `weights`.

    Returns:
        The estimate, with the information and the rows' influence at it.
    """
    penalty_weight = 0.5 / weight_scale

    def compute_information(probabilities: Floats) -> Floats:
        return (terms * (weights * probabilities * (1 - probabilities))) @ terms.T + np.diag(ridge)

    def compute_objective(coefficients: Floats) -> tuple[float, Floats]:
        scores = coefficients @ terms
        probabilities = expit(scores)
        information = compute_information(probabilities)
        objective = weights @ (is_case * scores - np.logaddexp(0, scores))
        objective -= ridge @ coefficients**2 / 2
        objective += penalty_weight * np.linalg.slogdet(information).logabsdet
        score_variances = (np.linalg.solve(information, terms) * terms).sum(axis=0)
        third_moments = probabilities * (1 - probabilities) * (1 - 2 * probabilities)
        residuals = is_case - probabilities + penalty_weight * score_variances * third_moments
        return float(objective), terms @ (weights * residuals) - ridge * coefficients

    start = np.zeros(len(terms))
    start[-1:] = clipped_logit(np.average(is_case, weights=weights, keepdims=True))
    initial_information = compute_information(expit(start @ terms))
    coefficients = _maximize_objective(compute_objective, start, initial_information)
    probabilities = expit(coefficients @ terms)
    information = compute_information(probabilities)
    influence = np.linalg.solve(information, terms) * weights * (is_case - probabilities)
    return LogisticFit(coefficients, influence, True, information)


def _compute_log_determinant_gradient(fit: CoxFit) -> Floats:
    """Contract the risk sets' third central moments with the inverse information, in O(rows)."""
    likelihood = fit.likelihood
    inverse = np.linalg.inv(fit.information)
    increments = likelihood.term_weights / fit.totals
    scaled_means = inverse @ fit.means
    row_norms = (inverse @ fit.columns * fit.columns).sum(axis=0)
    mean_norms = (scaled_means * fit.means).sum(axis=0)
    row_factors = row_norms * likelihood.by_row(increments)
    for column, means in zip(fit.columns, scaled_means, strict=True):
        row_factors -= 2 * column * likelihood.by_row(increments * means)
    term_factors = 2 * mean_norms - likelihood.by_term(fit.risk * row_norms) / fit.totals
    row_sum = fit.columns @ (fit.risk * row_factors)
    return row_sum + fit.means @ (likelihood.term_weights * term_factors)


def _maximize_objective(
    compute_objective: Callable[[Floats], tuple[float, Floats]], start: Floats, information: Floats
) -> Floats:
    """Run L-BFGS in coordinates in which `information` is the identity matrix."""
    from scipy.optimize import minimize  # most fits do not need this import

    transform = np.linalg.inv(np.linalg.cholesky(information)).T

    def compute_loss(position: Floats) -> tuple[float, Floats]:
        objective, gradient = compute_objective(start + transform @ position)
        return -objective, -gradient @ transform

    result = minimize(
        compute_loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=_OPTIMIZER_OPTIONS
    )
    return start + transform @ result.x
