"""Rescaling risks that are saturated at 0 or 1, so that their logits are finite and plausible.

A vote fraction or a rounded risk of 0 stands for a small positive risk. With its logit clipped at
-13.8, the few events among such rows would determine a logistic recalibration's slope.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit

from equisurv.core.arrays import Bools, Floats
from equisurv.stats.logistic import clipped_logit, fit_logistic

# A fixed grid, so that a stored bound is not any patient's risk.
_MARGINS = (0.0, 1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3)
_SATURATION_LIMIT = 1e-4
_MIN_SATURATED_PROPORTION = 0.01
_MIN_EXACT_COUNT = 3
_MIN_LOG_LIKELIHOOD_GAIN = 2.0  # about the 5% level of a likelihood ratio test
_PRIOR_PRECISION = 0.1


def rescale_risk(risk: Floats, bounds: Sequence[Sequence[float]]) -> Floats:
    """Map risks linearly from [0, 1] onto each horizon's bounds, which preserves their order.

    Args:
        risk: Shape (rows, horizons).
        bounds: The lower and upper bound for each horizon. If empty, `risk` is unchanged.
    """
    if not bounds:
        return risk
    lower, upper = np.array(bounds).T
    return lower + (upper - lower) * risk


def estimate_risk_bounds(risk: Floats, is_case: Bools, weights: Floats) -> list[float]:
    """Estimate the risks that 0 and 1 stand for, by the profile likelihood of a recalibration.

    Args:
        risk, is_case, weights: One horizon's predictions, outcomes and weights, with shape (rows,).

    Returns:
        The lower and the upper bound. They are 0 and 1 unless that end is saturated and another
        value fits significantly better.
    """

    def compute_penalized_loss(margins: Floats) -> float:
        logits = clipped_logit(margins[0] + (1 - margins.sum()) * risk)
        terms = np.stack([np.ones(len(risk)), logits])
        # The prior centers the slope on 1, which identifies the bounds if all risks are 0 or 1.
        prior_mean = np.array([0.0, 1.0])
        fit = fit_logistic(terms, is_case, weights, logits, _PRIOR_PRECISION)
        scores = (prior_mean + fit.coefficients) @ terms
        loss = -weights @ log_expit(np.where(is_case, scores, -scores))
        loss += _PRIOR_PRECISION / 2 * fit.coefficients @ fit.coefficients
        return float(loss + _MIN_LOG_LIKELIHOOD_GAIN * np.count_nonzero(margins))

    saturated_ends = [end for end in (0, 1) if _is_saturated(np.abs(risk - end))]
    margins = np.zeros(2)
    for end in saturated_ends * len(saturated_ends):  # two passes if both ends are saturated
        candidates = np.tile(margins, (len(_MARGINS), 1))
        candidates[:, end] = _MARGINS
        margins = min(candidates, key=compute_penalized_loss)
    return [float(margins[0]), float(1 - margins[1])]


def _is_saturated(distances: Floats) -> bool:
    """Return whether several risks equal the end of the scale, or many are almost equal to it."""
    if not distances.size:
        return False
    proportion = np.mean(distances <= _SATURATION_LIMIT)
    exact_count = np.count_nonzero(distances == 0)
    return bool(exact_count >= _MIN_EXACT_COUNT or proportion >= _MIN_SATURATED_PROPORTION)
