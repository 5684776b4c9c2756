"""Fitted models of other libraries give the audit the same results as their own predictions."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, WeibullAFTFitter
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.meta import Stacking
from sksurv.metrics import as_concordance_index_ipcw_scorer
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

import equisurv as es

HORIZON = 8


def simulate_cohort(row_count=300):
    rng = np.random.default_rng(0)
    size = rng.normal(size=row_count)
    times = np.array(
        [
            rng.uniform(10, 40, row_count),
            2 + rng.exponential(30, row_count),
            2 + rng.exponential(10 / np.exp(size)),
        ]
    )
    cause = times.argmin(axis=0)
    return pd.DataFrame(
        {"tumour size": size, "time": times.min(axis=0), "cause": cause, "died": cause == 2}
    )


COHORT = simulate_cohort()
X = COHORT[["tumour size"]]
Y = Surv.from_arrays(COHORT["died"], COHORT["time"])


def run_audit(data=COHORT, **options):
    outcome = {} if "label" in options else {"time": "time", "event": "died", "horizons": HORIZON}
    return es.audit(data, draws=10, **outcome | options).estimates


def get_auc(estimates):
    return estimates.query("metric == 'auc'")["estimate"].item()


def make_search(estimator):
    return GridSearchCV(estimator, {}, cv=2)


def fit_lifelines(model, end=np.inf):
    training = X.assign(time=Y["time"].clip(max=end), died=Y["event"] & (Y["time"] <= end))
    with warnings.catch_warnings(action="ignore"):
        return model.fit(training, "time", "died")


@pytest.mark.parametrize(
    "model",
    [
        IPCRidge(),
        FastSurvivalSVM(rank_ratio=0, fit_intercept=True, random_state=0),
        FastSurvivalSVM(rank_ratio=1, random_state=0),
        GradientBoostingSurvivalAnalysis(loss="ipcwls", n_estimators=20, max_depth=1),
        make_pipeline(StandardScaler(), "passthrough", make_search(IPCRidge())),
        make_search(as_concordance_index_ipcw_scorer(IPCRidge(), tau=HORIZON)),
        Stacking(IPCRidge(), [("cox", CoxPHSurvivalAnalysis())], probabilities=False),
    ],
)
def test_a_score_follows_the_declared_direction(model):
    expected = get_auc(run_audit(score="tumour size"))
    assert expected > 0.7
    assert get_auc(run_audit(score=model.fit(X, Y))) == pytest.approx(expected, abs=0.03)


def test_a_feature_selector_is_unwrapped():
    data = COHORT.assign(noise=np.random.default_rng(1).normal(size=len(COHORT)))
    model = RFE(IPCRidge(), n_features_to_select=1).fit(data[["noise", "tumour size"]], Y)
    assert get_auc(run_audit(data, score=model)) == get_auc(run_audit(score="tumour size"))


def test_a_lifelines_aft_model_is_a_score_and_extrapolates_by_its_formula():
    model = fit_lifelines(WeibullAFTFitter(), end=6)
    assert get_auc(run_audit(score=model)) == pytest.approx(get_auc(run_audit(score="tumour size")))
    risk = 1 - model.predict_survival_function(X, times=[HORIZON]).to_numpy()[0]
    assert_frame_equal(run_audit(risk=model), run_audit(risk=risk))


def test_a_lifelines_cox_model_is_refused_past_its_last_time():
    model = fit_lifelines(CoxPHFitter(), end=6)
    assert get_auc(run_audit(risk=model, horizons=6)) > 0.7
    with pytest.raises(es.InputError, match="curves end at time 6, before the horizon 8"):
        run_audit(risk=model)


@pytest.mark.parametrize(
    "model",
    [
        make_search(CoxPHSurvivalAnalysis()),
        make_search(make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())),
        make_pipeline(StandardScaler(), make_search(CoxPHSurvivalAnalysis())),
    ],
)
def test_a_search_gives_the_risks_of_its_best_estimator(model):
    curves = CoxPHSurvivalAnalysis().fit(X, Y).predict_survival_function(X)
    expected = run_audit(risk=np.array([1 - curve(HORIZON) for curve in curves]))
    assert_frame_equal(run_audit(risk=model.fit(X, Y)), expected, atol=1e-5)


def test_a_search_without_refit_is_refused():
    model = GridSearchCV(CoxPHSurvivalAnalysis(), {}, cv=2, refit=False).fit(X, Y)
    with pytest.raises(es.InputError, match="refit=True"):
        run_audit(risk=model)


class FakeSurvivalBoost(BaseEstimator):
    """The interface of hazardous's SurvivalBoost, with constant hazards of exp(cause * x) / 30."""

    def fit(self, X, y):
        self.event_ids_ = np.unique(y["event"])
        self.weighted_targets_ = SimpleNamespace(y_train=y)
        return self

    def predict_cumulative_incidence(self, X, times):
        hazards = np.exp(np.asarray(X) * self.event_ids_[1:])[:, :, None] / 30
        total_hazard = hazards.sum(axis=1, keepdims=True)
        survival = np.exp(-total_hazard * np.asarray(times))
        return np.concatenate([survival, hazards / total_hazard * (1 - survival)], axis=1)


def fit_survival_boost(event_name):
    outcome = pd.DataFrame({"event": COHORT[event_name].astype(int), "duration": COHORT["time"]})
    return make_pipeline(StandardScaler(with_mean=False, with_std=False), FakeSurvivalBoost()).fit(
        X, outcome
    )


@pytest.mark.parametrize(
    ("causes", "options"),
    [
        ([1], {"event": "died"}),
        ([2], {"event": "cause", "event_values": 2, "competing_values": 1}),
        ([1], {"event": "cause", "event_values": 1, "competing_values": 2}),
        ([1, 2], {"event": "cause", "event_values": [1, 2]}),
    ],
)
def test_survival_boost_gives_the_incidence_of_the_named_causes(causes, options):
    model = fit_survival_boost(options["event"])
    risk = model[-1].predict_cumulative_incidence(X, [HORIZON])[:, causes].sum(axis=1)
    assert_frame_equal(run_audit(risk=model, **options), run_audit(risk=risk, **options))


def test_survival_boost_is_refused_for_another_outcome_or_a_late_horizon():
    with pytest.raises(es.InputError, match="causes 1, 2"):
        run_audit(risk=fit_survival_boost("cause"))
    with pytest.raises(es.InputError, match="fitted without competing events"):
        run_audit(
            risk=fit_survival_boost("died"), event="cause", event_values=2, competing_values=1
        )
    with pytest.raises(es.InputError, match="curves end at"):
        run_audit(risk=fit_survival_boost("died"), horizons=50)


def test_input_names_match_with_underscores_for_spaces_as_lightgbm_stores_them(tmp_path):
    renamed = X.rename(columns={"tumour size": "tumour_size"})
    model = LogisticRegression().fit(renamed, COHORT["died"])
    expected = run_audit(label="died", risk=model.predict_proba(renamed)[:, 1])
    COHORT.to_csv(tmp_path / "cohort.csv", index=False)
    for data in (COHORT, tmp_path / "cohort.csv"):
        assert_frame_equal(run_audit(data, label="died", risk=model), expected)
