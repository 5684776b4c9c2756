"""The report of a mitigation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from equisurv.core.groups import ALL
from equisurv.core.version import __version__
from equisurv.io.time_units import time_text, time_unit
from equisurv.metrics.catalogue import BIAS, describe, show
from equisurv.mitigation.methods import CALIBRATING, THRESHOLDS
from equisurv.mitigation.mitigation_result import label_of
from equisurv.reporting import tripod
from equisurv.reporting.audit_report import Drawing
from equisurv.reporting.labels import WHOLE_SAMPLE, metric_label
from equisurv.reporting.page import change_text, number, render, write_page
from equisurv.reporting.panels import GUIDE, finish
from equisurv.reporting.style import COLOURS, Figure, as_svg, shortened, style

if TYPE_CHECKING:
    from equisurv.mitigation.mitigation_result import MitigationResult

GROUPS_IN_SUMMARY = 8
_LINE_HEIGHT = 0.24  # inches


def write_mitigation_report(path: Path, files: Path, result: MitigationResult) -> None:
    groups = _named(result).assign(text=result.groups.apply(change_text, axis=1))
    by_group = groups.pivot_table("text", ["label", "rows"], "metric", "first", sort=False)
    overall = result.overall.set_index("metric").map(number, digits=4).rename(index=metric_label)
    write_page(
        path,
        "mitigation.html",
        files,
        is_net_risk=result.mitigation.schema.censor_other_causes,
        **_first_screen(result),
        overall=overall.rename(columns=str.capitalize).rename_axis("Measure").reset_index(),
        groups=by_group.rename(columns=metric_label).rename_axis(["Group", "Rows"]).reset_index(),
        rule=_rule_table(result),
        rescaling=_format_risk_bounds(result),
        version=__version__,
        checklist=tripod.checklist(
            [tripod.UPDATING, *([tripod.GROUPS] if result.mitigation.levels else [])]
        ),
    )


def notebook_view(result: MitigationResult) -> str:
    return render("mitigation_screen.html", None, **_first_screen(result))


def _named(result: MitigationResult) -> pd.DataFrame:
    labels = [
        WHOLE_SAMPLE if group == ALL else label_of(result.mitigation, group)
        for group in result.groups["group"]
    ]
    return result.groups.assign(label=labels)


def _first_screen(result: MitigationResult) -> dict[str, Any]:
    """For the whole sample, and the groups that change most."""
    method, rows = result.mitigation.method, _named(result)
    aimed_at = (
        [BIAS]
        if method in CALIBRATING
        else ["tpr", "fpr"]
        if method in THRESHOLDS
        else ["expected"]
    )
    price = rows[rows["metric"] == ("cost" if method in THRESHOLDS else "brier")]
    sizes = price["change"].abs().fillna(-1).mask(price["group"] == ALL, np.inf)
    price = price.loc[sizes.nlargest(GROUPS_IN_SUMMARY + 1).index].sort_index()
    shown = rows[rows["group"].isin(price["group"])]
    table = {"Group": list(price["label"]), "Rows": list(price["rows"].map("{:,}".format))}
    for metric in aimed_at:
        both = shown.loc[shown["metric"] == metric, ["before", "after"]].to_numpy()
        table[describe(metric).title] = [
            " → ".join(show(metric, each, scale=1) for each in pair) for pair in both
        ]
    title = "Change in cost of errors" if method in THRESHOLDS else "Change in Brier score"
    table[title] = [
        change_text(row, with_start=False).replace("\n", " ") for row in price.to_dict("records")
    ]
    return {
        "result": result,
        "summary": pd.DataFrame(table),
        "left_out": rows["group"].nunique() - len(price),
        "figure": Drawing("before_and_after", as_svg(plot_before_and_after(shown, aimed_at))),
        "times": [time_text(each, time_unit(result.mitigation.schema)) for each in result.horizons],
    }


@style()
def plot_before_and_after(rows: pd.DataFrame, metrics: list[str]) -> Figure:
    """A line for each group, from an open dot to a filled one."""
    named = rows.drop_duplicates("group")
    bare = named["group"].replace(ALL, WHOLE_SAMPLE)
    labels = [
        shortened(each, 24)
        for each in (bare if named["label"].str.len().max() > 24 else named["label"])
    ]
    places, panel = np.arange(len(labels)), _LINE_HEIGHT * max(len(labels), 3) / len(metrics) ** 0.5
    height = 0.2 + len(metrics) * (panel + 0.55)
    figure = Figure((3.6, height))
    left = 0.06 + 0.0175 * max(map(len, labels))
    figure.subplots_adjust(left, 0.3 / height, 0.94, 1 - 0.45 / height, hspace=0.55 / panel)
    for axes, metric in zip(
        figure.subplots(len(metrics), squeeze=False)[:, 0], metrics, strict=True
    ):
        own = rows[rows["metric"] == metric]
        axes.hlines(places, own["before"], own["after"], COLOURS[-1], linewidth=0.8, zorder=1)
        before = axes.scatter(own["before"], places, 22, "white", edgecolors=COLOURS[1])
        after = axes.scatter(own["after"], places, 14, COLOURS[0])
        if metric == BIAS:
            axes.axvline(0, **GUIDE)
        axes.set_yticks(places, labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        finish(axes, describe(metric).title, "", "")
    figure.legend([before, after], ["Before", "After"], loc="upper right", ncols=2, borderaxespad=0)
    return figure


def _format_risk_bounds(result: MitigationResult) -> list[str]:
    """Return the range of each horizon at which risks are rescaled, such as '0.02 to 1'."""
    unit = time_unit(result.mitigation.schema)
    suffixes = [f" at {time_text(horizon, unit)}" for horizon in result.horizons] or [""]
    bounds = getattr(result.mitigation.map, "risk_bounds", [])
    return [
        f"{lower:g} to {upper:g}{suffix}"
        for (lower, upper), suffix in zip(bounds, suffixes, strict=False)
        if (lower, upper) != (0, 1)
    ]


def _rule_table(result: MitigationResult) -> pd.DataFrame:
    """What was learnt, where a reader can follow it."""
    learnt, horizons = result.mitigation, result.horizons or [np.nan]
    rows: list[dict[str, Any]] = []
    if learnt.method == "recalibration":
        for group, lines in zip(learnt.groups, learnt.map.lines, strict=True):
            name = label_of(learnt, group) if learnt.levels else WHOLE_SAMPLE
            rows += [
                {
                    "Horizon": horizon,
                    "Group": name,
                    "Intercept": number(line[0], 4),
                    "Slope": number(line[1], 4),
                }
                for horizon, line in zip(horizons, lines, strict=True)
            ]
    elif learnt.method == "multicalibration":
        for horizon, corrections in zip(horizons, learnt.map.corrections, strict=True):
            rows += [
                {
                    "Horizon": horizon,
                    "Where": each["name"],
                    "Odds times": number(np.exp(each["step"]), 2),
                }
                for each in corrections
            ]
    ends = {0.0: "Always positive", np.inf: "Never positive"}
    for horizon, group, cut, chance, ratio in result.thresholds.itertuples(index=False):
        rows.append(
            {
                "Horizon": horizon,
                "Group": label_of(learnt, group),
                "Positive from a risk of": ends.get(cut, f"{100 * cut:.6g}%"),
                "Share of patients": f"{chance:.1%}",
                "Implied cost ratio": "" if ratio in ends else number(ratio, 2),
            }
        )
    table, unit = pd.DataFrame(rows), time_unit(learnt.schema)
    if len(horizons) == 1 or table.empty:
        return table.drop(columns="Horizon", errors="ignore")
    table = table.sort_values("Horizon", kind="stable")
    return table.assign(Horizon=[time_text(horizon, unit) for horizon in table["Horizon"]])
