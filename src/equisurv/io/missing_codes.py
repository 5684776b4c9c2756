"""Numbers such as 999 or -9 that stand for a missing value, and would be read as measurements."""

import re
from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd

from equisurv.core.errors import InputError, listing
from equisurv.io.numbers import FEW_VALUES
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import where

_FORM = re.compile(r"-[13]|-?([789]|9+[6-9]|88+|77+)(\.9+)?")
_HEAP = 3  # rows that share one value beyond the others
_RARE_SHARE = 0.15  # -1, 0 and 1 is a common coding, in which -1 is seldom so rare
_SPIKE = 5  # how many times its neighbours' rows a value among the others must have


def _usual_codes() -> np.ndarray:
    stems = [digit * length for digit in "789" for length in range(1, 9)]
    stems += ["9" * length + last for length in range(1, 8) for last in "678"]
    parts = product(("", "-"), ["1", "3", *stems], ("", ".9", ".99"))
    texts = map("".join, parts)
    return np.unique([float(text) for text in texts if _FORM.fullmatch(text)])


USUAL_CODES = _usual_codes()


def find_codes(numbers: pd.Series) -> list[float]:
    """The values that have the form of such a code, and stand apart from the column's others."""
    ordered = np.sort(numbers.to_numpy(float, na_value=np.nan))
    if not (
        np.searchsorted(ordered, USUAL_CODES) < np.searchsorted(ordered, USUAL_CODES, "right")
    ).any():
        return []
    values, counts = np.unique(ordered[~np.isnan(ordered)], return_counts=True)
    has_form = np.isin(values, USUAL_CODES)
    is_ordinary, codes = ~has_form, []
    # Outward from zero, so that 97 and 98 can lead up to an age of 99.
    for place in sorted(np.flatnonzero(has_form), key=lambda place: abs(values[place])):
        others = values[is_ordinary], counts[is_ordinary]
        if len(others[0]) > 1 and _stands_apart(values[place], counts[place], *others):
            codes.append(float(values[place]))
        else:
            is_ordinary[place] = True
    return codes


def refuse_codes(sheet: Sheet, columns: Iterable[pd.Series]) -> None:
    """Stop at any code that the user has not ruled on."""
    found = {
        str(column.name): (column, codes)
        for column in columns
        if "" not in sheet.missing_values.get(str(column.name), ())
        if pd.api.types.is_numeric_dtype(column) and (codes := find_codes(column))
    }
    if not found:
        return
    faults = (
        f"'{name}' holds {listing(f'{code:.10g}' for code in codes)} in "
        f"{where(column.index[column.isin(codes)])}"
        for name, (column, codes) in found.items()
    )
    name, (_, codes) = next(iter(found.items()))
    raise InputError(
        f"{listing(faults, 20)}, apart from the other values, like a code for a missing value. If "
        f"it is one, pass --missing-value '{name}={codes[0]:.10g}'; if it is a real value, pass "
        f"--missing-value '{name}='. In Python and in a config, the key is missing_values."
    )


def _stands_apart(value: float, count: int, others: np.ndarray, counts: np.ndarray) -> bool:
    low, high = others[0], others[-1]
    gap, span = max(value - high, low - value), high - low
    if value < 0 <= low:
        is_three_way = value == -1 and low == 0 and len(others) <= FEW_VALUES
        return not is_three_way or count < _RARE_SHARE * counts.sum()
    if abs(value) < FEW_VALUES:
        return gap > 2 * span + 1 or (count > 1 and gap >= 4 and len(others) <= FEW_VALUES)
    nearby = counts[np.abs(others - value) < abs(value) / 10]
    if count >= _SPIKE * nearby.max(initial=2) and len(others) > FEW_VALUES:
        return True
    is_outward = value > high if value > 0 else value < low
    widths = 2 if abs(value) < 100 else 0.5
    return is_outward and (gap > widths * span or (count >= _HEAP and gap > span / 4))
