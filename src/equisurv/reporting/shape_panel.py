"""Drawing shape functions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from equisurv.reporting.style import dot, pen, shortened

_DENSITY_HEIGHT, _DENSITY_COLOUR = 0.22, "#D9D9D9"


def draw_shape(axes: Axes, series: Sequence[tuple[str, pd.DataFrame]]) -> None:
    """One covariate's labelled shapes, over grey bars that show where the data lie."""
    is_number = series[0][1]["value"].notna()
    if is_number.any() and not is_number.all():
        _draw_with_missing(axes, series)
        return
    first = series[0][1]
    is_categorical = first["level"].notna().any()
    places = np.arange(len(first), dtype=float) if is_categorical else first["value"].to_numpy()
    is_continuous = not is_categorical and len(places) > 2
    step = np.diff(places).min() if len(places) > 1 else 1.0
    heights = _DENSITY_HEIGHT * first["share"] / first["share"].max()
    width = step * (1 if is_continuous else 0.6)
    over = axes.get_xaxis_transform()
    axes.bar(places, heights, width, color=_DENSITY_COLOUR, linewidth=0, transform=over)
    axes.axhline(0, color="#999999", linewidth=0.5)
    for index, (_, shape) in enumerate(series):
        if is_continuous:
            band = {"color": pen(index)["color"], "alpha": 0.2, "linewidth": 0}
            axes.fill_between(places, shape["lower"], shape["upper"], **band)
            axes.plot(places, shape["contribution"], **pen(index))
        else:
            dodged = places + step * 0.5 * ((index + 0.5) / len(series) - 0.5)
            _draw_points(axes, dodged, shape, index)
    if not is_continuous:
        labels = [f"{value:g}" for value in places]
        if is_categorical:
            labels = [shortened(level, 16) for level in first["level"]]
        is_crowded = sum(len(label) + 2 for label in labels) > 28
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(places, labels, **slant)  # type: ignore[arg-type]
    _fit_height(axes, series)


def _draw_with_missing(axes: Axes, series: Sequence[tuple[str, pd.DataFrame]]) -> None:
    """A number's curves, and beside them a point for the rows in which it is missing."""
    draw_shape(axes, [(label, shape.dropna(subset="value")) for label, shape in series])
    low, high = series[0][1]["value"].agg(["min", "max"])
    span = (high - low) or 1.0
    ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
    for index, (_, shape) in enumerate(series):
        place = high + span * (0.3 + 0.04 * (index - len(series) / 2))
        _draw_points(axes, np.array([place]), shape[shape["value"].isna()], index)
    ticks = ticks[:: -(-len(ticks) // 4) or 1]
    axes.set_xticks([*ticks, high + 0.3 * span], [*(f"{tick:g}" for tick in ticks), "missing"])
    axes.set_xlim(low - 0.08 * span, high + 0.45 * span)
    _fit_height(axes, series)


def _draw_points(axes: Axes, places: np.ndarray, shape: pd.DataFrame, index: int) -> None:
    axes.vlines(places, shape["lower"], shape["upper"], color=dot(index)["color"], linewidth=1)
    axes.plot(places, shape["contribution"], **dot(index))


def share_height(panels: Sequence[Axes]) -> None:
    limits = [axes.get_ylim() for axes in panels]
    for axes in panels:
        axes.set_ylim(np.min(limits), np.max(limits))


def _fit_height(axes: Axes, series: Sequence[tuple[str, pd.DataFrame]]) -> None:
    values = np.vstack([shape[["lower", "contribution", "upper"]] for _, shape in series])
    low, high = np.nanmin(values), np.nanmax(values)
    span = max(high - low, 0.05)
    axes.set_ylim(low - 0.35 * span, high + 0.08 * span)


def legend_handles(labels: Sequence[str]) -> list[Artist]:
    lines = [Line2D([], [], label=text, **dot(at) | pen(at)) for at, text in enumerate(labels)]
    return [*lines, Patch(color=_DENSITY_COLOUR, label="Density of training rows")]
