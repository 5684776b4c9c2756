"""The rows at risk at each time when one kind of thing happens: an event, a censoring, an entry."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.outcome import Outcome
from equisurv.core.risk_table import EVENT, sum_at_risk


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A row is at risk at the places from `start` up to, but not at, `stop` among `times`.

    The rows `cases` have it happen at their last place. `start` is None where all start at 0.
    """

    times: Floats
    start: Ints | None
    stop: Ints
    cases: Ints
    weight: Floats

    @classmethod
    def of_cause(cls, outcome: Outcome, cause: int = EVENT, until: float = np.inf) -> Self:
        table, is_case = outcome.risk_table, (outcome.cause == cause) & (outcome.time <= until)
        return cls._of(table.times, table.first, table.slot + 1, is_case, outcome)

    @classmethod
    def of_censoring(cls, outcome: Outcome, before: float = np.inf) -> Self:
        """A row with an event is not at risk of censoring at that time."""
        table, is_lost = outcome.risk_table, outcome.censored & (outcome.time < before)
        return cls._of(table.times, table.first, table.slot + outcome.censored, is_lost, outcome)

    @classmethod
    def of_entry(cls, outcome: Outcome, before: float = np.inf) -> Self:
        """With time run backward, an entry is an event. `times` are then negative.

        The first rows to enter find nobody at risk, and count as there from the start.
        """
        table, size = outcome.risk_table, len(outcome.risk_table.times)
        is_late = (outcome.entry > outcome.entry.min()) & (outcome.entry < before)
        stop = size - np.maximum(table.first - 1, 0)
        return cls._of(-table.times[::-1], size - table.slot, stop, is_late, outcome)

    @classmethod
    def _of(cls, times: Floats, start: Ints, stop: Ints, is_case: Bools, outcome: Outcome) -> Self:
        """Keep only the times at which it happens."""
        cases = np.flatnonzero(is_case)
        is_used = np.bincount(stop[cases] - 1, minlength=len(times)) > 0
        used_before = np.cumulative_sum(is_used, include_initial=True)
        starts = used_before[start] if start.any() else None
        return cls(times[is_used], starts, used_before[stop], cases, outcome.weight)

    @cached_property
    def places(self) -> Ints:
        """Where each of `cases` is among the times."""
        return self.stop[self.cases] - 1

    def at_risk(self, values: Floats) -> Floats:
        """At each time, the sum of the values of the rows at risk."""
        return sum_at_risk(self.start, self.stop, values, len(self.times))

    def among_cases(self, values: Floats) -> Floats:
        """At each time, the sum of a value for each of `cases`."""
        return np.bincount(self.places, values, len(self.times))

    def while_at_risk(self, values: Floats) -> Floats:
        """For each row, the sum of a value for each time at which it is at risk."""
        sums = np.zeros(len(values) + 1)
        values.cumsum(out=sums[1:])
        found = sums.take(self.stop)
        return found if self.start is None else found - sums.take(self.start)
