"""Opening any kind of packed model."""

from dataclasses import replace
from typing import Any

import numpy as np

from equisurv.models.forest import ForestPredictor
from equisurv.models.predictor import Predictor
from equisurv.models.spline_regression import SplinePredictor
from equisurv.models.super_learner import StackedPredictor


def unpack_predictor(
    arrays: dict[str, np.ndarray], about: dict[str, Any], prefix: str = ""
) -> Predictor:
    if about["spec"]["network"] == "stacked":
        members = {
            each["name"]: unpack_predictor(arrays, each, f"{prefix}{each['name']}/")
            for each in about["members"]
        }
        return replace(StackedPredictor.unpack(arrays, about, prefix), members=members)
    if about.get("name") == "forest":
        return ForestPredictor.unpack(arrays, about, prefix)
    kind = SplinePredictor if about["spec"]["network"] == "spline" else Predictor
    return kind.unpack(arrays, about, prefix)
