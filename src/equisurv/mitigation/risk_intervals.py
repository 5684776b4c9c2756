"""Dividing a range of risks into intervals that each hold at least `min_group` patients."""

import math

import numpy as np

from equisurv.core.arrays import Floats, Ints
from equisurv.core.disclosure import Patients


def assign_intervals(risk: Floats, patients: Patients, max_interval_count: int) -> Ints:
    """Return each row's interval, numbered from 0 in order of risk, with shape (rows,).

    The intervals have similar sizes, do not depend on outcomes, and never separate equal risks. If
    there are fewer than `min_group` patients in all, there is one interval.

    Args:
        risk: Shape (rows,).
        patients: The rows' patients, and `min_group`.
        max_interval_count: An upper limit on the number of intervals.
    """
    order = np.argsort(risk)
    sorted_risk = risk[order]
    min_row_count = max(patients.min_group, math.ceil(len(risk) / max_interval_count))
    starts = [0]
    stop = 0
    while stop + min_row_count < len(risk):
        stop = int(np.searchsorted(sorted_risk, sorted_risk[stop + min_row_count - 1], "right"))
        if patients.suffice(order[starts[-1] : stop]):
            starts.append(stop)
    if len(starts) > 1 and not patients.suffice(order[starts[-1] :]):
        starts.pop()
    return np.searchsorted(sorted_risk[starts[1:]], risk, "right")
