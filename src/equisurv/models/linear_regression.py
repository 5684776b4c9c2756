"""The linear Cox or logistic model, solved exactly."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import Split
from equisurv.models.predictor import Predictor
from equisurv.models.regressions import FREE, HELD, Regression, completed, is_rare_competing_cause
from equisurv.models.spec import ModelSpec

SAFETY_RIDGE = 0.1
_UNBOUNDED_VARIANCE = 1e3
# Above this number of columns, a fit made only to detect separation would cost too much.
_MAX_DETECTION_COLUMNS = 200


class _Solution(NamedTuple):
    """Each array has a value for each encoded column."""

    coefficients: Floats
    ridge: Floats
    is_separated: Bools


def fit_linear(spec: ModelSpec, split: Split) -> Predictor:
    solutions = [_solve(spec, split, 1 + cause) for cause in range(split.causes)]
    coefficients, ridge, is_separated = map(np.column_stack, zip(*solutions, strict=True))
    weights = {"weight0": coefficients[None], "ridge": ridge}
    if spec.solver == "newton" and spec.ridge is None:
        weights["is_separated"] = is_separated
    return completed(Predictor.of(spec, split, weights), split.train)


def detect_separation(
    spec: ModelSpec, x: Floats, outcome: Outcome, widths: list[int], cause: int
) -> Bools:
    """Flag the columns of `x` whose coefficient for `cause` is infinite in a linear model.

    `widths` gives the number of columns of each term, and `spec` the loss.
    """
    regression = Regression(spec, x, outcome, cause)
    ridge = _build_default_ridge(regression, widths)
    if FREE not in ridge or x.shape[1] > _MAX_DETECTION_COLUMNS:
        return regression.find_one_sided_columns()
    return regression.find_separated_columns(regression.fit(ridge), ridge)


def _solve(spec: ModelSpec, split: Split, cause: int) -> _Solution:
    """By default, use maximum likelihood; and Firth's penalty if an estimate would be infinite."""
    x = split.train.x
    outcome = split.train.outcome
    ridge = np.full(x.shape[1], spec.ridge or SAFETY_RIDGE)
    is_separated = np.zeros(x.shape[1], dtype=bool)
    if spec.solver == "scikit-survival":
        from sksurv.linear_model import CoxPHSurvivalAnalysis

        model = CoxPHSurvivalAnalysis(alpha=ridge[0], ties=spec.ties)
        return _Solution(model.fit(x.astype(float), outcome.to_y()).coef_, ridge, is_separated)
    if is_rare_competing_cause(split, cause):
        return _Solution(np.zeros(len(ridge)), np.full(len(ridge), HELD), is_separated)
    regression = Regression(spec, x, outcome, cause)
    if spec.ridge is not None:
        return _Solution(regression.fit(ridge).coefficients, ridge, is_separated)

    ridge = _build_default_ridge(regression, split.widths)
    if FREE in ridge:
        fit = regression.fit(ridge)
        is_separated = regression.find_separated_columns(fit, ridge)
        information = (
            regression.compute_null_information(ridge) if is_separated.any() else fit.information
        )
        is_collinear = np.abs(np.linalg.inv(information).diagonal()) > _UNBOUNDED_VARIANCE
        if not (is_collinear.any() or is_separated.any()):
            return _Solution(fit.coefficients, ridge, is_separated)
        ridge[is_collinear] = SAFETY_RIDGE
    else:
        is_separated = regression.find_one_sided_columns()
    regression = replace(regression, uses_firth=bool(is_separated.any()))
    return _Solution(regression.fit(ridge).coefficients, ridge, is_separated)


def _build_default_ridge(regression: Regression, widths: list[int]) -> Floats:
    """Fix each reference level at 0. With no more events than coefficients, shrink all instead."""
    stops = accumulate(widths)
    references = [stop - width for stop, width in zip(stops, widths, strict=True) if width > 1]
    column_count = sum(widths)
    if len(regression.sets.cases) <= column_count - len(references):
        return np.full(column_count, SAFETY_RIDGE)
    ridge = np.full(column_count, FREE)
    ridge[references] = HELD
    return ridge
