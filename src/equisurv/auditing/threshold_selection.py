"""Selection of the thresholds at which each group's rates may be published."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.families import Family
from equisurv.auditing.group_curves import threshold_grid
from equisurv.auditing.knot_selection import Boundaries, KnotSelector
from equisurv.core.arrays import Floats, Ints
from equisurv.core.threads import map_on_cores
from equisurv.metrics.at_horizon import Scored

# For each family, each group's increasing thresholds.
GroupThresholds = dict[Family, list[Floats]]

# Thresholds that are multiples of these numbers are tried first, in this order.
_PREFERRED_SPACINGS = (0.1, 0.05)


def select_thresholds(
    data: AuditData, families: Sequence[Family], rule: DecisionRule
) -> dict[tuple[str, int], GroupThresholds]:
    """Select thresholds that are `min_group` patients of known outcome apart in every group.

    Models that rank the rows identically are treated together, because the rows above one model's
    threshold can be subtracted from those above another's.

    Args:
        data: The audited rows and predictions.
        families: The groups that have curves, from the whole sample on.
        rule: Gives each model's decision threshold, at which other tables have every group's rates.

    Returns:
        The groups' thresholds, by the model and the index of the horizon.
    """
    selector = KnotSelector(families, data.cohort.patients)

    def select_at_horizon(step: int) -> dict[str, GroupThresholds]:
        scored_models = {}
        grids = {}
        for model, predictions in data.predictions.items():
            risk = predictions.risk[:, step].copy()
            scored = Scored(risk, data.evaluation.at_horizon(step), selector.patients)
            threshold = rule.threshold(scored, is_score=predictions.is_score)
            scored_models[model] = replace(scored, threshold=threshold)
            grids[model] = threshold_grid(risk, is_score=predictions.is_score)
            if selector.patients.min_group > 1 and not np.isnan(threshold):
                grids[model] = np.union1d(grids[model], threshold)
        thresholds: dict[str, GroupThresholds] = {}
        for models in _group_by_ranking(scored_models):
            thresholds |= _select_for_one_ranking(selector, models, grids)
        return thresholds

    by_step = map_on_cores(select_at_horizon, range(len(data.horizons)), len(data.cohort))
    return {
        (model, step): thresholds
        for step, by_model in enumerate(by_step)
        for model, thresholds in by_model.items()
    }


def _group_by_ranking(scored_models: Mapping[str, Scored]) -> list[dict[str, Scored]]:
    equivalent_models: list[dict[str, Scored]] = []
    for model, scored in scored_models.items():
        for models in equivalent_models:
            if all(_ranks_identically(scored, other) for other in models.values()):
                models[model] = scored
                break
        else:
            equivalent_models.append({model: scored})
    return equivalent_models


def _ranks_identically(first: Scored, second: Scored) -> bool:
    """Return whether the two models never order two rows oppositely. Their ties may differ."""
    tie_starts = np.flatnonzero(np.diff(first.ordered_risk, prepend=-np.inf))
    ordered = second.risk[first.order]
    minima = np.minimum.reduceat(ordered, tie_starts)
    maxima = np.maximum.reduceat(ordered, tie_starts)
    return bool((maxima[:-1] <= minima[1:]).all())


def _select_for_one_ranking(
    selector: KnotSelector, models: Mapping[str, Scored], grids: Mapping[str, Floats]
) -> dict[str, GroupThresholds]:
    """A threshold's position is the number of rows below it in the models' common order."""
    first = next(iter(models.values()))
    row_count = len(first.risk)
    order = first.order
    if len(models) > 1:
        order = np.lexsort([scored.risk for scored in models.values()])
    grid_positions = {
        model: np.searchsorted(scored.ordered_risk, grids[model])
        for model, scored in models.items()
    }
    fixed_positions = [0, row_count]
    for scored in models.values():
        fixed_positions.append(int(np.searchsorted(scored.ordered_risk, scored.threshold)))
    positions = np.unique(np.concatenate([fixed_positions, *grid_positions.values()]))
    indices = {model: np.searchsorted(positions, grid_positions[model]) for model in models}

    candidates = np.concatenate(list(indices.values()))
    ranks = np.concatenate([_rank_by_roundness(grids[model]) for model in models])
    boundaries = Boundaries(
        priority=candidates[np.lexsort([candidates, ranks])],
        is_fixed=np.isin(positions, fixed_positions),
        allows_empty_step=np.zeros(len(positions), dtype=bool),
        shows_last_step=True,
    )
    bins = np.arange(len(positions) - 1).repeat(np.diff(positions))
    is_known = np.all([scored.rows.is_known for scored in models.values()], axis=0)
    knots = selector.select(order, bins, boundaries, is_known[order])
    return {
        model: {
            family: [grids[model][is_knot[indices[model]]] for is_knot in family_knots]
            for family, family_knots in knots.items()
        }
        for model in models
    }


def _rank_by_roundness(thresholds: Floats) -> Ints:
    is_multiple = [
        np.isclose(thresholds / spacing, np.round(thresholds / spacing), rtol=0)
        for spacing in _PREFERRED_SPACINGS
    ]
    return np.select(is_multiple, range(len(is_multiple)), len(is_multiple))
