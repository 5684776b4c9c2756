import re

import numpy as np
import pandas as pd
import pytest
from recruitment_cohorts import compute_risk, simulate_cohort

import equisurv as es
from equisurv.metrics.catalogue import CALIBRATION_METRICS, IDEALS

SURVIVAL = {"time": "years", "event": "died", "horizons": 5, "draws": 200}


def simulate_followed_cohort(seed, row_count, **options):
    return simulate_cohort(seed, row_count, has_late_recruits=False, **options)


@pytest.mark.parametrize(
    ("row_count", "ratio", "expected"),
    [
        (20_000, 1.0, "adequate"),
        (20_000, 1.1, "minor miscalibration"),
        (20_000, 1.3, "miscalibrated"),
        (200, 1.0, "inconclusive"),
        (200, 1.3, "inconclusive"),
    ],
)
def test_judgement_depends_on_the_error_and_the_precision(row_count, ratio, expected):
    cohort = simulate_followed_cohort(1, row_count)
    result = es.audit(cohort, risk=cohort["risk"] / ratio, protected="sex", **SURVIVAL)
    assert result.judgement == expected
    assert expected.removesuffix("e") in result.verdict[0]


def test_a_relative_error_in_a_rare_outcome_is_not_tolerated():
    random = np.random.default_rng(0)
    risk = random.uniform(0.002, 0.03, 200_000)
    rows = pd.DataFrame({"risk": risk / 1.4, "ill": random.random(len(risk)) < risk})
    assert es.audit(rows, risk="risk", label="ill", draws=200).judgement == "miscalibrated"


def test_an_error_at_an_earlier_horizon_decides_the_judgement():
    cohort = simulate_followed_cohort(1, 8000)
    risks = np.column_stack([compute_risk(cohort["marker"] - 0.7, 2), cohort["risk"]])
    result = es.audit(cohort, risk=risks, **SURVIVAL | {"horizons": [2, 5]})
    assert result.judgement == "miscalibrated"
    assert "O/E at 2 years" in result.verdict[0]


def test_a_group_without_enough_patients_prevents_an_adequate_judgement():
    cohort = simulate_followed_cohort(1, 20_000)
    cohort.loc[:14, "sex"] = "x"
    result = es.audit(cohort, risk="risk", protected="sex", **SURVIVAL)
    assert result.judgement == "inconclusive"
    assert "sex = x" in result.verdict[0]


def test_a_miscalibrated_site_is_flagged_and_named_in_the_verdict(cell):
    cohort = simulate_followed_cohort(2, 4000)
    cohort.loc[cohort["site"] == "site 3", "risk"] /= 1.8
    result = es.audit(cohort, risk="risk", site="site", **SURVIVAL)
    ratio = cell(result.site_performance, "observed_over_expected", "site 3")
    assert result.judgement == "miscalibrated"
    assert ratio.note == "flagged"
    assert f"site = site 3 at 5 years is {ratio.estimate:.2f}" in result.verdict[0]
    assert any(finding.attribute == "site" for finding in result.flags)


def test_an_undecided_slope_is_shown():
    cohort = simulate_followed_cohort(3, 350)
    result = es.audit(cohort, risk=compute_risk(0.62 * cohort["marker"] + 0.1), **SURVIVAL)
    slope = result.estimates.query("metric == 'calibration_slope'").iloc[0]
    assert slope.estimate > 1.25
    assert result.judgement in ("inconclusive", "miscalibrated")
    assert f"calibration slope at 5 years is {slope.estimate:.2f}" in result.verdict[0]


@pytest.mark.parametrize(
    "outcome", [SURVIVAL | {"covariates": "marker"}, {"label": "ill", "draws": 200}]
)
def test_calibration_does_not_depend_on_the_other_models(outcome):
    cohort = simulate_cohort(4, 2500).round({"years": 1})
    cohort["low"] = cohort["risk"] / 1.3
    options = outcome | {"protected": "sex", "site": "site"}
    alone = es.audit(cohort, risk="low", **options)
    together = es.audit(cohort, risk=["noisy_risk", "low", "risk"], **options)
    assert together.about.judgements["low"] == alone.about.judgements["low"]
    assert together.judgements["low"] == alone.judgement == "miscalibrated"
    tables = [
        rows[rows["metric"].isin(CALIBRATION_METRICS)].reset_index(drop=True)
        for rows in (alone.estimates, together.estimates.query("model == 'low'"))
    ]
    pd.testing.assert_frame_equal(tables[0], tables[1].drop(columns="model"))


@pytest.mark.parametrize("seed", range(6))
def test_every_flag_agrees_with_its_interval(seed):
    cohort = simulate_followed_cohort(seed, 150 + 100 * seed, log_hazard_sd=2.2, site_count=3)
    cohort["noisy_risk"] /= np.where(cohort["sex"] == "f", 2.5, 1.1)
    result = es.audit(cohort, risk=["noisy_risk", "risk"], protected="sex", site="site", **SURVIVAL)
    flag_count = 0
    for name in ("estimates", "site_performance", "gaps", "model_differences"):
        flagged = getattr(result, name).query("note.str.startswith('flagged')")
        is_difference = name in ("gaps", "model_differences")
        null = 0 if is_difference else [IDEALS[metric] for metric in flagged["metric"]]
        assert ((flagged["lower"] > null) | (flagged["upper"] < null)).all()
        flag_count += len(flagged)
    assert flag_count


def test_the_paired_interval_of_high_aucs_is_delongs(cell):
    cohort = simulate_followed_cohort(0, 250, log_hazard_sd=2.2)
    result = es.audit(cohort, risk=["noisy_risk", "risk"], label="ill", draws=200)
    cases = cohort[cohort["ill"]]
    controls = cohort[~cohort["ill"]]
    wins = [
        np.greater.outer(cases[name].to_numpy(), controls[name].to_numpy()).astype(float)
        for name in ("risk", "noisy_risk")
    ]
    gains = wins[0] - wins[1]
    variance = gains.mean(axis=1).var() / len(cases) + gains.mean(axis=0).var() / len(controls)
    difference = cell(result.model_differences, "auc")
    assert wins[0].mean() > 0.9
    assert difference.estimate == pytest.approx(gains.mean())
    assert difference.upper - difference.lower == pytest.approx(3.92 * variance**0.5, rel=0.03)


def test_the_verdict_repeats_a_findings_decomposition_of_a_gap():
    repeated_count = 0
    for seed in range(12):
        cohort = simulate_followed_cohort(seed, 1200)
        is_male = cohort["marker"] + np.random.default_rng(seed).normal(size=len(cohort)) > 0
        cohort["sex"] = np.where(is_male, "m", "f")
        cohort["risk"] = compute_risk(cohort["marker"] + np.where(is_male, 0.12, -0.12))
        result = es.audit(cohort, risk="risk", protected="sex", **SURVIVAL)
        for finding in result.flags:
            added = re.search(r"the model adds ([\d.]+) \(95% interval ([\d.]+) to", finding.text)
            if added and finding.cause != "model":
                repeated_count += 1
                assert added[0] in result.verdict[-1]
    assert repeated_count


@pytest.mark.parametrize("group_size", [4, 15])
def test_a_limit_fails_if_a_group_is_hidden_or_not_estimable(group_size):
    cohort = simulate_followed_cohort(1, 3000)
    options = SURVIVAL | {"risk": "risk", "protected": "sex"}
    assert not es.audit(cohort, **options).breaches(["calibration=0.2"])
    cohort.loc[: group_size - 1, "sex"] = "x"
    (breach,) = es.audit(cohort, **options).breaches(["calibration=0.2"])
    assert "leaves out a group" in breach


def test_the_brier_score_does_not_give_the_risk_of_a_groups_only_case(cell):
    cohort = simulate_followed_cohort(1, 900)
    group_rows = [*cohort.index[~cohort["ill"]][:40], cohort.index[cohort["ill"]][0]]
    cohort.loc[group_rows, "sex"] = "x"
    estimates = es.audit(cohort, risk="risk", label="ill", protected="sex", draws=40).estimates
    scores = [cell(estimates, "brier", group).estimate for group in ("x", "f", "m", "all")]
    assert np.isnan(scores[0])
    assert np.isnan(scores[1:]).sum() == 1  # or the total less the others would give it
