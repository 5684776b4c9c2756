"""For each row, the weight of the others that come later and rank lower, in O(n log n)."""

from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.compiled import Doubles, Longs, compiled


class Ranked(NamedTuple):
    """Rows by their `place` in time and their `level` of risk, both whole numbers from zero up."""

    place: Ints
    level: Ints
    weight: Floats

    def take(self, rows: Ints | Bools) -> Ranked:
        return Ranked(self.place[rows], self.level[rows], self.weight[rows])


def lower_among_later(rows: Ranked, others: Ranked) -> tuple[Floats, Floats]:
    """For each row, the weight of later `others` with a lower level, and that of all later ones.

    Equal levels count a half.
    """
    return _sweep(rows.place, rows.level, *others, others.weight, 1)


def higher_among_earlier(rows: Ranked, others: Ranked, less: Floats | float = 0) -> Floats:
    """The mirror image, less each earlier other's weight times `less`."""
    higher, total = _sweep(rows.place, rows.level, *others, others.weight * less, -1)
    return higher - total


def total_later(places: Ints, others: Ranked) -> Floats:
    by_place = np.bincount(others.place, others.weight, places.max(initial=0) + 2)
    return np.cumsum(by_place[::-1])[::-1][places + 1]


def total_earlier(places: Ints, others: Ranked) -> Floats:
    return prefix_sums(np.bincount(others.place, others.weight, places.max(initial=0)))[places]


def prefix_sums(values: np.ndarray) -> np.ndarray:
    """Sums of the first 0, 1, ... rows."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]), np.result_type(values, float))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


@compiled
def _sweep(
    place: Longs,
    level: Longs,
    other_place: Longs,
    other_level: Longs,
    weight: Doubles,
    value: Doubles,
    sign: int,
) -> tuple[Doubles, Doubles]:
    """The weight of later and lower others, and the `value` of later ones. A sign of -1 mirrors it.

    Time runs backward, and others join a Fenwick tree of levels as it passes them. That is needed
    only where the two sets overlap in time.
    """
    lower, total = np.zeros(len(place)), np.zeros(len(place))
    if not (len(place) and len(other_place)):
        return lower, total

    # The smaller set's levels become odd numbers, and the stretches between them even ones.
    code = np.zeros(max(level.max(), other_level.max()) + 1, np.int32)
    for each in level if len(level) < len(other_level) else other_level:
        code[each] = 1
    size = 0
    for each in range(len(code)) if sign > 0 else range(len(code) - 1, -1, -1):
        size, code[each] = size + 2 * code[each], size + code[each]
    size += 1

    first, last = (place.min(), place.max()) if sign > 0 else (-place.max(), -place.min())
    at_code, past_all = np.zeros(size), 0.0
    near, count, near_first, near_last = np.empty(len(weight), np.int32), 0, last + 1, first
    for other in range(len(weight)):
        when = sign * other_place[other]
        if when > last:
            at_code[code[other_level[other]]] += weight[other]
            past_all += value[other]
        elif when > first and (weight[other] != 0 or value[other] != 0):
            near[count], count = other, count + 1
            near_first, near_last = min(near_first, when), max(near_last, when)

    # The others, and then the rows, of each place in the overlap, as linked lists.
    span = max(near_last - near_first + 1, 0)
    other_at, next_other = np.full(span, -1, np.int32), np.empty(count, np.int32)
    for index in range(count):
        slot = sign * other_place[near[index]] - near_first
        next_other[index], other_at[slot] = other_at[slot], index
    row_at, next_row = np.full(span, -1, np.int32), np.empty(len(place), np.int32)
    below = np.cumsum(at_code) - at_code / 2
    for row in range(len(place)):
        slot = sign * place[row] - near_first
        if 0 <= slot < span:
            next_row[row], row_at[slot] = row_at[slot], row
        lower[row], total[row] = below[code[level[row]]], past_all

    tree, passed = np.zeros(size + 1), 0.0
    at_code[:] = 0
    for slot in range(span - 1, -1, -1):
        row = row_at[slot]
        while row >= 0:
            node = code[level[row]]
            found = at_code[node] / 2
            while node > 0:
                found += tree[node]
                node &= node - 1
            lower[row] += found
            total[row] += passed
            row = next_row[row]
        index = other_at[slot]
        while index >= 0:
            other = near[index]
            node = code[other_level[other]]
            at_code[node] += weight[other]
            passed += value[other]
            node += 1
            while node <= size:
                tree[node] += weight[other]
                node += node & -node
            index = next_other[index]

    below = np.cumsum(at_code) - at_code / 2
    for row in range(len(place) if count else 0):
        if sign * place[row] < near_first:
            lower[row] += below[code[level[row]]]
            total[row] += passed
    return lower, total
