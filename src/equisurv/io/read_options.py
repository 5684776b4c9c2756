"""How to open a table. Every command and the library take the same choices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from equisurv.core.errors import InputError

# {"age": [999]}, {"age": 999}, ["age=999"] or "age=999"
Pairs = Mapping[str, Any] | Iterable[str] | None


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | int | None = None  # a name, or a place among the sheets that hold a table
    encoding: str | None = None
    missing_values: dict[str, list[str]] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sheet: str | int | None = None,
        encoding: str | None = None,
        missing_values: Pairs = None,
        where: Pairs = None,
    ) -> Self:
        missing_values = by_column(missing_values, "--missing-value")
        return cls(sheet, encoding, missing_values, by_column(where, "--where"))


def by_column(pairs: Pairs, option: str) -> dict[str, list[str]]:
    """Each column's values, as text."""
    if isinstance(pairs, Mapping):
        return {name: list(map(str, values)) for name, values in as_list(pairs).items()}
    found: dict[str, list[str]] = {}
    for pair in as_list(pairs):
        name, equals, value = str(pair).partition("=")
        if not (equals and name.strip()):
            raise InputError(f"Write {option} as COL=VALUE; got '{pair}'.")
        found.setdefault(name.strip(), []).append(value.strip())
    return found


def as_list(given: Any) -> Any:
    """One value as a list of one, and None as an empty list; also inside a mapping."""
    if isinstance(given, Mapping):
        return {str(name): as_list(value) for name, value in given.items()}
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
