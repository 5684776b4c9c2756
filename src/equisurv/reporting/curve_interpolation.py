"""Interpolation of published curves between their knots, for figures.

A group's curve may have few knots, also because another group is small. Between its knots it takes
the shape of the whole sample's curve. Only published values are used, so nothing more is disclosed.
"""

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.groups import ALL

_CURVE_KEYS = ["attribute", "group"]


def interpolate_follow_up(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of follow_up.csv with each group at all of the whole sample's times."""
    overall = curves[curves["attribute"] == ALL].set_index("time")
    if overall.empty:
        return curves
    frames = []
    for (attribute, group), rows in curves.groupby(_CURVE_KEYS, sort=False):
        times = overall.index.union(rows["time"].to_list())
        frame = rows.set_index("time").reindex(times[times <= rows["time"].max()])
        for columns, start in ((["risk", "lower", "upper"], 0), (["uncensored"], 1)):
            # A step at the origin is withheld if it is small. The curve then starts before it.
            reference = _resample(_fill_start(overall[columns[0]], start), frame.index)
            for column in frame[columns].dropna(axis=1, how="all"):
                values = _fill_start(frame[column], start)
                frame[column] = _interpolate_along(values, reference)
        frames.append(frame.assign(attribute=attribute, group=group).reset_index(names="time"))
    return pd.concat(frames, ignore_index=True)[curves.columns]


def interpolate_thresholds(rates: pd.DataFrame) -> pd.DataFrame:
    """Return one horizon's rows of thresholds.csv with each group at its model's thresholds."""
    by_model = (
        [rows for _, rows in rates.groupby("model", sort=False)] if "model" in rates else [rates]
    )
    frames = []
    for model_rates in by_model:
        overall = model_rates[model_rates["attribute"] == ALL].set_index("threshold")
        for _, rows in model_rates.groupby(_CURVE_KEYS, sort=False):
            frames.append(_interpolate_rates(rows.set_index("threshold"), overall).reset_index())
    return pd.concat(frames, ignore_index=True)[rates.columns] if frames else rates


def _interpolate_rates(knots: pd.DataFrame, overall: pd.DataFrame) -> pd.DataFrame:
    is_inside = (overall.index >= knots.index.min()) & (overall.index <= knots.index.max())
    frame = knots.reindex(knots.index.union(overall.index[is_inside]))
    if len(frame) == len(knots):
        return frame
    for column in ("predicted_prevalence", "tpr", "fpr"):
        reference = _resample(overall[column], frame.index)
        frame[column] = _interpolate_along(frame[column], reference)
    labels = frame.columns.intersection([*_CURVE_KEYS, "horizon", "model", "risk_is"])
    frame[labels] = frame[labels].ffill()
    frame["fnr"] = 1 - frame["tpr"]
    # At the threshold 0, net benefit is the observed risk. A score has no net benefit.
    prevalence = knots["net_benefit"].iloc[0]
    odds = frame.index / (1 - frame.index)
    net_benefit = prevalence * frame["tpr"] - (1 - prevalence) * frame["fpr"] * odds
    frame["net_benefit"] = frame["net_benefit"].fillna(net_benefit)
    for column in ("ppv", "npv"):
        frame[column] = frame[column].interpolate("index", limit_area="inside")
    return frame


def _fill_start(values: pd.Series, start: float) -> pd.Series:
    return values.fillna({values.index[0]: start})


def _resample(curve: pd.Series, index: pd.Index) -> Floats:
    """Return the curve at `index`: linear between its knots, and at its mean slope past them."""
    knots = curve.dropna()
    span = knots.index[-1] - knots.index[0]
    slope = (knots.iloc[-1] - knots.iloc[0]) / span if span else 0.0
    excess = np.maximum(index.to_numpy() - knots.index[-1], 0)
    return np.interp(index, knots.index, knots) + slope * excess


def _interpolate_along(values: pd.Series, reference: Floats) -> Floats:
    """Fill the gaps between the knots of `values` in proportion to the monotone `reference`."""
    progress = np.abs(reference - reference[0])
    # Where the reference is flat, the row number keeps the positions increasing.
    positions = pd.Index(progress + 1e-12 * np.arange(len(progress)))
    return values.set_axis(positions).interpolate("values", limit_area="inside").to_numpy()
