"""Curves of survival and of censoring by group, with bands and numbers at risk."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from equisurv.core.designs import COMPETING_RISKS, NET_RISK
from equisurv.core.groups import ALL
from equisurv.io.time_units import time_axis
from equisurv.reporting.labels import group_labels
from equisurv.reporting.panels import GUIDE, LINE_HEIGHT, band, percent
from equisurv.reporting.style import COLOURS, PAGE_WIDTH, Figure, pen, shortened, style


@style()
def plot_follow_up(
    curves: pd.DataFrame, horizons: Sequence[float], time_unit: str, designs: Collection[str]
) -> Figure:
    """`curves` are one attribute's rows of `interpolate_follow_up`. `designs` may hold NET_RISK."""
    by_group = dict(list(curves.groupby("group", sort=False)))
    largest = sorted(by_group, key=lambda name: -by_group[name]["min_at_risk"].max())
    by_group = {name: own for name, own in by_group.items() if name in largest[: len(COLOURS)]}
    grid = np.unique([*curves["time"], *([] if len(curves) else [0])])
    start, end = grid[0], max([grid[-1], *horizons])
    unit, across = time_axis(grid[-1] - start, time_unit)

    table_height = LINE_HEIGHT * max(len(by_group), 1)
    figure = Figure((PAGE_WIDTH, height := 2.85 + table_height))
    ended, followed = (
        figure.add_axes((left, (table_height + 0.75) / height, 0.33, 1.85 / height))
        for left in (0.22, 0.65)
    )
    table = figure.add_axes((0.22, 0.08 / height, 0.33, table_height / height), sharex=ended)
    is_incidence, attribute = COMPETING_RISKS in designs, "".join(curves["attribute"][:1])
    labels = [
        shortened(label, 22) for label in group_labels(attribute, list(map(str, by_group)), 22)
    ]
    for place, own in enumerate(by_group.values()):
        times, risks = own["time"] / unit, own[["risk", "lower", "upper"]]
        shown, look = risks if is_incidence else 1 - risks, pen(place)
        ended.plot(times, shown["risk"], **look)
        band(ended, times, shown["lower"], shown["upper"], look)
        followed.plot(times, own["uncensored"], **look)
        counts = own.loc[own["min_at_risk"] > 0, ["time", "at_risk", "min_at_risk"]]
        for time, count, min_count in counts.to_numpy():
            text = f"{min_count:,.0f}+" if np.isnan(count) else f"{count:,.0f}"
            table.text(time / unit, place, text, ha="center", va="center", fontsize=7)
    title = "Cumulative incidence" if is_incidence else "Free of the event"
    for axes, name in (
        (ended, "One minus net risk" if NET_RISK in designs else title),
        (followed, "Not yet censored"),
    ):
        axes.set(title=name, xlabel=across, ylabel="Share of patients", ylim=(0, 1.02))
        axes.set_xticks(np.unique(curves.dropna(subset="min_at_risk")["time"]) / unit)
        axes.set_xlim(start / unit, (end + 0.03 * (end - start) or 1) / unit)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter(percent)
        axes.vlines(np.divide(horizons, unit), 0, 1, **GUIDE)
    if is_incidence:
        ended.set_ylim(0, min(1.1 * np.nanmax([curves["upper"].max(), 0.01]), 1))
    table.set(yticks=range(len(labels)), yticklabels=labels, frame_on=False)
    table.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    table.set_title("Number at risk", loc="left", fontsize=8, pad=3)
    table.tick_params(length=0, labelbottom=False, pad=16)
    heading = "" if attribute == ALL else f"By {shortened(attribute, 20)}"
    heading += f": the {len(labels)} largest" if len(largest) > len(labels) else ""
    corner = 0.65, (table_height + 0.27) / height
    figure.legend(
        followed.lines,
        labels,
        loc="upper left",
        bbox_to_anchor=corner,
        title=heading,
        fontsize=7,
        alignment="left",
        borderaxespad=0,
    )
    return figure
