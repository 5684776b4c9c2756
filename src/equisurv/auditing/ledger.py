"""Collects an audit's rows of results and its tests, and flags the tests that hold up."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from equisurv.auditing.contrasts import Contrasts, critical_value
from equisurv.auditing.families import Family
from equisurv.metrics.catalogue import BIAS, CRITERIA, IDEALS, RATIO, SLOPE
from equisurv.stats.intervals import LEVEL, Estimate

COLUMNS = ["attribute", "group", "horizon", "metric", "estimate", "lower", "upper", "note", "model"]
FLAGGED = "flagged"
RANGE = "largest - smallest"
SITE_TABLE = "site_performance"
# The significance level of each family of tests. Each model has its own families, and its
# calibration in the whole sample is tested apart, so that naming more attributes or models cannot
# hide an error.
FALSE_FLAGS = {
    "mean risk": 0.015,
    "curve": 0.005,
    "group calibration": 0.015,
    "gaps": 0.015,
    "search": 0.005,
    "models": 0.025,
}


class Place(NamedTuple):
    """What a row of results is about."""

    model: str
    attribute: str
    group: str
    horizon: float | None
    metric: str


@dataclass(frozen=True)
class Comparison:
    """Contrasts among `estimates`, which `labels` name.

    Its kind is 'gap' (pairs of groups), 'calibration' (each group against the ideal), 'model'
    (each group's difference between two models) or 'site' (one gap at pairs of sites).
    `unconfirmed` are the indices of estimates that another reported interval does not support.
    """

    kind: str
    place: Place
    labels: Sequence[str]
    estimates: Sequence[Estimate]
    contrasts: Contrasts
    attributes: int = 1
    unconfirmed: Collection[int] = ()

    @property
    def is_of_calibration(self) -> bool:
        is_gap_in_calibration = self.kind == "gap" and self.place.metric in (BIAS, SLOPE)
        return self.kind == "calibration" or is_gap_in_calibration

    @property
    def test_family(self) -> tuple[str, str]:
        """The key of FALSE_FLAGS that gives its significance level, and the family's model."""
        if self.kind == "model":
            return "models", ""
        if not self.is_of_calibration:
            return "gaps", self.place.model
        if self.attributes:
            return "group calibration", self.place.model
        return "mean risk" if self.place.metric == BIAS else "curve", self.place.model

    def interval_excludes_null(self, first: int, second: int) -> bool:
        """Whether the reported 95% interval of the contrast of two estimates shows a difference."""
        if first != second:
            return self.estimates[first].minus(self.estimates[second]).excludes(0)
        null = IDEALS[self.place.metric] if self.kind == "calibration" else 0
        return first not in self.unconfirmed and self.estimates[first].excludes(null)


@dataclass(frozen=True)
class Flag:
    """A comparison's clearest contrast, which is `at_least` this large.

    `pairs` are the indices of the estimates in all of its significant contrasts.
    """

    comparison: Comparison
    first: int
    second: int
    at_least: float
    pairs: list[tuple[int, int]]


@dataclass
class Ledger:
    tables: dict[str, dict[Place, Estimate]] = field(default_factory=lambda: defaultdict(dict))
    comparisons: list[Comparison] = field(default_factory=list)
    _flagged: set[tuple[str, Place]] = field(default_factory=set)

    def add(
        self, table: str, place: Place, labels: Sequence[str], estimates: Sequence[Estimate]
    ) -> None:
        for label, estimate in zip(labels, estimates, strict=True):
            self.tables[table][place._replace(group=label)] = estimate

    def test(
        self,
        kind: str,
        place: Place,
        family: Family,
        estimates: Sequence[Estimate],
        contrasts: Contrasts | None,
        unconfirmed: Collection[int] = (),
    ) -> None:
        """Add the contrasts among a family's estimates, if there are any, to those judged."""
        if contrasts:
            self.comparisons.append(
                Comparison(
                    kind, place, family.labels, estimates, contrasts, family.attributes, unconfirmed
                )
            )

    def flag(self) -> list[Flag]:
        """Judge the comparisons in their families, and mark the rows of those that hold up."""
        families: dict[tuple[str, str], list[Comparison]] = defaultdict(list)
        for comparison in self.comparisons:
            families[comparison.test_family].append(comparison)
        flags = [
            flag
            for (name, _), own in families.items()
            for flag in holding_up(own, FALSE_FLAGS[name])
        ]
        for flag in flags:
            kind, place = flag.comparison.kind, flag.comparison.place
            names = [[flag.comparison.labels[index] for index in pair] for pair in flag.pairs]
            if kind == "gap":
                groups = [" - ".join(pair[::turn]) for pair in names for turn in (1, -1)]
                metrics = {"fnr": ["fnr", "tpr"]}.get(place.metric, [place.metric])
                metrics += [name for name, parts in CRITERIA.items() if place.metric in parts]
                self._flagged.update(
                    ("gaps", place._replace(group=group, metric=metric))
                    for group in [RANGE, *groups]
                    for metric in metrics
                )
            elif kind != "site":
                table = "estimates" if kind == "calibration" else "model_differences"
                self._flagged.update((table, place._replace(group=name)) for name, _ in names)
            if kind == "calibration":
                metric = RATIO if place.metric == BIAS else place.metric
                self._flagged.update(
                    (SITE_TABLE, place._replace(group=name, metric=metric)) for name, _ in names
                )
        return flags

    def frame(self, table: str) -> pd.DataFrame:
        rows = []
        for place, found in self.tables[table].items():
            notes = [FLAGGED if (table, place) in self._flagged else "", found.note]
            note = "; ".join(filter(None, notes))
            rows.append((*place[1:], found.value, *found.interval, note, place.model))
        return pd.DataFrame(rows, columns=COLUMNS)


def holding_up(comparisons: Sequence[Comparison], chance: float = 1 - LEVEL) -> list[Flag]:
    """Flag the comparisons that are significant at the family-wise level `chance`.

    A contrast whose own reported interval includes the null value is never flagged.
    """
    critical = critical_value([comparison.contrasts for comparison in comparisons], chance)
    flags = []
    for comparison in comparisons:
        block = comparison.contrasts
        surplus = np.abs(block.values) - block.margins(critical)
        if comparison.place.metric == "ece":
            surplus[block.values < 0] = 0
        candidates = {
            (int(block.first[index]), int(block.second[index])): float(surplus[index])
            for index in np.flatnonzero(surplus > 0)
        }
        pairs = [pair for pair in candidates if comparison.interval_excludes_null(*pair)]
        if pairs:
            clearest = max(pairs, key=candidates.__getitem__)
            flags.append(Flag(comparison, *clearest, candidates[clearest], pairs))
    return flags
