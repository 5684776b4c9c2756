"""Cox models of an event, of censoring or of entry, given the covariates and the group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import EncodedRows
from equisurv.stats.cox_regression import Baseline, fit_cox, relative_risk
from equisurv.stats.hazard_model import ProductLimit
from equisurv.stats.risk_sets import RiskSets

RIDGE = 1.0
OWN_BASELINE_ROWS = 30


@dataclass(frozen=True)
class WorkingModel:
    """With `own_baselines`, a group has its own baseline for as long as enough of it is at risk."""

    coefficients: Floats
    baselines: list[Baseline]

    @classmethod
    def fit(
        cls,
        rows: EncodedRows,
        sets_of: Callable[[Outcome], RiskSets],
        groups: int,
        *,
        own_baselines: bool = True,
    ) -> Self:
        design, sets = (
            np.hstack([rows.x, np.eye(groups, dtype=rows.x.dtype)[rows.group]]),
            sets_of(rows.outcome),
        )
        fit = fit_cox(design, sets, RIDGE, "breslow")
        risk = relative_risk(fit.score)
        pooled = ProductLimit(sets, risk).baseline
        baselines = [pooled] * groups
        for group in range(groups) if own_baselines else ():
            members = np.flatnonzero(rows.group == group)
            if len(members) > OWN_BASELINE_ROWS:
                outcome = rows.outcome.take(members)
                own = ProductLimit(sets_of(outcome), risk[members]).baseline
                baselines[group] = _spliced(own, pooled, outcome)
        return cls(fit.coefficients, baselines)

    def hazards(self, rows: EncodedRows) -> Hazards:
        slopes, shifts = np.split(self.coefficients, [-len(self.baselines)])
        risk = relative_risk(rows.x @ slopes.astype(rows.x.dtype) + shifts[rows.group])
        return Hazards(self.baselines, risk, rows)


@dataclass(frozen=True)
class Hazards:
    """Some rows' cumulative hazards under a working model."""

    baselines: list[Baseline]
    risk: Floats
    rows: EncodedRows

    def at(self, when: float | Floats, *, before: bool = False) -> Floats:
        """At one time, or at a time for each row."""
        if not isinstance(when, np.ndarray):
            by_group = np.array([each.at(when, before=before) for each in self.baselines])
            return by_group[self.rows.group] * self.risk
        values = np.empty(len(self.rows))
        for group, baseline in enumerate(self.baselines):
            members = self.rows.group == group
            values[members] = baseline.at(when[members], before=before)
        return values * self.risk


def _spliced(own: Baseline, pooled: Baseline, group: Outcome) -> Baseline:
    """The steps of `own` while enough of the group are at risk, and those of `pooled` otherwise."""
    entries, exits = np.sort(group.entry[group.entry > 0]), np.sort(group.time)

    def steps(baseline: Baseline, is_own: bool) -> tuple[Floats, Floats]:
        when = np.abs(baseline.times)  # entry runs backward
        absent = np.searchsorted(exits, when) + len(entries) - np.searchsorted(entries, when)
        is_used = (len(group) - absent >= OWN_BASELINE_ROWS) == is_own
        return baseline.times[is_used], np.diff(baseline.hazard, prepend=0)[is_used]

    times, sizes = np.hstack([steps(own, True), steps(pooled, False)])
    order = np.argsort(times)
    return Baseline(times[order], np.cumsum(sizes[order]))
