"""Every measure: how it is computed, averaged over horizons, judged and shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.metrics import at_horizon, calibration, discrimination
from equisurv.metrics.at_horizon import Scored, Statistic
from equisurv.stats.intervals import Scale

BIAS, RATIO, SLOPE = "observed_minus_expected", "observed_over_expected", "calibration_slope"
INTERCEPT = "calibration_intercept"
UNFOLLOWED_RATIO = "unfollowed_hazard_ratio"
LOG_LIKELIHOOD = "log_likelihood"
CALIBRATION_ERRORS = ("ici", "ece")
CALIBRATION_METRICS = (
    *("observed", "expected", BIAS, RATIO, INTERCEPT, SLOPE, "cox_slope"),
    *CALIBRATION_ERRORS,
)
# The values of the tested metrics in a calibrated model.
IDEALS = {BIAS: 0.0, RATIO: 1.0, SLOPE: 1.0, "ece": 0.0, UNFOLLOWED_RATIO: 1.0}
# What is also measured against the outcome without treatment, as `untreated_<name>`.
UNTREATED = ("observed", BIAS, SLOPE, "fnr", "fpr")
PRINCIPAL_STRATA = {
    "treated_if_event_either_way": "who have the event either way",
    "treated_if_saved": "whom treatment saves",
    "treated_if_safe": "who are safe either way",
}
RISK_ODDS = "probabilistic_equal_odds"


def equally(outcome: Outcome, horizons: Floats) -> Floats:
    return np.ones(len(horizons))


def by_trapezoid(outcome: Outcome, horizons: Floats) -> Floats:
    """The mean from the first horizon to the last."""
    if len(horizons) == 1:
        return np.ones(1)
    return np.diff(horizons, prepend=horizons[0]) + np.diff(horizons, append=horizons[-1])


def by_events(outcome: Outcome, horizons: Floats) -> Floats:
    """The rise in the cumulative incidence since the horizon before."""
    return -np.diff(outcome.risk_table.without_event.at(horizons), prepend=1.0)


@dataclass(frozen=True)
class Measure:
    """`title` heads the audit's results, and `short` a narrow column.

    `statistic` is None for a measure that is not one of a single group at a single horizon.
    `rests_on` names the rows that there must be enough of, as `Scored.support` counts them.
    Without `needs_risk`, it can be taken of any score. With `needs_time`, not of a label.
    """

    title: str
    statistic: Callable[[Scored], Statistic] | None = None
    short: str = ""
    better: Literal["higher", "lower"] | None = None
    rests_on: str = "known"
    scale: Scale = "linear"
    horizon_weights: Callable[[Outcome, Floats], Floats] = equally
    in_percent: bool = False
    needs_threshold: bool = False
    needs_risk: bool = True
    needs_time: bool = False
    digits: int = 3

    @property
    def label(self) -> str:
        arrows = {"higher": " ↑", "lower": " ↓", None: ""}
        return (self.short or self.title) + arrows[self.better]

    def value(self, scored: Scored) -> float:
        assert self.statistic
        return self.statistic(scored).value

    def badness(self, value: float) -> float:
        return -value if self.better == "higher" else value


_percent = partial(Measure, in_percent=True)
_decision = partial(_percent, needs_threshold=True)
_fitted = partial(Measure, rests_on="both", digits=2)
_ranking = partial(Measure, better="higher", rests_on="both", scale="share", needs_risk=False)


def _rate(name: str, title: str, rests_on: str, better: Literal["higher", "lower"]) -> Measure:
    statistic = partial(at_horizon.rate, name)
    return _decision(title, statistic, name.upper(), better, rests_on, "share", needs_risk=False)


def _split(name: str, rests_on: str) -> dict[str, Measure]:
    """An error rate's two parts."""

    def implied(scored: Scored) -> Statistic:
        return scored.once(calibration.case_mix_rate, name)

    added = partial(calibration.added_rate, name=name)
    return {
        f"{name}_case_mix": _decision(f"{name.upper()} from case mix", implied, rests_on=rests_on),
        f"{name}_added": _decision(f"{name.upper()} added by the model", added, rests_on=rests_on),
    }


# What the audit gives for each group, in this order.
IN_GROUPS = {
    "observed": _percent("Observed risk", at_horizon.observed, scale="share", needs_risk=False),
    "expected": _percent("Expected risk", at_horizon.expected, rests_on="rows"),
    BIAS: _percent("Observed minus expected risk", at_horizon.observed_minus_expected),
    RATIO: Measure(
        "Observed over expected", at_horizon.observed_over_expected, "O/E", scale="ratio", digits=2
    ),
    INTERCEPT: _fitted(
        "Calibration intercept", partial(Scored.once, compute=calibration.calibration_intercept)
    ),
    SLOPE: _fitted("Calibration slope", calibration.calibration_slope),
    "cox_slope": _fitted("Cox slope", calibration.cox_slope, needs_time=True),
    "ici": _percent("Calibration error (ICI)", calibration.ici, "ICI", "lower", "both"),
    "ece": _percent("Binned calibration error (ECE)", calibration.ece, "ECE", "lower"),
    "auc": _ranking("AUC", discrimination.auc, horizon_weights=by_events),
    "concordance": _ranking("Uno's C", discrimination.uno_c),
    "harrell_c": _ranking("Harrell's C", discrimination.harrell_c, needs_time=True),
    "brier": Measure(
        "Brier score",
        at_horizon.brier,
        "Brier",
        "lower",
        scale="ratio",
        horizon_weights=by_trapezoid,
    ),
    "ipa": _percent("Scaled Brier score (IPA)", at_horizon.ipa, "IPA", "higher", "both"),
    "mean_risk_cases": _percent(
        "Mean risk among cases", at_horizon.mean_risk_cases, rests_on="cases"
    ),
    "mean_risk_controls": _percent(
        "Mean risk among controls", at_horizon.mean_risk_controls, rests_on="controls"
    ),
    "predicted_prevalence": _percent(
        "Predicted positive",
        at_horizon.predicted_prevalence,
        rests_on="rows",
        scale="share",
        needs_threshold=True,
        needs_risk=False,
    ),
    "tpr": _rate("tpr", "Sensitivity (TPR)", "cases", "higher"),
    "fnr": _rate("fnr", "Missed cases (FNR)", "cases", "lower"),
    "fpr": _rate("fpr", "False alarms (FPR)", "controls", "lower"),
    "ppv": _rate("ppv", "PPV", "positives", "higher"),
    "npv": _rate("npv", "NPV", "negatives", "higher"),
    **_split("fnr", "cases"),
    **_split("fpr", "controls"),
    "net_benefit": Measure(
        "Net benefit",
        partial(at_horizon.rate, "net_benefit"),
        better="higher",
        needs_threshold=True,
    ),
}

# Each criterion is the largest gap between two groups in any of its measures.
CRITERIA = {
    "demographic_parity": ("predicted_prevalence",),
    "equal_odds": ("fnr", "fpr"),
    "equal_opportunity_positive": ("fnr",),
    "equal_opportunity_negative": ("fpr",),
    "predictive_parity": ("ppv",),
    RISK_ODDS: ("mean_risk_cases", "mean_risk_controls"),
    "calibration": (BIAS,),
}

_gap = partial(_percent, better="lower")
MEASURES = {
    **IN_GROUPS,
    "mean_risk": _percent("Mean risk", at_horizon.mean_risk, rests_on="rows"),
    "cost": Measure("Cost of errors", partial(at_horizon.rate, "cost"), better="lower"),
    "cross_concordance": _ranking("Concordance across groups"),
    LOG_LIKELIHOOD: Measure("Censored log-likelihood", better="higher", needs_time=True, digits=4),
    UNFOLLOWED_RATIO: Measure(
        "Hazard ratio of unfollowed patients at equal predicted risk", scale="ratio", digits=2
    ),
    "cindex": Measure("C-index", better="higher", needs_time=True),
    "worst_brier": Measure("Worst-group Brier", better="lower"),
    **{
        name: Measure(name.upper(), better="lower", needs_time=name in ("f_ci", "f_cg"))
        for name in ("f_i", "f_ci", "f_g", "f_cg")
    },
    "f_i_bound": Measure("F_I, upper bound", better="lower"),
    "demographic_parity": _gap("Demographic parity (predicted positive)"),
    "equal_odds": _gap("Equal odds (FNR or FPR)"),
    "equal_opportunity_positive": _gap("Equal opportunity, cases (FNR)"),
    "equal_opportunity_negative": _gap("Equal opportunity, controls (FPR)"),
    "predictive_parity": _gap("Predictive parity (PPV)"),
    RISK_ODDS: _gap("Probabilistic equal odds", short="Prob. equal odds"),
    "calibration": _gap("Calibration (observed minus expected)"),
    "tpr_gap": _gap("TPR gap"),
    "fpr_gap": _gap("FPR gap"),
    "label_error": _percent("Wrong labels", scale="share"),
    "probe_auc": Measure("Probe AUC", scale="share"),
    "censored": _percent("Censored"),
    **{
        f"untreated_{name}": replace(IN_GROUPS[name], title=f"{title}, untreated", statistic=None)
        for name, title in zip(
            UNTREATED, ("Risk", "Risk minus expected", "Slope", "FNR", "FPR"), strict=True
        )
    },
    "treated": _percent("Treated"),
    **{name: _percent(f"Treated, of those {who}") for name, who in PRINCIPAL_STRATA.items()},
    "total": _percent("Whole gap"),
    **{part: _percent(part.capitalize()) for part in ("direct", "indirect", "spurious")},
    "counterfactual_move": _percent("Mean move in risk"),
    "counterfactual_direct": _percent("By the attribute alone"),
    "counterfactual_distance": _percent("Mean size of the move"),
    "counterfactual_flips": _percent("Decisions that change"),
}

ACCURACY = ("cindex", "brier", "auc")
# The paper's Table 1, which a study also gives within each group.
INDIVIDUAL = (*ACCURACY, "f_i", "f_ci")
OF_CLASSIFIERS = ("auc", "brier", "ece", "f_i")
# What a trade-off study measures, and a budget may name. A mitigation's are fewer.
TRADED = (*ACCURACY, "ece", "worst_brier", "f_i", "f_ci", "f_cg", "f_g", RISK_ODDS)
MITIGATED = tuple(name for name in TRADED if name not in ("cindex", "f_ci", "f_cg"))
RISK_CHANGES = ("brier", "auc", "expected", BIAS)
DECISION_CHANGES = ("cost", "tpr", "fpr")


def describe(metric: str) -> Measure:
    """Also for names such as `worst_auc`, `weighted_fnr` and `f_g_sex`."""
    if metric.startswith("f_g_"):
        return Measure(f"F_G ({metric.removeprefix('f_g_')})", better="lower")
    return MEASURES.get(metric) or MEASURES[metric.partition("_")[2]]


def show(metric: str, value: float, unit: str = "%", scale: float | None = None) -> str:
    """A value as a reader sees it. Shares below 1% at the `scale` of the value gain a digit."""
    if math.isnan(value):
        return "n/a"
    if not describe(metric).in_percent:
        return f"{value:z.{describe(metric).digits}f}"
    size = abs(value if scale is None else scale)
    return f"{100 * value:z.{2 if 0 < size < 0.01 else 1}f}{unit}"
