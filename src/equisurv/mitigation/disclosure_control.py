"""Disclosure control for a mitigation's tables and schema."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats, Ints, crossed_codes
from equisurv.core.cell_suppression import find_remainder_rows
from equisurv.core.disclosure import Patients
from equisurv.core.groups import ALL
from equisurv.core.schema import Schema
from equisurv.mitigation.changes import TestedGroups
from equisurv.mitigation.thresholds import ALWAYS, NEVER, EqualOpportunity

# Under a linear map, the Brier scores before and after determine the mean risk among cases.
LINEAR_METHODS = ("shrinkage", "group_shift")


def select_reportable_rows(is_selected: Bools, groups: Ints, patients: Patients) -> Bools:
    """Remove from a selection the groups that could be recovered by subtraction from its total.

    Args:
        is_selected: The learning rows or the test rows, with shape (rows,).
        groups: Each row's group, with shape (rows,).
        patients: The rows' patients, and `min_group`.

    Returns:
        `is_selected` without the groups of under `min_group` patients. If every group is that
        small, none is published, and the selection is unchanged.
    """
    rows = np.flatnonzero(is_selected)
    is_remainder = find_remainder_rows([groups[rows]], patients.take(rows))
    is_reportable = is_selected.copy()
    is_reportable[rows] = ~is_remainder | is_remainder.all()
    return is_reportable


def select_rows_for_thresholds(rule: EqualOpportunity, risk: Floats, tested: TestedGroups) -> Bools:
    """Return the test rows without any few patients who lie between two thresholds of their group.

    The change in the group's error rates would give those patients' outcomes.

    Args:
        rule: The fitted thresholds.
        risk: The test rows' risks, with shape (rows, horizons).
        tested: The test rows' groups and outcomes.
    """
    partitions = []
    for step, (common, group_rules) in enumerate(zip(rule.common, rule.rules, strict=True)):
        intervals = np.zeros(len(risk), dtype=int)
        for group, group_rule in enumerate(group_rules):
            cuts = sorted({common, *(cut for cut, _ in group_rule)} - {ALWAYS, NEVER})
            is_member = tested.groups == group
            # Interval 0 holds the rows outside all the group's thresholds, on either side.
            intervals[is_member] = np.searchsorted(cuts, risk[is_member, step], "right") % len(cuts)
        intervals[~tested.evaluation.at_horizon(step).is_known] = 0
        partitions.append(
            (intervals > 0, crossed_codes(np.column_stack([tested.groups, intervals])))
        )

    patients = tested.evaluation.patients
    is_kept = np.ones(len(risk), dtype=bool)
    while True:
        kept_count = is_kept.sum()
        for is_between, cells in partitions:
            rows = np.flatnonzero(is_kept & is_between)
            is_kept[rows] = ~find_remainder_rows([cells[rows]], patients.take(rows))
        is_kept = select_reportable_rows(is_kept, tested.groups, patients)
        if is_kept.sum() == kept_count:
            return is_kept


def restrict_total(tested: TestedGroups, has_rates: Bools) -> TestedGroups:
    """Restrict the total to the groups with error rates, if it would reveal the others' rates.

    Args:
        tested: The test rows.
        has_rates: Whether each group's true and false positive rates are published.
    """
    is_counted = has_rates[tested.groups]
    if not is_counted.any() or not _has_few_outcomes(tested, ~is_counted):
        return tested
    return replace(tested, total_rows=np.flatnonzero(is_counted))


def round_brier_scores(
    groups: pd.DataFrame, overall: pd.DataFrame, tested: TestedGroups
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with rounded Brier scores, if any group has few cases or few controls.

    Args:
        groups: The changes, with the columns `group`, `metric`, `before`, `after` and so on.
        overall: The columns `metric`, `before` and `after`.
        tested: The test rows.
    """
    if not any(_has_few_outcomes(tested, tested.groups == code) for code in set(tested.groups)):
        return groups, overall
    groups = groups.copy()
    overall = overall.copy()
    sides = ["before", "after"]
    is_brier = groups["metric"] == "brier"
    for is_rounded, columns, digits in (
        (is_brier & (groups["group"] != ALL), sides, 3),
        (is_brier, [*sides, "change", "lower", "upper"], 4),
    ):
        groups.loc[is_rounded, columns] = groups.loc[is_rounded, columns].round(digits)
    for metric, digits in (("brier", 4), ("worst_brier", 3)):
        is_rounded = overall["metric"] == metric
        overall.loc[is_rounded, sides] = overall.loc[is_rounded, sides].round(digits)
    return groups, overall


def round_level_proportions(schema: Schema, row_count: int) -> Schema:
    """Return `schema` with each level's count rounded to a multiple of `min_group`.

    Exact proportions, less the published intersections, would give the sizes of the pooled ones.

    Args:
        schema: The columns that were read.
        row_count: The number of rows that their proportions refer to.
    """

    def round_proportions(proportions: Sequence[float]) -> list[float]:
        multiples = np.round(np.multiply(proportions, row_count / schema.min_group)).clip(min=1)
        return (multiples / multiples.sum()).round(4).tolist()

    columns = [
        replace(column, shares=round_proportions(column.shares)) for column in schema.columns
    ]
    return replace(schema, columns=columns)


def _has_few_outcomes(tested: TestedGroups, is_selected: Bools) -> bool:
    """Return whether these rows have some cases or controls, but under `min_group` of them."""
    patients = tested.evaluation.patients
    return any(
        0 < patients.count(is_selected & has_outcome) < patients.min_group
        for status in tested.evaluation.cases_and_controls
        for has_outcome in (status.is_case, status.is_control)
    )
