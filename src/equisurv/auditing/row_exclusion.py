"""Removal of an audit's rows that could be recovered by subtracting groups from the total."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import Altered, AuditData
from equisurv.core.arrays import Floats, Ints
from equisurv.core.groups import OTHER_LABEL
from equisurv.core.notes import Note
from equisurv.core.remainders import find_exclusion


def exclude_remainders(data: AuditData) -> AuditData:
    """Return `data` without the rows of groups and sites that have under `min_group` patients.

    The result's `cohort.about` has a note on the exclusion, and `hidden_group_counts`. If no row
    must be excluded, the result is `data` itself, so a second call changes nothing. If no row
    would remain, all are kept and each attribute's groups are pooled.
    """
    cohort = data.cohort
    attributes = [values for _, values in cohort.protected.items()]
    if data.site is not None:
        attributes.append(data.site)
    exclusion = find_exclusion(attributes, cohort.patients)
    if exclusion is None:
        return data
    if exclusion.is_kept.any():
        data = take_rows(data, np.flatnonzero(exclusion.is_kept))
        note = exclusion.note
    else:
        data = _pool_all_groups(data)
        note = Note(
            f"Pooled all groups as '{OTHER_LABEL}': the sample is so small that they would "
            f"disclose {cohort.patients.too_few}."
        )
    about = replace(
        cohort.about,
        notes=[*cohort.about.notes, note],
        hidden_group_counts=cohort.about.hidden_group_counts | exclusion.hidden_group_counts,
    )
    return replace(data, cohort=replace(data.cohort, about=about))


def take_rows(data: AuditData, rows: Ints) -> AuditData:
    """Return the audit data at the positions `rows`, without groups and sites that become empty."""
    changes: dict[str, Any] = {}
    for field in fields(data):
        values = getattr(data, field.name)
        if isinstance(values, np.ndarray):
            changes[field.name] = values[rows]
        elif isinstance(values, pd.Series | pd.DataFrame) and len(values):
            changes[field.name] = values.iloc[rows].reset_index(drop=True)
    if data.site is not None:
        changes["site"] = changes["site"].cat.remove_unused_categories()
    cohort = data.cohort.take(rows)
    protected = cohort.protected.copy()
    for name, values in protected.items():
        protected[name] = values.cat.remove_unused_categories()
    return replace(
        data,
        cohort=replace(cohort, protected=protected),
        predictions={name: values.take(rows) for name, values in data.predictions.items()},
        alterable={
            name: partial(_predict_original_rows, predict, rows)
            for name, predict in data.alterable.items()
        },
        **changes,
    )


def _pool_all_groups(data: AuditData) -> AuditData:
    pooled = pd.Categorical([OTHER_LABEL] * len(data.cohort))
    protected = data.cohort.protected.assign(**dict.fromkeys(data.cohort.protected, pooled))
    site = None if data.site is None else pd.Series(pooled, name=data.site.name)
    return replace(data, cohort=replace(data.cohort, protected=protected), site=site)


def _predict_original_rows(
    predict: Callable[[Altered], Floats], original_rows: Ints, altered: Altered
) -> Floats:
    """Translate the positions in `altered` to those of the table that `predict` reads."""
    copied = {name: original_rows[rows] for name, rows in altered.copied.items()}
    return predict(Altered(original_rows[altered.rows], copied, altered.numbers))
