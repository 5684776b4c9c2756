"""Select knots for a baseline curve so that at least `min_group` patients' events lie between them.

The reciprocals of two successive Breslow increments differ by the relative hazard of the patients
who left the risk set between them, so an increment of few events can identify a patient.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.models.incidence_correction import DEFAULT_MAX_LOG_HAZARD

_CANDIDATES_PER_OCTAVE = 16
_END_CANDIDATES_PER_OCTAVE = 64
_OCTAVE_COUNT = 24


@dataclass(frozen=True)
class PatientTimes:
    """Event or exit times in ascending order, with the patient identifier of each."""

    times: Floats
    patient_ids: Ints

    @classmethod
    def from_arrays(cls, times: Floats, patient_ids: Ints) -> Self:
        order = np.argsort(times, kind="stable")
        return cls(times[order], patient_ids[order])

    def select_interval(self, start: float, stop: float) -> PatientTimes:
        """Return the records with `start` < time <= `stop`."""
        indices = slice(*np.searchsorted(self.times, [start, stop], "right"))
        return PatientTimes(self.times[indices], self.patient_ids[indices])

    def count_patients(self) -> int:
        return len(np.unique(self.patient_ids))

    def count_patients_between(self, knots: Floats) -> Ints:
        """Count the patients in each interval between successive `knots`."""
        intervals = map(self.select_interval, knots[:-1], knots[1:], strict=True)
        return np.array([interval.count_patients() for interval in intervals], dtype=int)

    def find_tied_times(self, min_group: int) -> Floats:
        """Return the times that at least `min_group` patients have in common."""
        times, time_indices = np.unique(self.times, return_inverse=True)
        id_range = int(self.patient_ids.max(initial=0)) + 1
        pairs = np.unique(time_indices * id_range + self.patient_ids)
        return times[np.bincount(pairs // id_range, minlength=len(times)) >= min_group]


@dataclass(frozen=True)
class CauseKnots:
    """The knots of one cause. The other arrays have a value for each interval between them."""

    times: Floats
    event_counts: Ints
    is_sparse: Bools  # it has events, of fewer than min_group patients
    is_decodable: Bools
    is_rounded: Bools
    max_log_hazard: float = DEFAULT_MAX_LOG_HAZARD  # for `HazardLink.fit_correction`


def build_geometric_grid(
    origin: float, end: float, points_per_octave: int = _CANDIDATES_PER_OCTAVE
) -> Floats:
    """Return times in (`origin`, `end`] whose values do not depend on any patient's time.

    Their distances from `origin` are irrational powers of 2, so none equals a recorded time.
    """
    if not end > origin:
        return np.zeros(0)
    last_index = int(np.ceil(np.log2(end - origin) * points_per_octave))
    indices = np.arange(last_index - _OCTAVE_COUNT * points_per_octave, last_index + 1)
    times = origin + 2 ** ((indices + 0.5) / points_per_octave)
    return times[(times > origin) & (times <= end)]


def round_down_end_time(origin: float, end: float) -> float:
    """Return a time at most 1.1% of the follow-up before `end` that is no patient's time."""
    grid = build_geometric_grid(origin, end, _END_CANDIDATES_PER_OCTAVE)
    return float(grid.max(initial=origin))


def select_knots(
    events: PatientTimes, required_knots: Floats, tied_times: Floats, origin: float, min_group: int
) -> Floats:
    """Subdivide the intervals between `required_knots` as far as `min_group` allows.

    Args:
        events: The events of one cause.
        required_knots: Ascending times, from just before `origin` to the end of the curve.
        tied_times: Times at which at least `min_group` patients had an event.
        origin: The time that risks count from.
        min_group: The minimum number of patients with an event in a new, non-empty interval.

    Returns:
        `required_knots` and the added knots, in ascending order.
    """
    end = required_knots[-1]
    splitter = _IntervalSplitter(
        events,
        tied_times,
        build_geometric_grid(origin, end),
        build_geometric_grid(origin, end, points_per_octave=1),
        min_group,
    )
    knots = list(required_knots)
    intervals = list(pairwise(knots))
    while intervals:
        start, stop = intervals.pop()
        knot = splitter.find_knot(start, stop)
        if knot is not None:
            knots.append(knot)
            intervals += [(start, knot), (knot, stop)]
    return np.sort(knots)


def select_spaced_times(
    events: PatientTimes, candidates: Floats, min_group: int, initial_times: Floats | None = None
) -> Floats:
    """Add each candidate that has `min_group` patients' events between it and both neighbours.

    Returns:
        The accepted `candidates` and all `initial_times`, in ascending order.
    """
    times = np.zeros(0) if initial_times is None else initial_times
    for candidate in candidates:
        index = np.searchsorted(times, candidate)
        start = times[index - 1] if index else -np.inf
        knots = np.array([start, candidate, *times[index : index + 1]])
        if events.count_patients_between(knots).min() >= min_group:
            times = np.insert(times, index, candidate)
    return times


def find_decodable_intervals(
    events: PatientTimes, exits: PatientTimes, knots: Floats, min_group: int
) -> Bools:
    """Flag successive increments that, together, span fewer than `min_group` patients' exits.

    Only horizons can be so close. The result has one value for each interval between `knots`.
    """
    event_counts = events.count_patients_between(knots)
    is_decodable = np.zeros(len(event_counts), dtype=bool)
    nonempty_indices = np.flatnonzero(event_counts)
    for first, second in pairwise(nonempty_indices):
        if max(event_counts[first], event_counts[second]) >= min_group:
            continue
        times = events.select_interval(knots[first], knots[second + 1]).times
        spanned_exits = exits.select_interval(np.nextafter(times[0], -np.inf), times[-1])
        if spanned_exits.count_patients() < min_group:
            is_decodable[[first, second]] = True
    return is_decodable


def _find_nth_patient_index(patient_ids: Ints, patient_count: int) -> int | None:
    """Return the first index up to which `patient_ids` holds `patient_count` distinct values."""
    seen_ids = set()
    for index, patient_id in enumerate(patient_ids):
        seen_ids.add(patient_id)
        if len(seen_ids) == patient_count:
            return index
    return None


@dataclass(frozen=True)
class _IntervalSplitter:
    events: PatientTimes
    tied_times: Floats
    fine_grid: Floats
    coarse_grid: Floats
    min_group: int

    def find_knot(self, start: float, stop: float) -> float | None:
        """Prefer a tied time, then the grid time at which linear interpolation errs most."""
        events = self.events.select_interval(start, stop)
        first_index = _find_nth_patient_index(events.patient_ids, self.min_group)
        reversed_index = _find_nth_patient_index(events.patient_ids[::-1], self.min_group)
        if first_index is None or reversed_index is None:
            return None
        earliest = events.times[first_index]
        latest = events.times[-1 - reversed_index]

        def has_enough_events(times: Floats) -> Bools:
            return (times >= earliest) & (times < latest)

        def compute_deviation(times: Floats) -> Floats:
            interpolated_counts = len(events.times) * (times - start) / (stop - start)
            return np.abs(np.searchsorted(events.times, times, "right") - interpolated_counts)

        tied_times = self.tied_times[(self.tied_times > start) & (self.tied_times < stop)]
        tied_times = tied_times[has_enough_events(tied_times) | (tied_times == events.times[-1])]
        if len(tied_times):
            return float(tied_times[len(tied_times) // 2])

        # A long period without events gets a knot too, located only to within a factor of 2.
        coarse_times = self.coarse_grid[(self.coarse_grid > start) & (self.coarse_grid < stop)]
        is_event_free = coarse_times >= events.times[-1]
        if start < self.fine_grid[0] and events.times[0] not in self.tied_times:
            is_event_free |= coarse_times < events.times[0]
        is_event_free &= compute_deviation(coarse_times) >= len(events.times) / 2
        candidates = np.append(
            self.fine_grid[has_enough_events(self.fine_grid)], coarse_times[is_event_free]
        )
        if not len(candidates):
            return None
        return float(candidates[compute_deviation(candidates).argmax()])
