"""Estimates and their 95% intervals, from each patient's influence on them.

A measure's variance is the sum of its patients' squared influences (the infinitesimal jackknife).
For intervals that must hold together, the influences are multiplied by shared normal draws (Lin,
Wei and Ying, Biometrika 80, 1993). The audit and the mitigations both take theirs from here.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from equisurv.core.arrays import Floats, Ints
from equisurv.core.compiled import Doubles, Longs, compiled

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
Z = float(ndtri(1 - TAIL))
FEW_OUTCOMES = 10
MOST_BLOCKS = 2048

# The scale on which an interval is symmetric: the value's own, its logit, or its logarithm.
Scale = Literal["linear", "share", "ratio"]


@dataclass(frozen=True, eq=False)
class Estimate:
    """`influence` is that of each block of patients, and `errors` are its draws.

    `support` counts the patients that it rests on. `bounds` replace the usual interval.
    `freedom`, if given, takes the place of `support` in Student's t.
    """

    value: float
    influence: Floats | None = None
    errors: Floats | None = None
    support: int = 0
    scale: Scale = "linear"
    bounds: tuple[float, float] | None = None
    note: str = ""
    freedom: int = 0

    @classmethod
    def missing(cls, reason: str) -> Self:
        return cls(math.nan, note=f"not estimable: {reason}")

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)

    @cached_property
    def variance(self) -> float:
        return math.nan if self.influence is None else float(self.influence @ self.influence)

    @property
    def has_few_outcomes(self) -> bool:
        """With no false alarm in the sample nobody has any influence, yet the rate is not 0."""
        fewer_side = self.support * min(self.value, 1 - self.value)
        return self.scale == "share" and fewer_side < FEW_OUTCOMES

    @cached_property
    def interval(self) -> tuple[float, float]:
        if self.bounds or self.influence is None:
            return self.bounds or (math.nan, math.nan)
        value = self.value
        margin = math.sqrt(self.variance) * students_t(self.freedom or self.support)
        lower, upper = value - margin, value + margin
        if self.scale == "ratio" and value > 0:
            lower, upper = value * np.exp(np.array([-1, 1]) * min(margin / value, 50))
        if self.scale == "share" and 0 < value < 1:
            lower, upper = expit(logit(value) + np.array([-1, 1]) * margin / value / (1 - value))
        if self.has_few_outcomes:
            least, most = _wilson(value, self.support)
            lower, upper = max(min(lower, least), 0), min(max(upper, most), 1)
        return float(lower), float(upper)

    def excludes(self, value: float) -> bool:
        """Whether `value` is outside the interval. False if there is no interval."""
        lower, upper = self.interval
        return lower > value or upper < value

    def minus(self, other: Estimate) -> Estimate:
        """The difference, which allows for the patients that the two share."""
        if self.influence is None or other.influence is None:
            return other if self.is_known else self
        difference = weighted_sum([self, other], [1, -1])
        if not any(each.bounds or each.has_few_outcomes for each in (self, other)):
            return difference
        # Zou and Donner's recovery of variances from two intervals.
        (low, high), (other_low, other_high) = self.interval, other.interval
        below = math.hypot(self.value - low, other_high - other.value)
        above = math.hypot(high - self.value, other.value - other_low)
        return replace(difference, bounds=(difference.value - below, difference.value + above))


def weighted_sum(estimates: Sequence[Estimate], weights: Iterable[float]) -> Estimate:
    """Such as a mean over horizons or splits. It is missing if any part is."""
    for estimate in estimates:
        if estimate.influence is None:
            return estimate
    factors = np.fromiter(weights, float)
    return Estimate(
        float(factors @ [each.value for each in estimates]),
        factors @ np.array([each.influence for each in estimates]),
        factors @ np.array([each.errors for each in estimates]),
        min(each.support for each in estimates),
        freedom=min(each.freedom or each.support for each in estimates),
    )


class Multipliers:
    """Turns rows' influences into estimates that can be compared with each other.

    `patients` numbers each row's patient. Past MOST_BLOCKS of them, patients are dealt at random
    into that many blocks, so that a draw's cost stops growing; standard errors then carry a noise
    of 1.6%.
    """

    def __init__(self, patients: Ints, draws: int = 0, seed: int = 0) -> None:
        count = int(patients.max()) + 1
        self.size = min(count, MOST_BLOCKS)
        self._blocks = (np.random.default_rng(0).permutation(count) % self.size)[patients]
        self._normals = np.random.default_rng(seed).standard_normal((self.size, draws), np.float32)

    def by_block(self, rows: Ints, influence: Floats) -> Floats:
        return _sum_by_block(self._blocks, rows, influence, self.size).astype(np.float32)

    def by_block_and_step(self, rows: Ints, steps: Ints, values: Floats, count: int) -> Floats:
        """Sums over the rows up to each of `count` steps, with shape (count, blocks)."""
        sums = np.bincount(steps * self.size + self._blocks[rows], values, (count + 1) * self.size)
        sums = sums.reshape(-1, self.size)[:count]
        for earlier, later in pairwise(sums):  # quicker than `cumsum` along this axis
            later += earlier
        return sums

    def with_draws(self, estimates: Sequence[Estimate]) -> list[Estimate]:
        """One product serves many estimates, and is much quicker than one for each."""
        known = [each.influence for each in estimates if each.influence is not None]
        errors = iter(np.reshape(known, (len(known), self.size)) @ self._normals)
        return [
            each if each.influence is None else replace(each, errors=next(errors))
            for each in estimates
        ]


@compiled
def _sum_by_block(blocks: Longs, rows: Longs, values: Doubles, size: int) -> Doubles:
    sums = np.zeros(size)
    for place, row in enumerate(rows):
        sums[np.uint64(blocks[np.uint64(row)])] += values[place]
    return sums


def students_t(support: int) -> float:
    """What takes the place of Z in an interval that rests on so many patients."""
    return float(stdtrit(max(support - 1, 1), 1 - TAIL))


def _wilson(share: float, count: int) -> tuple[float, float]:
    share = min(max(share, 0), 1)
    centre = (count * share + Z**2 / 2) / (count + Z**2)
    margin = Z * math.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2)
    return max(centre - margin, 0), min(centre + margin, 1)
