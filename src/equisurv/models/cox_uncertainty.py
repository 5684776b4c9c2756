"""What an exact regression keeps of its own uncertainty, and each patient's interval from that."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from equisurv.core.arrays import Floats, Ints
from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.encoding import Encoder
from equisurv.models.predictor import Predictor
from equisurv.models.regressions import FREE, HELD, Regression
from equisurv.stats.cox_inference import by_patient, joint_covariance, proportional_hazards_tests
from equisurv.stats.cox_regression import CoxFit, PartialLikelihood, as_columns
from equisurv.stats.intervals import Z
from equisurv.stats.ridge_choice import information_scale
from equisurv.stats.risk_sets import RiskSets

MOST_COEFFICIENTS = 2000
ALL_COVARIATES = "(all)"
FEWEST_FOR_ROBUST = 30
_NUDGE = 1e-4


def with_inference(
    model: Predictor, rows: EncodedRows, encoder: Encoder, min_group: int
) -> tuple[Predictor, dict[str, Any]]:
    """The model with its covariance; and for a linear one, its tests of proportional hazards."""
    # With fewer patients than an embedding has numbers, a covariance would tell who they were.
    if len(model.coefficients) > MOST_COEFFICIENTS or encoder.image:
        return model, {}
    outcome, columns = rows.outcome, as_columns(model.design(rows.x))
    patients = rows.patient if outcome.has_weights else rows.clusters
    owner, covariances, tests = np.repeat(encoder.owners, encoder.widths), [], list[Any]()
    for cause, ridge in enumerate(model.weights["ridge"].T):
        if model.spec.loss == "logistic":
            regression = Regression(model.spec, columns.T, outcome, 1, model.uses_firth)
            covariances.append(_logistic_covariance(regression, ridge, patients))
            tests.append([])
            continue
        sets = RiskSets.of_cause(outcome, 1 + cause)
        likelihood = PartialLikelihood(sets, model.spec.ties)
        fit = CoxFit(likelihood, columns, ridge, model.coefficients[:, cause])
        covariances.append(joint_covariance(fit, model.horizons, patients))
        if model.spec.has_coefficients:
            subsets = {
                name: np.flatnonzero((owner == at) & (ridge == FREE))
                for at, name in enumerate(encoder.names)
            }
            subsets[ALL_COVARIATES] = np.flatnonzero(ridge == FREE)
            subsets = {name: each for name, each in subsets.items() if len(each)}
            clock = _share_with_event(outcome, 1 + cause, sets.times)
            found = proportional_hazards_tests(fit, clock, list(subsets.values()), patients)
            tests.append(
                [
                    [name, *test]
                    for name, test in zip(subsets, found, strict=True)
                    if test.p_value >= 0
                ]
            )
    # How many patients had each cause, as far as that limits what may be shown or trusted.
    counts = [
        len(np.unique(rows.patient[outcome.cause == 1 + cause])) for cause in range(model.causes)
    ]
    about = {
        "is_robust": patients is not None,
        "proportional_hazards": tests,
        "has_few_events": [count < FEWEST_FOR_ROBUST for count in counts],
        "may_be_shown": [count >= min_group for count in counts],
    }
    return replace(model, covariance=np.array(covariances)), about


def _logistic_covariance(regression: Regression, ridge: Floats, patients: Ints | None) -> Floats:
    """As `joint_covariance`, with the intercept last."""
    fit, is_used = regression.logistic(ridge), np.append(ridge < HELD, True)
    found = inverse = np.linalg.inv(fit.information)
    if patients is not None:
        influence, prior = by_patient(fit.influence, patients), np.append(ridge, 0)[is_used]
        found = influence @ influence.T
        found += (inverse * prior / information_scale(regression.sets)) @ inverse
    covariance = np.zeros((len(is_used), len(is_used)))
    covariance[np.ix_(is_used, is_used)] = found
    return covariance


def check_has_intervals(model: Predictor) -> None:
    if model.covariance is None:
        raise InputError(
            "This model gives no intervals. Cox, logistic and spline models do, with no image, no "
            f"fairness penalty and up to {MOST_COEFFICIENTS:,} coefficients. If yours is one of "
            "those, fit it again."
        )


def risk_intervals(model: Predictor, x: Floats) -> Floats:
    """95% bounds, with shape (rows, 2, horizons), by the delta method on log(-log(1 - risk)).

    A logistic model's are on the log odds. With competing events, each cause's error at a horizon
    is taken to hold at all earlier times.
    """
    assert model.covariance is not None
    design, outputs = model.design(x), model.outputs(x)

    def linked(outputs: Floats) -> Floats:
        if model.spec.loss == "logistic":
            return -outputs
        return np.log(
            -np.log(model.link.at_horizons(outputs).without_event.clip(1e-300, 1 - 1e-15))
        )

    middle, size = linked(outputs), design.shape[1]
    variance = np.zeros_like(middle)
    for nudge, covariance in zip(np.eye(model.causes) * _NUDGE, model.covariance, strict=True):
        spread = design @ covariance[:size]
        own = (spread[:, :size] * design).sum(axis=1, keepdims=True) + 2 * spread[:, size:]
        slope = (linked(outputs + nudge) - middle) / _NUDGE
        variance += slope**2 * (own + covariance.diagonal()[size:])
    margin = Z * np.sqrt(variance.clip(0, 100))
    margin[:, model.baseline.at(model.horizons)[:, 0] == 0] = np.nan  # before any event
    bounds = np.stack([middle - margin, middle + margin], axis=1)
    return expit(bounds) if model.spec.loss == "logistic" else -np.expm1(-np.exp(bounds))


def _share_with_event(outcome: Outcome, cause: int, times: Floats) -> Floats:
    """One minus the cause's Kaplan-Meier curve just before each time, as in R's `cox.zph`."""
    own = Outcome.of(outcome.time, outcome.cause == cause, outcome.weight, entry=outcome.entry)
    return 1 - np.append(1, own.risk_table.survival.at(times)[:-1])
