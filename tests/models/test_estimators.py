import json
import pickle
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn
from commands import CHECKOUT, patients
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sksurv import metrics as scorers
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import equisurv as es
from equisurv.models import progress

SURVIVAL = [es.CoxPH, es.DeepCox, es.DeepPseudo, es.DNNSurv, es.PseudoNAM]
FRAME = patients(900)
X = FRAME.drop(columns=["months", "died"]).assign(age=FRAME["age"].mask(FRAME.index % 20 == 0))
Y = Surv.from_arrays(FRAME["died"], FRAME["months"])


def target(kind):
    return np.where(FRAME["died"], "yes", "no") if kind is es.FairClassifier else Y


def predictions(model, rows):
    return (
        model.predict_proba if isinstance(model, es.FairClassifier) else model.predict_survival
    )(rows)


@cache
def fitted(kind):
    return kind(max_epochs=12, learning_rate=0.02).fit(X, target(kind))


@pytest.mark.parametrize("kind", [*SURVIVAL, es.FairClassifier])
class TestContract:
    def test_clone_refits_to_the_same_model(self, kind):
        twin = clone(fitted(kind))
        with pytest.raises(NotFittedError):
            twin.predict(X)
        assert twin.fit(X, target(kind)).get_params() == fitted(kind).get_params()
        np.testing.assert_array_equal(predictions(twin, X), predictions(fitted(kind), X))
        assert twin.score(X, target(kind)) > 0.68

    def test_columns_match_by_name_and_rows_stand_alone(self, kind):
        shuffled = X.iloc[::-7, ::-1].assign(spare=1)
        np.testing.assert_allclose(
            predictions(fitted(kind), shuffled), predictions(fitted(kind), X)[::-7], atol=1e-6
        )
        with pytest.raises(es.InputError, match="lack these columns of the model: stage"):
            fitted(kind).predict(X.drop(columns="stage"))

    def test_a_new_category_is_predicted_and_reported(self, kind):
        with pytest.warns(UserWarning, match=r"not seen \(V\) in 2 of 2"):
            assert np.isfinite(predictions(fitted(kind), X.head(2).assign(stage="V"))).all()

    def test_saving_and_pickling_keep_it_whole(self, kind, tmp_path):
        fitted(kind).save(tmp_path)
        for copy in (es.load_model(tmp_path), pickle.loads(pickle.dumps(fitted(kind)))):
            assert type(copy) is kind
            assert copy.get_params() == fitted(kind).get_params()
            np.testing.assert_array_equal(predictions(copy, X), predictions(fitted(kind), X))

    def test_a_search_routes_groups_through_a_pipeline(self, kind):
        encode = make_column_transformer(
            (OneHotEncoder(), ["stage", "race"]), remainder="passthrough"
        )
        with sklearn.config_context(enable_metadata_routing=True):
            model = kind(penalty="group", max_epochs=1).set_fit_request(sensitive_features=True)
            grid = {f"{kind.__name__.lower()}__fairness_weight": np.array([0, 0.5])}
            search = GridSearchCV(make_pipeline(encode, model), grid, cv=2, error_score="raise")
            search.fit(X, target(kind), sensitive_features=X["race"])
        assert np.isfinite(search.cv_results_["mean_test_score"]).all()

    def test_a_group_penalty_needs_groups(self, kind):
        with pytest.raises(es.InputError, match="Pass sensitive_features"):
            kind(penalty="group").fit(X, target(kind))


@pytest.mark.parametrize("kind", SURVIVAL)
class TestSurvivalContract:
    def test_curves_fall_from_one_through_the_horizons(self, kind):
        model = fitted(kind)
        curves = model.predict_survival_function(X.head(50))
        values = np.array([curve(model.unique_times_) for curve in curves])
        assert (np.diff(values) <= 1e-12).all()
        np.testing.assert_allclose(values[:, 0], 1)
        at_horizons = [curve(model.horizons_) for curve in curves]
        np.testing.assert_allclose(at_horizons, model.predict_survival(X.head(50)), atol=1e-9)

    def test_scikit_survivals_scorers_accept_it(self, kind):
        times = [12, 24, 60]
        horizons = None if kind in (es.CoxPH, es.DeepCox) else times
        model = kind(max_epochs=12, learning_rate=0.02, horizons=horizons)
        assert scorers.as_cumulative_dynamic_auc_scorer(model, times).fit(X, Y).score(X, Y) > 0.7
        assert -scorers.as_integrated_brier_score_scorer(model, times).fit(X, Y).score(X, Y) < 0.15

    def test_a_late_horizon_is_refused(self, kind):
        with pytest.raises(es.InputError, match="horizon 999"):
            kind(horizons=[12, 999]).fit(X, Y)


@pytest.mark.parametrize("kind", [es.DeepPseudo, es.PseudoNAM])
def test_default_models_are_right_under_dependent_censoring(kind):
    rng = np.random.default_rng(0)
    group = np.arange(20_000) % 2
    death, loss = (rng.exponential(1 / np.take(rates, group)) for rates in ([0.5, 2], [0.1, 3]))
    rows, y = (
        pd.DataFrame({"group": group}),
        Surv.from_arrays(death <= loss, np.minimum(death, loss)),
    )
    truth = np.exp(-0.7 * np.array([0.5, 2]))
    right = kind(horizons=[0.7]).fit(rows, y).predict_survival(rows.head(2))[:, 0]
    np.testing.assert_allclose(right, truth, atol=0.03)
    as_in_paper = kind(horizons=[0.7], targets="jackknife", weighting="censoring", max_epochs=4)
    assert as_in_paper.fit(rows, y).predict_survival(rows.head(2))[1, 0] - truth[1] > 0.1


def test_cox_equals_scikit_survival():
    rows = pd.get_dummies(FRAME[["age", "tumour_size", "stage"]], drop_first=True, dtype=float)
    reference = CoxPHSurvivalAnalysis().fit(rows, Y)
    model = es.CoxPH(ridge=1e-6, ties="breslow").fit(FRAME[["age", "tumour_size", "stage"]], Y)
    np.testing.assert_allclose(model.coef_, reference.coef_, rtol=1e-4)
    expected = reference.predict_survival_function(rows.head(20), return_array=True)
    found = model.predict_survival(FRAME.head(20), reference.unique_times_)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("kind", [es.CoxPH, es.PseudoNAM])
def test_full_dummies_duplicates_and_constants_fit_and_booleans_equal_numbers(kind):
    flags = pd.get_dummies(FRAME["stage"])
    rows = flags.assign(age=FRAME["age"], again=FRAME["age"], one=1)
    found, expected = (
        kind(max_epochs=2).fit(each, Y).predict_survival(each)
        for each in (rows, rows.astype(float))
    )
    np.testing.assert_array_equal(found, expected)


def test_several_protected_columns_equal_one_merged_column():
    columns = pd.DataFrame({"old": FRAME["age"] > 65, "race": FRAME["race"].astype(str)})
    merged = columns["old"].astype(str) + columns["race"]
    found, expected = (
        es.DeepPseudo(penalty="group", max_epochs=2).fit(X, Y, groups).predict(X)
        for groups in (columns, merged)
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(900), "'extra' looks like an identifier"),
        (FRAME["months"] * 30.4, "'extra' gives the outcome away"),
        (np.where(FRAME["died"], "cancer", None), "'extra' gives the outcome away"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no finite maximum likelihood estimate")
def test_identifiers_and_leaks_are_named_and_left_out(column, message):
    with pytest.warns(UserWarning, match=message):
        model = es.CoxPH().fit(X.assign(extra=column), Y)
    np.testing.assert_array_equal(model.predict(X), es.CoxPH().fit(X, Y).predict(X))
    assert "extra" in es.CoxPH(keep=["extra"]).fit(X.assign(extra=column), Y).model_.encoder.names


def test_numbers_with_stray_words_do_not_become_categories():
    typed = X.assign(age=FRAME["age"].astype(str).mask(X["age"].isna(), "unknown"))
    np.testing.assert_array_equal(es.CoxPH().fit(typed, Y).coef_, es.CoxPH().fit(X, Y).coef_)
    with pytest.raises(es.InputError, match="'age' holds numbers, but also 'old'"):
        es.CoxPH().fit(typed.replace("unknown", "old"), Y)


def test_an_additive_model_explains_itself_in_the_users_units():
    model = fitted(es.PseudoNAM)
    terms, patient = model.explain(X.iloc[3]), X.iloc[[3]]
    np.testing.assert_allclose(
        model.intercept_ + terms.sum(),
        model.model_.predictor.outputs(model.model_.encoder.transform(patient))[0],
        atol=1e-5,
    )
    shapes = model.shape_functions().set_index(["covariate", "horizon"]).sort_index()
    ages = (
        shapes.loc["age", model.horizons_[1]]
        .dropna(subset="value")
        .set_index("value")["contribution"]
    )
    assert ages[patient["age"].item()] == pytest.approx(terms.loc["age"].iloc[0, 1], abs=1e-5)
    assert shapes.loc["stage", model.horizons_[0]]["level"].tolist() == ["I", "II", "III", "IV"]
    assert set(model.importances().index[:2]) == {"age", "stage"}  # the largest true effects
    figures = model.plot_shapes(), model.plot_importances(), model.plot_contributions(patient)
    assert [len(figure.axes) for figure in figures] == [4, 1, 1]


def test_only_long_fits_show_progress(monkeypatch, capsys):
    es.DeepPseudo(max_epochs=2).fit(X, Y)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    es.DeepPseudo(max_epochs=2).fit(X, Y)
    assert "epoch 2 of at most 2" in capsys.readouterr().err


def test_a_saved_model_predicts_the_same_in_a_new_process(tmp_path):
    fitted(es.PseudoNAM).save(tmp_path / "model")
    X.to_csv(tmp_path / "rows.csv", index=False)
    command = [
        sys.executable,
        "-c",
        "from equisurv.cli.main import main; main()",
        "predict",
        "model",
        "rows.csv",
        "--out",
        "out.csv",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").drop(columns="status"),
        fitted(es.PseudoNAM).predict_survival(X),
        atol=1e-12,
    )


FIXTURE = CHECKOUT / "tests/fixtures/models_v1"


@pytest.mark.parametrize("name", ["CoxPH", "DeepPseudo", "DNNSurv", "PseudoNAM"])
def test_models_of_format_1_still_open(name):
    rows = pd.read_csv(FIXTURE / "rows.csv")
    expected = rows.filter(like=f"{name}_")
    with pytest.warns(UserWarning, match="is missing in"):
        survival = es.load_model(FIXTURE / name).predict_survival(rows)
    np.testing.assert_allclose(survival, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:-9], "damaged or missing"),
        (
            "weights.safetensors",
            lambda content: content[:-1] + bytes([content[-1] ^ 1]),
            "damaged or missing",
        ),
        ("model.json", lambda content: content[:100], "damaged"),
        (
            "model.json",
            lambda content: content.replace(b'"scale": 1', b'"scale": 2'),
            "has changed",
        ),
        (
            "model.json",
            lambda content: json.dumps(json.loads(content) | {"format": 4}).encode(),
            "newer equisurv",
        ),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_error(tmp_path, name, damage, message):
    path = shutil.copytree(FIXTURE / "PseudoNAM", tmp_path / "model") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(es.InputError, match=message):
        es.load_model(path.parent)


def test_saving_does_not_overwrite_other_files(tmp_path):
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(es.InputError, match="not a saved model's"):
        fitted(es.CoxPH).save(tmp_path)
    assert (tmp_path / "model.json").read_text() == "{}"


def test_a_model_reloads_as_the_class_that_saved_it(tmp_path):
    model = es.DeepPseudo(network="additive", dropout=0.0, max_epochs=1).fit(X, Y)
    model.save(tmp_path)
    assert type(es.load_model(tmp_path)) is es.DeepPseudo
    assert es.load_model(tmp_path).get_params() == model.get_params()


def test_score_is_harrells_c_when_times_are_whole_years():
    years = Surv.from_arrays(FRAME["died"], np.ceil(FRAME["months"] / 12))
    model = es.CoxPH().fit(X, years)
    harrell = scorers.concordance_index_censored(years["event"], years["time"], model.predict(X))
    assert model.score(X, years) == pytest.approx(harrell[0], abs=1e-6)
    constant = np.ones((len(years), 1))
    assert es.CoxPH().fit(constant, years).score(constant, years) == 0.5


def test_a_cox_model_fits_saves_and_predicts_without_torch(tmp_path):
    code = """
import sys, equisurv as es
cohort = es.simulate_seer(500)
es.CoxPH().fit(cohort.covariates, cohort.y).save("cox")
assert es.load_model("cox").predict_risk(cohort.covariates, [12]).shape == (500, 1)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
