"""The statement of whether a cohort is large enough for a regression on its covariates."""

import math

import numpy as np

from equisurv.core.cohort import Cohort
from equisurv.io.spelling import counted
from equisurv.stats.sample_size import (
    DEFAULT_NAGELKERKE_R_SQUARED,
    compute_max_r_squared,
    compute_sample_size,
)


def describe_sample_size(cohort: Cohort, r_squared: float | None = None) -> str:
    """Compare the cohort's size with the minimum by Riley's criteria.

    Args:
        cohort: A cohort that was read from a user's file.
        r_squared: The anticipated Cox-Snell R-squared. By default, 15% of its maximum.

    Returns:
        Sentences with the conclusion, the minimum size and the assumed R-squared.
    """
    schema = cohort.about.schema
    assert schema
    event_count = cohort.patients.count(cohort.event)
    if schema.image:
        return (
            f"{event_count:,} patients have the outcome. No rule says how many a model of images "
            "needs, so go by the intervals."
        )
    parameter_count = sum(
        len(column.levels) - 1 if column.type == "category" else 1 + column.models_missing
        for column in schema.with_role("covariate")
    )
    patient_count = cohort.patients.count(np.arange(len(cohort)))
    is_binary = cohort.outcome.is_label
    proportion = float(cohort.event.mean()) if is_binary else event_count / patient_count
    max_r_squared = compute_max_r_squared(proportion, is_binary=is_binary)
    if r_squared is None:
        r_squared = DEFAULT_NAGELKERKE_R_SQUARED * max_r_squared
    min_count = compute_sample_size(parameter_count, proportion, r_squared, is_binary=is_binary)

    is_enough = patient_count >= min_count
    sentences = [
        f"The {patient_count:,} patients are {'enough' if is_enough else 'too few'} for a "
        f"regression on {counted(parameter_count, 'coefficient')}, which needs {min_count:,} "
        f"patients with {math.ceil(min_count * proportion):,} events (Riley et al., BMJ 2020).",
        f"That assumes a Cox-Snell R-squared of {r_squared:.3g}, {r_squared / max_r_squared:.0%} "
        f"of its maximum of {max_r_squared:.3g}; --r-squared sets another.",
    ]
    if not is_enough:
        model = "Logistic" if is_binary else "Cox"
        sentences.append(
            f"Expect {model} to overfit: use fewer covariates, or Spline{model}, which shrinks."
        )
    return " ".join(sentences)
