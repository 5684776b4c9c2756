"""The tables of a study on a user's cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from equisurv.auditing.audit_result import Audit
from equisurv.auditing.short_answer import only
from equisurv.auditing.underdiagnosis import underdiagnosis_rate
from equisurv.metrics.catalogue import INDIVIDUAL, OF_CLASSIFIERS
from equisurv.models.fitted_model import FittedModel
from equisurv.reporting.audit_tables import AuditTables, with_text
from equisurv.reporting.labels import OWN_VARIANT, over_splits
from equisurv.reporting.text_table import Table, summary_table

# Decimal digits of the Brier scores that a recommendation compares and shows.
RECOMMENDATION_DIGITS = 4


def study_tables(
    metrics: pd.DataFrame, is_trial: bool, notes: Sequence[str] = ()
) -> dict[str, Table]:
    """`notes` say what risk means, and end each caption."""
    seeds = metrics["seed"].nunique()
    is_original, is_all = metrics["setting"] == "original", metrics["group"] == "all"
    gaps = [name for name in metrics["metric"].unique() if name.startswith("f_g_")]
    has_time = (metrics["metric"] == "cindex").any()
    ending = " ".join([over_splits(seeds), *([OWN_VARIANT] if has_time else []), *notes])
    in_groups = list(INDIVIDUAL if has_time else OF_CLASSIFIERS)
    overall = [*in_groups, *(["f_cg"] if has_time else []), *gaps]
    tables = {}

    def add(name: str, caption: str, rows: pd.Series, keys: list[str], names: list[str]) -> None:
        if rows.any():
            table = summary_table(caption + ending, _together(metrics[rows], keys[0]), keys, names)
            tables[name] = table.marked(is_trial)

    caption = "Accuracy and fairness on held-out rows"
    add("models", caption, is_original & is_all, ["model"], overall)
    caption = "The same within each group"
    add("groups", caption, is_original & ~is_all, ["group", "model"], in_groups)
    caption = "The same under each censoring setting"
    add("settings", caption, ~is_original & is_all, ["setting", "model"], overall)
    return tables


def term_tables(model: FittedModel) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Any shape functions, and the importances, in long form."""
    scale, wide = model.predictor.spec.term_scale, pd.DataFrame(model.importances)
    importances = wide.rename_axis(columns="horizon").stack().rename("importance").reset_index()
    shapes = pd.DataFrame(model.shapes)
    if "classes" in model.about:  # a label has no horizon
        shapes, importances = (
            each.drop(columns="horizon", errors="ignore") for each in (shapes, importances)
        )
    return shapes.assign(scale=scale), importances.assign(scale=scale)


def recommendation_table(recommendation: Mapping[str, Any]) -> pd.DataFrame:
    def format_score(value: float) -> str:
        return f"{value:z.{RECOMMENDATION_DIGITS}f}"

    def excess(value: float | None, lower: float, upper: float) -> str:
        if value is None:
            return "not estimable"
        if upper <= lower:
            return "the best"
        return f"{format_score(value)} ({format_score(lower)} to {format_score(upper)})"

    rows = [
        {
            "Model, simplest first": each["model"],
            "Brier score": "" if each["brier"] is None else format_score(each["brier"]),
            "Above the best (95% interval)": excess(*each["excess"]),
            "Calibration": ": ".join(filter(None, [each["judgement"], each["reason"]])),
        }
        for each in recommendation["evidence"]
    ]
    return pd.DataFrame(rows)


def underdiagnosis_table(audit: Audit) -> dict[str, Any]:
    """The recommended model's, in each group and intersection."""
    rate = underdiagnosis_rate(audit.about.outcome)
    estimates = with_text(only(audit.estimates, audit.about.featured), "%")
    return {"rate": rate, "table": AuditTables(audit).by_group(estimates, ["n", "events", rate])}


def _together(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    return rows.iloc[pd.factorize(rows[key])[0].argsort(kind="stable")]
