"""The audit and the mitigations under each study design, against the truth."""

import re

import mitigations
import numpy as np
import pandas as pd
import pytest
from audit_coverage import THRESHOLD, X_GRID, true_measures
from design_cohorts import DESIGNS, HORIZON, hazards, outcome_options, simulate

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.stats.censoring_predictors import covariate_scores


def audit(data, design, **changes):
    options = {"protected": "group", "risk": "risk", "threshold": THRESHOLD, "draws": 200}
    return es.audit(data, **options | outcome_options(design) | changes)


def by_group(result):
    return result.estimates.set_index(["group", "metric"])["estimate"]


@pytest.mark.parametrize("design", DESIGNS)
def test_true_risks_get_true_measures(design):
    result = audit(simulate(design, 1, 10_000), design)
    true, found = true_measures(*hazards(X_GRID, design), HORIZON), by_group(result)
    for group in ("all", "a", "b"):
        for name in ("observed", "expected", "auc", "brier", "predicted_prevalence"):
            assert found[group, name] == pytest.approx(true[name], abs=0.02), (group, name)


def test_kaplan_meier_weights_blame_the_model_where_the_sicker_leave():
    data = simulate("dependent", 0, 4000)
    assert audit(data, "dependent", censoring="group").flags
    assert not audit(data, "dependent").flags


def test_covariates_mend_the_observed_risk_where_the_model_knows_nothing():
    data = simulate("dependent", 0, 6000).assign(risk=0.4)
    truth = true_measures(*hazards(X_GRID, "dependent"), HORIZON)["observed"]
    blind, helped = (
        by_group(audit(data, "dependent", covariates=names)) for names in ((), ["x", "noise"])
    )
    assert blind["b", "observed"] < truth - 0.03
    assert helped["b", "observed"] == pytest.approx(truth, abs=0.015)


def test_models_are_compared_on_one_set_of_weights():
    data = simulate("dependent", 0, 1000).assign(flat=0.4)
    result = audit(data, "dependent", risk=["flat", "risk"])
    values = result.estimates.pivot_table("estimate", ["model", "group"], "metric")
    null_brier = (values["brier"] / (1 - values["ipa"])).unstack()
    np.testing.assert_allclose(null_brier.loc["flat"], null_brier.loc["risk"])
    differences = result.model_differences.query("metric == 'brier'").set_index("group")
    expected = values["brier"]["risk"] - values["brier"]["flat"]
    np.testing.assert_allclose(differences.loc[expected.index, "estimate"], expected)


def test_whole_weights_equal_repeated_rows_and_counts_stay_counts():
    data = simulate("plain", 0, 1200).assign(sampling_weight=lambda rows: 1 + rows.index % 2)
    repeated = data.loc[data.index.repeat(data["sampling_weight"])].drop(columns="sampling_weight")
    weighted, plain = by_group(audit(data, "weights")), by_group(audit(repeated, "plain"))
    names = list(true_measures(*hazards(X_GRID, "plain"), HORIZON))
    np.testing.assert_allclose(weighted.loc[:, names], plain.loc[:, names], atol=1e-9)
    assert weighted["all", "n"] == 2400


def test_deaths_from_other_causes_are_not_poor_follow_up():
    data = (
        simulate("competing", 0, 1000)
        .query("group == 'a'")
        .assign(time=lambda rows: rows["time"].round(6))
    )
    data = data[data["status"].ne(0) | data["time"].gt(HORIZON)]
    found = by_group(audit(data, "competing"))["all"]
    assert (found["censored"], found["largest_weight"]) == (0, 1)
    assert found["competing"] == (data["status"].eq(2) & data["time"].le(HORIZON)).sum()
    with pytest.raises(es.InputError, match="one minus survival is not the risk"):
        audit(data, "competing", risk=(), survival="risk")


def test_a_gap_in_the_risk_sets_is_refused():
    data = simulate("entry", 0, 1000)
    data = pd.concat([data.query("entry == 0 and time < 1"), data.query("entry > 2")])
    message = r"Almost nobody is at risk from time 0.9\d* until 2.1"
    with pytest.raises(es.InputError, match=message):
        audit(data, "entry")
    with pytest.raises(es.InputError, match=message):
        es.CoxPH().fit(data[["x"]], es.outcome(data["time"], data["status"], entry=data["entry"]))
    assert by_group(audit(data, "entry", origin=2.5))["all", "observed"] > 0


def test_a_few_rows_with_nearly_all_the_weight_give_no_estimate():
    data = simulate("weights", 0, 2000)
    data.loc[
        data.query("group == 'b' and status == 1 and time < 5").index[0], "sampling_weight"
    ] = 4000
    found = by_group(audit(data, "weights"))
    assert np.isnan(found["b", "mean_risk_cases"])
    assert found["a", "mean_risk_cases"] > 0
    with pytest.raises(es.InputError, match="4,000 rows count as 1"):
        audit(data.replace({4000: 1e7}), "weights")


def test_a_group_whose_early_events_are_missed_is_left_out():
    data = simulate("entry", 0, 3000)
    result = audit(data[(data["group"] == "a") | (data["entry"] > 1.5)], "entry")
    assert "Almost nobody in group = b is followed from the start" in str(result)
    assert np.isnan(by_group(result)["b", "observed"])
    assert not result.flags


@pytest.mark.parametrize("design", ["all", "age"])
def test_recalibration_finds_the_true_risks(design):
    data = simulate(design, 0, 8000, shift=0.1)
    options = outcome_options(design) | {"protected": "group", "risk": "risk"}
    result = es.mitigate(data, method="recalibration", **options)
    true = simulate(design, 0, 8000)["risk"]
    errors = pd.Series(result.apply(data)["mitigated_risk"] - true).groupby(data["group"]).mean()
    assert errors.abs().max() < 0.025
    assert "Risk counts from time" in str(result)


def test_an_audit_does_not_guess_the_age_that_predictions_count_from():
    options = outcome_options("age") | {"origin": None}
    with pytest.raises(es.InputError, match="--origin"):
        es.audit(simulate("age", 0, 300), risk="risk", **options)


def test_the_scale_of_the_weights_changes_nothing():
    data, options = simulate("weights", 0, 300), outcome_options("weights")
    huge = data.assign(sampling_weight=data["sampling_weight"] * 1e200)
    first, second = (es.audit(each, risk="risk", **options).estimates for each in (data, huge))
    np.testing.assert_allclose(first[["estimate", "upper"]], second[["estimate", "upper"]], 1e-4)


def test_a_subgroup_or_a_site_that_nobody_sees_early_is_not_blamed():
    whole = mitigations.with_error(0, 20_000, "age < 0", is_censored=True)
    data = mitigations.seen_by_year(whole, 0, "all", "long")
    data["era"] = np.where(data["year"] > 6, "late", "early")
    options = {"entry": "start", "covariates": ["era"], "site": "era", "draws": 200}
    result = es.audit(data, **options, **mitigations.OUTCOME)
    assert not result.flags
    by_site = result.site_performance.query("metric == 'observed_over_expected'").set_index("group")
    assert by_site.loc["early", "estimate"] == pytest.approx(1, abs=0.04)
    assert "under observation at the start" in by_site.loc["late", "note"]


@pytest.mark.parametrize(
    "inputs",
    [
        {"covariates": "year"},
        {"covariates": "era"},
        {"risk": ["risk", "dated"], "covariates": "year"},
    ],
)
def test_what_predicts_only_follow_up_does_not_move_the_observed_risk(inputs):
    whole = mitigations.with_error(0, 12_000, "age < 0", is_censored=True)
    data = mitigations.seen_by_year(whole, 0, "none", "shrinking").drop(columns="start")
    data["era"], data["dated"] = data["year"] > 6, data["risk"] ** (1.4 - 0.08 * data["year"])
    estimates = es.audit(data, draws=40, **mitigations.OUTCOME | inputs).estimates
    observed = estimates.query("metric == 'observed'")["estimate"]
    np.testing.assert_allclose(observed, data["true"].mean(), atol=0.015)


def test_a_model_that_distorts_its_own_censoring_weights_is_named():
    whole = mitigations.with_error(0, 12_000, "age < 0", is_censored=True)
    data = mitigations.seen_by_year(whole, 0, "none", "shrinking").drop(columns="start")
    data["dated"] = data["risk"] ** (1.4 - 0.08 * data["year"])
    result = es.audit(data, draws=40, **mitigations.OUTCOME | {"risk": ["risk", "dated"]})
    (caution,) = [finding for finding in result.findings if "All models'" in finding.text]
    shared_risk = float(re.search(r"together give ([\d.]+)%", caution.text)[1]) / 100
    assert caution.model == "dated"
    assert shared_risk == pytest.approx(data["true"].mean(), abs=0.015)


def test_a_score_that_tells_who_is_never_followed_falls_back_on_kaplan_meier():
    whole = mitigations.with_error(0, 12_000, "age < 0", is_censored=True)
    data = mitigations.seen_by_year(whole, 0, "none", "shrinking").drop(columns="start")
    result = es.audit(data.assign(risk=0.2 + data["year"] / 100), draws=40, **mitigations.OUTCOME)
    assert by_group(result)["all", "observed"] == pytest.approx(data["true"].mean(), abs=0.03)


def test_rows_with_the_same_covariates_get_the_same_score_whatever_their_outcomes():
    data = mitigations.with_error(0, 900, "age < 0", is_censored=True)
    outcome = Outcome.of(data["years"].to_numpy(), data["died"].to_numpy())
    scores = covariate_scores(outcome, pd.get_dummies(data["stage"]).to_numpy(float))
    assert len(np.unique(scores)) == 3
