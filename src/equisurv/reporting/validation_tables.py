"""A validation's tables: the two cohorts, and performance in each."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from equisurv.auditing.short_answer import only
from equisurv.core.groups import ALL, MISSING_LABEL, group_name
from equisurv.io.time_units import DAYS_IN, time_text
from equisurv.metrics.catalogue import INTERCEPT, RATIO, SLOPE
from equisurv.models.cohort_summary import MEDIAN_NOT_REACHED
from equisurv.reporting.audit_tables import title, with_text

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

SIDES = ("development", "validation")
REPORTED = (
    *("n", "events", "observed", "expected", RATIO, INTERCEPT, SLOPE, "cox_slope", "ici"),
    *("auc", "concordance", "harrell_c", "brier", "ipa"),
)


def performance_table(audit: Audit, model: str, horizon: float | None) -> pd.DataFrame:
    columns = {}
    for side, frame in zip(SIDES, (audit.development, audit.estimates), strict=True):
        rows = only(frame[frame["attribute"] == ALL], model, horizon)
        if len(rows):
            columns[side.capitalize()] = with_text(rows, "%").set_index("metric")["cell"]
    table = pd.DataFrame(columns).reindex(list(REPORTED)).dropna(how="all").astype("str").fillna("")
    return table.rename(index=title).rename_axis("Measure").reset_index()


def cohort_table(audit: Audit) -> pd.DataFrame:
    rows = audit.cohorts
    sides = [side for side in SIDES if rows[side].notna().any()]
    lines = []
    for (name, level), own in rows.groupby(["characteristic", "level"], sort=False):
        values = own.set_index("statistic")
        difference = values["standardised_difference"].dropna().map("{:+z.2f}".format).sum() or ""
        by_side = [dict(_cells(audit, str(name), str(level), values[side], side)) for side in sides]
        lines += [[label, *(cells[label] for cells in by_side), difference] for label in by_side[0]]
    titles = ["Characteristic", *map(str.capitalize, sides), "Standardised difference"]
    return pd.DataFrame(lines, columns=titles).iloc[:, : None if len(sides) > 1 else -1]


def outside_table(audit: Audit) -> pd.DataFrame:
    """The covariates in which some patients are beyond the development cohort."""
    values = audit.cohorts.query("level == ''").set_index(["characteristic", "statistic"])
    lines = []
    for name, count in values["validation"].xs("outside", level=1).items():
        low, high = (
            values["development"].get((name, end), math.nan) for end in ("range_low", "range_high")
        )
        reach = (
            ""
            if not name
            else "as in the model"
            if math.isnan(low)
            else f"{low:,.10g} to {high:,.10g}"
        )
        if count or not name:
            lines.append([name or "Any covariate", reach, _count(audit, count, "validation")])
    return pd.DataFrame(lines, columns=["Covariate", "Range in development", "Patients outside it"])


def _cells(
    audit: Audit, name: str, level: str, values: pd.Series, side: str
) -> Iterator[tuple[str, str]]:
    if level:
        label = f"{name} missing" if level == MISSING_LABEL else group_name(name, level)
        yield label, _count(audit, values["count"], side)
    elif not name:
        yield title("n"), f"{values['n']:,.0f}"
        for count in values.index.intersection(["events", "competing"]):
            yield title(count), _count(audit, values.fillna(0)[count], side)
        if unit := audit.about.time:
            median, unit = values["median_follow_up"], unit if unit in DAYS_IN else None
            text = time_text(median, unit) if unit and median > 0 else f"{median:g}"
            if math.isnan(median):
                text = "not reached" if values.get(MEDIAN_NOT_REACHED) == 1 else "withheld"
            yield title("median_follow_up"), text
    elif "median" in values:
        low, middle, high = values[["lower_quartile", "median", "upper_quartile"]]
        text = "" if math.isnan(middle) else f"{middle:,.10g} ({low:,.10g} to {high:,.10g})"
        yield f"{name}, median (quartiles)", text


def _count(audit: Audit, count: float, side: str) -> str:
    if math.isnan(count):
        return "withheld"
    return f"{count:,.0f} ({count / audit.cohorts[side].iloc[0]:.1%})"
