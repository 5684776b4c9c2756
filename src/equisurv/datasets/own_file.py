"""A cohort from a user's own file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.core.cohort import Cohort, Origin, patient_column
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import OTHER_LABEL
from equisurv.core.limits import MAX_SITES, MIN_GROUP, check_groups, check_limit
from equisurv.core.remainders import find_exclusion
from equisurv.core.schema import Column
from equisurv.datasets.covariates import read_covariates
from equisurv.io import leaks
from equisurv.io.columns import protected_column, read_protected
from equisurv.io.follow_up import FollowUp, read_follow_up
from equisurv.io.identifiers import patients_of_images
from equisurv.io.image_column import image_files
from equisurv.io.loading import load_sheet
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.read_options import Pairs, ReadOptions
from equisurv.io.sheet import Sheet
from equisurv.io.time_units import time_unit
from equisurv.io.typist import Typist

MIN_EVENTS = 10


def read_own_cohort(
    path: Path | str,
    *,
    protected: Sequence[str],
    hide_protected: bool = False,
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    cluster: str | None = None,
    site: str | None = None,
    image: str | None = None,
    images_only: bool = False,
    label: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    missing_values: Pairs = None,
    where: Pairs = None,
    min_group: int = MIN_GROUP,
    models_missing: bool = True,
    **outcome_columns: Any,
) -> Cohort:
    """Every column without another role is a covariate, unless screening leaves it out.

    `outcome_columns` are the fields of `OutcomeColumns`.
    """
    outcome_columns["event"] = label or outcome_columns["event"]
    roles = OutcomeColumns(**outcome_columns)
    attributes = list(map(protected_column, protected))
    reading = ReadOptions.of(sheet, encoding, missing_values, where)
    table = load_sheet(path, reading, [*roles.names, *attributes])
    outcome, attributes = (list(map(table.name, names)) for names in (roles.names, attributes))
    typist = Typist(table)
    if len(set(outcome)) < len(outcome) or set(outcome) & set(attributes):
        raise InputError(
            f"The {'label' if label else 'time, the event'} and the protected attributes must be "
            "different columns."
        )
    kept, dropped = set(table.matching(keep)), set(table.matching(drop))
    if kept & dropped:
        raise InputError(f"--keep and --drop both name {listing(sorted(kept & dropped))}.")
    table.coded.update(table.matching(categorical))

    if image:
        cluster = patients_of_images(table, cluster, image)
        dropped.add(table.name(image))
    if table.is_data_set:  # its other findings come from the same report as the label
        dropped |= set(table.names) - kept
    if images_only and image:
        dropped = set(table.names)
    explained, otherwise = {*kept, *dropped, *attributes}, "pass --keep '{name}' or --drop '{name}'"
    follow_up = read_follow_up(typist, roles, cluster, min_group, explained, otherwise, protected)
    follow_up, hidden_group_counts = _exclude_remainders(typist, follow_up, protected, site)
    patients = follow_up.patients
    identifier = follow_up.identifier
    ids = patients.unit_ids
    if roles.is_label and (controls := follow_up.outcome.censored.sum()) < MIN_EVENTS:
        raise InputError(
            f"{table.source} has {controls} rows without '{label}'. A study needs {MIN_EVENTS}."
        )
    if (events := follow_up.outcome.event.sum()) < MIN_EVENTS:
        raise InputError(
            f"{table.source} has {events} events in {len(follow_up.outcome):,} rows. "
            f"A study needs at least {MIN_EVENTS}."
        )
    if not patients.suffice(follow_up.outcome.event):
        raise InputError(
            f"In {table.source}, {patients.too_few} have the event, so a saved model would reveal "
            "their covariates. For a study that you do not share, lower --min-group."
        )
    groups, group_columns = read_protected(typist, protected, patients)
    for name, values in groups.items():
        if (values == OTHER_LABEL).all():
            counted_by = f", counted by '{identifier}'" if identifier else ""
            raise InputError(f"Every group by '{name}' has {patients.too_few}{counted_by}.")
    extras = patient_column(patients.ids, patients.cluster_ids)
    if site:
        extras["site"] = _read_sites(typist, site, patients)
        dropped.add(table.name(site))
    image_columns = []
    if image:
        extras["image"] = _read_images(table, image, patients)
        image_columns.append(Column(table.name(image), "image", "file"))
    hidden = {*outcome, *dropped, *(attributes if hide_protected else ())}
    hidden |= {identifier} if identifier and identifier not in kept else set()
    for name in sorted(set(follow_up.other_deaths) - hidden - kept):
        table.note(f"Left out '{name}': it marks deaths, which are known only later.")
        hidden.add(name)
    candidates = [name for name in table.names if name not in hidden]
    trusted = {*kept, *attributes}
    covariates = read_covariates(
        typist, candidates, follow_up.outcome, patients, trusted, may_be_none=bool(image)
    )
    schema = follow_up.schema(typist, [*covariates.columns, *image_columns, *group_columns])
    schema = replace(schema, cluster=table.name(cluster) if cluster else "")
    notes = list(dict.fromkeys([*table.notes, *covariates.notes]))
    if ids is not None and (id_count := len(pd.unique(ids))) < len(ids):
        same = f"Rows with the same '{identifier}' ({id_count:,} values)"
        notes.append(f"{same} stay together in every split.")
    later = [name for name in covariates.frame if leaks.sounds_later(name) and name not in kept]
    if later:
        names = listing(later, 20)
        notes.append(f"Were these known at baseline? --drop any that was not: {names}.")
    about = Origin(
        grouped_by=list(groups),
        time_unit=time_unit(schema),
        credit=table.source,
        sha256=schema.sha256,
        notes=notes,
        schema=schema,
        models_missing=models_missing,
        clusters_are=patients.noun,
        site=table.name(site) if site else None,
        hidden_group_counts=hidden_group_counts,
    )
    frame, groups = covariates.frame.reset_index(drop=True), groups.reset_index(drop=True)
    cohort = Cohort(frame, follow_up.outcome, groups, about, extras)
    check_groups(" & ".join(groups), len(cohort.groups.cat.categories))
    return cohort


def _exclude_remainders(
    typist: Typist, follow_up: FollowUp, protected: Sequence[str], site: str | None
) -> tuple[FollowUp, dict[str, int]]:
    """Remove from the sheet the rows of groups and sites that are too small to report.

    The study then has the same rows in every table and model. Returns the other rows' follow-up,
    and the number of hidden groups by attribute.
    """
    sheet = typist.sheet
    groups, _ = read_protected(typist, protected, follow_up.patients)
    attributes = [values for _, values in groups.items()]
    if site:
        attributes.append(_read_site_column(typist, site, follow_up.patients))
    exclusion = find_exclusion(attributes, follow_up.patients)
    if exclusion is None:
        return follow_up, {}
    if not exclusion.is_kept.any():
        raise InputError(
            f"No rows remain once the groups that have {follow_up.patients.too_few} are left out. "
            "Name fewer protected attributes, merge their groups, or lower --min-group."
        )
    sheet.cells = sheet.cells[exclusion.is_kept]
    sheet.notes.append(exclusion.note)
    outcome = follow_up.outcome.take(exclusion.is_kept)
    patients = follow_up.patients.take(exclusion.is_kept)
    return replace(follow_up, outcome=outcome, patients=patients), exclusion.hidden_group_counts


def _read_images(sheet: Sheet, asked: str, patients: Patients) -> pd.Series:
    files = image_files(sheet, asked).reset_index(drop=True)
    owners = pd.Series(range(len(files)) if patients.unit_ids is None else patients.unit_ids)
    if len(shared := owners.groupby(files).nunique().loc[lambda counts: counts > 1]):
        raise InputError(
            f"These images are listed for more than one patient: {listing(shared.index, 3)}. A "
            "model would be tested on what it was trained on."
        )
    return files


def _read_site_column(typist: Typist, requested: str, patients: Patients) -> pd.Series:
    name = typist.sheet.name(requested)
    typist.sheet.coded.add(name)
    return read_protected(typist, [name], patients)[0][name].reset_index(drop=True)


def _read_sites(typist: Typist, asked: str, patients: Patients) -> pd.Series:
    sites = _read_site_column(typist, asked, patients)
    name = sites.name
    check_limit(f"'{name}'", sites.nunique(), "sites", MAX_SITES, "Merge them into regions.")
    if sites.nunique() < 2:
        raise InputError(f"To leave each site out in turn, '{name}' needs two that can be shown.")
    typist.sheet.note(f"Each of the {sites.nunique()} sites in '{name}' is left out in turn.")
    return sites
