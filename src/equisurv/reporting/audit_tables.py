"""An audit's results as tables of finished text."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from equisurv.auditing.across_groups import BEFORE
from equisurv.auditing.ledger import FLAGGED, RANGE
from equisurv.auditing.short_answer import only
from equisurv.auditing.site_performance import NEW_SITE, POOLED
from equisurv.core.groups import ALL
from equisurv.metrics.catalogue import (
    BIAS,
    CRITERIA,
    IN_GROUPS,
    INTERCEPT,
    RATIO,
    SLOPE,
    describe,
    show,
)
from equisurv.reporting.labels import group_label

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

GROUPS_IN_SUMMARY = 7
# The measures in sets that each fit a page's width.
TOPICS = {
    "Discrimination and accuracy": ("auc", "concordance", "harrell_c", "brier", "ipa"),
    "Calibration": (BIAS, RATIO, INTERCEPT, SLOPE, "ici"),
    "At the threshold": ("predicted_prevalence", "fnr", "fpr", "ppv", "npv", "net_benefit"),
    "Other measures": ("cox_slope", "ece", "tpr", "mean_risk_cases", "mean_risk_controls"),
}
CASE_MIX = ("fnr", "fnr_case_mix", "fnr_added", "fpr", "fpr_case_mix", "fpr_added")
_FACTS = {
    "n": "Rows",
    "events": "Events",
    "competing": "Competing events",
    "followed": "Followed through",
    "censored": "Censored by then",
    "largest_weight": "Largest weight",
    "median_follow_up": "Median follow-up",
    "verified": "Verified rows",
}
_OWN_ROWS = {POOLED: "Pooled", NEW_SITE: "A new site"}
_JOINS = {" - ": " minus ", " above ": " above ", BEFORE: BEFORE, " as ": " as "}


def title(metric: str) -> str:
    return _FACTS.get(metric) or describe(metric).title


class AuditTables:
    """Its methods take frames that `with_text` has prepared."""

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        sizes = audit.estimates[audit.estimates["metric"] == "n"]
        self._groups = sizes.groupby("attribute")["group"].agg(set).to_dict()

    def name(self, attribute: str, text: str) -> str:
        """Of a group, or of a pair such as 'a - b', with the attribute's name."""
        known = self._groups.get(attribute, set())
        for join, word in _JOINS.items() if text not in known else ():
            parts = text.split(join)
            for place in range(1, len(parts)):
                pair = join.join(parts[:place]), join.join(parts[place:])
                if known.issuperset(pair):
                    return word.join(group_label(attribute, group) for group in pair)
        if text == ALL != attribute and text not in known:
            return f"Across {attribute}"
        return _OWN_ROWS.get(text) or group_label(attribute, text)

    def by_group(
        self, frame: pd.DataFrame, metrics: Sequence[str], attributes: Collection[str] | None = None
    ) -> pd.DataFrame:
        """A row for each group, and a column for each of `metrics` that the frame holds."""
        rows = frame[frame["metric"].isin(metrics)]
        rows = rows if attributes is None else rows[rows["attribute"].isin(attributes)]
        keys, found = (
            ["attribute", "group", *(["site"] if "site" in rows else [])],
            dict[tuple[str, ...], dict[str, str]](),
        )
        for *labels, metric, cell in rows[[*keys, "metric", "cell"]].to_numpy():
            found.setdefault(tuple(labels), {})[metric] = cell
        held = [metric for metric in metrics if (rows["metric"] == metric).any()]
        starts = [labels[:size] for labels in found for size in (1, 2)]
        order = {start: place for place, start in enumerate(dict.fromkeys(starts))}
        ordered = sorted(found, key=lambda labels: (order[labels[:1]], order[labels[:2]]))
        lines = [
            [self.name(*each[:2]), *each[2:], *(found[each].get(metric, "") for metric in held)]
            for each in ordered
        ]
        return pd.DataFrame(lines, columns=[*map(str.capitalize, keys[1:]), *map(title, held)])

    def summary(self) -> tuple[pd.DataFrame, int]:
        """The first screen's table, and how many groups it leaves out: the unflagged and small."""
        audit, about = self.audit, self.audit.about
        rows, earlier = (
            only(frame, about.featured, about.featured_horizon)
            for frame in (audit.estimates, audit.development)
        )
        rows = rows[rows["attribute"].isin([ALL, *about.attributes])]
        keys = pd.MultiIndex.from_frame(rows[["attribute", "group"]])
        is_flagged = keys.isin(keys[rows["note"].str.startswith(FLAGGED)]) | (
            rows["attribute"] == ALL
        )
        sizes = rows.assign(is_flagged=is_flagged).set_axis(keys).query("metric == 'n'")
        shown = sizes.sort_values(["is_flagged", "estimate"], ascending=False, kind="stable").index[
            : GROUPS_IN_SUMMARY + 1
        ]
        metrics = ["n", "events", "expected", "observed", "auc"]
        if about.treatment:
            metrics[-1] = "untreated_observed"
        if about.featured in about.scores:
            metrics.append("fnr")
        rows = with_text(rows[keys.isin(shown)], "%")
        is_off = (rows["metric"] == (f"untreated_{BIAS}" if about.treatment else BIAS)) & rows[
            "note"
        ].str.startswith(FLAGGED)
        marked = set(zip(rows["attribute"][is_off], rows["group"][is_off], strict=True))
        table = self.by_group(_plain_expected(rows, marked), metrics)
        if len(earlier):
            first = self.by_group(_plain_expected(with_text(earlier, "%"), ()), metrics).assign(
                Group="Development"
            )
            table.loc[0, "Group"] = "Validation"
            table = pd.concat([first, table], ignore_index=True)
        return table.rename(columns={title("expected"): "Predicted risk"}), len(sizes) - len(shown)

    def criteria(self, gaps: pd.DataFrame) -> pd.DataFrame:
        rows = gaps[(gaps["group"] == RANGE) & gaps["metric"].isin([*CRITERIA, "auc"])]
        between = []
        for attribute, note in rows[["attribute", "note"]].to_numpy():
            pair, without, rest = note.removeprefix(f"{FLAGGED}; ").partition("; without")
            between.append(
                pair
                if pair.startswith("not estimable")
                else self.name(attribute, pair) + without + rest
            )
        columns = {"Attribute": rows["attribute"], "Criterion": rows["metric"].map(title)}
        return pd.DataFrame(columns | {"Largest gap": rows["cell"], "Between": between})

    def worst(self, gaps: pd.DataFrame) -> pd.DataFrame:
        rows = gaps[gaps["metric"].str.startswith(("worst_", "weighted_"))]
        is_weighted = rows["metric"].str.startswith("weighted_")
        return pd.DataFrame(
            {
                "Worst among": rows["attribute"].mask(is_weighted, "All groups, weighted by size"),
                "Measure": rows["metric"].map(title),
                "Group": list(map(group_label, rows["attribute"], rows["group"], strict=True)),
                "Value": rows["cell"],
            }
        )

    def not_estimable(self, rows: pd.DataFrame) -> pd.DataFrame:
        measures = rows[rows["metric"].isin(IN_GROUPS)]
        missing, lines = measures[measures["estimate"].isna()], []
        found = missing.groupby(["attribute", "group", "note"], sort=False)["metric"].agg(list)
        for (attribute, group, note), names in found.items():
            titles = (
                "All"
                if len(names) == measures["metric"].nunique()
                else ", ".join(map(title, names))
            )
            lines.append(
                [group_label(attribute, group), note.removeprefix("not estimable: "), titles]
            )
        return pd.DataFrame(lines, columns=["Group", "Reason", "Measures"])

    def by_model(self, estimates: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
        """The whole sample, with a row for each model."""
        whole, names = estimates[estimates["attribute"] == ALL], self.audit.about.models
        table = pd.concat([self.by_group(only(whole, name), metrics) for name in names])
        return table.assign(Group=names).rename(columns={"Group": "Model"}).fillna("")

    def list_judgements(self) -> pd.DataFrame:
        """Return a row for each model, with its judgement and the estimates that decide it."""
        rows = [(name, *fields) for name, fields in self.audit.about.judgements.items()]
        return pd.DataFrame(rows, columns=["Model", "Calibration", "Reason"])

    def subgroups(self) -> pd.DataFrame:
        rows = self.audit.subgroups
        errors = rows[["estimate", "lower", "upper"]].to_numpy()
        table = {
            "Model": rows.get("model"),
            "Subgroup": rows["subgroup"],
            "Share": rows["share"].map("{:.0%}".format),
            "Predicted risk": [show("expected", value) for value in rows["expected"]],
            "Observed risk": [show("observed", value) for value in rows["observed"]],
            "Difference": [_text(" points", BIAS, *error) for error in errors],
            "Result": rows["note"].str.replace(FLAGGED, "confirmed ⚑"),
        }
        return pd.DataFrame({name: column for name, column in table.items() if column is not None})


def with_text(frame: pd.DataFrame, unit: str = " points") -> pd.DataFrame:
    rows = frame[["note", "metric", "estimate", "lower", "upper"]].to_numpy()
    cells = [_text(unit, *row) + (" ⚑" if note.startswith(FLAGGED) else "") for note, *row in rows]
    return frame.assign(cell=pd.Series(cells, frame.index, dtype="str"))


def _text(unit: str, metric: str, value: float, lower: float, upper: float) -> str:
    if math.isnan(value):
        return (
            "not estimable"
            if math.isnan(lower)
            else f"between {show(metric, lower)} and {show(metric, upper)}"
        )
    if math.isnan(lower):
        return show(metric, value) if metric == "censored" else f"{value:,.1f}".removesuffix(".0")
    scale, is_level = max(abs(lower), abs(upper)), metric.startswith("worst_")
    bounds = " to ".join(show(metric, bound, "", scale) for bound in (lower, upper))
    return f"{show(metric, value, '%' if is_level else unit, scale)} ({bounds})"


def _plain_expected(rows: pd.DataFrame, marked: Collection[tuple[str, str]]) -> pd.DataFrame:
    """Mean predicted risks without their intervals, and with a flag in the `marked` groups."""
    cells = [
        show(metric, value) + (" ⚑" if (attribute, group) in marked else "")
        if metric == "expected"
        else cell
        for attribute, group, metric, value, cell in rows[
            ["attribute", "group", "metric", "estimate", "cell"]
        ].to_numpy()
    ]
    return rows.assign(cell=cells)
