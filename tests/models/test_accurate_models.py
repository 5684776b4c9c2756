"""SplineCox and the SuperLearner, on simulations with a known answer."""

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT
from safetensors.numpy import load_file
from whole_curves import coverage, crossing_error

import equisurv as es
from equisurv.models.forest import ForestPredictor, as_arrays, grow_trees
from equisurv.models.splitting import split_cohort


def outcome_of(score, seed=0):
    random = np.random.default_rng(seed)
    time, lost = random.exponential(np.exp(-score)), random.exponential(3, len(score))
    return es.outcome(np.minimum(time, lost), time <= lost)


def error(model, X, score):
    return np.abs(model.predict_risk(X)[:, 0] + np.expm1(-np.exp(score))).mean()


def normal(rows, columns, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def test_it_finds_a_u_shape_and_its_band_holds_the_truth():
    covered = []
    for seed in range(15):
        X = normal(3000, 3, 50 + seed)
        y = outcome_of(0.4 * X["x0"] ** 2 + 0.5 * X["x1"], seed)
        model = es.SplineCox(horizons=[1]).fit(X, y)
        shapes = model.shape_functions().query("covariate == 'x0'")
        truth = 0.4 * (shapes["value"] ** 2 - (X["x0"] ** 2).mean())
        covered.append(truth.between(shapes["lower"], shapes["upper"]).mean())
    assert np.mean(covered) > 0.85
    assert (shapes["upper"] - shapes["lower"]).median() < 0.25
    assert model.importances().loc["x2", 1] < 0.04
    terms = model.contributions(X[:50])[:, :, 0].sum(axis=1)
    assert np.ptp(model.predict(X[:50]) - terms) < 1e-5


@pytest.mark.filterwarnings("ignore:.*outside its usual range")
def test_extreme_values_cannot_move_it():
    X = normal(1000, 2)
    y, top = outcome_of(X["x0"]), X["x0"].nlargest(3).index
    wild = X.copy()
    wild.loc[top, "x0"] = [31234.5, 4321.0, 876.0]
    clean, moved = (es.SplineCox(horizons=[1]).fit(each, y) for each in (X, wild))
    assert np.abs(clean.predict_risk(X) - moved.predict_risk(X)).max() < 0.003


@pytest.mark.parametrize("kind", [es.SplineCox, es.SuperLearner])
@pytest.mark.filterwarnings("ignore:.*outside its usual range")
def test_more_covariates_than_rows(kind):
    X = normal(700, 250)
    score = X["x0"] + 0.1 * X.iloc[:, 1:11].sum(axis=1)
    model = kind(horizons=[1]).fit(X[:200], outcome_of(score[:200]))
    assert error(model, X[200:], score[200:]) < 0.14  # CoxPH is off by 0.4
    assert model.importances().index[0] == "x0"


def test_a_category_of_300_levels_is_shrunk_as_far_as_its_effects_ask():
    random, X = np.random.default_rng(2), normal(4500, 1)
    codes = np.arange(4500) % 300
    X["centre"] = pd.Categorical([f"c{code}" for code in codes])
    for spread, most in ((0, 0.02), (0.7, 0.075)):
        score = X["x0"] + random.normal(0, spread, 300)[codes]
        assert error(es.SplineCox(horizons=[1]).fit(X, outcome_of(score)), X, score) < most


def test_where_hazards_cross_its_whole_curves_halve_coxs_error():
    assert crossing_error(es.SuperLearner, 0, 2000) < 0.5 * crossing_error(es.CoxPH, 0, 2000)


def test_the_stack_leans_on_the_spline_model_when_events_are_few():
    X = normal(1500, 3)
    y = outcome_of(X["x0"] * X["x1"])
    few, some, many = (
        es.SuperLearner().fit(X[:rows], y[:rows]).weights_ for rows in (22, 60, 1500)
    )
    assert few["SplineCox"] == 1
    assert 1 > some["SplineCox"] > 0.35 > 0.1 > many["SplineCox"]
    assert many.sum() == pytest.approx(1)


def test_a_saved_stack_is_arrays_and_predicts_the_same(tmp_path):
    X = normal(400, 3)
    model = es.SuperLearner(max_epochs=3).fit(X, outcome_of(X["x0"]))
    model.save(tmp_path)
    copy = es.load_model(tmp_path)
    np.testing.assert_allclose(copy.predict_risk(X), model.predict_risk(X))
    differences = copy.predict_risk(X, [0.1, 0.7]) - model.predict_risk(X, [0.1, 0.7])
    assert np.abs(differences).mean() < 0.01  # the saved curve interpolates between its knots
    pd.testing.assert_frame_equal(copy.importances(), model.importances())
    assert copy.weights_.equals(model.weights_)
    assert copy.get_params() == model.get_params() | {"horizons": None}
    assert "forest/network/values" in load_file(tmp_path / "weights.safetensors")


def test_the_stored_forest_is_scikit_learns_and_each_leaf_holds_ten_patients():
    (split,) = split_cohort(es.simulate_seer(600), [0], validation=0, test=0)
    rows = split.train.take(np.repeat(np.arange(600), 3))
    targets = np.random.default_rng(0).uniform(0.2, 0.8, (600, 3)).repeat(3, axis=0)
    trees = grow_trees(type(split)(**vars(split) | {"train": rows}), targets, 5)
    coarse = np.round(split.train.x * 10)
    expected = np.mean([tree.predict(coarse)[:, :, 0] for tree in trees], axis=0)
    found = ForestPredictor.of(None, split, as_arrays(trees)).outputs(split.train.x)
    np.testing.assert_allclose(1 / (1 + np.exp(-found)), expected, atol=1e-6)
    for tree in trees:
        counts = np.bincount(tree.apply(coarse))
        assert counts[counts > 0].min() >= 10


def test_a_penalty_that_bends_risks_is_named_wherever_they_are_predicted(tmp_path, recwarn):
    X = normal(1500, 2)
    y, settings = outcome_of(X["x0"]), {"horizons": [1], "max_epochs": 15, "penalty": "individual"}
    es.PseudoNAM(fairness_weight=0.5, **settings).fit(X, y).save(tmp_path)
    with pytest.warns(UserWarning, match="has bent this model's risks.*too close together"):
        es.load_model(tmp_path).predict_risk(X)
    es.PseudoNAM(fairness_weight=0.001, **settings).fit(X, y).predict_risk(X)
    assert not recwarn.list


@pytest.mark.parametrize("kind", [es.CoxPH, es.SplineCox])
@pytest.mark.filterwarnings("ignore:.*(outside its usual range|entry|left out)")
def test_patients_intervals_cover_in_all_designs_together(kind):
    assert 0.88 < coverage(kind, "all", 25) < 0.995


def test_a_stored_study_of_format_2_still_predicts_the_same():
    folder = CHECKOUT / "tests/fixtures/study_v2"
    rows = pd.read_csv(folder / "rows.csv")
    assert type(es.load_model(folder)) is es.SplineCox
    for name in ("CPH", "SplineCox", "SuperLearner"):
        model = es.load_model(folder / "models" / name)
        np.testing.assert_allclose(model.predict_risk(rows, [4.2])[:, 0], rows[name], atol=1e-5)
        if name != "SuperLearner":
            upper = model.predict_risk_interval(rows)[1][:, 1]
            np.testing.assert_allclose(upper, rows[f"{name}_upper"], atol=1e-5)
