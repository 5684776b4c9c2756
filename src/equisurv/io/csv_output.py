"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.core.designs import NET_RISK
from equisurv.io.files import atomic

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def marked_as_net(table: pd.DataFrame) -> pd.DataFrame:
    """With a last column that says so, since a table may travel without its report."""
    return table.assign(risk_is=NET_RISK)


def write_csv(
    path: Path, frame: pd.DataFrame, float_format: str | None = None, separator: str = ","
) -> None:
    """Write `frame`, with an apostrophe before any text that could start a formula."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = frame[name].astype(object).map(_defuse)
    with atomic(path) as partial:
        safe.rename(columns=_defuse).to_csv(
            partial, sep=separator, index=False, float_format=float_format, lineterminator="\n"
        )


def _defuse(value: Any) -> Any:
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
