"""Choosing and reading covariates. `run`, the SEER cohort and the estimators all come here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import as_labels, pool_rare
from equisurv.core.limits import check_cells
from equisurv.core.outcome import Outcome
from equisurv.core.schema import Column
from equisurv.io import leaks
from equisurv.io.describing import describe_column
from equisurv.io.identifiers import identifying
from equisurv.io.missing_codes import refuse_codes
from equisurv.io.spelling import TICKED, fold
from equisurv.io.typist import Typist

CONSTANT = "never varies"
_FIRST_ROWS = 500
_OVERRIDE = " (--keep overrides this)"


@dataclass(frozen=True)
class Covariates:
    """`left_out` completes the sentence "It ..." for each column that is not in `frame`."""

    frame: pd.DataFrame
    columns: list[Column]
    left_out: dict[str, str]
    pooled: list[str]  # notes

    @property
    def notes(self) -> list[str]:
        reasons = [f"Left out '{name}': it {why}." for name, why in self.left_out.items()]
        return [*self.pooled, *reasons]


def read_covariates(
    typist: Typist,
    names: Iterable[str],
    outcome: Outcome,
    patients: Patients,
    keep: Collection[str] = (),
    *,
    may_be_none: bool = False,
) -> Covariates:
    """Type the columns, pool their rare levels, and leave out those that no model may use.

    Columns in `keep` are not screened for identifiers and leaks.
    """
    typed, left_out = {}, {}
    for name in dict.fromkeys(names):
        if name not in keep and (why := identifying(typist, name, patients)):
            left_out[name] = why + _OVERRIDE
            continue
        values = typist.as_found(name)
        if values.dtype.kind == "M":
            left_out[name] = "holds dates"
        elif values.isna().all():
            left_out[name] = "is empty"
        elif name not in keep and (leak := leaks.find_leak(values, outcome)):
            left_out[name] = f"gives the outcome away, as {leak}{_OVERRIDE}"
        else:
            typed[name] = values
    for start, end in leaks.find_clocks(typed, outcome.time):
        if end in typed and end not in keep:
            left_out[end] = f"gives the outcome away, as its distance from '{start}' is the time"
            left_out[end] += _OVERRIDE
            del typed[end]
    refuse_codes(typist.sheet, typed.values())

    usable, columns, pooled = {}, [], list[str]()
    for name, found in typed.items():
        values, column, notes = _shareable(typist, found, patients)
        if _is_constant(found):
            left_out[name] = CONSTANT
        elif column.type == "category" and len(column.levels) < 2:
            left_out[name] = f"is known, or differs from the rest, in {patients.too_few}"
        else:
            usable[name] = values
            columns.append(column)
            pooled += notes
    if not (usable or may_be_none) and (
        constants := [name for name, why in left_out.items() if why == CONSTANT]
    ):
        # The model that knows nothing is a common yardstick.
        usable[constants[0]], column, _ = _shareable(typist, typed[constants[0]], patients)
        columns += [column] if column.type != "category" or column.levels else []
        del left_out[constants[0]]
    covariates = Covariates(
        pd.DataFrame(usable, typist.sheet.cells.index, copy=False), columns, left_out, pooled
    )
    if not (columns or may_be_none):
        raise InputError(f"No covariate is left. {listing(covariates.notes, 20)}".strip())
    check_cells(len(outcome), sum(len(column.levels) or 1 for column in columns))
    return covariates


def _shareable(
    typist: Typist, values: pd.Series, patients: Patients
) -> tuple[pd.Series, Column, list[str]]:
    """The column in a form in which no level and no slope rests on too few patients."""
    is_tick = _is_tick_box(values)
    if is_tick:
        values = values.notna().astype(np.int64)
    if pd.api.types.is_numeric_dtype(values) and _varies_in_few(values, patients):
        values, is_tick = as_labels(values), False
    notes: list[str] = []
    if isinstance(values.dtype, pd.CategoricalDtype):
        values, pooled = pool_rare(values, patients)
        notes += pooled
    column = describe_column(typist.sheet, values, "covariate", patients)
    if is_tick:
        typist.sheet.note(f"Read '{values.name}' as a tick box: 1 if ticked, and 0 if blank.")
        column = replace(column, type="tick")
    return values, column, notes


def _is_tick_box(values: pd.Series) -> bool:
    if not values.hasnans or values.nunique() != 1:
        return False
    return fold(as_labels(values).cat.categories[0]) in TICKED


def _is_constant(values: pd.Series) -> bool:
    first = values.array[:_FIRST_ROWS]
    return len(first.unique()) == 1 and values.nunique(dropna=False) == 1


def _varies_in_few(values: pd.Series, patients: Patients) -> bool:
    """Whether too few patients have a number other than the commonest one."""
    if _is_constant(values):
        return False
    # If the first rows vary in enough patients whichever value is the commonest, so do all.
    first = pd.factorize(values.to_numpy()[:_FIRST_ROWS])[0]
    early = patients.take(np.arange(len(first)))
    holders = early.count(first >= 0) - early.count_by(first).max(initial=0)
    if holders >= patients.min_group:
        return False
    return not patients.suffice((values.notna() & (values != values.mode().iloc[0])).to_numpy())
