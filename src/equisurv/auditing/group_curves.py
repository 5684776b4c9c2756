"""One group's curves: calibration, in bins and smooth, and the measures across thresholds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.limits import MIN_OUTCOMES
from equisurv.core.rounding import significant
from equisurv.metrics.at_horizon import RATES, Scored, Statistic, confusion, rate_across
from equisurv.metrics.calibration import SmoothCurve
from equisurv.metrics.catalogue import IN_GROUPS
from equisurv.metrics.uncertainty import as_estimate, at_one_horizon
from equisurv.stats.intervals import FEW_OUTCOMES, Estimate, Multipliers, students_t

CURVE_POINTS = 10
OUTCOMES_PER_POINT = 15
SMOOTH_POINTS = 30
THRESHOLDS_WITH_INTERVALS = 8


class CalibrationPoint(NamedTuple):
    expected: float
    observed: float
    lower: float
    upper: float


def binned_curve(
    scored: Scored, rows: Ints, multipliers: Multipliers, thresholds: Floats
) -> list[CalibrationPoint]:
    """Return predicted and observed risk in bins of about equal size.

    The edges are among the group's published `thresholds`. Otherwise the few rows between an edge
    and a threshold would follow from the two tables.
    """
    is_known = scored.rows.is_known
    count = min(max(scored.support["both"] // OUTCOMES_PER_POINT, 2), CURVE_POINTS)
    known_risk = scored.ordered_risk[is_known[scored.order]]
    edges = np.unique(np.quantile(known_risk, np.arange(1, count) / count))
    if scored.patients.min_group > 1:
        edges = _find_nearest_thresholds(edges, thresholds, known_risk)
    bins = np.where(is_known, scored.bins(edges, "right"), -1)
    points, weights = [], scored.rows.ipcw
    totals, expected = (
        np.bincount(bins + 1, each)[1:] for each in (weights, weights * scored.risk)
    )
    for each, size in enumerate(scored.patients.count_by(bins).tolist()):
        if size >= scored.patients.fewest(FEW_OUTCOMES):
            observed = scored.mean(scored.is_case, bins == each)
            estimate = as_estimate(observed, scored, rows, multipliers, size, "share")
            points.append(
                CalibrationPoint(expected[each] / totals[each], estimate.value, *estimate.interval)
            )
    return points


def _find_nearest_thresholds(edges: Floats, thresholds: Floats, ordered_risk: Floats) -> Floats:
    """Return for each edge the threshold that divides `ordered_risk` at the nearest position."""
    positions = np.searchsorted(ordered_risk, thresholds)
    is_inner = (positions > 0) & (positions < len(ordered_risk))
    if not is_inner.any():
        return np.zeros(0)
    distances = np.abs(np.searchsorted(ordered_risk, edges)[:, None] - positions[is_inner])
    return np.unique(thresholds[is_inner][distances.argmin(axis=1)])


def curve_coefficients(
    curve: SmoothCurve, scored: Scored, rows: Ints, multipliers: Multipliers
) -> list[Estimate]:
    pairs = zip(curve.coefficients.tolist(), curve.influence, strict=True)
    found = [as_estimate(Statistic(*pair), scored, rows, multipliers, 0) for pair in pairs]
    return multipliers.with_draws(found)


def smooth_points(
    curve: SmoothCurve, coefficients: list[Estimate], scored: Scored
) -> list[CalibrationPoint]:
    """With pointwise intervals, over the risks that enough patients of known outcome reach."""
    is_known = scored.rows.is_known
    patients, risk = scored.patients.take(is_known), scored.risk[is_known]
    patients = replace(patients, min_group=patients.fewest(FEW_OUTCOMES))
    low = significant(-patients.highest_shared(-risk), 2, np.ceil)
    high = significant(patients.highest_shared(risk), 2, np.floor)
    if not low < high:
        return []
    grid = np.linspace(low, high, SMOOTH_POINTS).round(10)
    terms, influence = curve.terms(grid), np.array([each.influence for each in coefficients], float)
    errors = np.sqrt(np.einsum("ik,ij,jk->k", terms, influence @ influence.T, terms).clip(min=0))
    middle, margin = curve.coefficients @ terms, errors * students_t(scored.freedom["both"])
    lines = expit([middle, middle - margin, middle + margin])
    return [CalibrationPoint(*point) for point in np.vstack([grid, lines]).T.tolist()]


def threshold_grid(risk: Floats, *, is_score: bool) -> Floats:
    """Rounded quantiles, which matter where most risks are tiny; and for risks, every percent."""
    quantiles = np.quantile(np.sort(risk), np.linspace(0, 1, 51)[1:-1])
    if is_score:
        return np.unique(significant(quantiles, 3, scale=float(np.ptp(quantiles)) or None))
    quantiles = significant(quantiles, 2)
    return np.union1d(np.arange(100) / 100, quantiles[quantiles < 1])


def across_thresholds(scored: Scored, grid: Floats, *, is_score: bool) -> dict[str, Floats]:
    """The measures at each threshold that has enough patients on either side."""

    def enough_beside(rows: Bools, fewest: int) -> tuple[Bools, Bools]:
        patients, risk = Patients(scored.patients.take(rows).ids, fewest), scored.risk[rows]
        return grid <= patients.highest_shared(risk), grid > -patients.highest_shared(-risk)

    cells, is_member, patients = confusion(scored, grid), scored.rows.is_member, scored.patients
    names = [name for name in RATES if name in IN_GROUPS]
    names = [name for name in names if not (is_score and IN_GROUPS[name].needs_risk)]
    rates = {name: rate_across(name, cells, grid) for name in names}
    fewest = patients.fewest(MIN_OUTCOMES)
    has_positives, has_negatives = enough_beside(scored.rows.is_known, fewest)
    rates["ppv"][~has_positives] = rates["npv"][~has_negatives] = np.nan
    passed = scored.bins(grid, "right")
    negative = np.cumsum(np.bincount(passed, scored.rows.population_weights, len(grid) + 1))
    predicted = 1 - negative[:-1] / negative[-1]
    above, below = enough_beside(is_member, patients.min_group)
    is_shown = (above & below) | ((grid == 0) & (not is_score)) | (patients.min_group == 1)
    found = {"threshold": grid, "predicted_prevalence": predicted, **rates}
    return {name: values[is_shown] for name, values in found.items()}


def net_benefit_bounds(
    scored: Scored, curve: dict[str, Floats], rows: Ints, multipliers: Multipliers
) -> dict[str, Floats]:
    """At a few of the curve's thresholds, evenly spread over those at which anyone is positive."""
    cuts = curve["threshold"]
    bounds, usable = np.full((2, len(cuts)), np.nan), cuts[curve["predicted_prevalence"] > 0]
    wanted = np.linspace(0, usable.max(), THRESHOLDS_WITH_INTERVALS) if usable.size else usable
    for place in np.unique(np.searchsorted(cuts, wanted)):
        at_cut = replace(scored, threshold=float(cuts[place]))
        vars(at_cut).update(support=scored.support, freedom=scored.freedom)
        bounds[:, place] = at_one_horizon(
            IN_GROUPS["net_benefit"], at_cut, rows, multipliers
        ).interval
    return {"net_benefit_lower": bounds[0], "net_benefit_upper": bounds[1]}
