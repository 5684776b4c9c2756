"""Scores, arrays, fitted models, no groups, misnamed columns and few clusters."""

import warnings

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

import equisurv as es
from equisurv.io.level_order import in_natural_order
from equisurv.io.time_units import time_text


def test_a_score_gets_the_ranks_and_rates_of_its_risk_and_nothing_else(patients, survive, tmp_path):
    data = patients.assign(points=(patients["risk"] * 100).round() - 50)
    of_risk = survive(data, censoring="group").estimates.set_index(["group", "metric"])
    result = survive(data, risk=(), score="points", threshold=-10, censoring="group")
    found = result.estimates.set_index(["group", "metric"]).drop("threshold", level=1)
    assert_frame_equal(found, of_risk.loc[found.index], atol=1e-6)
    metrics = set(result.estimates["metric"]) | set(result.gaps["metric"])
    assert {"auc", "concordance", "harrell_c", "fnr", "ppv"} <= metrics
    assert not metrics & {
        "expected",
        "brier",
        "ici",
        "calibration",
        "calibration_slope",
        "net_benefit",
    }
    assert (
        "is a score" in result.verdict[0] and "a score of -10" in result.save(tmp_path).read_text()
    )
    assert "was not measured" in result.breaches(["calibration=0.1"])[0]


def test_a_score_and_a_risk_are_compared_by_their_ranks(patients, survive, cell, tmp_path):
    result = survive(patients, score="x")
    assert abs(cell(result.model_differences, "auc", model="x").estimate) < 0.01
    cut = cell(result.estimates, "threshold", model="x").estimate
    assert cut == pytest.approx(patients["x"].mean(), abs=0.01)
    assert result.save(tmp_path).exists()


def test_the_default_threshold_is_the_observed_risk_for_all_models(patients, survive):
    data = patients.assign(half=patients["risk"] / 2)
    found = survive(data, risk=["risk", "half"], threshold=None).estimates.query("group == 'all'")
    (threshold,) = found.query("metric == 'threshold'")["estimate"].unique()
    assert threshold == pytest.approx(
        found.query("metric == 'observed'")["estimate"].iloc[0], abs=1e-3
    )


def test_no_attribute_gives_the_whole_samples_results(patients, survive, tmp_path):
    alone = survive(patients, protected=(), censoring="pooled", covariates="x", site="sex")
    beside = survive(patients, censoring="pooled", covariates="x").estimates.query(
        "attribute == 'all'"
    )
    assert_frame_equal(alone.estimates.iloc[:20, :5], beside.iloc[:20, :5])
    assert alone.gaps.empty and "o groups were compared" in alone.verdict[-1]
    assert "Decision curve" in alone.save(tmp_path, figures=True).read_text()


def test_arrays_follow_their_rows_through_filters(patients, survive):
    data, options = patients.sample(frac=1, random_state=0), {"where": {"sex": "f"}}
    expected = survive(data, **options).estimates
    for given in (data["risk"], data["risk"].to_numpy(), list(data["risk"]), data[["risk"]]):
        assert_frame_equal(survive(data, risk=given, **options).estimates, expected)
    assert_frame_equal(
        survive(data, risk=(), survival=1 - data["risk"], **options).estimates, expected
    )
    for given, message in (
        (patients["risk"], "different indexes"),
        (np.ones(5) / 2, "for 600 rows"),
        (np.full((600, 2), 0.5), "2 columns of predictions, for 1 horizons. Of predict_proba"),
        (data["risk"].mask(data["x"] > 2), "is missing in"),
        (data["x"], "from 0 to 1"),
    ):
        with pytest.raises(es.InputError, match=message):
            survive(data, risk=given)


def test_fitted_survival_models_predict_as_they_do_themselves(patients, survive, cell, tmp_path):
    import lifelines

    X, y = patients[["x"]], es.outcome(patients["time"], patients["event"])
    sksurv = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        cox = lifelines.CoxPHFitter().fit(patients, "time", "event", formula="x + race")
    ours = es.CoxPH().fit(X, y)
    risks = {
        "sksurv": [
            [1 - curve(time) for time in (6.5, 3)] for curve in sksurv.predict_survival_function(X)
        ],
        "lifelines": 1 - cox.predict_survival_function(patients, times=[3, 6.5]).to_numpy()[::-1].T,
        "ours": ours.predict_risk(X, [6.5, 3]),
    }
    models, options = {"sksurv": sksurv, "lifelines": cox, "ours": ours}, {"horizons": [6.5, 3]}
    expected = survive(patients, risk=risks, **options).estimates
    patients.to_csv(tmp_path / "d.csv", index=False)
    for data in (patients, tmp_path / "d.csv"):
        assert_frame_equal(survive(data, risk=models, **options).estimates, expected)
    scores = survive(patients, risk=(), score=[sksurv, cox, ours])
    assert scores.about.models == ["CoxPHSurvivalAnalysis", "CoxPHFitter", "CoxPH"]
    assert scores.estimates.query("metric == 'auc'")["estimate"].min() > 0.7
    with pytest.raises(es.InputError, match="one minus its survival"):
        survive(
            patients.assign(other=~patients["event"] & (patients["x"] > 0)),
            risk=cox,
            competing_column="other",
        )
    with pytest.raises(es.InputError, match="no column 'x'"):
        survive(patients.drop(columns="x"), risk=sksurv)


def test_a_classifiers_event_is_found_among_its_classes(patients, classify, cell):
    data = patients.assign(label=np.where(patients["label"], "event", "no event"))
    model = LogisticRegression().fit(data[["x"]].to_numpy(), data["label"])
    for given in ({"risk": model}, {"risk": (), "score": model}):
        assert cell(classify(data, covariates="x", **given).estimates, "auc").estimate > 0.7
    with pytest.raises(es.InputError, match="does not name its inputs"):
        classify(data, risk=model)


@pytest.mark.parametrize(
    ("name", "time", "horizon", "is_refused"),
    [
        ("risk_5y", "days", 365, True),
        ("risk_5y", "time", 365, True),
        ("Risk 10 year", "days", 1826, True),
        ("risk_5y", "months", 5, True),
        ("survival_365", "days", 1826, True),
        ("p_30d", "days", 365, True),
        ("risk_5y", "days", 1825, False),
        ("risk_5y", "time", 60, False),
        ("risk_5", "days", 1826, False),
        ("risk_2.5y", "months", 30, False),
        ("qrisk3", "days", 1826, False),
        ("risk_1", "days", 1826, False),
        ("model_7", "days", 1826, False),
    ],
)
def test_a_column_named_for_another_horizon_is_refused(
    patients, survive, name, time, horizon, is_refused
):
    data = patients[["event", "race"]].assign(
        **{name: patients["risk"], time: patients["time"] * horizon / 6}
    )
    options = {"risk": name, "time": time, "horizons": horizon, "protected": ()}
    if is_refused:
        with pytest.raises(es.InputError, match="is named for"):
            survive(data, **options)
    else:
        assert survive(data, **options).about.models == [name]


def test_few_clusters_are_called_clusters(patients, classify):
    with pytest.raises(es.InputError, match="'hospital' has too few clusters, 8"):
        classify(patients.assign(hospital=patients.index % 8), cluster="hospital")
    ward = patients["race"] + (patients.index % 12).astype(str)
    notes = set(classify(patients.assign(ward=ward), cluster="ward").estimates["note"])
    assert "not estimable: fewer than 20 clusters" in notes and "patients" not in str(notes)


def test_times_and_groups_carry_their_names(patients, survive):
    data = patients.assign(os_days=patients["time"] * 304.4, meno=(patients["sex"] == "f") * 1)
    data["risk"] /= 1 + 2 * data["meno"]
    said = str(survive(data, time="os_days", horizons=1826, protected="meno"))
    assert "By meno at 5 years" in said and "in meno = 1" in said
    assert "at 6 weeks" in str(survive(patients, time_unit="wk"))
    assert [
        time_text(*each) for each in ((60, "months"), (1000, "days"), (1, "weeks"), (70, "age"))
    ] == ["5 years", "1,000 days", "1 week", "age 70"]


@pytest.mark.parametrize(
    "levels",
    [
        ["<=20", "20-50", ">50"],
        ["under 40", "40 to 59", "60+", "Unknown"],
        ["Low risk", "Intermediate risk", "High risk"],
        ["stage I", "stage IIa", "stage IIb", "stage IV", "stage IX"],
        ["never", "former", "current"],
        ["site 2", "site 10"],
        ["Asian", "black", "Other", "White"],
    ],
)
def test_ordered_levels_sort_in_order(levels):
    assert in_natural_order(levels[::-1]) == levels
