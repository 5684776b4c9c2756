"""The paper's Tables 1 to 6."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.metrics.catalogue import INDIVIDUAL
from equisurv.reporting.labels import PAPER_VARIANT, cohort_label, over_splits
from equisurv.reporting.text_table import Table, summary_table

_QUARTILES = [f"{kind}_q{percent}" for kind in ("event", "censoring") for percent in (25, 50, 75)]


def build_table(
    number: int, metrics: pd.DataFrame, cohorts: Mapping[str, Cohort], is_trial: bool
) -> Table:
    is_result = number <= 4
    table = _results(number, metrics) if is_result else _description(cohorts, by_group=number == 6)
    return replace(table, caption=f"Table {number}. {table.caption}").marked(is_trial)


def _results(number: int, metrics: pd.DataFrame) -> Table:
    by_setting, by_group = number >= 3, number in (2, 3)
    rows = metrics[(metrics["group"] == "all") & ((metrics["setting"] != "original") == by_setting)]
    gaps = sorted(name for name in rows["metric"].unique() if name.startswith("f_g_"))
    subject = "Group fairness" if by_group else "Accuracy and individual fairness"
    seeds = metrics["seed"].nunique()
    if by_setting:
        subject += " under each censoring setting"
    caption = f"{subject}, on test rows{over_splits(seeds)}"
    if not by_group:
        caption += f" {PAPER_VARIANT}"
    keys = ["cohort", "setting", "model"] if by_setting else ["cohort", "model"]
    return summary_table(caption, rows, keys, ["f_cg", *gaps] if by_group else list(INDIVIDUAL))


def _description(cohorts: Mapping[str, Cohort], *, by_group: bool) -> Table:
    records = []
    for name, cohort in cohorts.items():
        if not by_group:
            known = {"cohort": name, "covariates": cohort.covariates.shape[1]}
            records.append(known | _describe(cohort.outcome, cohort.patients))
            continue
        groups = cohort.extras.get("race", cohort.groups)
        for group in groups.cat.categories:
            members = (groups == group).to_numpy()
            if not cohort.patients.suffice(members):
                continue
            known = {"cohort": name, "group": group, "share": members.mean()}
            own = cohort.take(np.flatnonzero(members))
            records.append(known | _describe(own.outcome, own.patients))
    numbers = pd.DataFrame(records)
    text = numbers["cohort"].map(cohort_label).to_frame("Cohort")
    text["N"] = numbers["n"].map("{:,}".format)
    if by_group:
        text.insert(1, "Group", numbers["group"])
        text["N"] += numbers["share"].map(" ({:.0%})".format)
    else:
        text["Covariates"] = numbers["covariates"].astype(str)
    text["Censored"] = numbers["censored_share"].map("{:.0%}".format)
    for kind in ("event", "censoring"):
        text[f"{kind.capitalize()} quartiles"] = [
            " / ".join(f"{value:g}" for value in row) if row.notna().all() else "too few"
            for _, row in numbers.filter(like=f"{kind}_q").iterrows()
        ]
    text["Unit"] = [cohorts[name].about.time_unit for name in numbers["cohort"]]
    caption = "The cohorts by protected group." if by_group else "The cohorts."
    return Table(caption, numbers, text, 1 + by_group)


def _describe(outcome: Outcome, patients: Patients) -> dict[str, float]:
    time, event = outcome.time, outcome.event
    quartiles = [
        np.percentile(time[rows], [25, 50, 75]) if patients.suffice(rows) else np.full(3, np.nan)
        for rows in (event, ~event)
    ]
    counts = {"n": len(time), "censored": int((~event).sum()), "censored_share": (~event).mean()}
    return counts | dict(zip(_QUARTILES, np.concatenate(quartiles), strict=True))
