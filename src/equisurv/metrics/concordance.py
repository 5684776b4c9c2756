"""Comparing each event with the rows that outlast it, in O(n log n)."""

from typing import Literal, NamedTuple, Self

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.outcome import Outcome
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.metrics.pair_counts import Ranked, lower_among_later, prefix_sums

Ties = Literal["harrell", "pycox"]


class Exits(NamedTuple):
    """When rows stop being at risk. At a tied time, an event has the earlier place.

    A late entrant has a twin, of `sign` -1, that leaves at the entry and cancels it until then.
    `rows` say whose each exit is, and the twins come last.
    """

    rows: Ints
    place: Ints
    sign: Floats

    @classmethod
    def of(cls, outcome: Outcome, *, competing_stay: bool) -> Self:
        """A competing event may outlast every event (Wolbers et al., Biostatistics 15, 2014)."""
        table, late = outcome.risk_table, np.flatnonzero(outcome.entry)
        place = 2 * table.slot + ~outcome.event
        if competing_stay:
            place[outcome.competing] = 2 * len(table.times)
        rows, sign = np.append(np.arange(len(place)), late), np.ones(len(place) + len(late))
        sign[len(place) :] = -1
        return cls(rows, np.append(place, 2 * table.first[late] - 1), sign)

    def ranked(self, level: Ints, weight: Floats) -> Ranked:
        if len(self.rows) == len(level):
            return Ranked(self.place, level, weight)
        return Ranked(self.place, level[self.rows], weight[self.rows] * self.sign)

    def by_row(self, values: Floats) -> Floats:
        """Each row's value, with its twin's."""
        return values if self.sign[-1] > 0 else np.bincount(self.rows, values)


def c_index(outcome: Outcome, survival: Floats, horizons: Floats, ties: Ties) -> float:
    """Antolini's index, which with one horizon is Harrell's. `concordance_td` describes it."""
    exits, steps = (
        Exits.of(outcome, competing_stay=True),
        np.searchsorted(horizons[1:], outcome.time, "right"),
    )
    concordant = comparable = 0.0
    for step, values in enumerate(survival.T):
        everyone = exits.ranked(np.unique(-values, return_inverse=True)[1], outcome.weight)
        cases = everyone.take(np.flatnonzero(outcome.event & (steps == step)))
        score, pairs = lower_among_later(cases, everyone)
        if ties == "pycox" and cases.place.size:
            # It counts a tied censoring twice, and pays tied events for equal predictions.
            (_, alike, events), (lower, equal, censored) = _at_the_same_time(cases, everyone)
            score += lower + equal / 2 + (alike + events) / 2 - cases.weight
            pairs += censored + events - cases.weight
        concordant += float(cases.weight @ score)
        comparable += float(cases.weight @ pairs)
    is_comparable = comparable > 1e-12 * outcome.weight.max() ** 2
    return float(concordant / comparable) if is_comparable else NotEstimable("no comparable pair")


def _at_the_same_time(cases: Ranked, everyone: Ranked) -> list[Floats]:
    """Of the events, then of the censorings: the weight at a lower level, the same, and any."""
    first, last, size = cases.place.min(), cases.place.max() + 1, everyone.level.max() + 1
    near = everyone.take(np.flatnonzero((everyone.place >= first) & (everyone.place <= last)))
    keys = near.place * size + near.level
    order, in_order = np.argsort(keys), np.argsort(cases.place * size + cases.level)
    keys, sums, cases = keys[order], prefix_sums(near.weight[order]), cases.take(in_order)
    found: list[Floats] = []
    for start in (cases.place * size, (cases.place + 1) * size):
        edges = start, start + cases.level, start + cases.level + 1, start + size
        before, below, through, end = (sums[np.searchsorted(keys, edge)] for edge in edges)
        found.append(np.empty((3, len(start))))
        found[-1][:, in_order] = below - before, through - below, end - before
    return found
