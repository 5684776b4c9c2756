"""Exclusion of the few patients whom the total less the published groups would describe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools
from equisurv.core.cell_suppression import find_remainder_rows
from equisurv.core.disclosure import Patients
from equisurv.core.notes import Note


@dataclass(frozen=True)
class Exclusion:
    """The rows to leave out of every shareable result.

    Attributes:
        is_kept: Whether each row stays, with shape (rows,). In a tiny sample, none may.
        hidden_group_counts: For each attribute that loses whole groups, their number.
        note: The report's explanation. Only its terminal detail has the number of rows.
    """

    is_kept: Bools
    hidden_group_counts: dict[str, int]
    note: Note


def find_exclusion(attributes: Sequence[pd.Series], patients: Patients) -> Exclusion | None:
    """Return the rows to exclude so that every remaining group can be published.

    Args:
        attributes: The protected attributes and the site, as named categoricals of shape (rows,).
        patients: The rows' patients, and `min_group`.

    Returns:
        None if no row must be excluded, or if the whole sample is too small to have any result.
    """
    partitions = [values.cat.codes.to_numpy(int) for values in attributes]
    if not partitions or not patients.suffice(np.arange(len(partitions[0]))):
        return None
    is_excluded = find_remainder_rows(partitions, patients)
    if not is_excluded.any():
        return None
    hidden_group_counts = {}
    for values, codes in zip(attributes, partitions, strict=True):
        hidden_count = len(np.setdiff1d(codes[is_excluded], codes[~is_excluded]))
        if hidden_count:
            hidden_group_counts[str(values.name)] = hidden_count
    subject = f"the rows in which two groups differ by {patients.too_few}"
    if hidden_group_counts:
        names = " or ".join(f"'{name}'" for name in hidden_group_counts)
        subject = f"the rows of any group by {names} that has {patients.too_few}"
    note = Note(
        f"Left out of every result, totals included: {subject}. Subtraction would otherwise "
        "disclose them.",
        f"Rows left out: {is_excluded.sum():,}.",
    )
    return Exclusion(~is_excluded, hidden_group_counts, note)
