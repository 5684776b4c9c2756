"""A saved model's curves identify no patient, and its risks at the horizons are unchanged."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT
from curve_decoding import count_recovered_patients, decode_patients, read_curves
from safetensors.numpy import load_file

import equisurv as es
from equisurv.io.sealed import sealed

COVARIATES = ["age", "sex", "grade"]
HORIZONS = [365, 1461]
FIXTURES = CHECKOUT / "tests/fixtures"

pytestmark = pytest.mark.filterwarnings("ignore:.*outside its usual range")


def simulate_patients(row_count=700, competing_rate=0.0, seed=0):
    """Return patients with discrete covariates, and times in whole days."""
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame(
        {
            "age": rng.integers(40, 86, row_count),
            "sex": rng.choice(["F", "M"], row_count),
            "grade": rng.choice(["low", "medium", "high"], row_count),
        }
    )
    log_hazard = 0.04 * (patients["age"] - 60) + 0.4 * (patients["sex"] == "M")
    log_hazard += 0.7 * (patients["grade"] == "high")
    censoring_time = rng.uniform(1500, 4000, row_count)
    event_time = rng.exponential(4000 * np.exp(-log_hazard))
    competing_time = rng.exponential(np.exp(-0.03 * (patients["age"] - 60)))
    times = np.array([censoring_time, event_time, competing_time / (competing_rate + 1e-12)])
    return patients.assign(days=np.ceil(times.min(axis=0)), cause=times.argmin(axis=0))


def fit_estimator(estimator, patients):
    y = es.outcome(
        patients["days"], patients["cause"] == 1, patients["cause"] == 2, patients.get("entry")
    )
    return estimator.fit(
        patients[COVARIATES], y, patients=patients.get("id"), sample_weight=patients.get("weight")
    )


def count_decoded_patients(directory, patients):
    return count_recovered_patients(decode_patients(directory), patients, "days")


def find_knots(times, values):
    """Return the times at which a piecewise linear curve's slope changes, and both ends."""
    slopes = np.diff(values) / np.diff(times)
    is_knot = ~np.isclose(slopes[1:], slopes[:-1], rtol=1e-8, atol=1e-14)
    return times[np.concatenate([[True], is_knot, [True]])]


def count_patients_between(knots, events):
    patient_ids = events.get("id", events.index.to_series())
    return patient_ids.groupby(pd.cut(events["days"], knots), observed=False).nunique().to_numpy()


def rewrite_as_format_2(directory):
    """Turn a model saved with min_group=1 into what format 2 stored with min_group=10."""
    path = directory / "model.json"
    content = json.loads(path.read_text())
    for key in ("equisurv", "format", "checksum"):
        del content[key]
    content["schema"]["min_group"] = 10
    for network in [content["network"], *content["network"].get("members", [])]:
        del network["has_interpolated_baseline"]
        del network["allows_any_time"]
    path.write_text(json.dumps(sealed("model", 2, content)))


@pytest.mark.parametrize("competing_rate", [0, 1 / 6000])
@pytest.mark.parametrize(
    ("estimator_type", "parameters"),
    [(es.CoxPH, {}), (es.SplineCox, {}), (es.SuperLearner, {"max_epochs": 1})],
)
def test_decoder_recovers_patients_only_from_unmerged_steps(
    estimator_type, parameters, competing_rate, tmp_path
):
    patients = simulate_patients(competing_rate=competing_rate)
    for min_group in (1, 10):
        estimator = estimator_type(horizons=HORIZONS, min_group=min_group, **parameters)
        fit_estimator(estimator, patients).save(tmp_path / str(min_group))
    assert count_decoded_patients(tmp_path / "1", patients) > 50
    assert count_decoded_patients(tmp_path / "10", patients) == 0

    rewrite_as_format_2(tmp_path / "1")
    assert count_decoded_patients(tmp_path / "1", patients) > 50
    old_model = es.load_model(tmp_path / "1")
    old_model.save(tmp_path / "1")
    assert count_decoded_patients(tmp_path / "1", patients) == 0
    X = patients[COVARIATES]
    resaved_risks = es.load_model(tmp_path / "1").predict_risk(X)
    np.testing.assert_allclose(resaved_risks, old_model.predict_risk(X), atol=2e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        es.CoxPH(horizons=HORIZONS),
        es.CoxPH(horizons=HORIZONS, min_group=25),
        es.SplineCox(horizons=HORIZONS),
        es.DeepCox(horizons=HORIZONS, max_epochs=1),
        es.PseudoNAM(horizons=HORIZONS, max_epochs=1),
        es.SuperLearner(horizons=HORIZONS, max_epochs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_knots_are_min_group_patients_apart_in_all_designs(estimator, tmp_path):
    patients = simulate_patients(900, competing_rate=1 / 6000)
    rng = np.random.default_rng(1)
    patients["weight"] = rng.uniform(1, 3, len(patients))
    patients["entry"] = np.floor(patients["days"] * rng.uniform(-1, 0.5, len(patients))).clip(0)
    patients["id"] = patients["days"].rank(method="first") // 2  # pairs with adjacent times
    fit_estimator(estimator, patients).save(tmp_path)

    for prefix, (times, values) in read_curves(tmp_path).items():
        assert not np.isin(np.setdiff1d(times, HORIZONS), patients["days"]).any()
        if isinstance(estimator, es.PseudoNAM) or prefix in ("networks/", "forest/"):
            values = np.diff(-np.expm1(-values), axis=1, prepend=0)
        for cause in (1, 2):
            knots = find_knots(times, values[:, cause - 1])
            counts = count_patients_between(knots, patients[patients["cause"] == cause])
            assert len(counts) > 2
            assert counts[counts > 0].min() >= estimator.min_group

    copy = es.load_model(tmp_path)
    X = patients[COVARIATES]
    np.testing.assert_allclose(copy.predict_risk(X), estimator.predict_risk(X), atol=2e-6)
    np.testing.assert_allclose(copy.predict_survival(X), estimator.predict_survival(X), atol=1e-9)
    if hasattr(copy, "predict_risk_interval"):
        expected_bounds = estimator.predict_risk_interval(X)
        np.testing.assert_allclose(copy.predict_risk_interval(X), expected_bounds, atol=1e-5)
    if not isinstance(estimator, es.PseudoNAM):
        times = np.linspace(0, 3000, 301)
        risks = copy.predict_risk(X, times)
        assert np.diff(risks).min() > -1e-12
        assert np.abs(risks - estimator.predict_risk(X, times)).mean() < 0.01


def test_forest_curves_have_min_group_events_between_their_times(tmp_path):
    patients = simulate_patients(200, competing_rate=1 / 20000)
    estimator = es.SuperLearner(horizons=[1000, 1005, 1010], max_epochs=1)
    fit_estimator(estimator, patients).save(tmp_path)
    members = json.loads((tmp_path / "model.json").read_text())["network"]["members"]
    for member in members[1:]:
        times = np.array(member["horizons"])
        assert count_patients_between([0, *times], patients.query("cause == 1")).min() >= 10
        assert not np.isin(np.setdiff1d(times, estimator.horizons), patients["days"]).any()
    leaves = load_file(tmp_path / "weights.safetensors")["forest/network/values"]
    competing_incidence = np.subtract(*np.hsplit(leaves, 2))
    # Each tree's leaves differ only at the few times that 10 competing events separate.
    leaf_count = load_file(tmp_path / "weights.safetensors")["forest/network/leaf"].max()
    first_fold = competing_incidence[: leaf_count // 6]
    rank = np.linalg.matrix_rank(first_fold - first_fold.mean(axis=0), tol=1e-4)
    assert rank <= (patients["cause"] == 2).sum() // 10 < len(times)


def test_daily_horizons_do_not_restore_the_steps(tmp_path):
    patients = simulate_patients()
    X = patients[COVARIATES]
    horizons = list(range(1, 400))
    for min_group in (1, 10):
        estimator = fit_estimator(es.CoxPH(horizons=horizons, min_group=min_group), patients)
        estimator.save(tmp_path / str(min_group))
    assert count_decoded_patients(tmp_path / "1", patients) > 50
    assert count_decoded_patients(tmp_path / "10", patients) == 0
    copy = es.load_model(tmp_path / "10")
    np.testing.assert_allclose(copy.predict_risk(X), estimator.predict_risk(X), atol=1e-3)
    expected_bounds = estimator.predict_risk_interval(X)
    np.testing.assert_allclose(copy.predict_risk_interval(X), expected_bounds, atol=3e-3)


def test_covariance_does_not_separate_two_events_before_a_horizon(tmp_path):
    patients = simulate_patients().sort_values("days", ignore_index=True)
    patients.loc[:1, "days"] = [0.2, 0.4]

    def compute_decoding_error(min_group):
        """Solve the sums of the two increments and of their squares for the first departure."""
        estimator = fit_estimator(es.CoxPH(horizons=[0.5], min_group=min_group), patients)
        estimator.save(tmp_path / str(min_group))
        arrays = load_file(tmp_path / str(min_group) / "weights.safetensors")
        covariance = arrays["covariance"][0]
        hazard = np.interp(0.5, arrays["baseline_times"], arrays["baseline_hazard"][:, 0])
        cross_covariance = covariance[-1, :-1]
        explained = cross_covariance @ np.linalg.solve(covariance[:-1, :-1], cross_covariance)
        difference = np.sqrt(abs(2 * (covariance[-1, -1] - explained) - 1))
        departure = 2 / hazard * (1 / (1 - difference) - 1 / (1 + difference))
        return abs(departure / np.exp(estimator.predict(patients[:1][COVARIATES])[0]) - 1)

    assert compute_decoding_error(1) < 1e-5
    assert compute_decoding_error(10) > 0.05


@pytest.mark.parametrize("estimator_type", [es.CoxPH, es.SplineCox])
def test_rare_competing_event_has_no_coefficients(estimator_type, tmp_path):
    patients = simulate_patients()
    patients.loc[patients.query("days < 1000").index[0], "cause"] = 2
    patients["weight"] = 1 + patients.index % 2
    fit_estimator(estimator_type(horizons=HORIZONS), patients).save(tmp_path)
    arrays = load_file(tmp_path / "weights.safetensors")
    assert not arrays["network/weight0"][..., 1].any()
    assert not arrays["covariance"][1, : -len(HORIZONS)].any()
    if estimator_type is es.CoxPH:
        with pytest.warns(UserWarning, match="fitted without covariates"):
            assert es.load_model(tmp_path).competing_coef_.isna().all()


def test_model_of_fewer_than_min_group_events_is_not_saved(tmp_path):
    patients = simulate_patients(200)
    patients.loc[patients["cause"].cumsum() > 9, "cause"] = 0
    estimator = fit_estimator(es.CoxPH(), patients)
    with pytest.raises(es.InputError, match="Fewer than min_group=10 patients had the event"):
        estimator.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_incidence_at_horizons_is_unchanged_for_extreme_hazards(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"score": rng.normal(size=300)})
    times = rng.exponential(np.exp(-np.outer([4, 3], X["score"])))
    y = es.outcome(times.min(axis=0), times[0] < times[1], times[1] < times[0])
    estimator = es.CoxPH(keep=["score"]).fit(X, y)
    estimator.save(tmp_path)
    risks = es.load_model(tmp_path).predict_risk(X)
    np.testing.assert_allclose(risks, estimator.predict_risk(X), atol=1e-5)


def test_tied_times_stay_exact(tmp_path):
    patients = simulate_patients(2000)
    patients["days"] = (patients["days"] // 365).clip(upper=8)
    estimator = fit_estimator(es.CoxPH(horizons=[5]), patients)
    estimator.save(tmp_path)
    X = patients[COVARIATES]
    years = np.arange(9)
    risks = es.load_model(tmp_path).predict_risk(X, years)
    np.testing.assert_allclose(risks, estimator.predict_risk(X, years), atol=1e-12)


def test_early_events_are_not_spread_over_a_long_event_free_period(tmp_path):
    patients = simulate_patients(300).assign(cause=0, days=lambda rows: 2000.0 + rows.index)
    patients.loc[:14, "cause"] = 1
    patients.loc[:14, "days"] = np.arange(1, 16)
    fit_estimator(es.CoxPH(horizons=[1800]), patients).save(tmp_path)
    risks = es.load_model(tmp_path).predict_risk(patients[COVARIATES], [30])
    assert risks.mean() == pytest.approx(15 / 300, abs=0.003)


def test_saved_survival_functions_equal_predict_survival(tmp_path):
    patients = simulate_patients()
    fit_estimator(es.CoxPH(), patients).save(tmp_path)
    copy = es.load_model(tmp_path)
    X = patients[:5][COVARIATES]
    times = np.linspace(0, 3000, 50)
    values = [function(times) for function in copy.predict_survival_function(X)]
    np.testing.assert_allclose(values, copy.predict_survival(X, times), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "rows_file"),
    [
        ("models_v1/CoxPH", "models_v1/rows.csv"),
        ("models_v1/PseudoNAM", "models_v1/rows.csv"),
        ("models_v2/CoxPH", "models_v1/rows.csv"),
        ("models_v2/DNNSurv", "models_v1/rows.csv"),
        ("designs_v2/CoxPH", "designs_v2/rows.csv"),
        ("designs_v2/PseudoNAM", "designs_v2/rows.csv"),
        ("study_v2/models/SuperLearner", "study_v2/rows.csv"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* a typical training value was imputed")
def test_saving_an_older_model_merges_its_steps(name, rows_file, tmp_path):
    old_model = es.load_model(FIXTURES / name)
    old_model.save(tmp_path / "once")
    es.load_model(tmp_path / "once").save(tmp_path / "twice")
    old_times = read_curves(FIXTURES / name)[""][0]
    for times, _ in read_curves(tmp_path / "once").values():
        assert len(times) <= 4 + len(old_times) // 10
        assert not np.isin(np.setdiff1d(times, old_model.horizons_), old_times).any()
        assert times[-1] < old_times[-1]
    description = json.loads((tmp_path / "once/model.json").read_text())
    for member in description["network"].get("members", []):
        assert not np.isin(np.setdiff1d(member["horizons"], old_model.horizons_), old_times).any()
    np.testing.assert_equal(read_curves(tmp_path / "twice"), read_curves(tmp_path / "once"))
    rows = pd.read_csv(FIXTURES / rows_file)
    risks = es.load_model(tmp_path / "twice").predict_risk(rows)
    np.testing.assert_allclose(risks, old_model.predict_risk(rows), atol=2e-6)
