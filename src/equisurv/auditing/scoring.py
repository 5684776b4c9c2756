"""Every measure of every group, for each model and horizon, with its interval."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from equisurv.auditing import group_curves
from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.families import Family
from equisurv.auditing.group_curves import CalibrationPoint
from equisurv.auditing.threshold_selection import GroupThresholds
from equisurv.core.arrays import Floats, Ints
from equisurv.core.threads import map_on_cores
from equisurv.metrics.at_horizon import Scored, mean_risk
from equisurv.metrics.calibration import SmoothCurve, misfits, smooth_curve
from equisurv.metrics.catalogue import BIAS, CALIBRATION_METRICS, IN_GROUPS, RATIO, Measure
from equisurv.metrics.uncertainty import as_estimate, at_one_horizon
from equisurv.stats.intervals import LEVEL, Estimate, Multipliers, Z, students_t

OUTCOMES_TO_TEST_A_CURVE = 50
_UNTESTED = Estimate.missing("too few events")
_NOISE_POINTS = np.linspace(0.01, 0.99, 50)


@dataclass
class GroupResults:
    """`excess_ece` is the ECE less what chance alone would give. `mean_risk` is behind F_G.

    `size` is the sum of the sampling weights.
    """

    estimates: dict[str, Estimate]
    mean_risk: Estimate
    size: float
    excess_ece: Estimate = _UNTESTED
    calibration: list[CalibrationPoint] = field(default_factory=list)
    smooth_calibration: list[CalibrationPoint] = field(default_factory=list)
    across_thresholds: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class FamilyResults:
    """A family's results for one model at one horizon, beside those of the whole sample."""

    model: str
    horizon: float | None
    family: Family
    groups: list[GroupResults]
    whole: GroupResults

    def __getitem__(self, metric: str) -> list[Estimate]:
        return [group.estimates[metric] for group in self.groups]

    def having(self, metrics: Iterable[str]) -> list[str]:
        """Those of the measures that apply to this model and outcome."""
        return [metric for metric in metrics if metric in self.whole.estimates]


def score_groups(
    data: AuditData,
    families: list[Family],
    multipliers: Multipliers,
    rule: DecisionRule,
    grids: Mapping[tuple[str, int], GroupThresholds],
    *,
    is_calibration_only: bool = False,
) -> list[FamilyResults]:
    """The first family is the whole sample. Only the groups in `grids` get threshold curves.

    With `is_calibration_only`, the other metrics and the threshold curves are left out.
    """
    whole, models = data.evaluation, data.predictions
    measures = {model: _measures(data, model, is_calibration_only) for model in models}
    groups = {
        family: [whole.weighted_group(rows) for rows in family.members] for family in families
    }

    def score_horizon(step: int) -> dict[tuple[str, Family], list[GroupResults]]:
        found: dict[tuple[str, Family], list[GroupResults]] = {}
        risks = {model: each.risk[:, step].copy() for model, each in models.items()}
        thresholds = {}
        for model, risk in risks.items():
            scored, is_score = (
                Scored(risk, whole.at_horizon(step), whole.patients),
                models[model].is_score,
            )
            thresholds[model] = rule.threshold(scored, is_score=is_score)
        for family in families:
            found |= {(model, family): [] for model in models}
            for code, (rows, own) in enumerate(groups[family]):
                weighted = own.at_horizon(step)
                for model, risk in risks.items():
                    part = Scored(risk[rows], weighted, own.patients, thresholds[model])
                    results = _estimate(part, rows, multipliers, data, measures[model])
                    family_grids = grids.get((model, step), {}).get(family)
                    grid = family_grids[code] if family_grids else np.zeros(0)
                    is_score = models[model].is_score
                    if not is_score and results.estimates["observed"].is_known:
                        _add_calibration(results, part, rows, multipliers, grid)
                    if grid.size and not is_calibration_only:
                        _add_threshold_curves(
                            results, part, rows, multipliers, grid, family, is_score
                        )
                    found[model, family].append(results)
        return found

    by_step = map_on_cores(score_horizon, range(len(data.horizons)), len(whole))
    return [
        FamilyResults(model, horizon, family, found[model, family], found[model, families[0]][0])
        for horizon, found in zip(data.horizons, by_step, strict=True)
        for model, family in product(models, families)
    ]


def _add_threshold_curves(
    results: GroupResults,
    scored: Scored,
    rows: Ints,
    multipliers: Multipliers,
    grid: Floats,
    family: Family,
    is_score: bool,
) -> None:
    if not (scored.obstacle("cases") or scored.obstacle("controls")):
        curve = group_curves.across_thresholds(scored, grid, is_score=is_score)
        if family.attributes <= 1 and not is_score:
            curve |= group_curves.net_benefit_bounds(scored, curve, rows, multipliers)
        results.across_thresholds = curve


def _measures(data: AuditData, model: str, is_calibration_only: bool) -> dict[str, Measure]:
    return {
        name: measure
        for name, measure in IN_GROUPS.items()
        if (name in CALIBRATION_METRICS or not is_calibration_only)
        and not (measure.needs_risk and data.predictions[model].is_score)
        and not (measure.needs_time and data.is_label)
        # No hazard is in proportion to a cumulative incidence.
        and not (name == "cox_slope" and data.cohort.outcome.has_competing)
    }


def _estimate(
    scored: Scored,
    rows: Ints,
    multipliers: Multipliers,
    data: AuditData,
    measures: Mapping[str, Measure],
) -> GroupResults:
    facts = _facts(scored, data.is_label, data.cohort.outcome.has_competing)
    estimates = [
        facts["threshold"]
        if measure.needs_threshold and np.isnan(scored.threshold)
        else at_one_horizon(measure, scored, rows, multipliers)
        for measure in measures.values()
    ]
    size, mean = scored.support["rows"], Estimate.missing(scored.patients.too_few)
    if size >= scored.patients.min_group:
        mean = as_estimate(mean_risk(scored), scored, rows, multipliers, size)
    *estimates, mean = multipliers.with_draws([*estimates, mean])
    population = float(scored.rows.outcome.weight @ scored.rows.is_member)
    return GroupResults(facts | dict(zip(measures, estimates, strict=True)), mean, population)


def _add_calibration(
    results: GroupResults, scored: Scored, rows: Ints, multipliers: Multipliers, grid: Floats
) -> None:
    """The curves, and the intervals that take more than a measure's own influences."""
    found = results.estimates
    found |= _bound_by_observed(found)
    bins = [as_estimate(each, scored, rows, multipliers, 0) for each in misfits(scored)]
    noise = np.abs(np.array([each.errors for each in multipliers.with_draws(bins)])).sum(axis=0)
    found["ece"] = ece = _reaching_zero(found["ece"], noise, scored)
    if scored.support["both"] >= OUTCOMES_TO_TEST_A_CURVE:
        excess, errors = ece.value - float(noise.mean()), noise - noise.mean()
        results.excess_ece = Estimate(excess, errors=errors, support=ece.support)
    results.calibration = group_curves.binned_curve(scored, rows, multipliers, grid)
    if found["ici"].is_known and isinstance(curve := scored.once(smooth_curve), SmoothCurve):
        coefficients = group_curves.curve_coefficients(curve, scored, rows, multipliers)
        _, slopes = curve.at(
            np.quantile(scored.ordered_risk[scored.rows.is_counted[scored.order]], _NOISE_POINTS)
        )
        noise = np.abs(slopes.T @ np.array([each.errors for each in coefficients])).mean(axis=0)
        found["ici"] = _reaching_zero(found["ici"], noise, scored)
        results.smooth_calibration = group_curves.smooth_points(curve, coefficients, scored)


def _facts(scored: Scored, is_label: bool, has_competing: bool) -> dict[str, Estimate]:
    """Counts, which have no interval."""
    rows, patients = scored.rows, scored.patients
    status = rows.outcome.at(rows.horizon)
    is_case, is_control, is_past, is_lost = (each & rows.is_member for each in status)
    size, hidden = int(rows.is_member.sum()), Estimate.missing(patients.too_few)
    facts = {
        "n": Estimate(size),
        "events": Estimate(int(is_case.sum())),
        "threshold": Estimate(scored.threshold),
    }
    if np.isnan(scored.threshold):
        facts["threshold"] = Estimate.missing("a threshold needs events, and rows without one")
    if not is_label and size:
        is_shared = not is_past.any() or patients.suffice(is_past)
        if has_competing:
            facts["competing"] = (
                Estimate(int((is_control & ~is_past).sum())) if is_shared else hidden
            )
        facts["censored"] = Estimate(is_lost.sum() / size) if is_shared else hidden
        facts["followed"] = Estimate(int(is_past.sum())) if is_shared else hidden
        obstacle, largest = scored.obstacle("known"), float((rows.ipcw / rows.outcome.weight).max())
        facts["largest_weight"] = Estimate.missing(obstacle) if obstacle else Estimate(largest)
    return facts if patients.suffice(rows.is_member) else dict.fromkeys(facts, hidden)


def _bound_by_observed(found: dict[str, Estimate]) -> dict[str, Estimate]:
    """With few events, the observed risk's own interval decides those of its comparisons."""
    if not found["observed"].has_few_outcomes:
        return {}
    (lower, upper), expected = found["observed"].interval, found["expected"].value
    bounded = {BIAS: replace(found[BIAS], bounds=(lower - expected, upper - expected))}
    if found[RATIO].is_known:
        bounded[RATIO] = replace(found[RATIO], bounds=(lower / expected, upper / expected))
    return bounded


def _reaching_zero(error: Estimate, noise: Floats, scored: Scored) -> Estimate:
    """`noise` is the calibration error that each draw's chance alone would give.

    Noise adds to such an error, so the usual interval would miss zero even for a perfect model.
    """
    widening = students_t(scored.support["both"]) / Z
    lower = error.value - widening * np.quantile(noise, LEVEL)
    upper = error.value + widening * Z * np.sqrt(error.variance)
    return replace(error, bounds=(max(float(lower), 0), min(float(upper), 1)))
