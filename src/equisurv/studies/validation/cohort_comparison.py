"""The development and validation cohorts side by side."""

import numpy as np
import pandas as pd

from equisurv.auditing.findings import Finding
from equisurv.core.arrays import Bools
from equisurv.core.cell_suppression import select_publishable_cells
from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import Patients
from equisurv.core.errors import listing
from equisurv.core.groups import MISSING_LABEL
from equisurv.core.schema import Column, Range
from equisurv.models.cohort_summary import Record, summarise

KEYS = ["characteristic", "level", "statistic"]
MANY_OUTSIDE = 0.05
MORE_MISSING = 0.2


def compare_cohorts(
    development: list[Record], cohort: Cohort, covariates: pd.DataFrame, columns: list[Column]
) -> tuple[pd.DataFrame, list[Finding]]:
    """cohorts.csv, and a caution if many patients are unlike any in development."""
    known = {(name, level, statistic): value for name, level, statistic, value in development}
    outside = {column.name: _outside(covariates[column.name], column, known) for column in columns}
    is_outside = np.any([np.zeros(len(cohort), dtype=bool), *outside.values()], axis=0)
    outside_counts = _count_outside({"": is_outside, **outside}, cohort.patients)
    counts = [(name, "", "outside", count) for name, count in outside_counts.items()]
    records = [*summarise(cohort, covariates, columns), *counts]
    new = {(name, level, statistic): value for name, level, statistic, value in records}
    order = {name: place for place, name in enumerate(["", *outside])}
    keys = sorted({**new, **known}, key=lambda key: order[key[0]])
    table = pd.DataFrame(keys, columns=KEYS)
    for side, values in (("development", known), ("validation", new)):
        # A level that a cohort does not list, such as a missing value, has none of its patients.
        found = [values.get(key, 0 if key[2] == "count" and values else None) for key in keys]
        table[side] = np.array(found, dtype=float)
    table["standardised_difference"] = _standardised(table)
    cautions = _often_missing(table)
    if is_outside.mean() < MANY_OUTSIDE or not cohort.patients.suffice(is_outside):
        return table, cautions
    names = sorted(
        (name for name in outside if outside[name].any()), key=lambda name: -outside[name].sum()
    )
    subject = f"{is_outside.sum():,} patients ({is_outside.mean():.0%})"
    text = (
        f"{'Nearly all patients' if outside_counts[''] is None else subject} are outside the range "
        f"of the development cohort in {listing(names, 3)}. Their risks are extrapolations."
    )
    return table, [Finding("caution", text), *cautions]


def differs_by_few_rows(development: list[Record], cohort: Cohort) -> bool:
    """Whether `cohort` could differ from `development` by under `min_group` rows alone."""
    totals = {statistic: value for name, _, statistic, value in development if not name}
    if not totals:
        return False
    row_difference = len(cohort) - (totals["n"] or 0)
    event_difference = int(cohort.event.sum()) - (totals["events"] or 0)
    is_small = 0 < abs(row_difference) < cohort.patients.min_group
    return is_small and 0 <= event_difference / row_difference <= 1


def _count_outside(masks: dict[str, Bools], patients: Patients) -> dict[str, int | None]:
    """Return each mask's number of rows, or None where the counts would isolate a few patients."""
    names = [name for name, mask in masks.items() if mask.any()]
    partitions = [np.zeros(len(masks[""]), dtype=int), *(masks[name] * 1 for name in names)]
    cells = [(index, 1) for index in range(1, len(partitions))]
    selected = select_publishable_cells(partitions, [(0, 0)], cells, patients)
    withheld = {name for name, cell in zip(names, cells, strict=True) if cell not in selected}
    return {name: None if name in withheld else int(mask.sum()) for name, mask in masks.items()}


def _often_missing(table: pd.DataFrame) -> list[Finding]:
    sides = ["development", "validation"]
    counts = table[(table["level"] == MISSING_LABEL) & (table["statistic"] == "count")]
    shares = counts[sides].fillna(0) / table.loc[table["statistic"] == "n", sides].iloc[0]
    return [
        Finding(
            "caution",
            f"'{name}' is missing for {new:.0%} of these patients, against {old:.0%} in "
            "development. Their risks rest on a filled-in value.",
        )
        for name, (old, new) in zip(counts["characteristic"], shares.to_numpy(), strict=True)
        if new - old > MORE_MISSING
    ]


def _outside(
    values: pd.Series, column: Column, known: dict[tuple[str, str, str], float | None]
) -> Bools:
    if column.type == "category":
        return (values.notna() & ~values.isin([*column.levels, MISSING_LABEL])).to_numpy()
    low, high = (known.get((column.name, "", end)) for end in ("range_low", "range_high"))
    reach = column.usual if low is None or high is None else Range(low, high)
    return reach.excludes(values.to_numpy(float)) if reach else np.zeros(len(values), dtype=bool)


def _standardised(table: pd.DataFrame) -> pd.Series:
    """Validation less development, over the root of their mean variance (Austin, 2009)."""
    values, is_count = table[["development", "validation"]], table["statistic"] == "count"
    shares = values / values[table["statistic"] == "n"].iloc[0]
    means = shares.where(is_count, values.where(table["statistic"] == "mean"))
    variances = (shares * (1 - shares)).where(is_count, values.shift(-1) ** 2)  # the sd comes next
    spread = variances.mean(axis=1, skipna=False) ** 0.5
    return ((means["validation"] - means["development"]) / spread.where(spread > 0)).round(3)
