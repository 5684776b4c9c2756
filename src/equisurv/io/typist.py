"""Giving a column its type: numbers, dates or categories. The work is done on distinct values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from equisurv.core.errors import InputError, listing
from equisurv.core.groups import as_labels
from equisurv.core.limits import check_levels
from equisurv.io.dates import day_orders, is_date_like, read_dates
from equisurv.io.level_order import in_natural_order
from equisurv.io.numbers import (
    FEW_VALUES,
    decimal_mark,
    is_number_like,
    plain_numbers,
    read_numbers,
    split_units,
    unit_key,
)
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import (
    DASHES,
    MISSING,
    MISSING_AMONG_NUMBERS,
    are_genotypes,
    category_key,
    counted,
    examples,
    loosest_key,
    tidy,
    where,
)

SAMPLE_CELLS = 50_000
MOST_CODES = 20
BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass
class Typist:
    """Types a sheet's columns, and notes what it changes.

    For new rows, `usual_decimal` is the schema's mark.
    """

    sheet: Sheet
    usual_decimal: str | None = None

    @cached_property
    def _sample(self) -> pd.Series:
        head = self.sheet.cells.head(SAMPLE_CELLS // len(self.sheet.names)).select_dtypes("str")
        return (
            pd.Series(pd.unique(head.to_numpy().ravel()), dtype="str")
            .dropna()
            .str.strip()
            .str.lower()
        )

    @cached_property
    def decimal(self) -> str:
        return decimal_mark(self._sample, self.sheet.separator) or self.usual_decimal or ""

    @property
    def _as_decimal(self) -> str | None:
        """The marks that set off decimals in a new row's 1,234 or 1.234."""
        if self.usual_decimal is None or self.usual_decimal == ",":
            return self.usual_decimal
        return ".," if self.sheet.separator == ";" else "."

    @cached_property
    def _day_orders(self) -> set[str]:
        return day_orders(self._sample)

    def cells(self, name: str) -> pd.Series:
        """A column as it is stored, without the values that were declared missing."""
        cells = self.sheet.column(name)
        cells = cells.infer_objects() if cells.dtype == object else cells
        keys = {loosest_key(value) for value in self.sheet.missing_values.get(name, ()) if value}
        if not keys:
            return cells
        labels = self.sheet.labels.get(name, {})
        keys |= {loosest_key(code) for code, text in labels.items() if loosest_key(text) in keys}
        texts = texts_of(cells)
        found = [text for text in texts.unique() if loosest_key(text) in keys]
        is_declared = texts.isin(found)
        if found:
            self.sheet.note(
                f"In '{name}', read the declared codes as missing.",
                f"They are {listing(found)}, in {counted(int(is_declared.sum()))}.",
            )
        return cells.mask(is_declared)

    def as_text(self, name: str) -> pd.Series:
        texts = texts_of(self.cells(name))
        return texts.mask(texts.str.lower().isin(MISSING))

    def as_categories(self, name: str) -> pd.Series:
        cells = self.cells(name)
        if labels := self.sheet.labels.get(name):
            codes = as_labels(cells)
            order = dict.fromkeys(labels.get(code, code) for code in codes.cat.categories)
            cells = codes.astype("str").replace(labels).astype(pd.CategoricalDtype(list(order)))
        texts = texts_of(cells)
        counts = texts.value_counts(sort=False)
        if isinstance(cells.dtype, pd.CategoricalDtype):
            order = as_labels(cells).cat.categories.str.strip().unique()
            counts = counts.reindex(order.union(counts.index, sort=False))
        has_plus = counts.index.str.fullmatch(r"\d?\++|\+/-|±").any()
        is_missing = counts.index.str.lower().isin(MISSING if has_plus else MISSING | DASHES)
        self._note_missing(name, counts[is_missing])
        check_levels(name, int((~is_missing).sum()))
        level_of = self._merge_spellings(name, counts[~is_missing])
        levels = list(dict.fromkeys(level_of.values()))
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            levels = in_natural_order(levels)
        return relabelled(texts, level_of, levels)

    def as_numbers(self, name: str, words: Mapping[str, float] | None = None) -> pd.Series:
        """Floats, whatever else the column might be. `words` give numbers for some texts.

        A unit that the cells carry is taken off, and recorded in the sheet.
        """
        cells = self.cells(name)
        if cells.dtype.kind == "M":
            raise InputError(f"'{name}' holds dates, where numbers are needed.")
        if cells.dtype.kind == "c":
            raise InputError(f"'{name}' holds complex numbers. Leave it out.")
        if cells.dtype.kind == "m":
            self.sheet.note(f"Read the durations in '{name}' as days.")
            cells = cells / pd.Timedelta(days=1)
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.astype(float)
        else:
            texts = texts_of(cells)
            plain = None if words or self.decimal == "," else plain_numbers(texts)
            numbers = self._parse(texts, BOOLEANS | dict(words or {})) if plain is None else plain
        if (is_infinite := np.isinf(numbers.to_numpy())).any():
            raise InputError(
                f"'{name}' is infinite in {where(numbers.index[is_infinite])}. Correct or empty "
                "those cells."
            )
        return numbers

    def as_found(self, name: str) -> pd.Series:
        """The type that the file declares, or else the one that the cells suggest."""
        cells = self.cells(name)
        if name in self.sheet.coded or isinstance(cells.dtype, pd.CategoricalDtype):
            return self.as_categories(name)
        if cells.dtype.kind == "M":
            return pd.to_datetime(cells, utc=True).dt.tz_localize(None).dt.as_unit("us")
        if cells.dtype.kind == "m" or pd.api.types.is_numeric_dtype(cells):
            return _narrowed(self.as_numbers(name))
        texts = texts_of(cells)
        if not self.sheet.is_typed and self.decimal != "," and plain_numbers(texts) is not None:
            return _narrowed(self.as_numbers(name))
        distinct = _Distinct(texts)
        given = distinct.given
        if given.empty:
            is_empty = distinct.texts.isin(MISSING | DASHES).all()
            return self.as_numbers(name) if is_empty else self.as_categories(name)
        if not given.str.contains(r"[^\x00-\x2f\x3a-\x7f]|inf|true|false").any():
            return self.as_categories(name)
        if np.average(is_date_like(given), weights=distinct.counts[given.index]) >= 0.5:
            self._note_missing(name, distinct.missing_counts)
            return distinct.spread(read_dates(name, given, self._day_orders))
        if given.isin(BOOLEANS).all() or self._holds_numbers(distinct):
            return _narrowed(self.as_numbers(name))
        return self.as_categories(name)

    def _parse(self, texts: pd.Series, words: Mapping[str, float]) -> pd.Series:
        name = str(texts.name)
        distinct = _Distinct(texts, known=words)
        is_word = distinct.given.isin(words)
        bare, units = split_units(distinct.given[~is_word])
        notes: list[str] = []
        numbers = read_numbers(name, bare, self.decimal, notes, self._as_decimal)
        if numbers.isna().any():
            raise InputError(
                f"'{name}' must hold numbers, but it holds "
                f"{examples(texts.loc[numbers.index[numbers.isna()]])}. Correct those cells, or "
                f"name them with --missing-value '{name}=...'."
            )
        for note in notes:
            self.sheet.note(note)
        if len(units):
            self._record_unit(texts, units, numbers.drop(units.index))
        self._note_missing(name, distinct.missing_counts)
        named = distinct.given[is_word].map(words).astype(float)
        return distinct.spread(pd.concat([numbers, named]))

    def _record_unit(self, texts: pd.Series, units: pd.Series, bare: pd.Series) -> None:
        name, kinds = str(texts.name), units[~units.map(unit_key).duplicated()]
        if len(kinds) > 1:
            raise InputError(
                f"'{name}' holds numbers in the units {listing(kinds)}: "
                f"{examples(texts.loc[kinds.index])}. Convert them to one unit."
            )
        unit = self.sheet.units[name] = kinds.iloc[0]
        if unit == "%" and bare.any():
            pair = texts.loc[[kinds.index[0], bare[bare != 0].index[0]]]
            raise InputError(
                f"'{name}' mixes percentages and bare numbers: {examples(pair)}. Write all alike."
            )
        self.sheet.note(f"Read '{name}' as numbers in the unit '{unit}'.")
        if texts.loc[units.index].str.contains(r"\d\+").any():
            self.sheet.note(f"In '{name}', read a number that ends in + as its lower bound.")

    def _holds_numbers(self, distinct: _Distinct) -> bool:
        """Words beside a few whole numbers, as in stages 1, 2 and 3a, are categories."""
        name, given = str(distinct.texts.name), distinct.given
        bare, units = split_units(given)
        is_age = units.map(unit_key).eq("year").all()
        has_units = len(units) > len(given) / 2 and (len(given) > FEW_VALUES or is_age)
        numbers = read_numbers(name, bare if has_units else given, self.decimal, [])
        found, words = numbers.dropna(), given[numbers.isna()]
        if words.empty and has_units and units.map(unit_key).nunique() > 1:
            return len(given) > 3 * FEW_VALUES  # stages such as 1a to 4c are not measurements
        if words.empty:
            is_declared_text = self.sheet.is_typed and given.str.isdecimal().all()
            is_code = is_declared_text and len(given) <= MOST_CODES
            return not is_code and not _none_may_be_zero(distinct.texts, found)
        if has_units and len(given) <= 3 * FEW_VALUES:
            return False  # bands such as '00 years' and '01-04 years'
        is_measured = len(found) > FEW_VALUES or (len(found) > len(words) and (found % 1).any())
        if is_measured or is_number_like(given).sum() > 3 * FEW_VALUES:
            raise InputError(
                f"'{name}' holds numbers, but also {examples(distinct.spelt.loc[words.index])}. "
                f"Correct those cells, or name them with --missing-value '{name}=...'. If the "
                f"values are codes, pass --categorical '{name}'."
            )
        if len(found):
            self.sheet.note(f"'{name}' mixes numbers and words: read as categories.")
        return False

    def _merge_spellings(self, name: str, counts: pd.Series) -> dict[str, str]:
        """Map each spelling to the commonest spelling of its category."""
        key_of = tidy if are_genotypes(list(counts.index)) else category_key
        spellings: dict[str, list[str]] = {}
        for text in counts.index:
            spellings.setdefault(key_of(text), []).append(text)
        level_of, merged = {}, []
        for key, texts in spellings.items():
            usual = tidy(max(texts, key=lambda text: (counts[text], text == key, text)))
            level = key if key.isdecimal() else usual
            level_of.update(dict.fromkeys(texts, level))
            if len(texts) > 1:
                others = listing(repr(text) for text in texts if text != level)
                merged.append(f"{others} as '{level}'")
        if merged:
            detail = f"Read {listing(merged)}."
            self.sheet.note(f"In '{name}', merged spellings of the same category.", detail)
        return level_of

    def _note_missing(self, name: str, counts: pd.Series) -> None:
        marked = counts[counts.index != ""]
        if len(marked):
            detail = f"That is {counted(int(marked.sum()))}."
            self.sheet.note(
                f"In '{name}', read {listing(map(repr, marked.index))} as missing.", detail
            )


class _Distinct:
    """A column's distinct texts in lower case, each indexed by the first row that holds it."""

    def __init__(self, texts: pd.Series, known: Collection[str] = ()) -> None:
        lower = texts.str.lower()
        self._rows, self._codes = texts.index, pd.factorize(lower)[0]
        _, first, counts = np.unique(self._codes, return_index=True, return_counts=True)
        self.texts, self.spelt = lower.iloc[first], texts.iloc[first]
        self.counts = pd.Series(counts, self.texts.index)
        is_missing = self.texts.isin(MISSING | MISSING_AMONG_NUMBERS) & ~self.texts.isin(known)
        self.given = self.texts[~is_missing]
        self.missing_counts = self.counts[is_missing].set_axis(self.spelt[is_missing])

    def spread(self, values: pd.Series) -> pd.Series:
        """A value for each row, from one for each given text."""
        by_row = values.reindex(self.texts.index).iloc[self._codes]
        return by_row.set_axis(self._rows).rename(self.texts.name)


def texts_of(cells: pd.Series) -> pd.Series:
    """Any cells as stripped text, with '' for those that are empty."""
    if not isinstance(cells.dtype, pd.StringDtype):
        try:
            cells = as_labels(cells)
        except TypeError, NotImplementedError:
            raise InputError(f"'{cells.name}' holds lists or records. Leave it out.") from None
    return cells.astype("str").fillna("").str.strip()


def relabelled(texts: pd.Series, level_of: Mapping[str, str], levels: list[str]) -> pd.Series:
    """A categorical of each text's level. A text without one is missing."""
    codes, spellings = pd.factorize(texts)
    places = pd.Index(levels, dtype="str").get_indexer([level_of.get(text) for text in spellings])
    categorical = pd.Categorical.from_codes(places[codes], pd.Index(levels, dtype="str"))
    return pd.Series(categorical, texts.index, name=texts.name)


def _none_may_be_zero(texts: pd.Series, numbers: pd.Series) -> bool:
    """In None, 1, 2, 3 the word is an answer. Beside a zero, or measurements, it is a gap."""
    is_count = len(numbers) <= FEW_VALUES and numbers.isin(range(1, FEW_VALUES + 1)).all()
    return bool(is_count and (texts == "none").any())


def _narrowed(numbers: pd.Series) -> pd.Series:
    values = numbers.to_numpy(dtype=float)
    is_whole = (values == values.round()).all() and (np.abs(values) < 2**53).all()
    return numbers.astype(np.int64) if is_whole else numbers
