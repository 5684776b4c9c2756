"""What to audit and how, and reading it from a user's table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from equisurv.auditing.model_sources import ModelSource
from equisurv.core.arrays import Floats, Ints, as_times, check_horizons
from equisurv.core.cohort import Cohort, Origin, patient_column
from equisurv.core.designs import COMPETING_RISKS, NET_RISK
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import ALL
from equisurv.core.horizons import usable_horizons
from equisurv.core.limits import MIN_PATIENTS
from equisurv.core.outcome import LABEL_HORIZON, Outcome
from equisurv.core.predictions import Predictions
from equisurv.core.schema import Column
from equisurv.io.columns import protected_column, read_event, read_protected
from equisurv.io.describing import describe_column
from equisurv.io.follow_up import FollowUp, read_follow_up
from equisurv.io.leaks import find_leak
from equisurv.io.loading import Data, load_sheet
from equisurv.io.missing_codes import refuse_codes
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.read_options import ReadOptions, as_list
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold, words_of
from equisurv.io.time_units import check_named_horizon, time_unit
from equisurv.io.typist import Typist
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.follow_up_predictors import build_column_predictors, build_model_predictors
from equisurv.models.encoding import Encoder
from equisurv.stats.censoring_predictors import (
    Censoring,
    covariate_scores,
    prognostic_scores,
    risk_scores,
)
from equisurv.stats.positivity import FollowUpPredictor

_EITHER_OUTCOME = (
    "Give the outcome either as --label (a classifier), or as --time, --event and --horizon "
    "together (a survival model)."
)
_REPEATED = ("protected", "horizons", "categorical", "covariates", "features", "drop", "mediators")


@dataclass
class AuditColumns:
    """Which column is which. The fields are those of `audit`; one value becomes a list of one."""

    outcome: OutcomeColumns
    protected: Any
    models: dict[str, ModelSource]
    horizons: Any
    cluster: str | None
    categorical: Any
    reading: ReadOptions
    min_group: int
    drop: Any = ()
    covariates: Any = ()
    features: Any = ()
    verified: str | None = None
    site: str | None = None
    treatment: str | None = None
    mediators: Any = ()

    def __post_init__(self) -> None:
        for name in _REPEATED:
            setattr(self, name, as_list(getattr(self, name)))
        if self.outcome.is_label == bool(self.horizons):
            raise InputError(_EITHER_OUTCOME)
        for source in self.models.values():
            _check_order(source.columns, as_times(self.horizons, "horizons").tolist())
        if self.mediators and not self.protected:
            raise InputError("A mediator splits a gap between groups. Name them with --protected.")
        has_survival = any(source.kind == "survival" for source in self.models.values())
        if has_survival and self.outcome.has_competing:
            raise InputError(
                f"With {COMPETING_RISKS}, one minus survival is not the risk of the event. Give "
                "its predicted cumulative incidence, with --risk."
            )

    @property
    def named(self) -> list[str]:
        """The columns of predictions and of protected attributes."""
        predicted = [name for source in self.models.values() for name in source.columns]
        return [*predicted, *map(protected_column, self.protected)]


def outcome_columns(label: str | None, event: str | None, **given: Any) -> OutcomeColumns:
    """From `audit`'s arguments, in which a classifier's outcome has a name of its own."""
    columns = OutcomeColumns(label or event or "", **given)
    if bool(label) == bool(event) or columns.is_label != bool(label):
        raise InputError(_EITHER_OUTCOME)
    return columns


class Altered(NamedTuple):
    """Some `rows` with other values: `copied` from the rows that are given, or new `numbers`."""

    rows: Ints
    copied: dict[str, Ints]
    numbers: dict[str, Floats]

    def applied_to(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A column that the frame lacks is no input of the model, and is passed over."""
        names = {fold(str(name)): name for name in frame.columns}
        altered = frame.iloc[self.rows].reset_index(drop=True)
        for key, values in (self.copied | self.numbers).items():
            if (name := names.get(fold(key))) is not None:
                altered[name] = frame[name].array[values] if key in self.copied else values
        return altered


@dataclass(frozen=True, eq=False)
class AuditData:
    """A cohort with each model's predictions, and what the optional parts of an audit need.

    The cohort's covariates, if any, are the models' inputs. `clusters` number the patients whose
    rows the intervals tie together. `verified` is 1, 0, or NaN for a row that was not verified.
    `scores`, with shape (rows, any), replace the risks and inputs as predictors of censoring.
    `searched` are the covariates that subgroups are formed from, beside the attributes.
    `alterable` are the fitted models, which can give the risks of altered rows.
    `start_dates` are when follow-up began. `is_held_out` marks a study's held-out rows: their
    order is fixed, and their covariates hold all that the models know.
    """

    cohort: Cohort
    predictions: dict[str, Predictions]
    outcome_name: str
    clusters: pd.Series | None = None
    is_label: bool = False
    site: pd.Series | None = None
    verified: Floats | None = None
    features: pd.DataFrame | None = None
    censoring: Censoring = "risk"
    scores: Floats | None = None
    searched: pd.DataFrame | None = None
    treatment: pd.Series | None = None
    mediators: pd.DataFrame | None = None
    alterable: dict[str, Callable[[Altered], Floats]] = field(default_factory=dict)
    start_dates: pd.Series | None = None
    is_held_out: bool = False

    def select_model(self, name: str) -> AuditData:
        """Return the data of an audit of the model `name` alone."""
        if len(self.predictions) == 1:
            return self
        selected = replace(self, predictions={name: self.predictions[name]})
        shared = ["encoded_covariates", "_covariate_scores"]
        if not self.depends_on_models:
            shared += ["evaluation", "units"]
        vars(selected).update({key: getattr(self, key) for key in shared})
        return selected

    @property
    def depends_on_models(self) -> bool:
        """Whether the censoring weights or the random draws depend on the set of models."""
        is_weighted_by_risk = self.censoring == "risk" and not self.is_label and self.scores is None
        return len(self.predictions) > 1 and (is_weighted_by_risk or not self.is_held_out)

    @cached_property
    def encoded_covariates(self) -> Floats | None:
        inputs = self.cohort.covariates
        return Encoder.modelling_missing(inputs).encode(inputs) if inputs.size else None

    @cached_property
    def evaluation(self) -> Evaluation:
        rows, horizons = self.cohort, next(iter(self.predictions.values())).horizons
        return Evaluation(
            rows.outcome,
            horizons,
            rows.attributes,
            rows.levels,
            rows.patients,
            self.encoded_covariates,
            censoring=self.censoring,
            predictors=self._predictors(),
            follow_up_predictors=self._build_follow_up_predictors(),
        )

    def _build_follow_up_predictors(self) -> list[FollowUpPredictor]:
        if self.is_label:
            return []
        predictors = build_column_predictors(pd.DataFrame(self.start_dates))
        predictors += build_column_predictors(pd.DataFrame(self.searched))
        if not self.is_held_out:
            predictors += build_model_predictors(self.predictions)
        return predictors

    @cached_property
    def _covariate_scores(self) -> list[Floats]:
        if self.encoded_covariates is None or self.censoring != "risk" or self.is_label:
            return []
        return [covariate_scores(self.cohort.outcome, self.encoded_covariates)]

    def _predictors(self) -> Floats | None:
        if self.censoring != "risk" or self.is_label:
            return None
        if self.scores is not None:
            return self.scores[:, None]
        outcome, risks = self.cohort.outcome, risk_scores(self.predictions.values())
        scores = self._covariate_scores
        if not scores and risks.shape[2] == 1:
            return risks
        by_horizon = [
            prognostic_scores(outcome, np.hstack([risks[:, step], *scores]), horizon)
            for step, horizon in enumerate(next(iter(self.predictions.values())).horizons)
        ]
        return np.stack(by_horizon, axis=1)

    @property
    def risk_models(self) -> dict[str, Predictions]:
        """The predictions that are not mere scores."""
        return {name: each for name, each in self.predictions.items() if not each.is_score}

    @property
    def horizons(self) -> list[float | None]:
        """As results name them. A classifier's one horizon is None."""
        return [None] if self.is_label else self.evaluation.horizons.tolist()

    @cached_property
    def units(self) -> Ints:
        """Each row's independent unit, numbered so that the order of rows changes no draw."""
        if self.clusters is not None:
            return pd.factorize(self.clusters, sort=True)[0]
        if self.is_held_out:
            return np.arange(len(self.cohort))
        rows, risk = self.evaluation, next(iter(self.predictions.values())).risk
        outcome = rows.outcome
        keys = outcome.weight, outcome.entry, *rows.attributes.T, outcome.cause, outcome.time
        order = np.lexsort([*keys, risk[:, -1]])
        units = np.empty_like(order)
        units[order] = np.arange(len(order))
        return units


def open_predictions(data: Data, columns: AuditColumns) -> Sheet:
    """The table, or a workbook's sheet, that holds these columns."""
    return load_sheet(data, columns.reading, [*columns.named, *columns.outcome.names])


def read_audit_data(
    sheet: Sheet,
    columns: AuditColumns,
    censoring: Censoring,
    is_strict: bool,
    attributes: pd.DataFrame | None = None,
) -> AuditData:
    """`attributes` are the rows' groups, where a saved schema has read them."""
    asked, typist = as_times(columns.horizons, "horizons"), Typist(sheet)
    sheet.coded.update(sheet.matching([*columns.categorical, *filter(None, [columns.site])]))
    roles = columns.outcome
    named = [*columns.named, *columns.covariates, *columns.features, *columns.mediators]
    named += filter(None, [columns.treatment])
    explained = sheet.matching([*named, *columns.drop, *filter(None, [columns.verified])])
    follow_up = read_follow_up(
        typist,
        roles,
        columns.cluster,
        columns.min_group,
        explained,
        "pass --drop '{name}'",
        columns.protected if attributes is None else (),
    )
    people, identifier = follow_up.patients, follow_up.identifier
    if identifier and not columns.cluster:
        sheet.note(
            f"'{identifier}' repeats, so the rows that share it count as one patient's. If another "
            "column names the patients, pass it as --cluster."
        )
    if follow_up.coding.origin and roles.origin is None:
        raise InputError(
            f"These rows can show risk from time {follow_up.coding.origin:g} on, and the "
            "predictions may count from another time. Pass the one that they count from as "
            "--origin."
        )
    _check_causal(sheet, columns, follow_up)
    _check_clusters(people, len(follow_up.outcome), columns.cluster)
    if not roles.is_label:
        check_horizons(np.sort(asked))
        if is_strict:
            usable_horizons(asked, follow_up.outcome, follow_up.coding.origin)
    if attributes is None:
        attributes, described = read_protected(typist, columns.protected, people)
    else:
        attributes, described = attributes.loc[sheet.cells.index], []
    if ALL in attributes:
        raise InputError(f"'{ALL}' names the whole sample in the results. Rename that column.")
    predictions, of_predictions = _read_predictions(typist, columns, follow_up)
    inputs, features = (
        _known_at_baseline(typist, patterns, columns, follow_up.outcome)
        for patterns in (columns.covariates, columns.features)
    )
    about = Origin(
        list(attributes),
        time_unit=time_unit(follow_up.coding),
        credit=sheet.source if sheet.path else "",
        notes=sheet.notes,
        schema=follow_up.schema(typist, [*described, *of_predictions]),
        clusters_are=people.noun,
    )
    covariates = _inputs(typist, [*inputs, *attributes] if inputs else [])
    return AuditData(
        Cohort(
            covariates,
            follow_up.outcome,
            attributes,
            about,
            patient_column(people.ids, people.cluster_ids),
        ),
        predictions,
        roles.event,
        pd.Series(people.unit_ids, name=identifier) if identifier else None,
        is_label=roles.is_label,
        site=read_protected(typist, [columns.site], people)[0].iloc[:, 0] if columns.site else None,
        verified=_verified(typist, roles, columns.verified) if columns.verified else None,
        features=_inputs(typist, features) if features else None,
        censoring=censoring,
        treatment=_treatment(typist, columns.treatment) if columns.treatment else None,
        mediators=_inputs(typist, sheet.matching(columns.mediators)) if columns.mediators else None,
        searched=covariates.drop(
            columns=[name for name in attributes if name not in inputs], errors="ignore"
        ),
        start_dates=typist.as_found(sheet.name(roles.start)) if roles.start else None,
    )


def _read_predictions(
    typist: Typist, columns: AuditColumns, follow_up: FollowUp
) -> tuple[dict[str, Predictions], list[Column]]:
    """Each model's, in the order of time; and the meanings of their columns."""
    sheet, roles, coding = typist.sheet, columns.outcome, follow_up.coding
    asked = np.array([LABEL_HORIZON]) if roles.is_label else as_times(columns.horizons, "horizons")
    order, predictions, described = np.argsort(asked), {}, []
    for model, source in columns.models.items():
        names = list(map(sheet.name, source.columns))
        if roles.has_competing and names and words_of(names[0]).startswith(NET_RISK):
            raise InputError(
                f"'{names[0]}' is a net risk, which competing events must not lower. Pass "
                "--censor-other-causes in their place."
            )
        if source.kind != "score" and not roles.is_label:
            for name, horizon in zip(names, asked.tolist(), strict=False):
                unit, count = time_unit(coding), len(columns.models)
                check_named_horizon(name, horizon, unit, coding.origin, count)
        values = source.read(typist, model, len(asked))
        predictions[model] = Predictions(values[:, order], asked[order], source.kind == "score")
        for at in order[order < len(names)]:
            column = pd.Series(values[:, at], name=names[at])
            described.append(describe_column(sheet, column, "prediction", follow_up.patients))
    return predictions, described


def _check_order(names: Sequence[str], horizons: list[float]) -> None:
    """Columns such as cox_365 and cox_730 say which horizon they belong to."""
    endings = [re.search(r"\d+(\.\d+)?$", name) for name in names]
    stated = [float(ending[0]) for ending in endings if ending]
    if sorted(stated) == sorted(horizons) and stated != horizons:
        raise InputError(
            f"The columns {listing(names)} are not in the order of the horizons, "
            f"{listing(f'{horizon:g}' for horizon in horizons)}."
        )


def _check_clusters(people: Patients, rows: int, cluster: str | None) -> None:
    count, fewest = people.count_units(np.arange(rows)), people.fewest(MIN_PATIENTS)
    if people.noun == "clusters" and count < fewest <= rows:
        raise InputError(
            f"'{cluster}' has too few clusters, {count}: intervals that allow for "
            f"clusters need {fewest}. If they are hospitals or sites, leave out --cluster; the "
            f"audit's --site '{cluster}' gives each one's results, and pools them."
        )


def _check_causal(sheet: Sheet, columns: AuditColumns, follow_up: FollowUp) -> None:
    causal = sheet.matching([*columns.mediators, *filter(None, [columns.treatment])])
    if causal and follow_up.outcome.has_late_entry:
        raise InputError("--treatment and --mediator cannot allow for delayed entry.")
    if taken := set(causal) & set(sheet.matching([*columns.named, *columns.outcome.names])):
        raise InputError(
            f"{listing(taken)} has another role, and cannot be a treatment or mediator."
        )


def _treatment(typist: Typist, asked: str) -> pd.Series:
    name = typist.sheet.name(asked)
    try:
        return pd.Series(read_event(typist, name).observed, name=name)
    except InputError:
        raise InputError(
            f"'{name}' must be 1 or yes for the treated, and 0 or no for all others."
        ) from None


def _verified(typist: Typist, columns: OutcomeColumns, asked: str) -> Floats:
    name = typist.sheet.name(asked)
    is_verified = typist.as_found(name).notna().to_numpy()
    if not is_verified.any():
        raise InputError(f"'{name}' holds no verified label.")
    has_other_causes = columns.censor_other_causes or columns.has_competing
    event = read_event(typist, name, columns.event_values, has_other_causes, skip_missing=True)
    labels = np.full(len(is_verified), np.nan)
    labels[is_verified] = event.observed
    return labels


def _known_at_baseline(
    typist: Typist, patterns: Sequence[str], columns: AuditColumns, outcome: Outcome
) -> list[str]:
    """The columns that match. Among the outcome's, or its copies, any model would seem to fail."""
    sheet, roles = typist.sheet, columns.outcome
    of_outcome = set(map(sheet.name, roles.names))
    later = of_outcome - set(sheet.matching([*filter(None, [roles.entry, roles.sample_weight])]))
    if given := [name for name in patterns if name in later]:
        raise InputError(f"'{given[0]}' is part of the outcome, so it cannot be a covariate.")
    unused, kept = {*sheet.matching(columns.drop), *of_outcome}, []
    for name in sheet.matching(patterns):
        if name in unused and name not in patterns:
            continue
        if name not in of_outcome and (leak := find_leak(typist.as_found(name), outcome)):
            sheet.note(f"Left out '{name}', which gives the outcome away: {leak}.")
        else:
            kept.append(name)
    return kept


def _inputs(typist: Typist, names: Sequence[str]) -> pd.DataFrame:
    """A model's inputs, which are measured and never shown."""
    typed = {name: typist.as_found(name) for name in dict.fromkeys(names)}
    refuse_codes(typist.sheet, typed.values())
    return pd.DataFrame(typed, copy=False)
