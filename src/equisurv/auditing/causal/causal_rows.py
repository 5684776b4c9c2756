"""What the parts of a causal audit share: covariates, each row's outcome, and ratios of sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.causal.nuisance import CrossFitter
from equisurv.core.arrays import Floats, Ints, crossed_codes
from equisurv.models.doubly_robust import WorkingModels, doubly_robust
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.encoding import Encoder
from equisurv.models.targets import WEIGHT_FLOOR
from equisurv.stats.censoring_predictors import risk_scores
from equisurv.stats.intervals import Estimate, Multipliers

LEAST_CHANCE = 0.02
MOST_WITHOUT_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class CausalRows:
    data: AuditData
    multipliers: Multipliers

    @property
    def weights(self) -> Floats:
        return self.data.cohort.outcome.weight

    @cached_property
    def confounders(self) -> pd.DataFrame:
        """The covariates that are neither the treatment nor a mediator."""
        data, covariates = self.data, pd.DataFrame(self.data.searched).reset_index(drop=True)
        others = [
            *pd.DataFrame(data.mediators),
            *([] if data.treatment is None else [data.treatment.name]),
        ]
        return covariates.drop(columns=others, errors="ignore")

    @cached_property
    def predicted(self) -> Floats:
        """Each model's last prediction on the scale of log hazards, standardised."""
        scores = risk_scores(self.data.predictions.values())[:, -1]
        return (scores - scores.mean(axis=0)) / np.where(
            np.ptp(scores, axis=0), scores.std(axis=0), 1
        )

    def encoded(self, frames: Sequence[pd.DataFrame | None]) -> Floats:
        """Side by side. A column that several have counts once."""
        columns = {
            name: values.array
            for frame in frames
            if frame is not None
            for name, values in frame.items()
        }
        if not columns:
            return np.zeros((len(self.weights), 0))
        frame = pd.DataFrame(columns)
        return Encoder.modelling_missing(frame).encode(frame)

    def fitter(self, x: Floats, rows: Ints | slice = slice(None)) -> CrossFitter:
        return CrossFitter.of(x[rows], self.weights[rows], self.data.units[rows])

    @cached_property
    def outcomes(self) -> Floats:
        """Who has the event by each horizon. Under censoring, a doubly robust stand-in."""
        data, cohort = self.data, self.data.cohort
        outcome, horizons = cohort.outcome, data.evaluation.horizons
        if not outcome.at(horizons[-1]).is_lost.any():
            return np.column_stack([outcome.at(horizon).is_case for horizon in horizons]).astype(
                float
            )
        treated = (
            np.zeros((len(cohort), 0), dtype=int)
            if data.treatment is None
            else data.treatment.to_numpy(int)[:, None]
        )
        known = self.encoded([cohort.protected, self.confounders, data.mediators])
        x, groups = (
            np.hstack([known, self.predicted]),
            crossed_codes(np.hstack([cohort.attributes, treated])),
        )
        everyone = np.arange(len(cohort))
        rows = EncodedRows(
            x,
            outcome,
            groups,
            groups,
            cohort.attributes,
            everyone,
            data.units,
            x[:, :0],
            cohort.is_shifted,
        )
        models = WorkingModels.fit(rows, 1 + outcome.has_competing, int(groups.max()) + 1)
        return 1 - doubly_robust(rows, horizons, models, WEIGHT_FLOOR)[:, : len(horizons)]

    def ratio(self, rows: Ints, above: Floats, below: Floats | float = 1.0) -> Estimate:
        """Of two weighted sums over these rows, whose terms are given for them alone."""
        weights = self.weights[rows]
        total = float(np.sum(weights * below))
        if total <= 0:
            return Estimate.missing("its denominator is zero")
        value, support = float(weights @ above / total), self.data.cohort.patients.count_units(rows)
        influence = self.multipliers.by_block(rows, weights * (above - value * below) / total)
        return self.multipliers.with_draws([Estimate(value, influence, support=support)])[0]

    def share(self, rows: Ints, is_so: np.ndarray) -> float:
        return float(np.average(is_so, weights=self.weights[rows]))


def confounding_to_remove(size: float, error: float, rows: int) -> float:
    """The share of the unexplained variance, on both sides, that a hidden confounder must explain.

    It is the robustness value of Cinelli and Hazlett (JRSS B 82, 2020), for an effect of this size
    and standard error.
    """
    squared = (size / error) ** 2 / rows if error else np.inf
    return float(2 / (1 + np.sqrt(1 + 4 / squared))) if squared else 0.0
