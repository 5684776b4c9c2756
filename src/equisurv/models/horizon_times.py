"""Validate prediction times for a model that is fitted only at its horizons.

Such a model has no evidence on when, between two horizons, a given patient's risk accrues.
"""

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, listing

_RELATIVE_TOLERANCE = 1e-6


def find_nearest_times(times: Floats, usable_times: Floats) -> Floats:
    """Return the element of the ascending `usable_times` that is nearest to each of `times`."""
    midpoints = (usable_times[1:] + usable_times[:-1]) / 2
    return usable_times[np.searchsorted(midpoints, times)]


def find_unusable_times(times: Floats, usable_times: Floats) -> Floats:
    """Return those of `times` that differ from all `usable_times` by more than rounding."""
    nearest_times = find_nearest_times(times, usable_times)
    return times[~np.isclose(times, nearest_times, rtol=_RELATIVE_TOLERANCE, atol=0)]


def describe_unusable_times(unusable_times: Floats, usable_times: Floats) -> str:
    """Return a message that names the usable times, and how to predict at the others."""
    return (
        f"This model was fitted only at its horizons, so it has no evidence on the risk at time "
        f"{_format_times(unusable_times)}. The usable times are {_format_times(usable_times)}. Fit "
        "it again with the required times in horizons= (--horizon in a study), or use CoxPH, "
        "SplineCox or SuperLearner, which fit whole curves."
    )


def check_horizon_times(times: Floats, usable_times: Floats) -> None:
    """Raise InputError unless each of `times` is one of the ascending `usable_times`."""
    unusable_times = find_unusable_times(times, usable_times)
    if len(unusable_times):
        raise InputError(describe_unusable_times(unusable_times, usable_times))


def _format_times(times: Floats) -> str:
    return listing([f"{time:.10g}" for time in times], 20)
