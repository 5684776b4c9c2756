"""The closing sections that the study reports share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import yaml

from equisurv.reporting.labels import cohort_label


def provenance_content(provenance: Mapping[str, Any]) -> dict[str, Any]:
    cohorts = [
        {
            "Cohort": cohort_label(name),
            "Rows": f"{about['rows']:,}",
            "Left out": "; ".join(
                f"{count if isinstance(count, str) else format(count, ',')}: {why}"
                for why, count in about["left_out"].items()
            )
            or "none",
            "Source": about["credit"],
            "SHA-256 of the data file": about["sha256"],
        }
        for name, about in provenance["cohorts"].items()
    ]
    return {
        **provenance,
        "cohorts": pd.DataFrame(cohorts),
        "config": yaml.safe_dump(
            provenance["config"], default_flow_style=None, width=110, allow_unicode=True
        ),
    }


def missing_summary(missing: pd.DataFrame) -> pd.DataFrame:
    """How many measures have no value in each cohort and group, with one of the reasons."""
    summary = missing.groupby(["cohort", "setting", "group"], sort=False).agg(
        values=("metric", "size"),
        measures=("metric", lambda names: ", ".join(dict.fromkeys(names))),
        reason=("reason", "first"),
    )
    return summary.reset_index().rename(columns=str.capitalize)
