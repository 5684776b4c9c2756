"""Cox regression by Newton's method, in linear time, with weights and delayed entry."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.stats.risk_sets import RiskSets

MAX_STEPS = 50
CHUNK_ROWS = 20_000
_CELLS_IN_DOUBLE = 8_000_000
_FEW_COLUMNS, _SLOW_PROGRESS = 5, 0.2
SCORE_LIMIT = 100  # exp() of it is safe in double precision, with room for sums

# "midpoint" takes half of the tied cases out of the risk set. That is Efron's method on average,
# in a form in which a weight of 2 equals two rows.
Ties = Literal["efron", "breslow", "midpoint"]


class Baseline(NamedTuple):
    """A cumulative hazard from each of `times` on; shape (times,), or (times, causes)."""

    times: Floats
    hazard: Floats

    def at(self, when: Floats | float, *, before: bool = False) -> Floats:
        passed = np.searchsorted(self.times, when, "left" if before else "right")
        return np.insert(self.hazard, 0, 0, axis=0)[passed]


class InterpolatedBaseline(Baseline):
    """A cumulative hazard that is linear between `times`; `hazard` has shape (times, causes)."""

    __slots__ = ()

    def at(self, when: Floats | float, *, before: bool = False) -> Floats:
        columns = [np.interp(when, self.times, column, left=0) for column in self.hazard.T]
        return np.stack(columns, axis=-1)


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Each case brings a term, from whose risk set the share `removed` of its ties is taken out.

    Therneau and Grambsch, Modeling Survival Data (2000), chapters 3 and 7.
    """

    sets: RiskSets
    ties: Ties

    @cached_property
    def removed(self) -> Floats:
        places = self.sets.places
        if self.ties != "efron":
            return np.full(len(places), 0.5 if self.ties == "midpoint" else 0.0)
        counts, ranks = np.bincount(places), np.empty(len(places))
        ranks[np.argsort(places)] = np.arange(len(places))
        return (ranks - (np.cumsum(counts) - counts)[places]) / counts[places]

    @cached_property
    def _has_removals(self) -> bool:
        return bool(self.removed.any())

    @cached_property
    def term_weights(self) -> Floats:
        """The mean weight of the tied cases, as in R."""
        sets = self.sets
        return (sets.among_cases(sets.weight[sets.cases]) / np.bincount(sets.places))[sets.places]

    def by_term(self, values: Floats) -> Floats:
        """The sum of rows' values over each term's risk set."""
        sets = self.sets
        sums = sets.at_risk(values)[sets.places]
        if self._has_removals:
            sums -= self.removed * sets.among_cases(values[sets.cases])[sets.places]
        return sums

    def by_row(self, values: Floats) -> Floats:
        """The sum of terms' values over those whose risk set holds each row."""
        sets = self.sets
        sums = sets.while_at_risk(sets.among_cases(values))
        if self._has_removals:
            sums[sets.cases] -= sets.among_cases(self.removed * values)[sets.places]
        return sums

    def baseline(self, score: Floats) -> Baseline:
        """The cumulative hazard at a score of 0."""
        steps = self.term_weights / self.by_term(self.sets.weight * relative_risk(score))
        return Baseline(self.sets.times, np.cumsum(self.sets.among_cases(steps)))


@dataclass(frozen=True, eq=False)
class CoxFit:
    """The penalised likelihood and its derivatives at `coefficients`. `columns` is x transposed."""

    likelihood: PartialLikelihood
    columns: Floats
    ridge: float | Floats
    coefficients: Floats

    @cached_property
    def score(self) -> Floats:
        return np.concatenate([self.coefficients @ self.columns[:, rows] for rows in self._chunks])

    @cached_property
    def objective(self) -> float:
        sets, penalty = (
            self.likelihood.sets,
            (self.ridge * self.coefficients) @ self.coefficients / 2,
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # a wild trial step is halved
            logs = self.likelihood.term_weights @ np.log(self.totals)
        own = sets.weight[sets.cases] @ self.score[sets.cases]
        return float(own - logs - penalty) if np.isfinite(logs) else -np.inf

    @cached_property
    def gradient(self) -> Floats:
        sums = (self.columns[:, rows] @ self.residuals[rows] for rows in self._chunks)
        return sum(sums, -self.ridge * self.coefficients)

    @cached_property
    def information(self) -> Floats:
        means = self.means * np.sqrt(self.likelihood.term_weights)
        total = self.ridge * np.eye(len(self.columns)) - means @ means.T
        for rows in self._chunks:
            block = self.columns[:, rows] * np.sqrt(self._expected[rows].clip(min=0))
            total += block @ block.T
        return total

    def gradient_along(self, factors: Floats) -> Floats:
        """Without the ridge, and with each case's term times a factor."""
        terms, sets = self.likelihood, self.likelihood.sets
        own = self.columns[:, sets.cases] @ (factors * sets.weight[sets.cases])
        # Tied cases share their factor, so it does not matter which of their terms is whose.
        return own - self.means @ (factors * terms.term_weights)

    def information_along(self, factors: Floats) -> Floats:
        """Likewise."""
        weights = self.likelihood.term_weights * factors
        expected = self.risk * self.likelihood.by_row(weights / self.totals)
        sums = ((self.columns[:, at] * expected[at]) @ self.columns[:, at].T for at in self._chunks)
        return sum(sums, -(self.means * weights) @ self.means.T)

    def score_residuals(self, factors: Floats | float = 1.0) -> Floats:
        """Each row's part in the gradient, with shape (columns, rows); `factors` as above."""
        terms, sets = self.likelihood, self.likelihood.sets
        steps, counts = factors * terms.term_weights / self.totals, np.bincount(sets.places)
        found = self.columns * -(self.risk * terms.by_row(steps))
        for own, column, means in zip(found, self.columns, self.means, strict=True):
            tied_means = (sets.among_cases(means) / counts)[sets.places]
            own[sets.cases] += factors * sets.weight[sets.cases] * (column[sets.cases] - tied_means)
            own += self.risk * terms.by_row(steps * means)
        return found

    def influence(self) -> Floats:
        """Each row's influence on the coefficients (its dfbeta), with shape (columns, rows)."""
        return np.linalg.inv(self.information) @ self.score_residuals()

    @property
    def _chunks(self) -> list[slice]:
        """Only so many rows are held in double precision at once."""
        return [slice(at, at + CHUNK_ROWS) for at in range(0, self.columns.shape[1], CHUNK_ROWS)]

    @cached_property
    def risk(self) -> Floats:
        return self.likelihood.sets.weight * relative_risk(self.score)

    @cached_property
    def totals(self) -> Floats:
        return self.likelihood.by_term(self.risk)

    @cached_property
    def means(self) -> Floats:
        """Each column's mean in each term's risk set."""
        sums, scale = np.empty((len(self.columns), len(self.totals))), 1 / self.totals
        for own, column in zip(sums, self.columns, strict=True):
            np.multiply(self.likelihood.by_term(self.risk * column), scale, out=own)
        return sums

    @cached_property
    def _expected(self) -> Floats:
        return self.risk * self.likelihood.by_row(self.likelihood.term_weights / self.totals)

    @cached_property
    def residuals(self) -> Floats:
        sets, residuals = self.likelihood.sets, -self._expected
        residuals[sets.cases] += sets.weight[sets.cases]
        return residuals


def fit_cox(
    x: Floats, sets: RiskSets, ridge: float | Floats, ties: Ties, start: Floats | None = None
) -> CoxFit:
    """Maximise the log partial likelihood less `ridge` / 2 times the squared coefficients."""
    likelihood, columns = PartialLikelihood(sets, ties), as_columns(x)

    def at(coefficients: Floats) -> CoxFit:
        return CoxFit(likelihood, columns, ridge, coefficients)

    fit, steps, earlier = at(np.zeros(len(columns)) if start is None else start), 0, np.inf
    information, is_fresh = fit.information, True
    while steps < MAX_STEPS:
        step = np.linalg.solve(information, fit.gradient)
        gain = float(step @ fit.gradient)
        is_done = gain <= 1e-10 * abs(fit.objective)
        # The information is most of the work, so it is kept for as long as it serves.
        if not is_fresh and (is_done or gain > _SLOW_PROGRESS * earlier):
            information, is_fresh, steps = fit.information, True, steps + 1
            continue
        if is_done:
            return at(fit.coefficients + step)
        while (trial := at(fit.coefficients + step)).objective < fit.objective:
            step /= 2
        change, moved = fit.gradient - trial.gradient, information @ step
        fit, earlier, is_fresh = trial, gain, False
        if len(columns) < _FEW_COLUMNS or change @ step <= 0:
            information, is_fresh, steps = fit.information, True, steps + 1
        else:  # the update of Broyden, Fletcher, Goldfarb and Shanno
            information = information + np.outer(change, change / (change @ step))
            information -= np.outer(moved, moved / (moved @ step))
    return fit


def as_columns(x: Floats) -> Floats:
    """Transposed; and in double precision, unless that would take much memory."""
    return np.ascontiguousarray(x.T, float if x.size <= _CELLS_IN_DOUBLE else x.dtype)


def relative_risk(score: Floats) -> Floats:
    return np.exp(score.clip(-SCORE_LIMIT, SCORE_LIMIT), dtype=float)
