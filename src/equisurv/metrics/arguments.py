"""From the arrays that `es.metrics` is given, to an evaluation and predictions."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import (
    Floats,
    Ints,
    as_floats,
    check_horizons,
    check_same_rows,
    check_survival,
)
from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.follow_up_predictors import build_model_predictors
from equisurv.stats.censoring_predictors import check_censoring, risk_scores

_CHECKED_ROWS = 2000
_CLEAR_Z = 4


def for_accuracy(
    outcome: Outcome,
    survival: ArrayLike | None,
    risk: ArrayLike | None,
    horizons: ArrayLike,
    groups: ArrayLike | None = None,
    train: tuple[ArrayLike, ArrayLike] | None = None,
    censoring: str = "group",
) -> tuple[Evaluation, Predictions]:
    if risk is not None and survival is None:
        survival = 1 - as_floats(risk, "risk")
    elif risk is not None or survival is None:
        raise InputError("Pass either survival or risk.")
    elif outcome.has_competing:
        raise InputError(
            "With competing events, one minus survival is not the risk of the event. Pass its "
            "cumulative incidence, as risk."
        )
    values, grid = check_survival(survival, len(outcome)), check_horizons(horizons)
    if values.shape[1] != len(grid):
        raise InputError(f"survival has {values.shape[1]} columns for {len(grid)} horizons.")
    if groups is not None and train is not None:
        raise InputError("Pass groups or train, not both: the paper has one censoring curve.")
    predictions = Predictions.from_survival(values, grid)
    _check_direction(outcome, predictions)
    codes, rows = group_codes(groups, len(outcome)), outcome.is_ever_at_risk
    if not rows.all():
        outcome, codes, predictions = outcome.take(rows), codes[rows], predictions.take(rows)
    evaluation = Evaluation(outcome, grid, codes, censoring=check_censoring(censoring))
    if train is not None:
        if outcome.has_competing or outcome.has_late_entry:
            raise InputError("The paper's convention, `train`, has no competing risks or entry.")
        reference = Outcome.checked(*train)
        training = Evaluation(reference, grid, group_codes(None, len(reference)))
        return replace(evaluation, training=training), predictions
    if censoring == "risk":
        evaluation = replace(
            evaluation,
            predictors=risk_scores([predictions]),
            follow_up_predictors=build_model_predictors({"risk": predictions}),
        )
    return evaluation, predictions


def checked_outcome(
    time: ArrayLike, event: ArrayLike, weights: Any, competing: Any, entry: Any, **paired: Any
) -> Outcome:
    check_same_rows(time=time, **paired, weights=weights)
    return Outcome.checked(time, event, weights, competing, entry)


def checked_rows(X: ArrayLike, count: int, alpha: float) -> Floats:
    rows = as_floats(X, "X")
    if rows.ndim != 2 or len(rows) != count or not np.isfinite(rows.sum()):
        raise InputError(f"X must be a matrix of {count:,} rows with no missing value.")
    if not 0 <= alpha < np.inf:
        raise InputError(f"alpha must be zero or more; got {alpha}.")
    return rows


def group_codes(groups: ArrayLike | None, rows: int) -> Ints:
    """Shape (rows, attributes)."""
    if groups is None:
        return np.zeros((rows, 0), dtype=int)
    labels = np.asarray(groups)
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise InputError(f"groups must have {rows:,} rows; its shape is {labels.shape}.")
    # Mixed values and None cannot be sorted as they are.
    columns = (labels.astype(str) if labels.dtype == object else labels).reshape(rows, -1).T
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])


def _check_direction(outcome: Outcome, predictions: Predictions) -> None:
    """Risks that are passed as survival rise with time, and are higher in the early events."""
    rows = slice(None, None, -(-len(outcome) // _CHECKED_ROWS))
    time, event, sample = outcome.time[rows], outcome.event[rows], predictions.take(rows)
    if sample.is_reversed:
        raise InputError(
            "survival rises from one horizon to the next, as risks do. Pass 1 - risk, with its "
            "columns in the order of the horizons."
        )
    is_early = time <= time.mean()
    cases, controls = sample.risk[is_early & event, -1], sample.risk[~is_early, -1]
    if min(len(cases), len(controls)) >= 10:
        error = np.sqrt(cases.var() / len(cases) + controls.var() / len(controls))
        if controls.mean() - cases.mean() > _CLEAR_Z * error + 1e-9:
            warnings.warn(
                "survival is clearly higher in those with an early event, which is worse than "
                "chance. If these are risks, pass 1 - risk.",
                stacklevel=4,
            )
