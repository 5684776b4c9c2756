"""Rounding on purpose, and undoing the rounding that storage adds."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]
Rounder = Callable[[Floats], Floats]

_SINGLE_DIGITS = 6  # single precision keeps any decimal of this many digits
_LARGEST_EXACT_POWER = 22


def significant(
    values: ArrayLike, digits: int, rounder: Rounder = np.round, scale: float | None = None
) -> Floats:
    """Round to `digits` significant digits: each value's own, or those of `scale`."""
    numbers = np.asarray(values, dtype=float)
    sizes = np.abs(numbers if scale is None else scale)
    magnitudes = np.floor(np.log10(np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1)))
    places = np.minimum(digits - 1 - magnitudes, _LARGEST_EXACT_POWER)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    # The inner rounding keeps 0.29 * 100 from being floored to 28.
    return rounder(np.round(numbers * up / down, 7)) * down / up + 0.0


def as_written(values: ArrayLike) -> Floats:
    """The short decimals that these numbers stand for.

    Single precision stores 0.7 as 0.699999988, which packages print to 8, 9 or 15 digits, and
    0.1 + 0.2 exceeds 0.3. Either would fall on the wrong side of a threshold, a cut or a horizon.
    Other numbers are left as they are, and none depends on its neighbours.
    """
    numbers = np.array(values, dtype=float, ndmin=1)
    short = significant(numbers, _SINGLE_DIGITS)
    with np.errstate(over="ignore", invalid="ignore"):
        single = short.astype(np.float32).astype(float)
        is_near = (numbers.astype(np.float32) == single) & (numbers != short)
    found, short, single = numbers[is_near], short[is_near], single[is_near]
    forms = (short, single, significant(single, 8), significant(single, 9))
    is_stored = np.any([np.isclose(found, form, rtol=6e-15, atol=0) for form in forms], axis=0)
    numbers[is_near] = np.where(is_stored & (found % 1 != 0), short, found)
    return numbers.reshape(np.shape(values))


def shortest_between(low: float, high: float) -> float:
    """The decimal with the fewest digits, three or more, that is above `low` and at most `high`.

    As a threshold it divides rows as `high` does, without being one patient's value.
    """
    for digits in range(3, 16):
        candidate = float(significant(high, digits, np.floor))
        if low < candidate <= high:
            return candidate
    return high
