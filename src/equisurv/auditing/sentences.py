"""A flag in words, which are computed from its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from equisurv.auditing.ledger import Flag, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.groups import ALL, group_name
from equisurv.io.time_units import time_text
from equisurv.metrics.catalogue import (
    BIAS,
    LOG_LIKELIHOOD,
    PRINCIPAL_STRATA,
    SLOPE,
    UNFOLLOWED_RATIO,
    describe,
    show,
)
from equisurv.stats.intervals import Estimate

# {high} and {low} are the groups with the higher and the lower value.
_GAPS = {
    BIAS: "observed minus predicted risk is higher in {high} than in {low}",
    "auc": "the model tells cases from controls less well in {low} than in {high}, by AUC",
    "fnr": "the model misses more of the cases in {high} than in {low}",
    "fpr": "the model raises false alarms more often in {high} than in {low}",
    "fnr_added": "beyond case mix, the model misses more of the cases in {high} than in {low}",
    "fpr_added": "beyond case mix, the model raises more false alarms in {high} than in {low}",
    SLOPE: "the calibration slope is lower in {low} than in {high}",
    "ppv": "a positive prediction is right less often in {low} than in {high}",
    "npv": "a negative prediction is right less often in {low} than in {high}",
    "predicted_prevalence": "more patients are predicted positive in {high} than in {low}",
    "mean_risk_cases": "cases are given lower risks in {low} than in {high}",
    "mean_risk_controls": "controls are given higher risks in {high} than in {low}",
    **{
        name: f"of the patients {who}, more are treated in {{high}} than in {{low}}"
        for name, who in PRINCIPAL_STRATA.items()
    },
    "label_error": "recorded outcomes are wrong more often in {high} than in {low}",
}
_IN_POINTS = (BIAS, "fnr_added", "fpr_added")


@dataclass(frozen=True)
class Wording:
    """What an audit's sentences must know of it."""

    models: Sequence[str]
    time_unit: str

    def at(self, horizon: float | None) -> str:
        return "" if horizon is None else f" at {time_text(horizon, self.time_unit)}"

    def opening(self, model: str, attribute: str, horizon: float | None) -> str:
        subject = (
            "Whole sample" if attribute == ALL else f"By {attribute}" if attribute else "Search"
        )
        named = f", model {model}" if model and len(self.models) > 1 else ""
        return f"{subject}{self.at(horizon)}{named}: "


def with_interval(metric: str, estimate: Estimate, unit: str = "%") -> str:
    lower, upper = (show(metric, bound, "") for bound in estimate.interval)
    return f"{show(metric, estimate.value, unit)} (95% interval {lower} to {upper})"


def sentence(claim: str) -> str:
    return f"{claim[0].upper()}{claim[1:]}."


def title_of(metric: str) -> str:
    """For the middle of a sentence."""
    title = describe(metric).title
    return title if title[:2].isupper() or "'s" in title else title[0].lower() + title[1:]


def ordered_pair(flag: Flag) -> tuple[int, int]:
    """The places of the lower and of the higher estimate."""
    low, high = sorted(
        (flag.first, flag.second), key=lambda at: flag.comparison.estimates[at].value
    )
    return low, high


def two_sides(flag: Flag, attribute: str = "") -> dict[str, str]:
    found, metric = flag.comparison, flag.comparison.place.metric
    unit = " points" if metric in _IN_POINTS or found.kind == "site" else "%"
    attribute = attribute or found.place.attribute
    return {
        side: f"{group_name(attribute, found.labels[at])} "
        f"({show(metric, found.estimates[at].value, unit)})"
        for side, at in zip(("low", "high"), ordered_pair(flag), strict=True)
    }


def gap_claim(flag: Flag) -> str:
    return _GAPS[flag.comparison.place.metric].format(**two_sides(flag))


def site_claim(flag: Flag, site: str) -> str:
    place, sides = flag.comparison.place, two_sides(flag, site)
    return (
        f"the gap in {title_of(place.metric)} by {place.attribute} ({place.group}) does not carry "
        f"over: it differs between {sides['high']} and {sides['low']}"
    )


def mean_risk_claim(estimates: dict[str, Estimate], where: str) -> str:
    expected, observed = estimates["expected"], estimates["observed"]
    return (
        f"the model {'under' if observed.value > expected.value else 'over'}estimates risk{where}, "
        f"predicting {show('expected', expected.value)} on average where the observed risk is "
        f"{with_interval('observed', observed)}"
    )


def calibration_claim(flag: Flag, results: FamilyResults) -> str:
    metric, found = flag.comparison.place.metric, results.groups[flag.first].estimates
    where, value = within(flag), found[metric].value
    if metric == BIAS:
        return mean_risk_claim(found, where)
    if metric == UNFOLLOWED_RATIO:
        return (
            f"the model {'under' if value > 1 else 'over'}estimates risk in the patients who could "
            "not be followed: their hazard ratio to others with the same prediction is "
            f"{with_interval(metric, found[metric])}"
        )
    if metric == SLOPE:
        fault = "too close together" if value > 1 else "too extreme" if value > 0 else "reversed"
        return (
            f"predicted risks are {fault}{where}, with a calibration slope of "
            f"{with_interval(SLOPE, found[SLOPE])}, where 1 is ideal"
        )
    return (
        f"the calibration curve strays from the ideal{where}, by "
        f"{show(metric, value, ' points')} on average (ECE)"
    )


def comparison_claim(flag: Flag, baseline: str) -> str:
    metric, change = flag.comparison.place.metric, flag.comparison.estimates[flag.first]
    is_better = (change.value > 0) == (describe(metric).better == "higher")
    title = title_of(metric) if metric == LOG_LIKELIHOOD else describe(metric).title
    return (
        f"the {title} is {'better' if is_better else 'worse'} than that of "
        f"{baseline}{within(flag)}, with a difference of {with_interval(metric, change)}"
    )


def within(flag: Flag) -> str:
    found = flag.comparison
    name = group_name(found.place.attribute, found.labels[flag.first])
    return f" in {name}" if found.attributes else ""


def results_key(place: Place) -> tuple[str, str, float | None]:
    return place.model, place.attribute, place.horizon
