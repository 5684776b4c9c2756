"""Measures of accuracy and fairness, as functions of arrays.

`survival` always has shape (rows, horizons). Every measure takes row `weights`, and returns a
`NotEstimable` (a NaN with a `reason`) where the data cannot give it.
"""

from equisurv.metrics.functions import (
    censoring_group_fairness,
    censoring_individual_fairness,
    concordance_td,
    cumulative_dynamic_auc,
    group_fairness,
    individual_fairness,
    integrated_brier_score,
)
from equisurv.metrics.not_estimable import NotEstimable

__all__ = [
    "NotEstimable",
    "censoring_group_fairness",
    "censoring_individual_fairness",
    "concordance_td",
    "cumulative_dynamic_auc",
    "group_fairness",
    "individual_fairness",
    "integrated_brier_score",
]
