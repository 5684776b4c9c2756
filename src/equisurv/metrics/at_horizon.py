"""Risks at one horizon, and the measures that are means: each with its rows' influences.

A row's influence is its weight times the measure's derivative in that weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients, effective_count
from equisurv.core.limits import MIN_OUTCOMES, MIN_PATIENTS
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.stats.case_control import CasesAndControls

_NOUNS = {
    "cases": "with the event",
    "controls": "without the event",
    "positives": "predicted positive with a known outcome",
    "negatives": "predicted negative with a known outcome",
}


class Statistic(NamedTuple):
    """A value with its rows' influences: `through_ipcw` with censoring held fixed, and `direct`."""

    value: float
    through_ipcw: Any = 0.0
    direct: Any = 0.0


@dataclass(frozen=True, eq=False)
class Scored:
    """One horizon's risks, beside the rows' weights as cases and controls.

    A row is positive from `threshold` up, unless `chances` gives its chance of being so.
    """

    risk: Floats
    rows: CasesAndControls
    patients: Patients
    threshold: float = np.nan
    chances: Floats | None = None

    @property
    def is_case(self) -> Bools:
        return self.rows.is_case

    @cached_property
    def positive(self) -> Floats:
        return (self.risk >= self.threshold) * 1.0 if self.chances is None else self.chances

    @cached_property
    def order(self) -> Ints:
        return np.argsort(self.risk)

    @cached_property
    def ordered_risk(self) -> Floats:
        return self.risk[self.order]

    def bins(self, edges: Floats, side: Literal["left", "right"]) -> Ints:
        """`np.searchsorted(edges, risk, side)`, from the order that is known already."""
        ends = np.searchsorted(self.ordered_risk, edges, "right" if side == "left" else "left")
        found = np.empty(len(self.risk), dtype=int)
        found[self.order] = np.arange(len(edges) + 1).repeat(
            np.diff(ends, prepend=0, append=len(found))
        )
        return found

    def once[Result](self, compute: Callable[..., Result], *arguments: str) -> Result:
        """`compute(self, *arguments)`, kept for the other measures that need it."""
        kept = vars(self).setdefault("_kept", {})
        if (compute, arguments) not in kept:
            kept[compute, arguments] = compute(self, *arguments)
        return kept[compute, arguments]

    def mean(self, values: Any, among: Any = None) -> Statistic:
        """A mean over the cases and controls, weighted for censoring."""
        weights = self.rows.ipcw if among is None else self.rows.ipcw * among
        if self.rows.as_in_paper and among is None:
            # The paper's weights need not add up to the rows, by which it divides all the same.
            sizes = self.rows.outcome.weight / self.rows.outcome.weight.sum()
            terms = weights * values / self.rows.outcome.weight.sum()
            return Statistic(float(terms.sum()), direct=terms - sizes * terms.sum())
        value, influence = _weighted_mean(values, weights)
        return Statistic(value, influence)

    def plain_mean(self, values: Floats | Bools, among: Floats | Bools) -> Statistic:
        """A mean that needs no outcome, unless late entry has left only survivors."""
        value, influence = _weighted_mean(values, self.rows.population_weights * among)
        if self.rows.outcome.has_late_entry:
            return Statistic(value, influence)
        return Statistic(value, direct=influence)

    def influence(self, statistic: Statistic) -> Floats:
        """Each row's whole influence, with its part in the censoring curves."""
        if not np.ndim(statistic.through_ipcw):
            return statistic.direct
        total = self.rows.with_censoring(statistic.through_ipcw)
        return total + statistic.direct if np.ndim(statistic.direct) else total

    @cached_property
    def _kinds(self) -> dict[str, Bools]:
        """The rows that a measure can rest on."""
        is_known = self.rows.is_known
        return {
            "rows": self.rows.is_member,
            "known": is_known,
            "cases": self.rows.is_case,
            "controls": self.rows.is_control,
            "followed": self.rows.is_followed,
            "positives": is_known & (self.positive > 0),
            "negatives": is_known & (self.positive < 1),
        }

    @cached_property
    def support(self) -> dict[str, int]:
        """How many patients there are of each kind."""
        counts = {kind: self.patients.count_units(rows) for kind, rows in self._kinds.items()}
        return counts | {"both": min(counts["cases"], counts["controls"])}

    @cached_property
    def freedom(self) -> dict[str, int]:
        """`support`, less for uneven weights, with which a few rows decide the variance.

        Satterthwaite, Biometrics Bulletin 2 (1946).
        """
        found, ipcw, of_population = {}, self.rows.ipcw**2, self.rows.population_weights**2
        for kind, rows in self._kinds.items():
            squares = (of_population if kind == "rows" else ipcw) * rows
            total = float(squares.sum())
            count = round(total**2 / float(squares @ squares)) if total else 0
            found[kind] = min(max(count, MIN_OUTCOMES), self.support[kind])
        return found | {"both": min(found["cases"], found["controls"])}

    def _rests_on_few_weights(self, rests_on: str) -> bool:
        if not self.rows.outcome.has_weights:
            return False
        kinds = ("cases", "controls") if rests_on == "both" else (rests_on,)
        weights = [self.rows.outcome.weight[self._kinds[kind]] for kind in kinds]
        return any(
            len(own) and effective_count(own) < min(MIN_OUTCOMES, len(own) / 2) for own in weights
        )

    def obstacle(self, rests_on: str) -> str:
        """Why a group's measure that rests on these rows cannot be estimated, if it cannot."""
        patients = self.patients.fewest(MIN_PATIENTS)
        outcomes, noun = self.patients.fewest(MIN_OUTCOMES), self.patients.noun
        if self.support["rows"] < patients:
            return f"fewer than {patients} {noun}"
        if self.rows.is_left_out.all():
            return self.rows.fault
        if self._rests_on_few_weights(rests_on):
            return "a few patients have nearly all of the sampling weight"
        if rests_on == "rows" and not self.rows.outcome.has_late_entry:
            return ""
        is_censored = (self.rows.is_member & ~self.rows.is_known).any()
        if self.rows.fault or (is_censored and self.support["followed"] < outcomes):
            return f"fewer than {outcomes} {noun} followed past the horizon"
        # A mean over the cases rests on them alone; a ranking rests on the whole group.
        fewest = MIN_OUTCOMES if rests_on == "both" else outcomes
        for kind in ("cases", "controls") if rests_on == "both" else (rests_on,):
            if kind in _NOUNS and self.support[kind] < fewest:
                return f"fewer than {fewest} {noun} {_NOUNS[kind]}"
        return ""


class Decisions(NamedTuple):
    """What a rate at a threshold is defined on: rows, or the four cells of a confusion table."""

    is_case: Any
    positive: Any
    threshold: Any


def _net_benefit(of: Decisions) -> tuple[Any, None]:
    odds = of.threshold / np.maximum(1 - of.threshold, 1e-300)
    return of.positive * np.where(of.is_case, 1, -odds), None


def _cost(of: Decisions) -> tuple[Any, None]:
    """A false alarm costs 1, and a missed case what the threshold implies."""
    missed = (1 - of.positive) * (1 - of.threshold) / of.threshold
    return np.where(of.is_case, missed, of.positive), None


# Each rate is the mean of some values, among some rows.
RATES: dict[str, Callable[[Decisions], tuple[Any, Any]]] = {
    "tpr": lambda of: (of.positive, of.is_case),
    "fnr": lambda of: (1 - of.positive, of.is_case),
    "fpr": lambda of: (of.positive, ~of.is_case),
    "ppv": lambda of: (of.is_case, of.positive),
    "npv": lambda of: (~of.is_case, 1 - of.positive),
    "net_benefit": _net_benefit,
    "cost": _cost,
}


def rate(name: str, scored: Scored) -> Statistic:
    return scored.mean(*RATES[name](Decisions(scored.is_case, scored.positive, scored.threshold)))


def confusion(scored: Scored, thresholds: Floats) -> Floats:
    """Weighted hits, misses, false alarms and correct rejections, with shape (4, thresholds)."""
    passed = scored.bins(thresholds, "right")
    cells = []
    for side in (scored.rows.is_case, scored.rows.is_control):
        below = np.cumsum(np.bincount(passed, scored.rows.ipcw * side, len(thresholds) + 1))
        cells += [below[-1] - below[:-1], below[:-1]]
    return np.array(cells)


def rate_across(name: str, cells: Floats, thresholds: Floats) -> Floats:
    """A rate at each of the thresholds that `confusion` took."""
    is_case, positive = np.array([[1, 1, 0, 0], [1, 0, 1, 0]])[:, :, None]
    values, among = RATES[name](Decisions(is_case == 1, positive, thresholds))
    weights = cells if among is None else cells * among
    with np.errstate(invalid="ignore"):
        return (weights * values).sum(axis=0) / weights.sum(axis=0)


def predicted_prevalence(scored: Scored) -> Statistic:
    return scored.plain_mean(scored.positive, scored.rows.is_member)


def mean_risk(scored: Scored) -> Statistic:
    """Among the patients at hand, as in F_G."""
    weights = scored.rows.outcome.weight * scored.rows.is_member
    value, influence = _weighted_mean(scored.risk, weights)
    return Statistic(value, direct=influence)


def mean_risk_cases(scored: Scored) -> Statistic:
    return scored.mean(scored.risk, scored.rows.is_case)


def mean_risk_controls(scored: Scored) -> Statistic:
    return scored.mean(scored.risk, scored.rows.is_control)


def observed(scored: Scored) -> Statistic:
    return scored.mean(scored.is_case)


def expected(scored: Scored) -> Statistic:
    """The mean risk in the rows whose risk can be observed."""
    return scored.plain_mean(scored.risk, scored.rows.is_counted)


def observed_minus_expected(scored: Scored) -> Statistic:
    seen, predicted = observed(scored), expected(scored)
    through_ipcw = seen.through_ipcw - predicted.through_ipcw
    return Statistic(seen.value - predicted.value, through_ipcw, -predicted.direct)


def observed_over_expected(scored: Scored) -> Statistic:
    seen, predicted = observed(scored), expected(scored)
    if not predicted.value:
        return Statistic(NotEstimable("its denominator is zero"))
    ratio = seen.value / predicted.value
    through_ipcw = seen.through_ipcw - ratio * predicted.through_ipcw
    direct = -ratio * predicted.direct
    return Statistic(ratio, through_ipcw / predicted.value, direct / predicted.value)


def brier(scored: Scored) -> Statistic:
    """Graf, Schmoor, Sauerbrei and Schumacher, Statistics in Medicine 18 (1999)."""
    return scored.mean((scored.is_case - scored.risk) ** 2)


def ipa(scored: Scored) -> Statistic:
    """The share of the null model's Brier score that is saved. That gives all the observed risk.

    Kattan and Gerds, Diagnostic and Prognostic Research 2 (2018).
    """
    error, risk = brier(scored), observed(scored)
    null = risk.value * (1 - risk.value)
    if not null > 0:
        return Statistic(NotEstimable("it needs cases and controls"))
    on_null = (1 - 2 * risk.value) * risk.through_ipcw
    return Statistic(
        1 - error.value / null, (error.value / null * on_null - error.through_ipcw) / null
    )


def _weighted_mean(values: Any, weights: Floats) -> tuple[float, Floats]:
    total = weights.sum()
    if not total:
        return NotEstimable("its denominator is zero"), weights
    influence = weights * values
    value = float(influence.sum() / total)
    influence -= value * weights
    influence *= 1 / total
    return value, influence
