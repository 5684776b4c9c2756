"""The variables that may determine the length of follow-up, and describing rows by them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from equisurv.core.disclosure import Patients
from equisurv.core.groups import as_groups, group_name
from equisurv.core.predictions import Predictions
from equisurv.core.rounding import significant
from equisurv.stats.censoring_predictors import risk_scores
from equisurv.stats.positivity import FollowUpPredictor, UnfollowedRegion

MAX_LEVELS = 100
_MIN_ROWS_PER_LEVEL = 10


def build_model_predictors(models: Mapping[str, Predictions]) -> list[FollowUpPredictor]:
    """Return each model's predictions, and their contrast with those of the first model.

    A contrast shows the rows that one model treats differently, whatever their risk.
    """
    predictors = [FollowUpPredictor(name, model.risk) for name, model in models.items()]
    if len(models) > 1:
        names = list(models)
        scores = risk_scores(models.values())
        for index, name in enumerate(names[1:], 1):
            contrast = (scores[:, :, index] - scores[:, :, 0]).round(9)
            title = f"the log hazard ratio of {name} to {names[0]}"
            predictors.append(FollowUpPredictor(title, contrast))
    return predictors


def build_column_predictors(columns: pd.DataFrame) -> list[FollowUpPredictor]:
    """Return the numbers and dates among `columns`, and indicators of levels and missing values."""
    return [predictor for _, values in columns.items() for predictor in _encode_column(values)]


def describe_region(
    region: UnfollowedRegion,
    predictors: Sequence[FollowUpPredictor],
    step: int,
    patients: Patients,
) -> str:
    """Describe excluded rows, such as 'year from about 2015 to 2020'.

    Args:
        region: The rows, and the indices of the `predictors` that define them.
        step: The index of the horizon.
        patients: The disclosure control of all rows. No bound is one patient's value.
    """
    region_patients = patients.take(region.rows)
    conditions = []
    for index in dict.fromkeys(region.predictor_indices):
        predictor = predictors[index]
        values = predictor.get_column(step)[region.rows].astype(float)
        if predictor.kind == "indicator":
            conditions.append(predictor.name if values.all() else f"not {predictor.name}")
            continue
        bounds = [-region_patients.highest_shared(-values), region_patients.highest_shared(values)]
        if np.isnan(bounds).any():
            conditions.append(f"some values of {predictor.name}")
            continue
        lower, upper = _format_bounds(sorted(bounds), predictor.kind)
        extent = f"of about {lower}" if lower == upper else f"from about {lower} to {upper}"
        conditions.append(f"{predictor.name} {extent}")
    return " and ".join(conditions)


def _format_bounds(bounds: Sequence[float], kind: str) -> list[str]:
    if kind == "date":
        return [f"{pd.Timestamp(bound, unit='D'):%Y-%m}" for bound in bounds]
    rounded = significant(bounds, 2, scale=bounds[1] - bounds[0] or None)
    if bounds[0] == bounds[1]:  # all of these patients share the value
        rounded = significant(bounds, 4)
    return [f"{bound:.10g}" for bound in rounded]


def _encode_column(values: pd.Series) -> Iterator[FollowUpPredictor]:
    name = str(values.name)
    is_date = values.dtype.kind == "M"
    if is_date:
        values = (values.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    if is_date or (pd.api.types.is_numeric_dtype(values) and values.dtype.kind != "b"):
        numbers = values.to_numpy(float, na_value=np.nan)
        is_missing = ~np.isfinite(numbers)
        if is_missing.all():
            return
        if is_missing.any():
            numbers = np.where(is_missing, np.median(numbers[~is_missing]), numbers)
            yield FollowUpPredictor(f"{name} missing", is_missing[:, None], "indicator")
        yield FollowUpPredictor(name, numbers[:, None], "date" if is_date else "number")
        return
    groups = as_groups(values).cat
    codes = groups.codes.to_numpy()
    counts = np.bincount(codes, minlength=len(groups.categories))
    for code in np.argsort(-counts, kind="stable")[:MAX_LEVELS]:
        if counts[code] >= _MIN_ROWS_PER_LEVEL:
            title = group_name(name, groups.categories[code])
            yield FollowUpPredictor(title, (codes == code)[:, None], "indicator")
