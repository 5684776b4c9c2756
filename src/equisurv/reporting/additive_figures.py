"""Figures of one additive model: its shape functions, its importances and one patient's terms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from equisurv.core.outcome import LABEL_HORIZON
from equisurv.models.spec import LOG_HAZARD, RISK_CHANGE
from equisurv.reporting.shape_panel import draw_shape, legend_handles, share_height
from equisurv.reporting.style import PAGE_WIDTH, Figure, shortened, style

MOST_BARS = 24
MOST_HORIZONS = 3


@style()
def plot_shapes(shapes: pd.DataFrame, covariates: Sequence[str], scale: str) -> Figure:
    if not covariates:
        figure = Figure((PAGE_WIDTH, 0.7))
        figure.text(0.5, 0.3, "An image has no shape function.", ha="center")
        return figure
    columns = min(len(covariates), 3)
    rows = -(-len(covariates) // columns)
    figure = Figure((max(PAGE_WIDTH * columns / 3, 3.6), 0.7 + 1.75 * rows), layout="constrained")
    horizons = _shown(shapes["horizon"].unique(), scale)
    grid = [figure.add_subplot(rows, columns, place + 1) for place in range(len(covariates))]
    for axes, name in zip(grid, covariates, strict=True):
        own = shapes[shapes["covariate"] == name]
        if own["level"].nunique() > 12:
            commonest = own.drop_duplicates("level").nlargest(12, "share")["level"]
            own = own[own["level"].isin(commonest)]
        draw_shape(axes, [(label, own[own["horizon"] == each]) for each, label in horizons.items()])
        axes.set_title(shortened(name))
    # One scale for all, so that a weak covariate looks weak.
    share_height(grid)
    figure.supylabel(f"Contribution to the {scale}", fontsize=8)
    handles = legend_handles(list(horizons.values()))
    figure.legend(handles=handles, loc="outside lower center", ncols=4 if columns == 3 else 2)
    return figure


def plot_importances(importances: pd.DataFrame, scale: str) -> Figure:
    meaning = (
        f"{scale} when it is shuffled" if scale == RISK_CHANGE else f"contribution to the {scale}"
    )
    return _bars(importances, f"Mean absolute {meaning}", scale)


def plot_contributions(terms: pd.DataFrame, scale: str) -> Figure:
    def text(value: object) -> str:
        if pd.isna(value):
            return "missing"
        return f"{value:g}" if isinstance(value, float) else str(value)

    labels = [f"{name} = {text(value)}" for name, value in terms.index]
    return _bars(
        terms.set_axis(labels), f"Contribution to the {scale}, against the average patient", scale
    )


@style()
def _bars(values: pd.DataFrame, meaning: str, scale: str) -> Figure:
    order = np.argsort(-values.abs().mean(axis=1).to_numpy(), kind="stable")[:MOST_BARS]
    horizons = _shown(values.columns.to_numpy(), scale)
    shown = values.iloc[order][list(horizons)]
    figure = Figure((PAGE_WIDTH * 0.8, 0.9 + 0.26 * len(shown)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / shown.shape[1]
    for place, (horizon, column) in enumerate(shown.items()):
        middles = np.arange(len(shown)) - 0.4 + (place + 0.5) * height
        axes.barh(middles, column, height, label=horizons[horizon])
    axes.set_yticks(range(len(shown)), [shortened(label) for label in shown.index])
    axes.set(xlabel=meaning, ylim=(len(shown) - 0.5, -0.5))
    axes.grid(axis="x")
    if any(horizons.values()):
        figure.legend(loc="outside upper right", ncols=MOST_HORIZONS)
    return figure


def _shown(horizons: np.ndarray, scale: str) -> dict[float, str]:
    """Some of them, with their labels."""
    if list(horizons) == [LABEL_HORIZON]:
        return {LABEL_HORIZON: ""}
    if scale == LOG_HAZARD:
        return {horizons[0]: "At any time"}
    places = np.linspace(0, len(horizons) - 1, MOST_HORIZONS).round().astype(int)
    return {each: f"At {each:g}" for each in horizons[np.unique(places)]}
