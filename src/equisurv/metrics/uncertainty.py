"""A measure as an estimate with its interval, for the audit and the mitigations alike."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Ints
from equisurv.metrics.at_horizon import Scored, Statistic
from equisurv.metrics.catalogue import CALIBRATION_ERRORS, MEASURES, Measure
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.stats.intervals import Estimate, Multipliers, Scale, students_t, weighted_sum

_ROUNDING_ERROR = 1e-12


def as_estimate(
    statistic: Statistic,
    scored: Scored,
    rows: Ints,
    multipliers: Multipliers,
    support: int,
    scale: Scale = "linear",
) -> Estimate:
    """Without draws, which `Multipliers.with_draws` adds. `rows` place `scored` in the cohort."""
    if isinstance(statistic.value, NotEstimable):
        return Estimate.missing(statistic.value.reason)
    influence = multipliers.by_block(rows, scored.influence(statistic))
    return Estimate(statistic.value, influence, np.zeros(0), support, scale)


def at_one_horizon(
    measure: Measure, scored: Scored, rows: Ints, multipliers: Multipliers
) -> Estimate:
    assert measure.statistic
    if obstacle := scored.obstacle(measure.rests_on):
        return Estimate.missing(obstacle)
    support, statistic = scored.support[measure.rests_on], measure.statistic(scored)
    estimate = as_estimate(statistic, scored, rows, multipliers, support, measure.scale)
    return replace(estimate, freedom=scored.freedom[measure.rests_on])


def estimate_paired_difference(metric: str, estimate: Estimate, baseline: Estimate) -> Estimate:
    """Return `estimate` less `baseline`: one metric of two models, in the same patients.

    The interval comes from the difference of the influences. What widens each model's own interval
    for few outcomes would ignore that the two err together.
    """
    if estimate.influence is None or baseline.influence is None:
        return estimate.minus(baseline)
    difference = weighted_sum([estimate, baseline], [1, -1])
    if metric in CALIBRATION_ERRORS:
        # Noise inflates the smaller error more, and that bias does not cancel.
        lower = estimate.interval[0] - baseline.interval[1]
        upper = estimate.interval[1] - baseline.interval[0]
        return replace(difference, bounds=(lower, upper))
    if abs(difference.value) < _ROUNDING_ERROR:  # it has no variance, and would look significant
        difference = replace(difference, value=0.0)
    measure = MEASURES[metric]
    if not (measure.needs_threshold and measure.scale == "share"):
        return difference
    # Few patients may be classified differently. Half a patient is added in each direction, as by
    # Agresti and Min, Statistics in Medicine 24 (2005).
    variance = difference.variance + 1 / difference.support**2
    margin = float(np.sqrt(variance) * students_t(difference.freedom))
    return replace(difference, bounds=(difference.value - margin, difference.value + margin))


def over_horizons(
    measure: Measure,
    evaluation: Evaluation,
    scored: list[Scored],
    rows: Ints,
    multipliers: Multipliers,
) -> Estimate:
    shares = evaluation.horizon_shares(measure)
    estimates = [
        at_one_horizon(measure, each, rows, multipliers)
        for each, share in zip(scored, shares, strict=True)
        if share
    ]
    mean = weighted_sum(estimates, shares[shares > 0])
    return replace(mean, scale=measure.scale) if mean.is_known else mean
