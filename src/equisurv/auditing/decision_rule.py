"""From which risk, or which score, a prediction counts as positive."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from equisurv.core.errors import InputError
from equisurv.core.rounding import as_written, shortest_between, significant
from equisurv.metrics.at_horizon import Scored, confusion, mean_risk, observed

_DIGITS = 3


@dataclass(frozen=True)
class DecisionRule:
    """`words` complete 'The threshold was'. `given` is for risks, unless `is_for_scores`."""

    words: str
    given: float | None = None
    by_f1: bool = False
    is_for_scores: bool = False

    @classmethod
    def of(
        cls, threshold: float | str | None, cost_ratio: float | None, *, only_scores: bool = False
    ) -> Self:
        """From the user's `threshold`, which may be 'f1' or a number as text, or `cost_ratio`."""
        if cost_ratio is not None:
            if threshold is not None or not 0 < cost_ratio < np.inf:
                raise InputError("Give either a threshold or a cost ratio above zero, not both.")
            if only_scores:
                raise InputError("A cost ratio needs risks. Give a score's cut-off as --threshold.")
            costs = f"a missed case that is c = {cost_ratio:g} times as costly as a false alarm"
            return cls(f"set to 1 / (1 + c), for {costs}", float(as_written(1 / (1 + cost_ratio))))
        if threshold is None:
            default = "mean score" if only_scores else "observed risk"
            return cls(f"set to the {default} of the whole sample")
        if str(threshold).strip().lower() == "f1":
            return cls("chosen to maximise the F1 score in the whole sample", by_f1=True)
        value = _number(threshold)
        if not (np.isfinite(value) if only_scores else 0 < value < 1):
            wanted = "a score" if only_scores else "a risk between 0 and 1, such as 0.2"
            raise InputError(f"The threshold must be f1, or {wanted}; got {threshold}.")
        return cls("specified by the analyst", float(as_written(value)), False, only_scores)

    def threshold(self, scored: Scored, *, is_score: bool) -> float:
        """For one model's predictions of the whole sample; NaN if the rule has no answer."""
        if self.given is not None and is_score == self.is_for_scores:
            return self.given
        if is_score and not self.by_f1:
            mean, spread = mean_risk(scored).value, float(scored.risk.std())
            return float(significant(mean, _DIGITS, scale=spread or mean))
        if scored.rows.fault or not (scored.rows.is_case.any() and scored.rows.is_control.any()):
            return np.nan
        if self.by_f1:
            return _best_f1(scored)
        return float(significant(observed(scored).value, _DIGITS, np.floor))


def _number(given: float | str) -> float:
    try:
        return float(given if isinstance(given, Real) else str(given).replace(",", "."))
    except ValueError:
        return np.nan


def _best_f1(scored: Scored) -> float:
    """A round number that divides the rows as the threshold of the best F1 score does."""
    candidates = np.unique(scored.risk[scored.is_case])
    hits, misses, alarms, _ = confusion(scored, candidates)
    best = float(candidates[np.argmax(hits / (2 * hits + misses + alarms))])
    lower = scored.risk[scored.risk < best]
    return shortest_between(float(lower.max() if lower.size else min(0, 2 * best)), best)
