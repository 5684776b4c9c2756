"""Scoring several models, so that they are comparable and yet each is judged on its own.

Discrimination and accuracy use one set of censoring weights and one threshold for all models.
Calibration uses the weights and the random draws of an audit of that model alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.families import AuditFamilies
from equisurv.auditing.scoring import FamilyResults, GroupResults, score_groups
from equisurv.auditing.subset_means import withhold_subset_means
from equisurv.auditing.threshold_selection import select_thresholds
from equisurv.core.limits import MIN_OUTCOMES
from equisurv.metrics.catalogue import CALIBRATION_METRICS, UNFOLLOWED_RATIO
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.metrics.partial_follow_up import estimate_log_hazard_ratio
from equisurv.stats.censoring_predictors import risk_scores
from equisurv.stats.intervals import Estimate, Multipliers
from equisurv.stats.positivity import UNFOLLOWED


@dataclass(frozen=True)
class SingleModelData:
    """The data and the random draws of an audit of one model."""

    data: AuditData
    multipliers: Multipliers


class ModelScores(NamedTuple):
    """Results by horizon, model and family.

    Attributes:
        reported: Those that the audit reports, with each model's own calibration.
        paired: Those on the shared weights and draws, from which models' differences are taken.
    """

    reported: list[FamilyResults]
    paired: list[FamilyResults]


def separate_models(
    data: AuditData, multipliers: Multipliers, draws: int, seed: int
) -> dict[str, SingleModelData]:
    """Return, by name, what an audit of each model alone would use."""
    separated = {}
    for name in data.predictions:
        model_data = data.select_model(name)
        model_multipliers = multipliers
        if not np.array_equal(model_data.units, data.units):
            model_multipliers = Multipliers(model_data.units, draws, seed)
        separated[name] = SingleModelData(model_data, model_multipliers)
    return separated


def score_models(
    data: AuditData,
    models: dict[str, SingleModelData],
    groups: AuditFamilies,
    multipliers: Multipliers,
    rule: DecisionRule,
) -> ModelScores:
    """Estimate every metric in every published group, site, and group within a site."""
    families = groups.all_families
    grids = select_thresholds(data, groups.families, rule)
    paired = score_groups(data, families, multipliers, rule, grids)
    withhold_subset_means(
        [results for results in paired if results.family in groups.families], data
    )
    reported = {(results.model, results.family, results.horizon): results for results in paired}
    for name in data.risk_models:
        model = models[name]
        if data.depends_on_models:
            separate = score_groups(
                model.data, families, model.multipliers, rule, grids, is_calibration_only=True
            )
            for results in separate:
                key = name, results.family, results.horizon
                reported[key] = _replace_calibration(reported[key], results)
        for step, horizon in enumerate(data.horizons):
            if estimate := _estimate_unfollowed_ratio(model, step):
                (overall,) = reported[name, families[0], horizon].groups
                overall.estimates[UNFOLLOWED_RATIO] = estimate
    return ModelScores(list(reported.values()), paired)


def _replace_calibration(shared: FamilyResults, separate: FamilyResults) -> FamilyResults:
    groups = list(map(_merge_group, shared.groups, separate.groups, strict=True))
    return replace(shared, groups=groups, whole=_merge_group(shared.whole, separate.whole))


def _merge_group(shared: GroupResults, separate: GroupResults) -> GroupResults:
    metrics: Sequence[str] = [name for name in CALIBRATION_METRICS if name in separate.estimates]
    return replace(
        shared,
        estimates=shared.estimates | {name: separate.estimates[name] for name in metrics},
        excess_ece=separate.excess_ece,
        calibration=separate.calibration,
        smooth_calibration=separate.smooth_calibration,
    )


def _estimate_unfollowed_ratio(model: SingleModelData, step: int) -> Estimate | None:
    """Check the predictions for the patients who are left out, on the follow-up that they have.

    Returns None if nobody is left out.
    """
    evaluation = model.data.evaluation
    if evaluation.censoring != "risk":
        return None
    is_unfollowed = evaluation.follow_up_strata[step].codes == UNFOLLOWED
    if not is_unfollowed.any():
        return None
    horizon = float(evaluation.horizons[step])
    is_case = evaluation.outcome.at(horizon).is_case
    sides = (is_unfollowed, ~is_unfollowed)
    case_count = min(evaluation.patients.count_units(is_case & side) for side in sides)
    min_count = evaluation.patients.fewest(MIN_OUTCOMES)
    if case_count < min_count:
        return Estimate.missing(f"fewer than {min_count} {evaluation.patients.noun} with the event")
    score = risk_scores(model.data.predictions.values())[:, step, 0]
    statistic = estimate_log_hazard_ratio(evaluation.outcome, horizon, score, is_unfollowed)
    if isinstance(statistic.value, NotEstimable):
        return Estimate.missing(statistic.value.reason)
    ratio = float(np.exp(statistic.value))
    influence = model.multipliers.by_block(np.arange(len(score)), ratio * statistic.direct)
    estimate = Estimate(ratio, influence, support=case_count, scale="ratio")
    return model.multipliers.with_draws([estimate])[0]
