"""The paper's Figures 1 to 3."""

from itertools import cycle, islice
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.lines import Line2D

from equisurv.core.names import PROPOSED_MODELS
from equisurv.reporting.labels import cohort_label
from equisurv.reporting.shape_panel import draw_shape, legend_handles, share_height
from equisurv.reporting.style import COLOURS, MARKERS, PAGE_WIDTH, Figure, style

_SETTING_TITLES = {
    "uncensored": "No censoring",
    "induced_majority": "Censoring induced in the majority",
    "induced_minority": "Censoring induced in the minority",
}
_MEASURES = {
    "cindex": "C-index (higher is better)",
    "f_i": "Individual fairness (lower is fairer)",
    "f_ci": "Censoring-based individual\nfairness (lower is fairer)",
}
_NOT_IN_PAPER = ("support_baseline", "seer_public")
_TIGHT_LEGEND: dict[str, Any] = {"borderaxespad": 0, "handletextpad": 0.1, "columnspacing": 0.8}


@style()
def draw(number: str, data: pd.DataFrame) -> Figure:
    return {"1": _curves, "2": _shapes, "3": _groups}[number](data)


def _curves(curves: pd.DataFrame) -> Figure:
    cohorts = curves["cohort"].unique()
    figure = Figure((PAGE_WIDTH, 0.6 + 2 * len(cohorts)), layout="constrained")
    grid = figure.subplots(len(cohorts), 3, sharex="row", sharey=True, squeeze=False)
    colours = dict(zip(("majority", "minority"), COLOURS, strict=False))
    dashes = {False: (3, 1.5), True: ""}
    look = {"palette": colours, "dashes": dashes, "errorbar": None, "legend": False}
    for row, cohort in zip(grid, cohorts, strict=True):
        for axes, (setting, title) in zip(row, _SETTING_TITLES.items(), strict=True):
            rows = curves[(curves["cohort"] == cohort) & (curves["setting"] == setting)]
            sns.lineplot(rows, x="time", y="survival", hue="side", style="is_fair", ax=axes, **look)
            unit = rows["time_unit"].astype("str").fillna("time").iloc[0].capitalize()
            axes.set(xlabel=unit, ylim=(0, 1.02), xlim=(0, None))
            axes.set_title(title if cohort == cohorts[0] else "")
            axes.set_ylabel(f"{cohort_label(cohort)}\nMean predicted survival")
            axes.grid(axis="y")
    models = curves.drop_duplicates("is_fair").set_index("is_fair")["model"]
    majority = " or ".join(curves["majority"].unique())
    handles = [
        Line2D([], [], color=colours["majority"], linewidth=4, label=f"Majority ({majority})"),
        Line2D([], [], color=colours["minority"], linewidth=4, label="Minority (all others)"),
        Line2D([], [], color="black", dashes=(3, 1.5), label=f"Without fairness ({models[False]})"),
        Line2D([], [], color="black", label=f"With fairness ({models[True]})"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return figure


def _shapes(shapes: pd.DataFrame) -> Figure:
    panels = list(shapes.groupby("cohort", sort=False))
    horizons = max(rows["horizon"].nunique() for _, rows in panels)
    figure = Figure((PAGE_WIDTH, 1 + 1.45 * horizons), layout="constrained")
    counts = [rows["covariate"].nunique() for _, rows in panels]
    parts = figure.subfigures(1, len(panels), width_ratios=counts, wspace=0.04, squeeze=False)[0]
    for part, count, (cohort, rows) in zip(parts, counts, panels, strict=True):
        penalty = rows["panel_penalty"].iloc[0].replace("_", "-based ")
        title = f"{cohort_label(str(cohort))}, {penalty} fairness"
        part.suptitle(title, fontweight="bold", fontsize=9)
        part.supylabel("Contribution to the log odds of survival", fontsize=8)
        grid = part.subplots(rows["horizon"].nunique(), count, squeeze=False, sharex="col")
        covariates = rows.groupby("covariate", sort=False)
        for column, (covariate, by_covariate) in zip(grid.T, covariates, strict=True):
            for axes, (horizon, cell) in zip(column, by_covariate.groupby("horizon"), strict=True):
                series = [
                    (f"{'With' if is_fair else 'Without'} fairness ({own['model'].iloc[0]})", own)
                    for is_fair, own in cell.groupby("is_fair")
                ]
                draw_shape(axes, series)
                unit = cell["time_unit"].astype("str").fillna("").iloc[0]
                axes.set_title(f"At {horizon:,.0f} {unit}", fontsize=8)
            column[-1].set_xlabel(str(covariate).capitalize())
            share_height(column)
    handles = legend_handles([label for label, _ in series])
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def _groups(metrics: pd.DataFrame) -> Figure:
    rows = metrics[(metrics["setting"] == "original") & (metrics["group"] != "all")]
    cohorts = list(rows["cohort"].unique())
    cohorts = [name for name in cohorts if name not in _NOT_IN_PAPER] or cohorts
    models = list(rows["model"].unique())
    height = 0.4 + len(cohorts) * (0.75 + 0.19 * len(models))
    figure = Figure((PAGE_WIDTH, height), layout="constrained")
    parts = figure.subfigures(len(cohorts), 1, squeeze=False)[:, 0]
    for part, cohort in zip(parts, cohorts, strict=True):
        own = rows[rows["cohort"] == cohort]
        # The cohort's main attribute comes first.
        attribute = own["group"].iloc[0].partition("=")[0]
        own = own[own["group"].str.startswith(f"{attribute}=")]
        own = own.assign(group=own["group"].str.removeprefix(f"{attribute}="))
        groups = list(own["group"].unique())
        heading = f"{cohort_label(cohort)}, by {attribute}"
        part.suptitle(heading, x=0.01, ha="left", fontweight="bold", fontsize=9)
        grid = part.subplots(1, len(_MEASURES), sharey=True)
        for axes, (metric, title) in zip(grid, _MEASURES.items(), strict=True):
            sns.pointplot(
                own[own["metric"] == metric],
                x="value",
                y="model",
                hue="group",
                order=models,
                hue_order=groups,
                palette=list(islice(cycle(COLOURS), len(groups))),
                markers=list(islice(cycle(MARKERS), len(groups))),
                errorbar="sd",
                dodge=min(0.2 * (len(groups) - 1), 0.55),
                linestyle="none",
                markersize=3,
                markeredgewidth=0.3,
                err_kws={"linewidth": 0.8},
                legend=axes is grid[-1],
                ax=axes,
            )
            for place, model in enumerate(models):
                if model in PROPOSED_MODELS:
                    axes.axhspan(place - 0.5, place + 0.5, color="#F0F0F0", linewidth=0, zorder=0)
            axes.set(xlabel=title if cohort == cohorts[-1] else "", ylabel="")
            axes.set_ylim(len(models) - 0.5, -0.5)
            axes.set_xlim(left=None if metric == "cindex" else 0)
            axes.grid(axis="x", color="#DDDDDD")
        handles, labels = grid[-1].get_legend_handles_labels()
        grid[-1].get_legend().remove()
        part.legend(handles, labels, loc="upper right", ncols=len(groups), **_TIGHT_LEGEND)
    return figure
