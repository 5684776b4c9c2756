"""Stata, SPSS and SAS files, with the dates, value labels and precision that they declare."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.groups import label
from equisurv.core.limits import check_shape
from equisurv.core.rounding import significant
from equisurv.io.decoding import choose_encoding
from equisurv.io.frames import frame_sheet
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import labelled_missing, tidy

# By suffix: the package, and pyreadstat's function.
PACKAGES = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_EPOCHS = {"SPSS": "1582-10-14", "Stata": "1960-01-01", "SAS": "1960-01-01"}
_DAY = 86_400
# Display formats that mark dates, and the seconds in a unit of the stored number.
_DATE_FORMATS: dict[str, dict[str, float]] = {
    "SPSS": {r"[aejs]?date|moyr|qyr|wkyr|ymdhms": 1},
    "Stata": {r"%-?tc": 0.001, r"%-?t?d": _DAY},
    "SAS": {
        r"datetime|dateampm|mdyampm|dt|nldatm|eurdfdt|(e|b|is)8601d[tnxz]": 1,
        r"date|day|downame|ddmmyy|mmddyy|mmyy|yy|mon|week|word|jul|qtr|year|nldate|eurdf"
        r"|(e|b|is)8601da": _DAY,
    },
}
# Stata also counts weeks, months, quarters and half-years: this many in a year.
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2}
# The decimal digits that survive when SAS keeps a number in this many bytes.
_SAS_DIGITS = {3: 3, 4: 5, 5: 7, 6: 10, 7: 12}


def read_statistical(path: Path, encoding: str | None) -> Sheet:
    import pyreadstat

    package, function = PACKAGES[path.suffix.lower()]
    read, notes = getattr(pyreadstat, function), list[str]()
    _, about = read(str(path), metadataonly=True, **_encoded(function, "latin1"))
    check_shape(path.name, about.number_rows or 0, about.number_columns)
    if encoding or function == "read_xport":  # a transport file declares no encoding
        text = b"" if encoding else _text_bytes(*read(str(path), encoding="latin1"))
        encoding = choose_encoding(text, encoding, path.name, notes)
    frame, about = read(str(path), disable_datetime_conversion=True, **_encoded(function, encoding))
    for name in frame.select_dtypes("number"):
        frame[name] = _as_declared(frame[name], package, about)
    sheet = frame_sheet(frame, path.name)
    sheet.notes = notes
    sheet.descriptions = {
        tidy(name): text for name, text in about.column_names_to_labels.items() if text
    }
    for name, labels in about.variable_value_labels.items():
        _declare_labels(sheet, tidy(name), labels, about.variable_measure.get(name) == "nominal")
    return sheet


def _encoded(function: str, encoding: str | None) -> dict[str, str]:
    return {"encoding": encoding} if encoding and function != "read_por" else {}


def _text_bytes(frame: pd.DataFrame, about: Any) -> bytes:
    """A file's own bytes for its texts, which Latin-1 reads without loss."""
    texts = [*about.column_names, *filter(None, about.column_labels)]
    for _, column in frame.select_dtypes(exclude="number").items():
        texts += map(str, column.dropna().unique())
    return "\n".join(texts).encode("latin1")


def _as_declared(numbers: pd.Series, package: str, about: Any) -> pd.Series:
    shown_as = (about.original_variable_types.get(numbers.name) or "").lower()
    for pattern, seconds in _DATE_FORMATS[package].items():
        if re.match(pattern, shown_as):
            return _dates(np.datetime64(_EPOCHS[package], "ms"), numbers * seconds)
    if package == "Stata" and (period := re.match(r"%-?t([wmqh])", shown_as)):
        years, part = divmod(numbers, _STATA_PERIODS[period[1]])
        starts = years.to_numpy(float).astype("m8[Y]") + np.datetime64("1960")
        if period[1] == "w":
            return _dates(starts, part * 7 * _DAY)
        months = (part * 12 / _STATA_PERIODS[period[1]]).to_numpy(float).astype("m8[M]")
        return _dates(starts + months, numbers * 0)
    digits = _SAS_DIGITS.get(about.variable_storage_width.get(numbers.name))
    if package == "SAS" and digits:
        return numbers.where(numbers % 1 == 0, significant(numbers, digits))
    return numbers


def _dates(start: Any, seconds: pd.Series) -> pd.Series:
    elapsed = (seconds * 1000).round().to_numpy(float).astype("m8[ms]")
    return pd.Series(start.astype("M8[ms]") + elapsed, seconds.index)


def _declare_labels(sheet: Sheet, name: str, given: dict[Any, str], is_nominal: bool) -> None:
    """A column is one of codes if every value has a label. A few labels leave numbers numbers."""
    labels = sheet.labels[name] = {label(code): tidy(text) for code, text in given.items() if text}
    found = {label(code) for code in sheet.column(name).dropna().unique()}
    if is_nominal or found <= labels.keys():
        sheet.coded.add(name)
    else:
        sheet.missing_values[name] = labelled_missing(labels)
