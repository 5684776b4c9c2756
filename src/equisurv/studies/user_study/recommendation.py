"""The model to use: the simplest that is within noise of the best and not miscalibrated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.audit_result import Audit
from equisurv.auditing.auditor import audit_cohort
from equisurv.auditing.judgement import CalibrationJudgement, Judgement
from equisurv.core.errors import listing
from equisurv.core.groups import ALL
from equisurv.io.files import json_columns
from equisurv.metrics.catalogue import MEASURES, show
from equisurv.metrics.uncertainty import at_one_horizon
from equisurv.reporting.study_tables import RECOMMENDATION_DIGITS
from equisurv.stats.intervals import Estimate, Multipliers, weighted_sum

_CALIBRATION_SENTENCES: dict[Judgement, str] = {
    "miscalibrated": "It is miscalibrated on held-out rows: {}.",
    "inconclusive": "Its calibration on held-out rows is inconclusive: {}.",
    "minor miscalibration": "Its miscalibration on held-out rows is minor: {}.",
    "adequate": "Its calibration on held-out rows is adequate.",
}


def audit_and_recommend(
    data: AuditData, simplest_first: Sequence[str], **options: Any
) -> tuple[Audit, dict[str, Any]]:
    """The audit, whose verdict is on the recommended model; and recommendation.json."""
    recommendation: dict[str, Any] = {}

    def choose_model(judgements: Mapping[str, CalibrationJudgement]) -> str:
        recommendation.update(recommend(data, judgements, simplest_first))
        return recommendation["model"]

    audit = audit_cohort(data, featured=choose_model, **options)
    about = data.cohort.about
    overall = audit.estimates[audit.estimates["attribute"] == ALL]
    overall = overall.drop(columns="risk_is", errors="ignore")
    if "model" not in overall:
        overall = overall.assign(model=audit.about.featured)
    recommendation["held_out"] = {
        "data": about.schema and about.schema.sha256,
        "how": f"with each {about.site} left out in turn" if about.site else "by cross-validation",
        "estimates": json_columns(overall),
    }
    return audit, recommendation


def recommend(
    data: AuditData, judgements: Mapping[str, CalibrationJudgement], simplest_first: Sequence[str]
) -> dict[str, Any]:
    """The model, why, and a record of each model's evidence. `judgements` are the audit's."""
    scores = _brier_scores(data)
    best = min(simplest_first, key=lambda name: np.nan_to_num(scores[name].value, nan=1))
    excess = {name: scores[name].minus(scores[best]) for name in simplest_first}
    errors = {
        name: reason if judgement == "miscalibrated" else ""
        for name, (judgement, reason) in judgements.items()
    }
    # Rounded, so that an interval that is printed as reaching zero counts as reaching it.
    is_worse = {
        name: bool(np.round(each.interval[0], RECOMMENDATION_DIGITS) > 0)
        for name, each in excess.items()
    }
    fit = [name for name in simplest_first if not is_worse[name] and not errors[name]]
    chosen = fit[0] if fit else best
    if not scores[best].is_known:
        why = "The data are too few to compare the models, and it is the simplest."
    elif len(simplest_first) == 1:
        why = "It is the only model of this study."
    elif chosen == best:
        why = (
            f"It has the lowest Brier score on held-out rows, {show('brier', scores[best].value)}."
        )
    else:
        why = (
            f"Its Brier score on held-out rows, {show('brier', scores[chosen].value)}, is within "
            f"noise of the best, {best}'s {show('brier', scores[best].value)}."
        )
    simpler = simplest_first[: simplest_first.index(chosen)]
    judgement, reason = judgements[chosen]
    calibration = _CALIBRATION_SENTENCES[judgement].format(reason)
    caution = calibration if judgement in ("miscalibrated", "inconclusive") else ""
    reasons = [why, calibration]
    if worse := [name for name in simpler if is_worse[name]]:
        reasons.append(f"Simpler, but clearly less accurate: {listing(worse, 20)}.")
    if bent := [name for name in simpler if not is_worse[name]]:
        reasons.append(f"Simpler, but miscalibrated: {listing(bent, 20)}.")
    evidence = [
        {
            "model": name,
            "brier": _finite(scores[name].value),
            "excess": list(map(_finite, (excess[name].value, *excess[name].interval))),
            "miscalibration": errors[name],
            "judgement": judgements[name].judgement,
            "reason": judgements[name].reason,
        }
        for name in simplest_first
    ]
    return {"model": chosen, "reasons": reasons, "caution": caution, "evidence": evidence}


def _brier_scores(data: AuditData) -> dict[str, Estimate]:
    """Each model's mean over the horizons at which it can be estimated, with one set of weights."""
    evaluation, multipliers, measure = data.evaluation, Multipliers(data.units), MEASURES["brier"]
    rows, shares, found = np.arange(len(evaluation)), evaluation.horizon_shares(measure), {}
    for name, predictions in data.predictions.items():
        each = [
            at_one_horizon(measure, scored, rows, multipliers)
            for scored in evaluation.scored(predictions)
        ]
        known = [place for place, estimate in enumerate(each) if estimate.is_known]
        weights = shares[known] / shares[known].sum()
        found[name] = weighted_sum([each[at] for at in known], weights) if known else each[0]
    return found


def _finite(value: float) -> float | None:
    return None if np.isnan(value) else value
