"""The networks and the SuperLearner, as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from equisurv.core.arrays import Floats, check_same_rows, check_weights
from equisurv.core.errors import InputError, listing
from equisurv.core.outcome import LABEL_HORIZON, Outcome
from equisurv.models.estimator_base import Estimator, SurvivalEstimator, Trained
from equisurv.models.explaining import WithImportances, WithShapeFunctions
from equisurv.models.presets import ADDITIVE, DEEP, STACKED
from equisurv.models.super_learner import member_shares


@dataclass(kw_only=True, eq=False, repr=False)
class Layers:
    hidden: Sequence[int] = DEEP.hidden
    activation: str = DEEP.activation
    dropout: float = DEEP.dropout


@dataclass(kw_only=True, eq=False, repr=False)
class _PseudoValues(Trained, SurvivalEstimator):
    targets: str = "doubly_robust"
    weighting: str | None = None
    ranking: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class DeepPseudo(Layers, _PseudoValues):
    """A dense network that predicts survival at each horizon.

    Its default targets stay right when censoring depends on the covariates or the group.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        hidden, activation, dropout: The layers' sizes; "relu" or "selu"; the share dropped.
        targets: "doubly_robust", or the paper's "jackknife", which assumes independent censoring.
        weighting: "censoring", "balanced", "group_dro" or "chi_square".
        ranking: The weight of a Cox partial likelihood that is added to the loss.
        network: "mlp", or "combined", which adds an additive network to it.
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.DeepPseudo(horizons=[12, 60], max_epochs=2).fit(X, cohort.y).predict_risk(X).shape
        (600, 2)
    """

    network: str = "mlp"

    _preset: ClassVar = DEEP


@dataclass(kw_only=True, eq=False, repr=False)
class PseudoNAM(_PseudoValues, WithShapeFunctions):
    """Like `DeepPseudo`, but the logit of survival is a sum with one term for each covariate.

    So it assumes that covariates do not interact, and each one's effect can be drawn. With
    competing events, the terms are those of one minus the cumulative incidence. With `intercept_`
    they add up to the logit, except where that would make survival rise with time.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        hidden: The layers' sizes in each covariate's network.
        targets: "doubly_robust", or the paper's "jackknife", which assumes independent censoring.
        weighting: "censoring", "balanced", "group_dro" or "chi_square".
        ranking: The weight of a Cox partial likelihood that is added to the loss.
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.PseudoNAM(horizons=[60], max_epochs=2).fit(X, cohort.y).importances().shape
        (3, 1)
    """

    hidden: Sequence[int] = ADDITIVE.hidden
    learning_rate: float = ADDITIVE.learning_rate

    _preset: ClassVar = ADDITIVE

    @property
    def intercept_(self) -> Floats:
        """The average patient's logit of survival at each horizon."""
        return self._model.predictor.intercept


@dataclass(kw_only=True, eq=False, repr=False)
class DNNSurv(Layers, Trained, SurvivalEstimator):
    """Zhao and Feng (2020): survival as a product over intervals. Assumes independent censoring.

    It refuses delayed entry.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        hidden, activation, dropout: The layers' sizes; "relu" or "selu"; the share dropped.
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.DNNSurv(max_epochs=2).fit(X, cohort.y).predict_survival(X).shape
        (600, 3)
    """

    hidden: Sequence[int] = (8,)
    dropout: float = 0.0
    learning_rate: float = 0.01

    _preset: ClassVar = replace(DEEP, loss="interval")


@dataclass(kw_only=True, eq=False, repr=False)
class SuperLearner(WithImportances):
    """A weighted mean of `SplineCox`, networks and a random forest: the most accurate model here.

    The weights minimise the cross-validated Brier score, and lean on `SplineCox` where events are
    few. It learns whole curves, which may cross. A covariate's importance is the mean absolute
    change in risk when a patient takes another's value of it.

    Args:
        horizons: The times at which it predicts; by default, the quartiles of the observed times.
        origin: Under delayed entry, the time that risks count from; by default, where entry starts.
        max_epochs: The most that the networks train for.
        random_state, device, verbose: The seed; "auto", "cpu" or "cuda"; progress in long fits.
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> list(es.SuperLearner(horizons=[60], max_epochs=2).fit(X, cohort.y).weights_.index)
        ['SplineCox', 'networks', 'forest']
    """

    max_epochs: int = STACKED.max_epochs
    random_state: Any = 0
    device: str = "auto"
    verbose: bool = True

    _preset: ClassVar = STACKED

    @property
    def weights_(self) -> pd.Series:
        """Each member's share in a prediction."""
        return pd.Series(member_shares(self._model.predictor))


@dataclass(kw_only=True, eq=False, repr=False)
class FairClassifier(ClassifierMixin, Layers, Trained, Estimator):
    """A binary classifier for tables or embeddings: one horizon, and no censoring.

    Args:
        hidden, activation, dropout: The layers' sizes; "relu" or "selu"; the share dropped.
        weighting: "balanced", "group_dro" or "chi_square".
        <common parameters>

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> X = cohort.covariates[["age", "stage", "race"]]
        >>> es.FairClassifier(max_epochs=2).fit(X, cohort.event).predict_proba(X).shape
        (600, 2)
    """

    weighting: str | None = None

    _preset: ClassVar = DEEP

    def fit(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        patients: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to a table and two classes. The other arguments are as for the survival models."""
        check_same_rows(
            X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight
        )
        codes, classes = pd.factorize(column_or_1d(y, warn=True), sort=True)
        if len(classes) != 2 or codes.min() < 0:
            raise InputError(
                "Only binary classification is supported. y must hold two classes and no missing "
                f"value; it holds {listing(classes)}."
            )
        outcome = Outcome.of_label(codes == 1, check_weights(sample_weight, len(codes)))
        about = {"classes": classes.tolist()}
        return self._fit(X, outcome, sensitive_features, patients, [LABEL_HORIZON], **about)

    @property
    def classes_(self) -> np.ndarray:
        """The two classes, in order."""
        return np.array(self._model.about["classes"])

    def predict_risk(self, X: Any, times: None = None) -> Floats:
        """The chance of the second class, with shape (rows, 1)."""
        return 1 - self._model.curves(self._read(X)).without_event

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each class, with shape (rows, 2)."""
        negative = self._model.curves(self._read(X)).without_event
        return np.hstack([negative, 1 - negative])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        chances = self.predict_proba(X)
        if np.isnan(chances).any():
            raise InputError("Some rows get no prediction, as the warning says. Use predict_proba.")
        return self.classes_[chances.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
