"""One set of predictions has one value for each measure, whichever way it is asked for."""

import numpy as np
import pandas as pd
import pytest
from design_cohorts import outcome_options, simulate
from scipy.stats import zscore

import equisurv as es
from equisurv.auditing.auditor import audit_cohort
from equisurv.core.cohort import Cohort, Origin
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.models.splitting import split_cohort
from equisurv.studies.held_out import measure_test_rows
from equisurv.studies.prediction_files import HeldOut
from equisurv.studies.trade_off.frontier import all_variants, trace
from equisurv.studies.user_study.held_out_audit import held_out_data

ROLES = {"time": "time", "event": "event", "protected": "group"}


def patients(rows=2500, seed=0, follow_up_of_b=np.inf):
    """Tied times, and a group that is lost three times as fast. The risks are the true ones."""
    random = np.random.default_rng(seed)
    x, group = random.normal(size=rows), random.choice(["a", "b", "c"], rows)
    hazard = 0.1 * np.exp(0.8 * x + 0.5 * (group == "b"))
    death = np.ceil(random.exponential(1 / hazard))
    loss = np.ceil(random.exponential(np.where(group == "b", 10, 30)))
    loss = np.minimum(loss, np.where(group == "b", follow_up_of_b, np.inf))
    risks = {f"risk_{horizon}": 1 - np.exp(-hazard * horizon) for horizon in (3, 8)}
    frame = {"x": x, "group": group, "time": np.minimum(death, loss), "event": death <= loss}
    return pd.DataFrame(frame | risks)


def in_a_study(data, horizons):
    """The study's cohort, and the same risks as a model's held-out predictions."""
    groups = data[["group"]].astype("category")
    outcome = Outcome.of(data["time"].to_numpy(), data["event"].to_numpy())
    cohort = Cohort(data[["x"]].join(groups), outcome, groups, Origin(["group"]))
    (split,) = split_cohort(cohort, [0], validation=0.2, test=0.5, times=horizons)
    risk = data[[f"risk_{horizon}" for horizon in horizons]].to_numpy()
    parts = (split.validation, split.test)
    return cohort, HeldOut(split, *(Predictions(risk[p.index], np.array(horizons)) for p in parts))


@pytest.mark.parametrize("horizons", [[8], [3, 8]])
@pytest.mark.parametrize("follow_up_of_b", [np.inf, 5])
@pytest.mark.parametrize("censoring", ["group", "pooled"])
def test_every_interface_gives_one_value(horizons, follow_up_of_b, censoring):
    data, columns = patients(follow_up_of_b=follow_up_of_b), [f"risk_{h}" for h in horizons]
    _, fit = in_a_study(data, horizons)
    test, learning = data.iloc[fit.split.test.index], data.iloc[fit.split.train.index]
    survival, x = 1 - test[columns].to_numpy(), fit.split.test.x
    arrays, groups = (test["time"], test["event"], survival, horizons), test["group"]
    pairs = survival, x, test["time"], test["event"]
    found = {
        "metrics": {
            "brier": es.metrics.integrated_brier_score(*arrays, groups=groups, censoring=censoring),
            "auc": es.metrics.cumulative_dynamic_auc(*arrays, groups=groups, censoring=censoring),
            "cindex": es.metrics.concordance_td(*arrays),
            "f_g": es.metrics.group_fairness(survival, groups),
            "f_i": es.metrics.individual_fairness(survival, x),
            "f_ci": es.metrics.censoring_individual_fairness(*pairs),
            "f_cg": es.metrics.censoring_group_fairness(*pairs, groups),
        }
    }
    records = pd.DataFrame(measure_test_rows(fit, 0.01, False, censoring))
    study = records.set_index(["group", "metric"])["value"]
    found["study"] = study["all"].rename({"f_g_group": "f_g"}).to_dict()

    trained = {"plain": [fit], "ensemble": [fit]}
    traced = trace(
        all_variants(trained, {}, {"shrinkage": [0.2]}, censoring),
        chosen_by=[],
        alpha=0.01,
        as_in_paper=False,
        censoring=censoring,
    )
    frontier = pd.DataFrame(traced["measures"]).query("method == 'ensemble' and rows == 'test'")
    found["frontier"] = frontier.select_dtypes("number").iloc[0].to_dict()
    changes = pd.DataFrame(traced["changes"]).set_index(["group", "metric"])["before"]
    found["trade-off groups"] = changes["all"].to_dict()

    options = ROLES | {"risk": columns, "horizons": horizons, "censoring": censoring}
    result = es.mitigate(learning, test=test, method="shrinkage", covariates="x", **options)
    overall = result.overall.set_index("metric")["before"]
    found["mitigation"] = overall.drop("f_i").to_dict()
    by_group = result.groups.set_index(["group", "metric"])["before"]
    found["mitigation groups"] = by_group["all"].to_dict()

    audit = es.audit(test, **options, covariates="x", threshold=0.3, draws=20)
    estimates = audit.estimates.groupby(["group", "metric"])["estimate"].mean()
    gaps = audit.gaps[audit.gaps["group"] == "largest - smallest"].groupby("metric")["estimate"]
    # With two horizons the trapezoid is the mean. The AUC's mean has other weights.
    names = ["brier", "ece", "expected", "f_g", *(["auc"] if len(horizons) == 1 else [])]
    found["audit"] = estimates["all"][names].to_dict()
    found["audit"]["probabilistic_equal_odds"] = gaps.mean()["probabilistic_equal_odds"]

    # F_I also takes the covariates, which a study scales by its training rows and these by theirs.
    scaled = np.column_stack([zscore(test["x"]), pd.get_dummies(groups)])
    f_i = es.metrics.individual_fairness(survival, scaled)
    assert [overall["f_i"], estimates["all", "f_i"]] == pytest.approx([f_i, f_i], abs=1e-8)

    table = pd.DataFrame(found)
    table = table[table.count(axis=1) > 1]
    assert {"brier", "auc", "cindex", "ece", "f_i", "f_g", "f_ci", "f_cg"} <= set(table.index)
    assert table.loc["brier"].notna().all()
    np.testing.assert_allclose(table.min(axis=1), table.max(axis=1), atol=1e-9, rtol=0)
    in_a = [study["group=a"], changes["group=a"], by_group["a"], estimates["a"]]
    assert [each["brier"] for each in in_a] == pytest.approx([in_a[0]["brier"]] * 4, abs=1e-9)


@pytest.mark.parametrize("design", ["plain", "all"])
def test_the_default_weights_give_one_value_too(design):
    data, options = (
        simulate(design, 0, 800),
        outcome_options(design) | {"protected": "group", "risk": "risk"},
    )
    arrays = {
        "risk": data["risk"],
        "horizons": 5,
        "groups": data["group"],
        "entry": data.get("entry"),
    }
    arrays |= {"competing": data["status"] == 2, "weights": data.get("sampling_weight")}
    mitigation = es.mitigate(simulate(design, 1, 300), test=data, method="shrinkage", **options)
    audit = es.audit(data, **options, draws=20).estimates.set_index(["group", "metric"])["estimate"]
    before = mitigation.groups.set_index(["group", "metric"])["before"]
    np.testing.assert_allclose(before, audit[before.index], atol=1e-9)
    brier = es.metrics.integrated_brier_score(data["time"], data["status"] == 1, **arrays)
    assert brier == pytest.approx(audit["all", "brier"], abs=1e-9)


def test_a_studys_table_and_its_audit_share_their_weights():
    cohort, fit = in_a_study(patients(), [8])
    study = pd.DataFrame(measure_test_rows(fit, 0.01, False)).set_index(["group", "metric"])[
        "value"
    ]
    audit = audit_cohort(held_out_data(cohort, {"model": [fit]}), draws=20).estimates
    audit = audit.set_index(["group", "metric"])["estimate"]
    for name in ("brier", "auc"):
        assert audit["all", name] == pytest.approx(study["all", name], abs=1e-9)
        assert audit["b", name] == pytest.approx(study["group=b", name], abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_group_with_short_follow_up_is_named_and_makes_nothing_look_miscalibrated(seed):
    data = patients(6000, seed, follow_up_of_b=5)
    options = ROLES | {"risk": ["risk_3", "risk_8"], "horizons": [3, 8]}
    audit, mitigation = es.audit(data, **options), es.mitigate(data, method="rank_map", **options)
    about_calibration = ("observed_minus_expected", "calibration_slope", "ece")
    assert not [flag for flag in audit.flags if flag.metric in about_calibration]
    for said in (str(audit), str(mitigation)):
        assert "Almost nobody in group = b is followed to time 8" in said
    assert mitigation.overall.set_index("metric").loc["ece", "before"] < 0.03


def test_a_group_named_all_is_not_the_whole_sample():
    data, options = patients(), ROLES | {"risk": "risk_8", "horizons": 8}
    renamed = data.replace({"group": {"a": "all"}})
    plain, named = (es.mitigate(each, method="shrinkage", **options) for each in (data, renamed))
    pd.testing.assert_frame_equal(named.groups.replace("all (group)", "a"), plain.groups)
    plain, named = (es.audit(each, **options, draws=20).estimates for each in (data, renamed))
    np.testing.assert_array_equal(plain["estimate"], named["estimate"])


def test_without_covariates_a_mitigation_calls_its_f_i_a_bound():
    options = ROLES | {"risk": "risk_8", "horizons": 8, "method": "rank_map"}
    bare, full = (
        es.mitigate(patients(), **options, covariates=names).overall.set_index("metric")["after"]
        for names in ((), "x")
    )
    assert "f_i" not in bare
    assert 0 < bare["f_i_bound"] - full["f_i"] < 2 * 0.01
