"""A second data set, added to a study's cohort as rows that are only tested on."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort, patient_column
from equisurv.core.errors import InputError
from equisurv.core.groups import MISSING_LABEL
from equisurv.core.outcome import Outcome
from equisurv.io.columns import protected_column, read_protected
from equisurv.io.follow_up import read_follow_up
from equisurv.io.identifiers import patients_of_images
from equisurv.io.image_column import image_files
from equisurv.io.loading import load_sheet
from equisurv.io.new_rows import read_new_rows
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.read_options import ReadOptions
from equisurv.io.spelling import fold, matcher
from equisurv.io.typist import Typist


def with_external(cohort: Cohort, path: Path, file: dict[str, Any]) -> Cohort:
    """`file` describes the cohort's own table. The second has the same columns."""
    external = read_external(cohort, path, file)
    parts = cohort, external
    ids = [
        np.arange(len(each)) if each.patients.ids is None else each.patients.ids for each in parts
    ]
    extras = pd.concat([each.extras for each in parts], ignore_index=True).reindex(
        range(sum(map(len, parts)))
    )
    extras["patient"] = np.concatenate([ids[0], ids[1] + ids[0].max() + 1])
    if "cluster" in extras:
        units = [
            part_ids if part.patients.cluster_ids is None else part.patients.cluster_ids
            for part, part_ids in zip(parts, ids, strict=True)
        ]
        extras["cluster"] = np.concatenate([units[0], units[1] + units[0].max() + 1])
    extras["shifted"] = np.arange(len(extras)) >= len(cohort)
    outcomes = zip(*(asdict(each.outcome).values() for each in parts), strict=True)
    return replace(
        cohort,
        covariates=_stacked(cohort.covariates, external.covariates),
        outcome=Outcome(*map(np.concatenate, outcomes)),
        protected=_stacked(cohort.protected, external.protected),
        extras=extras,
    )


def read_external(cohort: Cohort, path: Path, file: dict[str, Any]) -> Cohort:
    schema = cohort.about.schema
    assert schema
    named = {each.name: file.get(each.name) for each in fields(OutcomeColumns)}
    named |= {"event": file.get("label") or file["event"]}
    named |= {"origin": schema.origin} if file.get("entry") else {}
    roles = OutcomeColumns(**{name: value for name, value in named.items() if value is not None})
    reading = ReadOptions.of(missing_values=file.get("missing_values"), where=file.get("where"))
    sheet, cluster = load_sheet(path, reading, roles.names), file.get("cluster")
    sheet.coded.update(sheet.matching(file.get("categorical", ())))
    if schema.image:
        cluster = patients_of_images(sheet, cluster, schema.image)
    typist = Typist(sheet)
    follow_up = read_follow_up(typist, roles, cluster, schema.min_group, sheet.names, "")
    patients, rows = follow_up.patients, read_new_rows(schema, sheet, "covariate")
    if rows.is_unusable.any():
        raise InputError(
            f"{sheet.source} has rows that no model can use. {' '.join(rows.cautions)}"
        )
    present = set(map(fold, sheet.names))
    specs = [each for each in file["protected"] if fold(protected_column(each)) in present]
    groups = _matched(read_protected(typist, specs, patients)[0], cohort, len(sheet.cells))
    extras = patient_column(patients.ids, patients.cluster_ids)
    if schema.image:
        extras["image"] = image_files(sheet, schema.image).to_list()
    if follow_up.schema(typist, []).sha256 == schema.sha256:
        raise InputError("--external names the study's own data. Name a second data set.")
    covariates = rows.frame.reset_index(drop=True)
    return Cohort(covariates, follow_up.outcome, groups, cohort.about, extras)


def _matched(groups: pd.DataFrame, cohort: Cohort, rows: int) -> pd.DataFrame:
    """In the cohort's own spelling. An attribute that the table lacks is missing in every row."""
    by_name, matched = {fold(str(name)): each for name, each in groups.items()}, {}
    for name, levels in cohort.levels.items():
        values: Sequence[str] = by_name.get(fold(name), pd.Series([MISSING_LABEL] * rows)).to_list()
        match = matcher(levels)
        spelt = {value: match(value) or value for value in set(values)}
        matched[name] = pd.Categorical([spelt[value] for value in values])
    return pd.DataFrame(matched)


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Categories keep their order, and the second frame's new ones follow."""
    both = pd.concat([first, second], ignore_index=True)
    for name, values in first.select_dtypes("category").items():
        levels = dict.fromkeys([*values.cat.categories, *second[name].cat.categories])
        both[name] = pd.Categorical(both[name].astype("str"), list(levels))
    return both
