"""The Cox models, as scikit-learn estimators."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.notes import warn
from equisurv.models import cox_table
from equisurv.models.estimator_base import SurvivalEstimator, Trained
from equisurv.models.estimators import Layers
from equisurv.models.explaining import WithShapeFunctions
from equisurv.models.presets import COX, DEEP, SPLINE
from equisurv.models.spec import ModelSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # quoted below, so that `inspect.signature` works


class _WithIntervals(SurvivalEstimator):
    def predict_risk_interval(self, X: Any) -> tuple[Floats, Floats]:
        """The lower and upper 95% bounds of `predict_risk`, each with shape (rows, horizons).

        They show how much the risk rests on chance in the training rows, if the model's form is
        right. They say nothing of another population, and are NaN in a row with an imputed value.
        """
        lower, upper = self._model.risk_intervals(self._read(X))
        return lower, upper


@dataclass(kw_only=True, eq=False, repr=False)
class _Cox(Trained, SurvivalEstimator):
    ties: str = "efron"

    def _spec(self, **changes: Any) -> ModelSpec:
        if self.penalty in ("individual", "group"):
            changes["penalty"] = f"hazard_{self.penalty}"
        return super()._spec(**changes, **({"solver": "adam"} if self.penalty else {}))


@dataclass(kw_only=True, eq=False, repr=False)
class DeepCox(Layers, _Cox):
    """DeepSurv: a Cox model with a network for its score. With a penalty, the paper's FDCPH.

    It assumes proportional hazards, and censoring that is independent given the covariates.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        hidden, activation, dropout: The layers' sizes; "relu" or "selu"; the share dropped.
        ties: "efron" or "breslow".
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.DeepCox(max_epochs=2).fit(X, cohort.y).predict(X).shape
        (600,)
    """

    _preset: ClassVar = replace(DEEP, loss="cox")


@dataclass(kw_only=True, eq=False, repr=False)
class CoxPH(_Cox, _WithIntervals):
    """Cox regression. With a penalty it is the paper's FCPH, and is trained like a network.

    It assumes proportional, log-linear hazards, and censoring that is independent given the
    covariates. Without a penalty it is solved exactly, and needs no torch. With competing events
    it fits each cause's hazard, and combines them.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        ridge: An L2 penalty on standardised coefficients. By default there is none, except 0.1 on
            a coefficient that has no finite estimate.
        ties: "efron" or "breslow".
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> bool(es.CoxPH().fit(X, cohort.y).coef_["age"] > 0)
        True
    """

    ridge: float | None = None
    learning_rate: float = COX.learning_rate

    _preset: ClassVar = COX

    @property
    def coef_(self) -> pd.Series:
        """Log hazard ratios: for one unit of a number, or for a level against the first.

        One that the data cannot determine is NaN.
        """
        return cox_table.log_hazard_ratios(self._model, self._cause("event"))

    @property
    def competing_coef_(self) -> pd.Series:
        """Like `coef_`, for the hazard of the competing event."""
        if self._model.predictor.causes == 1:
            raise AttributeError("This model was fitted without competing events.")
        return cox_table.log_hazard_ratios(self._model, self._cause("competing"))

    def summary(self, cause: str = "event") -> pd.DataFrame:
        """A row for each term of `coef_`, for the hazard of the "event" or the "competing" one.

        The columns are `hazard_ratio` with its 95% bounds `lower` and `upper`, `p_value`,
        `log_hazard_ratio`, `standard_error`, `proportional_hazards_p` of the term's covariate, and
        its value in the `reference` patient. With weights or `patients`, variances are robust.
        """
        return cox_table.hazard_ratios(self._model, self._cause(cause))

    def proportional_hazards(self, cause: str = "event") -> pd.DataFrame:
        """Grambsch and Therneau's test for each covariate and for all, as R's `cox.zph` gives it.

        A small `p_value` means that the hazard ratio changes with time.
        """
        return cox_table.proportional_hazards(self._model, self._cause(cause))

    def baseline_risk(self) -> pd.DataFrame:
        """The `risk` of `summary`'s reference patient by each horizon, with `lower` and `upper`.

        With one cause, a patient's risk is 1 - (1 - risk) ** r, where r is the product of the
        hazard ratios, each to the power of the patient's distance from the reference.
        """
        return cox_table.baseline_risk(self._model)

    def plot_hazard_ratios(self, cause: str = "event") -> "Figure":  # noqa: UP037
        """`summary` as a forest plot, with each number's ratio for a round step of its own size."""
        from equisurv.reporting.cox_report import plot_hazard_ratios

        return plot_hazard_ratios(self._model, [self._cause(cause)])

    def _cause(self, cause: str) -> int:
        place = cox_table.find_cause(self._model, cause)
        warn(cox_table.table_cautions(self._model, place))
        return place


@dataclass(kw_only=True, eq=False, repr=False)
class SplineCox(_WithIntervals, WithShapeFunctions):
    """A Cox model with a smooth term for each number. Its penalties are chosen from the data.

    It assumes proportional hazards and no interactions, and copes with extreme values, many levels
    and more covariates than rows. Its terms are log hazard ratios against the average patient, with
    95% bands. With competing events it fits each cause's hazard, and the terms are the event's.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        ties: "efron" or "breslow".
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.SplineCox(horizons=[60]).fit(X, cohort.y).importances().index[0]
        'stage'
    """

    ties: str = "efron"

    _preset: ClassVar = SPLINE
