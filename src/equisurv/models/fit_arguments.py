"""From what scikit-learn passes to `fit`, to a cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort, Origin, patient_column
from equisurv.core.designs import COMPETING_RISKS, DELAYED_ENTRY, design_notes
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError
from equisurv.core.groups import intersect
from equisurv.core.limits import check_groups
from equisurv.core.outcome import Outcome
from equisurv.core.time_origin import count_from_origin
from equisurv.datasets.covariates import CONSTANT, read_covariates
from equisurv.io.describing import schema_of
from equisurv.io.design_signs import ask_about, find_signs
from equisurv.io.follow_up import keep_rows_at_risk
from equisurv.io.frames import is_frame, to_pandas
from equisurv.io.identifiers import find_patients
from equisurv.io.missing_codes import find_codes
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.patient_evidence import explain_not_patients
from equisurv.io.read_options import as_list
from equisurv.io.sheet import Sheet
from equisurv.io.table_layout import check_no_intervals, check_one_endpoint, validate_no_overlap
from equisurv.io.typist import Typist


def as_cohort(
    sheet: Sheet,
    outcome: Outcome,
    given: Any,
    patients: Any,
    keep: Sequence[str],
    min_group: int,
    origin: float | None,
    is_label: bool,
) -> Cohort:
    """`given` are the sensitive features. The cohort's notes say what was left out or pooled."""
    given = to_pandas(given) if is_frame(given) else given
    attributes = pd.DataFrame(np.zeros(len(outcome)) if given is None else given)
    sizes = {"X": len(sheet.cells), "sensitive_features": len(attributes)}
    sizes |= {} if patients is None else {"patients": len(patients)}
    for name, size in sizes.items():
        if size != len(outcome):
            raise InputError(f"{name} has {size:,} rows, and y has {len(outcome):,}.")
    groups = intersect(attributes).reset_index(drop=True)
    check_groups("sensitive_features", len(groups.cat.categories))

    typist = Typist(sheet)
    if patients is None:
        ids, _ = find_patients(typist, None)
    else:
        ids = pd.factorize(np.asarray(patients), use_na_sentinel=False)[0]
    check_one_endpoint(sheet, ids, [])
    if ids is not None and outcome.has_late_entry and not explain_not_patients(typist, "", ids):
        validate_no_overlap(sheet, ids, outcome)
    check_no_intervals(sheet, ids, outcome, [])
    kept = sheet.matching(as_list(keep))
    names = _without_design_columns(typist, outcome, kept, is_label)
    outcome, origin = count_from_origin(outcome, origin, Patients(ids, min_group).min_group)
    groups = groups[outcome.is_ever_at_risk].cat.remove_unused_categories().reset_index(drop=True)
    earlier = len(sheet.notes)
    outcome, people = keep_rows_at_risk(sheet, outcome, Patients(ids, min_group))
    said = sheet.notes[earlier:] + (design_notes([DELAYED_ENTRY], origin) if origin else [])
    covariates = read_covariates(typist, names, outcome, people, kept)
    notes = [
        f"'{name}' {why.replace('--keep', 'the parameter keep')}. It was left out."
        for name, why in covariates.left_out.items()
        if why != CONSTANT
    ]
    for code in find_codes(pd.Series(outcome.time))[:1]:
        notes.append(f"The times hold {code:.10g}, which looks like a code for a missing value.")
    schema = schema_of(typist, covariates.columns, people).with_design(outcome, origin)
    about = Origin(
        ["group"], notes=said + notes + covariates.pooled, schema=schema, models_missing=True
    )
    frame = covariates.frame.reset_index(drop=True)
    return Cohort(frame, outcome, groups.to_frame("group"), about, patient_column(people.ids))


def _without_design_columns(
    typist: Typist, outcome: Outcome, kept: Sequence[str], is_label: bool
) -> list[str]:
    """X's columns, less copies of the entries or weights. Asks about signs of any other design."""
    columns = OutcomeColumns("", time=None if is_label else "")
    signs = [sign for sign in find_signs(typist, outcome, columns, ()) if sign.name not in kept]
    unanswered = [
        sign
        for sign in signs
        if sign.design == COMPETING_RISKS or sign.design not in outcome.designs
    ]
    ask_about(unanswered, "leave it out, or name it in the parameter keep", for_estimators=True)
    given = [own for own in (outcome.entry, outcome.weight) if np.ptp(own)]
    copies = [
        name
        for name, cells in zip(typist.sheet.names, typist.sheet.cells.items(), strict=True)
        if name not in kept and any(np.array_equal(cells[1], own) for own in given)
    ]
    return [name for name in typist.sheet.names if name not in copies]
