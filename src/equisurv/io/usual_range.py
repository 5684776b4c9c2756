"""Which values of a number are usual, and which are possible at all in the same unit."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Bools, Floats, median
from equisurv.core.disclosure import Patients
from equisurv.core.rounding import significant
from equisurv.core.schema import Column, NumericSummary, Range
from equisurv.io.missing_codes import USUAL_CODES

_LEAST_MARGIN = 1 / 3
_POSSIBLE_WIDTHS = 3
_POSSIBLE_SHARE = 0.1  # of a value such as a year, whose range is tiny beside it
_NARROW_RATIO = 5
_OTHER_UNIT = 10
_SKEW = 1.3
MAX_CODE = 10
MIN_SUMMARY_GROUPS = 4  # so that `min_group` patients lie beyond each quartile
_MIN_QUARTILE_RATIO = 0.6  # lower quartile over median; below it, values near zero are plausible
# Multiples of a quartile's distance from the median, on the log scale. The upper tail is longer.
_LOW_LOG_DISTANCE = 8
_HIGH_LOG_DISTANCE = 12
_LOW_MARGINS = (2, 5)
_MIN_LOW_RATIO = 0.2  # shared lowest value over median; below it, the lower tail is heavy
_HIGH_MARGIN = 3


def shared_range(values: Floats, patients: Patients) -> tuple[float, float]:
    """The values from the lowest to the highest that `min_group` patients reach."""
    low, high = -patients.highest_shared(-values), patients.highest_shared(values)
    return min(low, high), max(low, high)


def learn_ranges(values: Floats, patients: Patients) -> tuple[Range, Range]:
    """The usual and the possible range of values, none of them missing.

    Both cover every given value, but show the extremes only to within a factor of two: the range
    that patients share is widened by a third of itself, two thirds, four thirds, and so on.
    """
    if ((values == 0) | (values == 1)).all():
        return Range(0, 1), Range(0, 1)  # any other value is a code, not a larger dose
    low, high = shared_range(values, patients)
    width = max(high - low, float(values.std()))

    def margin(needed: float) -> float:
        doublings = np.ceil(np.log2(max(needed / width / _LEAST_MARGIN, 1)))
        return float(width * _LEAST_MARGIN * 2**doublings)

    least, most = float(values.min()), float(values.max())
    usual_low, usual_high = low - margin(low - least), high + margin(most - high)
    reach = max(_POSSIBLE_WIDTHS * (usual_high - usual_low), _POSSIBLE_SHARE * abs(high))
    possible = Range.around(usual_low - reach, usual_high + reach)
    usual = Range.around(max(usual_low, 0) if least >= 0 else usual_low, usual_high)
    middle = median(values)
    if (
        least > 0
        and low >= _MIN_LOW_RATIO * middle
        and np.quantile(values, 0.25) >= _MIN_QUARTILE_RATIO * middle
    ):
        # An additive margin reaches zero, and would include the values of a larger unit.
        limits = significant([low / divisor for divisor in _LOW_MARGINS], 1, np.floor)
        usual = Range(float(max([usual.low, *limits[limits < least]])), usual.high)
    if least >= 0 and high - middle > _SKEW * (middle - low):
        # A skewed laboratory value is many times its usual size in the sickest patients.
        possible = Range(possible.low, max(possible.high, _OTHER_UNIT * usual.high))
    # A smaller unit shows as a large value, but a larger unit only as a value near zero.
    floor = float(significant(low / _OTHER_UNIT, 1, np.floor))
    if 0 < high <= _NARROW_RATIO * low and possible.low < floor < least:
        return Range(max(usual.low, floor), usual.high), Range(floor, possible.high)
    return usual, possible


def summarize_numbers(values: Floats, patients: Patients) -> NumericSummary | None:
    """Summarize `values`, none of them missing. Returns None if `patients` are too few."""
    if patients.count(np.arange(len(values))) < MIN_SUMMARY_GROUPS * patients.min_group:
        return None
    quartiles = np.quantile(values, [0.25, 0.5, 0.75])
    rounded = significant(quartiles, 3, scale=float(np.ptp(quartiles) or values.std()))
    low = significant(shared_range(values, patients)[0], 2, np.floor)
    summary = NumericSummary(float(low), *rounded.tolist())
    if ((values > 0) & (values < _compute_lower_limit(summary))).any():
        return replace(summary, low=0.0)  # training rows must never be refused
    return summary


def find_shared_codes(values: Floats, patients: Patients) -> list[float]:
    """List the values that `min_group` patients have, if all are integers from 0 to `MAX_CODE`."""
    if not np.isin(values, np.arange(MAX_CODE + 1)).all():
        return []
    codes = np.flatnonzero(patients.suffice_by(values.astype(int)))
    return codes.astype(float).tolist() if len(codes) > 1 else []


def is_impossible(values: Floats, column: Column) -> Bools:
    """Mark the `values` that cannot be in the training unit of `column`. NaN is not marked.

    That includes a code such as -9, where training values were never negative.
    """
    if column.usual is None or column.possible is None:
        return np.zeros(len(values), dtype=bool)
    is_code = (values < -1) & np.isin(values, USUAL_CODES) & (column.usual.low >= 0)
    is_excluded = column.possible.excludes(values) | is_code
    summary = column.summary
    if summary and summary.lower_quartile > 0:
        # A change of unit is a shift on the log scale, which leaves zero as it is.
        upper_limit = (
            summary.median * (summary.upper_quartile / summary.median) ** _HIGH_LOG_DISTANCE
        )
        limits = Range(
            _compute_lower_limit(summary), max(upper_limit, _HIGH_MARGIN * column.usual.high)
        )
        is_excluded |= (values > 0) & limits.excludes(values)
    return is_excluded


def _compute_lower_limit(summary: NumericSummary) -> float:
    """Compute the lowest plausible positive value, or 0 if values near zero are plausible."""
    if min(summary.low, summary.lower_quartile) <= 0:
        return 0.0
    quartile_ratio = summary.lower_quartile / summary.median
    if quartile_ratio < _MIN_QUARTILE_RATIO:
        return 0.0
    low_ratio = summary.low / summary.median
    margin = _LOW_MARGINS[-1] if low_ratio >= _MIN_LOW_RATIO else low_ratio**-2
    return min(summary.median * quartile_ratio**_LOW_LOG_DISTANCE, summary.low / margin)
