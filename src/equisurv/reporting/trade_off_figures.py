"""The trade-off study's figures."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import pandas as pd

from equisurv.core.names import BASES, PROPOSED_MODELS, method_label
from equisurv.datasets.published import published
from equisurv.metrics.catalogue import RISK_ODDS
from equisurv.reporting.labels import cohort_label, metric_label
from equisurv.reporting.style import COLOURS, MARKERS, PAGE_WIDTH, Figure, style
from equisurv.reporting.trade_off_tables import budget_label

_STAR = {"color": "black", "markersize": 8, "markeredgewidth": 0.6, "zorder": 6}
_FAIRNESS = ("f_i", "f_ci", "f_cg", "f_g", RISK_ODDS)
_MAIN = {
    "rank_map": {"color": COLOURS[0], "linewidth": 2, "zorder": 5},
    "additive_rank_map": {"color": COLOURS[5], "linewidth": 1.3, "zorder": 4},
    "shrinkage": {"color": "black", "linestyle": "--", "linewidth": 1.1, "zorder": 4},
}
_STARTS = {"additive_rank_map": "additive"} | dict.fromkeys(
    ("rank_map", "shrinkage", "group_shift", "recalibration", "multicalibration"), "ensemble"
)


def method_looks(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    colours, looks = [COLOURS[place] for place in (1, 2, 3, 4, 7)], {}
    for place, name in enumerate(methods):
        marks = {"marker": MARKERS[(place + place // 10) % 10], "markersize": 3}
        looks[name] = {"color": colours[place % 5], "linewidth": 0.6, **marks}
    return looks


@style()
def plot_frontier(frontier: pd.DataFrame, cohort: str) -> Figure:
    """Means over splits. Each method's line starts at its unmitigated model."""
    own = frontier[frontier["cohort"] == cohort]
    rows = [name for name in _FAIRNESS if name in own]
    columns = ["brier", "cindex" if "cindex" in own else "auc", "ece"]
    means = own.groupby(["method", "weight"], sort=False)[[*rows, *columns]].mean()
    methods = [name for name in own["method"].unique() if name.islower() and name not in BASES]
    others = method_looks(name for name in methods if name not in _MAIN)
    printed = published().query("table <= 2 and cohort == @cohort")
    printed = printed[printed["model"].isin(PROPOSED_MODELS[:2])]
    printed = printed.pivot(index="model", columns="metric", values="published")
    ours = means[means.index.isin(PROPOSED_MODELS[:2], level="method")]
    figure = Figure((PAGE_WIDTH, 1.2 + 1.6 * len(rows)), layout="constrained")
    figure.suptitle(cohort_label(cohort), fontweight="bold")
    grid = figure.subplots(len(rows), len(columns))
    for axes, (fairness, accuracy) in zip(grid.flat, product(rows, columns), strict=True):
        for name, look in (_MAIN | others).items():
            if name in methods:
                start, label = means.loc[_STARTS.get(name, "plain")], method_label(name)
                line = pd.concat([start, means.loc[name].sort_index()])[[fairness, accuracy]]
                axes.plot(*line.to_numpy().T, label=label, markevery=slice(1, None), **look)
        for points, source, face in ((ours, "ours", "white"), (printed, "published", "black")):
            if len(points) and {fairness, accuracy} <= set(points):
                star = _STAR | {"markerfacecolor": face, "label": f"FIDP and FIPNAM, {source}"}
                axes.plot(points[fairness], points[accuracy], "*", **star)
        axes.set(xlabel=metric_label(fairness), ylabel=metric_label(accuracy))
        axes.locator_params(nbins=4)
        axes.grid()
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, fontsize=7.5)
    return figure


@style()
def plot_ranks(ranks: pd.DataFrame) -> Figure:
    """A critical-difference diagram for each budget, against plain training."""
    budgets = list(ranks.groupby("budget", sort=False))
    methods = ranks["method"].nunique()
    figure = Figure((PAGE_WIDTH * 0.8, len(budgets) * (0.8 + 0.15 * methods)), layout="constrained")
    grid = figure.subplots(len(budgets), squeeze=False)[:, 0]
    for axes, (text, rows) in zip(grid, budgets, strict=True):
        plain = rows.loc[rows["method"] == "plain", "mean_rank"].iloc[0]
        critical = rows["critical_difference"].iloc[0]
        axes.axvspan(plain - critical, plain + critical, color="#E8E8E8", linewidth=0)
        axes.axvline(plain, color="black", linewidth=0.7)
        labels = rows["method"].map(method_label)
        axes.hlines(labels, rows["mean_rank"], plain, color="#999999", linewidth=0.6)
        faces = rows["differs_from_plain"].map({True: COLOURS[0], False: "white"})
        axes.scatter(rows["mean_rank"], labels, 18, faces, edgecolors=COLOURS[0], zorder=3)
        axes.set(title=budget_label(str(text)), ylim=(len(rows) - 0.5, -0.5))
        axes.set(xlim=(0.5, methods + 0.5), xticks=range(1, methods + 1))
        axes.set_xlabel(f"Mean rank, 1 being best. Critical difference: {critical:.1f}")
    return figure
