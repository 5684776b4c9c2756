"""Calibration, ROC and decision curves: of one model's groups, or of all models."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from equisurv.core.groups import ALL
from equisurv.metrics.catalogue import describe
from equisurv.reporting.panels import GUIDE, Pens, band, finish, lines, panels, percent
from equisurv.reporting.style import Figure, shortened, style

ACROSS_THRESHOLDS = ("fnr", "fpr", "ppv", "npv", "predicted_prevalence")
RARELY_POSITIVE = 0.01
MOST_BANDS = 4
TREAT_ALL: dict[str, Any] = {"color": "#57606A", "linewidth": 0.6, "label": "Treat everybody"}


@dataclass(frozen=True)
class AuditCurves:
    """Rows of an audit's tables, at one horizon. `observed` names the observed risk."""

    estimates: pd.DataFrame
    rates: pd.DataFrame
    points: pd.DataFrame
    smooth: pd.DataFrame
    observed: str

    def having(self, column: str, *values: str) -> Self:
        names = ("estimates", "rates", "points", "smooth")
        frames = {name: getattr(self, name) for name in names}
        kept = {
            name: own[own[column].isin(values)] for name, own in frames.items() if column in own
        }
        return replace(self, **kept)

    @property
    def is_score(self) -> bool:
        return not (self.estimates["metric"] == "expected").any()


@style()
def plot_summary(curves: AuditCurves, pens: Pens) -> Figure:
    """The first pen is the whole sample's."""
    figure, lone = Figure((3.5, 3.1)), {ALL: pens[ALL]}
    figure.subplots_adjust(0.16, 0.14, 0.94, 0.92)
    axes = figure.add_subplot()
    if curves.is_score:
        _roc(axes, curves, pens)
    else:
        _calibration(axes, curves, pens, banded=lone, dotted=lone)
    handles, labels = axes.get_legend_handles_labels()
    axes.legend(handles, [shortened(label) for label in labels], fontsize=7, labelspacing=0.3)
    return figure


@style()
def plot_curves(curves: AuditCurves, pens: Pens, title: str | None) -> Figure:
    """One model, with a line for each group."""
    figure, grid = panels(1 if curves.is_score else 3, pens, title)
    _roc(grid[len(grid) // 2], curves, pens)
    if not curves.is_score:
        banded = pens if len(pens) <= MOST_BANDS else {}
        _calibration(grid[0], curves, pens, banded=banded, dotted=pens if len(pens) == 1 else {})
        _decision(grid[2], curves, pens, "Decision curve", banded=banded)
    return figure


@style()
def plot_models(curves: AuditCurves, pens: Pens) -> Figure:
    """The whole sample, with a line for each model, and bands for the first."""
    figure, grid = panels(3, pens | {"": TREAT_ALL})
    first = dict([next(iter(pens.items()))])
    _calibration(grid[0], curves, pens, "model", banded=first, dotted={})
    _roc(grid[1], curves, pens, "model")
    _decision(grid[2], curves, pens, "Decision curve", "model", banded=first)
    return figure


@style()
def plot_decisions(curves: AuditCurves, pens: Pens, groups: Pens) -> Figure:
    """A panel for each group, with a line for each model, and a band for the first."""
    figure, grid = panels(len(groups), pens | {"": TREAT_ALL})
    first = dict([next(iter(pens.items()))])
    for axes, (group, look) in zip(grid, groups.items(), strict=True):
        _decision(
            axes,
            curves.having("group", group),
            pens,
            shortened(look["label"]),
            "model",
            banded=first,
        )
    return figure


@style()
def plot_rates(curves: AuditCurves, pens: Pens, title: str | None) -> Figure:
    figure, grid = panels(len(ACROSS_THRESHOLDS), pens, title)
    for axes, metric in zip(grid, ACROSS_THRESHOLDS, strict=True):
        for own, look in lines(curves.rates, pens):
            axes.plot(own["threshold"], own[metric], **look)
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(percent)
        _mark_threshold(axes, curves)
        across = "Cut-off" if curves.is_score else "Threshold"
        finish(axes, "", across, describe(metric).title, in_percent=not curves.is_score)
    return figure


def _calibration(
    axes: Axes, curves: AuditCurves, pens: Pens, by: str = "group", *, banded: Pens, dotted: Pens
) -> None:
    """A line is shown in bins where it is `dotted`, and where it has no smooth curve."""
    unsmoothed = {name: look for name, look in pens.items() if name not in set(curves.smooth[by])}
    for own, look in lines(curves.smooth, pens, by):
        axes.plot(own["expected"], own["observed"], **look)
    for own, look in lines(curves.smooth, banded, by):
        band(axes, own["expected"], own["lower"], own["upper"], look)
    for own, look in lines(curves.points, dotted | unsmoothed, by):
        axes.vlines(own["expected"], own["lower"], own["upper"], look["color"], linewidth=0.5)
        label = look["label"] if own[by].iloc[0] in unsmoothed else None
        axes.plot(
            own["expected"], own["observed"], "o", markersize=2.5, color=look["color"], label=label
        )
    shown = [
        frame[name] for frame in (curves.points, curves.smooth) for name in ("expected", "observed")
    ]
    top = min(1.15 * np.nanmax([0.01, *(values.max() for values in shown)]), 1)
    _square(axes, top)
    finish(axes, "Calibration", "Predicted risk", curves.observed)


def _roc(axes: Axes, curves: AuditCurves, pens: Pens, by: str = "group") -> None:
    chosen = curves.estimates.pivot(index=by, columns="metric", values="estimate")
    for own, look in lines(curves.rates, pens, by):
        point = chosen.loc[own[by].iloc[0], ["fpr", "tpr"]]
        # The decision threshold need not be a knot of the curve. Both rates fall together.
        points = np.vstack([[0, 0], own[["fpr", "tpr"]], point, [1, 1]])
        axes.plot(*np.sort(points[~np.isnan(points).any(axis=1)], axis=0).T, **look)
        axes.plot(*point, marker="o", markersize=4, color=look["color"])
    _square(axes, 1)
    finish(axes, "ROC curve", "False alarms (FPR)", "Sensitivity (TPR)")


def _decision(
    axes: Axes, curves: AuditCurves, pens: Pens, title: str, by: str = "group", *, banded: Pens
) -> None:
    rates, cuts = curves.rates.dropna(subset="net_benefit"), np.linspace(0, 0.99, 400)
    for place, (own, look) in enumerate(lines(rates, pens, by)):
        axes.plot(own["threshold"], own["net_benefit"], **look)
        if by == "group" or not place:
            thin = TREAT_ALL | ({"color": look["color"]} if by == "group" else {})
            axes.plot(cuts, (own["net_benefit"].iloc[0] - cuts) / (1 - cuts), **thin)
    for own, look in lines(rates.dropna(subset="net_benefit_lower"), banded, by):
        ends = own["net_benefit_lower"], own["net_benefit_upper"]
        axes.vlines(own["threshold"], *ends, look["color"], linewidth=0.5)
    best = np.nanmax([rates["net_benefit"].max(), 0.001])
    axes.set_ylim(-0.15 * best, 1.1 * best)
    axes.axhline(0, **GUIDE)
    _mark_threshold(axes, curves)
    finish(axes, title, "Threshold", "Net benefit")


def _square(axes: Axes, end: float) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlim=(0, end), ylim=(0, end))
    axes.yaxis.set_major_formatter(percent)


def _mark_threshold(axes: Axes, curves: AuditCurves) -> None:
    """For risks, the axis ends where hardly anybody is positive any more."""
    estimates, rates = curves.estimates, curves.rates
    threshold = estimates.loc[estimates["metric"] == "threshold", "estimate"].max()
    axes.axvline(threshold, **GUIDE)
    if not curves.is_score:
        used = rates.loc[rates["predicted_prevalence"] >= RARELY_POSITIVE, "threshold"]
        axes.set_xlim(0, min(np.nanmax([used.max(), 1.1 * threshold, 0.001]), 1))
