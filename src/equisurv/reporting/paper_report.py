"""The reproduction's report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from equisurv.reporting.labels import (
    PAPER_VARIANT,
    cohort_label,
    metric_label,
    setting_label,
    trial_note,
)
from equisurv.reporting.page import number, write_page
from equisurv.reporting.provenance import missing_summary, provenance_content


def write_report(
    path: Path,
    tables: Mapping[str, Any],
    comparison: pd.DataFrame,
    claims: pd.DataFrame,
    missing: pd.DataFrame,
    provenance: Mapping[str, Any],
    figures: Mapping[str, bytes],
    trade_off: Mapping[str, Any] | None,
) -> None:
    compared = comparison.dropna(subset="reproduced")
    write_page(
        path,
        "paper.html",
        trial=trial_note(provenance["config"]["quick"]),
        config=provenance["config"],
        tables=tables,
        trade_off=trade_off,
        variant=PAPER_VARIANT,
        figures=figures,
        claims=claims,
        claims_table=_claims_table(claims),
        compared=compared,
        published_count=len(comparison),
        agreement=_agreement(compared),
        side_by_side={number: _side_by_side(rows) for number, rows in compared.groupby("table")},
        missing=missing_summary(missing),
        provenance=provenance_content(provenance),
    )


def _claims_table(claims: pd.DataFrame) -> pd.DataFrame:
    held, cases = claims["cases_held"].astype(str), claims["cases"].astype(str)
    table = {
        "Verdict": claims["verdict"].str.capitalize(),
        "Claim": claims["claim"] + " (" + claims["source"] + ")",
        "Cases that hold": held + " of " + cases,
        "Needed": claims["needed"],
        "What a case is": claims["case"],
    }
    return pd.DataFrame(table)


def _agreement(compared: pd.DataFrame) -> pd.DataFrame:
    where = np.where(compared["setting"] == "original", "Tables 1 and 2", "Tables 3 and 4")
    records = [
        {
            "Numbers": tables,
            "Measure": metric_label(str(metric)),
            "Compared": len(rows),
            "Median difference": f"{rows['difference'].median():+z.3f}",
            "Largest difference": f"{max(rows['difference'], key=abs):+z.3f}",
            "Within 2 SD": rows["within_2_sd"].eq("yes").sum()
            if rows["sd"].notna().any()
            else "n/a",
        }
        for (tables, metric), rows in compared.groupby([where, "metric"], sort=False)
    ]
    return pd.DataFrame(records)


def _side_by_side(rows: pd.DataFrame) -> pd.DataFrame:
    marks = rows["within_2_sd"].eq("no").map({True: " *", False: ""})
    cells = rows["reproduced"].map(number) + " (" + rows["published"].map(number) + ")" + marks
    keys = ["cohort", "setting", "model"]
    wide = rows.assign(cell=cells).pivot_table("cell", keys, "metric", "first", "", sort=False)
    wide = wide.rename(columns=metric_label).rename(index=cohort_label, level="cohort")
    wide = wide.rename(index=setting_label, level="setting").rename_axis(index=str.capitalize)
    return wide.reset_index().sort_values("Cohort", kind="stable")
