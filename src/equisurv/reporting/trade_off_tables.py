"""The trade-off study's results as tables of finished text, for the report."""

from collections import Counter
from typing import Any

import pandas as pd

from equisurv.core.groups import ALL, WORST
from equisurv.core.names import BASES, method_label
from equisurv.datasets.moves import MOVES
from equisurv.metrics.budgets import Budget
from equisurv.metrics.catalogue import BIAS, RISK_ODDS, describe, show
from equisurv.mitigation.changes import WhoGains
from equisurv.reporting.labels import cohort_label, metric_label
from equisurv.reporting.page import change_text, number
from equisurv.reporting.text_table import Table

_SHOWN = ["cindex", "brier", "ece", "worst_brier", "f_i", "f_g", RISK_ODDS]
_CHOSEN = "Most often chosen"


def budget_table(choices: pd.DataFrame, frontier: pd.DataFrame) -> dict[str, Any]:
    records = []
    for cohort, rows in choices.groupby("cohort", sort=False):
        start = frontier[(frontier["cohort"] == cohort) & (frontier["method"] == "ensemble")]
        for goal, own in [(None, start), *rows.groupby("budget", sort=False)]:
            ((method, count),) = Counter(own["method"]).most_common(1)
            labels = {"Cohort": cohort_label(str(cohort)), "Goal": "No mitigation", _CHOSEN: ""}
            if goal:
                labels["Goal"] = budget_label(str(goal))
                labels[_CHOSEN] = f"{method_label(method)}\n({count} of {len(own)} splits)"
            records.append(
                labels | own[_shown(own)].mean().map(number).rename(metric_label).to_dict()
            )
    return stored_table(pd.DataFrame(records), 3, "Goal")


def base_table(frontier: pd.DataFrame) -> dict[str, Any]:
    rows = frontier[frontier["method"].isin(["CPH", *BASES])]
    means = rows.groupby(["cohort", "method"], sort=False)[
        [name for name in ("cindex", "brier", "auc", "ece") if name in rows]
    ].mean()
    text = means.map(number).rename(columns=metric_label)
    text = text.rename(index=cohort_label, level=0).rename(index=method_label, level=1)
    return stored_table(text.rename_axis(["Cohort", "Model"]).reset_index(), 2)


def change_tables(changes: pd.DataFrame) -> dict[str, Any]:
    """For each cohort, every method's change in Brier score at its middle weight."""
    tables = {}
    for cohort, rows in changes[changes["metric"] == "brier"].groupby("cohort", sort=False):
        records, losers = [], []
        for method, at_all_weights in rows.groupby("method", sort=False):
            groups = at_middle_weight(at_all_weights).to_dict("records")
            name, verdict = (
                variant_label(str(method), groups[0]["weight"]),
                WhoGains.of(groups, "brier"),
            )
            named = [row for row in groups if row["group"] != ALL]
            cells = {row["group"]: change_text(row, with_start=False) for row in named}
            records.append({"Method": name, "Verdict": verdict.sentence(by_name=False), **cells})
            if verdict.everyone_loses:
                losers.append(name)
        about = {"label": cohort_label(str(cohort)), "all_lose": losers}
        tables[str(cohort)] = stored_table(pd.DataFrame(records), 1, "Verdict") | about
    return tables


def rank_sentences(ranks: pd.DataFrame) -> list[str]:
    sentences = []
    for text, rows in ranks.groupby("budget", sort=False):
        plain = rows.loc[rows["method"] == "plain", "mean_rank"].iloc[0]
        names = [
            f"{method_label(row['method'])} ({'better' if row['mean_rank'] < plain else 'worse'})"
            for row in rows[rows["differs_from_plain"]].to_dict("records")
        ]
        found = "no method differs from plain training"
        if names:
            found = f"these differ from plain training: {', '.join(names)}"
        count = rows["cohorts"].iloc[0]
        sentences.append(f"{budget_label(str(text))}: over {count} cohorts, {found}.")
    return sentences


def stress_tables(measures: pd.DataFrame) -> dict[str, Any]:
    """Whether each method's gain in equal odds is still there on the shifted rows."""
    tables = {}
    for name, rows in measures[measures["rows"] != "validation"].groupby("cohort", sort=False):
        values = rows.set_index(["method", "weight", "rows", "seed"]).reindex(
            columns=[RISK_ODDS, "brier"]
        )
        values, records = values.sort_index(), []
        for (method, base), own in rows.groupby(["method", "base"], sort=False):
            weight = at_middle_weight(own)["weight"].iloc[0]
            is_base, level = method == base, values.loc[method, weight]
            change = level - (0 if is_base else values.loc[base, 0.0])
            mean = change.groupby("rows").mean()
            gains = -change.loc["test", RISK_ODDS]
            has_gain = gains.mean() > max(gains.std(), 0) if len(gains) > 1 else gains.mean() > 0
            survives = -mean.loc["shifted", RISK_ODDS] >= gains.mean() / 2
            cells = {
                f"{words}, {part}": _level_or_change(mean.loc[key, metric], is_base)
                for metric, words in ((RISK_ODDS, "Gap"), ("brier", "Brier"))
                for key, part in (("test", "like training"), ("shifted", "shifted"))
            }
            outcome = "survives" if survives else "does not survive"
            if pd.isna(mean.loc["shifted", RISK_ODDS]):
                outcome = "cannot be judged"
            if is_base or not has_gain:
                outcome = "" if is_base else "no clear gain"
            labels = {"Method": variant_label(str(method), weight), "Gain": outcome}
            records.append({**labels, **cells, "order": BASES.index(base)})
        ordered = pd.DataFrame(records).sort_values("order", kind="stable")
        tables[str(name)] = stored_table(ordered.drop(columns="order"), 1)
    return tables


def move_table(moves: list[dict[str, Any]]) -> dict[str, Any]:
    """The worst group's calibration in a new population, before and after each method."""
    records = []
    for move in moves:
        title, rows = MOVES[move["cohort"]][1], pd.DataFrame(move["changes"])
        if rows.empty:
            records.append({"Move": title, "Method": "", "Brier score by group": "It needs R."})
            continue
        for method, own in rows.groupby("method", sort=False):
            worst = own[own["group"] == WORST].set_index("metric")
            errors = {
                words: "{} → {}".format(
                    *(show(name, worst[side][name]) for side in ("before", "after"))
                )
                for name, words in ((BIAS, "Worst mean error"), ("ici", "Worst ICI"))
            }
            verdict = WhoGains.of(own.to_dict("records"), "brier").sentence(by_name=False)
            records.append(
                {
                    "Move": title,
                    "Method": method_label(str(method)),
                    **errors,
                    "Brier score by group": verdict,
                    "Verdict": own["verdict"].iloc[0].capitalize(),
                }
            )
    return stored_table(pd.DataFrame(records).fillna(""), 2, "Move", "Brier score by group")


def paper_table(matches: pd.DataFrame) -> dict[str, Any] | None:
    if matches.empty:
        return None

    def triple(prefix: str) -> pd.Series:
        names = [prefix + name for name in ("cindex", "brier", "f_i")]
        return matches[names].map(number).agg(" / ".join, axis=1)

    text = {
        "Cohort": matches["cohort"].map(cohort_label),
        "Model": matches["model"] + ", " + matches["source"],
        "C-index / Brier / F_I": triple(""),
        "Nearest point of the rank map": triple("rank_map_"),
        "Matched": matches["is_matched"].map({True: "yes", False: "no"}),
    }
    return stored_table(pd.DataFrame(text), 2)


def bias_table(bias: pd.DataFrame) -> dict[str, Any]:
    found = bias.groupby(["targets", "patients"], sort=False)["bias"].agg(["mean", "std"])
    spreads = found["std"].map(" ± {:.3f}".format, na_action="ignore").astype("str").fillna("")
    text = found["mean"].map("{:+z.3f}".format) + spreads
    wide = text.unstack(sort=False).rename(index=str.capitalize, columns=str.capitalize)
    return stored_table(wide.rename_axis("Targets").reset_index(), 1)


def budget_label(text: str) -> str:
    budget = Budget.parse(text)
    costs = " and ".join(f"{most:g} in {_in_prose(name)}" for name, most in budget.costs.items())
    goal = f"Best {_in_prose(budget.goal)}"
    return f"{goal} at a cost of at most {costs}" if costs else goal


def _level_or_change(value: float, is_level: bool) -> str:
    return "n/a" if pd.isna(value) else f"{value:{'' if is_level else '+z'}.3f}"


def _shown(rows: pd.DataFrame) -> list[str]:
    return _SHOWN if "cindex" in rows else ["auc", *_SHOWN[1:]]


def _in_prose(metric: str) -> str:
    title = describe(metric).title
    return title.replace("Worst", "worst").replace("Prob", "prob").replace("Calib", "calib")


def at_middle_weight(rows: pd.DataFrame) -> pd.DataFrame:
    weights = sorted(set(rows["weight"]))
    return rows[rows["weight"] == weights[len(weights) // 2]]


def variant_label(method: str, weight: float) -> str:
    return f"{method_label(method)} {weight:g}" if weight else method_label(method)


def stored_table(text: pd.DataFrame, labels: int, *prose: str) -> dict[str, Any]:
    return Table("", text, text, labels, prose).to_json()
