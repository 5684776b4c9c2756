"""An audit's verdict: at most five sentences on its featured model."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from equisurv.auditing.findings import Finding
from equisurv.auditing.judgement import Judgement
from equisurv.auditing.sentences import Wording, sentence, with_interval
from equisurv.auditing.site_performance import NEW_SITE
from equisurv.core.groups import ALL, group_name
from equisurv.metrics.catalogue import BIAS, RATIO, show
from equisurv.stats.intervals import Estimate

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

_OPENINGS: dict[Judgement, str] = {
    "miscalibrated": "{model} is miscalibrated for such patients: {reason}.",
    "minor miscalibration": "{model} has minor miscalibration, within the tolerances: {reason}.",
    "adequate": "{model} is adequately calibrated: the 95% intervals are within the tolerances.",
    "inconclusive": "The calibration of {model} is inconclusive: {reason}.",
}


def only(frame: pd.DataFrame, model: str, horizon: float | None = None) -> pd.DataFrame:
    """The rows of one model or of none, and of one horizon if any is given."""
    frame = frame[frame["model"].isin([model, ""])] if "model" in frame else frame
    return frame if horizon is None else frame[frame["horizon"] == horizon]


def verdict(audit: Audit) -> list[str]:
    about = audit.about
    is_named = len(about.models) > 1 or about.model_is_named
    name = about.featured if is_named else "the model"
    judgement, reason = about.judgements[about.featured]
    opening = _OPENINGS[judgement].format(model=name, reason=reason)
    auc = _value(audit, audit.estimates, "auc")
    if not auc.is_known and not _findings(audit, "model"):
        reason = auc.note.removeprefix("not estimable: ")
        return [
            f"There are too few data to judge {name}.",
            f"The whole sample has {reason}." if "fewer" in reason else sentence(reason),
        ]
    if about.featured in about.scores:
        opening = (
            f"'{about.featured}' is a score, so only its ranking and its cut-off can be judged."
        )
    elif not is_named:
        opening = sentence(opening[:-1])
    parts = [
        _calibration(audit) + _at_new_site(audit),
        _discrimination(audit),
        _groups(audit),
        _other_gaps(audit),
    ]
    return [opening, *(sentence(claim) for claim in parts if claim)]


def _findings(audit: Audit, *causes: str) -> list[Finding]:
    return [
        each
        for each in audit.flags
        if each.model in (audit.about.featured, "") and each.cause in causes
    ]


def _value(audit: Audit, frame: pd.DataFrame, metric: str, group: str = ALL) -> Estimate:
    rows = only(frame, audit.about.featured, audit.about.featured_horizon) if len(frame) else frame
    for row in rows[(rows["metric"] == metric) & (rows["group"] == group)].to_dict("records"):
        return Estimate(row["estimate"], bounds=(row["lower"], row["upper"]), note=row["note"])
    return Estimate.missing("it was not measured")


def _calibration(audit: Audit) -> str:
    for finding in _findings(audit, "model"):
        if finding.attribute == ALL and finding.metric.endswith(BIAS):
            return f"overall, {finding.brief}"
    expected, observed = (_value(audit, audit.estimates, name) for name in ("expected", "observed"))
    untreated, words = _value(audit, audit.estimates, "untreated_observed"), "observed risk"
    if untreated.is_known:
        observed, words = untreated, "risk without treatment"
    if not (expected.is_known and observed.is_known):
        return ""
    when = Wording([], audit.about.time or "").at(audit.about.featured_horizon)
    lower, upper = observed.interval
    doubt = "" if lower <= expected.value <= upper else ", a difference that is not firmly shown"
    return (
        f"it predicts a risk of {show('expected', expected.value)}{when} on average, and the "
        f"{words} is {with_interval('observed', observed)}{doubt}"
    )


def _at_new_site(audit: Audit) -> str:
    new = _value(audit, audit.site_performance, RATIO, NEW_SITE)
    if not new.is_known:
        return ""
    low, high = (show(RATIO, bound) for bound in new.interval)
    return f"; at a new site, expect {low} to {high} times the predicted risk"


def _discrimination(audit: Audit) -> str:
    auc, earlier = (_value(audit, frame, "auc") for frame in (audit.estimates, audit.development))
    if not auc.is_known:
        return ""
    when = Wording([], audit.about.time or "").at(audit.about.featured_horizon)
    claim = f"its AUC{when} is {with_interval('auc', auc)}"
    if earlier.is_known:
        return f"{claim}, against {show('auc', earlier.value)} in development"
    return claim + (
        ", which is worse than chance" if auc.interval[1] < 0.5 else ", where 0.5 is chance"
    )


def _groups(audit: Audit) -> str:
    about = audit.about
    if faults := [each for each in _findings(audit, "model") if each.attribute != ALL]:
        worst = min(faults, key=lambda each: each.is_minor)
        more = f"; it is the most harmful of {len(faults)} faults in groups" if faults[1:] else ""
        return worst.brief + more
    if not about.attributes:
        return "no protected attribute was named, so no groups were compared"
    rows = only(audit.estimates, about.featured, about.featured_horizon)
    rows = rows[
        (rows["metric"] == (f"untreated_{BIAS}" if about.treatment else BIAS))
        & rows["attribute"].isin(about.attributes)
    ]
    if rows.empty:
        return ""
    claim = f"no group by {' or '.join(about.attributes)} is shown to have an error of its own"
    reach = np.maximum(-rows["lower"], rows["upper"]).fillna(np.inf).to_numpy()
    row, size = rows.iloc[int(reach.argmax())], float(reach.max())
    name = group_name(row["attribute"], row["group"])
    if np.isinf(size):
        return f"{claim}, but {name} has too few data to tell"
    return f"{claim}, though risks in {name} could be off by up to {100 * size:.2g} points"


def _other_gaps(audit: Audit) -> str:
    for finding in _findings(audit, "care", "labels", "site", "unclear", "case mix"):
        return "; ".join(filter(None, [finding.brief, finding.attribution]))
    is_score = audit.about.featured in audit.about.scores
    return "no gap between groups is flagged" if is_score and audit.about.attributes else ""
