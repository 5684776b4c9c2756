"""The figures of a causal audit: overlap, and the parts of each gap."""

from typing import Any

import numpy as np
import pandas as pd

from equisurv.auditing.causal.mediation import PARTS
from equisurv.metrics.catalogue import describe
from equisurv.reporting.panels import GUIDE, finish, panels, percent
from equisurv.reporting.style import COLOURS, Figure, dot, shortened, style

MOST_GAPS = 6


@style()
def plot_overlap(counts: pd.DataFrame) -> Figure:
    """Bars of too few patients are left out."""
    sides = {
        name: {"color": COLOURS[place], "linewidth": 5, "label": name.capitalize()}
        for place, name in enumerate(("untreated", "treated"))
    }
    figure, (axes,) = panels(1, sides)
    width = (counts["chance_to"] - counts["chance_from"]) * 0.42
    for place, (name, look) in enumerate(sides.items()):
        axes.bar(
            counts["chance_from"] + (0.69 + place) * width,
            counts[name].fillna(0),
            width,
            color=look["color"],
        )
    axes.set_xlim(0, 1)
    finish(axes, "Overlap", "Chance of being treated", "Patients")
    return figure


@style()
def plot_decomposition(rows: pd.DataFrame, names: dict[tuple[str, str], str]) -> Figure:
    """A panel for each of the gaps that `names` name, with the outcome's parts and the model's."""
    labels = {"outcome": "In the outcome", "prediction": "In the prediction"}
    pens: dict[str, dict[str, Any]] = {
        name: dot(place) | {"label": label} for place, (name, label) in enumerate(labels.items())
    }
    shown = list(names.items())[:MOST_GAPS]
    figure, grid = panels(len(shown), pens)
    by_gap = rows.set_index(["attribute", "group", "metric"])
    for axes, (gap, title) in zip(grid, shown, strict=True):
        for shift, (name, look) in zip((-0.12, 0.12), pens.items(), strict=True):
            own, places = (
                by_gap.reindex([(*gap, f"{name}_{part}") for part in PARTS]),
                np.arange(len(PARTS)) + shift,
            )
            axes.vlines(places, own["lower"], own["upper"], look["color"], linewidth=0.8)
            axes.plot(places, own["estimate"], **look)
        axes.axhline(0, **GUIDE)
        finish(axes, shortened(title, 34), " ", "Gap in risk", in_percent=False)
        axes.set_xticks(
            range(len(PARTS)), [describe(part).title.split()[0] for part in PARTS], fontsize=7
        )
        axes.yaxis.set_major_formatter(percent)
    return figure
