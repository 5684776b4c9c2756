"""Each number of the paper's Tables 1 to 4 beside ours."""

import pandas as pd

from equisurv.datasets.published import published
from equisurv.reporting.labels import trial_note

KEYS = ["cohort", "setting", "model", "metric"]
_ROUNDING = 0.0005


def compare(metrics: pd.DataFrame, is_trial: bool) -> pd.DataFrame:
    """The paper reports one split, so the yardstick is our standard deviation between splits."""
    values = metrics[metrics["group"] == "all"].groupby(KEYS)["value"]
    rows = published().join(values.agg(reproduced="mean", sd="std", seeds="count"), on=KEYS)
    rows["seeds"] = rows["seeds"].fillna(0).astype(int)
    rows["difference"] = rows["reproduced"] - rows["published"]
    is_near = rows["difference"].abs() <= 2 * rows["sd"] + _ROUNDING
    rows["within_2_sd"] = is_near.map({True: "yes", False: "no"}).where(rows["sd"].notna(), "")
    rows["note"] = trial_note(is_trial)
    rows.loc[rows["seeds"] == 0, "note"] = "not in this run"
    if "seer" not in set(metrics["cohort"]):
        rows.loc[rows["cohort"] == "seer", "note"] = "needs a SEER*Stat export"
    return rows
