"""A study's models, by accuracy and fairness."""

import pandas as pd

from equisurv.reporting.labels import metric_label
from equisurv.reporting.style import (
    PAGE_WIDTH,
    Figure,
    dot,
    style,
)


@style()
def plot_accuracy_and_fairness(metrics: pd.DataFrame) -> Figure:
    """Each model's mean over splits, with bars of one standard deviation."""
    rows = metrics[(metrics["setting"] == "original") & (metrics["group"] == "all")]
    values = rows.groupby(["model", "metric"], sort=False)["value"]
    means, spreads = values.mean(), values.std().fillna(0)
    measures = ["f_i", *(name for name in rows["metric"].unique() if name.startswith("f_g_"))][:4]
    figure = Figure((max(PAGE_WIDTH * min(len(measures), 3) / 3, 4.8), 2.7), layout="constrained")
    grid = figure.subplots(1, len(measures), sharey=True)
    for axes, measure in zip(grid, measures, strict=True):
        for place, model in enumerate(rows["model"].unique()):
            x, y = (model, measure), (model, "brier")
            look = dot(place) | {"elinewidth": 0.7, "label": model}
            axes.errorbar(means[x], means[y], spreads[y], spreads[x], **look)
        axes.set(xlabel=metric_label(measure), xlim=(0, None))
        axes.locator_params(axis="x", nbins=4)
        axes.grid()
    grid[0].set_ylabel(metric_label("brier"))
    figure.legend(
        *grid[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3 if len(grid) < 3 else 5,
    )
    return figure
