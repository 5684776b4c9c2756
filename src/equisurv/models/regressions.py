"""The two regressions that are solved exactly: Cox's for a time, and the logistic for a label."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.core.risk_table import COMPETING
from equisurv.models.baselines import with_baseline
from equisurv.models.encoded_rows import EncodedRows, Split
from equisurv.models.predictor import Predictor
from equisurv.models.spec import ModelSpec
from equisurv.stats.cox_regression import CoxFit, PartialLikelihood, as_columns, fit_cox
from equisurv.stats.firth import fit_firth_cox, fit_firth_logistic
from equisurv.stats.logistic import LogisticFit, clipped_logit, fit_logistic
from equisurv.stats.ridge_choice import Slopes, information_scale
from equisurv.stats.risk_sets import RiskSets

# Ridges that leave a coefficient free, and that hold it at zero.
FREE, HELD = 1e-9, 1e12
# At a finite maximum, a further Newton step moves the linear predictor by about 0. Under
# separation it moves it by about 1, however long the solver has run.
_MIN_DIVERGING_STEP = 0.1


@dataclass(frozen=True)
class Regression:
    """Of one cause on `x`. Logistic coefficients are log odds of no event, as a network's are."""

    spec: ModelSpec
    x: Floats
    outcome: Outcome
    cause: int
    uses_firth: bool = False

    @cached_property
    def sets(self) -> RiskSets:
        return RiskSets.of_cause(self.outcome, self.cause)

    def fit(self, ridge: Floats, start: Floats | None = None) -> Slopes:
        if self.spec.loss == "cox" and self.uses_firth:
            return fit_firth_cox(self.x, self.sets, ridge, self.spec.ties)
        if self.spec.loss == "cox":
            return fit_cox(self.x, self.sets, ridge, self.spec.ties, start)
        is_used, found = ridge < HELD, self.logistic(ridge, start)
        coefficients, information = np.zeros(len(ridge)), np.diag(ridge)
        coefficients[is_used], both = found.coefficients[:-1], found.information
        with_intercept = np.outer(both[-1, :-1], both[-1, :-1]) / both[-1, -1]
        information[np.ix_(is_used, is_used)] = both[:-1, :-1] - with_intercept
        newton_step = np.zeros(len(ridge))
        newton_step[is_used] = found.influence[:-1].sum(axis=1)
        return _Solved(coefficients, information, newton_step)

    def find_one_sided_columns(self) -> Bools:
        """Flag each column of `x` whose minimum or maximum is the value of all the cases.

        For a label, the controls are tested too.
        """
        is_case = self.outcome.cause == self.cause
        minima = self.x.min(axis=0)
        maxima = self.x.max(axis=0)
        is_one_sided = np.zeros(self.x.shape[1], dtype=bool)
        for is_selected in [is_case] if self.spec.loss == "cox" else [is_case, ~is_case]:
            values = self.x[is_selected]
            is_one_sided |= (values == minima).all(axis=0) | (values == maxima).all(axis=0)
        return is_one_sided & (minima < maxima)

    def find_separated_columns(self, fit: Slopes, ridge: Floats) -> Bools:
        """Flag the columns of `x` that diverge in `fit`, which is the result of `fit(ridge)`."""
        if isinstance(fit, CoxFit):
            gradient = fit.gradient + ridge * fit.coefficients
            newton_step: Floats = np.linalg.solve(fit.information, gradient)
        else:
            assert isinstance(fit, _Solved)
            newton_step = fit.newton_step
        is_diverging = np.abs(newton_step) * np.ptp(self.x, axis=0) > _MIN_DIVERGING_STEP
        # Steps along collinear columns cancel each other.
        is_diverging &= np.ptp(self.x @ newton_step) > _MIN_DIVERGING_STEP
        return is_diverging | self.find_one_sided_columns()

    def compute_null_information(self, ridge: Floats) -> Floats:
        """Return the information of the slopes where all are 0, with shape (columns, columns)."""
        columns = as_columns(self.x)
        if self.spec.loss == "cox":
            likelihood = PartialLikelihood(self.sets, self.spec.ties)
            return CoxFit(likelihood, columns, ridge, np.zeros(len(ridge))).information
        weights = self.outcome.weight
        prevalence = np.average(self.outcome.event, weights=weights)
        covariance = np.cov(columns, aweights=weights, ddof=0)
        return prevalence * (1 - prevalence) * weights.sum() * covariance + np.diag(ridge)

    def logistic(self, ridge: Floats, start: Floats | None = None) -> LogisticFit:
        """On the columns that are not held at zero, and then the intercept."""
        is_used = ridge < HELD
        terms = np.vstack([self.x.T[is_used], np.ones(len(self.x))])
        is_spared, weight = ~self.outcome.event, self.outcome.weight
        if start is not None:
            share = np.average(is_spared, weights=weight, keepdims=True)
            start = np.append(start[is_used], clipped_logit(share))
        prior = np.append(ridge[is_used], 0)
        if self.uses_firth:
            return fit_firth_logistic(terms, is_spared, weight, prior, information_scale(self.sets))
        return fit_logistic(terms, is_spared, weight, prior=prior, start=start)


class _Solved(NamedTuple):
    coefficients: Floats
    information: Floats
    newton_step: Floats  # toward the maximum of the likelihood without the ridge


def is_rare_competing_cause(split: Split, cause: int) -> bool:
    """Whether `cause` is the competing event, and fewer than `min_group` patients had it.

    Its coefficients are then fixed at 0, since estimates would reveal those patients' covariates.
    """
    patients = Patients(split.train.clusters, split.min_group)
    return cause == COMPETING and not patients.suffice(split.train.outcome.competing)


def completed(model: Predictor, rows: EncodedRows, scores: Floats | None = None) -> Predictor:
    """With its baseline hazard, and any intercept. `scores` are its outputs, if at hand."""
    if model.spec.loss == "logistic":
        scores = model.outputs(rows.x) if scores is None else scores
        ones, outcome = np.ones((1, len(rows))), rows.outcome
        intercept = fit_logistic(ones, ~outcome.event, outcome.weight, scores[:, 0].astype(float))
        model = replace(model, shift=intercept.coefficients)
    return with_baseline(model, rows, scores)
