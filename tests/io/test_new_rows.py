"""A saved model or mitigation reads new rows by its schema, and by nothing else."""

import json
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from commands import CHECKOUT
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import kaplan_meier
from tables import clinic, cohort_of, x_and_y

import equisurv as es
from equisurv.core.notes import in_full
from equisurv.datasets.own_file import read_own_cohort
from equisurv.io.files import sha256
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import COX
from equisurv.models.saving import save_model
from equisurv.studies.applying import predict_file

FIXTURES = CHECKOUT / "tests/fixtures"


@cache
def ward():
    rng, rows = np.random.default_rng(1), 600
    her2 = rng.choice(["-", "+", "++", None], rows)
    return clinic(rows, effect=0.8 * (her2 == "-")).assign(
        her2=her2,
        height=[f"{value:.0f} cm" for value in rng.normal(170, 9, rows)],
        glucose=rng.lognormal(1.7, 0.2, rows).round(1),
        albumin=pd.Series(rng.normal(40, 4, rows).round(1)).mask(rng.random(rows) < 0.2),
        stage=rng.choice(["1", "2", "3a", "II"], rows),
        race=[*"uvwxyz" * 2, *rng.choice(["white", "black"], rows - 12, p=[0.8, 0.2])],
        smoker=pd.Series(["x"] * rows).where(rng.random(rows) < 0.3),
        risk=rng.beta(2, 3, rows),
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    X, y = x_and_y(ward().drop(columns="risk"))
    for name, model in (("cox", es.CoxPH()), ("additive", es.PseudoNAM(max_epochs=3))):
        with pytest.warns(UserWarning, match="pooled"):
            model.fit(X, y).save(folder / name)
    options = {"protected": ["her2", "age:60"], "risk": "risk", "label": "died"}
    es.mitigate(ward(), method="recalibration", **options).save(folder / "mitigation")
    return folder


def predicted(saved, name, rows):
    """Through the command's code, and through the library."""
    rows.to_csv(saved / "new.csv", index=False)
    (saved / "out.csv").unlink(missing_ok=True)
    with warnings.catch_warnings(action="ignore"):
        if name == "mitigation":
            library = es.load_mitigation(saved / name).apply(rows).to_numpy()
        else:
            library = es.load_model(saved / name).predict_survival(rows)
    if np.isnan(library).all():
        with pytest.raises(es.InputError, match="No prediction") as error:
            predict_file(saved / name, saved / "new.csv", saved / "out.csv")
        return library, str(error.value)
    _, notes = predict_file(saved / name, saved / "new.csv", saved / "out.csv")
    command = pd.read_csv(saved / "out.csv").drop(columns="status").to_numpy()
    np.testing.assert_allclose(command, library, atol=1e-12)
    return library, " ".join(map(in_full, notes))


@cache
def awkward_rows():
    rows = ward().head(40).copy()
    rows.loc[20:22, "race"] = "martian", None, "WHITE "
    rows.loc[23:25, "glucose"] = 250, 14, np.nan
    rows.loc[26, "height"], rows.loc[27, "age"], rows.loc[28, "stage"] = "171", 700, "-"
    return rows


@pytest.mark.parametrize("name", ["cox", "additive", "mitigation"])
def test_any_subset_or_order_of_rows_gets_the_same_predictions(saved, name):
    together, _ = predicted(saved, name, awkward_rows())
    assert 0 < np.isnan(together[:, 0]).sum() <= 2

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.integers(0, 39), min_size=1, max_size=8, unique=True))
    def check(rows):
        found, _ = predicted(saved, name, awkward_rows().iloc[rows])
        np.testing.assert_allclose(found, together[rows], atol=1e-6)

    check()
    for row in range(18, 30):
        alone, _ = predicted(saved, name, awkward_rows().iloc[[row]])
        np.testing.assert_allclose(alone, together[[row]], atol=1e-6)


def test_a_dash_is_the_level_that_it_was_in_training(saved):
    negative, missing, positive = (
        predicted(saved, "cox", ward()[30:31].assign(her2=value))[0][0, 1]
        for value in ("-", None, "+")
    )
    assert negative < min(missing, positive) - 0.1


def test_units_are_those_of_training(saved):
    row = ward()[30:31]
    same, bare = (predicted(saved, "cox", row.assign(height=each))[0] for each in ("170CM", 170))
    np.testing.assert_array_equal(same, bare)
    with pytest.raises(es.InputError, match=r"'height' is in 'in' here, and was in 'cm'"):
        predicted(saved, "cox", row.assign(height="67 in"))
    with pytest.raises(es.InputError, match=r"'glucose' is in 'mg/dl' here, and had no unit"):
        predicted(saved, "cox", row.assign(glucose="9 mg/dL"))


def test_a_neighbour_never_decides_what_a_comma_means(saved):
    def first(neighbour):
        return predicted(saved, "cox", ward()[30:32].assign(glucose=["5,500", neighbour]))[0][0]

    assert np.isnan(first("5.5")).all()  # 5500
    for neighbour in ("5,5", "5"):
        with pytest.raises(es.InputError, match="decimals or thousands"):
            first(neighbour)


def test_a_row_of_units_counts_too(saved):
    lines = ward()[30:40].assign(height=5.6)[["age", "height"]].to_csv(index=False).splitlines()
    others = ward()[30:40].drop(columns=["age", "height"]).to_csv(index=False).splitlines()
    rows = [f"{first},{rest}" for first, rest in zip(lines, others, strict=True)]
    rows.insert(1, ",(ft)" + "," * (ward().shape[1] - 2))
    (saved / "feet.csv").write_text("\n".join(rows))
    with pytest.raises(es.InputError, match="in 'ft' here, and was in 'cm'"):
        predict_file(saved / "cox", saved / "feet.csv", saved / "feet.out")


@pytest.mark.parametrize(
    ("name", "far", "extreme"),
    [("glucose", 250, 14), ("height", 1.7, 225), ("age", 744, 110), ("albumin", -9, 20)],
)
def test_a_value_in_another_unit_gets_no_prediction_and_an_extreme_one_a_note(
    saved, name, far, extreme
):
    found, notes = predicted(saved, "cox", ward()[30:32].assign(**{name: [far, extreme]}))
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()
    assert f"No prediction for 1 row in which '{name}'" in notes
    assert f"'{name}' is outside its usual range" in notes


@pytest.mark.parametrize("spread", [0.1, 1, 3])
def test_the_training_rows_are_never_far_out(spread):
    X, y = x_and_y(clinic().assign(crp=np.random.default_rng(0).lognormal(1, spread, 500)))
    assert np.isfinite(es.CoxPH().fit(X, y).predict(X)).all()  # and no warning


@pytest.mark.parametrize("kind", [es.CoxPH, es.DeepPseudo, es.PseudoNAM])
def test_a_test_that_was_not_ordered_says_something(kind):
    rng = np.random.default_rng(0)
    is_tested = rng.random(6000) < 0.5
    frame = clinic(6000, effect=0.9 * is_tested)
    frame["troponin"] = pd.Series(rng.normal(5, 1, 6000)).where(is_tested)
    X, y = x_and_y(frame)
    model = kind(horizons=[800]).fit(X, y)
    survival = model.predict_survival(X)
    for rows in (is_tested, ~is_tested):
        observed = kaplan_meier(y["time"][rows], y["event"][rows], 800)
        assert survival[rows].mean() == pytest.approx(observed, abs=0.03)
    if kind is es.PseudoNAM:
        shapes = model.shape_functions().query("covariate == 'troponin'")
        assert shapes["level"].iloc[-1] == "(missing)"
        terms = model.contributions(X[~is_tested].head(1))
        assert terms[0, 2, 0] == pytest.approx(shapes["contribution"].iloc[-1], abs=1e-5)


def test_an_unknown_race_is_not_the_majoritys():
    race = np.random.default_rng(0).choice(["white", "black", None], 3000, p=[0.7, 0.2, 0.1])
    frame = clinic(3000, effect=0.5 * (race == "black") + 1.0 * pd.isna(race)).assign(race=race)
    new = frame.iloc[[0] * 4].assign(race=["white", "black", None, "asian"])
    with pytest.warns(UserWarning, match=r"not seen \(asian\).*average"):
        white, black, missing, unseen = es.CoxPH().fit(*x_and_y(frame)).predict(new)
    assert missing - white == pytest.approx(1, abs=0.2)
    shares = frame["race"].value_counts(normalize=True, dropna=False)
    assert unseen == pytest.approx(shares @ [white, black, missing], abs=1e-5)
    # Where none was missing in training, a missing one is the average too.
    with pytest.warns(UserWarning, match="'race' is missing in 1 row"):
        white, black, missing = es.CoxPH().fit(*x_and_y(frame.dropna())).predict(new[:3])
    assert white + 0.05 < missing < black


def test_codes_and_labels_name_the_same_level(tmp_path):
    frame = clinic().assign(grade=np.arange(500) % 3 + 1)
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels={"grade": {1: "low", 2: "mid", 3: "high"}}
    )

    cohort = read_own_cohort(tmp_path / "a.sav", time="days", event="died", protected=["sex"])
    save_model(fit_model(COX, cohort), tmp_path / "cox")
    by_code, by_label = (
        predicted(tmp_path, "cox", frame[:1].assign(grade=each))[0] for each in (3, "High")
    )
    np.testing.assert_array_equal(by_code, by_label)
    pyreadstat.write_sav(
        frame[:1], tmp_path / "b.sav", variable_value_labels={"grade": {1: "high"}}
    )
    predict_file(tmp_path / "cox", tmp_path / "b.sav", tmp_path / "b.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "b.csv").drop(columns="status"), by_label)


def test_a_saved_model_keeps_its_schema_and_its_datas_hash(tmp_path):
    frame = ward().drop(columns="risk").assign(died=lambda rows: rows["died"] + 1)
    save_model(fit_model(COX, cohort_of(frame, tmp_path, event_values=[2])), tmp_path / "cox")
    schema = json.loads((tmp_path / "cox/model.json").read_text())["schema"]
    assert (schema["sha256"], schema["event_values"]) == (sha256(tmp_path / "data.csv"), ["2"])
    columns = {(each["name"], each["role"]): each for each in schema["columns"]}
    assert columns["height", "covariate"]["unit"] == "cm"
    assert columns["race", "covariate"]["levels"] == ["black", "white", "(other)"]
    assert {("days", "time"), ("died", "event"), ("sex", "protected")} <= columns.keys()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["CoxPH", "DeepPseudo", "DNNSurv", "PseudoNAM"])
def test_stored_models_give_their_old_predictions_for_missing_and_new_values(version, name):
    folder = FIXTURES / f"models_v{version}"
    rows = pd.read_csv(folder / "awkward_rows.csv")
    with pytest.warns(UserWarning, match="not seen|is missing in"):
        found = es.load_model(folder / name).predict_survival(rows)
    np.testing.assert_allclose(found, rows.filter(like=f"{name}_"), atol=1e-5)
