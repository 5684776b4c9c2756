"""The times at which the SuperLearner's networks and forest are fitted.

A leaf of the forest stores a curve at these times, so they obey the rule for a curve's knots.
"""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.disclosure import Patients
from equisurv.core.rounding import significant
from equisurv.models.curve_knots import PatientTimes, build_geometric_grid, select_spaced_times
from equisurv.models.encoded_rows import EncodedRows, Split
from equisurv.models.predictor import Predictor

_EVENT_QUANTILES = np.array([0.04, 0.12, 0.22, 0.33, 0.44, 0.55, 0.66, 0.77, 0.87, 0.94, 0.99])
_MIN_QUANTILE_DISTANCE = 0.04
_MIN_AT_RISK = 20
_MAX_DURATION_RATIO = 2
_GAP_BISECTIONS = 2


def select_time_grid(split: Split) -> Floats:
    """Return horizons and times near quantiles of the event times, `min_group` events apart."""
    rows = split.train
    end = Patients(rows.clusters, max(split.min_group, _MIN_AT_RISK)).curve_end(rows.outcome)
    events = _select_events(rows, rows.outcome.event)
    horizons = select_spaced_times(events, np.array(split.horizons), split.min_group)
    event_times = events.times[events.times < end]
    if not len(event_times):
        return horizons
    horizon_quantiles = np.searchsorted(event_times, horizons, "right") / len(event_times)
    distances = np.abs(_EVENT_QUANTILES[:, None] - horizon_quantiles).min(axis=1, initial=1)
    quantiles = _EVENT_QUANTILES[distances > _MIN_QUANTILE_DISTANCE]
    origin = _estimate_origin(rows)
    candidates = np.union1d(
        build_geometric_grid(origin, end), events.find_tied_times(split.min_group)
    )
    candidates = candidates[(candidates > origin) & (candidates < end)]

    def add_times(grid: Floats, requested_times: Floats) -> Floats:
        indices = np.searchsorted(candidates, requested_times)
        new_times = candidates[np.unique(indices[indices < len(candidates)])]
        return select_spaced_times(events, new_times, split.min_group, grid)

    grid = add_times(horizons, event_times[(quantiles * len(event_times)).astype(int)])
    # A wide gap is where the hazard falls, as after surgery, and interpolation is least accurate.
    for _ in range(_GAP_BISECTIONS):
        durations = grid[grid > origin] - origin
        is_wide_gap = durations[1:] > _MAX_DURATION_RATIO * durations[:-1]
        grid = add_times(grid, origin + np.sqrt(durations[1:] * durations[:-1])[is_wide_gap])
    return grid


def smooth_competing_targets(split: Split, targets: Floats) -> Floats:
    """Interpolate each row's competing incidence between times `min_group` such events apart.

    Args:
        split: Its horizons are the time grid.
        targets: As from `build_targets`, with shape (rows, causes * times).

    Returns:
        Targets of the same shape and weighted mean. The event of interest's are unchanged.
    """
    if split.causes == 1:
        return targets
    rows = split.train
    times = np.array(split.horizons)
    knots = select_spaced_times(
        _select_events(rows, rows.outcome.competing), times, split.min_group
    )
    without_event, event_free = np.hsplit(targets, 2)
    incidence = without_event - event_free
    mean_incidence = np.average(incidence, axis=0, weights=rows.outcome.weight)
    deviations = (incidence - mean_incidence)[:, np.isin(times, knots)]
    knot_times = np.append(_estimate_origin(rows), knots)
    basis = [np.interp(times, knot_times, unit) for unit in np.eye(len(knot_times))]
    smoothed_incidence = mean_incidence + deviations @ np.array(basis)[1:]
    return np.hstack([without_event, without_event - smoothed_incidence])


def shift_stored_time_grid(predictor: Predictor, origin: float) -> Predictor:
    """Move the grid times of a SuperLearner of format 2, which were patients' event times.

    The horizons, and so the risks at them, are unchanged. So is any other kind of model.
    """

    def shift_member_times(member: Predictor) -> Predictor:
        times = member.horizons.copy()
        for index in np.flatnonzero(~np.isin(times, predictor.horizons)):
            lower = times[index - 1] if index else origin
            upper = times[index + 1] if index + 1 < len(times) else np.inf
            candidates = build_geometric_grid(origin, 2 * times[index])
            candidates = candidates[(candidates > lower) & (candidates < upper)]
            if len(candidates):
                times[index] = candidates[np.abs(candidates - times[index]).argmin()]
            else:
                times[index] = (lower + upper) / 2
        return replace(member, horizons=times)

    return predictor.converted(shift_member_times)


def _select_events(rows: EncodedRows, is_event: Bools) -> PatientTimes:
    return PatientTimes.from_arrays(rows.outcome.time[is_event], rows.patient[is_event])


def _estimate_origin(rows: EncodedRows) -> float:
    """Return a round time before the first exit. It is 0 unless the time scale is such as age."""
    first_exit = rows.outcome.time.min()
    scale = float(np.median(rows.outcome.time) - first_exit)
    return float(significant(first_exit, 1, np.floor, scale=scale))
