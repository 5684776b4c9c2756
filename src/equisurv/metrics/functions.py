"""The measures as functions of arrays."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import check_same_rows, check_survival, check_weights, crossed_codes
from equisurv.core.errors import InputError, suggestion
from equisurv.core.outcome import Outcome
from equisurv.metrics.arguments import checked_outcome, checked_rows, for_accuracy, group_codes
from equisurv.metrics.concordance import Ties, c_index
from equisurv.metrics.fairness import ALPHA, Pairs, group_gaps


def concordance_td(
    time: ArrayLike,
    event: ArrayLike,
    survival: ArrayLike | None = None,
    horizons: ArrayLike = (),
    *,
    risk: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    ties: Ties = "harrell",
) -> float:
    """The share of comparable pairs in which the earlier event has the lower survival.

    An event is compared at the last horizon at or before it, else at the first. With one horizon
    this is Harrell's C. Equal predictions score a half. It depends on the pattern of censoring.

    Args:
        time, event: Each row's follow-up, and 1 if that ended in the event; shape (rows,).
        survival: The predicted chance of no event by each horizon; shape (rows, horizons).
        risk: In place of `survival`, the chance of the event. Competing events need this.
        horizons: Increasing times.
        weights: A pair weighs the product of its rows' weights.
        competing, entry: As for `equisurv.outcome`. A row with a competing event outlasts every
            event, and a row is compared only with events after its entry.
        ties: With "harrell", an event outranks a censoring at the same time, and two events at one
            time are not compared. "pycox" is the paper's rule, `adj_antolini`: each of those counts
            as two pairs, and tied events score 1 if their predictions are equal and a half if not.
            That pays for flat predictions where many times are tied.

    Antolini, Boracchi and Biganzoli, Statistics in Medicine 24 (2005).

    Example:
        >>> concordance_td([1, 2, 3], [1, 1, 0], [0.2, 0.9, 0.5], [2])
        0.6666666666666666
    """
    if ties not in get_args(Ties):
        raise InputError(f"There is no rule for ties '{ties}'. {suggestion(ties, get_args(Ties))}")
    outcome = checked_outcome(time, event, weights, competing, entry, survival=survival, risk=risk)
    evaluation, predictions = for_accuracy(outcome, survival, risk, horizons)
    return c_index(evaluation.outcome, predictions.survival, evaluation.horizons, ties)


def integrated_brier_score(
    time: ArrayLike,
    event: ArrayLike,
    survival: ArrayLike | None = None,
    horizons: ArrayLike = (),
    train: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    risk: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    censoring: str = "risk",
) -> float:
    """The mean squared error, averaged from the first horizon to the last by the trapezoid rule.

    With one horizon it is the score there. Rows are weighted by the inverse chance of staying
    uncensored, which assumes that censoring is independent of the event time, given the predicted
    risk and `groups`. To compare models under one set of weights, use `equisurv.audit`.

    Args:
        time, event: Each row's follow-up, and 1 if that ended in the event; shape (rows,).
        survival: The predicted chance of no event by each horizon; shape (rows, horizons).
        risk: In place of `survival`, the chance of the event. Competing events need this.
        horizons: Increasing times.
        train: `(time, event)` of the training rows, for the paper's convention, which is
            scikit-survival's: censoring is estimated there, and an event weighs 1 / G(T).
        weights: Sampling weights; shape (rows,).
        groups: One or more columns within which censoring is estimated, as the audit does.
        competing, entry: As for `equisurv.outcome`.
        censoring: Modelled on the predicted "risk" within each group; or Kaplan-Meier's in each
            "group", or "pooled" over all, which is riskRegression's default.

    Graf, Schmoor, Sauerbrei and Schumacher, Statistics in Medicine 18 (1999).

    Example:
        >>> integrated_brier_score([1, 5], [1, 0], [0.5, 1.0], [2])
        0.125
    """
    outcome = checked_outcome(
        time, event, weights, competing, entry, survival=survival, risk=risk, groups=groups
    )
    evaluation, predictions = for_accuracy(
        outcome, survival, risk, horizons, groups, train, censoring
    )
    return evaluation.value("brier", predictions)


def cumulative_dynamic_auc(
    time: ArrayLike,
    event: ArrayLike,
    survival: ArrayLike | None = None,
    horizons: ArrayLike = (),
    train: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    risk: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    censoring: str = "risk",
) -> float:
    """The mean AUC for an event by each horizon. Equal predictions score a half.

    Each horizon weighs the rise in the cumulative incidence since the one before. Censoring is
    assumed to be independent of the event time, given the predicted risk and `groups`.

    Args:
        time, event: Each row's follow-up, and 1 if that ended in the event; shape (rows,).
        survival: The predicted chance of no event by each horizon; shape (rows, horizons).
        risk: In place of `survival`, the chance of the event. Competing events need this.
        horizons: Increasing times.
        train: `(time, event)` of the training rows, for the paper's convention, as in
            `integrated_brier_score`. Predictions within 1e-8 are then tied.
        weights: Sampling weights; shape (rows,).
        groups: One or more columns within which censoring is estimated, as the audit does.
        competing, entry: As for `equisurv.outcome`.
        censoring: Modelled on the predicted "risk" within each group; or Kaplan-Meier's in each
            "group", or "pooled" over all, which is riskRegression's default.

    Uno, Cai, Tian and Wei, Journal of the American Statistical Association 102 (2007).

    Example:
        >>> cumulative_dynamic_auc([1, 4, 5], [1, 1, 0], [0.5, 0.4, 0.9], [2])
        0.5
    """
    outcome = checked_outcome(
        time, event, weights, competing, entry, survival=survival, risk=risk, groups=groups
    )
    evaluation, predictions = for_accuracy(
        outcome, survival, risk, horizons, groups, train, censoring
    )
    return evaluation.value("auc", predictions)


def individual_fairness(
    survival: ArrayLike, X: ArrayLike, alpha: float = ALPHA, *, weights: ArrayLike | None = None
) -> float:
    """F_I: the mean over all pairs and horizons of max(0, |S_i - S_j| - alpha * distance).

    Like the other three fairness measures, it is zero for a model that predicts the same for all.

    Args:
        survival: Predictions, with shape (rows, horizons).
        X: Encoded rows (scaled numbers and dummies), which are compared by cosine distance.
        alpha: How much of a difference in survival one unit of distance excuses.
        weights: A pair weighs the product of its rows' weights.

    Example:
        >>> individual_fairness([0.25, 0.75], [[1, 0], [0, 1]], alpha=0.125)
        0.375
    """
    check_same_rows(survival=survival, X=X, weights=weights)
    values = check_survival(survival)
    rows = len(values)
    no_outcome = Outcome.of(np.zeros(rows), np.zeros(rows, bool), check_weights(weights, rows))
    x = checked_rows(X, rows, alpha)
    return Pairs(values, x, no_outcome, np.zeros(rows, int), alpha).value("f_i")


def group_fairness(
    survival: ArrayLike, groups: ArrayLike, *, weights: ArrayLike | None = None
) -> float:
    """F_G: the largest gap between a group's mean survival and everyone's, averaged over horizons.

    Args:
        survival: Predictions, with shape (rows, horizons).
        groups: A label for each row. Several columns are crossed.
        weights: Sampling weights; shape (rows,).

    Example:
        >>> group_fairness([0.25, 0.75], ["a", "b"])
        0.25
    """
    check_same_rows(survival=survival, groups=groups, weights=weights)
    values = check_survival(survival)
    codes = crossed_codes(group_codes(groups, len(values)))
    return float(group_gaps(values, codes, check_weights(weights, len(values))).max(axis=0).mean())


def censoring_individual_fairness(
    survival: ArrayLike,
    X: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    alpha: float = ALPHA,
    *,
    weights: ArrayLike | None = None,
    competing: ArrayLike | None = None,
) -> float:
    """F_CI: F_I's hinge summed over censored i and uncensored j with T_i <= T_j.

    The sum is divided by the number of censored rows times the number of uncensored ones. It is
    0 with no censored row, and not estimable with no event.

    Args:
        survival, X, alpha, weights: As for `individual_fairness`.
        time, event: Each row's follow-up, and 1 if that ended in the event; shape (rows,).
        competing: Rows with a competing event, which are on neither side of a pair.

    Example:
        >>> censoring_individual_fairness([0.25, 0.75], [[1], [1]], [1, 2], [0, 1])
        0.5
    """
    return censoring_group_fairness(
        survival, X, time, event, None, alpha, weights=weights, competing=competing
    )


def censoring_group_fairness(
    survival: ArrayLike,
    X: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    groups: ArrayLike | None,
    alpha: float = ALPHA,
    *,
    weights: ArrayLike | None = None,
    competing: ArrayLike | None = None,
) -> float:
    """F_CG: like F_CI, but only pairs within one group count. The divisor stays the same.

    Args:
        survival, X, time, event, alpha, weights, competing: As for `censoring_individual_fairness`.
        groups: A label for each row. Several columns are crossed.

    Example:
        >>> censoring_group_fairness([0.25, 0.75], [[1], [1]], [1, 2], [0, 1], ["a", "b"])
        0.0
    """
    outcome = checked_outcome(
        time, event, weights, competing, None, survival=survival, X=X, groups=groups
    )
    values, rows = check_survival(survival, len(outcome)), len(outcome)
    codes = crossed_codes(group_codes(groups, rows))
    return Pairs(values, checked_rows(X, rows, alpha), outcome, codes, alpha).value("f_cg")
