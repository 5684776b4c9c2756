"""How far a fitted model's prediction would move, were a patient of another group.

Kusner, Loftus, Russell and Silva, NeurIPS 2017. A number among the mediators is W = g(A, Z) + U,
and a patient keeps their U. For a category, U is the patient's place in its cumulative
distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from equisurv.auditing.audit_data import Altered
from equisurv.auditing.causal.causal_rows import CausalRows
from equisurv.auditing.causal.nuisance import MOST_TRAINING_ROWS, regression, with_bends
from equisurv.auditing.families import Family
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.groups import as_groups
from equisurv.stats.intervals import Estimate, students_t

REFITS, ROWS_FOR_REFITS = 10, 3000
MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """Moves each patient to the family's largest group, and that group's to the second largest."""

    causal: CausalRows
    family: Family

    @cached_property
    def other_group(self) -> Ints:
        first, second = np.argsort([-len(rows) for rows in self.family.members], kind="stable")[:2]
        return np.where(self.family.codes == first, second, first)

    def moves(
        self, predict: Callable[[Altered], Floats], risk: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's move, with shape (rows, horizons); that by the attribute alone; and the first
        rows' moves with the mediators' models fitted again without each tenth of the patients.
        """
        everyone, blocks = np.arange(len(risk)), self.causal.data.units % REFITS
        some = self.refitted_rows
        alone = predict(Altered(everyone, self._attribute(everyone), {})) - risk
        refits = [
            predict(self._altered(some, blocks != block)) - risk[some] for block in range(REFITS)
        ]
        return predict(self._altered(everyone, blocks >= 0)) - risk, alone, np.array(refits)

    @cached_property
    def refitted_rows(self) -> Ints:
        """Some of each group."""
        most = max(ROWS_FOR_REFITS // len(self.family.members), 100)
        return np.concatenate([rows[:: -(-len(rows) // most)] for rows in self.family.members])

    def mean(self, rows: Ints, values: Floats, refitted: Floats, *, is_signed: bool) -> Estimate:
        """Of a group's values. `refitted` are those of `refitted_rows`, (refits, rows)."""
        found, some = self.causal.ratio(rows, values[rows]), self.refitted_rows
        is_in = np.isin(some, rows)
        means = np.average(refitted[:, is_in], axis=1, weights=self.causal.weights[some[is_in]])
        fitting = students_t(REFITS) * np.sqrt((REFITS - 1) * means.var())
        margin = float(np.hypot(found.interval[1] - found.value, fitting))
        least = -np.inf if is_signed else 0
        return Estimate(
            found.value, bounds=(max(found.value - margin, least), found.value + margin)
        )

    def _attribute(self, rows: Ints) -> dict[str, Ints]:
        donors = np.array([members[0] for members in self.family.members])
        return {self.family.name: donors[self.other_group[rows]]}

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """As each row is, and as it would be."""
        confounders = self.causal.confounders.drop(columns=self.family.name, errors="ignore")
        x, dummies = self.causal.encoded([confounders]), np.eye(self.family.codes.max() + 1)
        both = [np.hstack([dummies[codes], x]) for codes in (self.family.codes, self.other_group)]
        actual, other = np.hsplit(with_bends(np.vstack(both)), 2)
        return actual, other

    def _altered(self, rows: Ints, is_fitted: Bools) -> Altered:
        copied, numbers = self._attribute(rows), {}

        def fitted(target: Floats, is_chance: bool) -> list[Floats]:
            used = np.flatnonzero(is_fitted & np.isfinite(target))
            used = used[:: -(-len(used) // MOST_TRAINING_ROWS)]
            slopes = regression(
                self._terms[0][:, used],
                target[used],
                self.causal.weights[used],
                is_chance=is_chance,
            )
            return [slopes @ terms[:, rows] for terms in self._terms]

        for name, values in pd.DataFrame(self.causal.data.mediators).items():
            if pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_LEVELS:
                actual, other = fitted(values.to_numpy(float), False)
                numbers[str(name)] = (values.to_numpy(float)[rows] + other - actual).clip(
                    values.min(), values.max()
                )
                continue
            codes = as_groups(values).cat.codes.to_numpy(int)
            sides = [fitted((codes <= level) * 1.0, True) for level in range(codes.max())]
            below = np.sort(expit(np.reshape(sides, (-1, 2, len(rows)))), axis=0)
            actual, at = (
                np.pad(below[:, 0], ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0))),
                np.arange(len(rows)),
            )
            low, high = actual[codes[rows], at], actual[codes[rows] + 1, at]
            units = self.causal.data.units
            luck = np.random.default_rng(3).random(int(units.max()) + 1)[units[rows]]
            place = low + (high - low) * luck
            copied[str(name)] = np.unique(codes, return_index=True)[1][
                (place > below[:, 1]).sum(axis=0)
            ]
        return Altered(rows, copied, numbers)
