"""How well risks rank patients, at one horizon: each value, and each row's influence on it."""

from collections.abc import Iterator

import numpy as np

from equisurv.core.arrays import Bools, Ints, lowest_quantiles
from equisurv.core.outcome import Outcome
from equisurv.metrics.at_horizon import Scored, Statistic
from equisurv.metrics.concordance import Exits
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.metrics.pair_counts import (
    Ranked,
    higher_among_earlier,
    lower_among_later,
    total_earlier,
    total_later,
)

PAPER_TIED_WITHIN = 1e-8
PERIODS = 4


def auc(scored: Scored) -> Statistic:
    """The chance that a case has a higher risk than a control. Equal risks count a half.

    Uno, Cai, Tian and Wei, Journal of the American Statistical Association 102 (2007).
    """
    rows, level = scored.rows, scored.once(_levels)
    cases = np.bincount(level, rows.ipcw * rows.is_case)
    controls = np.bincount(level, rows.ipcw * rows.is_control)
    controls_below = np.cumsum(controls) - controls / 2
    cases_above = cases.sum() - np.cumsum(cases) + cases / 2
    won = np.where(rows.is_case, controls_below[level], cases_above[level])
    compared = np.where(rows.is_case, controls.sum(), cases.sum())
    pairs = cases.sum() * controls.sum()
    if not pairs:
        return _without_pairs(scored)
    value = float(cases @ controls_below / pairs)
    return Statistic(min(value, 1.0), rows.ipcw * (won - value * compared) / pairs)


def harrell_c(scored: Scored) -> Statistic:
    """Among the pairs that are seen to be in order by the horizon, the share ranked rightly.

    Harrell, Lee and Mark, Statistics in Medicine 15 (1996). It depends on how rows are censored.
    """
    rows, exits = scored.rows, Exits.of(scored.rows.outcome, competing_stay=True)
    everyone = exits.ranked(scored.once(_levels), rows.outcome.weight * rows.is_counted)
    at = np.flatnonzero(rows.is_case)
    cases = everyone.take(at)
    won, compared = lower_among_later(cases, everyone)
    pairs = cases.weight @ compared
    if pairs <= 0:
        return _without_pairs(scored)
    value = float(cases.weight @ won / pairs)
    influence = exits.by_row(everyone.weight * higher_among_earlier(everyone, cases, value))
    influence[at] += cases.weight * (won - value * compared)
    return Statistic(min(value, 1.0), direct=influence / pairs)


def uno_c(scored: Scored, earlier: Bools | bool = True, later: Bools | bool = True) -> Statistic:
    """Among pairs of an `earlier` case and a `later` row, the share that is ranked rightly.

    Uno, Cai, Pencina, D'Agostino and Wei, Statistics in Medicine 30 (2011). A case is ranked among
    the rows at risk, which stand for all who outlast it. Where their chances of being seen differ,
    those are taken in the middle of each of a few periods.
    """
    rows, level = scored.rows, scored.once(_levels)
    exits, at = Exits.of(rows.outcome, competing_stay=False), np.flatnonzero(rows.is_case & earlier)
    known = Ranked(exits.place[: len(level)], level, rows.ipcw * later)
    cases = Ranked(known.place[at], level[at], rows.ipcw[at])
    lost_to_other = np.flatnonzero(rows.outcome.competing & later)
    competing = known.take(lost_to_other)
    outlasting, share = total_later(cases.place, known), np.zeros(len(at))
    direct, is_later = np.zeros(len(level)), np.broadcast_to(later, len(level))
    staying = np.flatnonzero(is_later[exits.rows])
    for own, middle in _periods(rows.outcome.take(at), PERIODS if rows.strata else 1):
        weights, with_censoring = rows.at_risk(middle, is_later)
        in_period = cases.take(own)
        staying = staying[exits.place[staying] > in_period.place.min()]
        at_risk = exits.ranked(level, weights).take(staying)
        lower, size = lower_among_later(in_period, at_risk)
        size[size <= 1e-9 * weights.max()] = np.inf
        share[own] = lower / size
        outlasting[own] *= size < np.inf
        asking = in_period._replace(weight=in_period.weight * outlasting[own] / size)
        as_at_risk = np.zeros(len(exits.rows))
        as_at_risk[staying] = at_risk.weight * higher_among_earlier(at_risk, asking, share[own])
        direct += with_censoring(exits.by_row(as_at_risk))
    won, compared = outlasting * share, outlasting.copy()
    if rows.outcome.has_competing:  # a row whose competing event came first is a control too
        lower, earlier_on = lower_among_later(
            *(_reversed(each, known) for each in (cases, competing))
        )
        won, compared = won + lower, compared + earlier_on
    pairs = cases.weight @ compared
    if pairs <= 0:
        return _without_pairs(scored)
    value = float(cases.weight @ won / pairs)
    surplus = cases._replace(weight=cases.weight * (share - value) * (outlasting > 0))
    through_ipcw = known.weight * total_earlier(known.place, surplus)
    through_ipcw[at] += cases.weight * (won - value * compared)
    if rows.outcome.has_competing:
        backward = _reversed(competing, known), _reversed(cases, known)
        through_ipcw[lost_to_other] += competing.weight * higher_among_earlier(*backward, value)
    return Statistic(min(value, 1.0), through_ipcw / pairs, direct / pairs)


def _levels(scored: Scored) -> Ints:
    """Each risk's rank among the distinct risks."""
    order = scored.order
    is_next = np.diff(scored.ordered_risk) > (PAPER_TIED_WITHIN if scored.rows.as_in_paper else 0)
    level = np.empty(len(order), dtype=int)
    level[order] = np.cumulative_sum(is_next, include_initial=True)
    return level


def _periods(cases: Outcome, count: int) -> Iterator[tuple[Ints, float]]:
    """The cases in up to so many runs of about equal weight, each with its middle time."""
    if len(cases):
        shares = np.arange(1, 2 * count) / (2 * count)
        times = lowest_quantiles(cases.time, shares, cases.weight)
        period = np.searchsorted(times[1::2], cases.time)
        yield from ((np.flatnonzero(period == each), times[2 * each]) for each in np.unique(period))


def _reversed(rows: Ranked, everyone: Ranked) -> Ranked:
    return rows._replace(place=everyone.place.max() - rows.place)


def _without_pairs(scored: Scored) -> Statistic:
    side = "is followed past" if scored.is_case.any() else "has an event by"
    return Statistic(NotEstimable(f"nobody {side} {scored.rows.horizon:g}"))
