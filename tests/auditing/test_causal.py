"""The causal audit, on patients whose every potential outcome is known."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import call
from sklearn.linear_model import LogisticRegression

import equisurv as es
from equisurv.auditing.causal.causal_rows import confounding_to_remove
from equisurv.auditing.causal.treatment import share_bounds

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import causal
from causal import CENSORED, LABEL, simulate, with_mediators, with_treatment

OUTCOMES = pytest.mark.parametrize("outcome", [LABEL, CENSORED], ids=["label", "censored"])


@pytest.fixture(scope="module")
def truth():
    return causal.truth(300_000)


def assert_near(result, truth, count):
    found = pd.concat([result.estimates, result.decomposition, result.counterfactual])
    found = found.join(truth.rename("truth"), on=["group", "metric"]).dropna(subset="truth")
    reach = 0.85 * (found["upper"] - found["lower"]) + 0.002  # 3.3 standard errors
    assert ((found["estimate"] - found["truth"]).abs() <= reach).sum() == len(found) == count


def value(frame, group, metric, column="estimate"):
    return frame.set_index(["group", "metric"])[column].to_dict()[group, metric]


@OUTCOMES
def test_a_right_model_is_flagged_for_treatment_and_then_cleared(outcome, truth):
    data = simulate(1, 6000)
    plain = es.audit(data, risk="risk", protected="group", **outcome)
    assert plain.judgement == "miscalibrated"
    assert value(plain.estimates, "b", "observed_minus_expected", "note") == "flagged"
    assert not plain.estimates["metric"].str.contains("treated").any() and plain.overlap.empty
    result = with_treatment(data, outcome)
    assert result.judgement == "adequate"
    assert [each.cause for each in result.flags if each.cause != "case mix"] == ["care"]
    assert_near(result, truth, 14)


@pytest.mark.parametrize("wrong", ["treatment", "outcome"])
def test_either_working_model_may_be_wrong(wrong, truth):
    result = causal.with_a_wrong_model(simulate(2, 12_000), LABEL, wrong)
    assert_near(result, truth.filter(like="untreated"), 8)


def test_a_fault_that_treatment_does_not_explain_stays_flagged():
    data = simulate(3, 8000)
    data["frail"] = np.random.default_rng(0).random(len(data)) < 0.15
    data["risk"] *= np.where(data["frail"], 0.25, 1)
    result = with_treatment(data, LABEL, covariates=["z", "w", "insured", "frail"])
    (found,) = [each for each in result.flags if "frail" in each.attribute]
    assert "without treatment" in found.text and "hidden confounder" in found.text


def test_a_harmful_treatment_gives_bounds_that_hold_the_truth():
    data = simulate(4, 6000, kept=1.4)
    result = with_treatment(data, LABEL)
    assert "only as bounds" in str(result) and "harms nobody" not in str(result)
    for group, rows in data.groupby("group"):
        estimate, lower, upper = (
            value(result.estimates, group, "treated_if_safe", column)
            for column in ("estimate", "lower", "upper")
        )
        is_safe = ~rows["y0"] & ~rows["y1"]
        assert np.isnan(estimate) and lower - 0.03 < rows["treated"][is_safe].mean() < upper + 0.03


def test_the_bounds_are_the_extremes_of_every_choice_of_weights():
    chance, least, extra = np.random.default_rng(0).random((3, 8))
    corners = least + extra * (np.arange(256)[:, None] >> np.arange(8) & 1)
    means = corners @ chance / corners.sum(axis=1)
    assert share_bounds(chance, least, least + extra) == pytest.approx((means.min(), means.max()))


def test_without_overlap_nothing_is_estimated_and_the_plain_flags_stay():
    data = simulate(5)
    data["treated"] |= (data["group"] == "b") & (data["z"] > -0.5)
    result = with_treatment(data.assign(risk=data["risk"] ** 0.5), LABEL)
    assert "no overlap" in value(result.estimates, "b", "untreated_fnr", "note")
    assert np.isfinite(value(result.estimates, "a", "untreated_fnr"))
    assert result.judgement == "miscalibrated" and "not estimable in" in str(result)


def test_the_robustness_value_is_the_published_one():
    # Cinelli and Hazlett's Darfur example: 0.0973 (0.0232) on 783 degrees of freedom gives 13.9%.
    assert confounding_to_remove(0.0973, 0.0232, 783) == pytest.approx(0.139, abs=0.001)


@OUTCOMES
def test_a_gap_is_split_and_patients_are_moved(outcome, truth):
    data = simulate(6, 5000, kept=1)
    result = with_mediators(data, outcome)
    assert_near(result, truth, 10)
    for side in ("outcome", "prediction"):
        total, *parts = (
            value(result.decomposition, "b - a", f"{side}_{part}")
            for part in ("total", "direct", "indirect", "spurious")
        )
        assert total == pytest.approx(sum(parts), abs=1e-5)
    assert np.corrcoef(result.moves.iloc[:, 0], data["as_other"] - data["risk"])[0, 1] > 0.95


def test_a_model_without_the_attribute_moves_through_its_mediator_alone():
    data = simulate(7, kept=1)
    model = LogisticRegression().fit(data[["z", "w"]], data["case"])
    options = {"protected": "group", "mediators": "w", "where": {"insured": "1"}} | LABEL
    result = es.audit(data, risk=model, **options)
    own = data.query("insured == 1 and group == 'a'")[["z", "w"]]
    true = model.predict_proba(own.assign(w=own["w"] + 0.6)) - model.predict_proba(own)
    moves = result.counterfactual
    assert value(moves, "a as b", "counterfactual_direct") == 0
    assert value(moves, "a as b", "counterfactual_move") == pytest.approx(
        true[:, 1].mean(), abs=0.015
    )
    assert "neither changes z" in str(result)


def test_validation_takes_a_treatment_and_mediators():
    old, new = simulate(8), simulate(9)
    untreated = old[~old["treated"]]
    y = es.outcome(untreated["years"], untreated["died"])
    model = es.CoxPH(horizons=[5]).fit(untreated[["group", "z", "w"]], y)
    rows = new[["group", "z", "w", "treated", "years", "died"]]
    result = es.validate(
        model, rows, protected="group", treatment="treated", mediators="w", **CENSORED
    )
    assert value(result.estimates, "all", "untreated_observed") == pytest.approx(
        new["y0"].mean(), abs=0.04
    )
    assert value(result.counterfactual, "a as b", "counterfactual_move") > 0.05


def test_the_command_writes_tables_and_figures_without_a_row(tmp_path):
    simulate(10, 1500)[["group", "z", "w", "risk", "treated", "case"]].to_csv(tmp_path / "rows.csv")
    options = (
        "--risk risk --label case --protected group --covariate z --treatment treated --mediator w"
    )
    call("audit", tmp_path / "rows.csv", *options.split(), "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "Where each gap comes from" in page and "Who is treated" in page
    assert pd.read_csv(tmp_path / "out/overlap.csv")[["treated", "untreated"]].min().min() in (
        0,
        *range(10, 1500),
    )
    assert all(len(pd.read_csv(path)) < 1500 for path in (tmp_path / "out").glob("*.csv"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "w"}, "1 or yes"),
        ({"treatment": "case"}, "another role"),
        ({"mediators": "w", "protected": []}, "--protected"),
    ],
)
def test_bad_roles_are_named(options, message):
    with pytest.raises(es.InputError, match=message):
        es.audit(simulate(0, 300), risk="risk", **LABEL | {"protected": "group"} | options)


def test_untreated_risk_in_a_weighted_sample_with_a_competing_event():
    data, random = simulate(11, 12_000), np.random.default_rng(0)
    other = random.exponential(10, len(data))
    data["died"], data["years"] = (
        np.where(other < data["years"], 2, data["died"]),
        np.minimum(data["years"], other),
    )
    hazard = -np.log1p(-data["risk"]) / 5
    true = (hazard / (hazard + 0.1) * -np.expm1(-5 * (hazard + 0.1))).mean()
    data["weight"] = np.where(data["died"] == 1, 1, 2.5)
    sample = data[random.random(len(data)) < 1 / data["weight"]]
    result = with_treatment(
        sample, CENSORED, event_values=1, competing_values=2, sample_weight="weight"
    )
    assert value(result.estimates, "all", "untreated_observed") == pytest.approx(true, abs=0.02)
