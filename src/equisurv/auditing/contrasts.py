"""Many comparisons at once, judged by the largest standardised error in each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from equisurv.core.arrays import Floats, Ints
from equisurv.stats.intervals import LEVEL, Estimate

DRAWS_FOR_A_QUANTILE = 200
ROUNDING_ERROR = 1e-9
OUTCOMES_TO_TRUST_A_SPREAD = 50


@dataclass(frozen=True)
class Contrasts:
    """Estimates `first` less estimates `second`, or less a constant, with standard errors."""

    values: Floats
    errors: Floats
    first: Ints
    second: Ints
    freedom: Ints
    largest_z: Floats

    @classmethod
    def of_each(
        cls, estimates: Sequence[Estimate], ideal: float = 0, unit_variances: ArrayLike = 0
    ) -> Self | None:
        """Each estimate against `ideal`."""
        places, values, freedom, errors, extra = _gather(estimates, unit_variances)
        if not len(places):
            return None
        variances = errors.var(axis=1, ddof=1)
        largest = (np.abs(errors) / _root(variances)[:, None]).max(axis=0)
        return cls(values - ideal, _root(variances + extra), places, places, freedom, largest)

    @classmethod
    def of_pairs(cls, estimates: Sequence[Estimate], unit_variances: ArrayLike = 0) -> Self | None:
        places, values, freedom, errors, extra = _gather(estimates, unit_variances)
        if len(places) < 2:
            return None
        covariance = np.cov(errors)
        variances = covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance
        largest, errors = np.zeros(errors.shape[1]), errors.astype(np.float32)
        for row in range(1, len(places)):
            scaled = np.abs(errors[:row] - errors[row])
            scaled /= _root(variances[row, :row, None]).astype(np.float32)
            largest = np.maximum(largest, scaled.max(axis=0))
        first, second = np.triu_indices(len(places), 1)
        errors = _root(variances[first, second] + extra[first] + extra[second])
        gaps, fewer = values[first] - values[second], np.minimum(freedom[first], freedom[second])
        return cls(gaps, errors, places[first], places[second], fewer, largest)

    def margins(self, critical: float) -> Floats:
        """Half-widths of the intervals, on Student's t for few patients or few draws."""
        sizes, which = np.unique(self.freedom.clip(2, len(self.largest_z)), return_inverse=True)
        return -stdtrit(sizes - 1, ndtr(-critical))[which] * self.errors


def critical_value(family: Sequence[Contrasts], chance: float = 1 - LEVEL) -> float:
    """How many standard errors keep the chance of any false finding this low."""
    bonferroni = -ndtri(chance / 2 / max(sum(len(block.values) for block in family), 1))
    if not family or len(family[0].largest_z) < DRAWS_FOR_A_QUANTILE:
        return float(bonferroni)
    largest = np.max([block.largest_z for block in family], axis=0)
    return float(np.clip(np.quantile(largest, 1 - chance), -ndtri(chance / 2), bonferroni))


def largest_of(family: Sequence[Contrasts], sign: int = 0) -> tuple[Estimate, int, int]:
    """The largest absolute contrast (with a `sign`, the highest or lowest), its block and place.

    Picking the largest biases it upward. Its interval comes from intervals that hold for all the
    contrasts together, so it allows for that, and reaches zero when chance explains the gap.
    """
    critical, turn = critical_value(family), sign or 1
    sizes = [sign * block.values if sign else np.abs(block.values) for block in family]
    margins = np.concatenate([block.margins(critical) for block in family])
    lower, upper = ((np.concatenate(sizes) + side * margins).max() for side in (-1, 1))
    block = int(np.argmax([size.max() for size in sizes]))
    low, high = sorted([turn * float(lower), turn * float(upper)])
    estimate = Estimate(turn * float(sizes[block].max()), bounds=(max(low, 0), high))
    return estimate, block, int(sizes[block].argmax())


def unit_variance(whole: Estimate) -> float:
    """The variance that an estimate from one patient would have, judging by the whole sample."""
    return whole.variance * whole.support if whole.is_known else 0


def _gather(
    estimates: Sequence[Estimate], unit_variances: ArrayLike
) -> tuple[Ints, Floats, Ints, Floats, Floats]:
    """The known estimates' places, values, freedom, errors, and the variance to add to each.

    A small group that happens to look extreme also looks precise: with no missed case, every draw
    has none. So its variance is raised toward what the whole sample implies for its size.
    """
    units = np.broadcast_to(np.asarray(unit_variances, dtype=float), len(estimates))
    known = [(place, found) for place, found in enumerate(estimates) if found.is_known]
    extra = []
    for place, found in known:
        share = min(found.value, 1 - found.value) if found.scale == "share" else 1
        doubt = OUTCOMES_TO_TRUST_A_SPREAD / (OUTCOMES_TO_TRUST_A_SPREAD + found.support * share)
        shortfall = units[place] / found.support - found.variance
        extra.append(doubt * shortfall if shortfall > 0 else 0)
    return (
        np.array([place for place, _ in known], dtype=int),
        np.array([found.value for _, found in known]),
        np.array([found.freedom or found.support for _, found in known]),
        np.array([found.errors for _, found in known], dtype=float),
        np.array(extra),
    )


def _root(variances: Floats) -> Floats:
    return np.sqrt(np.maximum(variances, ROUNDING_ERROR**2))
