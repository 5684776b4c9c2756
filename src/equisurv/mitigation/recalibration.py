"""Logistic recalibration, in which groups and intersections borrow from each other."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from equisurv.core.arrays import Floats, Ints
from equisurv.core.predictions import never_falling
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.risk_bounds import estimate_risk_bounds, rescale_risk
from equisurv.stats.logistic import clipped_logit, fit_logistic
from equisurv.stats.partial_pooling import SpreadPrior, partially_pooled

# Models that are moved are often off in level, and less often in slope.
SHIFTS = SpreadPrior(
    shared={0.35: 0.1, 0.9: 0.5, 3.0: 0.4},
    own={0.0: 0.04, 0.25: 0.12, 0.5: 0.56, 1.0: 0.28},
)
TILTS = SpreadPrior(
    shared={0.0: 0.5, 0.15: 0.25, 0.4: 0.2, 1.5: 0.05},
    own={0.0: 0.7, 0.1: 0.15, 0.25: 0.1, 0.6: 0.05},
)
_STEPS = 4
_LEAST_SLOPE = 0.05  # keeps the order of a group's risks
_WEAK_PRIOR = 0.1
_ROWS_TO_TRUST_NOISE = 100


@dataclass(frozen=True)
class Recalibration:
    """A line for each group on the logit of risk, or on a score, weighted for censoring.

    Where the data show no difference, the groups share nearly one line. Risks are first rescaled to
    each horizon's `risk_bounds`, which are empty before format 3 and for a score.
    """

    lines: list[list[list[float]]]  # by group, then by horizon: intercept and slope
    is_score: bool = False
    risk_bounds: list[list[float]] = field(default_factory=list)

    @classmethod
    def learn(cls, sample: LearningRows, weight: float = 0) -> Self:
        steps = range(sample.risk.shape[1])
        bounds = [] if sample.is_score else [_estimate_bounds(sample, step) for step in steps]
        rescaled = replace(sample, risk=rescale_risk(sample.risk, bounds))
        lines = [_lines(rescaled, step) for step in steps]
        return cls(np.swapaxes(lines, 0, 1).tolist(), sample.is_score, bounds)

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        lines = np.array(self.lines)[group]
        score = risk if self.is_score else clipped_logit(rescale_risk(risk, self.risk_bounds))
        return never_falling(expit(lines[..., 0] + lines[..., 1] * score))


def _estimate_bounds(sample: LearningRows, step: int) -> list[float]:
    weights = sample.cases[:, step] + sample.controls[:, step]
    is_known = weights > 0
    is_case = sample.cases[is_known, step] > 0
    return estimate_risk_bounds(sample.risk[is_known, step], is_case, weights[is_known])


def _lines(sample: LearningRows, step: int) -> Floats:
    """With shape (groups, 2). The likelihood is taken as normal around the last step's fit."""
    own = sample.take(sample.cases[:, step] + sample.controls[:, step] > 0)
    weights, is_case, group = (
        own.cases[:, step] + own.controls[:, step],
        own.cases[:, step] > 0,
        own.group,
    )
    given = own.risk[:, step] if own.is_score else clipped_logit(own.risk[:, step])
    if not len(given):
        return np.tile([0.0, 1.0], (own.groups, 1))
    centre, spread = given.mean(), given.std() or 1
    terms = np.stack([np.ones(len(given)), (given - centre) / spread])
    fitted = fit_logistic(
        terms, is_case, weights, 0 if own.is_score else given, _WEAK_PRIOR
    ).coefficients
    common = np.array(
        [fitted[0] - fitted[1] * centre / spread, fitted[1] / spread + (not own.is_score)]
    )
    # A score has no right line to stay at, so it starts from the common one.
    start = common if own.is_score else np.array([0.0, 1.0])
    score, now = start[0] + start[1] * given, common[0] + common[1] * given

    def sums(values: Floats) -> Floats:
        return np.bincount(group, values, own.groups)

    weights = weights * _worth(own, weights, is_case - expit(now), expit(now))[group]
    has_own, levels = np.isin(np.arange(own.groups), own.ruled), own.levels
    levels = np.zeros((own.groups, 1), dtype=int) if levels is None else levels
    for _ in range(_STEPS):
        information = weights * (expit(now) * expit(-now)).clip(min=1e-4)
        pull = weights * (is_case - expit(now)) + information * (now - score)
        precision, middle = sums(information), np.average(score, weights=information)
        # About a group's own mean score, its level and its slope are estimated independently.
        means = np.divide(
            sums(information * score),
            precision,
            out=np.full(own.groups, middle),
            where=precision > 0,
        )
        centred = score - means[group]
        tilts = partially_pooled(
            sums(pull * centred), sums(information * centred**2), levels, has_own, TILTS
        )
        tilts = tilts.clip(min=_LEAST_SLOPE - 1)
        implied = tilts * (means - middle)
        shifts = partially_pooled(
            sums(pull) - precision * implied, precision, levels, has_own, SHIFTS
        )
        intercepts = shifts - tilts * middle
        now = intercepts[group] + (1 + tilts[group]) * score
    lines = np.column_stack([intercepts + (1 + tilts) * start[0], (1 + tilts) * start[1]])
    if own.groups > 1 and not has_own.all():
        lines[~has_own] = _lines(sample.as_one_group(), step)
    return lines


def _worth(rows: LearningRows, weights: Floats, residuals: Floats, risk: Floats) -> Floats:
    """For each group, what makes its weights count as the independent rows that they are worth."""
    expected, squares = weights * risk * (1 - risk), (weights * residuals) ** 2
    overall, prior = (
        expected.sum() / (squares.sum() or 1),
        _ROWS_TO_TRUST_NOISE * squares.mean() or 1,
    )
    by_group = [np.bincount(rows.group, each, rows.groups) for each in (expected, squares)]
    clustering = max(rows.noise(weights * residuals) / (squares.sum() or 1), 1)
    return (by_group[0] + prior * overall) / (by_group[1] + prior) / clustering
