"""Refusing tables whose rows are not each one patient's follow-up from baseline."""

import re

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints
from equisurv.core.errors import InputError, listing
from equisurv.core.outcome import Outcome
from equisurv.io.numbers import plain_numbers
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold, where
from equisurv.io.typist import texts_of

_HEAD_ROWS, _MOST_PATIENTS = 100, 5_000
_FEWEST_LATER_ROWS = 5
_MOSTLY = 0.9
_MAX_DISCORDANT_PROPORTION = 0.1
_ENDPOINT_NAME = re.compile(r"param(cd|n)?|end.?point.*|e.?type|(event|outcome).?(type|name)|trans")
_ENDPOINT = re.compile(
    r"os|(i?df|pf|ef|rf|ds|cs|mf|dmf)s|tt[pf]|(overall|.*free|.*specific) survival.*|time to .*"
)
_VISIT_NAME = re.compile(r"a?visit.*|(study.?)?(day|week|month)|wave|time.?point|landmark.*")
_ADVICE = (
    "equisurv needs one row for each patient, with the whole time of follow-up and the covariates "
    "at baseline."
)


def check_one_endpoint(sheet: Sheet, patients: Ints | None, outcome: list[str]) -> None:
    """Refuse a table that stacks endpoints, as CDISC's ADTTE does."""
    for place, name in enumerate(sheet.names):
        is_named = bool(_ENDPOINT_NAME.fullmatch(fold(name)))
        cells = sheet.cells.iloc[:, place]
        if name in outcome or (not is_named and pd.api.types.is_numeric_dtype(cells)):
            continue
        if not is_named and not _ENDPOINT.fullmatch(fold(str(cells.iloc[0]))):
            continue
        codes, values = pd.factorize(texts_of(cells))
        is_certain = fold(name) == "paramcd" or all(map(_ENDPOINT.fullmatch, map(fold, values)))
        if patients is not None and not is_certain:
            is_certain = pd.Series(codes).groupby(patients).nunique().gt(1).mean() > 0.5
        if len(values) > 1 and is_certain:
            raise InputError(
                f"'{name}' shows that {sheet.source} stacks several endpoints: {listing(values)}. "
                f"Choose one, as in --where '{name}={values[0]}'."
            )


def validate_no_overlap(sheet: Sheet, patient_ids: Ints | None, outcome: Outcome) -> None:
    """Raise InputError if a patient enters again while still at risk of the same event.

    Stacked landmarks do so, and count that time at risk and its event several times. Rows with the
    same entry time are accepted. So are rows with separate events, such as two eyes: there, one
    row's event does not end the other row's follow-up.

    Args:
        sheet: The table, for its row numbers.
        patient_ids: Each row's patient, with shape (rows,); None if no patient repeats.
        outcome: Each row's entry time, exit time and event.
    """
    if patient_ids is None or not outcome.has_late_entry:
        return
    order = np.lexsort((outcome.time, outcome.entry, patient_ids))
    order = order[outcome.is_ever_at_risk[order]]
    is_overlapping = (
        (np.diff(patient_ids[order]) == 0)
        & (np.diff(outcome.entry[order]) > 0)
        & (outcome.entry[order[1:]] < outcome.time[order[:-1]])
    )
    if not is_overlapping.any():
        return
    pairs = np.column_stack([order[:-1], order[1:]])[is_overlapping]
    exits = outcome.time[pairs]
    has_event_in_overlap = outcome.event[pairs] & (exits == exits.min(axis=1, keepdims=True))
    event_counts = has_event_in_overlap.sum(axis=1)
    if (event_counts == 1).sum() > _MAX_DISCORDANT_PROPORTION * (event_counts > 0).sum():
        return
    first, second = (
        f"row {sheet.cells.index[row]} from {outcome.entry[row]:g} to {outcome.time[row]:g}"
        for row in pairs[0]
    )
    raise InputError(
        f"{sheet.source} has overlapping at-risk intervals of one patient in "
        f"{where(sheet.cells.index[np.unique(pairs)])}, such as {first} and {second}. That time "
        "at risk and its event would be counted more than once. Keep one row for each patient: "
        "with stacked landmarks, select one landmark, as with --where 'COLUMN=VALUE'."
    )


def check_no_intervals(
    sheet: Sheet, patients: Ints | None, outcome: Outcome, named: list[str]
) -> None:
    """Refuse start-stop data, in which one patient's follow-up is spread over several rows."""
    time, event = outcome.time, outcome.event
    for place, name in enumerate(sheet.names):
        head = _numbers(sheet.cells.iloc[:_HEAD_ROWS, place])
        if name in named or (patients is None and not (head < time[:_HEAD_ROWS]).mean() > _MOSTLY):
            continue
        if patients is None:
            is_start = _continues(_numbers(sheet.cells.iloc[:, place]), outcome)
        else:
            rows = np.flatnonzero(patients < _MOST_PATIENTS)
            start = _numbers(sheet.cells.iloc[rows, place])
            # The time may be an interval's end, or its length.
            ends = time[rows], start + time[rows]
            is_start = any(_chains(start, end, patients[rows]) for end in ends)
        if is_start:
            _refuse_intervals(sheet, name)
    visits = [name for name in sheet.names if _VISIT_NAME.fullmatch(fold(name))]
    visits = [name for name in visits if name not in named]
    if patients is not None and visits:
        pairs = pd.DataFrame({"time": time, "visit": texts_of(sheet.column(visits[0])).to_numpy()})
        kinds = pairs.groupby(patients).nunique().max()
        if kinds["time"] == 1 < kinds["visit"]:
            raise InputError(
                f"{sheet.source} repeats each patient's outcome for every '{visits[0]}'. {_ADVICE} "
                f"Choose the baseline with --where '{visits[0]}=...'."
            )
    if patients is not None:
        is_earlier = time < pd.Series(time).groupby(patients).transform("max").to_numpy()
        # Were the rows separate outcomes, such as two eyes, the shorter would be the events.
        if event.mean() * is_earlier.sum() > 10 and not event[is_earlier].any():
            raise InputError(
                f"{sheet.source} seems to have a row for each visit or interval: no patient has an "
                f"event before their last row. {_ADVICE}"
            )


def check_no_date_intervals(
    sheet: Sheet, patients: Ints | None, start: pd.Series, days: Floats
) -> None:
    """The same for follow-up that is given by two dates."""
    first = ((start - start.min()) / pd.Timedelta(days=1)).to_numpy()
    if patients is not None and _chains(first, first + days, patients):
        _refuse_intervals(sheet, str(start.name))


def _refuse_intervals(sheet: Sheet, start: str) -> None:
    raise InputError(
        f"{sheet.source} is in start-stop (counting process) form: a row's '{start}' is where the "
        f"same patient's row before it ends. {_ADVICE}"
    )


def _continues(start: Floats, outcome: Outcome) -> bool:
    """With no identifier: whether each later start uses up one censored row that ends there."""
    later = start[start > np.nanmin(start)]
    if len(later) > 1.02 * outcome.censored.sum():  # there are too few censored rows to go on from
        return False
    starts = pd.Series(later).value_counts()
    ends = pd.Series(outcome.time[outcome.censored]).value_counts()
    ends = ends.reindex(starts.index, fill_value=0)
    matched = np.minimum(starts, ends).sum()
    return bool(matched >= max(0.99 * starts.sum(), _MOSTLY * ends.sum(), 4 * _FEWEST_LATER_ROWS))


def _numbers(cells: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    texts = texts_of(cells)
    values = plain_numbers(texts)
    if values is None:
        values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    return values.to_numpy(float, na_value=np.nan)


def _chains(start: Floats, end: Floats, patients: Ints) -> bool:
    """Whether rows start where the same patient's previous row ends."""
    if not (start <= end).mean() > _MOSTLY:
        return False
    order = np.lexsort((end, patients))
    start, end, is_later = start[order], end[order], np.diff(patients[order]) == 0
    gaps = (start[1:] - end[:-1])[is_later]
    if len(gaps) < _FEWEST_LATER_ROWS:
        return False
    # Some tables start the next interval on the next day.
    return bool(max(np.isclose(gaps, step, atol=1e-6).mean() for step in (0, 1)) > _MOSTLY)
