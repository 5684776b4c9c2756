"""What was read from a user's file, as tables of finished text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from equisurv.auditing.families import Family, select_groups_among, shared_groups, whole_sample
from equisurv.core.arrays import Bools, Ints
from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import Patients, median_follow_up
from equisurv.core.errors import listing
from equisurv.core.rounding import significant
from equisurv.core.schema import Column
from equisurv.io.time_units import DAYS_IN, time_text
from equisurv.models.cohort_summary import describe_covariate

WITHHELD = "withheld"


def headline(cohort: Cohort) -> str:
    assert cohort.about.schema
    if cohort.outcome.is_label:
        label, cases = cohort.about.schema.with_role("event")[0].name, cohort.event.sum()
        return (
            f"{len(cohort):,} rows from {cohort.about.credit}: {cases:,} with '{label}' and "
            f"{len(cohort) - cases:,} without."
        )
    outcome, median = cohort.outcome, float(significant(np.median(cohort.time), 3))
    competing = f", {outcome.competing.sum():,} competing events" if outcome.has_competing else ""
    unit = cohort.about.time_unit
    middle = f"time of {time_text(median, unit) if unit in DAYS_IN else f'{median:g}'}"
    return (
        f"{len(cohort):,} rows from {cohort.about.credit}: {outcome.event.sum():,} events"
        f"{competing} and {outcome.censored.sum():,} censored, with a median {middle}."
    )


def covariate_table(cohort: Cohort) -> pd.DataFrame:
    assert cohort.about.schema

    def describe(column: Column, values: pd.Series) -> tuple[str, str]:
        if column.type == "category":
            return f"{len(column.levels)} categories", listing(column.levels, 6)
        records = list(describe_covariate(values, column, cohort.patients))
        if values.dropna().isin([0, 1]).all():
            kind = "tick box" if column.type == "tick" else "0 or 1"
            is_withheld = ("1", "count", None) in records
            return kind, WITHHELD if is_withheld else f"1 in {_share(values.mean())}"
        value_by_name = {name: value for _, name, value in records}
        kind = f"number, in {column.unit}" if column.unit else "number"
        if "median" not in value_by_name:
            return kind, "too few values to describe"
        low, middle, high = (
            value_by_name[name] for name in ("lower_quartile", "median", "upper_quartile")
        )
        return kind, f"median {middle:.10g}, quartiles {low:.10g} and {high:.10g}"

    lines = []
    overall = whole_sample(len(cohort))
    for column in cohort.about.schema.with_role("covariate"):
        values = cohort.covariates[column.name]
        (missing,) = _format_counts(values.isna().to_numpy(), cohort.patients, [overall])
        lines.append((column.name, *describe(column, values), missing))
    if image := cohort.about.schema.image:
        lines.append((image, "image", f"{cohort.extras['image'].nunique():,} files", "0"))
    return pd.DataFrame(lines, columns=["Covariate", "Read as", "Values", "Missing"])


def group_table(cohort: Cohort) -> pd.DataFrame:
    """Median follow-up is that of the reverse Kaplan-Meier curve."""
    is_missing = cohort.covariates.isna()
    is_incomplete = is_missing.any(axis=1).to_numpy()
    # Less one covariate's missing values, the incomplete rows are those that lack only others.
    differences = [
        is_incomplete & ~values for values in is_missing.loc[:, is_missing.any()].to_numpy().T
    ]
    records, causes = [], {"Events": cohort.event}
    if cohort.outcome.has_competing:
        causes["Competing events"] = cohort.outcome.competing
    families = _build_margins(cohort)
    incomplete_counts = iter(_format_counts(is_incomplete, cohort.patients, families, differences))
    for family in families:
        for group, rows in zip(family.labels, family.members, strict=True):
            events = [_format_count(has_cause[rows]) for has_cause in causes.values()]
            cells = [*events, _format_median_follow_up(cohort, rows), next(incomplete_counts)]
            records.append((family.name, group, f"{len(rows):,}", *cells))
    titles = ["Rows", *causes, "Median follow-up", "Rows with a missing value"]
    table = pd.DataFrame(records, columns=["Attribute", "Group", *titles])
    idle = {"Median follow-up": cohort.outcome.is_label, titles[-1]: not cohort.covariates.size}
    return table.drop(columns=[title for title in idle if idle[title]])


def missing_table(cohort: Cohort) -> pd.DataFrame:
    """Each incomplete covariate's missing values in each group."""
    is_missing = cohort.covariates.isna()
    families = _build_margins(cohort)
    titles = [f"{family.name}: {group}" for family in families[1:] for group in family.labels]
    lines = [
        [name, *_format_counts(values.to_numpy(), cohort.patients, families)[1:]]
        for name, values in is_missing.loc[:, is_missing.any()].items()
    ]
    return pd.DataFrame(lines, columns=["Covariate", *titles])


def _build_margins(cohort: Cohort) -> list[Family]:
    """Return the whole sample, and each attribute's groups that have enough patients."""
    singles = [shared_groups(values, cohort.patients) for _, values in cohort.protected.items()]
    return [whole_sample(len(cohort)), *singles]


def _format_median_follow_up(cohort: Cohort, rows: Ints) -> str:
    outcome = cohort.outcome.take(rows)
    median = median_follow_up(outcome, cohort.patients.take(rows), cohort.about.time_origin)
    if np.isinf(median):
        return "not reached"
    return WITHHELD if np.isnan(median) else f"{median:g}"


def _format_counts(
    flags: Bools, patients: Patients, families: Sequence[Family], derived: Sequence[Bools] = ()
) -> list[str]:
    """Return each group's number of flagged rows, unless it is small or gives a small one.

    `derived` are further sets of rows whose counts would follow from it.
    """
    is_shown = select_groups_among(families, [flags, ~flags, *derived], patients)
    cells = []
    for family in families:
        for rows, is_group_shown in zip(family.members, is_shown[family], strict=True):
            if is_group_shown:
                cells.append(_format_count(flags[rows]))
            else:
                is_small = flags[rows].any() and not patients.suffice(rows[flags[rows]])
                cells.append(f"under {patients.min_group}" if is_small else WITHHELD)
    return cells


def _format_count(flags: Bools) -> str:
    return f"{flags.sum():,} ({_share(flags.mean())})" if flags.any() else "0"


def _share(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"
