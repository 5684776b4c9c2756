"""Validate a study's models, or one model, on another cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import (
    Altered,
    AuditColumns,
    AuditData,
    outcome_columns,
    read_audit_data,
)
from equisurv.auditing.audit_result import Audit
from equisurv.auditing.auditor import audit_cohort, check_draws, finished
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.findings import Finding
from equisurv.auditing.model_sources import ModelSource
from equisurv.auditing.row_exclusion import exclude_remainders
from equisurv.core.arrays import Floats, as_times
from equisurv.core.designs import DELAYED_ENTRY, SAMPLING_WEIGHTS
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import ALL
from equisurv.core.limits import MIN_GROUP
from equisurv.core.schema import Schema
from equisurv.io import new_rows
from equisurv.io.identifiers import patients_of_images
from equisurv.io.loading import Data, load_sheet
from equisurv.io.new_rows import NewRows
from equisurv.io.numbers import FEW_VALUES
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.read_options import Pairs, ReadOptions, as_list
from equisurv.io.sheet import Sheet
from equisurv.io.time_units import DAYS_IN, time_text, time_unit
from equisurv.models.fitted_model import FittedModel
from equisurv.models.time_scale import check_time_scale
from equisurv.stats.censoring_predictors import Censoring, check_censoring
from equisurv.studies.validation.cohort_comparison import compare_cohorts, differs_by_few_rows
from equisurv.studies.validation.developed_models import DevelopedModels

MOST_UNPREDICTED = 0.05
APPARENT = "on the rows that it was fitted to, which flatters it"


def validate(
    model: Any,
    data: Data,
    *,
    development: Data | None = None,
    protected: str | Sequence[str] | None = None,
    horizons: float | Sequence[float] = (),
    label: str | None = None,
    drop: str | Sequence[str] = (),
    threshold: float | str | None = None,
    cost_ratio: float | None = None,
    cluster: str | None = None,
    site: str | None = None,
    treatment: str | None = None,
    mediators: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    accept_columns: str | Sequence[str] = (),
    censoring: str = "risk",
    draws: int = 1000,
    seed: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Pairs = None,
    where: Pairs = None,
    min_group: int | None = None,
    **outcome: Any,
) -> Audit:
    """Audit a model on a new cohort, and set the results beside those of its development.

    Args:
        model: A study's folder, for all of its models; a saved model's; or a fitted estimator.
        data: The new cohort, as for `audit`, with the model's covariates and an outcome.
        development: The cohort that it was fitted to. A study does not need it: it keeps its own
            performance on held-out rows.
        protected, horizons, min_group: By default, the model's. `protected=[]` compares no groups.
        outcome: `time`, `event` and `audit`'s other arguments for the outcome. A study's models
            know theirs, so give only what differs. A model from Python needs them.
        label, drop, threshold, cost_ratio, cluster, site, categorical, censoring: As for `audit`.
        treatment, mediators: Likewise. The model's other covariates are the confounders.
        accept_columns: Columns of `data` to use though they look empty, or in another unit or
            coding than in development. The time column may be one.
        draws, seed, sheet, encoding, missing_values, where: Likewise.

    Example:
        >>> import equisurv as es
        >>> old, new = es.simulate_seer(1000, seed=0), es.simulate_seer(1000, seed=1)
        >>> model = es.CoxPH(horizons=[60]).fit(old.covariates[["age", "stage"]], old.y)
        >>> rows = new.covariates.assign(months=new.time, died=new.event)
        >>> result = es.validate(model, rows, time="months", event="died", protected="race")
        >>> result.cohorts.query("statistic == 'n'")[["development", "validation"]].values.tolist()
        [[1000.0, 1000.0]]
    """
    DecisionRule.of(threshold, cost_ratio)
    check_draws(draws, seed)
    developed, omissions = DevelopedModels.open(model).select_for_times(as_list(horizons))
    schema = developed.schema
    reader = _Reader(
        developed,
        {name: value for name, value in outcome.items() if _is_given(value)},
        label,
        as_list(horizons),
        check_censoring(censoring),
        {
            "protected": developed.protected if protected is None else protected,
            "cluster": cluster,
            "site": site,
            "treatment": treatment,
            "mediators": mediators,
            "categorical": as_list(categorical),
            "drop": as_list(drop),
            "min_group": min_group or (schema.min_group if schema.sha256 else MIN_GROUP),
        },
    )
    reading = ReadOptions.of(sheet, encoding, missing_values, where)
    read = exclude_remainders(reader.read(data, reading, as_list(accept_columns)))
    first = next(iter(developed.models))
    result = audit_cohort(read, threshold, cost_ratio, int(draws), seed, lambda _: first)
    performance, how = developed.performance, developed.how
    if development is not None:
        plain = reader.columns | {"protected": (), "site": None, "drop": ["*"], "categorical": []}
        plain |= {"treatment": None, "mediators": ()}
        of_this_sample = _not_of_development(schema)
        shared = {key: each for key, each in reader.outcome.items() if key not in of_this_sample}
        own = replace(reader, outcome=shared, horizons=result.about.horizons, columns=plain)
        earlier = own.read(development, ReadOptions.of(missing_values=missing_values))
        performance = audit_cohort(replace(earlier, searched=None), threshold, cost_ratio).estimates
        performance, how = performance[performance["attribute"] == ALL], APPARENT
    columns, kept = schema.with_role("covariate"), developed.first.about.get("cohort", [])
    if differs_by_few_rows(kept, read.cohort):
        performance = None
        kept = []
        omissions.append(
            "This may be the development cohort but for a few rows. Its development results are "
            "withheld, as subtraction would disclose those patients."
        )
    if performance is None or performance.empty:
        performance, how = result.development, ""
    cohorts, cautions = compare_cohorts(kept, read.cohort, pd.DataFrame(read.searched), columns)
    about = replace(result.about, development=how)
    return replace(
        result,
        about=about,
        findings=[
            *_cautions(developed, read),
            *(Finding("caution", text) for text in omissions),
            *cautions,
            *result.findings,
        ],
        development=finished(performance.reset_index(drop=True), about),
        cohorts=finished(cohorts, replace(about, is_net_risk=False)),
    )


@dataclass(frozen=True)
class _Reader:
    """Reads a cohort as the models were given theirs. `columns` are fields of `AuditColumns`."""

    developed: DevelopedModels
    outcome: dict[str, Any]
    label: str | None
    horizons: list[float]
    censoring: Censoring
    columns: dict[str, Any]

    def read(
        self, data: Data, reading: ReadOptions, accepted_columns: Sequence[str] = ()
    ) -> AuditData:
        """With the covariates as `searched`."""
        first, schema = self.developed.first, self.developed.schema
        sheet = load_sheet(data, reading, first.encoder.names)
        new_rows.accept_columns(sheet, accepted_columns)
        roles = self._outcome_columns(sheet)
        # Fine-tuned models each embed the images in their own way.
        readers = {_reading_key(model): model for model in self.developed.models.values()}
        read_by = {key: model.read_for_evaluation(sheet) for key, model in readers.items()}
        rows = read_by[_reading_key(first)]
        times = np.unique(as_times(self.horizons, "horizons")) if self.horizons else None

        def risks(model: FittedModel, own: NewRows) -> Floats:
            return (1 - model.curves(own, times).without_event).clip(0, 1)

        sources = {}
        for name, model in self.developed.models.items():
            risk = risks(model, read_by[_reading_key(model)])
            sources[name] = ModelSource("risk", given=pd.DataFrame(risk, rows.frame.index))
        options = self._with_known_meanings(sheet)
        horizons = first.predictor.horizons if times is None and not roles.is_label else times
        columns = AuditColumns(roles, models=sources, horizons=horizons, reading=reading, **options)
        _leave_out_unpredicted(sheet, rows, columns.min_group)
        read = read_audit_data(sheet, columns, self.censoring, is_strict=bool(self.horizons))
        frames = {
            key: each.frame.loc[sheet.cells.index].reset_index(drop=True)
            for key, each in read_by.items()
        }
        if not roles.is_label:
            assert read.cohort.about.schema
            check_time_scale(
                first,
                NewRows(frames[_reading_key(first)]),
                read.cohort.outcome,
                read.cohort.about.schema,
                sheet,
                is_unit_declared=bool(roles.time_unit),
            )
            _check_follow_up_reaches_horizon(read, time_unit(schema))
        unit = read.cohort.about.time_unit
        about = replace(
            read.cohort.about, time_unit=unit if unit in DAYS_IN else time_unit(schema) or unit
        )

        def altered_risks(model: FittedModel, altered: Altered) -> Floats:
            frame = altered.applied_to(frames[_reading_key(model)])
            return risks(model, NewRows(frame))

        alterable = {
            name: partial(altered_risks, model) for name, model in self.developed.models.items()
        }
        return replace(
            read,
            cohort=replace(read.cohort, about=about),
            searched=frames[_reading_key(first)].drop(columns=[schema.image], errors="ignore"),
            alterable=dict(alterable),
        )

    def _outcome_columns(self, sheet: Sheet) -> OutcomeColumns:
        first = self.developed.first
        if "origin" in self.outcome:
            raise InputError("A model's risks count from its own origin, which cannot be changed.")
        if classes := first.about.get("classes"):
            known: dict[str, Any] = {"event_values": classes[1:]}
            if first.schema.with_role("event"):  # a study's classifier knows its column
                named = {"event": self.label} if self.label else {}
                known = self.developed.outcome_columns(self.outcome | named, sheet)
            if not (label := known.pop("event", self.label)):
                raise InputError("This model is a classifier. Name its outcome with --label.")
            return outcome_columns(label, None, **known | self.outcome)
        found = self.developed.outcome_columns(self.outcome, sheet)
        if self.label or not (found["event"] and (found.get("time") or found.get("start"))):
            raise InputError(
                "This model does not know its outcome's columns. Give --time and --event."
            )
        roles = OutcomeColumns(**found)
        if first.predictor.causes > 1 and (not roles.has_competing or roles.censor_other_causes):
            raise InputError(
                "This model predicts risk with competing events. Name them in this table too, with "
                "--competing-value or --competing-column."
            )
        if roles.has_competing and first.schema.censor_other_causes:
            raise InputError("This model predicts net risk, so other causes must stay censored.")
        return roles

    def _with_known_meanings(self, sheet: Sheet) -> dict[str, Any]:
        """The model's covariates raise no question of design, and its codes stay codes."""
        schema, present = self.developed.schema, {name.casefold(): name for name in sheet.names}
        coded = []
        for column in schema.with_role("protected"):
            if name := present.get(column.name.casefold()):
                sheet.missing_values.setdefault(name, []).extend(column.missing_values)
                coded += [name] if len(column.levels) > FEW_VALUES else []
        drop = [*self.columns["drop"], *self.developed.first.encoder.names]
        found = {"drop": drop, "categorical": [*self.columns["categorical"], *coded]}
        cluster = self.columns["cluster"] or present.get(schema.cluster.casefold())
        if schema.image:
            cluster = patients_of_images(sheet, cluster, schema.image)
        return self.columns | found | {"cluster": cluster}


def _reading_key(model: FittedModel) -> str:
    return model.image_encoder.digest if model.image_encoder else ""


def _not_of_development(schema: Schema) -> list[str]:
    """The options for a design that the development cohort did not have."""
    designs = {"entry": DELAYED_ENTRY, "sample_weight": SAMPLING_WEIGHTS}
    return [option for option, design in designs.items() if design not in schema.designs]


def _is_given(value: Any) -> bool:
    return value is not False and bool(as_list(value))


def _leave_out_unpredicted(sheet: Sheet, rows: NewRows, min_group: int) -> None:
    count = int(rows.is_unusable.sum())
    if count > MOST_UNPREDICTED * len(rows.frame):
        raise InputError(f"Too many rows get no prediction to leave out. {rows.refusal_reasons}")
    if count:
        shown = f"{count:,}" if count >= min_group else f"under {min_group}"
        sheet.note(
            f"Left out {shown} rows that the model cannot predict: they are empty, or far out of "
            "range."
        )
        sheet.cells = sheet.cells[~rows.is_unusable]
    rows.add_note(sheet)


def _check_follow_up_reaches_horizon(read: AuditData, unit: str) -> None:
    if read.cohort.outcome.time.max() < read.evaluation.horizons[0]:
        horizons = listing(time_text(horizon, unit) for horizon in read.evaluation.horizons)
        raise InputError(
            f"Follow-up ends before the model's horizons, {horizons}. Give an earlier --horizon."
        )


def _cautions(developed: DevelopedModels, read: AuditData) -> list[Finding]:
    schema = read.cohort.about.schema
    found = [Finding("caution", text) for text in developed.first.cautions]
    if schema and schema.sha256 == developed.schema.sha256:
        text = "This is the table that the model was fitted to, so these results flatter it."
        found.insert(0, Finding("caution", text))
    return found
