"""Which columns of a table hold its outcome. Every command takes the same choices."""

from collections.abc import Sequence
from dataclasses import dataclass

from equisurv.core.errors import InputError
from equisurv.io.read_options import as_list
from equisurv.io.time_units import check_time_unit


@dataclass(frozen=True)
class OutcomeColumns:
    """The fields are `audit`'s. With neither a time nor dates, `event` is a classifier's label."""

    event: str
    time: str | None = None
    start: str | None = None
    end: str | None = None
    event_values: Sequence[object] = ()
    censor_other_causes: bool = False
    competing_values: Sequence[object] = ()
    competing_column: Sequence[str] = ()
    entry: str | None = None
    origin: float | None = None
    sample_weight: str | None = None
    time_unit: str | None = None

    def __post_init__(self) -> None:
        for name in ("event_values", "competing_values", "competing_column"):
            object.__setattr__(self, name, as_list(getattr(self, name)))
        if bool(self.start) != bool(self.end) or (self.time and self.start):
            raise InputError("Give either --time, or --start and --end.")
        if self.time_unit and check_time_unit(self.time_unit) != "days" and self.start:
            raise InputError("Times from dates are in days. Leave out --time-unit.")
        if self.origin is not None and not self.entry:
            raise InputError("--origin says where risk starts under delayed entry. Give --entry.")
        if self.is_label and (self.entry or self.has_competing):
            raise InputError("A classifier's label has no entry or competing event. Give --time.")

    @property
    def is_label(self) -> bool:
        return self.time is None and not self.start

    @property
    def has_competing(self) -> bool:
        return bool(self.competing_values or self.competing_column)

    @property
    def names(self) -> list[str]:
        """As the user wrote them."""
        competing = [name for name in self.competing_column if name != self.event]
        times = self.time, self.start, self.end, self.entry
        return [name for name in (*times, self.event, *competing, self.sample_weight) if name]
