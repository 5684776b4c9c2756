"""What censoring and entry are modelled on: scores that predict the outcome.

Given such a score, what else drives censoring cannot bias a risk, and allowing for it would only
widen the intervals (Hsu, Taylor, Murray and Commenges, Statistics in Medicine 25, 2006). Mixed into
the score, it does harm: among rows of one mixed score, those who are lost sooner differ in risk.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, suggestion
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.stats.cox_regression import fit_cox
from equisurv.stats.logistic import RISK_LIMIT
from equisurv.stats.risk_sets import RiskSets

# Censoring is modelled on risk within each group; or by Kaplan-Meier in each group, or over all.
Censoring = Literal["risk", "group", "pooled"]
_MOST_SPREADS = 3.5
_EVENTS_TO_IGNORE_OVERFITTING = 200  # for each coefficient


def check_censoring(name: str) -> Censoring:
    for known in get_args(Censoring):
        if name == known:
            return known
    raise InputError(f"There is no censoring '{name}'. {suggestion(name, get_args(Censoring))}")


def risk_scores(models: Iterable[Predictions]) -> Floats:
    """Each model's log cumulative hazard, or its score, with shape (rows, horizons, models)."""
    scores = [
        each.risk
        if each.is_score
        else np.log(-np.log1p(-each.risk.clip(RISK_LIMIT, 1 - RISK_LIMIT)))
        for each in models
    ]
    return np.stack(scores, axis=2)


def covariate_scores(outcome: Outcome, x: Floats) -> Floats:
    """A ridge Cox model's score for each cause, with shape (rows, causes), from encoded rows.

    Numbers enter with their squares. A row's own outcome is taken out of its score, to first order.
    """
    x = x.clip(-_MOST_SPREADS, _MOST_SPREADS)
    is_number = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
    design = np.hstack([x, x[:, is_number] ** 2 / 2])
    outcome = replace(outcome, weight=outcome.weight / outcome.weight.mean())
    causes = np.unique(outcome.cause[~outcome.censored])
    scores = np.empty((len(x), len(causes)))
    for own, cause in zip(scores.T, causes, strict=True):
        sets = RiskSets.of_cause(outcome, cause)
        fit = fit_cox(design, sets, design.shape[1], "breslow")
        own[:] = fit.score
        if len(sets.cases) < _EVENTS_TO_IGNORE_OVERFITTING * design.shape[1]:
            pull = np.einsum("ij,ji->i", design - design.mean(axis=0), fit.influence())
            # Rows that are alike keep one score, or their outcomes alone would tell them apart.
            _, first, alike = np.unique(own.round(9), return_index=True, return_inverse=True)
            own[:] = (own[first] - np.bincount(alike, pull) / np.bincount(alike))[alike]
    return scores


def prognostic_scores(outcome: Outcome, predictors: Floats, horizon: float) -> Floats:
    """Several predictors as one score for each cause: their ridge Cox model up to the horizon."""
    outcome = replace(outcome, weight=outcome.weight / outcome.weight.mean())
    centred, spreads = _centred(predictors, outcome.weight / len(outcome))
    design = (centred / spreads[:, None]).clip(-_MOST_SPREADS, _MOST_SPREADS).T
    causes = np.unique(outcome.cause[~outcome.censored])
    scores = np.zeros((len(outcome), len(causes)))
    for own, cause in zip(scores.T, causes, strict=True):
        sets = RiskSets.of_cause(outcome, cause, horizon)
        if design.size and len(sets.cases):
            own[:] = design @ fit_cox(design, sets, design.shape[1], "breslow").coefficients
    return scores


def principal_terms(predictors: Floats, weights: Floats) -> Floats:
    """A hazard model's terms, the most useful first: shape (terms, rows), from (rows, any).

    They are principal components. Scores keep their relative sizes, so a weak one counts little.
    """
    shares = weights / weights.sum()
    centred, spreads = _centred(predictors, shares)
    if not len(centred):
        return centred
    scaled = (centred / np.linalg.norm(spreads)).clip(-_MOST_SPREADS, _MOST_SPREADS)
    axes = np.linalg.eigh(scaled * shares @ scaled.T).eigenvectors.T[::-1]
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)  # the sign is otherwise arbitrary
    return axes @ scaled


def _centred(predictors: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Those that vary, with shape (predictors, rows); and their standard deviations."""
    varying = predictors.T[np.ptp(predictors, axis=0) > 1e-9]
    centred = varying - (varying @ shares)[:, None]
    return centred, np.sqrt(centred**2 @ shares)
