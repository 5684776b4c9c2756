"""Reading new rows by a schema, and by nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import MISSING_LABEL, OTHER_LABEL
from equisurv.core.schema import Column, Role, Schema
from equisurv.io.column_checks import check_columns, format_codes, format_override_hint
from equisurv.io.numbers import unit_key
from equisurv.io.read_options import as_list
from equisurv.io.row_flags import Action, RowFlag
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import (
    DASHES,
    MISSING,
    TICKED,
    UNTICKED,
    counted,
    examples,
    fold,
    labelled_missing,
    matcher,
    tidy,
    where,
)
from equisurv.io.typist import Typist, relabelled, texts_of
from equisurv.io.usual_range import is_impossible

ACCEPT_COLUMNS = "accept_columns"  # the key in a DataFrame's attrs


@dataclass(frozen=True)
class NewRows:
    """Rows as a schema reads them. `flags` record what was imputed, extrapolated or refused."""

    frame: pd.DataFrame
    flags: list[RowFlag] = field(default_factory=list)

    def get_mask(self, action: Action) -> Bools:
        """Return which rows have a flag with this `action`, with shape (rows,)."""
        mask = np.zeros(len(self.frame), dtype=bool)
        for flag in self.flags:
            if flag.action == action:
                mask |= flag.mask
        return mask

    @property
    def is_unusable(self) -> Bools:
        """Which rows get no prediction."""
        return self.get_mask("refused")

    @property
    def cautions(self) -> list[str]:
        """The flags' warnings, which may quote cells."""
        return list(dict.fromkeys(flag.warning for flag in self.flags if flag.warning))

    @property
    def refusal_reasons(self) -> str:
        """The warnings of the flags that refuse rows."""
        return " ".join(flag.warning for flag in self.flags if flag.action == "refused")

    def add_note(self, sheet: Sheet) -> None:
        """Note any warnings in `sheet`, in a form that is stored without the quoted cells."""
        if self.cautions:
            sheet.note("Some rows are unlike the development rows.", " ".join(self.cautions))


def read_new_rows(schema: Schema, sheet: Sheet, role: Role) -> NewRows:
    """Read the columns of `schema` that have this `role` from `sheet`.

    A row's values and flags depend on that row alone. A category that matches no level stays as
    it was typed.

    Raises:
        InputError: If a column is absent; or is empty, or in another unit or coding, and the user
            has not accepted it.
    """
    columns, present = schema.with_role(role), set(map(fold, sheet.names))
    if absent := [column.name for column in columns if fold(column.name) not in present]:
        raise InputError(f"The data lack these columns of the model: {listing(absent, 20)}.")
    typist = Typist(sheet, schema.decimal)
    checked_columns = select_checked_columns(schema, sheet, role)
    checked_names = {column.name for column in checked_columns}
    typed = {}
    flags = []
    for column in columns:
        name = sheet.name(column.name)
        sheet.missing_values.setdefault(name, []).extend(column.missing_values)
        if column.type == "category":
            values = _read_levels(typist, name, column)
            flags += _flag_unknown_levels(values, column)
        else:
            values = _read_numbers(typist, name, column)
            flags += _flag_out_of_range(values, column, is_checked=column.name in checked_names)
        flags += _flag_missing(values, column)
        typed[column.name] = values.rename(column.name)
    frame = pd.DataFrame(typed, sheet.cells.index, copy=False)
    # A blank checkbox is read as 0, but an entirely blank column may not have been exported.
    blank_checkboxes = {
        column.name: np.nan
        for column in checked_columns
        if column.type == "tick"
        and (column.known_proportion or 1) < 1
        and typist.as_text(sheet.name(column.name)).isna().all()
    }
    check_columns(frame.assign(**blank_checkboxes), checked_columns)
    return NewRows(frame, flags)


def accept_columns(sheet: Sheet, names: Sequence[str]) -> None:
    """Exempt the columns `names` of `sheet`, which may hold a *, from the whole-column checks."""
    if names:
        sheet.cells.attrs[ACCEPT_COLUMNS] = [*get_accepted_columns(sheet), *sheet.matching(names)]


def get_accepted_columns(sheet: Sheet) -> list[str]:
    """Return the columns of `sheet` that are exempt from the whole-column checks."""
    patterns = [fold(name) for name in as_list(sheet.cells.attrs.get(ACCEPT_COLUMNS))]
    return [
        name
        for name in sheet.names
        if any(fold(name) == pattern or fnmatchcase(fold(name), pattern) for pattern in patterns)
    ]


def select_checked_columns(schema: Schema, sheet: Sheet, role: Role) -> list[Column]:
    """Return the columns of `schema` with this `role` that the user has not accepted in `sheet`."""
    accepted = set(get_accepted_columns(sheet))
    return [column for column in schema.with_role(role) if sheet.name(column.name) not in accepted]


def _flag_out_of_range(values: pd.Series, column: Column, *, is_checked: bool) -> list[RowFlag]:
    """Flag refused and extrapolated numbers. Only a checked column has limits on the log scale."""
    if column.usual is None:
        return []
    numbers = values.to_numpy()
    is_always_refused = is_impossible(numbers, replace(column, summary=None))
    is_refused = is_impossible(numbers, column) if is_checked else is_always_refused
    is_extrapolated = column.usual.excludes(numbers) & ~is_refused
    flags = []
    if is_refused.any():
        warning = (
            f"No prediction for {counted(int(is_refused.sum()))} in which '{column.name}' is far "
            f"from {_format_training_values(column)}: {examples(values[is_refused])}. Check its "
            "unit or coding, or name a code for missing values with --missing-value."
        )
        if (is_refused != is_always_refused).any():
            warning += f" {format_override_hint(column.name)}"
        flags.append(RowFlag("refused", f"{column.name} (out of range)", is_refused, warning))
    if is_extrapolated.any():
        warning = (
            f"'{column.name}' is outside its usual range of {column.usual} in "
            f"{where(values.index[is_extrapolated])}, so those predictions are extrapolations. "
            "Check its unit."
        )
        flags.append(RowFlag("extrapolated", column.name, is_extrapolated, warning))
    return flags


def _format_training_values(column: Column) -> str:
    if column.codes:
        return f"its training codes {format_codes(column.codes)}"
    median = f", with a median of {column.summary.median:.4g}" if column.summary else ""
    return f"its usual range of {column.usual}{median}"


def _flag_missing(values: pd.Series, column: Column) -> list[RowFlag]:
    is_missing = (values.isna() | (values == MISSING_LABEL)).to_numpy()
    if not is_missing.any():
        return []
    warning = ""
    if column.role == "covariate" and not column.models_missing:
        warning = (
            f"'{column.name}' is missing in {where(values.index[is_missing])}. The model has no "
            "term for that, so a typical training value was imputed."
        )
    return [RowFlag("imputed", column.name, is_missing, warning)]


def _flag_unknown_levels(values: pd.Series, column: Column) -> list[RowFlag]:
    is_unknown = (values.notna() & ~values.isin([*column.levels, MISSING_LABEL])).to_numpy()
    if not is_unknown.any():
        return []
    warning = ""
    if column.role == "covariate":
        rare = ", or that were too rare to name" if OTHER_LABEL in column.levels else ""
        warning = (
            f"'{column.name}' has categories that the model has not seen "
            f"({listing(values[is_unknown].unique())}) in {is_unknown.sum():,} of "
            f"{len(values):,} rows{rare}."
        )
    return [RowFlag("imputed", format_unknown_label(column.name), is_unknown, warning)]


def format_unknown_label(name: str) -> str:
    """Return the status label of the column `name` for a category that training did not have."""
    return f"{name} (unknown category)"


def _read_levels(typist: Typist, name: str, column: Column) -> pd.Series:
    texts, own_labels = texts_of(typist.cells(name)), typist.sheet.labels.get(name, {})
    match, match_code = matcher(column.levels), matcher(column.labels)
    has_dash = next((level for level in column.levels if level in DASHES), None)
    level_of = {}
    for text in texts.unique():
        if text in own_labels:  # this file's label counts, whatever the code meant in another
            spelt = own_labels[text]
            level = match(spelt) or match(text)
        else:
            spelt = text
            level = match(text) or match(column.labels.get(match_code(text) or "", ""))
        level = level or (has_dash if spelt in DASHES else None)
        if level or spelt.lower() not in MISSING | DASHES:
            level_of[text] = level or tidy(spelt)
    levels = list(dict.fromkeys([*column.levels, *level_of.values()]))
    return relabelled(texts, level_of, levels)


def _read_numbers(typist: Typist, name: str, column: Column) -> pd.Series:
    sheet = typist.sheet
    if column.type == "tick":
        words = dict.fromkeys(TICKED, 1.0) | dict.fromkeys(UNTICKED, 0.0)
        ticks = typist.as_numbers(name, words).fillna(0)
        if not ticks.isin([0, 1]).all():
            others = examples(ticks[~ticks.isin([0, 1])])
            raise InputError(f"'{name}' must be ticked or blank, but it holds {others}.")
        return ticks
    sheet.missing_values[name] += labelled_missing(sheet.labels.get(name, {}))
    words = {fold(text): float(code) for code, text in column.labels.items()}
    try:
        numbers = typist.as_numbers(name, words)
    except InputError as error:
        if not column.codes:
            raise
        raise InputError(f"{error} It had {format_codes(column.codes)} in training.") from error
    found = sheet.units.get(name)
    if found and column.unit is not None:
        known = [column.unit] if column.unit else fold(column.name).replace("_", " ").split()
        if unit_key(found) not in [unit_key(unit.strip("()[]")) for unit in known]:
            raise InputError(
                f"'{name}' is in '{found}' here, and was in '{column.unit}' in training. Convert "
                f"it to '{column.unit}'."
                if column.unit
                else f"'{name}' is in '{found}' here, and had no unit in training. Convert it to "
                "the training rows' unit if need be, and give the bare numbers."
            )
    return numbers
