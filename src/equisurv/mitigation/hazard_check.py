"""A second opinion on a correction, from hazards.

Weights cannot restore rows that are never seen at some times, such as those of a hospital whose
follow-up is short. Comparing hazards among the rows at risk needs no weights, so it holds however
entry and censoring depend on the covariates.
"""

import numpy as np
from scipy.special import log_expit

from equisurv.core.arrays import Floats
from equisurv.core.risk_table import COMPETING, EVENT
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.stats.cox_regression import CoxFit, PartialLikelihood
from equisurv.stats.risk_sets import RiskSets


class HazardCheck:
    """For the risk by one of the rows' horizons."""

    def __init__(self, rows: LearningRows, step: int) -> None:
        assert rows.outcome is not None and rows.horizons is not None
        outcome, horizon = rows.outcome, rows.horizons[step]
        self._rows, self._likelihoods = rows, {}
        self.is_needed = bool(outcome.at(horizon).is_lost.any()) or outcome.has_late_entry
        for cause in (EVENT, COMPETING) if self.is_needed else ():
            if len((sets := RiskSets.of_cause(outcome, cause, horizon)).cases):
                self._likelihoods[cause] = PartialLikelihood(sets, "breslow")

    def support(self, logits: Floats, term: Floats) -> float:
        """In standard errors: how clearly risk rises with the term, beyond what the logits say.

        That is through more events, or fewer competing ones.
        """
        offsets = {EVENT: np.log(-log_expit(-logits)), COMPETING: np.zeros(len(logits))}
        signs = {EVENT: 1, COMPETING: -1}
        found = [
            self._score_test(each, offsets[each], signs[each] * term) for each in self._likelihoods
        ]
        return max(found, default=0.0)

    def _score_test(self, cause: int, offset: Floats, term: Floats) -> float:
        likelihood = self._likelihoods[cause]
        fit = CoxFit(likelihood, np.stack([offset, term]), 0.0, np.array([1.0, 0.0]))
        # Weights and repeated patients make the sums vary more than the information says.
        noise = self._rows.noise(fit.residuals) / likelihood.term_weights.sum()
        return float(fit.gradient[1] / np.sqrt(max(noise * fit.information[1, 1], 1e-9)))
