"""scikit-learn's own checks. Each one that an estimator does not pass is listed with its reason."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator
from sksurv.util import Surv

import equisurv as es

OWN_WORDS = "It is refused with a ValueError, but not in the words that the check looks for."
EXCEPTIONS = dict.fromkeys(
    [
        "check_estimators_empty_data_messages",
        "check_fit2d_1sample",
        "check_fit2d_predict1d",
        "check_n_features_in_after_fitting",
    ],
    OWN_WORDS,
)
OF_SURVIVAL_MODELS = {"check_complex_data": OWN_WORDS, "check_requires_y_none": OWN_WORDS}
BY_CHANCE = "A network draws rows by their weights, which equals repeating them only on average."
OF_THE_CLASSIFIER = {
    "check_classifiers_regression_target": OWN_WORDS,
    "check_classifiers_one_label_sample_weights": OWN_WORDS,
    "check_sample_weight_equivalence_on_dense_data": BY_CHANCE,
    "check_sample_weight_equivalence_on_sparse_data": BY_CHANCE,
}
# The checks' tables are tiny, and their columns often give the outcome away on purpose.
SETTINGS = {"min_group": 1, "keep": "*", "verbose": False}


def as_times(y):
    """The checks pass numbers. Any increasing function of them will do as times to an event."""
    if y is None:
        return y
    times = np.abs(np.asarray(y, dtype=float).ravel()) + 1
    return Surv.from_arrays(np.ones(len(times), dtype=bool), times)


class TakesNumbers:
    def fit(self, X, y):
        return super().fit(X, as_times(y))

    def score(self, X, y):
        return super().score(X, as_times(y))


class CoxPH(TakesNumbers, es.CoxPH): ...


class SplineCox(TakesNumbers, es.SplineCox): ...


class SuperLearner(TakesNumbers, es.SuperLearner): ...


class DeepCox(TakesNumbers, es.DeepCox): ...


class DeepPseudo(TakesNumbers, es.DeepPseudo): ...


class DNNSurv(TakesNumbers, es.DNNSurv): ...


class PseudoNAM(TakesNumbers, es.PseudoNAM): ...


@pytest.mark.filterwarnings("ignore")  # the checks judge warnings themselves
@pytest.mark.parametrize(
    "kind",
    [CoxPH, SplineCox, SuperLearner, DeepCox, DeepPseudo, DNNSurv, PseudoNAM, es.FairClassifier],
)
def test_the_checks_pass_but_for_those_listed(kind):
    is_classifier = kind is es.FairClassifier
    training = {"max_epochs": 25, "learning_rate": 0.03} if is_classifier else {"max_epochs": 1}
    settings = {
        key: value for key, value in (SETTINGS | training).items() if key in kind().get_params()
    }
    results = check_estimator(kind(**settings), on_fail=None, on_skip=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    assert len(results) > 40
    assert failed == set(EXCEPTIONS | (OF_THE_CLASSIFIER if is_classifier else OF_SURVIVAL_MODELS))
