"""The conditions that subgroups are made of, such as 'age over 60', and a search among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.groups import as_groups, group_name
from equisurv.core.rounding import significant

MOST_CONDITIONS = 3
MOST_LEVELS = 30
BEAM = 12
PRICE_OF_A_CONDITION = 0.4  # in standard errors


@dataclass(frozen=True)
class Binning:
    """A column's bins: by `cuts` for a number, else by `levels`. The last bin holds the rest.

    None of them shows a value or a level that few patients have.
    """

    name: str
    cuts: list[float]
    levels: list[str]

    @classmethod
    def of(cls, values: pd.Series, patients: Patients, bins: int) -> Self:
        name = str(values.name)
        if values.dtype.kind in "mM":
            return cls(name, [], [])
        if not (pd.api.types.is_numeric_dtype(values) and values.nunique() > 2):
            groups = as_groups(values).cat
            counts = patients.count_by(groups.codes.to_numpy(), len(groups.categories))
            common = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
            return cls(
                name, [], list(groups.categories[common[counts[common] >= patients.min_group]])
            )
        numbers = values.to_numpy(float, na_value=np.nan)
        known, own = numbers[np.isfinite(numbers)], patients.take(np.isfinite(numbers))
        quantiles = np.quantile(known, np.arange(1, bins) / bins, method="lower")
        cuts = np.unique(significant(quantiles, 2, scale=float(np.ptp(quantiles)) or None))
        is_shared = (cuts >= -own.highest_shared(-known)) & (cuts < own.highest_shared(known))
        return cls(name, cuts[is_shared].tolist(), [])

    @property
    def size(self) -> int:
        return len(self.cuts) + 2 if self.cuts else len(self.levels) + 1

    def codes(self, values: pd.Series) -> Ints:
        if self.cuts:
            numbers = values.to_numpy(float, na_value=np.nan)
            return np.where(
                np.isfinite(numbers), np.searchsorted(self.cuts, numbers), self.size - 1
            )
        groups = as_groups(values).cat
        places = pd.Index(self.levels, dtype="str").get_indexer(groups.categories)
        return (places % self.size)[groups.codes]

    def conditions(self, is_used: Bools) -> dict[str, Bools]:
        """Each one's bins, by its name. `is_used` marks the bins that have rows."""
        places, found = np.arange(self.size), {}
        if self.cuts and is_used[-1]:
            found[f"{self.name} missing"] = places == places[-1]
        for place, cut in enumerate(self.cuts):
            found[f"{self.name} up to {cut:.10g}"] = places <= place
            found[f"{self.name} over {cut:.10g}"] = (places > place) & (places < places[-1])
        for place, level in enumerate(self.levels if is_used.sum() > 1 else ()):
            found[group_name(self.name, level)] = places == place
            if is_used.sum() > 2:
                found[f"{self.name} other than {level}"] = places != place
        return found


@dataclass(frozen=True)
class Conditions:
    """A condition is some `bins` of one of the `binnings`, whose place `columns` gives.

    `codes` are the rows' bins, (columns, rows). `in_bin` has shape (rows, all bins), and `bins_of`
    (conditions, all bins).
    """

    binnings: list[Binning]
    names: list[str]
    columns: Ints
    bins: list[Bools]
    codes: Ints
    in_bin: sparse.csr_array
    bins_of: sparse.csr_array

    @classmethod
    def of(cls, columns: Sequence[pd.Series], patients: Patients, bins: int = 10) -> Self:
        binnings = [Binning.of(values, patients, bins) for values in columns]
        pairs = list(zip(binnings, columns, strict=True))
        codes = np.array([each.codes(values) for each, values in pairs], dtype=np.int16)
        found = [
            each.conditions(np.bincount(own, minlength=each.size) > 0)
            for each, own in zip(binnings, codes, strict=True)
        ]
        starts = np.cumsum([0, *(each.size for each in binnings)], dtype=np.int32)
        places, rows = (codes.T + starts[:-1]).ravel(), codes.shape[1]
        parts = np.ones(len(places)), places, np.arange(rows + 1) * len(codes)
        blocks = [
            sparse.coo_array(np.array(list(own.values()), dtype=float).reshape(-1, each.size))
            for own, each in zip(found, binnings, strict=True)
        ]
        return cls(
            binnings,
            [name for own in found for name in own],
            np.repeat(np.arange(len(found)), [len(own) for own in found]),
            [chosen for own in found for chosen in own.values()],
            codes,
            sparse.csr_array(parts, (rows, starts[-1])),
            sparse.csr_array(sparse.block_diag(blocks)),
        )

    def holds(self, chosen: Sequence[int]) -> Bools:
        """The rows that meet all of these conditions."""
        return np.all([self.bins[each][self.codes[self.columns[each]]] for each in chosen], axis=0)

    def name(self, chosen: Sequence[int]) -> str:
        return " & ".join(self.names[each] for each in chosen)

    def best(
        self, rows: Ints, values: Floats, clearness: Callable[..., Floats], fewest: int
    ) -> list[int]:
        """By a beam search, the subgroup of these rows whose `clearness` is highest, if any.

        `clearness` takes a subgroup's sum of each column of `values`, and gives standard errors.
        """
        values = np.column_stack([np.ones(len(values)), values])
        beam, merit, chosen = [(list[int](), rows)], 0.0, list[int]()
        for depth in range(MOST_CONDITIONS):
            sums = [self.bins_of @ (self.in_bin[own].T @ values[own]) for _, own in beam]
            count, *totals = np.moveaxis(np.stack(sums), 2, 0)
            sizes, z = np.array([[len(own)] for _, own in beam]), clearness(*totals)
            z[(count < fewest) | (count > sizes - fewest / 4)] = -np.inf
            leaders = self._leaders(z, [own for own, _ in beam])
            if not leaders:
                break
            beam = [([*beam[at][0], new], self._among(beam[at][1], new)) for at, new in leaders]
            if z.max() - PRICE_OF_A_CONDITION * depth > merit:
                merit, chosen = float(z.max()) - PRICE_OF_A_CONDITION * depth, beam[0][0]
        return sorted(chosen)

    def _among(self, rows: Ints, condition: int) -> Ints:
        return rows[self.bins[condition][self.codes[self.columns[condition], rows]]]

    def _leaders(self, z: Floats, beam: list[list[int]]) -> list[tuple[int, int]]:
        """The best of the beam's subgroups with one more condition, no two on the same columns.

        Otherwise the beam would fill with one column's neighbouring cuts.
        """
        found: dict[tuple[int, ...], tuple[int, int]] = {}
        for place in np.argsort(-z, axis=None, kind="stable")[: np.isfinite(z).sum()].tolist():
            at, new = divmod(place, z.shape[1])
            found.setdefault(tuple(sorted(self.columns[[*beam[at], new]])), (at, new))
            if len(found) == BEAM:
                break
        return list(found.values())
