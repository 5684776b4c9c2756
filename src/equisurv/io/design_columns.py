"""Competing events, entry times and sampling weights from a table."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats
from equisurv.core.errors import InputError
from equisurv.core.groups import as_labels
from equisurv.io.columns import (
    as_codes,
    match_values,
    read_duration,
    read_event,
    read_time,
    refuse_rows,
    require_values,
)
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.spelling import TICKED, fold
from equisurv.io.typist import Typist

_DEAD = re.compile(r"(\d+ ?[:=-] ?)?(dead|died|death|deceased)\b")


def values_in_event_column(typist: Typist, columns: OutcomeColumns) -> Sequence[object]:
    """The competing values, unless they are those of the competing columns."""
    event = typist.sheet.name(columns.event)
    has_others = any(typist.sheet.name(name) != event for name in columns.competing_column)
    if has_others and as_codes(typist, event).nunique() <= 2:
        return ()
    return columns.competing_values


def read_competing(
    typist: Typist, columns: OutcomeColumns, event: Bools
) -> tuple[Bools, list[str]]:
    """Who had a competing event and not the event, and the values that say so."""
    in_event = values_in_event_column(typist, columns)
    asked = dict.fromkeys(
        map(typist.sheet.name, columns.competing_column), columns.competing_values
    )
    if in_event:
        asked = dict.fromkeys(asked, ()) | {typist.sheet.name(columns.event): in_event}
    is_competing, all_values = np.zeros(len(event), dtype=bool), list[str]()
    for name, given in asked.items():
        found = as_codes(typist, name)
        if found.dtype.kind == "M":
            is_marked = _dated(typist, found, columns, event)
        else:
            all_values += (values := _competing_values(typist, name, given))
            is_marked = as_labels(found).isin(values).to_numpy()
            if not given and found.nunique() > 1:
                require_values(found[~event])  # with one value, or named ones, a blank means no
        if not (is_marked & ~event).any():
            raise InputError(
                f"By '{name}', no row without the event has a competing event. Check the values "
                "that mean each, or leave the competing event out."
            )
        is_competing |= is_marked
    return is_competing & ~event, all_values


def words_for_death(texts: Iterable[str]) -> list[str]:
    """Such as 'Dead', '1:DECEASED', or SEER's 'Dead (attributable to causes other than ...)'."""
    return [text for text in texts if _DEAD.match(fold(text))]


def read_entry(typist: Typist, columns: OutcomeColumns, time: Floats) -> Floats:
    """On the scale of the times. A date counts from the start date."""
    assert columns.entry
    name = typist.sheet.name(columns.entry)
    if typist.as_found(name).dtype.kind != "M":
        entry = read_time(typist, name)
    elif columns.start:
        entry = read_duration(typist, columns.start, name, may_precede=True).clip(min=0)
    else:
        raise InputError(
            f"'{name}' holds dates. Give --start and --end in place of --time, or an entry on the "
            "scale of the times."
        )
    advice = "Both count from one origin, so the time is not the time since entry."
    is_late = pd.Series(entry > time, typist.sheet.cells.index)
    refuse_rows(f"'{name}' is after the end of follow-up", is_late, advice)
    return entry


def read_weights(typist: Typist, asked: str) -> Floats:
    name = typist.sheet.name(asked)
    weights = require_values(typist.as_numbers(name))
    refuse_rows(f"'{name}' is negative", weights < 0)
    return weights.to_numpy(float)


def _competing_values(typist: Typist, name: str, given: Sequence[object]) -> list[str]:
    if given:
        return match_values(typist, name, given, "--competing-value")
    levels = list(as_labels(as_codes(typist, name)).cat.categories)
    if len(levels) == 1 and fold(levels[0]) in TICKED:
        return levels
    if len(words := words_for_death(levels)) == 1:
        return words
    return read_event(typist, name, skip_missing=True, option="--competing-value").values


def _dated(typist: Typist, dates: pd.Series, columns: OutcomeColumns, event: Bools) -> Bools:
    if not columns.end:
        raise InputError(
            f"'{dates.name}' holds dates, so follow-up must be given by --start and --end. Or give "
            "a column with 1 where follow-up ended in the competing event."
        )
    end = typist.as_found(typist.sheet.name(columns.end))
    differs = dates.notna() & (dates.dt.normalize() != end.dt.normalize()) & ~event
    advice = f"Where it ended follow-up, make it '{end.name}' too. Where it did not, empty it."
    refuse_rows(f"'{dates.name}' differs from '{end.name}', without the event,", differs, advice)
    return dates.notna().to_numpy()
