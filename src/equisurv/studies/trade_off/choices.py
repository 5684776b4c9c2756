"""Choosing on validation rows, and comparing the choices on test rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import norm

from equisurv.core.names import BASES, PROPOSED_MODELS
from equisurv.datasets.published import published
from equisurv.metrics.budgets import Budget
from equisurv.metrics.catalogue import MEASURES, TRADED

KEYS = ["cohort", "method", "weight", "seed"]
CINDEX_SLACK = 0.002


def within_budgets(measures: pd.DataFrame, budgets: Sequence[str]) -> pd.DataFrame:
    """For each budget and split, the best of all methods. Costs count from the ensemble."""
    records = []
    for text in budgets:
        for _, rows in _on_validation(measures).groupby(["cohort", "seed"], sort=False):
            rows = rows.sort_values("method", key=lambda names: names != "ensemble", kind="stable")
            choice = rows.iloc[Budget.parse(text).choose(rows.to_dict("records"))]
            records.append({"budget": text, **choice[KEYS]})
    return pd.DataFrame(records, columns=["budget", *KEYS]).merge(_on_test(measures), on=KEYS)


def mean_ranks(measures: pd.DataFrame, budgets: Sequence[str]) -> pd.DataFrame:
    """Rank the methods in each cohort by what they gain over their own unmitigated model.

    Each takes its best weight within the budget, or changes nothing. The critical difference is
    Bonferroni and Dunn's at 5%, against plain training (Demsar, JMLR 7, 2006).
    """
    present = set(measures["cohort"])
    # The two forms of SUPPORT hold the same patients, and are not separate evidence.
    measures = measures[(measures["cohort"] != "support") | ("support_baseline" not in present)]
    test, frames = _on_test(measures).set_index(KEYS), []
    for text in budgets:
        budget, records = Budget.parse(text), []
        for (cohort, _), rows in _on_validation(measures).groupby(["cohort", "seed"], sort=False):
            records.append({"cohort": cohort, "method": "plain", "change": 0.0})
            mitigated = rows[~rows["method"].isin(BASES)]
            for (method, base), own in mitigated.groupby(["method", "base"], sort=False):
                candidates = pd.concat([rows[rows["method"] == base], own])
                ends = candidates.iloc[[0, budget.choose(candidates.to_dict("records"))]]
                start, end = test.loc[pd.MultiIndex.from_frame(ends[KEYS]), budget.goal]
                change = MEASURES[budget.goal].badness(end - start)
                records.append({"cohort": cohort, "method": method, "change": change})
        changes = pd.DataFrame(records).pivot_table("change", "cohort", "method", sort=False)
        changes = changes.dropna()
        cohorts, methods = changes.shape
        if cohorts > 1 and methods > 1:
            ranks = changes.rank(axis=1).mean()
            standard_error = np.sqrt(methods * (methods + 1) / (6 * cohorts))
            critical = norm.isf(0.025 / (methods - 1)) * standard_error
            frame = pd.DataFrame({"budget": text, "mean_rank": ranks})
            frame["mean_gain"], frame["cohorts"] = 0.0 - changes.mean(), cohorts
            frame["critical_difference"] = critical
            frame["differs_from_plain"] = (ranks - ranks["plain"]).abs() > critical
            frames.append(frame.sort_values("mean_rank", kind="stable").reset_index())
    if not frames:
        return pd.DataFrame(columns=["method", "budget", "mean_rank"])
    return pd.concat(frames, ignore_index=True)


def against_paper(frontier: pd.DataFrame) -> pd.DataFrame:
    """Whether a point of the rank map matches each proposed model, as we fit it and as published.

    This asks whether the curve passes a point, so it looks along the curve on test rows.
    """
    shown = ["cindex", "brier", "f_i"]
    frontier = frontier.reindex(columns=[*KEYS, *shown])
    means = frontier.groupby(["cohort", "method", "weight"], sort=False)[shown].mean().reset_index()
    paper = published().query("table == 1")
    paper = paper.pivot(index=["cohort", "model"], columns="metric", values="published")
    records = []
    for (cohort, model), printed in paper.iterrows():
        own = means[means["cohort"] == cohort]
        curve = own[own["method"].isin(["ensemble", "rank_map"])]
        if model not in PROPOSED_MODELS or curve.empty:
            continue
        goals = [("published", printed, 0.0)]
        goals += [("ours", row, CINDEX_SLACK) for _, row in own[own["method"] == model].iterrows()]
        for source, goal, slack in goals:
            excess = np.maximum(curve["brier"] - goal["brier"], curve["f_i"] - goal["f_i"])
            point = curve.loc[excess.idxmin()]
            is_matched = excess.min() <= 0 and point["cindex"] >= goal["cindex"] - slack
            known = {"cohort": cohort, "source": source, "model": model, **goal[shown]}
            nearest = {"weight": point["weight"], **point[shown].add_prefix("rank_map_")}
            records.append(known | nearest | {"is_matched": is_matched})
    columns = None if records else ["cohort", "source", "model", "is_matched"]
    return pd.DataFrame(records, columns=columns)


def traded(measures: pd.DataFrame) -> list[str]:
    """The measures that the outcome has."""
    return [name for name in TRADED if name in measures]


def _on_validation(measures: pd.DataFrame) -> pd.DataFrame:
    return measures[(measures["rows"] == "validation") & measures["base"].notna()]


def _on_test(measures: pd.DataFrame) -> pd.DataFrame:
    return measures.loc[measures["rows"] == "test", [*KEYS, *traded(measures)]]
