"""Weights for a search among covariates, on which follow-up may depend though risk does not.

Late recruits, say, are all censored early. Weighted as a whole, only their events would be seen,
and multicalibration would take that for an error. Of prevalent cases, who enter late, it would see
too few events.
"""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.metrics.concordance import c_index
from equisurv.metrics.evaluation import Evaluation
from equisurv.stats.case_control import CensoringModel
from equisurv.stats.censoring_predictors import covariate_scores

MOST_BANDS, ROWS_IN_A_BAND = 10, 200
FEWEST_MISSED = 20


def weighted_for(method: str, evaluation: Evaluation) -> Evaluation:
    """A method that searches the covariates would otherwise learn who is followed."""
    return _with_follow_up_bands(evaluation) if method == "multicalibration" else evaluation


def _with_follow_up_bands(evaluation: Evaluation) -> Evaluation:
    """If covariates clearly predict censoring or entry, each band of that is weighted apart."""
    outcome, x, known = evaluation.outcome, evaluation.x, evaluation.predictors
    cells = len(outcome) // ROWS_IN_A_BAND
    if x is None or known is None or cells < 2:
        return evaluation
    is_lost = outcome.at(evaluation.horizons[-1]).is_lost
    leaving = replace(outcome, cause=is_lost.astype(outcome.cause.dtype))
    # Counted backward, so that those who are there from the start are the censored ones.
    entering = Outcome.of(
        1 + outcome.entry.max() - outcome.entry, outcome.entry > 0, outcome.weight
    )
    scores = [score for each in (leaving, entering) if (score := _clear_score(each, x)) is not None]
    if not scores:
        return evaluation
    count = int(np.clip(cells ** (1 / len(scores)), 2, MOST_BANDS))
    shares = np.arange(1, count) / count
    bands = [np.searchsorted(np.quantile(score, shares), score) for score in scores]
    attributes = np.column_stack([evaluation.attributes, *bands])
    banded = evaluation.weighted_by(
        CensoringModel.of(
            outcome, evaluation.horizons, attributes, known, evaluation.follow_up_strata
        )
    )
    return evaluation if banded.cases_and_controls[-1].fault else banded


def _clear_score(missed: Outcome, x: Floats) -> Floats | None:
    """The covariates' score for going out of sight, if it is 3.5 standard errors above chance."""
    count = missed.event.sum()
    if count < FEWEST_MISSED:
        return None
    score = covariate_scores(missed, x)
    is_clear = c_index(missed, -score, np.zeros(1), "harrell") > 0.5 + 1 / np.sqrt(count)
    return score[:, 0] if is_clear else None
