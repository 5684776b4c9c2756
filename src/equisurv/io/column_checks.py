"""Checks that a whole column of new rows has the unit and the codes that it had in training.

These checks either raise or do nothing, so they never change a row's prediction.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import MISSING_LABEL, OTHER_LABEL
from equisurv.core.schema import Column, NumericSummary
from equisurv.io.spelling import counted, words_of
from equisurv.io.usual_range import is_impossible

SIGNIFICANCE_LEVEL = 0.001
MIN_ROWS = 5
_MAX_KNOWN_PROPORTION = 0.75  # so an empty column is significant from MIN_ROWS rows on
_NEARLY_EMPTY_RATIO = 0.1

_MIN_NEW_LEVEL_ROWS = 10
_NULL_NEW_LEVEL_PROPORTION = 0.05
_MAX_NEW_LEVEL_PROPORTION = 0.2
_MAX_SINGLE_NEW_LEVEL_PROPORTION = 1 / 3  # a small training cohort may have lacked one level
_MIN_RENAMED_RATIO = 1 / 3
_MIN_SHIFTED_CODE_ROWS = 20
_MAX_SHIFTED_CODES = 6  # on a longer scale, a sicker population can lack the lowest value

NORMAL_QUARTILE = 0.6745
_MAX_DISPERSION_RATIO = 1.75
# The minimum factor, and the minimum shift in standard deviations of the logarithm.
_DEFAULT_UNIT_LIMITS = (1.8, 3.5)
_UNIT_LIMITS_BY_WORD = {
    "age": (6.0, 3.5),  # populations can differ twofold in age, but its units differ by 7 or more
    "weight": (1.8, 2.0),  # pounds and kilograms differ by 2.2, and adult populations by far less
}
_LARGE_FACTOR = 8
_LARGE_FACTOR_MIN_Z = 6


def check_columns(frame: pd.DataFrame, columns: Iterable[Column]) -> None:
    """Raise one InputError that names every column which is empty, or in another unit or coding.

    Args:
        frame: The new rows, typed by the schema.
        columns: The training descriptions of the columns to check.
    """
    errors = {}
    for column in columns:
        if error := _find_mismatch(frame[column.name], column):
            errors[column.name] = error
    _raise_errors(errors)


def check_nearly_empty(frame: pd.DataFrame, columns: Iterable[Column]) -> None:
    """Raise InputError if a column has values in under a tenth as many rows as in training.

    Metrics on such rows would measure the imputation, not the model. The arguments are those of
    `check_columns`.
    """
    errors = {}
    for column in columns:
        known_count = len(_drop_missing(frame[column.name]))
        limit = _NEARLY_EMPTY_RATIO * _get_known_proportion(column) * len(frame)
        if known_count < limit and _is_rarely_known(known_count, len(frame), column):
            errors[column.name] = (
                f"'{column.name}' has a value in only {known_count:,} of {len(frame):,} rows. "
                "Supply its values, or fit a model without it."
            )
    _raise_errors(errors)


def format_override_hint(name: str) -> str:
    """Return the sentence that tells users how to skip the checks of the column `name`."""
    return (
        f"If the column is correct as it is, pass --accept-column '{name}'; in Python, set "
        f"data.attrs['accept_columns'] = ['{name}'] on the pandas DataFrame."
    )


def format_codes(codes: Iterable[float]) -> str:
    """Format numeric codes as a list, such as '0, 1'."""
    return listing((f"{code:.10g}" for code in codes), 12)


def _raise_errors(errors: dict[str, str]) -> None:
    if errors:
        messages = [*errors.values(), format_override_hint(next(iter(errors)))]
        raise InputError("\n".join(messages))


def _drop_missing(values: pd.Series) -> pd.Series:
    return values[values.notna() & (values != MISSING_LABEL)]


def _find_mismatch(values: pd.Series, column: Column) -> str | None:
    known_values = _drop_missing(values)
    if known_values.empty:
        if not _is_rarely_known(0, len(values), column):
            return None
        return (
            f"'{column.name}' is empty in all {counted(len(values))}. Supply its values, or fit a "
            "model without it."
        )
    if column.type == "category":
        return _find_level_mismatch(known_values, column)
    numbers = known_values.to_numpy(float)
    return _find_code_mismatch(numbers, column) or _find_unit_mismatch(numbers, column)


def _get_known_proportion(column: Column) -> float:
    """Return the proportion of training rows with a value, or a default for older formats."""
    if column.shares:
        proportions = dict(zip(column.levels, column.shares, strict=True))
        return 1 - proportions.get(MISSING_LABEL, 0)
    if column.known_proportion is not None:
        return column.known_proportion
    return 0.5 if column.models_missing else 1


def _is_rarely_known(known_count: int, row_count: int, column: Column) -> bool:
    proportion = min(_get_known_proportion(column), _MAX_KNOWN_PROPORTION)
    return bool(bdtr(known_count, row_count, proportion) < SIGNIFICANCE_LEVEL)


def _find_level_mismatch(values: pd.Series, column: Column) -> str | None:
    """Detect many rows with unknown levels, or a training level that an unknown one replaces."""
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    new_counts = counts[~counts.index.isin(column.levels)]
    new_count = int(new_counts.sum())
    may_be_rare_level = len(new_counts) == 1 or OTHER_LABEL in column.levels
    if not new_count or (new_count < _MIN_NEW_LEVEL_ROWS and may_be_rare_level):
        return None

    proportions = pd.Series(column.shares or 1.0, column.levels, dtype=float)
    proportions = proportions.drop(MISSING_LABEL, errors="ignore")
    proportions = proportions / proportions.sum()
    pooled_proportion = proportions.get(OTHER_LABEL, 0.0)
    proportions = proportions.drop(OTHER_LABEL, errors="ignore")
    excess = new_count / len(values) - pooled_proportion
    null_proportion = max(pooled_proportion, _NULL_NEW_LEVEL_PROPORTION)
    p_value = bdtrc(new_count - 1, len(values), null_proportion)
    may_be_pooled = OTHER_LABEL in column.levels and new_counts.max() < _MIN_NEW_LEVEL_ROWS
    max_excess = (
        _MAX_NEW_LEVEL_PROPORTION if len(new_counts) > 1 else _MAX_SINGLE_NEW_LEVEL_PROPORTION
    )
    has_many_new = excess > max_excess and p_value < SIGNIFICANCE_LEVEL and not may_be_pooled
    absent_proportion = proportions[~proportions.index.isin(counts.index)].sum()
    has_renamed_level = (
        new_count >= _MIN_NEW_LEVEL_ROWS
        and (1 - absent_proportion) ** len(values) < SIGNIFICANCE_LEVEL
        and excess >= _MIN_RENAMED_RATIO * absent_proportion
    )
    if not (has_many_new or has_renamed_level):
        return None
    return (
        f"'{column.name}' has the levels {listing(counts.index, 12)} here, and had "
        f"{listing(proportions.index, 12)} in training: {new_count:,} of {counted(len(values))} "
        "match no training level. Recode it."
    )


def _find_code_mismatch(numbers: Floats, column: Column) -> str | None:
    """Detect the training codes shifted by one, as in 1/2 for 0/1, or mostly impossible codes."""
    if not column.codes:
        return None
    observed_codes = np.unique(numbers)
    codes = np.array(column.codes)
    is_shifted = any(
        np.isin(codes + shift, observed_codes).all() and vacated_code not in observed_codes
        for shift, vacated_code in ((1, codes.min()), (-1, codes.max()))
    )
    is_conclusive = len(codes) == 2 or (
        len(codes) <= _MAX_SHIFTED_CODES and len(numbers) >= _MIN_SHIFTED_CODE_ROWS
    )
    if not ((is_shifted and is_conclusive) or _is_mostly_impossible(numbers, column)):
        return None
    return (
        f"'{column.name}' has the codes {format_codes(observed_codes)} here, and had "
        f"{format_codes(codes)} in training. Recode it."
    )


def _find_unit_mismatch(numbers: Floats, column: Column) -> str | None:
    if len(numbers) < MIN_ROWS:
        return None
    summary = column.summary
    is_rescaled = summary is not None and _is_rescaled(numbers, summary, column.name)
    if not (is_rescaled or _is_mostly_impossible(numbers, column)):
        return None
    reference = f"a median of {summary.median:.4g}" if summary else f"the range {column.usual}"
    return (
        f"'{column.name}' has a median of {np.median(numbers):.4g} here, and had {reference} in "
        "training. Check its unit, or name a code for missing values with --missing-value."
    )


def _is_mostly_impossible(numbers: Floats, column: Column) -> bool:
    return len(numbers) >= MIN_ROWS and bool(is_impossible(numbers, column).mean() > 0.5)


def _is_rescaled(numbers: Floats, summary: NumericSummary, name: str) -> bool:
    """Test whether `numbers` look like the training values multiplied by a constant.

    A change of unit shifts the logarithms and keeps their dispersion. A subset of the training
    population that is shifted as far has a much smaller dispersion.
    """
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75])
    training_quartiles = np.array([summary.lower_quartile, summary.median, summary.upper_quartile])
    # Rescaling keeps the signs.
    if summary.median <= 0 or ((quartiles > 0) != (training_quartiles > 0)).any():
        return False
    start = 0 if summary.lower_quartile > 0 else 1
    log_sd = _estimate_log_sd(quartiles[start:])
    training_log_sd = _estimate_log_sd(training_quartiles[start:])
    if max(log_sd, training_log_sd) >= _MAX_DISPERSION_RATIO * min(log_sd, training_log_sd):
        return False
    log_factor = abs(np.log(quartiles[1] / summary.median))
    shift = log_factor / training_log_sd
    if log_factor >= np.log(_LARGE_FACTOR) and shift * len(numbers) ** 0.5 >= _LARGE_FACTOR_MIN_Z:
        return True
    words = words_of(name).split()
    min_factor, min_shift = next(
        (limits for word, limits in _UNIT_LIMITS_BY_WORD.items() if word in words),
        _DEFAULT_UNIT_LIMITS,
    )
    return bool(log_factor >= np.log(min_factor) and shift >= min_shift)


def _estimate_log_sd(quartiles: Floats) -> float:
    """Estimate the standard deviation of the logarithm from consecutive positive quartiles."""
    return float(np.diff(np.log(quartiles)).mean() / NORMAL_QUARTILE)
