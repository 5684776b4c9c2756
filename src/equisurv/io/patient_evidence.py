"""Deciding whether the rows that share a column's value belong to one patient or to a cluster.

One patient's rows agree in sex, race and birth date, and are close in age. The rows of a hospital
or a family do not. A column's name decides only where the data are inconclusive.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from equisurv.core.arrays import Ints
from equisurv.io.spelling import words_of
from equisurv.io.typist import Typist

# A column with more rows per value than this may identify clusters despite its name.
MAX_TYPICAL_ROWS_PER_PATIENT = 10
# Limits on the ratio of within-value variance to total variance, which is about 1 for clusters.
_MAX_INVARIANT_VARIANCE_RATIO = 0.25
_MAX_VARYING_VARIANCE_RATIO = 0.5
_MIN_DEGREES_OF_FREEDOM = 10

_NUMBER = r"(no|nr|num|number|id|code)"
_PERSON_NAME = re.compile(
    rf"(.* )?(pat(ient)?|pt|u?subj(ect)?|person|participant) ?{_NUMBER}"
    rf"|(.* )?(mrn|ssn|(nhs|chi|social security|medical record) ?{_NUMBER})"
    r"|patient|subject|person|participant|pid"
)
_CLUSTER_NAME = re.compile(
    r"\b(hosp|cent(re|er)|site|clinic\b|practice|fam|cluster|ward|provider|surgeon|physician"
    r"|doctor|gp|region|facility|household|school|village|county|district|twin|pair|litter)"
)
# In British records, a hospital number identifies the patient.
_HOSPITAL_NUMBER_NAME = re.compile(rf"hosp(ital)? ?{_NUMBER}")
_PREFIX = r"((patient|pt|subject|demographic|self reported|is) )?"
_SEX_NAME = re.compile(rf"{_PREFIX}(sex|gender|male|female)")
_INVARIANT_NAME = re.compile(
    rf"{_PREFIX}(race|ethnic\w*( group)?|dob|birth ?(date|year)|(date|year) of birth)"
)
_AGE_NAME = re.compile(rf"{_PREFIX}age( (at|in) .*| years)?")


def is_person_name(name: str) -> bool:
    """Return whether a column's name refers to persons explicitly, as `patient_id` or `mrn` do."""
    return bool(_PERSON_NAME.fullmatch(words_of(name)))


def compute_typical_row_count(codes: Ints) -> float:
    """Return the median, over rows, of the number of rows that share the row's code."""
    return float(np.median(np.bincount(codes)[codes]))


def explain_not_patients(
    typist: Typist, name: str, codes: Ints, protected_columns: Collection[str] = ()
) -> str | None:
    """Test whether a repeating column identifies patients.

    Args:
        typist: The table.
        name: The column's name.
        codes: The column's values as integers from 0, with shape (rows,).
        protected_columns: Names of the protected attributes.

    Returns:
        A clause that says why the column does not identify patients, or None if it may.
    """
    is_small = compute_typical_row_count(codes) <= MAX_TYPICAL_ROWS_PER_PATIENT
    if is_person_name(name) and is_small:
        return None
    others = [other for other in typist.sheet.names if other != name]
    others = [other for other in others if others.count(other) == 1]
    sex_columns = [other for other in others if _SEX_NAME.fullmatch(words_of(other))]
    invariant_columns = [other for other in others if _INVARIANT_NAME.fullmatch(words_of(other))]
    finer_identifiers = [
        other
        for other in others
        if is_person_name(other) and typist.as_text(other).nunique() > codes.max() + 1
    ]
    ratios = _compute_variance_ratios(
        typist, [*sex_columns, *invariant_columns, *finer_identifiers], codes
    )
    for other, ratio in ratios.items():
        if ratio > _MAX_INVARIANT_VARIANCE_RATIO:
            return f"rows with the same value differ in '{other}'"
    if is_person_name(name):
        return None

    words = words_of(name)
    is_confirmed = is_small and any(other in ratios for other in sex_columns)
    if _CLUSTER_NAME.search(words) and not (
        is_confirmed and _HOSPITAL_NUMBER_NAME.fullmatch(words)
    ):
        return "its name refers to clusters of patients"
    if is_small:
        return None
    # These can vary within a patient, so they count only without better evidence.
    varying_columns = [other for other in others if _AGE_NAME.fullmatch(words_of(other))]
    if not ratios:
        varying_columns += [other for other in others if other in protected_columns]
    for other, ratio in _compute_variance_ratios(typist, varying_columns, codes).items():
        if ratio > _MAX_VARYING_VARIANCE_RATIO:
            return f"rows with the same value differ in '{other}'"
    return None


def _compute_variance_ratios(typist: Typist, names: list[str], codes: Ints) -> dict[str, float]:
    """Return the within-code variance over the total variance, for each informative column."""
    ratios: dict[str, float] = {}
    if not codes.any():  # with one code, the ratio is 1 by construction
        return ratios
    for name in names:
        values = typist.as_text(name).str.lower().reset_index(drop=True).dropna()
        if _AGE_NAME.fullmatch(words_of(name)):
            numbers = pd.to_numeric(values, errors="coerce")
            values = numbers.dropna() if numbers.notna().mean() > 0.5 else values
        row_codes = codes[values.index]
        degrees_of_freedom = len(values) - len(np.unique(row_codes))
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM or values.nunique() < 2:
            continue
        within = _sum_squared_deviations(values, row_codes) / degrees_of_freedom
        total = _sum_squared_deviations(values, np.zeros_like(row_codes)) / (len(values) - 1)
        ratios[name] = within / total
    return ratios


def _sum_squared_deviations(values: pd.Series, codes: Ints) -> float:
    """Sum squared deviations from each code's mean. Text is treated as one-hot encoded."""
    if pd.api.types.is_numeric_dtype(values):
        return float(((values - values.groupby(codes).transform("mean")) ** 2).sum())
    match_counts = values.groupby([codes, pd.factorize(values)[0]]).transform("size")
    return float((1 - match_counts / np.bincount(codes)[codes]).sum())
