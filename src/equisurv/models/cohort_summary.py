"""A cohort's first table. A model keeps its own, to show beside the cohorts that it meets later."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Ints
from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import Patients, median_follow_up
from equisurv.core.groups import MISSING_LABEL
from equisurv.core.rounding import significant
from equisurv.core.schema import Column, Range
from equisurv.io.usual_range import shared_range

# A covariate (or '' for the outcome), a level (or ''), a statistic, and its value if it may be
# shown.
Record = tuple[str, str, str, float | None]
# A statistic that is 1 where a median follow-up without a value was not reached. It is absent
# where the median is withheld.
MEDIAN_NOT_REACHED = "median_follow_up_not_reached"


def summarise(cohort: Cohort, covariates: pd.DataFrame, columns: list[Column]) -> list[Record]:
    """Of rows, unweighted. A small count has no value, nor has one from which it would follow."""
    outcome, patients = cohort.outcome, cohort.patients
    median = median_follow_up(outcome, patients, cohort.about.time_origin)
    records: list[Record] = [
        ("", "", "n", len(cohort)),
        ("", "", "events", int(outcome.event.sum())),
        ("", "", "median_follow_up", median if np.isfinite(median) else None),
    ]
    if outcome.is_label:
        records.pop()
    elif np.isinf(median):
        records.append(("", "", MEDIAN_NOT_REACHED, 1))
    if outcome.has_competing:
        records.insert(2, ("", "", "competing", int(outcome.competing.sum())))
    for column in columns:
        found = describe_covariate(covariates[column.name], column, patients)
        records += [(column.name, *each) for each in found]
    return records


def describe_covariate(
    values: pd.Series, column: Column, patients: Patients
) -> Iterator[tuple[str, str, float | None]]:
    is_missing = values.isna().to_numpy()
    is_binary = column.usual == Range(0, 1) and values.dropna().isin([0, 1]).all()
    missing_count = _count_if_safe(is_missing, patients)
    if column.type == "category":
        levels = values.cat.categories
        codes = np.where(is_missing, len(levels), values.cat.codes)
        *level_counts, missing_count = _count_levels(codes, len(levels) + 1, patients)
        counts = dict(zip(levels, level_counts, strict=True))
        for level in column.levels:
            if level != MISSING_LABEL:
                yield level, "count", counts.get(level, 0)
    elif is_binary:
        codes = values.to_numpy(float, na_value=2).astype(int)
        binary_counts = _count_levels(codes, 3, patients)
        # A model's mean of the filled-in column would give a small count from that of the ones.
        yield "1", "count", None if None in binary_counts else binary_counts[1]
    elif patients.suffice(~is_missing):
        numbers, own = values.to_numpy(float)[~is_missing], patients.take(~is_missing)
        quartiles, spread = np.quantile(np.sort(numbers), [0.25, 0.5, 0.75]), float(numbers.std())
        rounded = significant(quartiles, 3, scale=np.ptp(quartiles) or spread).tolist()
        reach = Range.around(*shared_range(numbers, own))
        found = dict(zip(("lower_quartile", "median", "upper_quartile"), rounded, strict=True))
        found["mean"], found["sd"] = significant([numbers.mean(), spread], 3, scale=spread).tolist()
        found["range_low"], found["range_high"] = reach.low, reach.high
        yield from (("", name, value) for name, value in found.items())
    if is_missing.any():
        yield MISSING_LABEL, "count", missing_count


def _count_levels(codes: Ints, level_count: int, patients: Patients) -> list[int | None]:
    """Return each code's number of rows, or None where it is withheld.

    If the small levels are too few even together, the total less the other levels would give their
    count. The smallest other level is then withheld too.
    """
    counts = np.bincount(codes, minlength=level_count)
    is_large = patients.suffice_by(codes, level_count)
    is_shown = is_large | (counts == 0)
    is_withheld_row = ~is_shown[codes]
    if is_withheld_row.any() and not patients.suffice(is_withheld_row) and is_large.any():
        is_shown[np.flatnonzero(is_large)[counts[is_large].argmin()]] = False
    return [count if is_shown[code] else None for code, count in enumerate(counts.tolist())]


def _count_if_safe(rows: Bools, patients: Patients) -> int | None:
    """Return the number of `rows`, or None if they or the other rows are only a few patients'."""
    is_safe = all(not side.any() or patients.suffice(side) for side in (rows, ~rows))
    return int(rows.sum()) if is_safe else None
