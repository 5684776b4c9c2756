"""Times, events, risks and protected attributes from a table, checked in the user's own terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import as_groups, as_labels, cut, label, pool_rare
from equisurv.core.limits import check_groups
from equisurv.core.rounding import as_written
from equisurv.core.schema import Column
from equisurv.io.describing import describe_column
from equisurv.io.missing_codes import refuse_codes
from equisurv.io.numbers import FEW_VALUES, unit_key
from equisurv.io.spelling import counted, examples, fold, matcher, where
from equisurv.io.typist import Typist

# Yes and no take their meaning from the column's name. The other words carry their own.
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_EVENT = {"event", "dead", "died", "death", "deceased"}
_NO_EVENT = {"no event", "censored", "alive", "living"}

_CUTS = re.compile(r"(.+):\s*(-?\d*\.?\d+(?:\s*,\s*-?\d*\.?\d+)*)\s*")
_NAMES_THE_OPPOSITE = re.compile(
    r"cens|cnsr|zensiert|alive|living|surviv(ed|or|es|al$|al.?(status|flag|ind))|^surv$|^cen\b"
    r"|(^|[\W_])(lives?|lost|ltfu|free|no.?event|not.?dead)($|[\W_])"
)


@dataclass(frozen=True)
class Event:
    """`values` mean an event. `is_net_risk` says that several `other_values` count as censored."""

    observed: Bools
    values: list[str]
    other_values: list[str]

    @property
    def is_net_risk(self) -> bool:
        return len(self.other_values) > 1


def require_values(column: pd.Series) -> pd.Series:
    refuse_rows(f"'{column.name}' is missing", column.isna())
    return column


def read_time(typist: Typist, asked: str) -> Floats:
    name = typist.sheet.name(asked)
    if name not in typist.sheet.labels and typist.as_found(name).dtype.kind == "M":
        raise InputError(
            f"'{name}' holds dates. Give the length of follow-up, or both a start and an end date."
        )
    time = require_values(typist.as_numbers(name))
    refuse_rows(f"'{name}' is negative", time < 0)
    refuse_codes(typist.sheet, [time])
    return as_written(time)


def read_duration(typist: Typist, start: str, end: str, *, may_precede: bool = False) -> Floats:
    """Days from one column of dates to another."""
    names = (typist.sheet.name(asked) for asked in (start, end))
    first, last = (require_values(typist.as_found(name)) for name in names)
    for column in (first, last):
        if column.dtype.kind != "M":
            raise InputError(
                f"'{column.name}' must hold dates, but it holds {examples(column.head(1))}. Write "
                "them like 2024-01-31; in a spreadsheet, format the column as dates."
            )
    refuse_rows(f"'{last.name}' is before '{first.name}'", (last < first) & (not may_precede))
    return ((last - first) / pd.Timedelta(days=1)).to_numpy()


def read_event(
    typist: Typist,
    asked: str,
    event_values: Iterable[object] = (),
    censor_others: bool = False,
    *,
    competing_values: Iterable[object] = (),
    skip_missing: bool = False,
    option: str = "--event-value",
) -> Event:
    """Who had the event. Any coding but 0 and 1, or plain words for them, needs `event_values`.

    With `skip_missing`, empty rows are left out. `option` is how the user gives the values.
    """
    name = typist.sheet.name(asked)
    values = as_codes(typist, name)
    column = as_labels(values.dropna() if skip_missing else require_values(values))
    competing = match_values(typist, name, competing_values, "--competing-value")
    chosen = match_values(typist, name, event_values, option)
    if both := set(chosen) & set(competing):
        raise InputError(f"{listing(both)} cannot be both the event and a competing event.")
    levels = [level for level in column.cat.categories if level not in competing]
    chosen = chosen or _plain_event_values(typist, name, levels, option)
    others = [level for level in levels if level not in chosen]
    if event_values and len(others) > 1 and not censor_others:
        raise InputError(
            f"{_holds(typist, name)}, which suggests competing causes. Repeat --event-value for "
            "each value that is the event, and --competing-value for each that rules it out, such "
            "as death from another cause. Or pass --censor-other-causes, for net risk."
        )
    if competing and not chosen:
        raise InputError(f"{_holds(typist, name)}. Say which value is the event, with {option}.")
    return Event(column.isin(chosen).to_numpy(), chosen, others if event_values else others[:1])


def validate_event_varies(typist: Typist, name: str, event: Event, *, is_label: bool) -> None:
    """Raise InputError if no row has the event, or if every row has the label.

    Args:
        typist: The table.
        name: The event or label column.
        event: The result of `read_event` for that column.
        is_label: Whether the outcome is binary. A survival outcome may lack censored rows.
    """
    if not event.observed.any():
        problem = "no row is a case" if is_label else "no row has the event"
    elif is_label and event.observed.all():
        problem = "every row is a case"
    else:
        return
    raise InputError(
        f"{_holds(typist, typist.sheet.name(name))}, so {problem}. Is the coding correct? Check "
        "the column and any --where filter, and name the value that means the event with "
        "--event-value."
    )


def is_plain_event(values: Iterable[str]) -> bool:
    """Whether these values would be read as the event without being named."""
    return {fold(value) for value in values} <= _YES | _EVENT


def match_values(typist: Typist, name: str, asked: Iterable[object], option: str) -> list[str]:
    """The column's values that the user named, each by its code or by its label."""
    texts, labels = [label(value) for value in asked], typist.sheet.labels.get(name, {})
    if not texts:
        return []
    match = matcher(list(as_labels(as_codes(typist, name)).cat.categories))
    found = {text: match(labels.get(matcher(labels)(text) or "", text)) for text in texts}
    if absent := [text for text, value in found.items() if value is None]:
        raise InputError(f"{option} {listing(absent)} matches no row: {_holds(typist, name)}.")
    return list(dict.fromkeys(filter(None, found.values())))


def read_risks(typist: Typist, names: Iterable[str], is_survival: bool) -> Floats:
    """Predicted chances of the event, with shape (columns, rows)."""
    found = []
    for name in map(typist.sheet.name, names):
        column = require_values(typist.as_numbers(name))
        unit = unit_key(typist.sheet.units.get(name, ""))
        if unit == "%":
            column = as_written(column) / 100
            typist.sheet.note(f"Divided the percentages in '{name}' by 100.")
        chances = as_written(column)
        if chances.min() < 0 or chances.max() > 1:
            raise InputError(
                f"'{name}' must hold probabilities from 0 to 1; it runs from {chances.min():g} to "
                f"{chances.max():g}. Divide percentages by 100. To audit a points score or a "
                "linear predictor, pass it as --score."
            )
        found.append(chances)
    # Unrounded, 1 - 0.8 would fall just short of a threshold of 0.2.
    return (1 - np.stack(found)).round(15) if is_survival else np.stack(found)


def read_score(typist: Typist, name: str) -> Floats:
    """A points score or a linear predictor."""
    column = require_values(typist.as_numbers(typist.sheet.name(name)))
    refuse_codes(typist.sheet, [column])
    return as_written(column)


def protected_column(spec: str) -> str:
    """The column that a spec such as 'sex' or 'age:40,60' names."""
    match = _CUTS.fullmatch(spec)
    return (match[1] if match else spec).strip()


def form_groups(values: pd.Series, spec: str) -> pd.Series:
    """The groups that a spec makes of a column. Rows with no value form a group of their own."""
    return as_groups(cut(values, edges) if (edges := _edges(spec)) else values)


def _edges(spec: str) -> list[float]:
    match = _CUTS.fullmatch(spec)
    return [float(edge) for edge in match[2].split(",")] if match else []


def read_groups(typist: Typist, spec: str) -> pd.Series:
    """Return the categorical that a spec such as 'sex' or 'age:65' defines, without pooling."""
    return form_groups(_read_attribute(typist, spec), spec)


def _read_attribute(typist: Typist, spec: str) -> pd.Series:
    name = typist.sheet.name(protected_column(spec))
    return typist.as_numbers(name) if _CUTS.fullmatch(spec) else _uncut(typist, name)


def read_protected(
    typist: Typist, specs: Iterable[str], patients: Patients
) -> tuple[pd.DataFrame, list[Column]]:
    """A categorical column for each spec, with rare groups pooled; and the columns' meanings."""
    sheet, attributes, columns = typist.sheet, {}, []
    for spec in dict.fromkeys(specs):
        name = sheet.name(protected_column(spec))
        if name in attributes:
            raise InputError(f"'{name}' is given twice as a protected attribute. Give it once.")
        is_cut = bool(_CUTS.fullmatch(spec))
        values = _read_attribute(typist, spec)
        if is_cut:
            refuse_codes(sheet, [values])
        groups = form_groups(values, spec)
        check_groups(name, len(groups.cat.categories))
        attributes[name], notes = pool_rare(groups, patients)
        sheet.notes += notes
        described = values if is_cut else attributes[name]
        column = describe_column(sheet, described, "protected", patients)
        columns.append(replace(column, cuts=_edges(spec)))
    return pd.DataFrame(attributes, sheet.cells.index), columns


def as_codes(typist: Typist, name: str) -> pd.Series:
    """A column of few values, under their labels wherever the file has them."""
    return typist.as_categories(name) if name in typist.sheet.labels else typist.as_found(name)


def _holds(typist: Typist, name: str) -> str:
    counts = as_labels(as_codes(typist, name)).value_counts(sort=False)
    codes = {text: f"{code} = " for code, text in typist.sheet.labels.get(name, {}).items()}
    values = (
        f"{codes.get(value, '')}{value} ({counted(count)})" for value, count in counts.items()
    )
    return f"'{name}' holds {listing(values, 8)}"


def _plain_event_values(typist: Typist, name: str, values: list[str], option: str) -> list[str]:
    words, request = (
        {fold(value) for value in values},
        f"Say which value is the event, with {option}.",
    )
    if not words <= _YES | _NO | _EVENT | _NO_EVENT:
        if len(values) > 2 and option == "--event-value":
            request += " Name other causes with --competing-value, or pass --censor-other-causes."
        raise InputError(f"{_holds(typist, name)}. {request}")
    title = f"{name} {typist.sheet.descriptions.get(name, '')}"
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    if words & (_YES | _NO) and _NAMES_THE_OPPOSITE.search(fold(spaced)):
        raise InputError(
            f"{_holds(typist, name)}, and its name suggests that it may mark those without the "
            f"event. {request}"
        )
    return [value for value in values if fold(value) in _YES | _EVENT]


def _uncut(typist: Typist, name: str) -> pd.Series:
    values = typist.as_found(name)
    if values.dtype.kind == "M":
        raise InputError(f"'{name}' holds dates, which do not form groups.")
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > FEW_VALUES:
        raise InputError(
            f"'{name}' has {values.nunique():,} different numbers. Cut it into groups, as in "
            f"'{name}:{values.median():g}' (its median), or, if the numbers are codes, pass "
            f"--categorical '{name}'."
        )
    return as_codes(typist, name)


def refuse_rows(
    fault: str, is_faulty: pd.Series, advice: str = "Correct or remove those rows."
) -> None:
    if is_faulty.any():
        raise InputError(f"{fault} in {where(is_faulty.index[is_faulty])}. {advice}")
