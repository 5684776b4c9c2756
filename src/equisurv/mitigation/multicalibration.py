"""Multicalibration: correcting, one by one, the errors that attributes and covariates reveal.

Hébert-Johnson, Kim, Reingold and Rothblum, ICML 2018. Here each correction shifts the logit of risk
in a subgroup of up to three conditions, or along one column. The prediction is itself such a
column.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, ndtri

from equisurv.auditing.conditions import Binning, Conditions
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.predictions import never_falling
from equisurv.mitigation.hazard_check import HazardCheck
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.recalibration import Recalibration
from equisurv.stats.logistic import clipped_logit, fit_logistic
from equisurv.stats.partition import assign_parts

PREDICTION = "(predicted risk)"
BINS, FOLDS, PATIENCE, MOST_CORRECTIONS = 20, 4, 3, 40
FEWEST_KNOWN = 30
MOST_SEARCHED_ROWS = 20_000
# In standard errors: what the best of the many subgroups, and of the few trends, shows by chance.
BY_CHANCE_SUBGROUP, BY_CHANCE_TREND = 2.0, 1.0


@dataclass(frozen=True)
class Multicalibration:
    """`common` mends all rows alike first. Then come each horizon's `corrections`.

    A correction has a `name`, a `step`, and `factors`: binnings, each with a number for every bin.
    A row's logit moves by the step times its numbers, and by a `shift` for all.
    """

    common: list[list[float]]
    corrections: list[list[dict[str, Any]]]
    risk_bounds: list[list[float]] = field(default_factory=list)  # as in `Recalibration`

    @classmethod
    def learn(cls, sample: LearningRows, weight: float = 0) -> Self:
        assert sample.covariates is not None
        as_one = replace(sample.as_one_group(), has_rule=np.zeros(1, bool))
        common = Recalibration.learn(as_one)
        start = common(sample.risk, as_one.group)
        steps = range(sample.risk.shape[1])
        corrections = [_corrections(sample, step, start[:, step]) for step in steps]
        return cls(common.lines[0], corrections, common.risk_bounds)

    def __call__(self, risk: Floats, group: Ints, covariates: pd.DataFrame | None = None) -> Floats:
        assert covariates is not None
        common = Recalibration([self.common], risk_bounds=self.risk_bounds)
        scores = clipped_logit(common(risk, np.zeros(len(risk), dtype=int)))
        for step, corrections in enumerate(self.corrections):
            columns = covariates.assign(**{PREDICTION: risk[:, step]})
            for correction in corrections:
                factors = [
                    np.array(numbers)[Binning(**binning).codes(columns[binning["name"]])]
                    for binning, numbers in correction["factors"]
                ]
                scores[:, step] += (
                    correction["step"] * np.prod(factors, axis=0) + correction["shift"]
                )
        return never_falling(expit(scores))


@dataclass(frozen=True)
class _Boosting:
    """One horizon's rows. Those of unknown outcome weigh nothing."""

    rows: LearningRows
    step: int
    conditions: Conditions
    weights: Floats
    is_case: Bools
    start: Floats

    def corrections(self, is_used: Bools) -> Iterator[tuple[dict[str, Any], Floats]]:
        """Each next correction that these rows ask for, with all rows' logits after it."""
        scores, weights = self.start, self.weights * is_used
        trends, hazards = list(self._trends()), HazardCheck(self.rows.take(is_used), self.step)
        while (weights > 0).sum() >= FEWEST_KNOWN:
            searched = np.flatnonzero(weights)
            searched = searched[:: -(-len(searched) // MOST_SEARCHED_ROWS)]
            risk = expit(scores)
            pull, information = weights * (self.is_case - risk), weights * risk * (1 - risk)
            # How many times as much the sums vary as they would with independent, unweighted rows.
            noise = self.rows.noise(pull) / information.sum()
            least = FEWEST_KNOWN * information[searched].mean()
            values = np.column_stack([pull, information])
            clearness = partial(_clearness, noise, least)
            chosen = self.conditions.best(searched, values, clearness, FEWEST_KNOWN)
            candidates = [(*trend, BY_CHANCE_TREND) for trend in trends]
            if chosen and self.rows.patients.suffice(self.conditions.holds(chosen) & (weights > 0)):
                factors = [
                    (self.conditions.columns[at], self.conditions.bins[at] * 1.0) for at in chosen
                ]
                term = self.conditions.holds(chosen) * 1.0
                candidates.append((self.conditions.name(chosen), factors, term, BY_CHANCE_SUBGROUP))
            if not candidates:
                return
            z = np.array(
                [clearness(pull @ term, information @ term**2) for _, _, term, _ in candidates]
            )
            best = int(np.argmax(z - [each[-1] for each in candidates]))
            name, factors, term, by_chance = candidates[best]
            if z[best] <= by_chance:
                return
            moved, asked = (weights > 0) & (term != 0), np.sign(pull @ term) * term
            if hazards.is_needed and hazards.support(scores[is_used], asked[is_used]) < z[best] / 2:
                # The error lies in who is seen, so that trend, or those rows, can teach nothing.
                if best < len(trends):
                    del trends[best]
                else:
                    weights = weights * ~moved
                continue
            prior = least * np.mean(term[moved] ** 2) / 4
            fit = fit_logistic(
                term[None, moved], self.is_case[moved], weights[moved], scores[moved], prior
            )
            step = float(fit.coefficients[0] * (1 - (by_chance / z[best]) ** 2))
            scores = scores + step * term
            # All rows move back, so that their mean risk stays right.
            risk = expit(scores)
            shift = float(weights @ (self.is_case - risk) / (weights @ (risk * (1 - risk))))
            scores = scores + shift
            kept = [
                [asdict(self.conditions.binnings[at]), numbers.tolist()] for at, numbers in factors
            ]
            yield {"name": name, "step": step, "shift": shift, "factors": kept}, scores

    def held_out_losses(self, is_held: Bools) -> Iterator[float]:
        """With no correction, with one, and so on. Once no more are found, the loss stays."""
        signs, weights = np.where(self.is_case, 1, -1)[is_held], self.weights[is_held]
        found, scores = self.corrections(~is_held), self.start
        while True:
            yield float(-weights @ log_expit(signs * scores[is_held]))
            _, scores = next(found, (None, scores))

    def _trends(self) -> Iterator[tuple[str, list[tuple[int, Floats]], Floats]]:
        """For each number, a line in its bins' normal scores."""
        binnings, codes = self.conditions.binnings, self.conditions.codes
        for place, binning in enumerate(binnings):
            if len(binning.cuts) > 1:
                # The scores are stored, so the counts behind them are rounded to `min_group`.
                unit = self.rows.patients.min_group
                totals = np.cumsum(np.bincount(codes[place], minlength=binning.size)[:-1])
                counts = np.diff(np.round(totals / unit) * unit, prepend=0) + 0.5
                numbers = np.append(
                    ndtri((np.cumsum(counts) - counts / 2) / counts.sum()).round(2), 0
                )
                yield f"higher {binning.name}", [(place, numbers)], numbers[codes[place]]


def _clearness(noise: float, least: float, pull: Any, information: Any) -> Any:
    return np.abs(pull) / np.sqrt(noise * (information + least))


def _corrections(rows: LearningRows, step: int, start: Floats) -> list[dict[str, Any]]:
    """As many as give the lowest cross-validated log loss, which may be none."""
    assert rows.covariates is not None
    is_case, is_control = rows.cases[:, step] > 0, rows.controls[:, step] > 0
    if min(is_case.sum(), is_control.sum()) < FEWEST_KNOWN / 2:
        return []
    columns = rows.covariates.assign(**{PREDICTION: rows.risk[:, step]})
    conditions = Conditions.of([values for _, values in columns.items()], rows.patients, BINS)
    weights = rows.cases[:, step] + rows.controls[:, step]
    boosting = _Boosting(rows, step, conditions, weights, is_case, clipped_logit(start))
    folds = assign_parts(2 * is_case + is_control, [1 / FOLDS] * FOLDS, 0, rows.patients.unit_ids)
    losses: list[float] = []
    for each in zip(
        *(boosting.held_out_losses(folds == fold) for fold in range(FOLDS)), strict=True
    ):
        losses.append(sum(each))
        if len(losses) > min(int(np.argmin(losses)) + PATIENCE, MOST_CORRECTIONS):
            break
    found = boosting.corrections(np.ones(len(weights), dtype=bool))
    return [correction for correction, _ in islice(found, int(np.argmin(losses)))]
