"""`mitigate`: from a user's table to a learnt mitigation and its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import (
    AuditColumns,
    AuditData,
    open_predictions,
    outcome_columns,
    read_audit_data,
)
from equisurv.auditing.model_sources import model_sources
from equisurv.auditing.row_exclusion import take_rows
from equisurv.core.arrays import Bools
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import OTHER_LABEL
from equisurv.core.limits import MIN_GROUP
from equisurv.core.notes import Note
from equisurv.core.predictions import Predictions
from equisurv.io.describing import describe_column
from equisurv.io.loading import Data
from equisurv.io.read_options import Pairs, ReadOptions, as_list
from equisurv.io.sheet import Sheet
from equisurv.io.typist import Typist
from equisurv.mitigation.changes import TestedGroups
from equisurv.mitigation.disclosure_control import round_level_proportions, select_reportable_rows
from equisurv.mitigation.learnt_map import Mitigation, crossed
from equisurv.mitigation.methods import CALIBRATING
from equisurv.mitigation.mitigation_result import MitigationResult
from equisurv.mitigation.settings import MethodSettings
from equisurv.mitigation.trial import ScoredGroups, try_mitigation
from equisurv.mitigation.uneven_follow_up import weighted_for
from equisurv.stats.censoring_predictors import Censoring, check_censoring
from equisurv.stats.partition import assign_parts

_BACKWARDS_AUC = 0.45


def mitigate(
    data: Data,
    *,
    method: str,
    protected: str | Sequence[str] = (),
    risk: str | Sequence[str] = (),
    survival: str | Sequence[str] = (),
    score: str | None = None,
    label: str | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    start: str | None = None,
    end: str | None = None,
    event: str | None = None,
    horizons: float | Sequence[float] = (),
    event_values: Any = (),
    censor_other_causes: bool = False,
    competing_values: Any = (),
    competing_column: str | Sequence[str] = (),
    entry: str | None = None,
    origin: float | None = None,
    sample_weight: str | None = None,
    drop: str | Sequence[str] = (),
    censoring: str = "risk",
    cluster: str | None = None,
    categorical: str | Sequence[str] = (),
    covariates: str | Sequence[str] = (),
    hide_protected: bool = False,
    threshold: float | str | None = None,
    tolerance: float | None = None,
    sensitivity: float | None = None,
    weight: float | None = None,
    budget: str | None = None,
    cost_ratio: float | None = None,
    test: Data | float | None = None,
    seed: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Pairs = None,
    where: Pairs = None,
    min_group: int = MIN_GROUP,
) -> MitigationResult:
    """Learn an adjustment of any model's predictions, and say whether to apply it.

    `audit`'s assumption about censoring applies here too.

    Args:
        data, protected, risk, survival, label, time, event, horizons: As for `audit`; one model.
        time_unit, start, end, event_values, censor_other_causes, cluster, categorical: Likewise.
        competing_values, competing_column, entry, origin, sample_weight, drop, censoring: Likewise.
        sheet, encoding, missing_values, where, min_group: Likewise.
        score: In place of risks, points or a linear predictor, which recalibration makes a risk.
        covariates: The model's inputs, for multicalibration and for F_I. Without them, its upper
            bound stands in for F_I.
        method: "recalibration", "multicalibration", "equal_opportunity", "equal_odds",
            "sensitivity", "rank_map", "shrinkage" or "group_shift"; see docs/mitigation.md.
        hide_protected: Multicalibration then needs no protected attribute of a new patient.
        threshold, cost_ratio: For thresholds: the one for everyone, as for `audit`.
        tolerance, sensitivity: The gap in error rates that may remain (0.05); or the sensitivity
            that every group must reach.
        weight: How far `rank_map`, `shrinkage` or `group_shift` goes, from 0 to 1.
        budget: Chooses the weight on the learning rows, as in "f_i:brier=0.005".
        test: Other rows with the same columns, or a share of `data` to hold out. By default the
            mitigation is learnt on all rows, and judged by cross-fitting.
        seed: Decides the folds, or which rows are held out.

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(2000)
        >>> rows = cohort.covariates.assign(died=cohort.event, risk=cohort.covariates["age"] / 200)
        >>> columns = {"protected": "race", "risk": "risk", "label": "died"}
        >>> result = es.mitigate(rows, method="recalibration", **columns)
        >>> list(result.apply(rows))
        ['mitigated_risk']
    """
    settings = MethodSettings.of(
        method,
        weight=weight,
        budget=budget,
        threshold=threshold,
        cost_ratio=cost_ratio,
        tolerance=tolerance,
        sensitivity=sensitivity,
    )
    _require_other_rows(data, test)
    outcome = outcome_columns(
        label,
        event,
        time=time,
        time_unit=time_unit,
        start=start,
        end=end,
        event_values=event_values,
        censor_other_causes=censor_other_causes,
        competing_values=competing_values,
        competing_column=competing_column,
        entry=entry,
        origin=origin,
        sample_weight=sample_weight,
    )
    columns = AuditColumns(
        outcome,
        protected=protected,
        models=model_sources(risk, survival, score, len(as_list(horizons)) or 1),
        horizons=horizons,
        cluster=cluster,
        categorical=categorical,
        reading=ReadOptions.of(sheet, encoding, missing_values, where),
        min_group=min_group,
        drop=drop,
        covariates=covariates,
    )
    _check_inputs(method, columns, hide_protected=hide_protected)
    table = open_predictions(data, columns)
    read = read_audit_data(table, columns, check_censoring(censoring), is_strict=True)
    is_test, notes = _held_out(read, test, seed), [*read.cohort.about.notes]
    blank = _unlearnt(method, columns, read, table, ~is_test, notes, hide_protected=hide_protected)
    learning, testing = _rows_of(read, blank, ~is_test, notes), None
    if is_test.any():
        testing = _rows_of(read, blank, is_test, notes)
    elif test is not None:
        other = _test_rows(test, table, columns, read.censoring, blank, notes)
        testing = _rows_of(other, blank, np.ones(len(other.cohort), dtype=bool), notes)
    if (auc := learning.rows.evaluation.value("auc", learning.predictions)) < _BACKWARDS_AUC:
        notes.insert(0, f"The AUC is {auc:.2f}, worse than chance. Are risk and survival swapped?")
    trial = try_mitigation(settings, learning, testing, seed)
    if testing and len(trial.paired.rows.groups) < len(testing.rows.groups):
        notes.append(
            "Left out of the results: the test rows between two thresholds of a group, where they "
            f"hold {read.cohort.patients.too_few}. The change in error rates would disclose them."
        )
    return MitigationResult.of(settings, blank, trial, len(learning.predictions.risk), read, notes)


def _check_inputs(method: str, columns: AuditColumns, *, hide_protected: bool) -> None:
    source = next(iter(columns.models.values()))
    if not source.columns:
        raise InputError("mitigate takes the names of columns, which it reads again in new rows.")
    if source.kind == "score" and (method != "recalibration" or len(source.columns) > 1):
        raise InputError(
            "One column of scores becomes a risk by --method recalibration. Start there."
        )
    if hide_protected and method != "multicalibration":
        raise InputError("Only multicalibration takes --hide-protected.")
    if not columns.protected and method not in (*CALIBRATING, "rank_map", "shrinkage"):
        raise InputError(f"'{method}' compares groups. Name them with --protected.")


def _unlearnt(
    method: str,
    columns: AuditColumns,
    read: AuditData,
    table: Sheet,
    is_learning: Bools,
    notes: list[str],
    *,
    hide_protected: bool,
) -> Mitigation:
    """All but the map and the advice."""
    cohort, source = read.cohort, next(iter(columns.models.values()))
    schema, patients = cohort.about.schema, cohort.patients
    assert schema
    groups = _groups(crossed(cohort.protected)[is_learning], patients.take(is_learning), notes)
    if method == "multicalibration" and read.searched is not None:
        hidden = list(cohort.protected) if hide_protected else []
        inputs = read.searched.drop(columns=hidden, errors="ignore")
        described = [
            describe_column(table, values, "covariate", patients) for _, values in inputs.items()
        ]
        schema = replace(schema, columns=[*schema.columns, *described])
    is_score, order = source.kind == "score", np.argsort(columns.horizons or [0])
    return Mitigation(
        method,
        None,
        source.columns if is_score else [source.columns[place] for place in order],
        source.kind == "survival",
        columns.protected,
        cohort.levels,
        groups,
        round_level_proportions(schema, len(cohort)),
        horizons=[] if read.is_label else read.evaluation.horizons.tolist(),
        is_score=is_score,
        hides_protected=hide_protected,
    )


def _only_model(data: AuditData) -> Predictions:
    predictions, *others = data.predictions.values()
    if others:
        raise InputError("Mitigate one model at a time: give one column for each horizon.")
    if predictions.is_reversed:
        raise InputError(
            "Risk falls with time in most rows. Check that risk was not given as survival, or the "
            "reverse, and that the columns are in the order of the horizons."
        )
    return predictions


def _rows_of(
    data: AuditData, mitigation: Mitigation, rows: Bools, notes: list[str]
) -> ScoredGroups:
    if not data.cohort.patients.suffice(rows):
        min_group = data.cohort.patients.min_group
        raise InputError(f"The learning rows and the test rows each need {min_group} patients.")
    codes = mitigation.codes(data.cohort.protected)
    is_excluded = rows & ~select_reportable_rows(rows, codes, data.cohort.patients)
    if is_excluded.any():
        data = take_rows(data, np.flatnonzero(~is_excluded))
        rows = rows[~is_excluded]
        codes = codes[~is_excluded]
        text = (
            "Left out of every result, totals included: the rows of any group that has "
            f"{data.cohort.patients.too_few}. Subtraction would otherwise disclose them."
        )
        if text not in notes:
            notes.append(Note(text, f"Rows left out: {is_excluded.sum():,}."))
    covariates = None
    if mitigation.method == "multicalibration":
        searched = pd.DataFrame(data.searched)
        covariates = mitigation.searched_columns(searched, data.cohort.protected)[rows]
    evaluation = weighted_for(mitigation.method, data.evaluation).take(rows)
    if evaluation.cases_and_controls[-1].fault:
        raise InputError("No group is followed past the last horizon. Use an earlier one.")
    groups = TestedGroups(evaluation, mitigation.groups, codes[rows], data.units[rows])
    return ScoredGroups(groups, _only_model(data).take(rows), covariates)


def _held_out(data: AuditData, test: Data | float | None, seed: int) -> Bools:
    """Which rows are kept for a test, if a share of them is asked for."""
    cohort = data.cohort
    if not isinstance(test, int | float):
        return np.zeros(len(cohort), dtype=bool)
    if not 0 < test < 1:
        raise InputError(f"The share of test rows must lie between 0 and 1; got {test}.")
    strata = 3 * data.evaluation.crossed + cohort.outcome.cause
    is_test = assign_parts(strata, (1 - test, test), seed, cohort.patients.unit_ids) == 1
    if not is_test.any():
        raise InputError("There are too few patients to learn on some and test on others.")
    return is_test


def _groups(combinations: pd.Series, patients: Patients, notes: list[str]) -> list[str]:
    """The groups with enough patients to be named, then a pool of the others."""
    names, codes = list(combinations.cat.categories), combinations.cat.codes.to_numpy(int)
    is_shared = patients.suffice_by(codes, len(names))
    kept = [name for name, shared in zip(names, is_shared, strict=True) if shared]
    if len(kept) == len(names) and OTHER_LABEL not in kept:
        return names
    if not is_shared.all():
        text = (
            f"{(~is_shared).sum():,} of {len(names):,} groups have {patients.too_few} to learn "
            f"from, and are pooled as '{OTHER_LABEL}'."
        )
        notes.append(Note(text, f"They are {listing(np.array(names)[~is_shared])}."))
    return [*(name for name in kept if name != OTHER_LABEL), OTHER_LABEL]


def _test_rows(
    test: Data,
    learning: Sheet,
    columns: AuditColumns,
    censoring: Censoring,
    mitigation: Mitigation,
    notes: list[str],
) -> AuditData:
    """Another table's rows, with their groups read as the learning rows' were."""
    suffix = Path(test).suffix if isinstance(test, str | Path) else None
    if not learning.path or suffix != learning.path.suffix:
        columns = replace(columns, reading=replace(columns.reading, sheet=None, encoding=None))
    if columns.outcome.entry:
        columns = replace(
            columns, outcome=replace(columns.outcome, origin=mitigation.schema.origin)
        )
    table = open_predictions(test, columns)
    if name := columns.cluster:
        first, second = (Typist(each).as_text(each.name(name)) for each in (learning, table))
        if count := second[second.isin(first)].nunique():
            raise InputError(
                f"{count:,} values of '{name}' are in both the learning and test rows."
            )
    groups = mitigation.read_groups(table)
    if groups.is_unusable.any():
        raise InputError(f"In the test rows: {groups.cautions[0]}")
    if groups.cautions:
        notes.append(Note("Some test rows are unlike the learning rows.", groups.cautions[0]))
    return read_audit_data(table, columns, censoring, True, groups.frame.astype("category"))


def _require_other_rows(data: Data, test: Data | float | None) -> None:
    are_files = isinstance(data, str | Path) and isinstance(test, str | Path)
    if data is test or (are_files and Path(data).resolve() == Path(str(test)).resolve()):
        raise InputError(
            "The test rows are the learning rows. Leave them out, to judge by cross-fitting."
        )
