"""Forest plots: a row for each group or site, and a panel for each measure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from equisurv.auditing.ledger import FLAGGED
from equisurv.auditing.site_performance import NEW_SITE, POOLED
from equisurv.core.groups import ALL
from equisurv.metrics.catalogue import BIAS, RATIO, SLOPE, describe, show
from equisurv.reporting.labels import group_label, group_labels
from equisurv.reporting.panels import GUIDE, LINE_HEIGHT, finish
from equisurv.reporting.style import COLOURS, PAGE_WIDTH, Figure, shortened, style

IDEALS = {BIAS: 0, RATIO: 1, SLOPE: 1}
OF_RISKS = (BIAS, SLOPE, "auc", "fnr", "fpr", "ppv")
OF_SCORES = ("auc", "concordance", "predicted_prevalence", "fnr", "fpr", "ppv")
MOST_ROWS = 60
_MOST_LETTERS = 30
_LETTER_SHARE = 0.0092  # of the figure's width
_MARGIN = 0.55  # inches, for a row of panels' titles and ticks


class ForestRow(NamedTuple):
    """One without a group is a heading."""

    attribute: str
    group: str
    label: str
    is_bold: bool = False


@style()
def plot_groups(estimates: pd.DataFrame, gaps: pd.DataFrame, attributes: Sequence[str]) -> Figure:
    sizes = estimates[(estimates["metric"] == "n") & estimates["attribute"].isin(attributes)]
    rows = [ForestRow(ALL, ALL, group_label(ALL, ALL), is_bold=True)]
    largest = sizes.nlargest(MOST_ROWS, "estimate").sort_index()
    for key, own in largest.groupby("attribute", sort=False):
        name = str(key)
        rows.append(ForestRow(name, "", f"By {name}", is_bold=True))
        labels = group_labels(name, own["group"], _MOST_LETTERS)
        rows += [ForestRow(name, *pair) for pair in zip(own["group"], labels, strict=True)]
    flagged = gaps[gaps["note"].str.startswith(FLAGGED)]
    metrics = OF_RISKS if (estimates["metric"] == BIAS).any() else OF_SCORES
    return _forest(
        estimates, rows, metrics, set(zip(flagged["metric"], flagged["attribute"], strict=True))
    )


@style()
def plot_sites(estimates: pd.DataFrame) -> Figure:
    site, sizes = estimates["attribute"].iloc[0], estimates[estimates["metric"] == "n"]
    largest = sizes.nlargest(MOST_ROWS, "estimate").sort_index()["group"]
    rows = [
        ForestRow(site, POOLED, "Pooled", is_bold=True),
        ForestRow(site, NEW_SITE, "A new site", is_bold=True),
    ]
    rows += [ForestRow(site, group, group_label(site, group)) for group in largest]
    has_risks = (estimates["metric"] == RATIO).any()
    return _forest(
        estimates, rows, (RATIO, SLOPE, "auc") if has_risks else ("auc", "concordance"), ()
    )


def _forest(
    estimates: pd.DataFrame,
    rows: Sequence[ForestRow],
    metrics: Sequence[str],
    differing: Collection[tuple[str, str]],
) -> Figure:
    height, tiers = LINE_HEIGHT * len(rows), -(-len(metrics) // 3)
    figure = Figure((PAGE_WIDTH, tiers * (height + _MARGIN)))
    margin = _MARGIN / 2 / figure.get_figheight()
    left = 0.04 + _LETTER_SHARE * max(len(shortened(row.label, _MOST_LETTERS)) for row in rows)
    figure.subplots_adjust(left, margin, 0.92, 1 - margin, wspace=0.6, hspace=_MARGIN / height)
    for place, metric in enumerate(metrics):
        axes = figure.add_subplot(tiers, 3, place + 1)
        own = estimates[estimates["metric"] == metric].set_index(["attribute", "group"])
        _panel(axes, own.reindex([row[:2] for row in rows]), metric, differing)
        for line, row in enumerate(rows if place % 3 == 0 else ()):
            weight, where = "bold" if row.is_bold else "normal", axes.get_yaxis_transform()
            label = shortened(row.label, _MOST_LETTERS)
            axes.text(-0.06, line, label, va="center", ha="right", weight=weight, transform=where)
    return figure


def _panel(
    axes: Axes, rows: pd.DataFrame, metric: str, differing: Collection[tuple[str, str]]
) -> None:
    is_flagged = rows["note"].astype("str").fillna("").str.startswith(FLAGGED).to_numpy()
    colours, places = np.where(is_flagged, COLOURS[1], COLOURS[0]), np.arange(len(rows))
    axes.hlines(places, rows["lower"], rows["upper"], colors=colours.tolist())
    axes.scatter(rows["estimate"], places, s=12, c=colours)
    axes.axvline(IDEALS.get(metric, rows["estimate"].iloc[0]), **GUIDE)
    where = axes.get_yaxis_transform()
    for place, ((name, group), value) in enumerate(zip(rows.index, rows["estimate"], strict=True)):
        if group:
            text = show(metric, value, scale=rows["upper"].max()) + (
                " ⚑" if is_flagged[place] else ""
            )
            axes.text(1.04, place, text, va="center", fontsize=7, transform=where)
        elif (metric, name) in differing:
            axes.text(
                0.03, place, "⚑ groups differ", va="center", color=COLOURS[1], transform=where
            )
    axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.tick_params(labelsize=7)
    measure = describe(metric)
    finish(axes, measure.title.replace(" risk", ""), "", "", in_percent=measure.in_percent)
