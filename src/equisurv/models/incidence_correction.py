"""Keep the cumulative incidence at the horizons unchanged when two causes' steps are merged.

A cause-specific Cox model's cumulative incidence depends on the order of the two causes' steps,
which merging discards. The resulting difference is a smooth function of the two log relative
hazards, so a rounded table of it replaces the individual steps.
"""

import numpy as np

from equisurv.core.arrays import Floats

# The table's axes are the log of a patient's cumulative hazard of each cause at the last horizon.
# A larger maximum than the patients need would resolve the earliest steps.
DEFAULT_MAX_LOG_HAZARD = 5.0
_MIN_LOG_HAZARD = -12
_POINTS_PER_UNIT = 3
CORRECTION_DECIMALS = 6
_SPLINE_DEGREE = 5


def build_log_hazard_axis(max_log_hazard: float) -> Floats:
    """Return an axis of a correction table, up to `max_log_hazard` rounded up to an integer."""
    return _build_axis(int(np.ceil(max_log_hazard) - _MIN_LOG_HAZARD) * _POINTS_PER_UNIT + 1)


def _build_axis(point_count: int) -> Floats:
    return _MIN_LOG_HAZARD + np.arange(point_count) / _POINTS_PER_UNIT


def interpolate_correction(table: Floats, log_hazards: Floats) -> Floats:
    """Evaluate a correction table.

    Args:
        table: Shape (horizons, points of the first cause's axis, points of the second's).
        log_hazards: Positions on the two axes, with shape (rows, 2). They are clipped to the grid.

    Returns:
        The interpolated values, with shape (rows, horizons).
    """
    from scipy.interpolate import RectBivariateSpline  # only competing risks need this import

    axes = [_build_axis(point_count) for point_count in table.shape[1:]]
    positions = log_hazards.clip(_MIN_LOG_HAZARD, [axis[-1] for axis in axes])
    columns = []
    for values in table:
        spline = RectBivariateSpline(*axes, values, kx=_SPLINE_DEGREE, ky=_SPLINE_DEGREE)
        columns.append(spline.ev(positions[:, 0], positions[:, 1]))
    return np.column_stack(columns)


def rescale_incidence(
    incidence: Floats, times: Floats, horizons: Floats, uncorrected: Floats, corrected: Floats
) -> Floats:
    """Rescale cumulative incidence curves between horizons, so that they remain monotonic.

    Args:
        incidence: The uncorrected curves at `times`, with shape (rows, times).
        times: The times of the columns of `incidence`.
        horizons: The times of the columns of `uncorrected` and `corrected`.
        uncorrected: The same curves at the horizons, with shape (rows, horizons).
        corrected: The values that the result has at the horizons, with the same shape.

    Returns:
        The corrected curves, with shape (rows, times).
    """
    uncorrected = np.insert(uncorrected, 0, 0, axis=1)
    corrected = np.maximum.accumulate(np.insert(corrected, 0, 0, axis=1), axis=1)
    increments = np.diff(uncorrected, axis=1)
    scales = np.divide(
        np.diff(corrected, axis=1), increments, out=np.ones_like(increments), where=increments > 0
    )
    scales = np.column_stack([scales, np.ones(len(scales))])
    indices = np.searchsorted(horizons, times, "right")
    return corrected[:, indices] + scales[:, indices] * (incidence - uncorrected[:, indices])
