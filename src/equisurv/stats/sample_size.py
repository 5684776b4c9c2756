"""Minimum sample size for a prediction model: Riley and others, BMJ 368 (2020), m441."""

import math

from equisurv.core.errors import InputError

SHRINKAGE = 0.9
MAX_OPTIMISM = 0.05  # in Nagelkerke's R-squared
MAX_RISK_MARGIN = 0.05  # half-width of the 95% confidence interval of the overall risk
DEFAULT_NAGELKERKE_R_SQUARED = 0.15  # their recommendation if no earlier model is known


def compute_max_r_squared(event_proportion: float, *, is_binary: bool) -> float:
    """Return the largest possible Cox-Snell R-squared.

    Args:
        event_proportion: Events per patient, above 0; for a binary outcome also below 1.
        is_binary: Whether the null model is binomial. Otherwise it is exponential.
    """
    log_likelihood = event_proportion * math.log(event_proportion)
    if is_binary:
        log_likelihood += (1 - event_proportion) * math.log1p(-event_proportion)
    else:
        log_likelihood -= event_proportion
    return -math.expm1(2 * log_likelihood)


def compute_sample_size(
    parameter_count: int, event_proportion: float, r_squared: float, *, is_binary: bool
) -> int:
    """Return the smallest number of patients that meets the criteria of `pmsampsize`.

    They limit the expected shrinkage, the optimism in R-squared and, for a binary outcome, the
    margin of error in the overall risk.

    Args:
        parameter_count: The number of coefficients, without the intercept.
        event_proportion, is_binary: As for `compute_max_r_squared`.
        r_squared: The model's anticipated Cox-Snell R-squared.
    """
    max_r_squared = compute_max_r_squared(event_proportion, is_binary=is_binary)
    if not 0 < r_squared < max_r_squared:
        raise InputError(
            f"r_squared={r_squared:g}: a Cox-Snell R-squared must be above 0 and below "
            f"{max_r_squared:.3f}, its maximum for this outcome. Multiply a Nagelkerke R-squared "
            "by that maximum."
        )
    optimism_shrinkage = r_squared / (r_squared + MAX_OPTIMISM * max_r_squared)
    sizes = [
        parameter_count / ((shrinkage - 1) * math.log1p(-r_squared / shrinkage))
        for shrinkage in (SHRINKAGE, optimism_shrinkage)
    ]
    if is_binary:
        sizes.append((1.96 / MAX_RISK_MARGIN) ** 2 * event_proportion * (1 - event_proportion))
    return math.ceil(max(sizes))
