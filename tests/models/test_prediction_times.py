"""A model is right at every time that it accepts, where some patients have early mortality."""

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT

import equisurv as es

ARMS = pd.DataFrame({"arm": ["surgery", "medical"]})


def compute_true_risk(times):
    """Surgery has a high hazard for 30 days and a low one afterwards. Shape (arms, times)."""
    times = np.asarray(times, dtype=float)
    surgery = 0.006 * np.minimum(times, 30) + 0.0002 * (times - 30).clip(min=0)
    return -np.expm1(-np.array([surgery, 0.0005 * times]))


def fit_estimator(estimator, row_count=3000):
    rng = np.random.default_rng(0)
    arm_indices = np.arange(row_count) % 2
    days = np.arange(4001)
    uniform = rng.random(row_count)
    times = np.choose(
        arm_indices, [np.interp(uniform, risk, days) for risk in compute_true_risk(days)]
    )
    censoring_times = rng.uniform(500, 3500, row_count)
    y = es.outcome(np.minimum(times, censoring_times), times <= censoring_times)
    return estimator.fit(ARMS.iloc[arm_indices].reset_index(drop=True), y)


@pytest.mark.parametrize("estimator_type", [es.PseudoNAM, es.DeepPseudo, es.DNNSurv])
def test_network_accepts_only_its_horizons(estimator_type, tmp_path):
    model = fit_estimator(estimator_type(horizons=[365, 1826], max_epochs=1), 400)
    model.save(tmp_path)
    for copy in (model, es.load_model(tmp_path)):
        (function, _) = copy.predict_survival_function(ARMS)
        for time in (30, 1000, 2500):
            with pytest.raises(es.InputError, match=f"time {time}\\. .*365, 1826\\. .*horizons="):
                copy.predict_risk(ARMS, [365, time])
            with pytest.raises(es.InputError, match="horizons="):
                function(time)
        np.testing.assert_array_equal(copy.unique_times_, [0, 365, 1826])
        expected = np.insert(copy.predict_survival(ARMS), 0, 1, axis=1)
        np.testing.assert_allclose(copy.predict_survival(ARMS, [1826, 365, 0]), expected[:, ::-1])
        np.testing.assert_allclose(function([0, 365, 1826]), expected[0])


def test_network_is_right_at_an_early_horizon():
    model = fit_estimator(es.PseudoNAM(horizons=[30, 1826], max_epochs=30))
    np.testing.assert_allclose(model.predict_risk(ARMS, [30]), compute_true_risk([30]), atol=0.025)


def test_super_learner_is_right_between_its_horizons(tmp_path):
    model = fit_estimator(es.SuperLearner(max_epochs=15))
    model.save(tmp_path)
    times = [5, 15, 30, 60, 200, 1000, 3000]
    for copy in (model, es.load_model(tmp_path)):
        np.testing.assert_allclose(
            copy.predict_risk(ARMS, times), compute_true_risk(times), atol=0.035
        )


def test_older_network_predicts_between_horizons_with_a_warning():
    model = es.load_model(CHECKOUT / "tests/fixtures/models_v2/PseudoNAM")
    rows = pd.read_csv(CHECKOUT / "tests/fixtures/models_v1/rows.csv")
    with pytest.warns(UserWarning, match="no evidence on the risk at time 24"):
        risks = model.predict_risk(rows, [12, 24, 36])
    assert (np.diff(risks) >= 0).all()
