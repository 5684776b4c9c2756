"""The types of arrays, and checks on those that users pass."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from equisurv.core.errors import InputError, listing
from equisurv.core.rounding import as_written

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]


def as_floats(values: ArrayLike, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None


def as_times(values: ArrayLike, name: str) -> Floats:
    """Times in single precision must not slip past a horizon that they equal."""
    times = as_floats(values, name)
    return as_written(times) if getattr(values, "dtype", None) in (np.float32, "Float32") else times


def check_same_rows(**given: Any) -> None:
    """Rows are paired by position, so refuse pandas objects whose labels say otherwise."""
    indexed = [(name, each.index) for name, each in given.items() if hasattr(each, "iloc")]
    for (name, index), (other_name, other) in combinations(indexed, 2):
        if len(index) != len(other) or index.equals(other):
            continue
        # One of them may just have lost its labels, as `reset_index` does.
        is_reset = any(list(each) == list(range(len(each))) for each in (index, other))
        if not is_reset or index.isin(other).all():
            raise InputError(
                f"{other_name} and {name} have different indexes, so their rows may not match. "
                f"Pass {other_name}.loc[{name}.index], or {other_name}.to_numpy() if the rows are "
                "in the same order."
            )


def check_horizons(horizons: ArrayLike) -> Floats:
    values = np.atleast_1d(as_times(horizons, "horizons"))
    is_usable = values.ndim == 1 and values.size and np.isfinite(values).all() and values[0] >= 0
    if not is_usable or (np.diff(values) <= 0).any():
        raise InputError(f"Horizons must be increasing times from zero up; got {listing(values)}.")
    return values


def check_survival(survival: ArrayLike, rows: int | None = None) -> Floats:
    """Survival probabilities with shape (rows, horizons)."""
    values = as_floats(survival, "survival")
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not values.size or rows not in (None, len(values)):
        wanted = f"({rows or 'rows'}, horizons)"
        raise InputError(f"survival must have shape {wanted}; it has {values.shape}.")
    if not (values.min() >= 0 and values.max() <= 1):
        raise InputError(
            "survival must hold probabilities from 0 to 1, with none missing; "
            f"it runs from {values.min():g} to {values.max():g}."
        )
    return values


def check_weights(weights: ArrayLike | None, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    values = as_floats(weights, "weights")
    if values.shape != (rows,) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise InputError(f"weights must be {rows:,} finite numbers from zero up, not all zero.")
    return values


def crossed_codes(codes: Ints) -> Ints:
    """Number from zero, in sorted order, the combinations that occur in the columns of `codes`."""
    crossed = np.zeros(len(codes), dtype=np.int64)
    for column in codes.T:
        combined = crossed * (int(column.max(initial=0)) + 1) + column
        crossed = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
    return crossed


def rows_by_code(codes: Ints, size: int = 0) -> list[Ints]:
    """The rows that have each code from zero up."""
    ends = np.cumsum(np.bincount(codes, minlength=size))
    keys = codes.astype(np.int16) if len(ends) < 2**15 else codes  # NumPy sorts those by radix
    return list(np.split(np.argsort(keys, kind="stable"), ends[:-1]))


def lowest_quantiles(values: Floats, shares: ArrayLike, weights: Floats | None = None) -> Floats:
    """The least values that so much of the weight does not exceed."""
    if weights is None or weights.min() == weights.max():  # a full sort is the quicker here
        places = np.ceil(np.multiply(shares, len(values)) - 1e-9).astype(int) - 1
        return np.sort(values)[places.clip(min=0)]
    return np.quantile(values, shares, method="inverted_cdf", weights=weights)  # type: ignore[call-overload]


def median(values: Floats) -> float:
    """NumPy's takes several times as long, as it selects more than one place."""
    parted, middle = np.partition(values, len(values) // 2), len(values) // 2
    return float(
        parted[middle] if len(values) % 2 else (parted[:middle].max() + parted[middle]) / 2
    )
