"""Finding the columns that identify patients or hold free text, before they are typed."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from equisurv.core.arrays import Ints
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_GROUP
from equisurv.io.columns import require_values
from equisurv.io.dates import is_date_like
from equisurv.io.numbers import is_number_like, plain_numbers
from equisurv.io.patient_evidence import explain_not_patients, is_person_name
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import MISSING, MISSING_AMONG_NUMBERS, words_of
from equisurv.io.typist import Typist, texts_of

MIN_ROWS = 30
SAMPLE_VALUES = 2_000
_NUMBER = r"(no|nr|num|number|id|code)"
_PATIENT_NAME = re.compile(
    r"(.* )?((pat(ient)?|pt|p|u?subj(ect)?|case|record|study|person|row|uu)? ?id|mrn|ssn|seqno?)"
    rf"|(patient|subject|case|record|participant|row)( ?({_NUMBER}|names?))?"
    r"|(.* )?(nhs|chi|hospital|chart|account|insurance|social security|medical record|medicare"
    rf"|passport) ?{_NUMBER}"
    r"|unnamed.*|column \d+|index|sno"
)
_PERSON_NAME = re.compile(rf"(pat(ient)?|pt|u?subj(ect)?|person|participant) ?{_NUMBER}?|mrn")
_CONTACT_NAME = re.compile(
    r"(.* )?((tele)?phone( (no|number))?|e ?mail|address|surname|initials)"
    r"|(first|last|full|given|family|patient|pt) ?name"
)
_PLACE_NAME = re.compile(r"(.* )?(zip|post(al)?) ?(code)?|mobile|fax")
_CODE_NAME = re.compile(rf".* {_NUMBER}")
_EVEN = 0.06  # how far sorted values may stray from even steps, as a share of their range
_TEXT_NAME = re.compile(r"(.* )?(comments?|notes?|remarks?|free ?text|narrative)( .*)?")
_DATE_NAME = re.compile(r"\b(date|dob|dt)\b")
_DAY_NUMBERS = (32_874, 51_136)  # 1990 to 2040 in a spreadsheet
_IDENTIFIER, _TEXT = "looks like an identifier", "looks like free text"


def find_patients(
    typist: Typist, cluster: str | None, protected_columns: Collection[str] = ()
) -> tuple[Ints | None, str | None]:
    """Find the column that identifies patients with several rows.

    Args:
        typist: The table. Its sheet gets a note about each candidate column that is rejected.
        cluster: The column that the user named. If it identifies larger units, such as hospitals,
            the other columns are searched.
        protected_columns: Names of the protected attributes.

    Returns:
        Each row's patient number, with shape (rows,), and the column's name. Both are None if each
        row is a different patient.
    """
    sheet = typist.sheet
    if cluster:
        cluster = sheet.name(cluster)
        codes = read_cluster_ids(typist, cluster)
        reason = explain_not_patients(typist, cluster, codes, protected_columns)
        if is_person_name(cluster) or not reason:
            return codes, cluster
        sheet.note(
            f"'{cluster}' is treated as identifying clusters of several patients: {reason}. If it "
            "identifies patients, rename it 'patient_id'."
        )
    candidates = {}
    for name in sheet.names:
        if name == cluster or (candidate := _read_repeating_identifier(typist, name)) is None:
            continue
        if reason := explain_not_patients(typist, name, candidate, protected_columns):
            sheet.note(
                f"'{name}' repeats, but is not treated as a patient identifier: {reason}. To allow "
                f"for correlation within its clusters, pass --cluster '{name}'."
            )
        else:
            candidates[name] = candidate
    if not candidates:
        return None, None
    best = max(candidates, key=lambda name: (is_person_name(name), candidates[name].max()))
    return candidates[best], best


def read_cluster_ids(typist: Typist, cluster: str) -> Ints:
    """Return the column `cluster` as integers from 0, with shape (rows,)."""
    return pd.factorize(require_values(typist.as_text(typist.sheet.name(cluster))))[0]


def _read_repeating_identifier(typist: Typist, name: str) -> Ints | None:
    """Return a column's codes if it is named like an identifier and has many values that repeat."""
    sheet = typist.sheet
    if not _PATIENT_NAME.fullmatch(words_of(name)) or sheet.names.count(name) > 1:
        return None
    codes, values = pd.factorize(typist.as_text(name))
    min_value_count = 5 if is_person_name(name) else max(len(codes) / 50, 20)
    if not min_value_count < len(values) < (codes >= 0).sum():
        return None
    codes[codes < 0] = len(values) + np.arange((codes < 0).sum())
    return codes


def identifying(typist: Typist, name: str, patients: Patients) -> str | None:
    """Why a column must stay out of the models, if it must."""
    cells = typist.cells(name)
    if cells.dtype.kind in "bmMc":
        return None
    if pd.api.types.is_numeric_dtype(cells) and name not in typist.sheet.coded:
        numbers = cells.to_numpy(float, na_value=np.nan)
        return _identifying_numbers(name, numbers[~np.isnan(numbers)])
    if name in typist.sheet.labels:
        cells = texts_of(cells).replace(typist.sheet.labels[name])
    is_declared = name in typist.sheet.coded or isinstance(cells.dtype, pd.CategoricalDtype)
    written = texts_of(cells)
    if not is_declared and (plain := plain_numbers(written)) is not None:
        return _identifying_numbers(name, plain[np.isfinite(plain)].to_numpy())
    codes, found = pd.factorize(written.str.lower())
    is_given = ~found.isin(MISSING | MISSING_AMONG_NUMBERS)
    texts = pd.Series(found[is_given])
    if texts.empty:
        return None
    sample = texts.head(SAMPLE_VALUES)
    if not is_declared and is_date_like(sample).mean() > 0.5:
        return None
    if not is_declared and is_number_like(sample).mean() > 0.5:
        numbers = pd.to_numeric(pd.Series(found), errors="coerce").to_numpy(float)[codes]
        return _identifying_numbers(name, numbers[np.isfinite(numbers)])
    return _identifying_texts(name, sample, patients.count_by(codes)[is_given])


def _identifying_numbers(name: str, numbers: np.ndarray) -> str | None:
    if not numbers.size or (numbers != np.floor(numbers)).any() or np.isinf(numbers).any():
        return None
    words, distinct, rows = words_of(name), np.unique(numbers), len(numbers)
    if _PATIENT_NAME.fullmatch(words) and len(distinct) > min(max(rows / 50, 20), max(rows / 2, 5)):
        return _IDENTIFIER
    low, typical, high = distinct[[0, len(distinct) // 2, -1]]
    # Numbers that were handed out spread evenly. Measurements heap up, and large ones are round.
    evenly = np.linspace(low, high, len(distinct))
    is_even = len(distinct) > 20 and np.abs(distinct - evenly).mean() < _EVEN * (high - low)
    is_dated = bool(_DATE_NAME.search(words)) and low >= 1000 and high >= 10_000
    if is_dated or (is_even and _DAY_NUMBERS[0] <= low and high <= _DAY_NUMBERS[1]):
        return "looks like dates, stored as day numbers"
    is_named = any(form.fullmatch(words) for form in (_PATIENT_NAME, _CONTACT_NAME, _PLACE_NAME))
    if typical >= 1000 and (is_named or (is_even and _CODE_NAME.fullmatch(words))):
        return _IDENTIFIER
    is_long = typical >= max(1e7, high / 20) or (low >= 1e4 and (is_even or high < 1.01 * low))
    if is_long and (distinct % 10 > 0).mean() > 0.5:
        return _IDENTIFIER
    # A measurement this fine would repeat a value by chance, unless it were spread much wider.
    is_counter = rows >= MIN_ROWS and len(distinct) == rows and high - low < rows**2 / 20
    return _IDENTIFIER if is_counter else None


def _identifying_texts(name: str, texts: pd.Series, holders: Ints) -> str | None:
    """`holders` counts the patients who have each distinct text. `texts` are some of those."""
    words, common = words_of(name), int((holders >= MIN_GROUP).sum())
    length = texts.str.count(r"\w+").median()
    is_mostly_distinct = len(holders) > max(holders.sum() / 2, 5)
    is_prose = length >= 8 and len(holders) > 10
    # A few stock phrases, such as 'no comment', beside remarks that are each made once.
    has_remarks = length >= 4 and common <= 2 and (holders == 1).sum() >= 10
    if (_TEXT_NAME.fullmatch(words) and (length >= 2 or common < len(holders))) or is_prose:
        return _TEXT
    if has_remarks or is_mostly_distinct:
        return _TEXT if length >= 3 else _IDENTIFIER
    if _PATIENT_NAME.fullmatch(words) and len(holders) > max(holders.sum() / 50, 20):
        return _IDENTIFIER
    has_long_numbers = texts.str.count(r"\d").median() >= 7 and length <= 4
    is_contact = _CONTACT_NAME.fullmatch(words) and len(holders) > 3
    return _IDENTIFIER if is_contact or (has_long_numbers and len(holders) > 10) else None


def patients_of_images(sheet: Sheet, cluster: str | None, image: str) -> str | None:
    """The column of patients. One patient's images are so alike that it is never left to chance."""
    if cluster:
        return None if sheet.name(cluster) == sheet.name(image) else cluster
    named = [name for name in sheet.names if _PERSON_NAME.fullmatch(words_of(name))]
    if len(named) != 1:
        raise InputError(
            "A patient's images must stay together. Name the column of patients with --cluster. "
            f"If each row is another patient, pass --cluster '{image}'."
        )
    return named[0]
