"""Dates, read only where the order of day and month is beyond doubt."""

import pandas as pd

from equisurv.core.errors import InputError
from equisurv.io.spelling import examples

_CLOCK = r"([ t:]\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}" + _CLOCK
_YEAR_LAST = r"\d{1,2}(\.\d{1,2}\.\d{4}|\.\d\d\.\d\d|[-/]\d{1,2}[-/](\d\d){1,2})" + _CLOCK
_NAMED = rf"(\d{{1,2}}[- /]?{_MONTH}[- /,]*|{_MONTH} \d{{1,2}},? )(\d\d){{1,2}}" + _CLOCK


def is_date_like(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(f"({_YEAR_FIRST})|({_YEAR_LAST})|({_NAMED})")


def day_orders(texts: pd.Series) -> set[str]:
    """Which of 'day' and 'month' is seen to come first, from a number above 12."""
    parts = texts[texts.str.fullmatch(_YEAR_LAST)].str.extract(r"^(\d+)\D(\d+)").astype(int)
    return {order for order, place in (("day", 0), ("month", 1)) if (parts[place] > 12).any()}


def read_dates(name: str, texts: pd.Series, file_orders: set[str]) -> pd.Series:
    """Distinct lower-case texts as dates. Other columns can settle the order of day and month."""
    year_last = texts.str.fullmatch(_YEAR_LAST)
    orders = day_orders(texts) or file_orders
    if year_last.any() and len(orders) != 1:
        raise InputError(
            f"The dates in '{name}', such as {examples(texts[year_last].head(1))}, could have the "
            "day or the month first. Write them with the year first, like 2024-01-31."
        )
    spaced = texts.str.replace(r"^(\d+[a-z]+\d+):", r"\1 ", regex=True).str.upper()
    dates = pd.concat(
        pd.to_datetime(
            spaced[year_last == is_last],
            format="mixed",
            dayfirst=is_last and orders == {"day"},
            errors="coerce",
            utc=True,
        ).dt.as_unit("us")
        for is_last in (True, False)
    ).reindex(texts.index)
    wrong = dates.isna() | ~is_date_like(texts)
    if wrong.any():
        raise InputError(
            f"'{name}' holds dates, but also {examples(texts[wrong])}. Correct or empty them."
        )
    return dates.dt.tz_localize(None)
