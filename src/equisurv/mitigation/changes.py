"""What a mitigation changes in each group, with the audit's intervals for the paired differences.

A patient's influence is summed over the splits that tested on that patient. Where a mitigation was
fitted again without each fold, the jackknife over those fits adds the noise of fitting it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from equisurv.core.arrays import Bools, Ints, rows_by_code
from equisurv.core.groups import ALL, unlike_all
from equisurv.core.predictions import Predictions
from equisurv.metrics.at_horizon import Scored
from equisurv.metrics.catalogue import MEASURES
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.uncertainty import estimate_paired_difference, over_horizons
from equisurv.stats.intervals import Estimate, Multipliers, Z, weighted_sum

COLUMNS = ("group", "rows", "metric", "before", "after", "change", "lower", "upper")
RANKING_METRICS = ("auc", "concordance", "harrell_c")


@dataclass(frozen=True, eq=False)
class TestedGroups:
    """Test rows, each with its place among `names` and its patient's number.

    `total_rows`, if given, are the only rows that count in the whole sample's results.
    """

    evaluation: Evaluation
    names: Sequence[str]
    groups: Ints
    patients: Ints
    total_rows: Ints | None = None

    def take(self, rows: Bools) -> TestedGroups:
        """Return the selected rows."""
        evaluation = self.evaluation.take(rows)
        return TestedGroups(evaluation, self.names, self.groups[rows], self.patients[rows])

    @cached_property
    def members(self) -> dict[str, tuple[Ints, Evaluation]]:
        """The whole sample, and each group with enough patients to be named."""
        found: dict[str, Any] = {ALL: (np.arange(len(self.groups)), self.evaluation)}
        if self.total_rows is not None:
            found[ALL] = (self.total_rows, self.evaluation.take(self.total_rows))
        for name, rows in zip(self.names, rows_by_code(self.groups, len(self.names)), strict=True):
            if self.evaluation.patients.suffice(rows):
                found[unlike_all(name)] = self.evaluation.weighted_group(rows)
        return found


class BeforeAndAfter(NamedTuple):
    """`refits` are all rows' predictions from the fit that left out each fold.

    `fold_indices` say which of them did not see each row.
    With `thresholds`, which are each horizon's before, the others hold chances of a positive
    decision.
    """

    rows: TestedGroups
    before: Predictions
    after: Predictions
    refits: Sequence[Predictions] = ()
    thresholds: Sequence[float] = ()
    fold_indices: Ints | None = None

    def compute_ranks(self, group: str) -> Predictions:
        """Return the values that stand in for `after` in a group's ranking metrics.

        The folds' fits have different scales, so pooled risks would reorder patients even if each
        fit preserved their order. A row therefore gets its rank within the group under the fit that
        did not see it. The result covers all rows, and is 0 outside the group.
        """
        if self.fold_indices is None:
            return self.after
        rows, evaluation = self.rows.members[group]
        rows = rows if evaluation.is_member is None else rows[evaluation.is_member]
        ranks = np.zeros(self.after.risk.shape)
        for fold_index, refit in enumerate(self.refits):
            is_held_out = self.fold_indices[rows] == fold_index
            ranks[rows[is_held_out]] = rankdata(refit.risk[rows], axis=0)[is_held_out]
        return Predictions(ranks / len(rows), self.after.horizons)

    def scored(self, group: str, predictions: Predictions) -> list[Scored]:
        rows, own = self.rows.members[group]
        found = own.scored(predictions.take(rows))
        for step, threshold in enumerate(self.thresholds):
            chances = None if predictions is self.before else found[step].risk
            found[step] = replace(found[step], threshold=threshold, chances=chances)
        return found


class Change(NamedTuple):
    before: Estimate
    after: Estimate
    change: Estimate


def estimate_changes(
    splits: Sequence[BeforeAndAfter], metrics: Sequence[str], multipliers: Multipliers
) -> dict[str, dict[str, Change]]:
    """By group and by measure: means over the splits and the horizons."""
    starts = np.cumsum([0, *(len(split.rows.patients) for split in splits)])

    def estimates(group: str, side: str) -> list[Estimate]:
        by_split = []
        for split, start in zip(splits, starts, strict=False):
            rows, own = split.rows.members[group]
            plain, found = split.scored(group, getattr(split, side)), []
            for name in metrics:
                is_ranked = side == "after" and name in RANKING_METRICS
                scored = split.scored(group, split.compute_ranks(group)) if is_ranked else plain
                found.append(over_horizons(MEASURES[name], own, scored, start + rows, multipliers))
            by_split.append(found)
        shares = [1 / len(splits)] * len(splits)
        return [weighted_sum(found, shares) for found in zip(*by_split, strict=True)]

    found: dict[str, dict[str, Change]] = {}
    for group in splits[0].rows.members:
        if all(group in split.rows.members for split in splits):
            own, found[group] = splits[0].rows.members[group][1], {}
            refitted = [splits[0].scored(group, each) for each in splits[0].refits]
            for name, before, after in zip(
                metrics, estimates(group, "before"), estimates(group, "after"), strict=True
            ):
                change = estimate_paired_difference(name, after, before)
                if refitted and change.is_known:
                    change = _with_fitting(
                        change, [own.mean(MEASURES[name], each) for each in refitted]
                    )
                found[group][name] = Change(before, after, change)
            _withhold_cost(found[group])
    return found


def _withhold_cost(changes: dict[str, Change]) -> None:
    """Replace a group's cost if an error rate is missing: the cost and the other would give it."""
    for name in ("tpr", "fpr"):
        if "cost" in changes and name in changes and not changes[name].change.is_known:
            changes["cost"] = changes[name]


def change_records(
    splits: Sequence[BeforeAndAfter], changes: Mapping[str, Mapping[str, Change]]
) -> list[dict[str, Any]]:
    records = []
    for group, own in changes.items():
        size = round(np.mean([split.rows.members[group][1].size for split in splits]))
        for metric, (before, after, change) in own.items():
            values = (group, size, metric, before.value, after.value, change.value)
            records.append(dict(zip(COLUMNS, (*values, *change.interval), strict=True)))
    return records


def group_changes(splits: Sequence[BeforeAndAfter], metrics: Sequence[str]) -> list[dict[str, Any]]:
    """A record for each group and measure."""
    multipliers = Multipliers(np.concatenate([split.rows.patients for split in splits]))
    return change_records(splits, estimate_changes(splits, metrics, multipliers))


def _with_fitting(change: Estimate, refitted: Sequence[float]) -> Estimate:
    """Widened by the delete-a-group jackknife's variance of the fit (Kott, 2001)."""
    noise = Z * np.sqrt((len(refitted) - 1) * np.nan_to_num(np.var(refitted)))
    lower, upper = (np.hypot(bound - change.value, noise) for bound in change.interval)
    return replace(change, bounds=(change.value - float(lower), change.value + float(upper)))


@dataclass(frozen=True)
class WhoGains:
    """Who is clearly worse or better off, by a measure for which lower is better."""

    losers: list[str]
    winners: list[str]
    judged: int
    groups: int
    is_worse_in_every_estimate: bool

    @classmethod
    def of(cls, changes: Sequence[Mapping[Any, Any]], metric: str) -> WhoGains:
        rows = [row for row in changes if row["metric"] == metric and row["group"] != ALL]
        judged = [row for row in rows if not np.isnan(row["change"])]
        return cls(
            losers=[row["group"] for row in judged if row["lower"] > 0],
            winners=[row["group"] for row in judged if row["upper"] < 0],
            judged=len(judged),
            groups=len(rows),
            is_worse_in_every_estimate=all(row["change"] > 0 for row in judged),
        )

    @property
    def everyone_loses(self) -> bool:
        return 0 < self.judged == len(self.losers)

    def sentence(self, *, by_name: bool = True) -> str:
        if not self.judged:
            return "No group is large enough to judge."
        everyone = "Every group" + (" large enough to judge" if self.judged < self.groups else "")
        if self.everyone_loses:
            return f"{everyone} loses."
        parts = [f"{everyone} loses on the estimates."] if self.is_worse_in_every_estimate else []
        for words, names in (("worse", self.losers), ("better", self.winners)):
            if names:
                who = "; ".join(names) if by_name else f"{len(names)} of {self.groups}"
                parts.append(f"Clearly {words} for {who}.")
        return " ".join(parts) or "No group clearly gains or loses."
