"""The rows that a mitigation learns from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class LearningRows:
    """`cases` and `controls` are weights, shaped like `risk`. `weight` are the sampling weights.

    Attributes:
        has_rule: For each group, whether it is large enough for a rule of its own. By default, all.
        levels: Each group's level of each attribute, with shape (groups, attributes).
        covariates: What multicalibration may use.
        is_score: Whether `risk` holds a score.
        outcome, horizons: What the weights were made from.
    """

    risk: Floats
    group: Ints
    groups: int
    cases: Floats
    controls: Floats
    weight: Floats
    patients: Patients
    has_rule: Bools | None = None
    levels: Ints | None = None
    covariates: pd.DataFrame | None = None
    is_score: bool = False
    outcome: Outcome | None = None
    horizons: Floats | None = None

    @classmethod
    def of(
        cls, evaluation: Evaluation, predictions: Predictions, group: Ints, groups: int, **more: Any
    ) -> Self:
        weights = [rows.ipcw * (not rows.fault) for rows in evaluation.cases_and_controls]
        is_case = np.array([rows.is_case for rows in evaluation.cases_and_controls])
        cases, controls = (weights * is_case).T, (weights * ~is_case).T
        # The priors and penalties are sized for rows that weigh 1 on average.
        weight, scale = evaluation.outcome.weight, evaluation.outcome.weight.mean()
        sides = cases / scale, controls / scale, weight / scale, evaluation.patients
        levels = np.zeros((groups, evaluation.attributes.shape[1]), dtype=int)
        levels[group] = evaluation.attributes
        return cls(
            predictions.risk,
            group,
            groups,
            *sides,
            levels=levels,
            is_score=predictions.is_score,
            outcome=replace(evaluation.outcome, weight=weight / scale),
            horizons=evaluation.horizons,
            **more,
        )

    @property
    def ruled(self) -> Ints:
        """The groups that have rows here, and get a rule of their own."""
        is_present = np.bincount(self.group, minlength=self.groups) > 0
        return np.flatnonzero(is_present if self.has_rule is None else is_present & self.has_rule)

    def take(self, rows: Bools | Ints) -> LearningRows:
        names = ("risk", "group", "cases", "controls", "weight")
        taken = {name: getattr(self, name)[rows] for name in names}
        covariates = None if self.covariates is None else self.covariates.iloc[rows]
        taken["outcome"] = None if self.outcome is None else self.outcome.take(rows)
        return replace(self, patients=self.patients.take(rows), covariates=covariates, **taken)

    def as_one_group(self) -> LearningRows:
        return replace(self, group=np.zeros_like(self.group), groups=1, has_rule=None, levels=None)

    def noise(self, residuals: Floats) -> float:
        """The variance of the sum of these residuals, with a patient's rows together."""
        ids = self.patients.unit_ids
        totals = residuals if ids is None else np.bincount(ids, residuals)
        return float(totals @ totals)
