"""The report of an audit or a validation: what the templates lay out."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from equisurv.auditing.causal.mediation import PARTS
from equisurv.auditing.contrasts import DRAWS_FOR_A_QUANTILE
from equisurv.auditing.judgement import MAX_DIFFERENCE, MAX_RATIO
from equisurv.auditing.ledger import FALSE_FLAGS, RANGE
from equisurv.auditing.short_answer import only
from equisurv.auditing.site_performance import POOLED_MEASURES
from equisurv.auditing.sources import BY_SITE
from equisurv.core.groups import ALL
from equisurv.core.limits import MIN_OUTCOMES, MIN_PATIENTS
from equisurv.core.version import __version__
from equisurv.metrics.catalogue import BIAS, LOG_LIKELIHOOD, PRINCIPAL_STRATA, RATIO, SLOPE
from equisurv.reporting import tripod, validation_tables
from equisurv.reporting.audit_figures import Subject, drawings
from equisurv.reporting.audit_tables import CASE_MIX, TOPICS, AuditTables, title, with_text
from equisurv.reporting.page import file_stem, render, write_page
from equisurv.reporting.style import as_svg

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

# In a report with more models and horizons, the figures of lesser interest are left out.
MOST_SECTIONS_IN_FULL = 3
MEDIAN = title("median_follow_up")
BESIDE_UNTREATED = (
    ("expected", "observed", "untreated_observed", SLOPE, f"untreated_{SLOPE}"),
    ("fnr", "untreated_fnr", "fpr", "untreated_fpr"),
    ("treated", *PRINCIPAL_STRATA),
)
COUNTERFACTUAL = [f"counterfactual_{name}" for name in ("move", "direct", "distance", "flips")]
COMPARED = ("auc", "brier", BIAS, "fnr", "fpr", "net_benefit", LOG_LIKELIHOOD)
BY_MODEL = (RATIO, SLOPE, "ici", "auc", "concordance", "ipa")
SIZES = (
    "n",
    "events",
    "competing",
    "observed",
    "expected",
    "censored",
    "followed",
    "largest_weight",
)


class Drawing(NamedTuple):
    name: str
    svg: str


def write_report(path: Path, files: Path, audit: Audit) -> None:
    is_validation = audit.about.development is not None
    view = report_view(audit, [tripod.VALIDATION] if is_validation else [])
    if is_validation:
        view["cohorts"] = validation_tables.cohort_table(audit)
        view["outside"] = validation_tables.outside_table(audit)
        view["performance"] = partial(validation_tables.performance_table, audit)
    template = "validation.html" if is_validation else "audit.html"
    write_page(path, template, files, is_net_risk=audit.about.is_net_risk, view=view)


def notebook_view(audit: Audit) -> str:
    draw = drawings(audit).get(Subject("summary"))
    return render(
        "notebook.html", None, view=_first_screen(audit, draw and Drawing("", as_svg(draw())))
    )


def report_view(audit: Audit, features: Sequence[str]) -> dict[str, Any]:
    """What the macros of audit_body.html take. `features` are those of `tripod`."""
    about, tables = audit.about, AuditTables(audit)
    horizons: Sequence[float | None] = about.horizons or [None]
    horizons = sorted(horizons, key=lambda horizon: horizon != about.featured_horizon)
    models = sorted(about.models, key=about.featured.__ne__)
    is_in_full = len(models) * len(horizons) <= MOST_SECTIONS_IN_FULL
    figures = {
        subject: Drawing(subject.file_stem, as_svg(draw()))
        for subject, draw in drawings(audit).items()
        if is_in_full or _is_of_interest(subject, audit)
    }
    frames = {"estimates": with_text(audit.estimates, "%"), "gaps": with_text(audit.gaps)}
    estimates, named = frames["estimates"], [ALL, *about.attributes]
    medians = tables.by_group(estimates, ["median_follow_up"], named)
    own = [
        name for name, has in ((tripod.SITES, about.site), (tripod.GROUPS, about.attributes)) if has
    ]
    return _first_screen(audit, figures.get(Subject("summary"))) | {
        "version": __version__,
        "fewest": {
            "patients": max(MIN_PATIENTS, about.min_group),
            "averaged": max(MIN_OUTCOMES, about.min_group),
            "outcomes": MIN_OUTCOMES,
            "draws": DRAWS_FOR_A_QUANTILE,
        },
        "levels": {name: f"{100 * chance:g}%" for name, chance in FALSE_FLAGS.items()},
        "tolerances": {
            "ratio": f"{1 / MAX_RATIO:g} to {MAX_RATIO:g}",
            "difference": f"{100 * MAX_DIFFERENCE:g} percentage points",
        },
        "judgements": tables.list_judgements(),
        "checklist": tripod.checklist([*features, *own]),
        "is_in_full": is_in_full,
        "follow_up": [each for subject, each in figures.items() if subject.kind == "follow_up"],
        "median_follow_up": medians.rename(columns={MEDIAN: f"{MEDIAN} ({about.time})"}),
        "label_errors": tables.by_group(estimates, ["verified", "label_error"]),
        "probes": tables.by_group(estimates, ["probe_auc"]),
        "overlap": figures.get(Subject("overlap")),
        "subgroups": tables.subgroups(),
        "paper_measures": [
            (model, table)
            for model in models
            if len(table := tables.by_group(only(estimates, model), ["f_i", "f_ci", "f_g", "f_cg"]))
        ],
        "comparisons": [
            _comparison(tables, estimates, figures, horizon) for horizon in horizons if models[1:]
        ],
        "sections": [
            _section(tables, frames, figures, model, horizon)
            for model in models
            for horizon in horizons
        ],
    }


def _is_of_interest(subject: Subject, audit: Audit) -> bool:
    about = audit.about
    if subject.horizon == about.featured_horizon and subject.model in ("", about.featured):
        return True
    is_single = subject.attribute in ("", ALL, *about.attributes)
    is_near = subject.model == about.featured or subject.horizon == about.featured_horizon
    is_plain = subject.kind in ("summary", "overlap", "follow_up", "models", "forest")
    return is_plain or (
        is_near and is_single and subject.kind in ("curves", "sites", "decomposition")
    )


def _first_screen(audit: Audit, figure: Drawing | None) -> dict[str, Any]:
    table, left_out = AuditTables(audit).summary()
    return {
        "about": audit.about,
        "verdict": audit.verdict,
        "judgement": audit.judgement,
        "summary": {"table": table, "left_out": left_out, "figure": figure},
        "headline": audit.headline,
        "findings": audit.findings,
    }


def _comparison(
    tables: AuditTables,
    estimates: pd.DataFrame,
    figures: Mapping[Subject, Drawing],
    horizon: float | None,
) -> dict[str, Any]:
    own = estimates if horizon is None else estimates[estimates["horizon"] == horizon]
    at_horizon = {subject: each for subject, each in figures.items() if subject.horizon == horizon}
    return {
        "horizon": horizon,
        "table": tables.by_model(own, BY_MODEL),
        "curves": figures.get(Subject("models", horizon=horizon)),
        "decisions": [
            (key.attribute, each) for key, each in at_horizon.items() if key.kind == "decisions"
        ],
    }


def _section(
    tables: AuditTables,
    frames: Mapping[str, pd.DataFrame],
    figures: Mapping[Subject, Drawing],
    model: str,
    horizon: float | None,
) -> dict[str, Any]:
    audit, single = tables.audit, tables.audit.about.attributes
    own, gaps = (only(frames[name], model, horizon) for name in ("estimates", "gaps"))
    stem = file_stem(model, "" if horizon is None else f"{horizon:g}")

    def figure(kind: str, attribute: str = "") -> Drawing | None:
        return figures.get(Subject(kind, attribute, model, horizon))

    def text(frame: pd.DataFrame, unit: str = " points") -> pd.DataFrame:
        return with_text(only(frame, model, horizon), unit)

    def part(names: list[str], forest: str) -> dict[str, Any]:
        rows, own_gaps = (
            own[own["attribute"].isin([ALL, *names])],
            gaps[gaps["attribute"].isin(names)],
        )
        pairs = own_gaps[own_gaps["group"] != RANGE]
        curves = [(name, figure("curves", name), figure("rates", name)) for name in names or [ALL]]
        return {
            "stem": f"{stem}_crossed" if forest == "crossed_forest" else stem,
            "forest": figure(forest),
            "curves": [each for each in curves if each[1]],
            "sizes": tables.by_group(rows, SIZES),
            "measures": {
                topic: tables.by_group(rows, metrics) for topic, metrics in TOPICS.items()
            },
            "criteria": tables.criteria(own_gaps),
            "case_mix": tables.by_group(pairs, () if model in audit.about.scores else CASE_MIX),
            "gaps": {topic: tables.by_group(pairs, metrics) for topic, metrics in TOPICS.items()},
            "not_estimable": tables.not_estimable(rows),
        }

    crossed = [name for name in own["attribute"].unique() if name not in (ALL, *single)]
    threshold = own.loc[own["metric"] == "threshold", "estimate"].iloc[0]
    cut = (
        f"a score of {threshold:.10g}"
        if model in audit.about.scores
        else f"a risk of {100 * threshold:.3g}%"
    )
    return {
        "model": model,
        "horizon": horizon,
        "stem": stem,
        "threshold": None if math.isnan(threshold) else cut,
        "single": part(single, "forest"),
        "crossed": part(crossed, "crossed_forest") if crossed else None,
        "worst": tables.worst(gaps),
        "concordance": tables.by_group(text(audit.concordance), ["cross_concordance"]),
        "differences": tables.by_group(text(audit.model_differences), COMPARED, [ALL, *single]),
        "untreated": [tables.by_group(own, metrics, [ALL, *single]) for metrics in BESIDE_UNTREATED]
        if audit.about.treatment
        else [],
        "decomposition_figure": figure("decomposition"),
        "decomposition": {
            side: tables.by_group(
                text(audit.decomposition, ""), [f"{side}_{part}" for part in PARTS]
            )
            for side in ("outcome", "prediction")
        },
        "counterfactual": tables.by_group(text(audit.counterfactual, "%"), COUNTERFACTUAL),
        "site_figure": figure("sites"),
        "site_performance": tables.by_group(
            text(audit.site_performance, "%"), ["n", "events", *POOLED_MEASURES]
        ),
        "site_gaps": tables.by_group(text(audit.sites), BY_SITE),
    }
