"""One interface to fitted models of scikit-learn, scikit-survival, lifelines and hazardous."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError

_MAX_CURVE_CELLS = 20_000_000


@dataclass(frozen=True)
class UnwrappedModel:
    """A fitted `estimator`, and the `transformers` that its inputs pass through first."""

    estimator: Any
    transformers: Sequence[Any] = ()

    @classmethod
    def from_model(cls, model: Any) -> Self:
        """Unwrap pipelines, hyperparameter searches and feature selectors, however nested."""
        transformers = []
        if hasattr(model, "best_estimator_"):
            inner_model = model.best_estimator_
        elif hasattr(model, "steps"):
            *steps, inner_model = (step for _, step in model.steps)
            # 'passthrough' and resamplers have no transform.
            transformers = [step for step in steps if hasattr(step, "transform")]
        elif hasattr(model, "estimator_") and hasattr(model, "get_support"):
            inner_model = model.estimator_
            transformers = [model]
        elif hasattr(model, "estimator_") and _is_from_package(model, "sksurv.metrics"):
            inner_model = model.estimator_
        else:
            return cls(model)
        unwrapped = cls.from_model(inner_model)
        return replace(unwrapped, transformers=[*transformers, *unwrapped.transformers])

    @property
    def input_names(self) -> list[str]:
        """The columns that it was fitted to; empty if it does not record them."""
        return [str(name) for name in getattr(self._first_step, "feature_names_in_", ())]

    @property
    def takes_whole_table(self) -> bool:
        """Whether it selects its own columns, as a formula of lifelines does."""
        return _is_from_package(self._first_step, "lifelines")

    @property
    def is_classifier(self) -> bool:
        """scikit-survival's NaiveSurvivalSVM has classes too, but they belong to pairs of rows."""
        is_survival_model = _is_from_package(self.estimator, "sksurv")
        return hasattr(self.estimator, "classes_") and not is_survival_model

    @property
    def predicts_time(self) -> bool:
        """Whether the estimator declares that higher values of `predict` mean later events."""
        estimator = self.estimator
        if hasattr(estimator, "final_estimator_"):
            return self.from_model(estimator.final_estimator_).predicts_time
        is_xgboost_aft = getattr(estimator, "objective", None) == "survival:aft"
        return is_xgboost_aft or not getattr(estimator, "_predict_risk_score", True)

    @property
    def has_lifelines_curves(self) -> bool:
        has_curves = hasattr(self.estimator, "predict_survival_function")
        return has_curves and _is_from_package(self.estimator, "lifelines")

    @property
    def _first_step(self) -> Any:
        return self.transformers[0] if self.transformers else self.estimator

    def transform(self, frame: pd.DataFrame) -> Any:
        """Return the estimator's input for `frame`, whose columns are the model's."""
        inputs = frame if self.input_names or self.takes_whole_table else frame.to_numpy()
        for transformer in self.transformers:
            inputs = transformer.transform(inputs)
        return inputs

    def predict_survival(self, inputs: Any, horizons: Floats) -> Floats:
        """Evaluate the estimator's survival curves.

        Args:
            inputs: The result of `transform`.
            horizons: Times in any order. A nonparametric curve must reach the last of them.

        Returns:
            The survival probabilities, with shape (rows, horizons).
        """
        estimator = self.estimator
        if self.has_lifelines_curves:
            _check_curve_end(_get_lifelines_curve_end(estimator), horizons)
            curves = estimator.predict_survival_function(inputs, times=np.unique(horizons))
            # A stratified model reorders the rows, and AalenAdditiveFitter ignores `times`.
            return _evaluate_steps(curves.index, curves[inputs.index].to_numpy().T, horizons)
        times = estimator.unique_times_
        _check_curve_end(times[-1], horizons)
        batch_size = max(_MAX_CURVE_CELLS // len(times), 1)
        batches = []
        for start in range(0, inputs.shape[0], batch_size):
            batch = inputs[start : start + batch_size]
            curves = estimator.predict_survival_function(batch, return_array=True)
            batches.append(_evaluate_steps(times, curves, horizons))
        return np.concatenate(batches)

    def predict_incidence(self, inputs: Any, horizons: Floats, causes: Sequence[int]) -> Floats:
        """Evaluate the cumulative incidence of hazardous's SurvivalBoost.

        Args:
            inputs: The result of `transform`.
            horizons: Times in any order, within the training follow-up.
            causes: Positions in the estimator's `event_ids_`, whose incidences are added.

        Returns:
            The risks, with shape (rows, horizons).
        """
        estimator = self.estimator
        _check_curve_end(np.max(estimator.weighted_targets_.y_train["duration"]), horizons)
        incidences = estimator.predict_cumulative_incidence(inputs, times=horizons)
        return incidences[:, list(causes)].sum(axis=1)


def _is_from_package(model: Any, package: str) -> bool:
    return any(base.__module__.startswith(package) for base in type(model).__mro__)


def _get_lifelines_curve_end(estimator: Any) -> float:
    """Return the last training time of a nonparametric baseline. A parametric one has no end."""
    is_cox = getattr(estimator, "baseline_estimation_method", None) == "breslow"
    is_aalen = hasattr(estimator, "cumulative_hazards_")
    return float(np.max(estimator.durations)) if is_cox or is_aalen else np.inf


def _check_curve_end(end: float, horizons: Floats) -> None:
    if horizons.max() > end:
        raise InputError(
            f"Its curves end at time {end:g}, before the horizon {horizons.max():g}. Give an "
            "earlier horizon, in the unit of its training times."
        )


def _evaluate_steps(times: Any, curves: Floats, horizons: Floats) -> Floats:
    positions = np.searchsorted(times, horizons, "right") - 1
    return np.where(positions < 0, 1, curves[:, positions])
