"""Writing down the schema of a table that has been read."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from equisurv.core.disclosure import Patients
from equisurv.core.groups import MISSING_LABEL
from equisurv.core.rounding import significant
from equisurv.core.schema import Column, Role, Schema
from equisurv.io.files import sha256
from equisurv.io.sheet import Sheet
from equisurv.io.typist import Typist, texts_of
from equisurv.io.usual_range import find_shared_codes, learn_ranges, summarize_numbers


def describe_column(sheet: Sheet, values: pd.Series, role: Role, patients: Patients) -> Column:
    """The column that has these typed values, whose rare levels are pooled by now."""
    name, is_known = str(values.name), values.notna().to_numpy()
    missing = list(dict.fromkeys(filter(None, sheet.missing_values.get(name, ()))))
    unit, labels = sheet.units.get(name, ""), _shared_labels(sheet, name, patients)
    has_term = patients.suffice(~is_known)
    column = Column(name, role, "number", unit, missing, labels, models_missing=has_term)
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, levels = values.cat.codes.to_numpy(), values.cat.categories
        is_shared = patients.suffice_by(codes, len(levels))
        rows = np.bincount(codes[is_known], minlength=len(levels))
        counts = dict(zip(levels[is_shared], rows[is_shared], strict=True))
        if column.models_missing:
            counts[MISSING_LABEL] = counts.get(MISSING_LABEL, 0) + (~is_known).sum()
        if sum(counts.values()) < len(values):  # exact shares would give the other rows' count
            counts = dict(zip(counts, patients.round_counts(list(counts.values())), strict=True))
        shares = [float(count / sum(counts.values())) for count in counts.values()]
        return replace(column, type="category", unit="", levels=list(counts), shares=shares)
    numbers = values.to_numpy(float)[is_known]
    if not patients.suffice(is_known):
        return replace(column, known_proportion=0.0)
    # Too few missing values for a term of their own are too few to report.
    known_proportion = float(significant(is_known.mean(), 1, np.floor)) if has_term else 1.0
    column = replace(column, known_proportion=known_proportion)
    if not np.ptp(numbers):
        return column
    known_patients = patients.take(is_known)
    usual, possible = learn_ranges(numbers, known_patients)
    summary = summarize_numbers(numbers, known_patients)
    codes = find_shared_codes(numbers, known_patients)
    return replace(column, usual=usual, possible=possible, summary=summary, codes=codes)


def schema_of(
    typist: Typist,
    columns: Iterable[Column],
    patients: Patients,
    coding: Schema | None = None,
    path: Path | None = None,
) -> Schema:
    """The schema of the sheet that `typist` has read. Its file is `path`, or the sheet's own.

    `coding` holds what is known of its outcome.
    """
    columns, sheet = list(columns), typist.sheet
    if file := path or sheet.path:
        digest = sha256(file)
    else:
        hashed = hashlib.sha256()
        for name in dict.fromkeys(column.name for column in columns):
            cells = sheet.column(name)
            cells = texts_of(cells) if cells.dtype == object else cells
            hashed.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
        digest = hashed.hexdigest()
    decimal, fewest = "," if typist.decimal == "," else "", int(patients.min_group)
    known = coding or Schema([])
    return replace(known, columns=columns, decimal=decimal, sha256=digest, min_group=fewest)


def _shared_labels(sheet: Sheet, name: str, patients: Patients) -> dict[str, str]:
    """A value label can be a patient's name."""
    if name not in sheet.labels:
        return {}
    codes, found = pd.factorize(texts_of(sheet.column(name)))
    shared = set(found[patients.suffice_by(codes, len(found))])
    return {code: text for code, text in sheet.labels[name].items() if code in shared}
