"""The methods that level up, and the verdict on any method."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT, call
from scipy.special import expit, logit
from scipy.stats import multivariate_normal

import equisurv as es
from equisurv.core.disclosure import Patients
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.thresholds import EqualOdds, RateGoal
from equisurv.stats.partial_pooling import SpreadPrior, partially_pooled

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import design_cohorts
import mitigations
from mitigations import OUTCOME
from verdicts import PLANTED, simulate

pytestmark = pytest.mark.filterwarnings("ignore:The verdict on this mitigation")


def too_low_for_women(rows=4000, seed=0):
    data = simulate(seed, rows).assign(true=lambda frame: frame["risk"])
    return data.assign(risk=expit(logit(data["true"]) - 0.8 * (data["sex"] == "f")))


def test_partial_pooling_is_the_posterior_mean():
    random, levels = np.random.default_rng(0), np.array(list(itertools.product(range(2), range(3))))
    estimates, precision, has_own = (
        random.normal(size=6),
        random.uniform(1, 20, 6),
        np.arange(6) > 0,
    )
    prior, means, weights = SpreadPrior({0.0: 0.3, 1.0: 0.7}, {0.0: 0.4, 0.5: 0.6}), [], []
    alike = sum(codes[:, None] == codes for codes in levels.T) * np.outer(has_own, has_own)
    for shared, level, own in itertools.product(prior.shared, prior.own, prior.own):
        covariance = shared**2 + level**2 * alike + own**2 * np.diag(has_own)
        total = covariance + np.diag(1 / precision)
        means.append(covariance @ np.linalg.solve(total, estimates))
        weights.append(
            multivariate_normal(cov=total).pdf(estimates)
            * prior.shared[shared]
            * prior.own[level]
            * prior.own[own]
        )
    found = partially_pooled(estimates * precision, precision, levels, has_own, prior)
    np.testing.assert_allclose(found, np.average(means, 0, weights))


@pytest.mark.parametrize(("wrong", "most"), [((), 0.02), ((1, 3, 5), 0.065)])
def test_recalibration_does_little_harm_and_mends_small_groups(wrong, most):
    assert (
        np.mean(
            [mitigations.worst_error(mitigations.eight_groups(seed, wrong)) for seed in range(20)]
        )
        < most
    )


@pytest.mark.parametrize("method", ["recalibration", "multicalibration"])
@pytest.mark.parametrize("design", ["competing", "age", "all"])
def test_an_error_is_mended_in_every_design(design, method):
    data, true = design_cohorts.simulate(design, 0, 2500, shift=0.12), design_cohorts.true_risk
    options = design_cohorts.outcome_options(design)
    result = es.mitigate(data, method=method, risk="risk", protected="group", **options)
    errors = (result.apply(data).iloc[:, 0] - true(data["x"], design)).abs()
    assert errors.groupby(data["group"]).mean().max() < 0.05
    assert result.decision == "apply it"


def test_a_score_becomes_a_risk_at_each_horizon(tmp_path):
    data = simulate(0, 5000)
    data["points"] = (10 * logit(data["risk"])).round() + 40
    result = es.mitigate(
        data, method="recalibration", score="points", time="years", event="died", horizons=[5, 2]
    )
    result.save(tmp_path)
    risks = es.load_mitigation(tmp_path).apply(data[["points"]])
    assert list(risks) == ["risk_2", "risk_5"] and result.decision == "apply it"
    assert (risks["risk_5"] - data["risk"]).abs().mean() < 0.02
    assert (risks["risk_2"] + np.expm1(0.4 * np.log1p(-data["risk"]))).abs().mean() < 0.02


def test_multicalibration_removes_an_error_that_nobody_named():
    found = mitigations.errors_left(0, PLANTED["two conditions"], is_censored=True)
    assert found["applied"] and abs(found["left, ours"]) < 0.5


def test_multicalibration_can_do_without_the_attribute(tmp_path):
    data = too_low_for_women(6000)
    data["height"] = np.random.default_rng(0).normal(np.where(data["sex"] == "f", 162, 178), 5)
    options = {"protected": "sex", "covariates": ["height", "sex", "stage"], "hide_protected": True}
    es.mitigate(data, method="multicalibration", **options | OUTCOME).save(tmp_path)
    mended = es.load_mitigation(tmp_path).apply(data[["risk", "height", "stage"]]).iloc[:, 0]
    before, after = (
        (data["true"] - risk).groupby(data["sex"]).mean().abs().max()
        for risk in (data["risk"], mended)
    )
    assert after < before / 3


@pytest.mark.parametrize(
    "design", [("none", "shrinking"), ("random", "shrinking"), ("mostly", "cut"), ("all", "long")]
)
def test_who_is_seen_when_is_not_taken_for_an_error(design):
    found = mitigations.mend_unevenly_seen(0, *design)
    assert not found["applied"] and found["error"] < 0.04


def test_a_real_error_is_mended_though_rows_are_seen_unevenly():
    found = mitigations.mend_unevenly_seen(0, "mostly", "shrinking", PLANTED["one condition"])
    assert found["applied"] and found["error"] < 0.035  # from 0.047


@pytest.mark.parametrize("seed", range(3))
def test_plain_thresholds_are_the_cheapest_within_the_tolerance(seed, monkeypatch):
    monkeypatch.setattr("equisurv.mitigation.thresholds.CASES_TO_TRUST_COSTS", 0)
    monkeypatch.setattr("equisurv.mitigation.thresholds.COST_WORTH_LOTS", 100)
    random = np.random.default_rng(seed)
    group, risk = np.arange(900) % 3, random.integers(1, 20, 900) / 20
    is_case = random.random(900) < risk ** (1 + group)
    sides = is_case[:, None] * 1.0, ~is_case[:, None] * 1.0
    sample = LearningRows(risk[:, None], group, 3, *sides, np.ones(900), Patients(min_group=1))

    def measure(is_positive):
        rates = [
            [is_positive[(group == code) & side].mean() for side in (is_case, ~is_case)]
            for code in range(3)
        ]
        return np.ptp(rates, axis=0).max(), (is_positive != is_case).sum()

    tried = [
        measure(risk >= np.array(cuts)[group] / 20)
        for cuts in itertools.product(range(1, 21), repeat=3)
    ]
    learnt = EqualOdds.learn(sample, RateGoal([0.5], 0.1))
    gap, cost = measure(learnt(sample.risk, group)[:, 0] == 1)
    assert not learnt.draws_lots and gap <= 0.1 + 1e-9
    assert (
        min(each for size, each in tried if size <= 0.1)
        <= cost
        <= min(each for size, each in tried if size <= 0.095)
    )


def test_a_rule_that_draws_lots_says_so_and_a_plain_one_gives_decisions():
    data, options = (
        too_low_for_women(),
        {"method": "equal_odds", "protected": "sex", "threshold": 0.3},
    )
    plain, exact = (es.mitigate(data, tolerance=each, **options | OUTCOME) for each in (0.05, 0))
    assert set(plain.apply(data).iloc[:, 0]) == {0, 1} and "lots" not in str(plain)
    assert plain.decision == "apply it" and plain.mitigation.map.common == [0.3]
    assert "draws lots" in str(exact)


def test_a_sensitivity_is_reached_in_every_group_on_new_rows():
    result = es.mitigate(
        too_low_for_women(), method="sensitivity", sensitivity=0.9, protected="sex", **OUTCOME
    )
    new = too_low_for_women(20_000, seed=1)
    found = (result.apply(new).iloc[:, 0] * new["true"]).groupby(new["sex"]).sum() / new.groupby(
        "sex"
    )["true"].sum()
    assert found.between(0.87, 0.93).all() and result.decision == "apply it"


def test_a_gap_that_closes_only_at_everyones_cost_is_not_offered():
    result = es.mitigate(simulate(0, 8000, 4), method="equal_odds", protected="sex", **OUTCOME)
    assert (
        result.decision == "do not apply it" and "only by making groups worse off" in result.verdict
    )


@pytest.mark.parametrize("method", ["recalibration", "equal_odds", "group_shift", "rank_map"])
def test_a_method_that_can_gain_nothing_is_seldom_offered(method):
    decisions = [
        es.mitigate(simulate(seed, 800), method=method, protected="sex", **OUTCOME).decision
        for seed in range(15)
    ]
    assert decisions.count("apply it") <= 1


@pytest.mark.parametrize("method", ["equal_odds", "group_shift", "recalibration"])
def test_a_group_that_is_too_small_to_judge_gets_the_common_rule(method):
    data = too_low_for_women()
    data.loc[:16, "sex"], data.loc[17:33, "sex"] = "x", "y"
    data.loc[:16, "risk"] /= 5
    result = es.mitigate(data, method=method, protected="sex", **OUTCOME)
    assert "get the common rule: sex = x, sex = y" in str(result)
    first, second = (result.apply(data.assign(sex=sex)) for sex in "xy")
    np.testing.assert_allclose(first, second)


def test_intervals_hold_the_noise_of_fitting():
    def change(seed):
        result = es.mitigate(
            too_low_for_women(1000, seed), method="recalibration", protected="sex", **OUTCOME
        )
        return result.groups.query("group == 'f' and metric == 'expected'").iloc[0]

    data = too_low_for_women(100_000)
    truth = (data["true"] - data["risk"])[data["sex"] == "f"].mean()
    assert np.mean([row.lower < truth < row.upper for row in map(change, range(25))]) >= 0.75


def test_the_command_offers_only_what_helps_and_predict_repeats_the_verdict(tmp_path):
    options = (
        "--method recalibration --protected sex --risk risk --time years --event died --horizon 5"
    )
    for data, verdict, is_offered in (
        (too_low_for_women(), "Apply it.", True),
        (simulate(0, 300), "Too few data.", False),
    ):
        data.to_csv(tmp_path / "rows.csv", index=False)
        said = call("mitigate", "rows.csv", *options.split(), "--out", "fix", cwd=tmp_path)
        assert verdict in said and ("equisurv predict" in said) == is_offered
        assert verdict in call("predict", "fix", "rows.csv", "--out", "out.csv", cwd=tmp_path)
        first_screen = (tmp_path / "fix/report.html").read_text().partition("<h2")[0]
        assert (
            verdict in first_screen
            and first_screen.count("<svg") == first_screen.count("<table") == 1
        )


@pytest.mark.parametrize("name", ["multicalibration", "score", "sensitivity"])
def test_stored_mitigations_with_a_verdict_still_open(name):
    folder = CHECKOUT / "tests/fixtures/verdicts_v2"
    rows, mitigation = pd.read_csv(folder / "rows.csv"), es.load_mitigation(folder / name)
    np.testing.assert_allclose(mitigation.apply(rows).iloc[:, 0], rows[name], atol=1e-9)
    assert mitigation.decision == "apply it"


def test_no_verdict_to_apply_without_events_or_on_reversed_risks():
    data = too_low_for_women(2000)
    options = {"method": "recalibration", "protected": "sex"} | OUTCOME
    swapped = es.mitigate(data.assign(risk=1 - data["risk"]), **options)
    assert swapped.decision == "do not apply it" and "swapped" in swapped.verdict
    late = data.assign(died=((data["died"] == 1) & (data["years"] > 5)) | (data.index < 2))
    assert es.mitigate(late, **options).decision == "too few data"


def test_a_rule_that_calls_everyone_positive_is_not_offered():
    data = simulate(0, 3000).assign(risk=np.random.default_rng(0).uniform(size=3000))
    result = es.mitigate(data, method="sensitivity", sensitivity=0.999, protected="sex", **OUTCOME)
    assert result.decision == "do not apply it" and "nearly everyone" in result.verdict


def test_one_line_for_all_leaves_the_cross_fitted_auc_alone():
    overall = es.mitigate(too_low_for_women(500), method="recalibration", **OUTCOME).overall
    auc = overall.set_index("metric").loc["auc"]
    assert auc["after"] == pytest.approx(auc["before"])


def test_a_group_without_a_rule_gets_the_line_for_everyone():
    data = too_low_for_women()
    data.loc[:11, "sex"] = "x"
    by_sex, as_one = (
        es.mitigate(data, method="recalibration", protected=names, **OUTCOME).apply(data[:12])
        for names in ("sex", [])
    )
    np.testing.assert_allclose(by_sex, as_one, atol=0.005)


def test_the_outcome_is_never_a_covariate():
    data = simulate(0, 2000)
    with pytest.raises(es.InputError, match="part of the outcome"):
        es.mitigate(data, method="multicalibration", covariates="died", **OUTCOME)
    result = es.audit(data.assign(copy=data["years"] * 12), covariates="copy", **OUTCOME)
    assert not result.flags and "gives the outcome away" in " ".join(result.about.notes)


def test_the_noise_in_right_groups_does_not_veto_mending_a_large_error():
    options = {"method": "recalibration", "protected": ["sex", "stage"]} | OUTCOME
    decisions = {
        es.mitigate(too_low_for_women(3000, seed), **options).decision for seed in range(12)
    }
    assert decisions == {"apply it"}


def test_a_score_far_outside_those_learnt_on_gets_no_risk():
    data = simulate(0, 2000).assign(points=lambda rows: (2 * logit(rows["risk"])).round() + 10)
    outcome = {name: value for name, value in OUTCOME.items() if name != "risk"}
    result = es.mitigate(data, method="recalibration", score="points", **outcome)
    with pytest.warns(UserWarning, match="points"):
        risks = result.apply(data[:50].assign(points=[999] + [10] * 49))
    assert risks.iloc[:, 0].isna().tolist() == [True] + [False] * 49
