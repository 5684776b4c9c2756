"""Monotone likelihood and separation: a warning from `fit`, and Firth's penalised estimates."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import equisurv as es
from equisurv.models import cox_table
from equisurv.models.cox_uncertainty import risk_intervals
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import OWN_MODELS
from equisurv.studies.user_study.study_cohort import read_study_cohort

MARKER_COUNT = 15
WARNING = r"no finite maximum likelihood estimate: marker\."
COVARIATES = ["age", "marker"]


def simulate_patients(row_count=300, seed=0):
    """The first `MARKER_COUNT` patients have the marker, and none of them has the event."""
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, row_count).round()
    event_time = rng.exponential(8 * np.exp(-0.04 * (age - 60)))
    censoring_time = rng.uniform(3, 12, row_count)
    marker = (np.arange(row_count) < MARKER_COUNT) * 1
    event_time[marker == 1] = np.inf
    return pd.DataFrame(
        {
            "age": age,
            "marker": marker,
            "sex": rng.choice(["F", "M"], row_count),
            "years": np.minimum(event_time, censoring_time).round(1) + 0.1,
            "died": (event_time <= censoring_time) * 1,
        }
    )


def fit_with_warning(estimator, patients, columns=COVARIATES, pattern=WARNING, **arguments):
    y = es.outcome(patients["years"], patients["died"], entry=patients.get("entry"))
    with pytest.warns(UserWarning, match=pattern):
        return estimator.fit(patients[columns], y, **arguments)


def maximize_by_brute_force(objective, size):
    options = {"xatol": 1e-7, "fatol": 1e-11, "maxiter": 2000}
    return minimize(
        lambda b: -objective(b), np.zeros(size), method="Nelder-Mead", options=options
    ).x


def compute_penalized_cox_likelihood(coefficients, patients, ties):
    """Loop over the risk sets, following the definitions."""
    x = patients[COVARIATES].to_numpy(float) - [60, 0]
    times = patients["years"].to_numpy()
    entries = patients["entry"].to_numpy()
    is_event = patients["died"].to_numpy() == 1
    log_likelihood = (x[is_event] @ coefficients).sum()
    information = np.zeros((2, 2))
    for time in np.unique(times[is_event]):
        is_tied = is_event & (times == time)
        for rank in range(is_tied.sum()):
            removed_fraction = rank / is_tied.sum() if ties == "efron" else 0
            weights = ((times >= time) & (entries < time)) - removed_fraction * is_tied
            weights = weights * np.exp(x @ coefficients)
            log_likelihood -= np.log(weights.sum())
            information += np.cov(x.T, aweights=weights, ddof=0)
    return log_likelihood + np.log(np.linalg.det(information)) / 2


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_maximizes_firths_penalized_likelihood(ties):
    patients = simulate_patients(120)
    patients["entry"] = np.where(patients.index % 3 == 0, patients["years"] // 2, 0)
    model = fit_with_warning(es.CoxPH(horizons=[5], ties=ties), patients)
    expected = maximize_by_brute_force(
        lambda coefficients: compute_penalized_cox_likelihood(coefficients, patients, ties), 2
    )
    scores = model.predict(pd.DataFrame({"age": [60, 61, 60], "marker": [0, 0, 1]}))
    np.testing.assert_allclose(scores[1:] - scores[0], expected, atol=1e-5)


def test_logistic_maximizes_firths_penalized_likelihood(tmp_path):
    patients = simulate_patients()
    patients.drop(columns="years").to_csv(tmp_path / "data.csv", index=False)
    cohort = read_study_cohort(path=tmp_path / "data.csv", label="died", protected=["sex"])
    assert any("maximum likelihood estimate: marker." in note for note in cohort.about.notes)
    x = np.column_stack(
        [patients["age"] - 60, patients["marker"], patients["sex"] == "M", np.ones(len(patients))]
    )

    def compute_objective(coefficients):
        risks = expit(x @ coefficients)
        information = x.T @ (x * (risks * (1 - risks))[:, None])
        log_likelihood = np.log(np.where(patients["died"], risks, 1 - risks)).sum()
        return log_likelihood + np.log(np.linalg.det(information)) / 2

    model = fit_model(OWN_MODELS["Logistic"], cohort, horizons=[0.5])
    rows = pd.DataFrame({"age": [60, 61, 60, 60], "marker": [0, 0, 1, 0], "sex": list("FFFM")})
    log_odds = -model.predictor.outputs(model.encoder.encode(rows))[:, 0]
    expected = maximize_by_brute_force(compute_objective, 4)
    np.testing.assert_allclose(log_odds[1:] - log_odds[0], expected[:3], atol=1e-5)
    lower, upper = risk_intervals(model.predictor, model.encoder.encode(rows))[2, :, 0]
    assert 0.0005 < lower < 0.15 < upper < 0.6
    assert "Firth" in " ".join(cox_table.table_cautions(model, 0))
    spline_model = fit_model(OWN_MODELS["SplineLogistic"], cohort, horizons=[0.5])
    assert spline_model.about["separated"] == [["marker"]]


@pytest.mark.parametrize("estimator_type", [es.CoxPH, es.SplineCox])
@pytest.mark.parametrize("coding", ["number", "level", "reference level"])
def test_risks_are_what_15_patients_support(estimator_type, coding):
    patients = simulate_patients()
    labels = {"number": [0, 1], "level": ["a", "b"], "reference level": ["b", "a"]}[coding]
    patients["marker"] = np.take(labels, patients["marker"])
    model = fit_with_warning(estimator_type(horizons=[5]), patients)
    carriers = patients[:MARKER_COUNT]
    assert 0.01 < model.predict_risk(carriers).mean() < 0.3
    assert 0.1 < model.predict_risk_interval(carriers)[1].mean() < 0.6


def test_summary_reports_separation_and_does_not_call_predictions_sound(tmp_path):
    fit_with_warning(es.CoxPH(), simulate_patients()).save(tmp_path)
    with pytest.warns(UserWarning) as records:
        table = es.load_model(tmp_path).summary()
    messages = " ".join(str(record.message) for record in records)
    assert "Firth" in messages
    assert "sound" not in messages
    assert table["hazard_ratio"].isna().tolist() == [False, True]


def test_scale_of_weights_has_no_effect():
    patients = simulate_patients()
    weights = 1.0 + patients.index.to_numpy() % 3
    risks = [
        fit_with_warning(es.CoxPH(), patients, sample_weight=weights * scale).predict_risk(patients)
        for scale in (0.01, 1, 1e5)
    ]
    np.testing.assert_allclose(risks[0], risks[1], atol=1e-5)
    np.testing.assert_allclose(risks[2], risks[1], atol=1e-5)


@pytest.mark.parametrize("row_count", [300, 60_000])
def test_separation_by_a_combination_of_columns_is_detected(row_count):
    patients = simulate_patients(row_count)
    patients["first"] = patients.index // 2 % 3
    patients["second"] = patients["first"] + patients["marker"]
    pattern = r"estimate: first, second\."
    model = fit_with_warning(es.CoxPH(horizons=[5]), patients, ["age", "first", "second"], pattern)
    assert 0.01 < model.predict_risk(patients[:MARKER_COUNT]).mean() < 0.06


def test_duplicated_marker_gives_the_same_risks():
    patients = simulate_patients()
    patients["copy"] = 2 * patients["marker"]
    expected = fit_with_warning(es.CoxPH(), patients).predict_risk(patients)
    model = fit_with_warning(es.CoxPH(), patients, [*COVARIATES, "copy"], "marker, copy")
    np.testing.assert_allclose(model.predict_risk(patients), expected, atol=0.005)


def test_each_cause_is_tested_separately():
    patients = simulate_patients(600)
    is_competing = (patients["died"] == 1) & (patients.index % 3 == 0)
    is_event = ((patients["died"] == 1) & ~is_competing) | (patients.index < 5)
    y = es.outcome(patients["years"], is_event, is_competing)
    with pytest.warns(UserWarning, match=f"on the competing event have {WARNING}"):
        model = es.CoxPH().fit(patients[COVARIATES], y)
    single_cause = es.CoxPH().fit(patients[COVARIATES], es.outcome(patients["years"], is_event))
    np.testing.assert_allclose(model.coef_, single_cause.coef_, rtol=1e-9)
    carriers = patients[:MARKER_COUNT]
    competing_risk = 1 - model.predict_survival(carriers) - model.predict_risk(carriers)
    assert competing_risk[:, -1].mean() > 0.01


def test_one_event_among_the_carriers_gives_no_warning():
    patients = simulate_patients()
    patients.loc[0, "died"] = 1
    model = es.CoxPH().fit(patients[COVARIATES], es.outcome(patients["years"], patients["died"]))
    assert model.coef_.notna().all()
    assert not model.model_.predictor.uses_firth
