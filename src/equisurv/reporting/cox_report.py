"""A linear Cox or logistic model's tables and forest plot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator

from equisurv.models import cox_table
from equisurv.models.cox_uncertainty import ALL_COVARIATES
from equisurv.models.fitted_model import FittedModel
from equisurv.reporting.style import PAGE_WIDTH, Figure, dot, shortened, style
from equisurv.reporting.text_table import Table

MOST_TERMS = 50
_WIDEST_RATIO = 50.0
_CAUSE_LABELS = ("Event", "Competing event")
_NOTHING = "There are too many coefficients, or too few events, to show their ratios."


def shown_causes(model: FittedModel) -> list[int]:
    """The ratios of a cause that few patients had would describe those patients."""
    may_be_shown = model.about.get("may_be_shown", [False])
    return [cause for cause, may in enumerate(may_be_shown) if may and may_be_shown[0]]


def cox_tables(model: FittedModel) -> dict[str, Table]:
    """The hazard ratios and the baseline risk."""
    if not shown_causes(model):
        note = pd.DataFrame({"note": [_NOTHING]})
        return dict.fromkeys(("hazard_ratios", "baseline_risk"), Table("", note, note, 1))
    return {"hazard_ratios": _hazard_ratios(model), "baseline_risk": _baseline_risk(model)}


@style()
def plot_hazard_ratios(model: FittedModel, causes: Sequence[int]) -> Figure:
    """Of many terms, those with the smallest p-values."""
    if not causes:
        figure = Figure((PAGE_WIDTH, 0.7))
        figure.text(0.5, 0.3, _NOTHING, ha="center")
        return figure
    tables = [cox_table.hazard_ratios(model, cause) for cause in causes]
    is_shown = tables[0]["p_value"].rank(method="first", na_option="bottom") <= MOST_TERMS
    terms = cox_table.describe_terms(model)[is_shown]
    steps = terms["step"].fillna(1)
    figure = Figure(
        (PAGE_WIDTH, 1.0 + (0.1 + 0.11 * len(causes)) * len(terms)), layout="constrained"
    )
    axes, places = figure.subplots(), np.arange(len(terms))
    axes.axvline(1, color="#999999", linewidth=0.7)
    texts, text_places = [], []
    for index, (cause, table) in enumerate(zip(causes, tables, strict=True)):
        ratios = table.loc[is_shown, ["hazard_ratio", "lower", "upper"]].pow(steps, axis=0)
        dodged = places + 0.45 * (index - (len(causes) - 1) / 2)
        drawn = ratios.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)
        axes.hlines(dodged, drawn["lower"], drawn["upper"], color=dot(index)["color"], linewidth=1)
        axes.plot(drawn["hazard_ratio"], dodged, label=_CAUSE_LABELS[cause], **dot(index))
        texts += [_with_bounds(*row) for row in ratios.to_numpy()]
        text_places += list(dodged)
    labels = [_label(*term) for term in terms.itertuples()]
    meaning = f"{cox_table.ratio_name(model).capitalize()} ratio, with its 95% interval"
    axes.set(xscale="log", xlabel=meaning, ylim=(len(terms) - 0.5, -0.5))
    axes.set_yticks(places, labels)
    low, high = axes.get_xlim()
    steps_in_a_decade = (1, 2, 5) if high / low > 6 else (1, 1.25, 1.5, 2, 3, 5, 6.5, 8)
    axes.xaxis.set_major_locator(LogLocator(subs=steps_in_a_decade))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.minorticks_off()
    numbers = axes.secondary_yaxis("right")
    numbers.set_ticks(text_places, texts)
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    axes.grid(axis="x")
    if len(causes) > 1:
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def _hazard_ratios(model: FittedModel) -> Table:
    causes, kind = shown_causes(model), cox_table.ratio_name(model)
    parts = [cox_table.hazard_ratios(model, cause).reset_index() for cause in causes]
    numbers = pd.concat(parts, keys=cox_table.CAUSES[: len(causes)], names=["cause"])
    numbers = numbers.reset_index("cause").reset_index(drop=True)
    text = pd.DataFrame(
        {
            "Hazard of": numbers["cause"].map(
                dict(zip(cox_table.CAUSES, _CAUSE_LABELS, strict=True))
            ),
            "Term": numbers["term"],
            "Reference": numbers["reference"],
            f"{kind.capitalize()} ratio (95% interval)": [
                _with_bounds(*row) for row in numbers[["hazard_ratio", "lower", "upper"]].to_numpy()
            ],
            "p": numbers["p_value"].map(_p_value),
            f"Log {kind} ratio": numbers["log_hazard_ratio"]
            .map("{:.4g}".format, "ignore")
            .astype("str")
            .fillna(""),
            "Proportional hazards, p": numbers["proportional_hazards_p"].map(_p_value),
        }
    )
    ratios = "Cox's hazard ratios"
    if kind == "odds":
        ratios = "Odds ratios"
        numbers = numbers.drop(columns=["cause", "proportional_hazards_p"])
        numbers = numbers.rename(columns=lambda name: name.replace("hazard_", "odds_"))
        text = text.drop(columns="Proportional hazards, p")
    sentences = [f"{ratios}, for one unit of a number or for a level against its reference."]
    if model.about["is_robust"]:
        sentences.append("Intervals and tests are robust to the weights and clusters.")
    for cause in causes:
        overall = cox_table.proportional_hazards(model, cause)["p_value"].get(ALL_COVARIATES)
        if overall is not None:
            test = f"p {_p_value(overall)}" if overall < 0.001 else f"p = {_p_value(overall)}"
            subject = _CAUSE_LABELS[cause].lower()
            sentences.append(f"Proportional hazards of the {subject}, in all covariates: {test}.")
        sentences += cox_table.table_cautions(model, cause)
    if len(causes) == 1:
        text = text.drop(columns="Hazard of")
    return Table(" ".join(sentences), numbers, text, 1 + len(causes))


def _baseline_risk(model: FittedModel) -> Table:
    numbers = cox_table.baseline_risk(model).reset_index()
    text = pd.DataFrame(
        {
            "Horizon": numbers["horizon"].map("{:g}".format),
            "Risk": numbers["risk"].map("{:.4g}".format),
            "95% interval": [
                f"{low:.3g} to {high:.3g}" if high > 0 else ""
                for low, high in numbers[["lower", "upper"]].to_numpy()
            ],
        }
    )
    caption = "The risk of a patient with every reference value. "
    kind, formula = cox_table.ratio_name(model), "the risk is 1 - (1 - this risk) ^ exp(s)"
    if kind == "odds":
        numbers, text = numbers.drop(columns="horizon"), text.drop(columns="Horizon")
        formula = "the odds are this patient's times exp(s)"
    if model.predictor.causes == 1:
        caption += (
            f"For another patient, add up each level's log {kind} ratio, and each number's times "
            f"its distance from the reference. With that sum s, {formula}."
        )
    else:
        caption += "Another patient's needs the whole of both hazards, as in equisurv predict."
    return Table(caption, numbers, text, 1)


def _label(name: str, covariate: str, reference: str, step: float) -> str:
    if step > 0:
        return f"{shortened(name)}, per {step:g}"
    level = shortened(name.removeprefix(f"{covariate}="), 16)
    return f"{shortened(covariate, 20)}: {level} against {shortened(reference, 16)}"


def _with_bounds(ratio: float, lower: float, upper: float) -> str:
    """With as many digits as tell the bounds apart."""
    if np.isnan(ratio):
        return "not estimable"
    if not 1e-3 < lower <= upper < 1e4:
        return f"{ratio:.3g} ({lower:.3g} to {upper:.3g})"
    digits = int(np.clip(np.ceil(-np.log10((upper - lower) / 4 + 1e-12)), 2, 8))
    return f"{ratio:.{digits}f} ({lower:.{digits}f} to {upper:.{digits}f})"


def _p_value(value: float) -> str:
    if np.isnan(value):
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
