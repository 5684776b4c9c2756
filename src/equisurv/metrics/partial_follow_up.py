"""Metrics that use each row's own follow-up, however short, and need no censoring weights."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.core.risk_table import step_factors
from equisurv.metrics.at_horizon import Statistic
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.stats.cox_regression import fit_cox
from equisurv.stats.logistic import RISK_LIMIT
from equisurv.stats.risk_sets import RiskSets

# Relative to the pooled hazard. One event where a model's curve is flat would otherwise decide all.
MIN_RELATIVE_HAZARD = 1e-3


def compute_log_likelihoods(outcome: Outcome, predictions: Predictions) -> Floats:
    """Return each row's censored log-likelihood up to each horizon, less the null model's.

    The null model is the Nelson-Aalen curve of all rows. Between two horizons, a row's predicted
    hazard is taken as proportional to that curve's.

    Args:
        outcome: The rows' follow-up, without competing events.
        predictions: Their risks.

    Returns:
        An array of shape (rows, horizons).
    """
    table = outcome.risk_table
    pooled_steps = 1 - step_factors(table.events, table.at_risk)
    pooled_hazard = np.cumulative_sum(pooled_steps, include_initial=True)
    at_entry = pooled_hazard[table.first]
    at_exit = pooled_hazard[table.slot + 1]
    risk = predictions.risk.clip(max=1 - RISK_LIMIT)
    increments = np.diff(-np.log1p(-risk), axis=1, prepend=0)
    terms = np.zeros(risk.shape)
    start_time = -np.inf
    start = 0.0
    for step, horizon in enumerate(predictions.horizons):
        end = pooled_hazard[np.searchsorted(table.times, horizon, "right")]
        if end > start:
            relative_hazard = (increments[:, step] / (end - start)).clip(min=MIN_RELATIVE_HAZARD)
            exposure = at_exit.clip(start, end) - at_entry.clip(start, end)
            has_event = outcome.event & (outcome.time > start_time) & (outcome.time <= horizon)
            terms[:, step] = has_event * np.log(relative_hazard) - (relative_hazard - 1) * exposure
        start_time = horizon
        start = end
    return terms.cumsum(axis=1)


def estimate_log_hazard_ratio(
    outcome: Outcome, horizon: float, score: Floats, is_exposed: Bools
) -> Statistic:
    """Compare the event rates of two sets of rows that have the same predicted risk.

    Args:
        outcome: The rows' follow-up, which counts up to `horizon`.
        score: The model's log cumulative hazard at the horizon, with shape (rows,).
        is_exposed: Marks the rows in the numerator of the ratio.

    Returns:
        The coefficient of `is_exposed` in a Cox regression that adjusts for `score`.
    """
    columns = [is_exposed - is_exposed.mean()]
    if np.ptp(score[is_exposed]) or np.ptp(score[~is_exposed]):
        columns.append((score - score.mean()) / score.std())
    elif np.ptp(score):
        return Statistic(NotEstimable("their predictions do not overlap with the others'"))
    risk_sets = RiskSets.of_cause(outcome, until=horizon)
    risk_sets = replace(risk_sets, weight=risk_sets.weight / risk_sets.weight.mean())
    try:
        fit = fit_cox(np.column_stack(columns), risk_sets, 0, "efron")
        return Statistic(float(fit.coefficients[0]), direct=fit.influence()[0])
    except np.linalg.LinAlgError:
        return Statistic(NotEstimable("the fit does not converge"))
