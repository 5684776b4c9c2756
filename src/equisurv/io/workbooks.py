"""Excel and OpenDocument workbooks: finding the sheet, and reading it as text."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.core.errors import InputError, listing, suggestion
from equisurv.core.groups import label
from equisurv.core.limits import check_shape
from equisurv.io.sheet import HEAD_ROWS, Sheet, find_header, note_title, trim
from equisurv.io.spelling import fold


def read_workbook(path: Path, asked: str | int | None, wanted: Sequence[str]) -> Sheet:
    """The sheet that is `asked` for, or else the one whose column names hold those `wanted`."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        visible = SheetVisibleEnum.Visible
        names = [tab.name for tab in book.sheets_metadata if tab.visible == visible]
        if isinstance(asked, str):
            names = [name for name in book.sheet_names if fold(name) == fold(asked)]
            if not names:
                hint = suggestion(asked, book.sheet_names)
                raise InputError(f"{path.name} has no sheet '{asked}'. {hint}")
        opened = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        tabs = [tab for tab in opened if tab.height > 1]
        if isinstance(asked, int):
            tabs = [tab for tab in tabs if tab.width > 1][asked - 1 : asked]
        if not tabs:
            raise InputError(f"{path.name} has no {'such ' if asked else ''}sheet with a table.")
        for tab in tabs:
            check_shape(path.name, *tab.end or (0, 0))
        tab = _with_columns(path, tabs, wanted)
        numbered, count = dict(_rows(tab)), len(book.sheet_names)
    numbers, rows = list(numbered), list(numbered.values())
    header = find_header(rows)
    source, notes = path.name, note_title(numbers[header] - 1)
    if count > 1:
        source = f"{path.name} (sheet '{tab.name}')"
        notes.append(f"Read the sheet '{tab.name}', one of {count}.")
    cells = pd.DataFrame(rows[header + 1 :], index=numbers[header + 1 :], dtype="str")
    return trim(Sheet(source, rows[header], cells, notes))


def _with_columns(path: Path, tabs: list[Any], wanted: Sequence[str]) -> Any:
    """Where no sheet has them all, the nearest one gives the most helpful error later."""
    keys = {fold(name) for name in wanted}

    def matches(tab: Any) -> int:
        head = [row for _, row in islice(_rows(tab), HEAD_ROWS)] or [[]]
        return len(keys & {fold(cell) for cell in head[find_header(head)]})

    complete = [tab.name for tab in tabs if keys and matches(tab) == len(keys)]
    if len(complete) > 1:
        raise InputError(
            f"In {path.name}, the sheets {listing(map(repr, complete))} all have the columns that "
            "are needed. Choose one with --sheet."
        )
    return max(tabs, key=lambda tab: (matches(tab), tab.width > 1))


def _rows(tab: Any) -> Iterator[tuple[int, list[str]]]:
    """Those that hold anything, by their numbers. One stray cell can make a million empty ones."""
    margin = [""] * tab.start[1]
    for number, row in enumerate(tab.iter_rows(), 1):
        if row.count("") < len(row):
            yield number, margin + [cell if isinstance(cell, str) else label(cell) for cell in row]
