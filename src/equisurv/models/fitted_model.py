"""A model with its preprocessing: a user's table in, survival out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats, as_times
from equisurv.core.errors import InputError
from equisurv.core.schema import Schema
from equisurv.io.column_checks import check_nearly_empty
from equisurv.io.image_column import image_files
from equisurv.io.new_rows import (
    NewRows,
    format_unknown_label,
    read_new_rows,
    select_checked_columns,
)
from equisurv.io.row_flags import RowFlag
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import where
from equisurv.models.bending import bending_cautions
from equisurv.models.cox_uncertainty import check_has_intervals, risk_intervals
from equisurv.models.encoding import Categorical, Encoder
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.input_schema import build_input_schema
from equisurv.models.links import Curves
from equisurv.models.predictor import Predictor, by_owner


@dataclass(frozen=True)
class FittedModel:
    encoder: Encoder
    predictor: Predictor
    # Only some models have these. Both are summaries, and hold no patient's row.
    shapes: pd.DataFrame | None = None
    importances: pd.DataFrame | None = None
    # How it was made: the estimator's settings, and what the outcome means.
    about: dict[str, Any] = field(default_factory=dict)
    image_encoder: ImageEncoder | None = None

    @property
    def schema(self) -> Schema:
        assert self.encoder.schema
        return self.encoder.schema

    @cached_property
    def _input_schema(self) -> Schema:
        return build_input_schema(self.encoder, self.about)

    def read(self, sheet: Sheet) -> NewRows:
        """Read `sheet` by the schema, and flag whatever is imputed, extrapolated or refused."""
        rows = self._read_covariates(sheet)
        return self._with_images(rows, sheet) if self.schema.image else rows

    def read_for_evaluation(self, sheet: Sheet) -> NewRows:
        """Like `read`, but also raise InputError if a covariate is nearly empty."""
        rows = self.read(sheet)
        columns = select_checked_columns(self._input_schema, sheet, "covariate")
        check_nearly_empty(rows.frame, columns)
        return rows

    def _with_images(self, rows: NewRows, sheet: Sheet) -> NewRows:
        name, term = self.schema.image, self.encoder.image
        assert name and term and self.image_encoder
        files = image_files(sheet, name, may_be_blank=True)
        flags = list(rows.flags)
        is_blank = files.isna().to_numpy()
        vectors = np.zeros((len(files), term.width), dtype=np.float32)
        if is_blank.any():
            warning = f"No prediction where there is no image: {where(files.index[is_blank])}."
            flags.append(RowFlag("refused", f"{name} (no image)", is_blank, warning))
        if not is_blank.all():
            vectors[~is_blank] = self.image_encoder.embed(files.dropna().to_list())
        return NewRows(rows.frame.assign(**{name: list(vectors)}), flags)

    def _read_covariates(self, sheet: Sheet) -> NewRows:
        rows = read_new_rows(self._input_schema, sheet, "covariate")
        flags = [self._add_substitute_level(flag) for flag in rows.flags]
        columns = self.schema.with_role("covariate")
        is_blank = rows.frame.isna().all(axis=1).to_numpy()
        has_terms = self.schema.image or all(column.models_missing for column in columns)
        if is_blank.any() and not has_terms:
            blank_rows = where(rows.frame.index[is_blank])
            warning = f"No prediction where every covariate is missing: {blank_rows}."
            flags.append(RowFlag("refused", "every covariate is missing", is_blank, warning))
        return NewRows(rows.frame, flags)

    def _add_substitute_level(self, flag: RowFlag) -> RowFlag:
        """Complete the warning about unknown categories with the level that replaces them."""
        for term in self.encoder.columns:
            if isinstance(term, Categorical) and flag.label == format_unknown_label(term.name):
                level = f"'{term.unknown}'" if term.unknown else "the average patient's"
                return replace(flag, warning=f"{flag.warning} They were predicted as {level}.")
        return flag

    def curves(self, rows: NewRows, times: ArrayLike | None = None) -> Curves:
        """At the horizons, or at any `times` within follow-up."""
        when = None if times is None else self._within_follow_up(times)
        both = self._on_usable(rows, lambda x: np.stack(self.predictor.curves(x, when), axis=1))
        return Curves(both[:, 0], both[:, 1])

    def risk_intervals(self, rows: NewRows) -> Floats:
        """The lower and the upper bound at each horizon, with shape (2, rows, horizons).

        They are NaN in a row with an imputed value, whose uncertainty they would leave out.
        """
        check_has_intervals(self.predictor)
        bounds = self._on_usable(rows, lambda x: risk_intervals(self.predictor, x))
        bounds[rows.get_mask("imputed")] = np.nan
        return bounds.swapaxes(0, 1)

    @property
    def cautions(self) -> list[str]:
        """What must be said wherever it predicts."""
        found = (
            ["This model comes from a trial run. Do not use it."]
            if self.about.get("is_trial")
            else []
        )
        return found + bending_cautions(self.predictor.spec, self.about.get("bending"))

    def scores(self, rows: NewRows) -> Floats:
        """Higher for sooner events."""
        return self._on_usable(rows, self.predictor.score)

    def contributions(self, rows: NewRows) -> Floats:
        """An additive model's terms, with shape (rows, covariates, horizons)."""
        return by_owner(self._on_usable(rows, self.predictor.contributions), self.encoder.owners)

    def _on_usable(self, rows: NewRows, predict: Callable[[Floats], Floats]) -> Floats:
        x = self.encoder.encode(rows.frame)
        is_refused = rows.is_unusable
        x[is_refused] = 0
        predictions = predict(x)
        predictions[is_refused] = np.nan
        return predictions

    def _within_follow_up(self, times: ArrayLike) -> Floats:
        when, start = np.atleast_1d(as_times(times, "times")), self.schema.origin
        end = self.predictor.baseline.times[-1]
        if not (when.ndim == 1 and when.size and when.min() >= start and when.max() <= end):
            raise InputError(f"times must lie within follow-up, from {start:g} to {end:g}.")
        return when
