"""A table's schema: what each of its columns means."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.designs import DELAYED_ENTRY, NET_RISK, design_notes
from equisurv.core.limits import MIN_GROUP
from equisurv.core.outcome import Outcome
from equisurv.core.rounding import significant

Role = Literal[
    "covariate",
    "image",
    "protected",
    "prediction",
    "time",
    "start",
    "end",
    "event",
    "competing",
    "entry",
    "weight",
]
Type = Literal["number", "tick", "category", "date", "file"]


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def excludes(self, values: Floats) -> Bools:
        """Missing values are not excluded."""
        return (values < self.low) | (values > self.high)

    def __str__(self) -> str:
        return f"{self.low:.10g} to {self.high:.10g}"

    @classmethod
    def around(cls, low: float, high: float) -> Self:
        """Rounded outward."""
        rounded_low = significant(low, 2, np.floor, scale=high - low)
        return cls(float(rounded_low), float(significant(high, 2, np.ceil, scale=high - low)))


@dataclass(frozen=True)
class NumericSummary:
    """Rounded quantiles of a column.

    `low` is the `min_group`-th lowest value, or 0 if there are positive values far below that.
    """

    low: float
    lower_quartile: float
    median: float
    upper_quartile: float


@dataclass(frozen=True)
class Column:
    """One column's meaning. Nothing in it rests on fewer patients than the schema's `min_group`."""

    name: str
    role: Role
    type: Type
    unit: str | None = ""  # None where it is not known whether the numbers had one
    missing_values: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # a file's value labels, by code
    levels: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # of the rows, at each level
    models_missing: bool = False  # a missing value has a level or an indicator of its own
    usual: Range | None = None
    possible: Range | None = None
    cuts: list[float] = field(default_factory=list)  # where a protected number is divided
    # Numeric columns have these from format 3 on.
    summary: NumericSummary | None = None
    codes: list[float] = field(default_factory=list)  # its values, if they are a few small integers
    known_proportion: float | None = None  # of rows with a value, rounded down to one digit


@dataclass(frozen=True)
class Schema:
    """`event_values` mean an event, and `competing_values` a competing one.

    `designs` are those of `core.designs` that the outcome has, and risk counts from `origin`.
    """

    columns: list[Column]
    event_values: list[str] = field(default_factory=list)
    censor_other_causes: bool = False
    decimal: str = ""  # ',' if the numbers were written with decimal commas
    sha256: str = ""  # of the file, or of a data frame's values
    min_group: int = MIN_GROUP
    competing_values: list[str] = field(default_factory=list)
    designs: list[str] = field(default_factory=list)
    origin: float = 0.0
    cluster: str = ""  # the column that was named as tying rows together

    @property
    def risk_notes(self) -> list[str]:
        """What risk means for this outcome, where that is not plain."""
        net = [NET_RISK] if self.censor_other_causes else []
        return design_notes([*net, *self.designs], self.origin)

    @property
    def risk_cautions(self) -> list[str]:
        """Those of them without which the numbers would mislead."""
        net = [NET_RISK] if self.censor_other_causes else []
        return design_notes([*net, *([DELAYED_ENTRY] if self.origin else [])], self.origin)

    def with_design(self, outcome: Outcome, origin: float) -> Self:
        """All rows may have entered by the origin, which must be stated all the same."""
        designs = dict.fromkeys([*outcome.designs, *([DELAYED_ENTRY] if origin else [])])
        return replace(self, designs=list(designs), origin=origin)

    def with_role(self, role: Role) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    @property
    def image(self) -> str | None:
        """The column of image files, if there is one."""
        return next((column.name for column in self.with_role("image")), None)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        from pydantic import TypeAdapter  # an audit does without it

        return TypeAdapter(cls).validate_python(content)
