"""Merge the steps of a model's baseline curves, so that they identify no patient."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.disclosure import Patients
from equisurv.core.notes import warn
from equisurv.core.rounding import significant
from equisurv.models.curve_knots import (
    CauseKnots,
    PatientTimes,
    find_decodable_intervals,
    round_down_end_time,
    select_knots,
)
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.incidence_correction import DEFAULT_MAX_LOG_HAZARD
from equisurv.models.links import HazardLink
from equisurv.models.predictor import Predictor
from equisurv.models.regressions import HELD
from equisurv.models.super_learner import MEMBERS, StackedPredictor
from equisurv.stats.cox_regression import Baseline, InterpolatedBaseline, relative_risk

# A rounded increment is known to within 1/8 to 1/4 of one event's contribution.
_ROUNDING_STEPS_PER_EVENT = 4
_SPARSE_COVARIANCE_DIGITS = 5
_DECODABLE_COVARIANCE_DIGITS = 3
_DECODABLE_MEAN_RESOLUTION = 0.01
_AXIS_MARGIN = 1.0  # a spline is least accurate near its boundary
_MIN_INCREMENT = 1e-12


def select_curve_knots(
    predictor: Predictor, rows: EncodedRows, origin: float, min_group: int
) -> list[CauseKnots]:
    """Return each cause's knots for a newly fitted `predictor`.

    Args:
        predictor: A model whose baseline curves are step functions.
        rows: The rows that those curves were estimated from.
        origin: The time that risks count from.
        min_group: The minimum number of patients with an event between knots.
    """
    outcome = rows.outcome
    exits = PatientTimes.from_arrays(outcome.time, rows.patient)
    end_limit = Patients(rows.clusters, min_group).curve_end(outcome)
    tied_exits = exits.find_tied_times(min_group)
    # curve_end is rounded down to three digits.
    tied_exits = tied_exits[significant(tied_exits, 3, np.floor) <= end_limit]
    end = float(tied_exits.max(initial=round_down_end_time(origin, end_limit)))
    required_knots = _build_required_knots(predictor, origin, end)
    step_times = predictor.baseline.times
    knots_by_cause = []
    for cause, max_log_hazard in enumerate(_compute_max_log_hazards(predictor, rows), start=1):
        is_event = outcome.cause == cause
        events = PatientTimes.from_arrays(outcome.time[is_event], rows.patient[is_event])
        tied_times = np.intersect1d(events.find_tied_times(min_group), step_times)
        # In a large cohort the baseline holds a subset of the event times.
        events = replace(events, times=step_times[np.searchsorted(step_times, events.times)])
        knots = select_knots(events, required_knots, tied_times, origin, min_group)
        cause_knots = _describe_knots(knots, events, exits, predictor, min_group)
        knots_by_cause.append(replace(cause_knots, max_log_hazard=max_log_hazard))
    return knots_by_cause


def select_stored_curve_knots(
    predictor: Predictor, origin: float, end: float | None, min_group: int
) -> list[CauseKnots]:
    """Return each cause's knots for a model of format 1 or 2, which store no event counts.

    Each step counts as one patient's event, which undercounts tied events. Values at the horizons
    are never rounded, because a single step may hold many events.

    Args:
        predictor: A model whose baseline curves are step functions.
        origin: The time that risks count from.
        end: The last time with `min_group` patients at risk, or None if it was not stored.
        min_group: The minimum number of steps between knots.
    """
    step_times = predictor.baseline.times
    is_step = np.diff(_get_additive_curves(predictor).hazard, axis=0, prepend=0) > _MIN_INCREMENT
    exit_times = step_times[is_step.any(axis=1)]
    exits = PatientTimes(exit_times, np.arange(len(exit_times)))
    if end is None:
        end = Patients(min_group=min_group).highest_shared(exit_times)
    required_knots = _build_required_knots(predictor, origin, round_down_end_time(origin, end))
    knots_by_cause = []
    for is_event in is_step.T:
        events = PatientTimes(step_times[is_event], np.flatnonzero(is_event))
        knots = select_knots(events, required_knots, np.zeros(0), origin, min_group)
        cause_knots = _describe_knots(knots, events, exits, predictor, min_group)
        is_after_horizons = knots[:-1] >= predictor.horizons[-1]
        cause_knots = replace(cause_knots, is_rounded=cause_knots.is_rounded & is_after_horizons)
        knots_by_cause.append(cause_knots)
    if any(cause_knots.is_decodable.any() for cause_knots in knots_by_cause):
        message = (
            f"This model's horizons have fewer than {min_group} distinct event times between "
            "them, so its risks at the horizons may identify a patient. Fit it again before "
            "sharing it."
        )
        warn([message])
    return knots_by_cause


def _compute_max_log_hazards(predictor: Predictor, rows: EncodedRows) -> list[float]:
    """Return, for each cause, a limit of the incidence correction's axis that covers `rows`."""
    if isinstance(predictor, StackedPredictor):
        predictor = predictor.members[MEMBERS[0]]
    if predictor.causes == 1 or not predictor.link.scales_baseline:
        return [DEFAULT_MAX_LOG_HAZARD] * predictor.causes
    max_risks = relative_risk(predictor.outputs(rows.x).max(axis=0))
    max_hazards = max_risks * predictor.baseline.at(predictor.horizons[-1])
    limits = np.log(max_hazards.clip(min=1)) + _AXIS_MARGIN
    return limits.clip(min=DEFAULT_MAX_LOG_HAZARD).tolist()


def _build_required_knots(predictor: Predictor, origin: float, end: float) -> Floats:
    """The first knot precedes `origin`, so that the first interval holds any events at `origin`."""
    last_time = max(end, predictor.horizons[-1])
    return np.unique([np.nextafter(origin, -np.inf), *predictor.horizons, last_time])


def _describe_knots(
    knots: Floats, events: PatientTimes, exits: PatientTimes, predictor: Predictor, min_group: int
) -> CauseKnots:
    event_counts = events.count_patients_between(knots)
    is_sparse = (event_counts > 0) & (event_counts < min_group)
    last_horizon = predictor.horizons[-1]
    # A sparse increment after the last horizon is always rounded, so it decodes no earlier one.
    earlier_events = events.select_interval(-np.inf, last_horizon)
    is_decodable = find_decodable_intervals(earlier_events, exits, knots, min_group)
    is_rounded = is_decodable | (is_sparse & (knots[:-1] >= last_horizon))
    return CauseKnots(knots, event_counts, is_sparse, is_decodable, is_rounded)


def merge_curve_steps(
    predictor: Predictor, knots_by_cause: list[CauseKnots], origin: float
) -> Predictor:
    """Return `predictor` with baseline curves that are linear between the given knots.

    Risks at the horizons are unchanged, except where `CauseKnots.is_rounded` flags an interval.
    """

    def merge_member(member: Predictor) -> Predictor:
        baseline = _build_merged_baseline(member, knots_by_cause, origin)
        if not member.link.scales_baseline:
            return replace(member, baseline=baseline)
        # An older SuperLearner's Cox member has the horizons of the other members.
        merged = replace(member, horizons=predictor.horizons, baseline=baseline)
        if member.causes > 1:
            reference = _rescale_steps(member.baseline, baseline, predictor.horizons)
            link = HazardLink(predictor.horizons, baseline)
            limits = [cause_knots.max_log_hazard for cause_knots in knots_by_cause]
            merged = replace(merged, incidence_correction=link.fit_correction(reference, limits))
        if member.covariance is not None:
            covariance = [
                _round_covariance(member, cause_index, cause_knots)
                for cause_index, cause_knots in enumerate(knots_by_cause)
            ]
            merged = replace(merged, covariance=np.array(covariance))
        return merged

    return predictor.converted(merge_member)


def _stores_incidence(predictor: Predictor) -> bool:
    """Whether the baseline's columns are -log(1 - cumulative incidence) and -log(survival)."""
    return predictor.causes > 1 and not predictor.spec.fits_whole_curves


def _get_additive_curves(predictor: Predictor) -> Baseline:
    """Return one column for each cause, which increases only at that cause's events."""
    if not _stores_incidence(predictor):
        return predictor.baseline
    incidences = -np.expm1(-predictor.baseline.hazard)
    return Baseline(predictor.baseline.times, np.diff(incidences, axis=1, prepend=0))


def _build_merged_baseline(
    predictor: Predictor, knots_by_cause: list[CauseKnots], origin: float
) -> InterpolatedBaseline:
    """Each cause is interpolated between its own knots, and tabulated at those of all causes."""
    curves = _get_additive_curves(predictor)
    times = np.unique([origin, *(time for knots in knots_by_cause for time in knots.times[1:])])
    columns = []
    for cause_index, knots in enumerate(knots_by_cause):
        values = _round_increments(curves.at(knots.times)[:, cause_index], knots)
        knot_times = knots.times.clip(min=origin)
        first_index = int(knot_times[1] == origin)
        columns.append(np.interp(times, knot_times[first_index:], values[first_index:]))
    hazard = np.column_stack(columns)
    if _stores_incidence(predictor):
        hazard = -np.log((1 - hazard.cumsum(axis=1)).clip(min=_MIN_INCREMENT))
    return InterpolatedBaseline(times, hazard)


def _round_increments(values: Floats, knots: CauseKnots) -> Floats:
    """Round a cumulative curve at the end of each interval that `knots.is_rounded` flags."""
    is_nonempty = knots.event_counts > 0
    levels = np.append(0.0, values[1:][is_nonempty])
    increments = np.diff(levels).clip(min=_MIN_INCREMENT) / knots.event_counts[is_nonempty]
    smaller_increments = np.minimum(increments, np.append(increments[1:], np.inf))
    resolutions = 2 ** np.floor(np.log2(smaller_increments / _ROUNDING_STEPS_PER_EVENT))
    is_rounded = knots.is_rounded[is_nonempty]
    rounded_levels = np.round(levels[1:] / resolutions) * resolutions
    levels[1:] = np.where(is_rounded, rounded_levels, levels[1:])
    return levels[np.cumulative_sum(is_nonempty, include_initial=True)]


def _rescale_steps(steps: Baseline, merged: Baseline, horizons: Floats) -> Baseline:
    """Return the step function that equals `merged` at the horizons, where it may be rounded."""
    exact_values = np.insert(steps.at(horizons), 0, 0, axis=0)
    merged_values = np.insert(merged.at(horizons), 0, 0, axis=0)
    columns = map(np.interp, steps.hazard.T, exact_values.T, merged_values.T, strict=True)
    return Baseline(steps.times, np.column_stack(list(columns)))


def _round_covariance(predictor: Predictor, cause_index: int, knots: CauseKnots) -> Floats:
    """Round the covariance of the log baseline hazard at horizons with few events between them.

    Its variance holds the sum of the squared Breslow increments, which separates two events. Its
    covariance with the coefficients holds the mean covariates of the risk set at each event.
    """
    assert predictor.covariance is not None
    covariance = predictor.covariance[cause_index].copy()
    size = len(predictor.coefficients)
    baseline_block = covariance[size:, size:]
    cross_block = covariance[:size, size:]
    ridge = predictor.weights.get("ridge")
    if ridge is not None and (ridge[:, cause_index] == HELD).all():
        covariance[:size] = 0
        covariance[:, :size] = 0
    is_before_last_horizon = knots.times[:-1] < predictor.horizons[-1]
    if knots.is_decodable.any():
        baseline_block[:] = significant(baseline_block, _DECODABLE_COVARIANCE_DIGITS)
        resolutions = _DECODABLE_MEAN_RESOLUTION * covariance.diagonal()[:size, None]
        resolutions = resolutions.clip(min=np.finfo(float).tiny)
        cross_block[:] = np.round(cross_block / resolutions) * resolutions
        covariance[size:, :size] = cross_block.T
    elif (knots.is_sparse & is_before_last_horizon).any():
        baseline_block[:] = significant(baseline_block, _SPARSE_COVARIANCE_DIGITS)
    return covariance
