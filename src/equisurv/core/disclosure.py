"""The rule that nothing which may be shared rests on too few patients.

Rare levels and groups are pooled when a cohort is built, so that no later step knows their names.
What is still too small after that, such as a pool of one, is counted here and not shown.
"""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_GROUP
from equisurv.core.outcome import Outcome
from equisurv.core.rounding import significant
from equisurv.core.time_origin import seen_until


@dataclass(frozen=True)
class Patients:
    """Which rows belong to one patient, and how many patients a shared result must rest on.

    `ids` is None where each row is a patient. `cluster_ids` number larger units, such as
    hospitals, which are then the independent units of splits and intervals; disclosure control
    still counts patients. `noun` is what a message calls the independent units.
    """

    ids: Ints | None = None
    min_group: int = MIN_GROUP
    noun: str = "patients"
    cluster_ids: Ints | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.min_group, Integral) or self.min_group < 1:
            raise InputError(f"min_group must be a whole number from 1 up; got {self.min_group!r}.")

    def take(self, rows: Ints | Bools) -> Patients:
        ids = None if self.ids is None else self.ids[rows]
        cluster_ids = None if self.cluster_ids is None else self.cluster_ids[rows]
        return replace(self, ids=ids, cluster_ids=cluster_ids)

    @property
    def unit_ids(self) -> Ints | None:
        """Each row's independent unit: its cluster, else its patient. None if each row is one."""
        return self.ids if self.cluster_ids is None else self.cluster_ids

    def count_units(self, rows: Ints | Bools) -> int:
        """Return the number of independent units in these rows, which determines precision."""
        return Patients(self.unit_ids).count(rows)

    def count(self, rows: Ints | Bools) -> int:
        """How many patients these rows hold."""
        if self.ids is not None:
            return len(np.unique(self.ids[rows]))
        return int(rows.sum()) if rows.dtype == bool else len(rows)

    def suffice(self, rows: Ints | Bools) -> bool:
        return self.count(rows) >= self.min_group

    def fewest(self, for_precision: int) -> int:
        """How many patients a measure needs: for its precision, or to be shared."""
        return max(for_precision, self.min_group)

    def count_by(self, codes: Ints, size: int = 0) -> Ints:
        """How many patients have each code from zero up. Negative codes are not counted."""
        is_coded = codes >= 0
        coded = codes[is_coded].astype(np.int64)
        if self.ids is not None and coded.size:
            span = int(self.ids.max()) + 1
            coded = np.unique(coded * span + self.ids[is_coded]) // span
        return np.bincount(coded, minlength=size)

    def suffice_by(self, codes: Ints, size: int = 0) -> Bools:
        return self.count_by(codes, size) >= self.min_group

    def round_counts(self, counts: ArrayLike) -> Floats:
        """Return the nearest multiples of `min_group`, whose differences isolate no patient."""
        return np.round(np.divide(counts, self.min_group)) * self.min_group

    def highest_shared(self, values: Floats) -> float:
        """The highest value that `min_group` patients reach, or NaN if there are not so many."""
        if self.ids is not None:
            order = np.argsort(-values)
            values = values[order][np.unique(self.ids[order], return_index=True)[1]]
        if len(values) < self.min_group:
            return np.nan
        return float(np.partition(values, -self.min_group)[-self.min_group])

    def curve_end(self, outcome: Outcome) -> float:
        """A round time up to which enough patients remain at risk, where a curve must end."""
        end = self.highest_shared(outcome.time)
        if outcome.has_late_entry:
            end = min(end, seen_until(outcome, self.min_group))
        return float(significant(end, 3, np.floor))

    def count_text(self, rows: Ints | Bools) -> str:
        """How many rows these are, unless that would point to a few patients."""
        count = int(rows.sum()) if rows.dtype == bool else len(rows)
        return f"{count:,}" if not count or self.suffice(rows) else f"under {self.min_group}"

    @property
    def too_few(self) -> str:
        return f"fewer than {self.min_group} patients"


def effective_count(weights: Floats) -> float:
    """How many rows of equal weight would give as precise a mean (Kish, 1965)."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def median_follow_up(outcome: Outcome, patients: Patients, origin: float) -> float:
    """Return the median of the reverse Kaplan-Meier curve, to four significant digits.

    Args:
        outcome: The rows. Follow-up counts from each row's entry, or from `origin` if later.
        patients: The rows' patients, and `min_group`.
        origin: The time from which risk counts.

    Returns:
        Infinity if the curve stays above one half. NaN if the median is withheld: fewer than
        `min_group` patients are censored, and fewer than that are followed up to the median.
    """
    if outcome.has_late_entry or origin:
        length = outcome.time - outcome.entry.clip(min=origin)
        outcome = replace(outcome, time=length, entry=np.zeros(len(outcome)))
    curve = outcome.risk_table.uncensored
    times = curve.times[curve.values <= 0.5]
    if not times.size:
        return np.inf
    if patients.suffice(outcome.censored) or patients.suffice(outcome.time >= times[0]):
        return float(significant(times[0], 4))
    return np.nan
