"""A method with its settings, and learning it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from equisurv.auditing.decision_rule import DecisionRule
from equisurv.core.errors import InputError, suggestion
from equisurv.core.predictions import Predictions
from equisurv.metrics.budgets import Budget
from equisurv.metrics.catalogue import MITIGATED
from equisurv.metrics.evaluation import Evaluation
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.maps import apply_map
from equisurv.mitigation.methods import EVENING, METHODS, THRESHOLDS
from equisurv.mitigation.thresholds import RateGoal

DEFAULTS = {"rank_map": 0.1, "shrinkage": 0.2, "group_shift": 1.0}
DEFAULTS |= {"equal_opportunity": 0.05, "equal_odds": 0.05}


@dataclass(frozen=True)
class MethodSettings:
    """`level` is the method's weight, its tolerance, or the sensitivity that it must reach."""

    method: str
    level: float = 0.0
    budget: str | None = None
    rule: DecisionRule | None = None

    @classmethod
    def of(cls, method: str, **given: Any) -> Self:
        """From `mitigate`'s arguments. One that the method does not take is refused."""
        if method not in METHODS:
            raise InputError(f"There is no method '{method}'. {suggestion(method, METHODS)}")
        own = "sensitivity" if method == "sensitivity" else "tolerance"
        takes = [own, "threshold", "cost_ratio"] if method in THRESHOLDS else []
        takes = ["weight", "budget"] if method in EVENING else takes
        given = {name: value for name, value in given.items() if value is not None}
        if not given.keys() <= set(takes) or given.keys() >= {"weight", "budget"}:
            allowed = f"a {' or a '.join(takes)}" if takes else "no setting"
            fault = f"'{method}' takes {allowed}; got a {' and a '.join(given)}."
            raise InputError(fault.replace("cost_ratio", "cost ratio"))
        if method == "sensitivity" and "sensitivity" not in given:
            raise InputError("Say which sensitivity every group must reach, as --sensitivity 0.9.")
        level = given.get(takes[0], DEFAULTS.get(method, 0.0)) if takes else 0.0
        if not 0 <= level <= 1:
            raise InputError(f"A {takes[0]} must lie from 0 to 1; got {level}.")
        if "budget" in given:
            Budget.parse(given["budget"], MITIGATED)
        rule = DecisionRule.of(given.get("threshold"), given.get("cost_ratio"))
        return cls(method, level, given.get("budget"), rule if method in THRESHOLDS else None)

    def learn(
        self, sample: LearningRows, measured: Callable[[], Evaluation], common: list[float]
    ) -> Any:
        """`measured` gives the sample's evaluation, for a budget. `common` are the thresholds."""
        if self.rule:
            return METHODS[self.method].learn(sample, RateGoal(common, self.level))
        weight = self._within_budget(sample, measured()) if self.budget else self.level
        return METHODS[self.method].learn(sample, weight)

    def _within_budget(self, sample: LearningRows, evaluation: Evaluation) -> float:
        """The best weight in tenths, and then in hundredths around it."""
        goal, before = (
            Budget.parse(str(self.budget), MITIGATED),
            Predictions(sample.risk, evaluation.horizons),
        )
        tried: dict[int, dict[str, float]] = {}
        best = 0
        for step, reach in ((10, 100), (1, 9)):
            for percent in range(best - reach, best + reach + 1, step):
                if 0 <= percent <= 100 and percent not in tried:
                    after = apply_map(
                        METHODS[self.method].learn(sample, percent / 100), before, sample.group
                    )
                    tried[percent] = evaluation.values(goal.measures, after)
            best = sorted(tried)[goal.choose([tried[percent] for percent in sorted(tried)])]
        return best / 100
