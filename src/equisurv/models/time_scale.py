"""Detecting follow-up times whose unit differs from a model's."""

import numpy as np

from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome
from equisurv.core.rounding import significant
from equisurv.core.schema import Schema
from equisurv.io.column_checks import format_override_hint
from equisurv.io.new_rows import NewRows, get_accepted_columns
from equisurv.io.sheet import Sheet
from equisurv.io.time_units import DAYS_IN, time_unit
from equisurv.models.fitted_model import FittedModel

_MAX_SAMPLE_ROWS = 2000
_GRID_SIZE = 200
_MIN_EVENTS = 10
# Each pair marks another unit: the minimum factors of follow-up length, and of time to event.
_MIN_FACTORS = ((2.0, 3.5), (3.5, 3.0), (8.0, 2.0))
_MIN_FACTOR_WITHOUT_EVENTS = 6.0


def check_time_scale(
    model: FittedModel,
    rows: NewRows,
    outcome: Outcome,
    schema: Schema,
    sheet: Sheet,
    *,
    is_unit_declared: bool,
) -> None:
    """Raise InputError if the new times seem to be in another unit than the model's.

    Another unit rescales both the length of follow-up and the time to event. A shorter study
    changes only the first, and a sicker population mainly the second.

    Args:
        model: The fitted model.
        rows: The new cohort's covariates, in the order of `outcome`.
        outcome: The new cohort's outcome.
        schema: The new cohort's schema, which describes its time column.
        sheet: The new cohort's table, which lists the columns that the user has accepted.
        is_unit_declared: Whether the user gave `time_unit`.
    """
    model_unit = time_unit(model.schema)
    new_unit = time_unit(schema)
    if model_unit in DAYS_IN and new_unit in DAYS_IN:
        if model_unit != new_unit:
            raise InputError(
                f"The model's times are in {model_unit}, and this table's in {new_unit}. Convert "
                f"them to {model_unit}."
            )
        if is_unit_declared or schema.with_role("start"):
            return
    name = sheet.name([*schema.with_role("time"), *schema.with_role("end")][0].name)
    model_end = float(model.predictor.baseline.times[-1])
    new_end = float(outcome.time.max())
    if name in get_accepted_columns(sheet) or min(model_end, new_end) <= 0:
        return

    follow_up_factor = max(new_end / model_end, model_end / new_end)
    time_ratio = _estimate_time_ratio(model, rows, outcome)
    if time_ratio is None:
        is_other_unit = follow_up_factor >= _MIN_FACTOR_WITHOUT_EVENTS
        evidence = ""
    else:
        event_factor = time_ratio if new_end > model_end else 1 / time_ratio
        is_other_unit = any(
            follow_up_factor >= min_follow_up_factor and event_factor >= min_event_factor
            for min_follow_up_factor, min_event_factor in _MIN_FACTORS
        )
        evidence = f", and events take {time_ratio:.2g} times as long as the model predicts"
    if is_other_unit:
        new_end, model_end = significant([new_end, model_end], 2)
        raise InputError(
            f"Follow-up in '{name}' runs to about {new_end:,.10g} here and ran to "
            f"{model_end:,.10g} in development{evidence}. Give the times in the model's unit. "
            f"{format_override_hint(name)}"
        )


def _estimate_time_ratio(model: FittedModel, rows: NewRows, outcome: Outcome) -> float | None:
    """Estimate the observed over the predicted time to reach the same cumulative incidence.

    Returns None if there are too few events.
    """
    event_times = np.sort(outcome.time[outcome.event])
    if len(event_times) < _MIN_EVENTS:
        return None
    sample = np.random.default_rng(0).permutation(len(outcome))[:_MAX_SAMPLE_ROWS]
    x = model.encoder.encode(rows.frame.iloc[sample])
    predictor = model.predictor
    grid = np.linspace(model.schema.origin, predictor.baseline.times[-1], _GRID_SIZE)
    if predictor.spec.fits_whole_curves:
        curves = predictor.curves(x, grid)
    else:  # interpolation between horizons is accurate enough for the mean risk
        curves = predictor.link.at_times(predictor.outputs(x), grid)
    risks = 1 - curves.without_event
    predicted = np.average(risks, axis=0, weights=outcome.weight[sample])
    observed = 1 - outcome.risk_table.without_event.at(event_times)
    # The tails of both curves rest on few rows, so compare them well before their ends.
    incidence = min(float(np.quantile(observed, 0.75)), 0.75 * float(predicted[-1]))
    observed_time = event_times[np.argmax(observed >= incidence)]
    predicted_time = grid[np.argmax(predicted >= incidence)]
    if min(observed_time, predicted_time) <= 0:
        return None
    return float(observed_time / predicted_time)
