"""Smooth functions of each number, which no extreme value can move."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from equisurv.core.arrays import Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.rounding import significant
from equisurv.io.usual_range import shared_range

MOST_KNOTS, WAVES = 25, 5
_OUTERMOST_SCORE = 2.6
_LEVEL_SCALE = 1.5  # two levels then differ about as much as a number's two halves


@dataclass(frozen=True)
class SplineBasis:
    """A number's functions are linear between its `knots`, and level beyond them.

    `tables` give them at the knots, with shape (knots, functions). The first is the number's normal
    score. The rest are waves in that score, which shrink with their frequency as a cubic smoothing
    spline's do. Both dicts are keyed by term; a category has no entry, and keeps its dummies.
    """

    widths: Sequence[int]
    knots: dict[int, Floats]
    tables: dict[int, Floats]

    @classmethod
    def fit(cls, x: Floats, widths: Sequence[int], patients: Patients) -> Self:
        knots, tables = {}, {}
        for term, stop in enumerate(accumulate(widths)):
            if widths[term] == 1:
                knots[term], tables[term] = _functions(x[:, stop - 1].astype(float), patients)
        return cls(widths, knots, tables)

    def with_waves_for(self, terms: Container[int]) -> Self:
        tables = {at: each if at in terms else each[:, :1] for at, each in self.tables.items()}
        return replace(self, tables=tables)

    @property
    def terms(self) -> Ints:
        """The term of each column of `design`."""
        sizes = [
            self.tables[at].shape[1] if at in self.tables else width
            for at, width in enumerate(self.widths)
        ]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def is_wave(self) -> np.ndarray:
        return (np.diff(self.terms, prepend=-1) == 0) & np.isin(self.terms, list(self.tables))

    def columns(self, x: Floats) -> Iterator[Floats]:
        """Each term's, with shape (columns, rows)."""
        for term, stop in enumerate(accumulate(self.widths)):
            if term in self.tables:
                knots, table = self.knots[term], self.tables[term].astype(np.float32)
                places = np.interp(x[:, stop - 1], knots, np.arange(len(knots), dtype=float))
                below, slopes = places.astype(int), np.diff(table, axis=0, append=table[-1:])
                shares = (places - below).astype(np.float32)
                yield table.T.take(below, axis=1) + slopes.T.take(below, axis=1) * shares
            else:
                yield x[:, stop - self.widths[term] : stop].T * _LEVEL_SCALE

    def design(self, x: Floats) -> Floats:
        return np.concatenate(list(self.columns(x)), dtype=np.float32).T

    def normal_scores(self, x: Floats) -> Floats:
        """`x` with each number replaced by its normal score."""
        scores, stops = x.copy(), list(accumulate(self.widths))
        for term, table in self.tables.items():
            scores[:, stops[term] - 1] = np.interp(
                x[:, stops[term] - 1], self.knots[term], table[:, 0]
            )
        return scores

    def arrays(self) -> dict[str, Floats]:
        return {
            f"basis{at}": np.column_stack([self.knots[at], self.tables[at]]) for at in self.knots
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats], widths: Sequence[int]) -> Self:
        found = {at: arrays[f"basis{at}"] for at, width in enumerate(widths) if width == 1}
        knots = {at: each[:, 0] for at, each in found.items()}
        return cls(widths, knots, {at: each[:, 1:] for at, each in found.items()})


def _functions(values: Floats, patients: Patients) -> tuple[Floats, Floats]:
    ordered = np.sort(values)
    exact = _quantiles(ordered, shared_range(values, patients), patients.min_group)
    if len(exact) < 2:
        return np.zeros(1), np.zeros((1, 1))
    spread = float(np.ptp(np.quantile(ordered, [0.25, 0.75])) or np.ptp(exact))
    knots, first = np.unique(significant(exact, 3, scale=spread), return_index=True)
    if len(knots) < 3:
        return exact[[0, -1]], np.array([[-1.0], [1.0]])
    ranks = sum(np.searchsorted(ordered, exact[first], side) for side in ("left", "right"))
    score = ndtri(ranks / (2 * len(values)))
    edges = np.searchsorted(ordered, (knots[1:] + knots[:-1]) / 2)
    mass = np.diff(edges, prepend=0, append=len(values)) / len(values)
    score = score - mass @ score
    score /= np.sqrt(mass @ score**2)
    frequencies = np.arange(1, 1 + min(1 + WAVES, len(knots) - 1))
    waves = np.cos(np.pi * np.outer((score - score[0]) / np.ptp(score), frequencies))
    waves /= np.where(frequencies == 1, 2.5, frequencies) ** 2  # most of the first is the score
    waves -= mass @ waves + np.outer(score, (mass * score) @ waves)
    return knots, np.column_stack([score, waves / max(np.sqrt((mass @ waves**2).sum()), 1e-6)])


def _quantiles(ordered: Floats, limits: tuple[float, float], min_group: int) -> Floats:
    """Distinct values, within the range that enough patients reach."""
    if np.isnan(limits).any():
        return np.zeros(1)
    count = int(np.clip(len(ordered) // min_group, 3, MOST_KNOTS))
    shares = ndtr(np.linspace(-_OUTERMOST_SCORE, _OUTERMOST_SCORE, count))
    found = np.unique(ordered[(shares * len(ordered)).astype(int)].clip(*limits))
    return found if len(found) > 2 else np.unique([*found, *limits])
