"""Numbers and lookup tables in DICOM elements, which may be empty or multi-valued."""

import math
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

# A table that never sets its 2 highest bits overstates its depth, as with 12 bits declared as 16.
_MAX_UNUSED_LUT_BITS = 1


class LookupTable(NamedTuple):
    """`entries[0]` is the output for `first_input`. Outputs range from 0 to `max_output`."""

    entries: np.ndarray
    first_input: int
    max_output: int

    def map_values(self, values: np.ndarray) -> np.ndarray:
        """Look up `values`. Those outside the table get its first or last entry."""
        indices = np.rint(np.subtract(values, self.first_input, dtype=np.float64))
        return self.entries[indices.clip(0, len(self.entries) - 1).astype(np.intp)]


def get_number(dataset: Dataset, keyword: str) -> float | None:
    """Return the element's first value, or None if that is absent or empty."""
    if keyword not in dataset or dataset[keyword].is_empty:
        return None
    element = dataset[keyword]
    value = element.value[0] if element.VM > 1 else element.value
    if not str(value).strip():
        return None
    try:
        number = float(value)
    except TypeError, ValueError:
        raise ValueError(f"its {keyword} is not a number") from None
    return number if math.isfinite(number) else None


def get_code(dataset: Dataset, keyword: str) -> str:
    """Return the element's first value in upper case, or "" if that is absent or empty."""
    value = dataset.get(keyword) or ""
    return (value if isinstance(value, str) else value[0]).strip().upper()


def get_macro_dataset(dataset: Dataset, keyword: str) -> Dataset:
    """Return the item of the functional group `keyword` in an enhanced image, or else `dataset`."""
    for groups_keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        groups = dataset.get(groups_keyword)
        if groups and groups[0].get(keyword):
            return groups[0][keyword][0]
    return dataset


def convert_to_signed(value: int, bit_count: int = 16) -> int:
    """Reinterpret an unsigned `value` as two's complement, for SS that was encoded as US."""
    return value - 2**bit_count if 2 ** (bit_count - 1) <= value < 2**bit_count else value


def read_sequence_lut(dataset: Dataset, keyword: str, *, is_signed: bool) -> LookupTable | None:
    """Read the first table of the sequence `keyword`. `is_signed` describes its input."""
    for item in dataset.get(keyword) or []:
        if item.get("LUTDescriptor") and item.get("LUTData"):
            return read_lut(item, "LUTDescriptor", ["LUTData"], is_signed=is_signed)
    return None


def read_lut(
    dataset: Dataset, descriptor_keyword: str, data_keywords: list[str], *, is_signed: bool
) -> LookupTable:
    """Read a table (PS3.3 C.11.1.1.1). With several `data_keywords`, each is a column."""
    entry_count, first_input, bit_depth = dataset[descriptor_keyword].value
    entry_count = entry_count % 2**16 or 2**16
    columns = [_read_lut_entries(dataset, keyword, entry_count) for keyword in data_keywords]
    entries = np.column_stack(columns) if len(columns) > 1 else columns[0]
    used_bits = int(entries.max()).bit_length()
    if not used_bits <= bit_depth <= used_bits + _MAX_UNUSED_LUT_BITS:
        bit_depth = max(used_bits, 8)
    if is_signed:
        first_input = convert_to_signed(first_input)
    return LookupTable(entries, first_input, 2**bit_depth - 1)


def _read_lut_entries(dataset: Dataset, keyword: str, entry_count: int) -> np.ndarray:
    content = dataset[keyword].value
    if isinstance(content, bytes):
        _, is_little_endian = dataset.original_encoding
        content = np.frombuffer(content, "<u2" if is_little_endian else ">u2")
    words = np.atleast_1d(content).astype("<u2")
    if len(words) >= entry_count:
        return words[:entry_count]
    if len(words) == math.ceil(entry_count / 2):  # two 8-bit entries in each word
        return words.view(np.uint8)[:entry_count]
    raise ValueError(f"its {keyword} has {len(words)} entries, but declares {entry_count}")
