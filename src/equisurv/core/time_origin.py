"""Where rows enter late: the time that risks count from, and how long enough rows stay at risk."""

from dataclasses import replace
from numbers import Real

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_OUTCOMES, MIN_PATIENTS
from equisurv.core.outcome import Outcome
from equisurv.core.rounding import significant

_LONGEST_THIN_START = 0.1  # of the time from the origin to the median exit


def count_from_origin(outcome: Outcome, asked: float | None, fewest: int) -> tuple[Outcome, float]:
    """The outcome with risk counted from the origin, and that origin. Earlier exits weigh 0.

    By default it is a round time at which entry starts. It is that by which 20 have entered if this
    is slow, or if an event comes first with under `fewest` at risk: that would move every risk.
    """
    if asked is None and not outcome.has_late_entry:
        return outcome, 0.0
    if asked is not None and not (isinstance(asked, Real) and 0 <= asked < outcome.time.max()):
        raise InputError(
            f"The origin must be a time from 0 to under {outcome.time.max():g}; got {asked!r}."
        )
    first, enough = float(outcome.entry.min()), _filled_by(outcome, fewest)
    median = float(np.median(outcome.time))
    early = float(significant(first, 2, np.floor, scale=median - first))
    origin = early if asked is None else float(asked)
    is_slow = enough - origin > _LONGEST_THIN_START * max(median - origin, 0)
    thin_events = leaving_before_filled(outcome, fewest) & ~outcome.censored
    if is_slow or (outcome.time[thin_events] > origin).any():
        late = float(significant(enough, 2, np.ceil, scale=median - first))
        if asked is not None:
            raise InputError(
                f"Almost nobody is at risk from the origin {origin:g} until {late:g}, so the risk "
                f"in that time is unknown. Count risk from {late:g} or later."
            )
        origin = late
    weight = outcome.weight * ((outcome.time > origin) | (origin == 0))
    return replace(outcome, weight=weight, entry=outcome.entry * (outcome.entry > origin)), origin


def leaving_before_filled(outcome: Outcome, fewest: int) -> Bools:
    """The rows that leave at the start, while fewer than so many are at risk."""
    filled = _filled_by(outcome, fewest)
    is_early = (outcome.time <= filled) & (filled > 0)
    return is_early & (_at_risk(outcome, outcome.time) < fewest) if is_early.any() else is_early


def seen_until(outcome: Outcome, fewest: int) -> float:
    """The last time up to which so many stay at risk, once they have entered."""
    exits = np.unique(outcome.time[outcome.time > _filled_by(outcome, fewest)])
    is_thin = _at_risk(outcome, np.nextafter(exits, np.inf)) < fewest
    return float(exits[is_thin].min(initial=outcome.time.max()))


def check_no_gap(outcome: Outcome, horizon: float) -> None:
    """Refuse a horizon past a stretch in which almost nobody is at risk, though more enter."""
    if not outcome.has_late_entry:
        return
    end = seen_until(outcome, MIN_OUTCOMES)
    later = np.sort(outcome.entry[(outcome.entry >= end) & (outcome.entry < horizon)])
    if len(later) >= MIN_OUTCOMES:
        stop = significant(end, 3, np.floor)
        restart = significant(later[:MIN_PATIENTS][-1], 3, np.ceil)
        raise InputError(
            f"Almost nobody is at risk from time {stop:g} until {restart:g}, so the risk by "
            f"{horizon:g} is unknown. Use a horizon up to {stop:g}, or an origin from {restart:g}."
        )


def _filled_by(outcome: Outcome, fewest: int) -> float:
    count = min(max(2 * fewest, MIN_PATIENTS), len(outcome))
    return float(np.partition(outcome.entry, count - 1)[count - 1])


def _at_risk(outcome: Outcome, times: Floats) -> Ints:
    entered = np.searchsorted(np.sort(outcome.entry), times)
    return entered - np.searchsorted(np.sort(outcome.time), times)
