"""The chance of being under observation, within one stratum, and the weights that undo it.

A row whose status is settled at time u weighs 1 / (G(u-) H(u)). G is the chance of staying
uncensored, and H that of having entered by then. Each is a product-limit curve, raised to the row's
relative risk in a Cox model on some predictors. With no predictors, the weights are those of the
Kaplan-Meier and Aalen-Johansen estimates (Geskus, Biometrics 67, 2011).

This assumes that, given the predictors, censoring and entry are independent of the event time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.compiled import Doubles, Longs, Output, compiled
from equisurv.core.outcome import Outcome, Status
from equisurv.stats.cox_regression import relative_risk
from equisurv.stats.hazard_model import Dependence, HazardModel
from equisurv.stats.risk_sets import RiskSets

# Times the weight of the stratum's average row. Where hazards are not proportional, one survivor
# could otherwise outweigh all the rest.
LARGEST_RELATIVE_WEIGHT = 4
# As a share of the stratum. The first term is the one that prevents bias, so it may cost more.
MOST_SHORTFALL, MOST_SHORTFALL_FOR_MORE_TERMS = 1 / 3, 0.01
ENTRY_BANDS = 12
_LEAST_SURVIVAL = 0.05
_NONE = np.zeros(0)


class Missing(NamedTuple):
    """A way to be out of sight: its model, and the steps of it that each row had to get past."""

    model: HazardModel
    steps: Ints


class Entering(NamedTuple):
    """The log chance of entering uncensored; and, for each way of being missing, the steps at which
    that chance takes its hazard, with its slopes in them.
    """

    log_chance: Floats | float
    slopes: list[tuple[Ints, Floats]]


class Chain(NamedTuple):
    """The steps that make a stratum's weights, for the chain rule to run backward through.

    The weights are `shares` of a size, whose log has these derivatives in each row's log share and
    log weight. An empty array stands for zeros.
    """

    shares: Floats
    size_on_shares: Floats
    size_on_weights: Floats
    dependences: list[tuple[HazardModel, Dependence]]

    def run(self, with_fixed_weights: Floats, rows: Ints, total: Floats) -> None:
        """Set `total[rows]` to their influence once the weights' estimation is allowed for."""
        sizes = self.shares, self.size_on_shares, self.size_on_weights
        on_log_weights = _through_size(*sizes, with_fixed_weights, rows, total)
        for model, dependence in self.dependences if len(on_log_weights) else ():
            model.add_influence(dependence, on_log_weights, rows, total)


class AtRisk(NamedTuple):
    values: Floats
    chain: Chain


@dataclass(frozen=True, eq=False)
class StratumWeights:
    """The weights of one stratum's cases and controls. `terms` have shape (terms, rows)."""

    outcome: Outcome
    horizon: float
    terms: Floats

    @classmethod
    def balanced(cls, outcome: Outcome, horizon: float, terms: Floats) -> Self:
        """On all the terms, the first, or none: the most with which the weights add up.

        They fall short where some kinds of row are never seen to the end, as with late recruits.
        Those rows' events would count, and their survivors would have nobody to stand for them.
        """
        for count in dict.fromkeys([len(terms), 1]) if len(terms) else ():
            weights = cls(outcome, horizon, terms[:count])
            allowed = MOST_SHORTFALL if count == 1 else MOST_SHORTFALL_FOR_MORE_TERMS
            if weights._scale <= 1 + allowed:
                return weights
        return cls(outcome, horizon, terms[:0])

    @cached_property
    def values(self) -> Floats:
        """They add up to the size of the population that the stratum was drawn from."""
        return self._shares * self._represented.sum()

    def at_risk(self, time: float) -> AtRisk:
        """On the same scale, the weight that each row has if it is at risk at this time."""
        passed = self._steps_by(time)
        hazards, is_capped = self._hazards_at(passed)
        own = [np.full(len(self.outcome), steps) for steps in passed]
        chain = Chain(_NONE, _NONE, self._on_scale, self._dependences_at(own, is_capped))
        return AtRisk(self._over_chance(hazards) * self._scale, chain)

    @cached_property
    def _scale(self) -> float:
        return float(self._represented.sum() / (self._known_weights.sum() or 1))

    @cached_property
    def ends_early(self) -> bool:
        """Whether the last to leave are lost before the horizon, or nobody enters by then."""
        time, status = self.outcome.time, self._status
        last = time[time <= self.horizon].max(initial=-1)
        return not status.is_followed.any() and bool(last < 0 or status.is_lost[time == last].any())

    @cached_property
    def chain(self) -> Chain:
        """That of `values`."""
        size_on_shares = self._size_on_shares if self.outcome.has_late_entry else _NONE
        return Chain(self._shares, size_on_shares, self._size_on_weights, self._dependences)

    @cached_property
    def _on_scale(self) -> Floats:
        """Each row's influence on the log of the factor that brings weights to `values`' scale."""
        rows, found = np.arange(len(self.outcome)), np.zeros((2, len(self.outcome)))
        unscaled = Chain(_NONE, _NONE, np.zeros(len(rows)), self._dependences)
        for chain, total in zip((self.chain, unscaled), found, strict=True):
            chain.run(self._shares, rows, total)
        return found[0] - found[1]

    def _steps_by(self, time: float) -> list[Any]:
        lost, *late = (each.model.curve.sets.times for each in self._missing)
        return [
            np.searchsorted(lost, time),
            *(np.searchsorted(each, -time, "right") for each in late),
        ]

    @cached_property
    def _status(self) -> Status:
        return self.outcome.at(self.horizon)

    @cached_property
    def _missing(self) -> list[Missing]:
        """By censoring; then, if any is late, by not having entered."""
        lost = RiskSets.of_censoring(self.outcome, self.horizon)
        found = [Missing(HazardModel.fit(lost, self.terms), lost.stop)]
        if self.outcome.has_late_entry:
            late = RiskSets.of_entry(self.outcome, self.horizon)
            steps = np.zeros_like(late.stop) if late.start is None else late.start
            found.append(Missing(HazardModel.fit(late, self.terms), steps))
        return found

    @cached_property
    def _entering(self) -> Entering:
        """Nobody is lost before they enter, so G and H overstate what was missed, by this."""
        if not self.outcome.has_late_entry:
            return Entering(0.0, [(np.zeros(0, dtype=int), np.zeros((0, len(self.outcome))))])
        lost, late = (each.model for each in self._missing)
        # For the start, and bands of entries: the steps of entry after it, and of censoring before.
        entries = -late.curve.sets.times
        later = np.unique(np.linspace(0, len(entries), ENTRY_BANDS + 1).astype(int))[::-1].copy()
        middles = entries[(later[:-1] + later[1:] - 1) // 2]
        earlier = np.append(0, np.searchsorted(lost.curve.sets.times, middles, "right"))
        uncensored = np.exp(-np.outer(lost.baseline[earlier], lost.curve.risk))
        entered = np.exp(-np.outer(late.baseline[later], late.curve.risk))
        parts = uncensored * np.diff(entered, axis=0, prepend=0)
        chance = parts.sum(axis=0).clip(min=1e-300)
        on_entered = entered * np.diff(uncensored, axis=0, append=0) / chance
        return Entering(np.log(chance), [(earlier, -parts / chance), (later, on_entered)])

    @cached_property
    def _hazards(self) -> tuple[Floats, Bools]:
        return self._hazards_at([each.steps for each in self._missing])

    def _hazards_at(self, passed: Sequence[Any]) -> tuple[Floats, Bools]:
        """Minus the log of G H after so many steps of each, and the rows in which it is capped."""
        own, most = np.zeros(len(self.outcome)), np.log(LARGEST_RELATIVE_WEIGHT)
        for (model, _), steps in zip(self._missing, passed, strict=True):
            average = model.baseline[steps]
            own, most = own + average * model.curve.risk, most + average
        return np.minimum(own, most), own > most

    def _over_chance(self, hazards: Floats) -> Floats:
        return self.outcome.weight * relative_risk(hazards + self._entering.log_chance)

    @cached_property
    def _known_weights(self) -> Floats:
        is_known = self._status.is_case | self._status.is_control
        return self._over_chance(self._hazards[0]) * is_known

    @cached_property
    def _shares(self) -> Floats:
        return self._known_weights / (self._known_weights.sum() or 1)

    @cached_property
    def _dependences(self) -> list[tuple[HazardModel, Dependence]]:
        return self._dependences_at([each.steps for each in self._missing], self._hazards[1])

    def _dependences_at(
        self, passed: Sequence[Ints], is_capped: Bools
    ) -> list[tuple[HazardModel, Dependence]]:
        return [
            (model, Dependence(steps, is_capped, *slopes))
            for (model, _), steps, slopes in zip(
                self._missing, passed, self._entering.slopes, strict=True
            )
            if len(model.curve.sets.cases)
        ]

    @cached_property
    def _surviving_to_entry(self) -> Floats:
        table, has_ended = self.outcome.risk_table, ~self._status.is_followed
        ended = np.bincount(table.slot, self._shares * has_ended, len(table.times))
        return 1 - np.cumulative_sum(ended, include_initial=True)[table.first]

    @cached_property
    def _represented(self) -> Floats:
        """A late entrant also stands for those whose event came before they could enter."""
        if not self.outcome.has_late_entry:
            return self.outcome.weight
        return self.outcome.weight / self._surviving_to_entry.clip(min=_LEAST_SURVIVAL)

    @cached_property
    def _size_on_weights(self) -> Floats:
        """The derivative of the population's log size in each row's log weight."""
        return self._represented / self._represented.sum()

    @cached_property
    def _size_on_shares(self) -> Floats:
        """Likewise in each row's log share."""
        table, surviving = self.outcome.risk_table, self._surviving_to_entry
        slopes = self._size_on_weights / surviving.clip(min=_LEAST_SURVIVAL)
        slopes *= surviving > _LEAST_SURVIVAL
        later = np.cumsum(np.bincount(table.first, slopes, len(table.times) + 1)[::-1])[::-1]
        return self._shares * ~self._status.is_followed * later[table.slot + 1]


@compiled
def _through_size(
    shares: Doubles,
    size_on_shares: Doubles,
    size_on_weights: Doubles,
    with_fixed_weights: Doubles,
    rows: Longs,
    total: Output,
) -> Doubles:
    """Returns the derivatives in the rows' log weights, or none if all are zero."""
    own, on_size, is_touched = np.empty(len(rows)), 0.0, False
    for place, row in enumerate(rows):
        own[place] = with_fixed_weights[np.uint64(row)]
        on_size += own[place]
        is_touched |= own[place] != 0
    if not is_touched:  # a bin of risk touches few bands
        return own[:0]
    on_shares = on_size
    for place in range(len(size_on_shares)):
        own[place] += on_size * size_on_shares[place]
        on_shares += on_size * size_on_shares[place]
    for place in range(len(shares)):
        own[place] -= shares[place] * on_shares
    for place, row in enumerate(rows):
        total[np.uint64(row)] = own[place] + on_size * size_on_weights[place]
    return own
