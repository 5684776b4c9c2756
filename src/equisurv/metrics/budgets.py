"""A stated goal, such as the lowest F_I that costs at most 0.005 in Brier score."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from equisurv.core.errors import InputError, suggestion
from equisurv.metrics.catalogue import MEASURES, RISK_ODDS, TRADED

_COST = re.compile(r"(\w+)<?=(\d*\.?\d+(?:e-?\d+)?)")


@dataclass(frozen=True)
class Budget:
    goal: str
    costs: dict[str, float]

    @classmethod
    def parse(cls, text: str, measures: Sequence[str] = TRADED) -> Self:
        """Read 'worst_brier', 'f_i:brier=0.005' or 'f_g:brier=0.005,cindex=0.01'."""
        goal, _, rest = text.lower().replace(" ", "").partition(":")
        costs = [_COST.fullmatch(part) for part in rest.split(",") if part]
        if not all(costs):
            raise InputError(f"Write a budget like f_i:brier=0.005 or worst_brier; got '{text}'.")
        budget = cls(goal, {cost[1]: float(cost[2]) for cost in costs if cost})
        for name in budget.measures:
            if name not in measures:
                hint = suggestion(RISK_ODDS if name == "equal_odds" else name, measures)
                raise InputError(f"A budget cannot use '{name}'. {hint}")
        return budget

    @property
    def measures(self) -> list[str]:
        return [self.goal, *self.costs]

    def choose(self, candidates: Sequence[Mapping[str, float]]) -> int:
        """The best candidate within the costs. The first is unmitigated, and wins ties."""
        best, lowest = 0, math.inf
        for place, each in enumerate(candidates):
            is_affordable = all(
                MEASURES[name].badness(each[name] - candidates[0][name]) <= most
                for name, most in self.costs.items()
            )
            if is_affordable and (badness := MEASURES[self.goal].badness(each[self.goal])) < lowest:
                best, lowest = place, badness
        return best
