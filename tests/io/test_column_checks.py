"""New rows that do not fit a model are refused, and each prediction states what it assumed."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT, call
from tables import clinic, x_and_y

import equisurv as es
from equisurv.io.files import write_json
from equisurv.io.sealed import sealed
from equisurv.studies.applying import predict_file

OUTCOME = {"time": "days", "event": "died"}
GRADES = ["low", "medium", "high"]


def simulate_cohort(row_count, seed):
    rng = np.random.default_rng(seed + 100)
    urate = rng.lognormal(np.log(300), 0.4, row_count).round()
    return clinic(row_count, seed, effect=np.log(urate / 300)).assign(
        urate=urate,
        crp=rng.lognormal(1.5, 1, row_count).round(2),
        weight=rng.normal(78, 16, row_count).round(1),
        albumin=pd.Series(rng.normal(40, 4, row_count).round(1)).mask(rng.random(row_count) < 0.2),
        diabetes=rng.binomial(1, 0.3, row_count),
        ecog=rng.choice(4, row_count, p=[0.4, 0.3, 0.2, 0.1]),
        grade=rng.choice(GRADES, row_count, p=[0.5, 0.4, 0.1]),
    )


TRAINING = simulate_cohort(1000, seed=0)
NEW = simulate_cohort(300, seed=1)
COMPLETE = NEW.dropna().reset_index(drop=True)


@pytest.fixture(scope="module", params=["current format", "format 2"])
def model_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    es.CoxPH(horizons=[730]).fit(*x_and_y(TRAINING)).save(directory)
    if request.param == "format 2":
        content = json.loads((directory / "model.json").read_text())
        for key in ("equisurv", "format", "checksum"):
            del content[key]
        for column in content["schema"]["columns"]:
            for key in ("summary", "codes", "known_proportion"):
                del column[key]
        write_json(directory / "model.json", sealed("model", 2, content))
    return directory


def run_predict(model_directory, rows, directory, **options):
    rows.to_csv(directory / "new.csv", index=False)
    predict_file(model_directory, directory / "new.csv", directory / "out.csv", **options)
    return pd.read_csv(directory / "out.csv")


def test_status_names_each_assumption_and_imputed_rows_have_no_interval(model_directory, tmp_path):
    rows = COMPLETE.head(30).copy()
    rows.loc[1, "crp"] = np.nan
    rows.loc[2, ["albumin", "sex"]] = np.nan
    rows.loc[3, "grade"] = "anaplastic"
    rows.loc[4, "age"] = 115
    rows.loc[5, ["age", "crp"]] = 115, np.nan
    rows.loc[6, ["urate", "crp"]] = 5, np.nan
    result = run_predict(model_directory, rows, tmp_path, intervals=True)
    assert list(result["status"][:7]) == [
        "ok",
        "imputed: crp",
        "imputed: sex, albumin",
        "imputed: grade (unknown category)",
        "extrapolated: age",
        "imputed: crp; extrapolated: age",
        "refused: urate (out of range)",
    ]
    assert list(result.index[result["risk_730"].isna()]) == [6]
    for bound in ("risk_lower_730", "risk_upper_730"):
        assert list(result.index[result[bound].isna()]) == [1, 2, 3, 5, 6]
    with warnings.catch_warnings(action="ignore"):
        lower, _ = es.load_model(model_directory).predict_risk_interval(rows)
    np.testing.assert_allclose(lower[:, 0], result["risk_lower_730"])


def test_training_rows_are_never_refused_or_extrapolated(model_directory, tmp_path):
    statuses = run_predict(model_directory, TRAINING, tmp_path)["status"]
    assert set(statuses) == {"ok", "imputed: albumin"}


def test_a_training_outlier_is_not_refused():
    cohort = TRAINING.assign(urate=TRAINING["urate"].mask(TRAINING.index == 0, 2))
    covariates, outcome = x_and_y(cohort)
    assert np.isfinite(es.CoxPH().fit(covariates, outcome).predict(covariates)).all()


def test_a_heavy_lower_tail_widens_the_limits():
    cohort = TRAINING.assign(urate=TRAINING["urate"].mask(TRAINING.index < 12, 25))
    model = es.CoxPH().fit(*x_and_y(cohort))
    assert np.isfinite(model.predict(COMPLETE.head(1).assign(urate=2.5))).all()


MISMATCHES = {
    "empty number": ({"crp": np.nan}, "'crp' is empty in all 300 rows"),
    "empty number with an indicator": ({"albumin": np.nan}, "'albumin' is empty"),
    "empty category": ({"grade": None}, "'grade' is empty"),
    "larger unit": ({"urate": NEW["urate"] / 59.5}, "'urate' has a median of"),
    "smaller unit": ({"urate": NEW["urate"] * 59.5}, "'urate' has a median of"),
    "skewed, larger unit": ({"crp": NEW["crp"] / 10}, "'crp' has a median of"),
    "skewed, smaller unit": ({"crp": NEW["crp"] * 10}, "'crp' has a median of"),
    "pounds": ({"weight": NEW["weight"] * 2.2}, "'weight' has a median of"),
    "months": ({"age": NEW["age"] * 12}, "'age' has a median of"),
    "other labels": ({"sex": NEW["sex"].str[0]}, r"levels [fm], [fm] here, and had female, male"),
    "one renamed level": ({"grade": NEW["grade"].replace("high", "G3")}, "G3 here, and had .*high"),
    "two codings": ({"sex": NEW["sex"].mask(NEW.index < 90, NEW["sex"].str[0])}, "90 of 300 rows"),
    "1/2 for 0/1": ({"diabetes": NEW["diabetes"] + 1}, "codes 1, 2 here, and had 0, 1"),
    "words for 0/1": ({"diabetes": NEW["diabetes"].map({0: "N", 1: "D"})}, "had 0, 1 in training"),
    "shifted scale": ({"ecog": NEW["ecog"] + 1}, "codes 1, 2, 3, 4 here, and had 0, 1, 2, 3"),
}


@pytest.mark.parametrize("mismatch", MISMATCHES)
def test_a_mismatched_column_stops_every_entry_point(model_directory, tmp_path, mismatch):
    changes, message = MISMATCHES[mismatch]
    rows = NEW.assign(**changes)
    model = es.load_model(model_directory)
    with pytest.raises(es.InputError, match=message):
        run_predict(model_directory, rows, tmp_path)
    assert not (tmp_path / "out.csv").exists()
    with pytest.raises(es.InputError, match=message):
        model.predict_risk(rows)
    with pytest.raises(es.InputError, match=message):
        es.validate(model_directory, rows, **OUTCOME)
    with pytest.raises(es.InputError, match=message):
        es.audit(rows, risk=model, horizons=730, **OUTCOME)


@pytest.mark.parametrize("factor", [1 / 59.5, 59.5, 1000])
def test_a_single_row_in_another_unit_gets_no_prediction(model_directory, tmp_path, factor):
    row = COMPLETE.head(1).assign(urate=420 * factor)
    with pytest.raises(es.InputError, match="No prediction for 1 row in which 'urate'"):
        run_predict(model_directory, row, tmp_path)
    with pytest.warns(UserWarning, match="'urate'"):
        assert np.isnan(es.load_model(model_directory).predict_risk(row)).all()


def test_the_oldest_format_2_model_detects_another_unit():
    model = es.load_model(CHECKOUT / "tests/fixtures/models_v2/CoxPH")
    rows = es.simulate_seer(200).covariates
    with pytest.raises(es.InputError, match="'tumour_size' has a median of"):
        model.predict_risk(rows.assign(tumour_size=rows["tumour_size"] / 10))


def test_an_empty_column_is_imputed_in_up_to_four_rows(model_directory, tmp_path):
    rows = COMPLETE.assign(crp=np.nan)
    assert set(run_predict(model_directory, rows[:4], tmp_path)["status"]) == {"imputed: crp"}
    with pytest.raises(es.InputError, match="'crp' is empty in all 5 rows"):
        run_predict(model_directory, rows[:5], tmp_path)


def test_a_rarely_measured_column_may_be_empty_in_a_small_batch():
    cohort = TRAINING.assign(crp=TRAINING["crp"].where(TRAINING.index < 60))
    model = es.CoxPH().fit(*x_and_y(cohort))
    assert np.isfinite(model.predict(cohort[100:150])).all()
    with pytest.raises(es.InputError, match="'crp' is empty"):
        model.predict(cohort[100:])


def test_a_blank_checkbox_column_must_be_written_as_zeros():
    cohort = TRAINING.assign(diabetes=TRAINING["diabetes"].map({1: "x"}))
    with warnings.catch_warnings(action="ignore"):
        model = es.CoxPH().fit(*x_and_y(cohort))
    assert np.isfinite(model.predict(cohort.assign(diabetes=0))).all()
    assert np.isfinite(model.predict(cohort.assign(diabetes=None).head(10))).all()
    with pytest.raises(es.InputError, match="'diabetes' is empty"):
        model.predict(cohort.assign(diabetes=None))


def test_a_nearly_empty_column_is_predicted_but_not_evaluated(model_directory, tmp_path):
    rows = COMPLETE.assign(crp=COMPLETE["crp"].where(COMPLETE.index < 3))
    statuses = run_predict(model_directory, rows, tmp_path)["status"]
    assert statuses.str.startswith("imputed: crp").sum() == len(rows) - 3
    with pytest.raises(es.InputError, match="'crp' has a value in only 3 of"):
        es.validate(model_directory, rows, **OUTCOME)
    with pytest.raises(es.InputError, match="'crp' has a value in only 3 of"):
        es.audit(rows, risk=es.load_model(model_directory), horizons=730, **OUTCOME)


POPULATIONS = {
    "older": NEW.assign(age=NEW["age"] + 20),
    "younger": NEW.assign(age=NEW["age"] / 2),
    "sicker": NEW.assign(urate=NEW["urate"] * 2, crp=NEW["crp"] * 5, ecog=NEW["ecog"].clip(1)),
    "highest values": TRAINING.nlargest(20, "crp"),
    "lowest values": TRAINING.nsmallest(20, "crp"),
    "one subgroup": NEW.query("sex == 'male' and diabetes == 1 and grade != 'low'"),
    "a new category": NEW.assign(grade=NEW["grade"].mask(NEW.index < 20, "anaplastic")),
    "only a new category": NEW.head(6).assign(grade="anaplastic"),
}


@pytest.mark.parametrize("population", POPULATIONS)
def test_a_different_population_is_predicted(model_directory, tmp_path, population):
    assert (
        run_predict(model_directory, POPULATIONS[population], tmp_path)["survival_730"]
        .notna()
        .all()
    )


def test_an_accepted_column_is_not_checked(model_directory, tmp_path):
    rows = COMPLETE.assign(crp=np.nan, urate=COMPLETE["urate"] / 50)
    names = ["CRP", "urate"]
    result = run_predict(model_directory, rows, tmp_path, accepted_columns=names)
    assert result["status"].str.startswith("imputed: crp").all()
    assert result["survival_730"].notna().all()
    with pytest.warns(UserWarning):
        validation = es.validate(model_directory, rows, accept_columns=names, draws=10, **OUTCOME)
        assert validation.about.rows == len(rows)
        rows.attrs["accept_columns"] = names
        model = es.load_model(model_directory)
        np.testing.assert_allclose(model.predict_survival(rows)[:, 0], result["survival_730"])
        audit = es.audit(rows, risk=model, horizons=730, draws=10, **OUTCOME)
    assert "Some rows are unlike the development rows." in audit.about.notes


def test_the_command_takes_accepted_columns(tmp_path):
    es.CoxPH().fit(*x_and_y(TRAINING)).save(tmp_path / "model")
    NEW.assign(crp=np.nan).to_csv(tmp_path / "new.csv", index=False)
    arguments = ("predict", "model", "new.csv", "--out", "out.csv")
    assert "--accept-column" in call(*arguments, cwd=tmp_path, expect=2)
    assert "Wrote 300 rows" in call(*arguments, "--accept-column", "crp", cwd=tmp_path)


def test_an_audit_applies_its_missing_values_to_an_equisurv_model(model_directory):
    rows = NEW.assign(albumin=NEW["albumin"].fillna(-9))
    options = {"risk": es.load_model(model_directory), "horizons": 730, "draws": 10, **OUTCOME}
    with pytest.raises(es.InputError, match="'albumin' is far from"):
        es.audit(rows, **options)
    result = es.audit(rows, missing_values={"albumin": -9}, **options)
    pd.testing.assert_frame_equal(result.estimates, es.audit(NEW, **options).estimates)


def test_a_mitigation_reports_its_status_and_refuses_other_codes(tmp_path):
    cohort = TRAINING.assign(risk=np.random.default_rng(0).uniform(0.3, 0.6, len(TRAINING)))
    cohort.loc[:11, "grade"] = list("uvwxyz" * 2)
    options = {"protected": "grade", "risk": "risk", "label": "died"}
    es.mitigate(cohort, method="recalibration", **options).save(tmp_path / "mitigation")
    rows = pd.DataFrame({"risk": [0.4, 0.95, 0.4, 0.4], "grade": ["low", "low", "new", None]})
    assert list(run_predict(tmp_path / "mitigation", rows, tmp_path)["status"]) == [
        "ok",
        "extrapolated: risk",
        "imputed: grade (unknown category)",
        "imputed: grade",
    ]
    with pytest.raises(es.InputError, match=r"'grade' has the levels .* here, and had"):
        run_predict(tmp_path / "mitigation", cohort.assign(grade=cohort["ecog"]), tmp_path)


def test_unicode_forms_of_a_new_category_count_as_one(model_directory, tmp_path):
    rows = COMPLETE.head(6).assign(grade=["\u00e9lev\u00e9", "e\u0301leve\u0301"] * 3)
    statuses = run_predict(model_directory, rows, tmp_path)["status"]
    assert set(statuses) == {"imputed: grade (unknown category)"}
