"""Numbers written with either decimal mark, with separators of thousands, or with a unit."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from equisurv.core.errors import InputError
from equisurv.io.spelling import examples, fold

FEW_VALUES = 10

_EXPONENT = r"(e[+-]?\d+)?"
_PLAIN = rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|inf(inity)?)"
_WITH_POINT = rf"{_PLAIN}|[+-]?[1-9]\d{{0,2}}(,\d{{3}})+(\.\d*)?"
_WITH_COMMA = rf"[+-]?((\d+,?\d*|,\d+){_EXPONENT}|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?|inf(inity)?)"
_SPACED = r"[+-]?\d{1,3}([ ']\d{3})+([.,]\d*)?"
_WITH_UNIT = r"^([+-]?[\d.,]*\d)\+? ?(%|[a-zµμ°][a-zµμ/²]*\d?)$"
_UNIT_SPELLINGS = {"yr": "year", "y": "year", "d": "day", "mo": "month", "percent": "%"}


def decimal_mark(sample: pd.Series, separator: str) -> str:
    """The mark that a file's cells show beyond doubt: '.' or ',', else ''."""
    point, comma = sample.str.fullmatch(_WITH_POINT), sample.str.fullmatch(_WITH_COMMA)
    has_point, has_comma = (point & ~comma).any(), (comma & ~point).any()
    if has_point:
        return "" if has_comma else "."
    return "," if has_comma or separator == ";" else ""


def plain_numbers(texts: pd.Series) -> pd.Series | None:
    """The column as floats if each cell is empty or a plain number: the quick, usual case."""
    cells = pa.array(texts)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        cells[:50].cast(pa.float64())  # a cast that fails goes on to the last cell
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return pd.Series(numbers, texts.index, name=texts.name)
    except pa.ArrowInvalid:
        return None


def split_units(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Distinct lower-case texts without their units, and the units of those that have one."""
    texts = _plain_signs(texts)
    may_have_unit = texts.str.fullmatch(_WITH_UNIT) & ~texts.str.fullmatch(_PLAIN)
    parts = texts[may_have_unit].str.extract(_WITH_UNIT)
    return texts.mask(may_have_unit, parts[0]), parts[1]


def unit_key(unit: str) -> str:
    """What two spellings of one unit share."""
    key = fold(unit).replace(" ", "").replace("\N{GREEK SMALL LETTER MU}", "u")
    key = key.removesuffix("s") if len(key) > 2 and key.isalpha() else key
    return _UNIT_SPELLINGS.get(key, key)


def read_numbers(
    name: str, texts: pd.Series, decimal: str, notes: list[str], as_decimal: str | None = None
) -> pd.Series:
    """Distinct lower-case texts as floats, with NaN for those that are not numbers.

    For new rows, a value like 1,234 may have one reading only, whatever stands beside it: its mark
    is a decimal one if it is in `as_decimal`. Where the others suggest otherwise, it is refused.
    """
    texts = _plain_signs(texts)
    texts = texts.mask(texts.str.fullmatch(_SPACED), texts.str.replace("[ ']", "", regex=True))
    point, comma = texts.str.fullmatch(_WITH_POINT), texts.str.fullmatch(_WITH_COMMA)
    only_point, only_comma = texts[point & ~comma], texts[comma & ~point]
    if len(only_point) and len(only_comma):
        raise InputError(
            f"'{name}' mixes decimal points and decimal commas: {examples(only_point.head(1))} "
            f"and {examples(only_comma.head(1))}. Use one of them throughout."
        )
    uses_comma = len(only_comma) > 0
    if not uses_comma and only_point.empty:
        uses_comma = _settle_mark(name, texts[point], decimal)
    for mark in ".," if as_decimal is not None else "":
        doubtful = texts[point & comma & texts.str.contains(mark, regex=False)]
        if (mark in str(as_decimal)) != (uses_comma == (mark == ",")):
            _refuse_doubtful(name, doubtful)
    if uses_comma:
        notes.append(f"Read the commas in '{name}' as decimal marks.")
        digits = texts[comma].str.replace(".", "").str.replace(",", ".")
    else:
        digits = texts[point].str.replace(",", "")
    return digits.astype("float64[pyarrow]").astype(float).reindex(texts.index)


def is_number_like(texts: pd.Series) -> pd.Series:
    """Numbers, also with a sign such as < before them, a unit after them, or in brackets."""
    number = r"[+-]?([\d.,]*\d|\d{1,3}([ ']\d{3})+([.,]\d*)?)(e[+-]?\d+)?"
    after = r"[)+-]? ?(%|[a-zµμ°][a-zµμ/²]*\d?)?"
    return _plain_signs(texts).str.fullmatch(rf"[<>=≤≥~$€£( ]*{number}{after}")


def _plain_signs(texts: pd.Series) -> pd.Series:
    return texts.str.replace("\N{MINUS SIGN}", "-").str.replace("[\xa0\u202f]", " ", regex=True)


def _settle_mark(name: str, texts: pd.Series, decimal: str) -> bool:
    """Whether the comma is the decimal mark in a column whose values, like 1,234, fit both."""
    with_comma, with_point = (texts[texts.str.contains(mark, regex=False)] for mark in ",.")
    doubtful = with_point if decimal == "," else with_comma if decimal == "" else texts[:0]
    _refuse_doubtful(name, doubtful)
    return decimal == "," and len(with_comma) > 0


def _refuse_doubtful(name: str, doubtful: pd.Series) -> None:
    if len(doubtful):
        raise InputError(
            f"In '{name}', the mark in {examples(doubtful.head(1))} could set off decimals or "
            "thousands. Save the numbers with no separator of thousands and one decimal mark."
        )
