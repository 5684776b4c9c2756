"""What happened to each patient, and when."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from equisurv.core.arrays import (
    Bools,
    Floats,
    Ints,
    as_floats,
    as_times,
    check_same_rows,
    check_weights,
)
from equisurv.core.designs import COMPETING_RISKS, DELAYED_ENTRY, SAMPLING_WEIGHTS
from equisurv.core.errors import InputError, listing
from equisurv.core.risk_table import CENSORED, COMPETING, EVENT, RiskTable

# A classifier's cases have their event at time 0, and its controls are followed to time 1.
LABEL_HORIZON = 0.5


class Status(NamedTuple):
    """Rows at a horizon. A control is followed through it, or had a competing event by then."""

    is_case: Bools
    is_control: Bools
    is_followed: Bools
    is_lost: Bools


@dataclass(frozen=True, eq=False)
class Outcome:
    """Each row's time, its cause, its sampling weight, and the time from which it is at risk.

    The cause is 0 for censoring, 1 for the event and 2 for a competing event. An entry of 0 means
    that the row is at risk from the start.
    """

    time: Floats
    cause: Ints
    weight: Floats
    entry: Floats

    @classmethod
    def of(
        cls,
        time: Floats,
        event: Bools,
        weight: Floats | None = None,
        competing: Bools | None = None,
        entry: Floats | None = None,
    ) -> Self:
        """Where a row has both, the event came before the competing event."""
        cause = event.astype(np.int8)
        if competing is not None:
            cause[competing & ~event] = COMPETING
        weight = np.ones(len(time)) if weight is None else weight
        if len(weight) and (largest := weight.max()) and not 1e-20 < largest < 1e20:
            weight = weight / largest  # their scale does not matter, but their powers overflow
        return cls(time, cause, weight, np.zeros(len(time)) if entry is None else entry)

    @classmethod
    def of_label(cls, is_case: Bools, weight: Floats | None = None) -> Self:
        """A classifier's outcome, which is the case with no censoring before LABEL_HORIZON."""
        return cls.of(1.0 - is_case, is_case, weight)

    @classmethod
    def checked(
        cls,
        time: ArrayLike,
        event: ArrayLike,
        weights: ArrayLike | None = None,
        competing: ArrayLike | None = None,
        entry: ArrayLike | None = None,
    ) -> Self:
        """From a user's arrays: finite times from zero up, and events as 1 and 0."""
        check_same_rows(time=time, event=event, weights=weights, competing=competing, entry=entry)
        times = _checked_times(time, "time", np.shape(event))
        entries = None if entry is None else _checked_times(entry, "entry", times.shape)
        if entries is not None and (late := np.flatnonzero(entries > times)).size:
            raise InputError(
                f"entry is after time in {late.size:,} of {times.size:,} rows, at positions "
                f"{listing(late)}. Both count from one origin: time is not the time since entry."
            )
        events = _checked_flags(event, "event", times.shape)
        others = None if competing is None else _checked_flags(competing, "competing", times.shape)
        return cls.of(times, events, check_weights(weights, len(times)), others, entries)

    @classmethod
    def from_y(cls, y: Any, weights: ArrayLike | None = None) -> Self:
        """From `outcome`'s structured array, or scikit-survival's."""
        names = getattr(getattr(y, "dtype", None), "names", None) or ()
        design = {name: y[name] for name in names[2:] if name in ("competing", "entry")}
        flags = [name for name in names[:2] if y.dtype[name].kind == "b"]
        if len(names) != 2 + len(design) or len(flags) != 1:
            raise InputError(
                "y must be a structured array of a boolean event and a time. Build it with "
                "`equisurv.outcome(time, event)`."
            )
        if re.search("censored|censoring|alive|survived", flags[0].lower()):
            raise InputError(
                f"y's field '{flags[0]}' seems to mark those without the event. It must be true "
                "for an event, and have another name."
            )
        return cls.checked(y[names[1 - names.index(flags[0])]], y[flags[0]], weights, **design)

    def to_y(self) -> np.ndarray:
        fields: dict[str, np.ndarray] = {"event": self.event, "time": self.time}
        if self.has_competing:
            fields["competing"] = self.competing
        if self.has_late_entry:
            fields["entry"] = self.entry
        y = np.empty(len(self), dtype=[(name, values.dtype) for name, values in fields.items()])
        for name, values in fields.items():
            y[name] = values
        return y

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def event(self) -> Bools:
        return self.cause == EVENT

    @cached_property
    def competing(self) -> Bools:
        return self.cause == COMPETING

    @cached_property
    def censored(self) -> Bools:
        return self.cause == CENSORED

    @cached_property
    def has_competing(self) -> bool:
        return bool(self.competing.any())

    @cached_property
    def has_late_entry(self) -> bool:
        return bool(self.entry.any())

    @cached_property
    def has_weights(self) -> bool:
        return bool((self.weight != self.weight[:1]).any())

    @cached_property
    def is_label(self) -> bool:
        return bool(np.array_equal(self.time, ~self.event)) and not self.has_competing

    @property
    def designs(self) -> list[str]:
        """What sets it apart from plain right-censored times, in words."""
        found = {
            COMPETING_RISKS: self.has_competing,
            DELAYED_ENTRY: self.has_late_entry,
            SAMPLING_WEIGHTS: self.has_weights,
        }
        return [name for name, is_so in found.items() if is_so]

    @property
    def is_ever_at_risk(self) -> Bools:
        """False for a row with no weight, or that leaves as it enters."""
        return (self.weight > 0) & ((self.entry < self.time) | (self.entry == 0))

    @cached_property
    def risk_table(self) -> RiskTable:
        return RiskTable.of(self.time, self.cause, self.weight, self.entry)

    def take(self, rows: Ints | Bools) -> Outcome:
        return Outcome(self.time[rows], self.cause[rows], self.weight[rows], self.entry[rows])

    def any_cause(self) -> Outcome:
        """With competing events counted as the event."""
        return Outcome.of(self.time, ~self.censored, self.weight, entry=self.entry)

    def at(self, horizon: float) -> Status:
        """A row that is censored exactly at the horizon is known to be event-free through it."""
        has_ended = (self.time <= horizon) & ~self.censored
        is_lost = (self.time < horizon) & self.censored
        has_entered = (self.entry < horizon) | (self.entry == 0)
        is_followed = has_entered & ~has_ended & ~is_lost
        is_control = is_followed | (has_ended & self.competing)
        return Status(has_ended & self.event, is_control, is_followed, is_lost)


def outcome(
    time: ArrayLike,
    event: ArrayLike,
    competing: ArrayLike | None = None,
    entry: ArrayLike | None = None,
) -> np.ndarray:
    """The `y` that the estimators take: a structured array that scikit-learn can split.

    With neither competing events nor late entries, scikit-survival takes it too.

    Args:
        time: When each row's follow-up ended; shape (rows,).
        event: True or 1 where it ended in the event.
        competing: True or 1 where it ended in something that rules the event out, such as death
            from another cause. Where both are true, the event came first.
        entry: When each row came under observation, on the same scale as `time`.

    Example:
        >>> outcome([5, 3, 9], [1, 0, 0], competing=[0, 1, 0]).dtype.names
        ('event', 'time', 'competing')
    """
    return Outcome.checked(time, event, None, competing, entry).to_y()


def _checked_times(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    times = as_times(values, name)
    _check_shape(times, name, shape)
    bad = np.flatnonzero(~np.isfinite(times) | (times < 0))
    if bad.size:
        raise InputError(
            f"{name} is negative, infinite or missing in {bad.size:,} of {times.size:,} rows, "
            f"at positions {listing(bad)}."
        )
    return times


def _checked_flags(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Bools:
    flags = as_floats(values, name)
    _check_shape(flags, name, shape)
    if not ((flags == 0) | (flags == 1)).all():
        found = zip(*np.unique(flags, return_counts=True), strict=True)
        raise InputError(
            f"{name} must be true or 1 where it happened, and false or 0 elsewhere. It holds "
            f"{listing(f'{value:g} ({count:,} rows)' for value, count in found)}. "
            "Pass a comparison, such as `status == 2`."
        )
    return flags == 1


def _check_shape(values: Floats, name: str, shape: tuple[int, ...]) -> None:
    if values.ndim != 1 or values.shape != shape or not values.size:
        raise InputError(
            f"{name} and event must be one-dimensional, not empty and of equal length; "
            f"their shapes are {values.shape} and {shape}."
        )
