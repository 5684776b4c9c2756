"""A table's outcome, with the checks on its shape that every command shares."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.designs import COMPETING_RISKS, DELAYED_ENTRY, SAMPLING_WEIGHTS
from equisurv.core.disclosure import Patients, effective_count
from equisurv.core.errors import InputError, listing
from equisurv.core.limits import MIN_OUTCOMES
from equisurv.core.outcome import Outcome
from equisurv.core.schema import Column, Role, Schema
from equisurv.core.time_origin import count_from_origin
from equisurv.io.columns import (
    Event,
    protected_column,
    read_duration,
    read_event,
    read_groups,
    read_time,
    validate_event_varies,
)
from equisurv.io.describing import schema_of
from equisurv.io.design_columns import (
    read_competing,
    read_entry,
    read_weights,
    values_in_event_column,
)
from equisurv.io.design_signs import ask_about, find_signs
from equisurv.io.identifiers import find_patients, read_cluster_ids
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.patient_evidence import (
    MAX_TYPICAL_ROWS_PER_PATIENT,
    compute_typical_row_count,
    is_person_name,
)
from equisurv.io.seer_codes import CENSORED
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold, where
from equisurv.io.table_layout import (
    check_no_date_intervals,
    check_no_intervals,
    check_one_endpoint,
    validate_no_overlap,
)
from equisurv.io.typist import Typist


@dataclass(frozen=True)
class FollowUp:
    """An outcome and its patients. The column `identifier` names them, or else their clusters.

    `coding` is the outcome's schema. `other_deaths` are columns that mark the deaths which were
    taken as censored.
    """

    outcome: Outcome
    patients: Patients
    identifier: str | None
    coding: Schema
    other_deaths: list[str]

    def schema(self, typist: Typist, columns: list[Column]) -> Schema:
        """The table's schema, with these other columns."""
        return schema_of(typist, [*columns, *self.coding.columns], self.patients, self.coding)


def read_follow_up(
    typist: Typist,
    columns: OutcomeColumns,
    cluster: str | None,
    min_group: int,
    explained: Collection[str],
    otherwise: str,
    protected: Sequence[str] = (),
) -> FollowUp:
    """Rows that are never at risk are taken out of the sheet.

    Columns in `explained` raise no question of design. `otherwise` says how to put one there.
    `protected` are the specs of the protected attributes, which help to identify patients.
    """
    sheet = typist.sheet
    names = [sheet.name(name) for name in columns.names]
    if len(set(names)) < len(names):
        raise InputError(f"The outcome's columns must all differ; got {listing(names, 8)}.")
    protected_columns = [sheet.name(protected_column(spec)) for spec in protected]
    ids, patient_column = find_patients(typist, cluster, protected_columns)
    cluster = sheet.name(cluster) if cluster else None
    patients = Patients(ids, min_group)
    if cluster and cluster != patient_column:
        cluster_ids = read_cluster_ids(typist, cluster)
        patients = replace(patients, noun="clusters", cluster_ids=cluster_ids)
    if patient_column and patient_column != cluster:
        _validate_inferred_identifier(typist, patient_column, patients, protected)
    check_one_endpoint(sheet, ids, names)
    outcome, coding = _read_outcome(typist, columns)
    validate_no_overlap(sheet, ids, outcome)
    if columns.time:
        entry = sheet.name(columns.entry) if columns.entry else None
        check_no_intervals(sheet, ids, outcome, [name for name in names if name != entry])
    elif columns.start:
        first = typist.as_found(sheet.name(columns.start))
        check_no_date_intervals(sheet, ids, first, outcome.time)
    other_deaths = _check_design(typist, outcome, columns, explained, otherwise)

    outcome, origin = count_from_origin(outcome, columns.origin, min_group)
    outcome, patients = keep_rows_at_risk(sheet, outcome, patients)
    return FollowUp(
        outcome,
        patients,
        cluster or patient_column,
        coding.with_design(outcome, origin),
        other_deaths,
    )


def _validate_inferred_identifier(
    typist: Typist, name: str, patients: Patients, protected: Sequence[str]
) -> None:
    """Report each attribute in which an inferred patient identifier suppresses a group.

    Raises InputError if the identifier could equally be that of hospitals: its name is neutral, and
    the suppressed rows are many for each of its values.
    """
    assert patients.ids is not None
    for spec in protected:
        groups = read_groups(typist, spec)
        codes = groups.cat.codes.to_numpy()
        is_suppressed = (np.bincount(codes) >= patients.min_group) & ~patients.suffice_by(codes)
        if not is_suppressed.any():
            continue
        problem = (
            f"Counted by '{name}', a group in '{groups.name}' has {patients.too_few}, and is "
            "suppressed although it has more rows."
        )
        detail = f"That applies to {listing(groups.cat.categories[is_suppressed])}."
        row_count = compute_typical_row_count(patients.ids[is_suppressed[codes]])
        if row_count > MAX_TYPICAL_ROWS_PER_PATIENT and not is_person_name(name):
            raise InputError(
                f"{problem} {detail} If '{name}' identifies patients, pass --cluster '{name}'. If "
                "it identifies hospitals or other clusters, remove it or rename it, as to 'site'."
            )
        typist.sheet.note(problem, detail)


def _read_outcome(typist: Typist, columns: OutcomeColumns) -> tuple[Outcome, Schema]:
    sheet = typist.sheet
    event = read_event(
        typist,
        columns.event,
        columns.event_values,
        columns.censor_other_causes or columns.is_label,
        competing_values=values_in_event_column(typist, columns),
    )
    validate_event_varies(typist, columns.event, event, is_label=columns.is_label)
    if columns.is_label:
        _check_controls(columns, event)
    competing, competing_values = None, list[str]()
    if columns.has_competing:
        competing, competing_values = read_competing(typist, columns, event.observed)
    time = _read_times(typist, columns, event)
    entry = read_entry(typist, columns, time) if columns.entry else None
    weight = read_weights(typist, columns.sample_weight) if columns.sample_weight else None

    is_net = event.is_net_risk and not columns.is_label
    if not columns.has_competing and not columns.is_label:
        is_net |= columns.censor_other_causes or fold(CENSORED) in map(fold, event.other_values)
    coding = Schema(
        _described(sheet, columns), event.values, is_net, competing_values=competing_values
    )
    return Outcome.of(time, event.observed, weight, competing, entry), coding


def _check_controls(columns: OutcomeColumns, event: Event) -> None:
    """A row with 'Effusion|Mass' is no control for 'Effusion', nor need one with 'unsure' be."""
    chosen, others = set(map(fold, event.values)), event.other_values
    if listed := [each for each in others if chosen & set(map(fold, re.split("[|;,]", each)))]:
        raise InputError(
            f"'{columns.event}' lists several findings in a cell, such as '{listed[0]}'. Give the "
            "label a column of its own, with 1 or 0."
        )
    if len(others) > 1 and not columns.censor_other_causes:
        raise InputError(
            f"'{columns.event}' has several other values: {listing(others)}. Repeat --event-value "
            "for each that is a case. If all the rest are controls, pass --censor-other-causes."
        )


def _read_times(typist: Typist, columns: OutcomeColumns, event: Event) -> Floats:
    if columns.start and columns.end:
        return read_duration(typist, columns.start, columns.end)
    if columns.time:
        return read_time(typist, columns.time)
    return Outcome.of_label(event.observed).time


def _described(sheet: Sheet, columns: OutcomeColumns) -> list[Column]:
    roles: dict[Role, str | None] = {
        "event": columns.event,
        "time": columns.time,
        "start": columns.start,
        "end": columns.end,
        "entry": columns.entry,
        "weight": columns.sample_weight,
    }
    found = []
    named = [(role, asked) for role, asked in roles.items() if asked]
    for role, asked in [*named, *(("competing", name) for name in columns.competing_column)]:
        name = sheet.name(asked)
        column = Column(name, role, "number", sheet.units.get(name, ""))
        if role in ("event", "competing"):
            column = replace(column, type="category")
        elif role == "time" and columns.time_unit:
            column = replace(column, unit=columns.time_unit)
        elif role in ("start", "end"):
            column = replace(column, type="date")
        found.append(column)
    return found


def _check_design(
    typist: Typist,
    outcome: Outcome,
    columns: OutcomeColumns,
    explained: Collection[str],
    otherwise: str,
) -> list[str]:
    """Returns the columns of deaths that the user has chosen to censor."""
    given = {DELAYED_ENTRY: columns.entry, SAMPLING_WEIGHTS: columns.sample_weight}
    signs = find_signs(typist, outcome, columns, [design for design in given if given[design]])
    censored = [
        each for each in signs if each.design == COMPETING_RISKS and columns.censor_other_causes
    ]
    signs = [sign for sign in signs if sign not in censored]
    ask_about([sign for sign in signs if sign.name not in explained], otherwise)
    for sign in signs:
        typist.sheet.note(
            f"'{sign.name}' {sign.seems}, but was named as something else. The results do not "
            f"allow for it."
        )
    return [sign.name for sign in censored]


def _check_weights(sheet: Sheet, weights: Floats) -> None:
    count = effective_count(weights)
    fault = f"The weights are so uneven that {len(weights):,} rows count as {count:,.0f}."
    if count < min(MIN_OUTCOMES, len(weights) / 4):
        raise InputError(f"{fault} Check the largest, or trim them.")
    if count < len(weights) / 5:
        sheet.note(fault)


def keep_rows_at_risk(
    sheet: Sheet, outcome: Outcome, patients: Patients
) -> tuple[Outcome, Patients]:
    """Take the other rows out of all three, with a note."""
    is_kept = outcome.is_ever_at_risk
    if is_kept.any():
        _check_weights(sheet, outcome.weight[is_kept])
    if is_kept.all():
        return outcome, patients
    why = "have a weight of 0, leave as they enter, or leave before risk starts to count"
    if not is_kept.any():
        raise InputError(f"All rows {why}.")
    text = f"Left out {patients.count_text(~is_kept)} rows that are never at risk: they {why}."
    sheet.note(text, f"They are {where(sheet.cells.index[~is_kept])}.")
    sheet.cells = sheet.cells[is_kept]
    ids, cluster_ids = (
        None if codes is None else pd.factorize(codes[is_kept])[0]
        for codes in (patients.ids, patients.cluster_ids)
    )
    return outcome.take(is_kept), replace(patients, ids=ids, cluster_ids=cluster_ids)
