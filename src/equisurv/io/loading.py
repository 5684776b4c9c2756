"""The one reader of users' tables."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from equisurv.core.errors import InputError, listing
from equisurv.core.limits import MIN_GROUP
from equisurv.io.formats import open_sheet
from equisurv.io.frames import frame_sheet, is_frame
from equisurv.io.read_options import ReadOptions
from equisurv.io.seer_codes import declare_seer_codes
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import loosest_key
from equisurv.io.typist import texts_of

# A file's path, or a data frame of pandas, polars or Arrow.
Data = Any


def load_sheet(data: Data, options: ReadOptions | None = None, wanted: Sequence[str] = ()) -> Sheet:
    """A table's cells, with what is declared about them. A `Typist` gives its columns' values.

    `wanted` names the columns that the caller needs, by which a workbook's sheet is found.
    """
    options = options or ReadOptions()
    if isinstance(data, str | PathLike):
        path = Path(data).expanduser()
        sheet = open_sheet(path, options, wanted)
        sheet.path = sheet.path or path
    elif not is_frame(data):
        raise InputError(f"The data must be a file or a data frame; got a {type(data).__name__}.")
    elif options.sheet or options.encoding:
        raise InputError("sheet and encoding apply to files, not to data frames.")
    else:
        sheet = frame_sheet(data, "The table")
    declare(sheet, options)
    return sheet


def declare(sheet: Sheet, options: ReadOptions) -> None:
    """Add what is known of the columns, and what the user says of them, to what the file says."""
    declare_seer_codes(sheet)
    for pattern, values in options.missing_values.items():
        for name in sheet.matching([pattern]):
            sheet.missing_values.setdefault(name, []).extend(values or [""])
    for name, values in options.where.items():
        _keep_rows(sheet, sheet.name(name), values)


def _keep_rows(sheet: Sheet, name: str, values: list[str]) -> None:
    texts, labels = texts_of(sheet.column(name)), sheet.labels.get(name, {})
    spellings = {
        text: {loosest_key(text), loosest_key(labels.get(text, text))} for text in texts.unique()
    }
    kept, shown = [], []
    for value in values:
        matches = [text for text, keys in spellings.items() if loosest_key(value) in keys]
        if not matches:
            raise InputError(
                f"--where '{name}={value}' matches no row. '{name}' holds {listing(spellings, 8)}."
            )
        kept += matches
        shown.append(value if texts.isin(matches).sum() >= MIN_GROUP else "a rare value")
    is_kept = texts.isin(kept)
    sheet.cells = sheet.cells[is_kept]
    sheet.note(
        f"Kept only the rows in which '{name}' is {listing(shown)}.",
        f"That is {is_kept.sum():,} of {len(texts):,}.",
    )
