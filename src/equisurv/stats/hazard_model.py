"""A Cox model of censoring or of entry, with each row's influence on the hazards that it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.compiled import Doubles, Flags, Longs, Matrix, Output, compiled
from equisurv.stats.cox_regression import Baseline, CoxFit, fit_cox, relative_risk
from equisurv.stats.risk_sets import RiskSets

CASES_FOR_EACH_TERM = 20
_RIDGE_FOR_EACH_CASE = 0.005  # in proportion to the weights, so that their scale changes nothing


@dataclass(frozen=True, eq=False)
class ProductLimit:
    """Hazards in proportion to `risk`. With equal risks, exp(-hazard) is Kaplan-Meier's curve."""

    sets: RiskSets
    risk: Floats

    @cached_property
    def _counts(self) -> tuple[Floats, Floats, Floats]:
        """At each time: the share of cases, the weight at risk, and that times its risk."""
        sets = self.sets
        at_risk = sets.at_risk(sets.weight)
        share = sets.among_cases(sets.weight[sets.cases]) / at_risk
        return share.clip(max=1 - 1e-12), at_risk, sets.at_risk(sets.weight * self.risk)

    @cached_property
    def _steps(self) -> Floats:
        share, at_risk, total_risk = self._counts
        return -np.log1p(-share) * at_risk / total_risk

    @cached_property
    def slopes(self) -> tuple[Floats, Floats, Floats]:
        """Each step's derivatives in the weight of cases, that at risk, and that times its risk."""
        share, at_risk, total_risk = self._counts
        in_cases = 1 / (total_risk * (1 - share))
        return in_cases, self._steps / at_risk - in_cases * share, -self._steps / total_risk

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.sets.times, np.cumsum(self._steps))


class Dependence(NamedTuple):
    """How rows' log weights depend on a model.

    Each holds the row's hazard at its `own` step, or if that `is_capped` the average row's. It also
    takes that hazard at each of some `shared` steps, with `slopes` of shape (steps, rows).
    """

    own: Ints
    is_capped: Bools
    shared: Ints
    slopes: Floats


@dataclass(frozen=True, eq=False)
class HazardModel:
    """With no `cox` fit, everyone has the same hazard."""

    curve: ProductLimit
    cox: CoxFit | None

    @classmethod
    def fit(cls, sets: RiskSets, terms: Floats) -> Self:
        """On as many of the first terms, of shape (terms, rows), as there are cases for."""
        terms = terms[: len(sets.cases) // CASES_FOR_EACH_TERM]
        if not len(terms):
            return cls(ProductLimit(sets, np.ones(len(sets.stop))), None)
        centred = terms.T - terms @ sets.weight / sets.weight.sum()
        ridge = _RIDGE_FOR_EACH_CASE * float(sets.weight[sets.cases].sum())
        cox = fit_cox(centred, sets, ridge, "midpoint")
        return cls(ProductLimit(sets, relative_risk(cox.score)), cox)

    @cached_property
    def baseline(self) -> Floats:
        """The average row's cumulative hazard after 0, 1, ... steps."""
        return np.append(0.0, self.curve.baseline.hazard)

    def add_influence(
        self, dependence: Dependence, on_log_weights: Floats, rows: Ints, total: Floats
    ) -> None:
        """Add to `total[rows]` their influence through this model, on a measure that has these
        derivatives in their log weights.
        """
        arguments = (*self._arrays, *dependence, on_log_weights, rows, total)
        _add_influence(*arguments)

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        sets, none = self.curve.sets, np.zeros((0, 0))
        start = np.zeros(0, dtype=int) if sets.start is None else sets.start
        of_cox = (self.cox.columns, self._influence_on_coefficients) if self.cox else (none, none)
        of_rows = start, sets.stop, sets.cases, sets.weight, self.curve.risk
        return tuple(
            map(np.ascontiguousarray, (self.baseline, self.curve.slopes, *of_rows, *of_cox))
        )

    @cached_property
    def _influence_on_coefficients(self) -> Floats:
        assert self.cox
        sets, residuals = self.curve.sets, self.cox.score_residuals()
        ridges = _RIDGE_FOR_EACH_CASE * sets.weight[sets.cases]
        residuals[:, sets.cases] -= self.cox.coefficients[:, None] * ridges
        return np.linalg.inv(self.cox.information) @ residuals


@compiled
def _add_influence(
    baseline: Doubles,
    step_slopes: Matrix,
    start: Longs,
    stop: Longs,
    cases: Longs,
    weight: Doubles,
    risk: Doubles,
    terms: Matrix,
    on_coefficients_by_row: Matrix,
    own: Longs,
    is_capped: Flags,
    shared: Longs,
    slopes: Matrix,
    on_log_weights: Doubles,
    rows: Longs,
    total: Output,
) -> None:
    """The chain rule: back to the baseline's steps, to the sums behind them, and to the rows."""
    steps, count = len(baseline) - 1, len(rows)
    on_baseline, on_score = np.zeros(steps + 1), np.empty(count)
    for row in range(count):
        on_hazard = on_log_weights[row] * risk[row]
        at, capped = np.uint64(own[row]), is_capped[row]  # unsigned, it cannot count from the end
        on_baseline[at] += on_log_weights[row] if capped else on_hazard
        on_score[row] = 0.0 if capped else on_hazard * baseline[at]
    for place, step in enumerate(shared):
        for row in range(count):
            on_hazard = on_log_weights[row] * risk[row] * slopes[place, row]
            on_baseline[step] += on_hazard
            on_score[row] += on_hazard * baseline[step]

    # From each step on: the derivatives in the weight at risk, and in that times its risk.
    on_step, later = np.empty(steps), np.zeros((steps + 1, 2))
    running, on_weight, on_risk = 0.0, 0.0, 0.0
    for step in range(steps - 1, -1, -1):
        running += on_baseline[step + 1]
        on_weight += running * step_slopes[1, step]
        on_risk += running * step_slopes[2, step]
        on_step[step], later[step, 0], later[step, 1] = running, on_weight, on_risk

    found = np.empty(count)
    for row in range(count):
        first, last = np.uint64(start[row] if len(start) else 0), np.uint64(stop[row])
        by_risk = (later[first, 1] - later[last, 1]) * risk[row] * weight[row]
        found[row] = (later[first, 0] - later[last, 0]) * weight[row] + by_risk
        on_score[row] += by_risk
    for row in cases:
        found[row] += on_step[stop[row] - 1] * step_slopes[0, stop[row] - 1] * weight[row]
    for term in range(len(terms)):
        on_coefficient = 0.0
        for row in range(count):
            on_coefficient += terms[term, row] * on_score[row]
        for row in range(count):
            found[row] += on_coefficient * on_coefficients_by_row[term, row]
    for row in range(count):
        total[np.uint64(rows[row])] += found[row]
