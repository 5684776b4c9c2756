"""Predictions from an array, or from a fitted model of equisurv or another library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import Altered
from equisurv.auditing.external_models import UnwrappedModel
from equisurv.auditing.model_sources import ModelSource
from equisurv.core.arrays import Floats, as_floats, check_same_rows
from equisurv.core.cohort import Cohort
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import label
from equisurv.io.columns import read_event
from equisurv.io.frames import covariate_sheet, is_frame, to_pandas
from equisurv.io.loading import Data, declare
from equisurv.io.new_rows import ACCEPT_COLUMNS, NewRows
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.read_options import ReadOptions
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold, matcher
from equisurv.io.typist import Typist

if TYPE_CHECKING:
    from equisurv.models.fitted_model import FittedModel


@dataclass(frozen=True)
class PredictedRows:
    """The user's `data`, and the `sheet` read from it. A model without names takes `covariates`."""

    data: Data
    sheet: Sheet
    outcome: OutcomeColumns
    horizons: Floats
    covariates: Sequence[str]
    # The equisurv models that have given risks, each with the rows as it read them.
    _equisurv_inputs: list[tuple[FittedModel, NewRows]] = field(default_factory=list)

    def predicted(self, name: str, source: ModelSource) -> ModelSource:
        """The same source, with a frame of its predictions by the sheet's rows."""
        if source.columns:
            return source
        if not hasattr(source.given, "fit"):
            return replace(source, given=self._aligned(name, source.given))
        is_score = source.kind == "score"
        model = UnwrappedModel.from_model(source.given)
        try:
            if hasattr(model.estimator, "cv_results_"):
                raise InputError("Its search kept no best estimator. Fit it with refit=True.")
            inputs = model.transform(self._inputs(model))
            if _is_equisurv_estimator(model.estimator):
                self._check_equisurv_inputs(model, inputs, is_score=is_score)
            values = self._scores(name, model, inputs) if is_score else self._risks(model, inputs)
        except Warning:
            raise
        except Exception as error:  # LightGBM and formulaic derive their errors from Exception
            raise InputError(f"The model '{name}' cannot predict these rows. {error}") from error
        frame = pd.DataFrame(as_floats(values, name), self.sheet.cells.index)
        return ModelSource("score" if is_score else "risk", given=frame, model=source.given)

    def alterable(self, model: Any, altered: Altered) -> Floats:
        """A model's risks for these altered rows of the sheet, in the order of time."""
        unwrapped = UnwrappedModel.from_model(model)
        frame = altered.applied_to(self._inputs(unwrapped))
        frame.attrs[ACCEPT_COLUMNS] = ["*"]  # the unaltered columns have been checked
        risks = as_floats(self._risks(unwrapped, unwrapped.transform(frame)), "risk")
        return risks[:, None] if risks.ndim == 1 else risks[:, np.argsort(self.horizons)]

    def check_time_scales(self, cohort: Cohort) -> None:
        """Raise InputError if the times of `cohort` are not in the unit of an equisurv model."""
        for model, rows in self._equisurv_inputs:
            from equisurv.models.time_scale import check_time_scale  # other audits do without it

            assert cohort.about.schema
            check_time_scale(
                model,
                rows,
                cohort.outcome,
                cohort.about.schema,
                self.sheet,
                is_unit_declared=bool(self.outcome.time_unit),
            )

    def find_column(self, input_name: str) -> str:
        """Return the sheet's column for a model's input. LightGBM stores spaces as underscores."""
        if fold(input_name) not in map(fold, self.sheet.names):
            key = _normalize_separators(input_name)
            matches = [name for name in self.sheet.names if _normalize_separators(name) == key]
            if len(matches) == 1:
                return matches[0]
        return self.sheet.name(input_name)

    @cached_property
    def _frame(self) -> pd.DataFrame | None:
        return to_pandas(self.data) if is_frame(self.data) else None

    def _aligned(self, name: str, given: Any) -> pd.DataFrame:
        check_same_rows(data=self.data, **{f"'{name}'": given})
        values, rows = as_floats(given, name), self.sheet.cells.index
        rows = rows if self._frame is None else pd.RangeIndex(1, len(self._frame) + 1)
        if values.ndim not in (1, 2) or len(values) != len(rows):
            raise InputError(f"'{name}' has shape {values.shape}, for {len(rows):,} rows of data.")
        return pd.DataFrame(values, rows)

    def _inputs(self, model: UnwrappedModel) -> pd.DataFrame:
        """A data frame goes to the model as the user holds it, since the model was fitted so."""
        if model.takes_whole_table:
            names = self.sheet.names
        else:
            names = model.input_names or self.sheet.matching(self.covariates)
        if not names:
            raise InputError("It does not name its inputs. Give them as covariates, in its order.")
        columns = [self.find_column(name) for name in names]
        if self._frame is None:
            typist = Typist(self.sheet)
            frame = pd.DataFrame({column: typist.as_found(column) for column in columns})
        elif _is_equisurv_estimator(model.estimator) and not model.transformers:
            typist = Typist(self.sheet)  # which applies the audit's `missing_values`
            frame = pd.DataFrame({column: typist.cells(column) for column in columns})
            frame.attrs = self.sheet.cells.attrs
        else:
            positions = [self.sheet.names.index(column) for column in columns]
            frame = self._frame.iloc[self.sheet.cells.index - 1, positions]
        return frame.set_axis(names, axis=1).reset_index(drop=True)

    def _check_equisurv_inputs(self, model: UnwrappedModel, inputs: Any, *, is_score: bool) -> None:
        fitted_model: FittedModel = model.estimator.model_
        sheet = covariate_sheet(inputs, list(model.estimator.feature_names_in_))
        sheet.cells.index = self.sheet.cells.index
        declare(sheet, ReadOptions())
        sheet.units = dict(self.sheet.units)  # typing a file's cells takes their units off
        rows = fitted_model.read_for_evaluation(sheet)
        if rows.is_unusable.any():
            raise InputError(rows.refusal_reasons)
        rows.add_note(self.sheet)
        if not (is_score or self.outcome.is_label):
            self._equisurv_inputs.append((fitted_model, rows))

    def _risks(self, model: UnwrappedModel, inputs: Any) -> Any:
        estimator = model.estimator
        if self.outcome.is_label:
            if hasattr(estimator, "predict_proba"):
                return estimator.predict_proba(inputs)[:, self._event_class(estimator)]
        elif hasattr(estimator, "predict_risk"):
            return estimator.predict_risk(inputs, self.horizons)
        elif hasattr(estimator, "predict_cumulative_incidence"):
            return model.predict_incidence(inputs, self.horizons, self._find_causes(estimator))
        elif hasattr(estimator, "predict_survival_function") and not model.predicts_time:
            if self.outcome.has_competing:
                raise InputError("With competing risks, one minus its survival is not a risk.")
            return 1 - model.predict_survival(inputs, self.horizons)
        raise InputError("It gives no risk for this outcome. Pass it as score.")

    def _scores(self, name: str, model: UnwrappedModel, inputs: Any) -> Any:
        """Higher for sooner events, with shape (rows,) or (rows, horizons)."""
        estimator = model.estimator
        if hasattr(estimator, "predict_log_partial_hazard"):
            return estimator.predict_log_partial_hazard(inputs)
        if model.has_lifelines_curves and self.outcome.is_label:
            return -estimator.predict_expectation(inputs)
        if model.has_lifelines_curves:
            return 1 - model.predict_survival(inputs, self.horizons)
        if hasattr(estimator, "predict_cumulative_incidence"):
            return self._risks(model, inputs)
        if model.is_classifier and hasattr(estimator, "decision_function"):
            return estimator.decision_function(inputs) * (1 if self._event_class(estimator) else -1)
        if model.is_classifier and hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(inputs)[:, self._event_class(estimator)]
        if not hasattr(estimator, "predict"):
            raise InputError("It gives no score. Pass it as risk.")
        if model.predicts_time:
            self.sheet.note(f"'{name}' predicts a time, so its score is minus that prediction.")
            return -estimator.predict(inputs)
        return estimator.predict(inputs)

    def _find_causes(self, estimator: Any) -> list[int]:
        """Find the event's positions in `estimator.event_ids_`, which starts with censoring."""
        roles = self.outcome
        codes = [label(code) for code in estimator.event_ids_]
        if len(codes) == 2:
            if roles.has_competing:
                raise InputError("It was fitted without competing events, so it gives net risk.")
            return [1]
        event = read_event(Typist(self.sheet), roles.event, roles.event_values, censor_others=True)
        match = matcher(codes[1:])
        event_codes = {match(value) for value in event.values}
        competing_codes = {match(label(value)) for value in roles.competing_values}
        if event_codes | competing_codes != set(codes[1:]) or roles.censor_other_causes:
            raise InputError(
                f"It predicts the cumulative incidence of the causes {listing(codes[1:], 20)}. "
                "Give the event column in those codes, and name each in event_values or "
                "competing_values."
            )
        return [position for position, code in enumerate(codes) if code in event_codes]

    def _event_class(self, model: Any) -> int:
        classes, roles = [label(each) for each in model.classes_], self.outcome
        event = read_event(Typist(self.sheet), roles.event, roles.event_values, censor_others=True)
        found = {*map(matcher(classes), event.values)} - {None}
        if classes == ["0", "1"] and not found:
            return 1
        if len(classes) != 2 or len(found) != 1:
            raise InputError(f"Of its classes, {listing(classes)}, exactly one must be the event.")
        return classes.index(str(found.pop()))


def _is_equisurv_estimator(estimator: Any) -> bool:
    return hasattr(getattr(estimator, "model_", None), "read_for_evaluation")


def _normalize_separators(name: str) -> str:
    return re.sub(r"[\s_]+", "_", fold(name)).strip("_")
