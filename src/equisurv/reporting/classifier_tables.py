"""A classifier's mitigations as tables and sentences, for the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from equisurv.core.errors import listing
from equisurv.core.names import BASES
from equisurv.metrics.catalogue import show
from equisurv.reporting.trade_off_tables import at_middle_weight, stored_table, variant_label
from equisurv.stats.intervals import TAIL, Z

_MOST_ATTRIBUTES, _FEWEST_TO_CORRELATE = 5, 5
Record = Mapping[Any, Any]


def shown_attributes(table: pd.DataFrame) -> list[str]:
    """Those by which the study's own rows have a gap, with single attributes first."""
    known = table[(table["data"] == "own") & table["gap"].notna()]
    return list(known["attribute"].unique())[:_MOST_ATTRIBUTES]


def classifier_tables(table: pd.DataFrame) -> dict[str, Any]:
    """By attribute: each method at its middle weight."""
    found = {}
    for attribute in shown_attributes(table):
        rows = table[table["attribute"] == attribute]
        own, external = (_by_method(rows[rows["data"] == name]) for name in ("own", "external"))
        has_external = any(not np.isnan(each["gap"]) for each in external)
        found[attribute] = {
            "sentences": [*_against_balancing(own), *_encoding(rows[rows["data"] == "own"])],
            "methods": stored_table(pd.DataFrame(list(map(_method_row, own))), 1),
            "external": has_external and _carrying_over(own, external),
        }
    return found


def _by_method(rows: pd.DataFrame) -> list[Record]:
    """Each unmitigated model is followed by its methods."""
    methods = rows.groupby("method", sort=False)
    records = [at_middle_weight(own).to_dict("records")[0] for _, own in methods]
    return sorted(records, key=lambda each: BASES.index(each["base"]))


def _method_row(row: Record) -> dict[str, str]:
    cells = {"Method": _name(row), "Gap, points": _with_bounds(row, "gap")}
    if "gap_less_balanced" in row:
        cells["Gap against balancing"] = _change(row, "gap", "balanced")
    cells["Worst AUC"] = show("auc", row["worst_auc"])
    if "gap_less_balanced" in row:
        cells["Worst AUC against balancing"] = _change(row, "worst_auc", "balanced")
    probe = "" if np.isnan(row["probe_auc"]) else show("probe_auc", row["probe_auc"])
    return cells | {
        "AUC": show("auc", row["auc"]),
        "ECE": show("ece", row["ece"], scale=1),
        "Probe": probe,
    }


def _against_balancing(rows: list[Record]) -> list[str]:
    """Only methods that start from the same network, and with Bonferroni's allowance for them."""
    rivals = [row for row in rows if row["base"] == "plain" and row["method"] != "balanced"]
    if not rivals or "gap_less_balanced" not in rivals[0]:
        return []
    widening, sentences = -ndtri(TAIL / len(rivals)) / Z, []
    goals = {"worst_auc": (1, "a higher AUC in the worst group"), "gap": (-1, "a smaller gap")}
    for name, (sign, words) in goals.items():
        key = f"{name}_less_balanced"
        better = [
            _name(row)
            for row in rivals
            if sign * row[key] > widening * (row[f"{key}_upper"] - row[key])
        ]
        sentences.append(
            f"These clearly have {words} than balanced resampling: {listing(better, 20)}."
            if better
            else f"No way of training clearly has {words} than balanced resampling."
        )
    return sentences


def _encoding(rows: pd.DataFrame) -> list[str]:
    both = rows[["probe_auc", "gap"]].dropna()
    if len(both) < _FEWEST_TO_CORRELATE or both.nunique().min() < 2:
        return []
    correlation = both.corr().to_numpy()[0, 1]
    return [
        f"Over {len(both)} ways of training, the correlation between the probe's AUC and the gap "
        f"is {correlation:z.2f}."
    ]


def _carrying_over(own: list[Record], external: list[Record]) -> dict[str, Any]:
    records = []
    for here, there in zip(own, external, strict=True):
        records.append(
            {
                "Method": _name(here),
                "Gap here": _points(here["gap"]),
                "Change here": _change(here, "gap", "base"),
                "Gap there": _points(there["gap"]),
                "Change there": _change(there, "gap", "base"),
                "AUC there": show("auc", there["auc"]),
                "The gain": _verdict(here, there),
            }
        )
    return stored_table(pd.DataFrame(records), 1, "The gain")


def _verdict(here: Record, there: Record) -> str:
    if here["method"] == here["base"]:
        return ""
    if not here["gap_less_base_upper"] < 0:
        return "none: the gap is wider" if here["gap_less_base_lower"] > 0 else "is not clear here"
    if there["gap_less_base_upper"] < 0:
        return "carries over"
    is_mostly_lost = there["gap_less_base_lower"] > here["gap_less_base"] / 2
    return "does not carry over" if is_mostly_lost else "may or may not carry over"


def _name(row: Record) -> str:
    return variant_label(row["method"], row["weight"])


def _points(share: float) -> str:
    return show("fnr", share, "", scale=1)


def _with_bounds(row: Record, key: str) -> str:
    text = _points if key.startswith("gap") else lambda value: show("auc", value)
    value, lower, upper = (text(row[key + end]) for end in ("", "_lower", "_upper"))
    return value if np.isnan(row[key]) else f"{value} ({lower} to {upper})"


def _change(row: Record, name: str, side: str) -> str:
    is_start = row["method"] == (row["base"] if side == "base" else side)
    return "" if is_start else _with_bounds(row, f"{name}_less_{side}")
