"""The estimators under competing risks, delayed entry and sampling weights."""

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT
from design_cohorts import simulate, true_risk
from sklearn.model_selection import cross_val_score

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.studies.applying import predict_file
from equisurv.studies.resolving import read_config, resolve

DATA, INPUTS = simulate("all", 0, 2500), ["x", "group"]
Y = es.outcome(DATA["time"], DATA["status"] == 1, DATA["status"] == 2, DATA["entry"])
POPULATION = pd.DataFrame({"x": np.linspace(-1.5, 1.5, 50), "group": "b"})
NETWORK = {"horizons": [2, 5], "max_epochs": 12, "batch_size": 256}
MODELS = [
    es.CoxPH(horizons=[2, 5]),
    es.CoxPH(penalty="individual", fairness_weight=0.001, **NETWORK),
    es.SplineCox(horizons=[2, 5]),
    es.SuperLearner(horizons=[2, 5], max_epochs=6),
    es.DeepCox(**NETWORK),
    es.DeepPseudo(learning_rate=0.01, **NETWORK),
    es.DeepPseudo(network="combined", ranking=0.1, **NETWORK),
    es.PseudoNAM(penalty="censoring_individual", fairness_weight=0.01, **NETWORK),
]
STORED = CHECKOUT / "tests/fixtures/designs_v2"


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_model_finds_the_true_risks_and_keeps_them_when_saved(model, tmp_path):
    model.fit(DATA[INPUTS], Y, sample_weight=DATA["sampling_weight"])
    risk, survival = model.predict_risk(POPULATION), model.predict_survival(POPULATION)
    x = POPULATION["x"].to_numpy()
    assert np.abs(risk[:, 1] - true_risk(x, "all")).mean() < 0.035
    event_free = np.exp(-5 * (0.1 * np.exp(0.8 * x) + 0.06 * np.exp(0.4 * x)))
    assert np.abs(survival[:, 1] - event_free).mean() < 0.045

    is_horizon_only = isinstance(model, es.DeepPseudo | es.PseudoNAM)
    times = np.array([0, 2, 5]) if is_horizon_only else np.linspace(0, 8, 17)
    curves = model.predict_risk(POPULATION, times), model.predict_survival(POPULATION, times)
    assert (np.diff(curves[0]) >= -1e-12).all()
    assert (sum(curves) <= 1 + 1e-12).all()
    np.testing.assert_allclose(curves[0][:, np.isin(times, [2, 5])], risk, atol=1e-9)

    model.save(tmp_path / "model")
    POPULATION.to_csv(tmp_path / "new.csv", index=False)
    _, notes = predict_file(tmp_path / "model", tmp_path / "new.csv", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv").drop(columns="status")
    assert list(found) == ["survival_2", "survival_5", "risk_2", "risk_5"]
    np.testing.assert_allclose(found, np.hstack([survival, risk]), atol=1e-5)
    assert "cumulative incidence" in " ".join(notes)


@pytest.mark.parametrize(
    "model",
    [
        es.DNNSurv(penalty="individual", fairness_weight=0.01, **NETWORK),
        es.DeepPseudo(targets="jackknife", **NETWORK),
    ],
    ids=["DNNSurv", "jackknife"],
)
def test_pseudo_values_take_competing_risks_and_weights_but_refuse_entry(model):
    with pytest.raises(es.InputError, match="not valid under delayed entry"):
        model.fit(DATA[INPUTS], Y)
    data = simulate("competing", 0, 4000).query("group == 'a'")
    data = data[(data["status"] == 1) | (data.index % 3 == 0)]
    y = es.outcome(data["time"], data["status"] == 1, data["status"] == 2)
    model.set_params(max_epochs=40).fit(data[["x"]], y, sample_weight=np.where(y["event"], 1, 3))
    risk = model.predict_risk(POPULATION)[:, 1]
    assert np.abs(risk - true_risk(POPULATION["x"], "competing")).mean() < 0.04


def test_an_additive_models_terms_add_up_to_the_logit_of_its_risk():
    model = es.PseudoNAM(horizons=[5], max_epochs=3).fit(DATA[INPUTS], Y)
    logit = model.intercept_ + model.contributions(POPULATION).sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(logit)), model.predict_risk(POPULATION), atol=1e-6)
    assert set(model.shape_functions()["horizon"]) == {5}


def test_a_weight_of_two_is_two_rows_and_the_scale_of_weights_is_nothing():
    counts = np.random.default_rng(0).integers(3, size=len(DATA))
    rows, model = (
        np.repeat(np.arange(len(DATA)), counts),
        es.CoxPH(ridge=1e-9, ties="breslow", horizons=[5]),
    )
    repeated = model.fit(DATA[INPUTS].iloc[rows], Y[rows]).predict_risk(POPULATION)
    with pytest.warns(UserWarning, match="never at risk"):
        model.fit(DATA[INPUTS], Y, sample_weight=1000 * counts)
    np.testing.assert_allclose(model.predict_risk(POPULATION), repeated, atol=1e-6)


def test_a_classifier_takes_weights():
    data = simulate("weights", 0, 1500)
    X, y, weights = data[["x"]], data["status"] == 1, data["sampling_weight"]
    risk = es.FairClassifier(max_epochs=5).fit(X, y, sample_weight=weights).predict_risk(X)[:, 0]
    assert np.average(risk, weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=1e-4
    )


def test_with_age_as_the_time_scale_risk_counts_from_the_origin():
    data = simulate("age", 0, 3000)
    y = es.outcome(data["time"], data["status"], entry=data["entry"])
    with pytest.warns(UserWarning, match="Risk counts from time 62|never at risk"):
        model = es.CoxPH(origin=62, horizons=[65]).fit(data[["x"]], y)
    true = true_risk(POPULATION["x"], "age", 3)
    np.testing.assert_allclose(model.predict_risk(POPULATION)[:, 0], true, atol=0.03)
    with pytest.raises(es.InputError, match="from 62 to"):
        model.predict_risk(POPULATION, [5])


def test_an_event_among_a_few_early_entrants_moves_the_origin():
    data = simulate("plain", 0, 500).assign(entry=0.1).query("time > 0.1")
    first = pd.DataFrame({"x": [-0.652], "time": 0.05, "status": 1, "entry": 0})
    data = pd.concat([first, data], ignore_index=True)
    with pytest.warns(UserWarning, match="Risk counts from time 0.1,|never at risk"):
        model = es.CoxPH(horizons=[5]).fit(
            data[["x"]], es.outcome(data["time"], data["status"], entry=data["entry"])
        )
    assert model.predict_risk(data).mean() == pytest.approx(0.43, abs=0.04)


def test_cox_is_calibrated_where_causes_tie():
    data = simulate("competing", 0, 4000).query("status > 0 or time > 5")
    y = es.outcome(np.ceil(data["time"] / 2.5) * 2.5, data["status"] == 1, data["status"] == 2)
    model, curves = es.CoxPH(horizons=[5]).fit(data[["x"]], y), Outcome.from_y(y).risk_table
    assert 1 - model.predict_risk(data).mean() == pytest.approx(
        curves.without_event.at(5), abs=0.007
    )
    assert model.predict_survival(data).mean() == pytest.approx(curves.survival.at(5), abs=0.007)


def test_scikit_learn_splits_the_outcome():
    assert cross_val_score(es.CoxPH(), DATA[INPUTS], Y, cv=2).min() > 0.6


def test_cox_is_calibrated_where_times_are_whole_years():
    data = simulate("ties", 0, 3000)
    y = es.outcome(data["time"], data["status"])
    risk = es.CoxPH(horizons=[1, 5]).fit(data[["x"]], y).predict_risk(data)
    true = [true_risk(data["x"], "ties", horizon).mean() for horizon in (1, 5)]
    np.testing.assert_allclose(risk.mean(axis=0), true, atol=0.012)


@pytest.mark.parametrize("name", ["CoxPH", "PseudoNAM"])
def test_a_stored_model_of_all_designs_still_predicts_the_same(name):
    rows, model = pd.read_csv(STORED / "rows.csv"), es.load_model(STORED / name)
    X = rows[["x", "noise", "group"]]
    np.testing.assert_allclose(model.predict_risk(X)[:, 1], rows[f"{name}_risk"], atol=1e-5)
    np.testing.assert_allclose(model.predict_survival(X)[:, 1], rows[f"{name}_survival"], atol=1e-5)


def test_a_stored_mitigation_and_config_of_all_designs_still_open():
    rows, mitigation = (
        pd.read_csv(STORED / "rows.csv"),
        es.load_mitigation(STORED / "recalibration"),
    )
    np.testing.assert_allclose(mitigation.apply(rows).iloc[:, 0], rows["recalibration"], atol=1e-12)
    file = resolve(read_config(STORED / "config.yaml"), STORED).cohorts["cohort"].file
    assert file.competing_values == ["2"]
    assert (file.entry, file.sample_weight) == ("entry", "sampling_weight")
