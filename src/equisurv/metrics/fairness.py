"""The four fairness measures of Rahman and Purushotham (KDD 2022), as means over the horizons."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from equisurv.core.arrays import Floats, Ints, rows_by_code
from equisurv.core.outcome import Outcome
from equisurv.metrics import hinges
from equisurv.metrics.not_estimable import NotEstimable

ALPHA = 0.01
MOST_EXACT_ROWS = 20_000
PARTNERS = 300


def group_gaps(survival: Floats, groups: Ints, weights: Floats) -> Floats:
    """Each group's absolute gap to the whole sample's mean, (groups, horizons); 0 if empty."""
    sizes = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * column) for column in survival.T])
    whole = sums.sum(axis=0) / sizes.sum()
    return np.abs(sums - sizes[:, None] * whole) / np.where(sizes > 0, sizes, 1)[:, None]


@dataclass(frozen=True)
class Pairs:
    """The pairs of rows behind F_I, F_CI and F_CG. `x` holds encoded rows."""

    survival: Floats
    x: Floats
    outcome: Outcome
    groups: Ints
    alpha: float

    def sample(self) -> tuple[Ints, Pairs]:
        """All the rows, or a seeded sample where they are too many; and their pairs."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.x))[:MOST_EXACT_ROWS])
        taken = self.survival[rows], self.x[rows], self.outcome.take(rows), self.groups[rows]
        return rows, Pairs(*taken, self.alpha)

    def value(self, name: str) -> float:
        if name == "f_i":
            return self._individual()
        if name == "f_ci":
            return replace(self, groups=np.zeros_like(self.groups))._censoring()
        return self._censoring()

    def influence(self, name: str) -> Floats:
        """To first order, from each row's mean hinge with a sample of partners."""
        time, weights = self.outcome.time, self.outcome.weight
        shuffled = np.random.default_rng(0).permutation(len(time))
        influence = np.zeros(len(time))
        # A pair has a censored side and a side with the event; in F_I, the same rows twice.
        is_first = np.ones(len(time), dtype=bool) if name == "f_i" else self.outcome.censored
        is_second = is_first if name == "f_i" else self.outcome.event
        for is_own, is_other, direction in ((is_first, is_second, 1), (is_second, is_first, -1)):
            rows, partners = np.flatnonzero(is_own), shuffled[is_other[shuffled]][:PARTNERS]
            if not (rows.size and partners.size):
                continue
            terms = hinges.between(self._points.take(rows), self._points.take(partners), self.alpha)
            if name != "f_i":
                terms *= direction * (time[partners] - time[rows, None]) >= 0
            if name == "f_cg":
                terms *= self.groups[partners] == self.groups[rows, None]
            means = terms @ weights[partners] / weights[partners].sum()
            shares = weights[rows] / weights[rows].sum()
            influence[rows] += shares * (means - shares @ means)
        return influence

    @cached_property
    def _points(self) -> hinges.Points:
        x = np.asarray(self.x, dtype=float)
        lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
        units = x * (1 / np.where(lengths > 0, lengths, 1))[:, None]
        ranks = self.outcome.risk_table.slot.astype(np.int32)
        return hinges.Points(self.survival, units, self.outcome.weight, ranks)

    def _individual(self) -> float:
        weights = self.outcome.weight
        if np.count_nonzero(weights) < 2:
            return NotEstimable("fewer than two rows")
        pairs = float(weights.sum() ** 2 - weights @ weights) / 2
        return self._mean(hinges.over_all_pairs(self._points, self.alpha), pairs)

    def _censoring(self) -> float:
        weights, event, points = self.outcome.weight, self.outcome.event, self._points
        is_censored = self.outcome.censored
        if not weights[event].any():
            return NotEstimable("no event")
        by_time, total = np.argsort(points.time), 0.0
        for places in rows_by_code(self.groups[by_time]):
            rows = by_time[places]
            censored, died = points.take(rows[is_censored[rows]]), points.take(rows[event[rows]])
            total += hinges.over_earlier_and_later(censored, died, self.alpha)
        return self._mean(total, float(weights[event].sum() * weights[is_censored].sum()))

    def _mean(self, total: float, pairs: float) -> float:
        """The sum is a difference of terms, whose rounding would blur an exact zero."""
        varies = (self.survival != self.survival[0]).any()
        return float(max(total, 0.0) / pairs) if pairs and varies else 0.0
