"""Targets that stay right when censoring, or entry, depends on the covariates."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.working_models import Hazards, WorkingModel
from equisurv.stats.risk_sets import RiskSets

GRID_STEPS = 40


@dataclass(frozen=True)
class WorkingModels:
    """A model for each cause, for censoring, and for entry if any is late.

    `entry_grid` divides the training rows' entries into bands.
    """

    causes: list[WorkingModel]
    censoring: WorkingModel
    entry: WorkingModel | None
    entry_grid: Floats

    @classmethod
    def fit(cls, rows: EncodedRows, causes: int, groups: int) -> Self:
        def model(sets_of: partial[RiskSets]) -> WorkingModel:
            return WorkingModel.fit(rows, sets_of, groups)

        outcome = rows.outcome
        return cls(
            [model(partial(RiskSets.of_cause, cause=1 + each)) for each in range(causes)],
            model(partial(RiskSets.of_censoring)),
            model(partial(RiskSets.of_entry)) if outcome.has_late_entry else None,
            _quantiles(outcome.entry[outcome.entry > 0]),
        )


class _RowHazards:
    """The working models at some rows. `weight` is W: survival over the chance of being at risk."""

    def __init__(self, models: WorkingModels, rows: EncodedRows, floor: float) -> None:
        self.causes = [each.hazards(rows) for each in models.causes]
        self.lost, self.floor = models.censoring.hazards(rows), floor
        self.entry = models.entry.hazards(rows) if models.entry else None
        self.log_sampled = self._log_sampled(self.entry, models.entry_grid) if self.entry else 0.0

    def by_cause(self, when: float | Floats) -> Floats:
        return np.array([each.at(when) for each in self.causes])

    def ending(self, when: float | Floats) -> Floats:
        return self.by_cause(when).sum(axis=0)

    def weight(self, when: float | Floats) -> Floats:
        """Just after a time."""
        later_entries = self.entry.at(-when, before=True) if self.entry else 0
        return capped_weight(self.lost.at(when) + later_entries + self.log_sampled, self.floor)

    def weight_at_exit(self, outcome: Outcome) -> Floats:
        """An event comes before the censorings at its time, and both before the entries."""
        time = outcome.time
        lost = np.where(outcome.censored, self.lost.at(time), self.lost.at(time, before=True))
        later_entries = self.entry.at(-time) if self.entry else 0
        return capped_weight(lost + later_entries + self.log_sampled, self.floor)

    def _log_sampled(self, entry: Hazards, grid: Floats) -> Floats:
        """The log chance of entering before any event or censoring."""
        entered = chance = np.exp(-entry.at(0.0))
        for start, stop in zip([0, *grid], grid, strict=False):
            previous, entered = entered, np.exp(-entry.at(-stop, before=True))
            hazard = sum(self.ending(end) + self.lost.at(end) for end in (start, stop)) / 2
            chance = chance + (entered - previous) * np.exp(-hazard)
        return np.log(chance.clip(min=1e-300))


def doubly_robust(
    rows: EncodedRows, horizons: Floats, models: WorkingModels, floor: float
) -> Floats:
    """Targets whose mean given x is the true survival if either kind of working model is right.

    With Q(u) = P(T > t | T > u, x), a row at risk from L to e = min(T, t) gets
    Q(0) - W(L) Q(L) + W(e) V - integral from L to e of Q dW, where V is 1 for a survivor, 0 for an
    event and Q(T) for a censored row. With no late entry, W(u) is 1 / G(u | x). It stops growing at
    1 / floor, so that patients who cannot be seen lean on the outcome model, not on huge weights.
    Late entry puts the outcome model into W too, so its error then leaves a bias of second order.

    With competing events, the columns are those of having no event of interest, then of having none
    at all. Without censoring or late entry, the targets are indicators.

    Rubin and van der Laan, International Journal of Biostatistics 3 (2007).
    """
    outcome, own = rows.outcome, _RowHazards(models, rows, floor)
    time, entry, has_competing = outcome.time, outcome.entry, len(models.causes) > 1
    # Events and censorings at the horizon both have a known status, so weights stop just short.
    ends = np.nextafter(horizons, -np.inf)
    grids = [ends, _quantiles(time[outcome.censored & (time < horizons[-1])])]
    if has_competing or models.entry:
        grids += [
            _quantiles(time[time < horizons[-1]]),
            models.entry_grid[models.entry_grid < ends[-1]],
        ]
    last_weight, first_weight, at_entry = (
        own.weight_at_exit(outcome),
        own.weight(entry),
        own.ending(entry),
    )

    # Each term in Q is a mass that is put among the event-free, and then flows by the outcome
    # models. Q is held level within a step, in V and in the integral alike, so the two cancel.
    weight = own.weight(np.nextafter(0, -1)) * (entry == 0)
    free, competing = 1 - weight, np.zeros(len(rows))
    hazards: Floats = np.zeros((len(models.causes), len(rows)))
    start = -np.inf
    targets = np.empty((len(rows), len(models.causes), len(horizons)))
    for stop in np.unique(np.concatenate(grids)):
        reached = own.by_cause(stop)
        ending, is_lost_here = (
            reached.sum(axis=0),
            outcome.censored & (time > start) & (time <= stop),
        )
        entering = first_weight * ((entry > max(start, 0)) & (entry <= stop))
        next_weight = np.where(time <= stop, last_weight, own.weight(stop)) * (
            entry <= max(stop, 0)
        )
        added = is_lost_here * last_weight - (next_weight - weight - entering)
        middle = np.median(time[is_lost_here]) if is_lost_here.any() else stop
        before = free + added - entering
        free = free * np.exp(hazards.sum(axis=0) - ending) + added * np.exp(
            own.ending(middle) - ending
        )
        free -= entering * np.exp(np.minimum(at_entry - ending, 0))
        competing += (before - free) * _competing_share(reached - hazards)
        start, weight, hazards = stop, next_weight, reached
        for column in np.flatnonzero(ends == stop):
            status, last = outcome.at(horizons[column]), own.by_cause(horizons[column]) - hazards
            left = free * np.exp(-last.sum(axis=0))
            event_free = left + status.is_followed * weight
            other = competing + (free - left) * _competing_share(last)
            other += (status.is_control & ~status.is_followed) * weight
            targets[:, -1, column], targets[:, 0, column] = event_free, event_free + other
    return targets.reshape(len(rows), -1)


def capped_weight(hazard: Floats, floor: float) -> Floats:
    return np.exp(np.minimum(hazard, -np.log(floor)))


def _competing_share(steps: Floats) -> Floats:
    return steps[1:].sum(axis=0) / steps.sum(axis=0).clip(min=1e-300)


def _quantiles(times: Floats) -> Floats:
    return np.quantile(times, np.linspace(0, 1, GRID_STEPS + 1)[1:]) if times.size else times
