"""What all of equisurv's scikit-learn estimators share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from textwrap import indent
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from equisurv.core.arrays import Floats, check_same_rows
from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_GROUP
from equisurv.core.notes import warn
from equisurv.core.outcome import Outcome
from equisurv.io.frames import covariate_sheet
from equisurv.io.loading import declare
from equisurv.io.new_rows import NewRows
from equisurv.io.read_options import ReadOptions
from equisurv.metrics.concordance import c_index
from equisurv.models.fit_arguments import as_cohort
from equisurv.models.fitted_model import FittedModel
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import DEEP
from equisurv.models.progress import EpochProgress
from equisurv.models.saving import save_model
from equisurv.models.separation import list_separation_warnings
from equisurv.models.spec import ModelSpec

SPEC_FIELDS = {field.name for field in fields(ModelSpec)}
# These are None unless given, so that one which is given in vain can be refused.
OPTIONAL_SETTINGS = ("fairness_weight", "alpha", "ridge")

# Those that an estimator does not have as parameters.
_FIT_SETTINGS = {"validation_fraction": 0.2, "random_state": 0, "device": "cpu", "verbose": False}

TRAINING_PARAMETERS = """\
penalty: A fairness penalty such as "individual" or "group"; see docs/mitigation.md.
fairness_weight, alpha: The penalty's weight (0.1), and its scale of distances (0.01).
n_members: How many networks are trained and averaged.
learning_rate, weight_decay, batch_size: Adam's settings.
averaging: The decay of a running average of the weights, which is what is kept.
max_epochs, patience, rows_per_epoch: When training stops, and how long an epoch is.
validation_fraction: The share of patients held back to choose the best epoch.
random_state, device, verbose: The seed; "auto", "cpu" or "cuda"; progress in long fits.
"""
READING_PARAMETERS = """\
missing_values: Codes that mean a missing value, such as {"age": 999}.
keep: Columns to use even if they look like identifiers, free text or leaks.
min_group: The fewest patients that a level, or anything that is saved, may rest on."""


@dataclass(kw_only=True, eq=False, repr=False)
class Trained:
    """The parameters of an estimator that is, or can be, trained by gradient steps."""

    penalty: str | None = None
    fairness_weight: float | None = None
    alpha: float | None = None
    n_members: int = 1
    learning_rate: float = DEEP.learning_rate
    weight_decay: float = 0.0
    averaging: float = DEEP.averaging
    batch_size: int = 128
    max_epochs: int = 100
    patience: int | None = 10
    rows_per_epoch: int | None = None
    validation_fraction: float = 0.2
    random_state: Any = 0
    device: str = "auto"
    verbose: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    """What the estimators share. Their shared parameters complete each one's docstring."""

    missing_values: Mapping[str, Any] | None = None
    keep: Sequence[str] = ()
    min_group: int = MIN_GROUP

    _preset: ClassVar[ModelSpec]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if found := re.search(r"( *)<common parameters>", cls.__doc__ or ""):
            training = TRAINING_PARAMETERS if issubclass(cls, Trained) else ""
            text = indent(training + READING_PARAMETERS, found[1])
            cls.__doc__ = str(cls.__doc__).replace(found[0], text)

    def save(self, folder: Path | str) -> None:
        """Write a folder that `equisurv.load_model` and `equisurv predict` open.

        Its curves have `min_group` patients' events between knots, and interpolate between them.
        Risks at the horizons are unchanged.
        """
        if not self._model.about.get("has_min_group_events", True):
            raise InputError(
                f"Fewer than min_group={self.min_group} patients had the event, so a saved model "
                "would reveal their covariates. To save it for your own use, fit with min_group=1."
            )
        save_model(self._model, Path(folder))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        inputs = tags.input_tags
        inputs.allow_nan = inputs.categorical = inputs.string = inputs.sparse = True
        return tags

    @property
    def _model(self) -> FittedModel:
        check_is_fitted(self)
        return self.model_

    def _spec(self, **changes: Any) -> ModelSpec:
        """A setting that is None takes the preset's value, unless None has a meaning for it."""
        own = {
            name: _plain(value)
            for name, value in self.get_params().items()
            if name in SPEC_FIELDS and not (value is None and name in OPTIONAL_SETTINGS)
        }
        spec = ModelSpec.checked(**asdict(self._preset) | own | changes)
        spec.refuse_idle(name for name in (*OPTIONAL_SETTINGS, "weight_decay") if own.get(name))
        return spec

    def _fit(
        self, X: Any, outcome: Outcome, groups: Any, patients: Any, horizons: Any, **about: Any
    ) -> Self:
        settings: dict[str, Any] = _FIT_SETTINGS | self.get_params()
        spec, name, share = self._spec(), type(self).__name__, settings["validation_fraction"]
        check_same_rows(X=X, sensitive_features=groups, patients=patients)
        if spec.needs_groups and groups is None:
            method = spec.penalty or spec.weighting
            raise InputError(f"'{method}' compares groups. Pass sensitive_features.")
        if not (isinstance(share, float | np.floating) and 0 < share < 1):
            raise InputError(f"validation_fraction must lie between 0 and 1; got {share!r}.")
        sheet = covariate_sheet(X)
        declare(sheet, ReadOptions.of(missing_values=self.missing_values))
        origin, is_label = getattr(self, "origin", None), "classes" in about
        cohort = as_cohort(
            sheet, outcome, groups, patients, self.keep, self.min_group, origin, is_label
        )
        spec.refuse_design(cohort.outcome, name)
        warn(cohort.about.notes)
        seed = settings["random_state"]
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        with EpochProgress(name, spec.max_epochs, settings["verbose"]) as progress:
            model = fit_model(
                spec,
                cohort,
                horizons=horizons,
                validation=float(share),
                seed=seed,
                device=settings["device"],
                on_epoch=progress,
            )
        warn(list_separation_warnings(model.about.get("separated", []), spec))
        parameters = {key: _plain(value) for key, value in self.get_params().items()}
        about |= {"estimator": name, "parameters": parameters | {"random_state": seed}}
        about["inputs"] = sheet.names
        return self._adopt(replace(model, about=model.about | about))

    def _adopt(self, model: FittedModel) -> Self:
        self.model_, self.horizons_ = model, model.predictor.horizons
        self.feature_names_in_ = np.array(model.about.get("inputs", model.encoder.names), object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def _read(self, X: Any) -> NewRows:
        model = self._model
        sheet = covariate_sheet(X, list(self.feature_names_in_))
        declare(sheet, ReadOptions())
        rows = model.read(sheet)
        net_risk = model.schema.risk_notes if model.schema.censor_other_causes else []
        warn([*rows.cautions, *net_risk, *model.cautions])
        return rows


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalEstimator(Estimator):
    """A `RiskModel` for censored times, with any competing events and late entries."""

    horizons: Sequence[float] | None = None
    origin: float | None = None

    def fit(
        self,
        X: Any,
        y: np.ndarray,
        sensitive_features: Any = None,
        patients: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to a raw DataFrame or an array, and a `y` from `outcome` or from scikit-survival.

        Several columns of `sensitive_features` are crossed. Rows with the same value of `patients`
        stay on one side when validation rows are held back. `sample_weight` says how many of the
        population each row stands for.
        """
        check_same_rows(X=X, sample_weight=sample_weight)
        outcome = Outcome.from_y(y, sample_weight)
        return self._fit(X, outcome, sensitive_features, patients, self.horizons)

    def predict_risk(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """The chance of the event by each of `horizons_`, or of `times`; shape (rows, times).

        With competing events it is the cumulative incidence. A row that is far outside the
        training rows gets NaN, with a warning. `DeepPseudo`, `PseudoNAM` and `DNNSurv` are fitted
        only at their horizons, and raise InputError for other `times`.
        """
        return 1 - self._model.curves(self._read(X), times).without_event

    def predict_survival(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """The chance of no event of any cause. With one cause, it is one minus `predict_risk`."""
        return self._model.curves(self._read(X), times).event_free

    @property
    def origin_(self) -> float:
        """The time that risks count from."""
        return self._model.schema.origin

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A scikit-survival `StepFunction` for each row, or its values at `unique_times_`.

        Each function accepts the same times as `predict_survival`.
        """
        from equisurv.models.survival_functions import select_function_type

        times = self.unique_times_
        curves = self.predict_survival(X, times)
        if return_array:
            return curves
        function_type = select_function_type(self._model.predictor)
        return np.array([function_type(times, curve) for curve in curves])

    def predict(self, X: Any) -> Floats:
        """A risk score, higher for sooner events: the log relative hazard of a Cox model of one
        cause, and otherwise the mean risk over the horizons.
        """
        return self._model.scores(self._read(X))

    def score(self, X: Any, y: np.ndarray, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's C of `predict` against the outcomes `y`, with pairs weighted by their rows.

        Rows that get no prediction do not count.
        """
        check_same_rows(X=X, sample_weight=sample_weight)
        outcome, scores = Outcome.from_y(y, sample_weight), self.predict(X)
        if len(scores) != len(outcome):
            raise InputError(f"X has {len(scores):,} rows, and y has {len(outcome):,}.")
        rows = ~np.isnan(scores) & outcome.is_ever_at_risk
        return float(c_index(outcome.take(rows), -scores[rows, None], np.zeros(1), "harrell"))

    @property
    def unique_times_(self) -> Floats:
        """The knots of a predicted curve; for a model fitted only at its horizons, those."""
        predictor = self._model.predictor
        if predictor.is_horizon_only:
            return predictor.get_usable_times(self.origin_)
        return np.union1d([self.origin_], predictor.baseline.times)


def _plain(value: Any) -> Any:
    """A parameter as JSON holds it. Searches pass NumPy's numbers."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    is_sequence = isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index)
    return np.asarray(value).tolist() if is_sequence or isinstance(value, np.generic) else value
