"""The times at which survival is predicted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats, check_horizons
from equisurv.core.errors import InputError, listing
from equisurv.core.outcome import Outcome
from equisurv.core.time_origin import check_no_gap

QUARTILES = (0.25, 0.5, 0.75)


def default_horizons(time: Floats, quantiles: Sequence[float] = QUARTILES) -> Floats:
    """Quantiles of the observed times, all distinct and short of the end of follow-up."""
    earlier = time[time < time.max()]
    if not earlier.size:
        raise InputError(f"Every row has the time {time.max():g}, so there is nothing to predict.")
    for candidates in (time, earlier, np.unique(earlier)):
        horizons = np.unique(np.quantile(candidates, quantiles))
        if len(horizons) == len(quantiles) and horizons[-1] < time.max():
            break
    return horizons


def usable_horizons(horizons: ArrayLike, outcome: Outcome, origin: float = 0) -> Floats:
    """The requested horizons in order, unless nobody is followed to one of them."""
    values, end = check_horizons(np.unique(np.asarray(horizons))), outcome.time.max()
    is_cut_off = outcome.censored[outcome.time == end].any()
    late = values[values > end if is_cut_off else values >= end]
    if late.size:
        raise InputError(
            f"Follow-up does not reach past the horizon {listing(f'{value:g}' for value in late)}. "
            f"Usable horizons run from {outcome.time.min():g} to "
            f"{'' if is_cut_off else 'just under '}{end:g}."
        )
    check_no_gap(outcome, values[-1])
    if origin and values[0] <= origin:
        raise InputError(
            f"Risk counts from time {origin:g}, so the horizon {values[0]:g} is too early. A "
            "horizon is on the scale of the times: with age as that scale, it is an age."
        )
    return values
