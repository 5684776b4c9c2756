"""A classifier's gap in underdiagnosis against what else each mitigation changes."""

import pandas as pd
from matplotlib.ticker import PercentFormatter

from equisurv.core.names import method_label
from equisurv.reporting.classifier_tables import shown_attributes
from equisurv.reporting.style import COLOURS, PAGE_WIDTH, Figure, shortened, style
from equisurv.reporting.trade_off_figures import method_looks

_AGAINST = {
    "auc": "AUC ↑",
    "ece": "ECE ↓",
    "probe_auc": "Probe's AUC",
    "external_gap": "Gap, second data set ↓",
}
_PLAIN = {"color": "black", "marker": "*", "markersize": 9, "zorder": 6}
_BALANCED = {"color": COLOURS[0], "marker": "o", "markersize": 6, "zorder": 5}


@style()
def plot_classifiers(table: pd.DataFrame) -> Figure:
    """A row for each attribute, and a point for each method and weight."""
    keys, is_own = ["attribute", "method", "weight"], table["data"] == "own"
    external = table.loc[~is_own, [*keys, "gap"]].rename(columns={"gap": "external_gap"})
    points = table[is_own].merge(external, "left", on=keys)
    attributes = shown_attributes(points)
    columns = [name for name in _AGAINST if name in ("auc", "ece") or points[name].notna().any()]
    methods = [name for name in points["method"].unique() if name not in ("plain", "balanced")]
    looks = {"plain": _PLAIN, "balanced": _BALANCED} | method_looks(methods)
    figure = Figure((PAGE_WIDTH, 1 + 1.85 * max(len(attributes), 1)), layout="constrained")
    if not attributes:
        figure.text(0.5, 0.5, "No two groups are large enough to compare.", ha="center")
        return figure
    grid = figure.subplots(len(attributes), len(columns), sharey="row", squeeze=False)
    for row, attribute in zip(grid, attributes, strict=True):
        own = points[points["attribute"] == attribute]
        for axes, name in zip(row, columns, strict=True):
            for method, each in own.groupby("method", sort=False):
                look = looks[str(method)] | {
                    "linestyle": "none",
                    "label": method_label(str(method)),
                }
                axes.plot(each[name], each["gap"], **look)
            axes.set_xlabel(_AGAINST[name])
            axes.locator_params(axis="x", nbins=3)
            axes.grid()
            if name in ("ece", "external_gap"):
                axes.xaxis.set_major_formatter(PercentFormatter(1))
            if name == "external_gap":
                axes.axline((0, 0), slope=1, color="#999999", linewidth=0.6)
            if own[name].isna().all():
                axes.set_visible(False)
        row[0].set(ylabel=f"Gap by {shortened(attribute, 22)} ↓", ylim=(0, None))
        row[0].yaxis.set_major_formatter(PercentFormatter(1))
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, fontsize=7.5)
    return figure
