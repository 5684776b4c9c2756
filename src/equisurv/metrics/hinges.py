"""Exact sums of max(0, |S_i - S_j| - alpha D_ij) over pairs, without a matrix of all pairs.

With unit vectors u, D_ij = 1 - u_i . u_j. Throughout, a pair weighs the product of its rows'
weights.
"""

from typing import NamedTuple

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.compiled import Doubles, Longs, Matrix, compiled

# A block of pairs, which fits in a CPU's cache.
BLOCK_ROWS, BLOCK_PARTNERS = 128, 512
# What rests on distances is of the size of alpha. Over this many rows, single precision sums it to
# 1e-10.
SINGLE_PRECISION_ROWS, SINGLE_PRECISION_ALPHA = 2000, 0.02


class Points(NamedTuple):
    survival: Floats  # (rows, horizons)
    units: Floats
    weights: Floats
    time: np.ndarray

    def take(self, rows: Ints | slice) -> Points:
        return Points(*(part[rows] for part in self))


def between(first: Points, second: Points, alpha: float) -> Floats:
    """The hinges themselves, as means over the horizons, with shape (first, second)."""
    allowed = alpha * (1 - first.units @ second.units.T)
    total = np.zeros(allowed.shape)
    for own, other in zip(first.survival.T, second.survival.T, strict=True):
        total += np.maximum(np.abs(own[:, None] - other) - allowed, 0)
    return total / first.survival.shape[1]


def over_all_pairs(points: Points, alpha: float) -> float:
    """The sum, as a mean over the horizons.

    The hinge equals |S_i - S_j| - alpha D_ij + max(0, alpha D_ij - |S_i - S_j|). The first term
    sums by sorting, and the second through sums of vectors. As D is at most 2, the third, the spare
    slack, is zero unless the predictions lie within 2 alpha. Only that band of pairs is formed.
    """
    weights, units = points.weights, points.units
    centre, own = weights @ units, np.einsum("ij,ij->i", units, units)
    distances = (weights.sum() ** 2 - centre @ centre - weights**2 @ (1 - own)) / 2
    padded, sums = _padded(points, alpha), []
    for column, values in enumerate(points.survival.T):
        order = np.argsort(values)
        below = np.cumsum(weights[order]) - weights[order] / 2
        gaps = (weights * values)[order] @ (2 * below - weights.sum())
        sums.append(gaps + _spare_slack(padded.take(order), column, alpha))
    return float(np.mean(sums) - alpha * distances)


def over_earlier_and_later(first: Points, second: Points, alpha: float) -> float:
    """Likewise over i in `first` and j in `second` with T_i <= T_j. Both are in order of time."""
    reach, total = np.searchsorted(first.time, second.time, "right"), 0.0
    precision = _precision(first, alpha)
    first, second = (each._replace(units=each.units.astype(precision)) for each in (first, second))
    for begin in range(0, reach.max(initial=0), BLOCK_PARTNERS):
        partners = first.take(slice(begin, begin + BLOCK_PARTNERS))
        others = partners.survival.T.copy(), partners.weights
        for start in range(np.searchsorted(reach, begin, "right"), len(reach), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            rows, counts = second.take(block), reach[block] - begin
            cosines = np.asarray(rows.units @ partners.units[: counts[-1]].T, dtype=float)
            total += _sum_of_block(cosines, counts, rows.survival, rows.weights, *others, alpha)
    return total / first.survival.shape[1]


@compiled
def _sum_of_block(
    cosines: Matrix,
    counts: Longs,
    survival: Matrix,
    weights: Doubles,
    others: Matrix,
    other_weights: Doubles,
    alpha: float,
) -> float:
    """Each row pairs with its first `counts` partners, whose survival is (horizons, partners)."""
    total = 0.0
    for row in range(len(cosines)):
        for column in range(len(others)):
            own, part = survival[row, column], 0.0
            for other in range(min(counts[row], cosines.shape[1])):
                hinge = abs(own - others[column, other]) - alpha * (1 - cosines[row, other])
                part += other_weights[other] * (hinge if hinge > 0 else 0.0)
            total += weights[row] * part
    return total


def _precision(points: Points, alpha: float) -> type:
    is_single = len(points.time) >= SINGLE_PRECISION_ROWS and alpha <= SINGLE_PRECISION_ALPHA
    return np.float32 if is_single else float


def _padded(points: Points, alpha: float) -> Points:
    """Two more columns let one product give alpha D_ij - (S_j - S_i)."""
    shape = len(points.time), points.units.shape[1] + 2
    units = np.ones(shape, _precision(points, alpha))
    units[:, :-2] = points.units
    return points._replace(units=units, weights=points.weights.astype(units.dtype))


def _spare_slack(rows: Points, column: int, alpha: float) -> float:
    """The sum over pairs of `rows`, which are sorted by that column."""
    values, right, total = np.ascontiguousarray(rows.survival[:, column]), rows.units, 0.0
    left = (right * -alpha).astype(right.dtype, copy=False)
    left[:, -1] = -1
    is_later = 1 - np.tri(BLOCK_ROWS, dtype=right.dtype)
    for start in range(0, len(values), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        own = values[block]
        band = slice(start, np.searchsorted(values, own[-1] + 2 * alpha, "right"))
        # Measuring from the block's own values keeps every term small.
        left[block, -2], right[band, -1] = alpha + (own - own[0]), values[band] - own[0]
        spare = left[block] @ right[band].T
        spare[:, : len(own)] *= is_later[: len(own), : len(own)]
        np.maximum(spare, np.zeros(spare.shape[1], spare.dtype), out=spare)
        total += float(rows.weights[block] @ spare @ rows.weights[band])
    return total
