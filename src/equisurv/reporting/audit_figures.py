"""Which figures an audit has."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from equisurv.auditing.ledger import FLAGGED
from equisurv.auditing.short_answer import only
from equisurv.core.designs import NET_RISK
from equisurv.core.groups import ALL
from equisurv.metrics.catalogue import BIAS
from equisurv.reporting import causal_figures, curve_figures, forest_figure
from equisurv.reporting.curve_figures import AuditCurves
from equisurv.reporting.curve_interpolation import interpolate_follow_up, interpolate_thresholds
from equisurv.reporting.follow_up_figure import plot_follow_up
from equisurv.reporting.labels import group_label
from equisurv.reporting.page import file_stem
from equisurv.reporting.panels import Pens
from equisurv.reporting.style import COLOURS, Figure, pen

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

GROUPS_IN_SUMMARY = 3
MOST_PANELS = 6


class Subject(NamedTuple):
    """What a figure shows."""

    kind: str
    attribute: str = ""
    model: str = ""
    horizon: float | None = None

    @property
    def file_stem(self) -> str:
        horizon = "" if self.horizon is None else f"{self.horizon:g}"
        return file_stem(self.kind, self.attribute, self.model, horizon)


Drawings = dict[Subject, Callable[[], Figure]]


def drawings(audit: Audit) -> Drawings:
    """Every figure that the audit has, each drawn when it is called."""
    about, found = audit.about, Drawings()
    horizons: Sequence[float | None] = about.horizons or [None]
    observed = "Observed net risk" if about.is_net_risk else "Observed risk"
    for horizon in horizons:
        frames = audit.estimates, audit.thresholds, audit.calibration, audit.smooth_calibration
        at = [own if horizon is None else own[own["horizon"] == horizon] for own in frames]
        curves = AuditCurves(at[0], interpolate_thresholds(at[1]), at[2], at[3], observed)
        found |= _of_all_models(audit, curves, horizon)
        for model in about.models:
            found |= _of_one_model(audit, curves.having("model", model), model, horizon)
    if len(audit.overlap):
        found[Subject("overlap")] = partial(causal_figures.plot_overlap, audit.overlap)
    designs = [*about.designs, *([NET_RISK] if about.is_net_risk else [])]
    follow_up = interpolate_follow_up(audit.follow_up)
    for name in about.attributes or [ALL]:
        if len(rows := follow_up[follow_up["attribute"] == name]):
            draw = partial(plot_follow_up, rows, about.horizons, about.time or "", designs)
            found[Subject("follow_up", name)] = draw
    return found


def _of_all_models(audit: Audit, curves: AuditCurves, horizon: float | None) -> Drawings:
    about = audit.about
    models = sorted(
        (name for name in about.models if name not in about.scores), key=about.featured.__ne__
    )
    curves = curves.having("model", *models)
    if len(models) < 2 or curves.rates.empty:
        return {}
    pens = {name: pen(place) | {"label": name} for place, name in enumerate(models)}
    whole = curves.having("attribute", ALL)
    found: Drawings = {
        Subject("models", horizon=horizon): partial(curve_figures.plot_models, whole, pens)
    }
    for name in about.attributes:
        own = curves.having("attribute", name)
        if groups := _pens(own.having("model", models[0]), MOST_PANELS)[0]:
            draw = partial(curve_figures.plot_decisions, own, pens, groups)
            found[Subject("decisions", name, horizon=horizon)] = draw
    return found


def _of_one_model(audit: Audit, curves: AuditCurves, model: str, horizon: float | None) -> Drawings:
    about, estimates, found = audit.about, curves.estimates, Drawings()
    if (model, horizon) == (about.featured, about.featured_horizon) and len(curves.rates):
        found[Subject("summary")] = _summary(audit, curves)
    gaps = only(audit.gaps, model, horizon)
    crossed = [
        name for name in estimates["attribute"].unique() if name not in (ALL, *about.attributes)
    ]
    for kind, names in (("forest", about.attributes), ("crossed_forest", crossed)):
        if names:
            found[Subject(kind, "", model, horizon)] = partial(
                forest_figure.plot_groups, estimates, gaps, names
            )
    parts = only(audit.decomposition, model, horizon).dropna(subset="estimate")
    if pairs := list(dict.fromkeys(zip(parts["attribute"], parts["group"], strict=True))):
        titles = {pair: f"{pair[0]}: {pair[1].replace(' - ', ' minus ')}" for pair in pairs}
        found[Subject("decomposition", "", model, horizon)] = partial(
            causal_figures.plot_decomposition, parts, titles
        )
    if len(sites := only(audit.site_performance, model, horizon)):
        found[Subject("sites", "", model, horizon)] = partial(forest_figure.plot_sites, sites)
    for name in curves.rates["attribute"].unique():
        if name != ALL or not about.attributes:
            own = curves.having("attribute", name)
            for kind, plot in (
                ("curves", curve_figures.plot_curves),
                ("rates", curve_figures.plot_rates),
            ):
                found[Subject(kind, name, model, horizon)] = partial(plot, own, *_pens(own))
    return found


def _pens(curves: AuditCurves, most: int = len(COLOURS)) -> tuple[Pens, str | None]:
    """For groups with curves, the flagged and large first; and a title if some are left out."""
    rows = curves.estimates
    sizes = rows[(rows["metric"] == "n") & rows["group"].isin(curves.rates["group"])]
    flagged = rows.loc[rows["note"].str.startswith(FLAGGED), "group"]
    ranked = sizes.assign(is_flagged=sizes["group"].isin(flagged) * 1)
    shown = ranked.nlargest(most, ["is_flagged", "estimate"]).sort_index()
    return _pens_of(shown), f"{most} of the {len(sizes)} groups" if len(sizes) > most else None


def _pens_of(rows: pd.DataFrame) -> Pens:
    return {
        group: pen(place) | {"label": group_label(attribute, group)}
        for place, (attribute, group) in enumerate(rows[["attribute", "group"]].to_numpy())
    }


def _summary(audit: Audit, curves: AuditCurves) -> Callable[[], Figure]:
    """The whole sample, and the groups that stray most by the attribute of the first finding."""
    about = audit.about
    flagged = [each.attribute for each in audit.flags if each.model == about.featured]
    names = [name for name in [*flagged, *about.attributes] if name in about.attributes][:1]
    rows = curves.having("attribute", *names).estimates
    rows = rows[(rows["metric"] == ("auc" if curves.is_score else BIAS)) & (rows["group"] != ALL)]
    clearness = (
        -rows["estimate"]
        if curves.is_score
        else rows["estimate"].abs() / (rows["upper"] - rows["lower"])
    )
    pens = _pens_of(rows.loc[clearness.dropna().nlargest(GROUPS_IN_SUMMARY).index].sort_index())
    whole = {"color": "#000000", "linewidth": 1.6, "label": group_label(ALL, ALL)}
    pens = {ALL: whole} | {name: look | {"linewidth": 1} for name, look in pens.items()}
    shown = curves.having("attribute", ALL, *names)
    is_unique = (shown.estimates["attribute"] == ALL) | (shown.estimates["group"] != ALL)
    return partial(
        curve_figures.plot_summary,
        shown if is_unique.all() else curves.having("attribute", ALL),
        pens,
    )
