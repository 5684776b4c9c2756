"""Who is at risk at each time, and the Kaplan-Meier and Aalen-Johansen curves.

This is the tie rule: at one time, events come first, then censorings, then entries, as in R's
survival and prodlim. So a censored row is at risk of an event at its own time, and an entering
row is not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats, Ints

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True)
class Curve:
    """A step function that starts at 1 and takes `values[k]` from `times[k]` on."""

    times: Floats
    values: Floats

    def at(self, when: ArrayLike) -> Floats:
        return np.append(1.0, self.values)[np.searchsorted(self.times, np.asarray(when), "right")]


@dataclass(frozen=True)
class RiskTable:
    """Weighted counts at each distinct time of an entry or an exit.

    A row is at risk from the place `first` among those times to the place `slot`, where it leaves.
    """

    times: Floats
    first: Ints
    slot: Ints
    at_risk: Floats
    censored: Floats
    events: Floats
    competing: Floats

    @classmethod
    def of(cls, time: Floats, cause: Ints, weights: Floats, entry: Floats) -> Self:
        late = np.flatnonzero(entry)
        times, places = np.unique(np.append(time, entry[late]), return_inverse=True)
        slot, first = places[: len(time)], np.zeros(len(time), dtype=int)
        first[late] = places[len(time) :] + 1
        leaving = np.bincount(cause * np.intp(len(times)) + slot, weights, 3 * len(times))
        at_risk = sum_at_risk(first if late.size else None, slot + 1, weights, len(times))
        return cls(times, first, slot, at_risk, *leaving.reshape(3, -1))

    @property
    def ended(self) -> Floats:
        """Events of any cause."""
        return self.events + self.competing

    @cached_property
    def survival(self) -> Curve:
        """The chance of no event of any cause."""
        return Curve(self.times, np.cumprod(step_factors(self.ended, self.at_risk)))

    @cached_property
    def without_event(self) -> Curve:
        """One minus the cumulative incidence."""
        if not self.competing.any():
            return self.survival
        before = np.append(1.0, self.survival.values[:-1])
        hazard = 1 - step_factors(self.events, self.at_risk)
        return Curve(self.times, 1 - np.cumsum(before * hazard))

    @cached_property
    def uncensored(self) -> Curve:
        """The chance of staying uncensored. No cause of an event counts as censoring."""
        exposed = self.at_risk - self.ended
        is_last = np.isclose(self.censored, exposed, rtol=1e-10, atol=0) & (self.censored > 0)
        return Curve(self.times, np.cumprod(step_factors(self.censored, exposed) * ~is_last))


def sum_at_risk(start: Ints | None, stop: Ints, values: Floats, size: int) -> Floats:
    """For each place, the sum over the rows with start <= place < stop."""
    steps = np.bincount(stop, values, size + 1)
    if start is not None:
        steps -= np.bincount(start, values, size + 1)
    return np.cumsum(steps[:0:-1])[::-1]


def step_factors(leaving: Floats, at_risk: Floats) -> Floats:
    """The chance of getting past each time; 1 where nobody is at risk."""
    return 1 - np.divide(leaving, at_risk, out=np.zeros(at_risk.shape), where=at_risk > 0)
