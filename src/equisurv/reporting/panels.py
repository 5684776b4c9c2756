"""What the audit's figures share. Layouts are fixed, as a report can hold a hundred panels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from equisurv.reporting.style import PAGE_WIDTH, Figure, shortened

GUIDE: dict[str, Any] = {"color": "#8B949E", "linestyle": ":", "linewidth": 0.8}
LINE_HEIGHT = 0.16  # inches, as are the next three
_PANEL_HEIGHT, _PANEL_MARGIN, _LETTER_WIDTH = 1.65, 0.7, 0.07

# The look of each line, with its `label`, by the name that it has in a table.
Pens = dict[str, dict[str, Any]]


def panels(count: int, pens: Pens, title: str | None = None) -> tuple[Figure, list[Axes]]:
    """Up to three in a row, below a legend."""
    columns, rows = min(count, 3), -(-count // 3)
    width = PAGE_WIDTH * max(columns / 3, 0.55)
    labels = [shortened(look["label"], 40) for look in pens.values()]
    abreast = max(int(width / (0.6 + _LETTER_WIDTH * max(map(len, labels), default=0))), 1)
    legend = LINE_HEIGHT * (0.5 + bool(title) + -(-len(labels) // abreast))
    height = legend + rows * (_PANEL_HEIGHT + _PANEL_MARGIN)
    figure, top = Figure((width, height)), 1 - (legend + 0.25) / height
    figure.subplots_adjust(0.6 / width, 0.45 / height, 1 - 0.2 / width, top)
    figure.subplots_adjust(wspace=0.42, hspace=_PANEL_MARGIN / _PANEL_HEIGHT)
    handles = [Line2D([], [], **look) for look in pens.values()]
    figure.legend(handles, labels, loc="upper center", ncols=abreast, title=title, borderaxespad=0)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def finish(axes: Axes, title: str, across: str, up: str, *, in_percent: bool = True) -> None:
    """Fixed places for the labels spare matplotlib from measuring every tick."""
    axes.set_title(title, y=1)
    axes.set(xlabel=across, ylabel=up)
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.yaxis.set_label_coords(-0.42 / width, 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4 if across else 3, steps=[1, 2, 2.5, 5, 10]))
    if across:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if in_percent:
        axes.xaxis.set_major_formatter(percent)


def percent(value: float, _: float) -> str:
    return f"{round(100 * value, 6):zg}%"


def lines(
    frame: pd.DataFrame, pens: Pens, by: str = "group"
) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """The rows of each line that has a pen, with that pen."""
    found = frame[frame[by].isin(pens)].groupby(by, sort=False)
    return ((own, pens[str(name)]) for name, own in found)


def band(axes: Axes, across: Any, lower: Any, upper: Any, look: Mapping[str, Any]) -> None:
    axes.fill_between(across, lower, upper, color=look["color"], alpha=0.15, linewidth=0)
