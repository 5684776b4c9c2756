"""Rows as weighted cases and controls at a horizon.

A case has the event by the horizon. A control is followed through it, or has a competing event
before. Other rows weigh nothing, and `stats.observation` gives their weight to these. So the cases'
share of a stratum's weights is its cumulative incidence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints, rows_by_code
from equisurv.core.outcome import Outcome
from equisurv.stats.censoring_predictors import principal_terms
from equisurv.stats.observation import Chain, StratumWeights
from equisurv.stats.positivity import UNFOLLOWED, FollowUpStrata
from equisurv.stats.strata import (
    LEFT_OUT,
    censoring_strata,
    enters_too_late,
    merge_follow_up_strata,
    risk_bands,
    unbroken_rows,
    unseen_at_start,
)


class Stratum(NamedTuple):
    """Rows that share a model of censoring."""

    rows: Ints
    weights: StratumWeights


@dataclass(frozen=True)
class CasesAndControls:
    """`is_member` marks the rows being measured, and `is_left_out` those of them that cannot be.

    `ipcw` are the sampling weights over the chance of being observed. `fault` says why there are
    no such weights, if there are none.
    """

    horizon: float
    outcome: Outcome
    ipcw: Floats
    is_case: Bools
    is_control: Bools
    is_followed: Bools
    is_member: Bools
    is_left_out: Bools
    strata: list[Stratum]
    fault: str = ""
    as_in_paper: bool = False

    @cached_property
    def is_known(self) -> Bools:
        return self.is_case | self.is_control

    @cached_property
    def is_counted(self) -> Bools:
        return self.is_member & ~self.is_left_out

    @cached_property
    def population_weights(self) -> Floats:
        """For a mean that needs no outcome. Late entrants are survivors, so there it needs one."""
        return self.ipcw if self.outcome.has_late_entry else self.outcome.weight * self.is_member

    def within(self, is_member: Bools) -> Self:
        """Some of the rows, still weighted by the curves of all."""
        names = ("ipcw", "is_case", "is_control", "is_followed", "is_member", "is_left_out")
        return replace(self, **{name: getattr(self, name) * is_member for name in names})

    def at_risk(self, time: float, among: Bools) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The weights of some rows if they are at risk at a time up to the horizon; and the
        counterpart of `with_censoring` for those weights.
        """
        if not self.strata:
            return self.outcome.weight * (self.is_counted & among), lambda influence: influence
        weights, chains = np.zeros(len(self.outcome)), []
        for rows, stratum in self.strata:
            if among[rows].any():
                weights[rows], chain = stratum.at_risk(time)
                chains.append((rows, chain))
        return weights * (self.is_member & among), partial(_run_chains, chains)

    def with_censoring(self, influence: Floats) -> Floats:
        """Each row's influence on a measure, from that with `ipcw` fixed, once it is estimated."""
        return _run_chains([(rows, weights.chain) for rows, weights in self.strata], influence)


def _run_chains(chains: list[tuple[Ints, Chain]], influence: Floats) -> Floats:
    total = influence.astype(float)
    for rows, chain in chains:
        chain.run(influence, rows, total)
    return total


@dataclass(frozen=True, eq=False)
class CensoringModel:
    """Weighs an outcome's rows at each horizon, within the combinations of `attributes`.

    `predictors`, with shape (rows, horizons, any), are what censoring and entry may depend on.
    `follow_up_codes`, with shape (rows, horizons), are the strata of `stats.positivity`.
    `positions` place the rows among those first given, whose groups share their `_fitted` strata.
    """

    outcome: Outcome
    horizons: Floats
    attributes: Ints
    predictors: Floats
    is_unseen: Bools
    follow_up_codes: Ints
    positions: Ints
    _fitted: dict[tuple[int, bytes], list[Stratum]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        horizons: Floats,
        attributes: Ints | None = None,
        predictors: Floats | None = None,
        follow_up_strata: Sequence[FollowUpStrata] = (),
    ) -> Self:
        size = len(outcome)
        attributes = np.zeros((size, 0), dtype=int) if attributes is None else attributes
        predictors = np.zeros((size, 1, 0)) if predictors is None else predictors
        predictors = np.broadcast_to(predictors, (size, len(horizons), predictors.shape[2]))
        is_unseen = np.column_stack([unseen_at_start(outcome, attributes, at) for at in horizons])
        codes = np.zeros((size, len(horizons)), dtype=np.int8)
        for step, strata in enumerate(follow_up_strata):
            codes[:, step] = strata.codes
        return cls(outcome, horizons, attributes, predictors, is_unseen, codes, np.arange(size))

    def take(self, rows: Ints | Bools, outcome: Outcome) -> Self:
        """The model of some rows, whose `outcome` has been taken already."""
        names = ("attributes", "predictors", "is_unseen", "follow_up_codes", "positions")
        return replace(self, outcome=outcome, **{name: getattr(self, name)[rows] for name in names})

    def of_group(self, rows: Ints, outcome: Outcome) -> Self:
        """Like `take`, for rows that are measured alone, and so must be seen from the start."""
        own = self.take(rows, outcome)
        is_late = [enters_too_late(outcome, self.outcome, horizon) for horizon in self.horizons]
        return replace(own, is_unseen=own.is_unseen | is_late) if any(is_late) else own

    def weigh(self) -> list[CasesAndControls]:
        return [self.at(step) for step in range(len(self.horizons))]

    def at(self, step: int) -> CasesAndControls:
        outcome, horizon = self.outcome, float(self.horizons[step])
        status = outcome.at(horizon)
        is_unfollowed = self.follow_up_codes[:, step] == UNFOLLOWED
        is_left_out = self.is_unseen[:, step] | is_unfollowed
        ipcw, strata, fault = outcome.weight * ~is_left_out, list[Stratum](), ""
        if is_unfollowed.any() and is_left_out.all():
            fault = f"almost nobody could be followed to the horizon {horizon:g}"
        elif is_left_out.all():
            fault = "almost nobody is under observation at the start"
        elif status.is_lost.any() or outcome.has_late_entry:
            codes = censoring_strata(self.attributes, status, is_left_out)
            is_left_out, ipcw = codes == LEFT_OUT, np.zeros(len(outcome))
            for rows in filter(len, rows_by_code(codes - LEFT_OUT)[1:]):
                strata += [Stratum(rows[own], each) for own, each in self._bands(rows, step)]
            for rows, weights in strata:
                ipcw[rows] = weights.values
                if weights.ends_early:
                    fault = f"follow-up ends before the horizon {horizon:g}"
        is_case, is_control, is_followed, _ = (each & ~is_left_out for each in status)
        flags = is_case, is_control, is_followed, np.ones(len(outcome), dtype=bool), is_left_out
        return CasesAndControls(horizon, outcome, ipcw, *flags, strata, fault)

    def _bands(self, rows: Ints, step: int) -> list[Stratum]:
        """The strata of one combination of attributes, by places among its `rows`."""
        key, horizon = (step, self.positions[rows].tobytes()), float(self.horizons[step])
        if key not in self._fitted:
            own = self.outcome.take(rows)
            kept = np.flatnonzero(unbroken_rows(own, horizon))
            own, predictors = own.take(kept), self.predictors[rows[kept], step]
            terms = principal_terms(predictors, own.weight)
            parts = merge_follow_up_strata(own, horizon, self.follow_up_codes[rows[kept], step])
            bands = [
                part[band]
                for part in parts
                for band in risk_bands(own.take(part), horizon, terms[:, part])
            ]
            self._fitted[key] = [
                Stratum(
                    kept[band], StratumWeights.balanced(own.take(band), horizon, terms[:, band])
                )
                for band in bands
            ]
        return self._fitted[key]


def weigh_as_in_paper(
    outcome: Outcome, horizons: Floats, training: Outcome
) -> list[CasesAndControls]:
    """scikit-survival's weights: one curve G from the training rows, and 1 / G(T) for a case."""
    curve, table, time = training.risk_table.uncensored, outcome.risk_table, outcome.time
    at_own_time = curve.at(table.times)[table.slot]  # times in order are looked up much quicker
    everyone, found = np.ones(len(time), dtype=bool), []
    for horizon in horizons.tolist():
        is_case, is_control, fault = (time <= horizon) & outcome.event, time > horizon, ""
        if curve.at(horizon) == 0:
            fault = f"the chance of staying uncensored is zero at {horizon:g}"
        elif not is_control.any() and outcome.censored[time == time.max()].any():
            fault = f"follow-up ends by the horizon {horizon:g}"
        uncensored = 1 if fault else np.where(is_control, curve.at(horizon), at_own_time)
        ipcw = outcome.weight * (is_case | is_control) / uncensored
        flags = is_case, is_control, is_control, everyone, ~everyone
        found.append(CasesAndControls(horizon, outcome, ipcw, *flags, [], fault, as_in_paper=True))
    return found
