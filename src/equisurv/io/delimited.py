"""CSV, TSV and SEER*Stat text files, as sheets of text."""

import configparser
import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from equisurv.core.errors import InputError
from equisurv.core.limits import MAX_FILE_MEGABYTES, check_limit, check_shape
from equisurv.io.decoding import choose_encoding
from equisurv.io.sheet import HEAD_ROWS, Sheet, find_header, note_title, trim

SEPARATORS = ("\t", ";", ",", "|")
SEER_SEPARATORS = {"tab": "\t", "comma": ",", "semi-colon": ";", "semicolon": ";", "space": " "}
LONGEST_LINE = 1 << 20
_BLOCK_BYTES = 16 * LONGEST_LINE


def read_delimited(path: Path, encoding: str | None) -> Sheet:
    try:
        return trim(_read_text(path, encoding))
    except UnicodeError as error:
        raise InputError(f"{path.name} is not text in that --encoding: {error}") from None
    except (OSError, pa.ArrowInvalid, csv.Error, configparser.Error) as error:
        raise InputError(f"{path.name} cannot be read as a table: {str(error)[:200]}") from None


def _read_bytes(path: Path) -> bytes:
    """The file's content. A compressed one is measured as it is unpacked."""
    parts, size = [], 0
    with pa.input_stream(path) as stream:
        while part := stream.read(_BLOCK_BYTES):
            parts.append(part)
            size += len(part)
            check_limit(path.name, size // 10**6, "MB of text or more", MAX_FILE_MEGABYTES)
    return b"".join(parts)


def _read_text(path: Path, given_encoding: str | None) -> Sheet:
    content, notes = _read_bytes(path), list[str]()
    encoding = choose_encoding(content, given_encoding, path.name, notes)
    if encoding != "utf-8":
        content = content.decode(encoding).encode()
    with io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="") as stream:
        lines = list(islice(iter(lambda: stream.readline(LONGEST_LINE), ""), 2 * HEAD_ROWS))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path.name} is empty.")
    separator, names = _seer_layout(path, encoding)
    separator = separator or max(SEPARATORS, key=lambda mark: _usual_width(_split(lines, mark))[1])
    rows = _split(lines, separator)
    check_shape(path.name, 0, max(map(len, rows)))
    header = -1 if names else find_header(rows)
    names = names or rows[header]
    notes += note_title(max(header, 0))
    body = rows[header + 1 :]
    if not body:
        return Sheet(path.name, names, pd.DataFrame())
    width = _usual_width(body)[0]
    if header < 0 and width not in (0, len(names)):
        raise InputError(f"{path.name} has {width} columns, but its .dic names {len(names)}.")
    if width == len(names) + 1:
        # Either every row ends in a separator, or R's write.table put row labels first.
        if not any(row[-1].strip() for row in body if len(row) == width):
            names = [*names, ""]
        elif _has_row_labels(body, lines[-1]):
            names = ["", *names]
    elif width and not any(name.strip() for name in names[width:]):
        names = names[:width]
    cells = _read_cells(path, content, separator, header + 1, len(names))
    if any(f'{separator} "' in line for line in lines):  # Arrow takes these quotes for text
        cells = cells.apply(lambda column: column.str.replace(r'^ +"(.*)" *$', r"\1", regex=True))
    return Sheet(path.name, names, cells, notes, separator)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "))


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))


def _has_row_labels(rows: list[list[str]], line: str) -> bool:
    labels = [row[0] for row in rows if row]
    is_counter = labels == [str(number + 1) for number in range(len(labels))]
    return is_counter or (line.startswith('"') and len(set(labels)) == len(labels))


def _seer_layout(path: Path, encoding: str) -> tuple[str, list[str]]:
    """From a SEER*Stat .dic beside `path`: the separator, and the names if the file has none."""
    beside = [path.with_suffix(suffix) for suffix in (".dic", ".DIC")]
    found = [dictionary for dictionary in beside if dictionary.is_file()]
    if not found:
        return "", []
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, delimiters="=", allow_no_value=True
    )
    parser.read(found[0], encoding=encoding.replace("utf-8", "utf-8-sig"))
    options = parser["Export Options"] if "Export Options" in parser else parser["DEFAULT"]
    separator = SEER_SEPARATORS.get(options.get("Field delimiter", "").lower(), "")
    if options.get("Variable names included", "true").lower() == "true":
        return separator, []
    numbered = {
        int(match[1]): name
        for key, name in parser.items("Variables")
        if (match := re.fullmatch(r"var(\d+)name", key))
    }
    return separator, [numbered[number] for number in sorted(numbered)]


def _read_cells(
    path: Path, content: bytes, separator: str, skipped: int, width: int
) -> pd.DataFrame:
    blank_rows: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def sort_out(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(separator + " \t\x1a"):
            ragged.append(row)
            return "error"
        blank_rows.append(row.number)
        return "skip"

    keys = [str(position) for position in range(width)]
    batches, rows = [], 0
    try:
        for batch in arrow_csv.open_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                use_threads=False,  # row numbers are known only to a single thread
                block_size=_BLOCK_BYTES,
                column_names=keys,
                skip_rows_after_names=skipped,
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=sort_out,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        ):
            batches.append(batch)
            rows += len(batch)
            check_shape(path.name, rows, width)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"Row {row.number} of {path.name} has {row.actual_columns} fields where the table has "
            f"{width}: {row.text[:60]!r}. Remove the row if it is not data; else check its quotes, "
            f"and put values that hold {separator!r} in quotes."
        ) from None
    if not batches:
        return pd.DataFrame()
    cells = pa.Table.from_batches(batches).to_pandas()
    numbers = np.arange(rows + len(blank_rows)) + skipped + 1
    cells.index = pd.Index(numbers[~np.isin(numbers, blank_rows)])
    _check_quotes(path, cells, separator)
    return cells


def _check_quotes(path: Path, cells: pd.DataFrame, separator: str) -> None:
    """A quote that is never closed takes the rows below it into one cell."""
    for _, column in cells.items():
        has_break = pc.match_substring(pa.array(column), "\n").to_numpy(zero_copy_only=False)
        for row, text in column[has_break].items():
            if text.partition("\n")[2].count(separator) >= max(cells.shape[1] - 1, 1):
                raise InputError(
                    f"A quote opens in row {row} of {path.name} and takes in the rows below it. "
                    "Close or remove the quote."
                )
