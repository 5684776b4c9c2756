"""Thresholds for each group that meet a goal for error rates at the least cost.

Hardt, Price and Srebro, "Equality of Opportunity in Supervised Learning", NeurIPS 2016. One plain
threshold for each group is preferred. Lots are drawn only where that costs clearly less.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import isotonic_regression, linprog

from equisurv.core.arrays import Floats, Ints, rows_by_code
from equisurv.core.disclosure import Patients
from equisurv.core.rounding import shortest_between
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.recalibration import Recalibration
from equisurv.mitigation.risk_intervals import assign_intervals

ALWAYS, NEVER = -1.0, 2.0  # thresholds that every risk passes, and that none does
COST_WORTH_LOTS = 1.1  # times the cost with lots, past which plain thresholds are given up
CASES_TO_TRUST_COSTS = 1000
_CANDIDATES = 150
_MAX_SLOT_COUNT = 2000
_LOWER_ENDS = np.linspace(0, 1, 201)
_ROUNDING_ERROR = 1e-9

# Pairs of a threshold and the chance of using it.
Rule = list[list[float]]


class RateGoal(NamedTuple):
    """`common` are the thresholds for everyone, by horizon, which set what a missed case costs.

    `level` is the largest gap that is allowed, or the sensitivity that is asked.
    """

    common: list[float]
    level: float


class Choices(NamedTuple):
    """A group's thresholds from the highest down, with their (TPR, FPR) and their costs."""

    cuts: Floats
    rates: Floats
    costs: Floats

    def at(self, cut: float) -> int:
        return int(np.flatnonzero(self.cuts == cut)[0])


@dataclass(frozen=True)
class EqualOpportunity:
    """True positive rates within the tolerance `weight` of each other.

    In format 1 `weight` is the cost ratio, and there is no `common`.
    """

    weight: float
    rules: list[list[Rule]]  # by horizon, then by group
    common: list[float] = field(default_factory=list)

    matched_rates: ClassVar = 1

    @classmethod
    def learn(cls, sample: LearningRows, goal: RateGoal) -> Self:
        rules, mended = [], Recalibration.learn(sample)(sample.risk, sample.group)
        members = rows_by_code(sample.group, sample.groups)
        for step, common in enumerate(goal.common):
            found = {
                code: _choices(
                    sample.take(members[code]), mended[members[code], step], step, common
                )
                for code in sample.ruled
            }
            usable = {code: each for code, each in found.items() if each}
            own = dict(
                zip(usable, cls._solve(list(usable.values()), common, goal.level), strict=True)
            )
            rules.append([own.get(code, [[common, 1.0]]) for code in range(sample.groups)])
        return cls(goal.level, rules, list(goal.common))

    @classmethod
    def _solve(cls, groups: list[Choices], common: float, level: float) -> list[Rule]:
        count = cls.matched_rates
        rates = np.array([each.rates[each.at(common), :count] for each in groups])
        if not groups or np.ptp(rates, axis=0).max() <= level:
            return [[[common, 1.0]] for _ in groups]
        plain, cost = _plain_within(groups, count, level)
        drawn, least = _drawn_within(groups, count, level)
        return plain if cost <= COST_WORTH_LOTS * least else drawn

    @property
    def draws_lots(self) -> bool:
        return any(len(rule) > 1 for rules in self.rules for rule in rules)

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        """Each row's chance of a positive decision."""
        chances = np.zeros(risk.shape)
        for column, rules in enumerate(self.rules):
            for code, rule in enumerate(rules):
                rows = np.flatnonzero(group == code)
                for cut, share in rule:
                    chances[rows, column] += share * (risk[rows, column] >= cut)
        return chances.clip(0, 1)


class EqualOdds(EqualOpportunity):
    """Both true and false positive rates within the tolerance."""

    matched_rates = 2


class Sensitivity(EqualOpportunity):
    """The common threshold, lowered in each group as far as the sensitivity `weight` needs."""

    @classmethod
    def _solve(cls, groups: list[Choices], common: float, level: float) -> list[Rule]:
        needed = [
            each.cuts[np.argmax(each.rates[:, 0] >= level - _ROUNDING_ERROR)] for each in groups
        ]
        return [[[float(min(cut, common)), 1.0]] for cut in needed]


def _choices(rows: LearningRows, mended: Floats, step: int, common: float) -> Choices | None:
    """The corners of the ROC curve's convex hull, and even steps along the cases and controls.

    Few cases give a ragged cost, whose lowest point is chance. So it leans on the `mended` risks.
    """
    cases, controls = rows.cases[:, step], rows.controls[:, step]
    if not (cases.any() and controls.any()):
        return None
    is_known = cases + controls > 0
    risk = rows.risk[is_known, step]
    slot = _assign_slots(risk, common, rows.patients.take(is_known))
    ranges = pd.Series(risk).groupby(slot)
    values = ranges.min().to_numpy()
    maxima = ranges.max().to_numpy()
    hits, alarms = (np.bincount(slot, each[is_known]) for each in (cases, controls))
    corners = isotonic_regression(hits / (hits + alarms), weights=hits + alarms).blocks
    passed = np.cumsum(hits) / hits.sum() + np.cumsum(alarms) / alarms.sum()
    starts = np.union1d(corners, np.searchsorted(passed, np.linspace(0, 2, _CANDIDATES)))
    # Round cuts, since the midpoint of two close risks would show both.
    between = [
        shortest_between(maxima[at - 1], (maxima[at - 1] + values[at]) / 2)
        for at in starts[(starts > 0) & (starts < len(values))]
    ]
    cuts = np.unique([ALWAYS, NEVER, common, *between])[::-1]

    def positive(by_value: Floats) -> Floats:
        return np.append(np.cumsum(by_value[::-1])[::-1], 0)[np.searchsorted(values, cuts)]

    found, raised, count = positive(hits), positive(alarms), np.count_nonzero(cases)
    expected = positive(np.bincount(slot, ((cases + controls) * mended)[is_known]))
    likely = expected + (found - expected) * count / (count + CASES_TO_TRUST_COSTS)
    costs = (likely[-1] - likely) * (1 - common) / common + found + raised - likely
    return Choices(cuts, np.column_stack([found / found[-1], raised / raised[-1]]), costs)


def _assign_slots(risk: Floats, common: float, patients: Patients) -> Ints:
    """Number the sets of rows that no threshold may divide, in order of risk.

    The optimal threshold lies just below a case and just above a control. So that this describes
    no individual, thresholds are `min_group` patients apart, and as far from the `common` one.
    """
    if patients.min_group == 1:
        return np.unique(risk, return_inverse=True)[1]
    is_above = risk >= common
    slots = np.full(len(risk), -1)
    for is_on_side in (~is_above, is_above):
        intervals = assign_intervals(risk[is_on_side], patients.take(is_on_side), _MAX_SLOT_COUNT)
        slots[is_on_side] = slots.max() + 1 + intervals
    return slots


def _plain_within(groups: list[Choices], count: int, tolerance: float) -> tuple[list[Rule], float]:
    """By trying each window of rates. A group's thresholds within one form a run."""
    total, places = np.zeros((len(_LOWER_ENDS),) * count), []
    for each in groups:
        firsts = [
            np.searchsorted(rates, _LOWER_ENDS - _ROUNDING_ERROR) for rates in each.rates.T[:count]
        ]
        stops = [
            np.searchsorted(rates, _LOWER_ENDS + tolerance + _ROUNDING_ERROR)
            for rates in each.rates.T[:count]
        ]
        first, stop = reduce(np.maximum.outer, firsts), reduce(np.minimum.outer, stops)
        # The least cost in the run from each first choice to each stop.
        index = np.arange(len(each.costs) + 1)
        costs = np.where(index > index[:, None], np.append(np.inf, each.costs), np.inf)
        total += np.minimum.accumulate(costs, axis=1)[first, stop]
        places.append((first, stop))
    best, rules = np.unravel_index(total.argmin(), total.shape), []
    for each, (first, stop) in zip(groups, places, strict=True):
        cuts, costs = each.cuts[first[best] : stop[best]], each.costs[first[best] : stop[best]]
        rules.append([[float(cuts[costs.argmin()]), 1.0]])
    return rules, float(total[best])


def _drawn_within(groups: list[Choices], count: int, tolerance: float) -> tuple[list[Rule], float]:
    """By a linear programme in the chances of each group's thresholds, and the window's ends."""

    def by_group(rows: list[Floats], ends: Floats) -> sparse.csr_array:
        return sparse.hstack([sparse.block_diag([sparse.coo_array(each) for each in rows]), ends])

    rates = by_group(
        [each.rates.T[:count] for each in groups], -np.tile(np.eye(count), (len(groups), 1))
    )
    sums = by_group(
        [np.ones((1, len(each.cuts))) for each in groups], np.zeros((len(groups), count))
    )
    costs = np.concatenate([*(each.costs for each in groups), np.zeros(count)])
    limits = np.repeat([tolerance, 0], rates.shape[0])
    solved = linprog(
        costs / costs.max(), sparse.vstack([rates, -rates]), limits, sums, np.ones(len(groups))
    )
    chances = np.split(solved.x, np.cumsum([len(each.cuts) for each in groups]))
    rules = [
        [
            [float(cut), float(chance)]
            for cut, chance in zip(each.cuts, own, strict=True)
            if chance > _ROUNDING_ERROR
        ]
        for each, own in zip(groups, chances, strict=False)
    ]
    return rules, float(costs @ solved.x)
