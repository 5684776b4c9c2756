"""A file's cells before they are typed, and finding the table among a sheet's rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from equisurv.core.errors import InputError, listing, suggestion
from equisurv.core.notes import Note
from equisurv.io.spelling import DASHES, MISSING, MISSING_AMONG_NUMBERS, fold, tidy, where

HEAD_ROWS = 60

_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/+-]*\d(e[+-]?\d+)?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?")


@dataclass
class Sheet:
    """`cells` is indexed by the row numbers that a user sees. Its columns are in `names`' order.

    The fields from `is_typed` on hold what the file, or the user, declares about its columns.
    """

    source: str
    names: list[str]
    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    separator: str = ""
    path: Path | None = None
    is_data_set: bool = False  # made from a folder of chest X-rays
    is_typed: bool = False  # the format tells text from numbers
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then by code
    coded: set[str] = field(default_factory=set)  # columns whose numbers are codes
    descriptions: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    missing_values: dict[str, list[str]] = field(default_factory=dict)

    def name(self, asked: str) -> str:
        """The column that `asked` names, whatever its letter case and stray spaces."""
        return asked if asked in self._places else find_name(asked, self.names, self.source)

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """Column names, with a pattern such as 'embedding_*' replaced by those that it matches."""
        found = []
        for pattern in patterns:
            is_pattern = "*" in pattern and pattern not in self._places
            names = self.names if is_pattern else []
            matches = [name for name in names if fnmatchcase(fold(name), fold(pattern))]
            found += matches or [self.name(pattern)]
        return found

    def column(self, asked: str) -> pd.Series:
        name = self.name(asked)
        first, *copies = (self.cells.iloc[:, place] for place in self._places[name])
        first.name = name
        if not all(first.equals(copy) for copy in copies):
            raise InputError(f"{self.source} has different columns named '{name}'. Rename them.")
        if copies:
            self.note(f"'{name}' appears {len(copies) + 1} times, alike; it was read once.")
        return first

    def note(self, text: str, detail: str = "") -> None:
        if text not in self.notes:
            self.notes.append(Note(text, detail))

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(name, []).append(place)
        return places


def find_name(asked: str, names: Sequence[str], source: str) -> str:
    if tidy(asked) in names:
        return tidy(asked)
    key = fold(asked)
    matches = list(dict.fromkeys(name for name in names if fold(name) == key))
    if len(matches) > 1:
        raise InputError(f"'{asked}' could be any of {listing(matches)}. Give its exact spelling.")
    if not matches:
        raise InputError(f"{source} has no column '{asked}'. {suggestion(asked, names)}")
    return matches[0]


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row with the most distinct words. Titles are shorter, and data hold numbers."""

    def words(row: Sequence[str]) -> int:
        texts = {fold(cell) for cell in row} - MISSING - MISSING_AMONG_NUMBERS
        return sum(not _NUMBER_OR_DATE.fullmatch(text) for text in texts)

    return int(np.argmax([words(row) for row in rows[:HEAD_ROWS]]))


def trim(sheet: Sheet) -> Sheet:
    """Leave out what surrounds the table in a sheet of text: blanks, totals and row labels."""
    if len(sheet.cells.columns):
        _drop_empty_rows(sheet)
    if len(sheet.cells) > 2:
        _drop_units_row(sheet)
        _drop_summary_row(sheet)
    if not len(sheet.cells):
        raise InputError(f"{sheet.source} has no rows of data below its column names.")
    _name_columns(sheet)
    return sheet


def note_title(header: int) -> list[str]:
    if not header:
        return []
    return [f"Took the column names from row {header + 1} and skipped what is above it."]


def _is_blank(cells: pd.Series) -> pd.Series:
    return cells.str.strip() == ""


def _drop_empty_rows(sheet: Sheet) -> None:
    empty = sheet.cells
    for position in range(empty.shape[1]):
        empty = empty[_is_blank(empty.iloc[:, position])]
        if empty.empty:
            break
    else:
        sheet.cells = sheet.cells.drop(index=empty.index)
    kept = sheet.cells.index
    inside = pd.RangeIndex(kept[0], kept[-1]).difference(kept) if len(kept) else kept
    if len(inside):
        sheet.notes.append(f"Skipped {where(inside)} with nothing in any column.")


def _drop_units_row(sheet: Sheet) -> None:
    """A first row of nothing but words or dashes, each of them above numbers."""
    first, second = (list(map(fold, sheet.cells.iloc[row])) for row in (0, 1))
    cells = list(zip(first, second, strict=True))
    pairs = [pair for pair in cells if pair[0] not in MISSING | MISSING_AMONG_NUMBERS]
    # Dashes for numbers without a unit are told from a patient's gaps only if there is no more.
    pairs = pairs or [pair for pair in cells if pair[0] in DASHES]
    if pairs and all(
        _NUMBER_OR_DATE.fullmatch(below) and not re.match(r"\W*\d", above) for above, below in pairs
    ):
        sheet.notes.append(f"Skipped row {sheet.cells.index[0]}, which holds units and no data.")
        sheet.cells = sheet.cells.iloc[1:]
        sheet.units = {
            tidy(name): unit.strip("()[] ")
            for name, unit in zip(sheet.names, first, strict=True)
            if unit not in MISSING | MISSING_AMONG_NUMBERS
        }


def _drop_summary_row(sheet: Sheet) -> None:
    last = sheet.cells.iloc[-1]
    position = int(np.argmin(_is_blank(last)))
    word, above = fold(last.iloc[position]), sheet.cells.iloc[:-1, position]
    if not _SUMMARY.fullmatch(word) or (above.str.strip().str.lower() == word).any():
        return
    others = {fold(cell) for cell in last.iloc[position + 1 :]} - {""}
    if all(_NUMBER_OR_DATE.fullmatch(cell) for cell in others):
        sheet.notes.append(f"Skipped row {last.name}, a summary row marked '{word}'.")
        sheet.cells = sheet.cells.iloc[:-1]


def _name_columns(sheet: Sheet) -> None:
    kept = {}
    for position, name in enumerate(map(tidy, sheet.names)):
        column = sheet.cells.iloc[:, position]
        if name:
            kept[position] = name
        elif _is_blank(column).all():
            continue
        elif position == 0 and column.is_unique:
            sheet.notes.append("Skipped the first column, which has no name and labels the rows.")
        else:
            kept[position] = f"column {position + 1}"
            sheet.notes.append(f"Column {position + 1} has no name; it is '{kept[position]}' here.")
    sheet.names, sheet.cells = list(kept.values()), sheet.cells.iloc[:, list(kept)]
