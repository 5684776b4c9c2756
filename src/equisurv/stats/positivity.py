"""Finding the rows whose follow-up is much shorter than that of the others.

Inverse-probability weights assume positivity: every kind of patient can be followed to the horizon.
A late recruit cannot, and is seen there only after an event. A model that calls such patients high
risk then gains (Kvamme and Borgan, Journal of Machine Learning Research 24, 2023).

The rows are partitioned recursively, by intervals of one predictor at a time. A part in which
almost nobody is followed is excluded, and the other parts get censoring models of their own.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.outcome import Outcome
from equisurv.core.risk_table import step_factors
from equisurv.stats.strata import FOLLOWED_FOR_OWN_WEIGHTS

UNFOLLOWED = -1
# Bounds on a part's probability of remaining uncensored, relative to that of the other rows.
MAX_RATIO_TO_EXCLUDE = 0.1
MAX_RATIO_TO_STRATIFY = 2 / 3
# A part is kept all the same if so few of its rows survive to be censored that their absence
# inflates its risk by no more than both of these. That happens where competing events are common.
MAX_HARMLESS_RISK_RATIO = 4 / 3
MAX_HARMLESS_RISK_DIFFERENCE = 0.02
SIGNIFICANCE_LEVEL = 0.01
MAX_SPLITS = 24
MAX_CUT_POINTS = 1000
# The search maximises a likelihood ratio against these relative proportions of followed rows.
_ALTERNATIVE_TO_EXCLUDE = 0.01
_ALTERNATIVE_TO_STRATIFY = 0.4
_MIN_LOG_LIKELIHOOD_RATIO = 5.0


class FollowUpPredictor(NamedTuple):
    """A variable that may determine the length of follow-up.

    Attributes:
        name: What a report calls it. An indicator's name is the condition that it marks.
        values: Finite numbers, with shape (rows, horizons or 1). Dates are days since 1970.
        kind: How its values are shown.
    """

    name: str
    values: np.ndarray
    kind: Literal["number", "date", "indicator"] = "number"

    def get_column(self, step: int) -> np.ndarray:
        """Return the values at the horizon with index `step`, with shape (rows,)."""
        return self.values[:, min(step, self.values.shape[1] - 1)]


class UnfollowedRegion(NamedTuple):
    """The indices of some excluded rows, and of the predictors whose intervals define them."""

    rows: Ints
    predictor_indices: tuple[int, ...]


class FollowUpStrata(NamedTuple):
    """A partition of the rows at one horizon.

    Attributes:
        codes: Each row's stratum, from 0 for the best followed, or UNFOLLOWED. Shape (rows,).
        regions: The parts that make up the UNFOLLOWED rows.
    """

    codes: Ints
    regions: list[UnfollowedRegion]


class _Interval(NamedTuple):
    """The values strictly between the bounds, which were chosen from `cut_point_count` cuts."""

    lower: float
    upper: float
    cut_point_count: int


class _Split(NamedTuple):
    deviance: float
    predictor_index: int
    is_inside: Bools
    is_unfollowed: bool


def find_follow_up_strata(
    outcome: Outcome, horizon: float, columns: Sequence[np.ndarray]
) -> FollowUpStrata:
    """Partition the rows by their probability of being followed to a horizon.

    Args:
        outcome: The rows' follow-up. Late entrants are assigned to parts, but give no evidence:
            with age as the time scale, nobody who enters early is expected to reach the horizon.
        horizon: The time to which rows should be followed.
        columns: The predictors' values, each with shape (rows,).

    Returns:
        The partition. It has one stratum unless follow-up differs much and significantly.
    """
    codes = np.zeros(len(outcome), dtype=np.int8)
    status = outcome.at(horizon)
    is_informative = outcome.entry == 0
    if not (columns and status.is_lost.any()):
        return FollowUpStrata(codes, [])
    search = _SplitSearch(
        outcome,
        horizon,
        columns,
        is_informative,
        status.is_followed & is_informative,
        status.is_lost & is_informative,
    )
    pending: deque[tuple[Ints, tuple[int, ...]]] = deque([(np.arange(len(outcome)), ())])
    leaves: list[Ints] = []
    regions: list[UnfollowedRegion] = []
    split_count = 0
    while pending:
        rows, path = pending.popleft()
        split = search.find_split(rows) if split_count < MAX_SPLITS else None
        if split is None:
            leaves.append(rows)
            continue
        split_count += 1
        inner_path = (*path, split.predictor_index)
        if split.is_unfollowed:
            regions.append(UnfollowedRegion(rows[split.is_inside], inner_path))
            pending.appendleft((rows[~split.is_inside], path))
        else:
            pending.append((rows[split.is_inside], inner_path))
            pending.append((rows[~split.is_inside], path))
    if len(leaves) > 1:
        leaves.sort(key=search.estimate_uncensored_probability, reverse=True)
    for code, rows in enumerate(leaves):
        codes[rows] = code
    for region in regions:
        codes[region.rows] = UNFOLLOWED
    return FollowUpStrata(codes, regions)


@dataclass(frozen=True)
class _SplitSearch:
    """The masks have shape (rows,), and only rows that are `is_informative` are counted."""

    outcome: Outcome
    horizon: float
    columns: Sequence[np.ndarray]
    is_informative: Bools
    is_followed: Bools
    is_censored: Bools

    def find_split(self, rows: Ints) -> _Split | None:
        """Return the most significant exclusion among `rows`, or else stratification, if any."""
        followed_rows = rows[self.is_followed[rows]]
        censored_rows = rows[self.is_censored[rows]]
        if min(len(followed_rows), len(censored_rows)) < FOLLOWED_FOR_OWN_WEIGHTS:
            return None
        splits = []
        for index, column in enumerate(self.columns):
            followed_values = np.sort(column[followed_rows])
            censored_values = np.sort(column[censored_rows])
            for alternative in (_ALTERNATIVE_TO_EXCLUDE, _ALTERNATIVE_TO_STRATIFY):
                interval = _find_interval(followed_values, censored_values, alternative)
                split = interval and self._test_interval(rows, index, interval)
                if split:
                    splits.append(split)
                    break
        return max(splits, key=lambda split: (split.is_unfollowed, split.deviance), default=None)

    def estimate_uncensored_probability(self, rows: Ints) -> float:
        """Return the reverse Kaplan-Meier estimate at the horizon."""
        followed_count, survivor_count = self._count_survivors(rows)
        return followed_count / survivor_count if survivor_count else 1.0

    def _test_interval(self, rows: Ints, index: int, interval: _Interval) -> _Split | None:
        """Compare the proportions of survivors who are followed, inside and outside `interval`.

        High-risk rows are seldom followed either, but that is because few of them survive.
        """
        values = self.columns[index][rows]
        is_inside = (values > interval.lower) & (values < interval.upper)
        counts = [self._count_survivors(rows[side]) for side in (is_inside, ~is_inside)]
        followed_counts, survivor_counts = np.array(counts).T
        if followed_counts[1] < FOLLOWED_FOR_OWN_WEIGHTS or survivor_counts[0] < 1:
            return None
        probabilities = followed_counts / survivor_counts
        ratio = probabilities[0] / probabilities[1]
        pooled_probability = followed_counts.sum() / survivor_counts.sum()
        deviance = float(xlogy(followed_counts, probabilities / pooled_probability).sum())
        test_count = interval.cut_point_count * len(self.columns)
        if ratio > MAX_RATIO_TO_STRATIFY or deviance < np.log(test_count / SIGNIFICANCE_LEVEL):
            return None
        is_unfollowed = (
            ratio <= MAX_RATIO_TO_EXCLUDE or followed_counts[0] < FOLLOWED_FOR_OWN_WEIGHTS
        )
        if is_unfollowed and self._is_harmless(rows[is_inside]):
            return None
        return _Split(deviance, index, is_inside, bool(is_unfollowed))

    def _is_harmless(self, rows: Ints) -> bool:
        """Whether the risk of `rows` is almost that of those among them who are not censored."""
        table = self.outcome.take(rows[self.is_informative[rows]]).risk_table
        ended_proportion = 1 - float(table.survival.at(self.horizon))
        if ended_proportion < 1 / MAX_HARMLESS_RISK_RATIO:
            return False
        risk = 1 - float(table.without_event.at(self.horizon))
        return risk / ended_proportion - risk <= MAX_HARMLESS_RISK_DIFFERENCE

    def _count_survivors(self, rows: Ints) -> tuple[int, float]:
        """Return how many are followed, and how many would be without censoring (Kaplan-Meier)."""
        rows = rows[self.is_informative[rows]]
        table = self.outcome.risk_table
        time_count = int(np.searchsorted(table.times, self.horizon, "right"))
        slots = np.minimum(table.slot[rows], time_count)
        exit_counts = np.bincount(slots, minlength=time_count + 1)
        event_counts = np.bincount(slots, ~self.outcome.censored[rows], time_count + 1)
        at_risk = np.cumsum(exit_counts[::-1])[::-1].astype(float)
        survival = step_factors(event_counts[:-1], at_risk[:-1]).prod()
        return int(self.is_followed[rows].sum()), float(len(rows) * survival)


def _find_interval(
    followed_values: Floats, censored_values: Floats, alternative: float
) -> _Interval | None:
    """Find where the proportion of followed rows is most likely `alternative` times the overall.

    Both arrays are sorted. The interval reaches up to the nearest followed value on either side.
    """
    stride = -(-len(censored_values) // MAX_CUT_POINTS)
    cut_points = np.unique(np.append(censored_values[::stride], censored_values[-1]))
    proportion = len(followed_values) / (len(followed_values) + len(censored_values))
    censored_score = np.log((1 - alternative * proportion) / (1 - proportion))

    def sum_scores(side: Literal["left", "right"]) -> Floats:
        censored_counts = np.searchsorted(censored_values, cut_points, side)
        followed_counts = np.searchsorted(followed_values, cut_points, side)
        return censored_score * censored_counts + np.log(alternative) * followed_counts

    scores_before = sum_scores("left")
    log_likelihood_ratios = sum_scores("right") - np.minimum.accumulate(scores_before)
    last = int(log_likelihood_ratios.argmax())
    if log_likelihood_ratios[last] < _MIN_LOG_LIKELIHOOD_RATIO:
        return None
    first = int(scores_before[: last + 1].argmin())
    below = np.searchsorted(followed_values, cut_points[first], "left")
    above = np.searchsorted(followed_values, cut_points[last], "right")
    lower = followed_values[below - 1] if below else -np.inf
    upper = followed_values[above] if above < len(followed_values) else np.inf
    return _Interval(lower, upper, len(cut_points))
