"""Columns and tables that do not mean what they seem to."""

import numpy as np
import pandas as pd
import pytest
from tables import ROLES, clinic, cohort_of, x_and_y

import equisurv as es
from equisurv.io.missing_codes import find_codes

RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 70, 400)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*AGES, 999], [999]),
        ([*AGES, -9], [-9]),
        ([*AGES, -1, -1], [-1]),
        ([*AGES, 888, 9999], [888, 9999]),
        ([*AGES, *[99] * 8], [99]),
        ([*RNG.normal(size=400), -99, 99.9], [-99, 99.9]),
        ([0, 1] * 100 + [9], [9]),
        ([*RNG.integers(20, 1500, 400), *[999] * 30], [999]),
        ([0, 1] * 100 + [8] * 20, [8]),
        ([0, 1] * 100 + [-1] * 20, [-1]),
        ([*range(6)] * 50 + [9] * 30, [9]),
        ([*RNG.integers(60, 500, 400), 999], [999]),
        ([*RNG.integers(30, 99, 400), *[99] * 60], [99]),
        ([*RNG.integers(150, 195, 400), *[99] * 20], [99]),
        ([*RNG.integers(40, 100, 400)], []),
        ([*RNG.integers(88, 101, 400)], []),
        ([*RNG.integers(1, 3000, 4000)], []),
        ([*RNG.poisson(1.5, 400), 9], []),
        ([-1, 0, 1] * 100, []),
        ([*RNG.integers(-12, 12, 400)], []),
        ([*RNG.integers(100, 180, 400), 99, 88], []),
    ],
)
def test_codes_are_told_from_measurements(values, codes):
    assert find_codes(pd.Series(values)) == codes


def every_entry_point(frame, folder, **options):
    """The same table through `run`, an estimator, the audit and a mitigation."""
    scored = {"risk": "risk", "horizons": 700} | ROLES | {"protected": ["age:60"]} | options
    data = frame.assign(risk=np.linspace(0.1, 0.9, len(frame)))
    return [
        lambda: cohort_of(frame, folder, **options),
        lambda: es.CoxPH(**options).fit(*x_and_y(frame)),
        lambda: es.audit(data, draws=10, **scored),
        lambda: es.mitigate(data, method="shrinkage", **scored),
    ]


def test_a_code_is_refused_everywhere_until_it_is_named(tmp_path):
    frame = clinic()
    frame.loc[7, "age"] = 999
    for attempt in every_entry_point(frame, tmp_path):
        with pytest.raises(es.InputError, match=r"'age' holds 999 .*--missing-value 'age=999'"):
            attempt()
    cohort, model, *_ = (
        each() for each in every_entry_point(frame, tmp_path, missing_values={"age": 999})
    )
    assert cohort.covariates["age"].isna().sum() == 1
    assert model.coef_["age"] == pytest.approx(
        es.CoxPH().fit(*x_and_y(clinic())).coef_["age"], rel=0.02
    )
    with pytest.warns(UserWarning, match="'age' is missing in 1 row"):
        np.testing.assert_array_equal(
            model.predict(frame[7:8]), model.predict(frame[7:8].assign(age=np.nan))
        )
    assert cohort_of(frame, tmp_path, missing_values=["age="]).covariates["age"].max() == 999
    assert cohort_of(frame, tmp_path, missing_values=["*=999"]).covariates["age"].max() < 999


def intervals(frame):
    pieces = frame.assign(patient=frame.index).loc[frame.index.repeat(np.ceil(frame["days"] / 400))]
    opens = pieces.groupby("patient").cumcount() * 400
    closes = np.minimum(opens + 400, pieces["days"])
    died = pieces["died"] * (closes == pieces["days"])
    return pieces.assign(opens=opens, days=closes, died=died).reset_index(drop=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.sample(frac=1, random_state=0), "start-stop.*'opens'"),
        (lambda rows: rows.assign(days=rows["days"] - rows["opens"]), "start-stop.*'opens'"),
        (
            lambda rows: rows.drop(columns="patient").rename(columns={"opens": "t0"}),
            "start-stop.*'t0'",
        ),
        (lambda rows: rows.drop(columns="patient").sample(frac=1, random_state=0), "'opens'"),
        (
            lambda rows: (
                clinic()
                .loc[rows["patient"]]
                .assign(id=rows["patient"].array, day=rows["opens"].array)
                .reset_index(drop=True)
            ),
            "outcome for every 'day'",
        ),
        (lambda rows: rows.drop(columns="opens"), "a row for each visit or interval"),
    ],
)
def test_start_stop_tables_are_refused_everywhere(tmp_path, change, message):
    for attempt in every_entry_point(change(intervals(clinic())), tmp_path):
        with pytest.raises(es.InputError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("etype", [1, 2]),
        ("kind", ["OS", "DFS"]),
        ("what", ["Overall survival", "Relapse-free survival"]),
    ],
)
def test_stacked_endpoints_are_refused_until_one_is_chosen(tmp_path, name, values):
    frame = pd.concat(
        clinic(seed=seed).assign(subject=range(500), **{name: value})
        for seed, value in enumerate(values)
    ).reset_index(drop=True)
    for attempt in every_entry_point(frame, tmp_path):
        with pytest.raises(es.InputError, match=f"--where '{name}={values[0]}'"):
            attempt()
    chosen = cohort_of(frame, tmp_path, where=[f"{name}={values[1]}"])
    np.testing.assert_array_equal(chosen.time, clinic(seed=1)["days"])
    assert list(chosen.covariates) == ["age", "sex"]


def test_two_eyes_of_one_patient_are_a_cluster_and_no_other_shape(tmp_path):
    frame = clinic().assign(patient=np.arange(500) // 2, eye=["left", "right"] * 250)
    assert cohort_of(frame, tmp_path).patients.count(np.arange(500)) == 250


def test_numbers_whose_difference_is_the_time_give_it_away(tmp_path):
    frame = clinic().assign(first=np.random.default_rng(0).uniform(2005, 2020, 500).round(2))
    frame["last"] = (frame["first"] + frame["days"] / 365.25).round(2)
    assert list(cohort_of(frame, tmp_path).covariates) == ["age", "sex", "first"]


@pytest.mark.parametrize("tick", [1, "x", "Yes", True])
def test_ticked_and_blank_differ(tmp_path, tick):
    is_ticked = np.arange(500) % 3 == 0
    frame = clinic(effect=1.0 * is_ticked).assign(copd=pd.Series([tick] * 500).where(is_ticked))
    np.testing.assert_array_equal(cohort_of(frame, tmp_path).covariates["copd"], is_ticked)
    model = es.CoxPH().fit(*x_and_y(frame))
    assert model.coef_["copd"] == pytest.approx(1, abs=0.25)
    blank, zero, no, ticked = (
        model.predict(frame[:1].assign(copd=value)).item() for value in (None, 0, "no", tick)
    )
    assert blank == zero == no < ticked


def test_coefficients_that_the_data_cannot_determine_are_named(tmp_path):
    frame = clinic().assign(kg=np.random.default_rng(1).normal(75, 12, 500).round(1))
    frame = frame.assign(lb=(frame["kg"] * 2.2046).round(), is_woman=frame["sex"] == "female")
    frame["cured"] = frame.index.isin(frame.index[frame["died"] == 0][:12])
    with pytest.warns(UserWarning, match="no finite maximum likelihood estimate: cured"):
        model = es.CoxPH().fit(*x_and_y(frame))
    with (
        pytest.warns(UserWarning, match="no finite maximum likelihood estimate: cured"),
        pytest.warns(UserWarning, match="cannot determine.*sex=male, kg, lb, is_woman, cured"),
    ):
        found = model.coef_
    assert list(found.dropna().index) == ["age"]
    assert "sex=male, kg, lb, is_woman" in cohort_of(frame, tmp_path).about.notes[-2]


def test_rows_that_are_labelled_in_another_order_are_refused():
    frame = clinic().sample(frac=1, random_state=0)
    X, y = x_and_y(frame)
    other, survival = X["sex"].sort_index(), pd.Series(0.5, X.index)
    attempts = [
        lambda: es.DeepPseudo(penalty="group").fit(X, y, sensitive_features=other),
        lambda: es.DeepPseudo().fit(X, y, patients=other),
        lambda: es.FairClassifier().fit(X, frame["died"].sort_index()),
        lambda: es.metrics.group_fairness(survival, other),
        lambda: es.metrics.concordance_td(frame["days"], frame["died"].sort_index(), survival, [9]),
    ]
    for attempt in attempts:
        with pytest.raises(es.InputError, match="different indexes"):
            attempt()


@pytest.mark.parametrize(
    "model",
    [
        es.DeepPseudo(fairness_weight=0.1),
        es.PseudoNAM(penalty="group", alpha=0.5),
        es.CoxPH(fairness_weight=2),
        es.CoxPH(penalty="individual", ridge=0.1),
        es.CoxPH(weight_decay=0.1),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(model):
    with pytest.raises(es.InputError, match="would do nothing"):
        model.fit(*x_and_y(clinic()))


@pytest.mark.parametrize(
    "measure",
    [
        es.metrics.concordance_td,
        es.metrics.integrated_brier_score,
        es.metrics.cumulative_dynamic_auc,
    ],
)
def test_risks_do_not_pass_for_survival(measure):
    X, y = x_and_y(clinic())
    risk = 1 - es.CoxPH(horizons=[300, 900]).fit(X, y).predict_survival(X)
    with pytest.raises(es.InputError, match="Pass 1 - risk"):
        measure(y["time"], y["event"], risk, [300, 900])
    with pytest.warns(UserWarning, match="pass 1 - risk"):
        measure(y["time"], y["event"], risk[:, 1], [900])


def test_a_mitigation_refuses_risks_that_fall_with_time():
    frame = clinic().assign(early=0.4, late=0.3)
    with pytest.raises(es.InputError, match="Risk falls with time"):
        es.mitigate(frame, method="rank_map", risk=["early", "late"], horizons=[300, 900], **ROLES)


def test_delayed_entry_in_whole_years_is_not_taken_for_intervals(tmp_path):
    frame = clinic().assign(entry=np.arange(500) % 3)
    frame["days"] = frame["entry"] + np.ceil(frame["days"] / 365)
    assert len(cohort_of(frame, tmp_path, entry="entry")) == 500


def test_a_field_that_speaks_of_censoring_is_not_taken_for_the_event():
    X, y = x_and_y(clinic())
    with pytest.raises(es.InputError, match="'censored' seems to mark"):
        es.CoxPH().fit(X, y.astype([("censored", bool), ("time", float)]))
