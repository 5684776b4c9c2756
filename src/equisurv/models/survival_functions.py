"""Subclasses of scikit-survival's `StepFunction` for curves that are not step functions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sksurv.functions import StepFunction

from equisurv.models.horizon_times import check_horizon_times, find_nearest_times
from equisurv.models.predictor import Predictor


class InterpolatedSurvivalFunction(StepFunction):
    """A survival curve with a constant hazard between successive times of `x`."""

    def __call__(self, x: ArrayLike) -> Any:
        super().__call__(x)  # validates the domain
        log_survival = np.log(self.y.clip(min=np.finfo(float).tiny))
        values = np.exp(np.interp(np.atleast_1d(np.asarray(x, float)), self.x, log_survival))
        return values[0] if len(values) == 1 else values


class HorizonSurvivalFunction(StepFunction):
    """A survival curve that is defined only at the times `x`. Other times raise InputError."""

    def __call__(self, x: ArrayLike) -> Any:
        times = np.atleast_1d(np.asarray(x, float))
        check_horizon_times(times, self.x)
        return super().__call__(find_nearest_times(times, self.x))


def select_function_type(predictor: Predictor) -> type[StepFunction]:
    """Return the class that evaluates a curve between its knots as `predictor` does."""
    if predictor.is_horizon_only:
        return HorizonSurvivalFunction
    return InterpolatedSurvivalFunction if predictor.has_interpolated_baseline else StepFunction
