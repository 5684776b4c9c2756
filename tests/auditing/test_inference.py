import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import binomtest

from equisurv import metrics
from equisurv.auditing.ledger import RANGE
from equisurv.metrics.catalogue import BIAS
from equisurv.models.encoding import Encoder

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
simulation = runpy.run_path(str(BENCHMARKS / "audit_coverage.py"))


def width(row):
    return row.upper - row.lower


def texts(result, kind):
    return " ".join(finding.text for finding in result.findings if finding.kind == kind)


def test_intervals_cover_and_little_is_flagged_under_unequal_censoring():
    intervals, flagged = simulation["under_no_disparity"](30, {"a": 400, "b": 400}, draws=200)
    assert intervals.groupby("kind")["covers"].mean().between(0.92, 0.98).all()
    assert flagged <= 0.1


def test_a_planted_miscalibration_is_flagged():
    assert simulation["power"](5, draws=200) == 1


def test_pooled_weights_would_mistake_short_follow_up_for_miscalibration(survive, cell):
    data = simulation["simulate"](0, {"a": 4000, "b": 4000})
    within, pooled = (
        survive(data, protected="group", risk="risk_3", horizons=3, censoring=censoring)
        for censoring in ("group", "pooled")
    )
    assert abs(cell(within.estimates, BIAS, "b").estimate) < 0.02
    assert not within.flags
    assert cell(pooled.estimates, BIAS, "b").note == "flagged"
    assert "Follow-up differs by group" in texts(within, "context")


def test_the_speed_benchmark_agrees_with_fairlearn():
    benchmark = runpy.run_path(str(BENCHMARKS / "audit_speed.py"))
    row = benchmark["compare"](benchmark["simulate"](500), draws=15)
    ours = row.ours.result.estimates.pivot(index="group", columns="metric", values="estimate")
    theirs = row.theirs.result.by_group
    assert (ours.loc[theirs.index, theirs.columns] - theirs).abs().max(axis=None) < 1e-9


def test_the_largest_gap_among_many_equal_groups_is_not_flagged(patients, classify, cell):
    many = pd.concat([patients] * 4).sample(frac=1, random_state=0)
    result = classify(many.assign(race=[f"g{row % 30}" for row in range(2400)]), draws=200)
    gap = cell(result.gaps, "fnr", RANGE)
    assert gap.estimate > 0.2
    assert gap.lower == 0
    assert not result.gaps["note"].str.contains("flagged").any()


def test_a_real_gap_is_flagged_in_words_and_in_the_tables(patients, classify, cell):
    is_b = patients["race"] == "b"
    result = classify(patients.assign(risk=patients["risk"].mask(is_b, patients["risk"] / 3)))
    assert "underestimates risk in race = b" in texts(result, "flag")
    assert "misses more of the cases in race = b" in texts(result, "flag")
    assert cell(result.gaps, "fnr", "b - a").note == "flagged"
    assert cell(result.gaps, "equal_odds", RANGE).note.startswith("flagged; b above")
    assert cell(result.gaps, "fnr", "c - a").note == ""


def test_differing_base_rates_are_explained(patients, classify):
    assert "Base rates" not in texts(classify(patients), "context")
    by_risk = classify(patients, protected="x:0")
    assert "no imperfect model can meet more than one" in texts(by_risk, "context")


def test_copies_of_a_patient_add_no_certainty(patients, classify, cell):
    copies = pd.concat([patients.rename_axis("id").reset_index()] * 4)
    unnamed = copies.drop(columns="id")
    once, clustered, found, naive = (
        width(cell(classify(data, cluster=cluster, draws=400).estimates, "auc"))
        for data, cluster in ((patients, None), (copies, "id"), (copies, None), (unnamed, None))
    )
    assert found == clustered == pytest.approx(once, rel=0.15)
    assert naive == pytest.approx(once / 2, rel=0.2)


def test_results_depend_on_the_seed_and_not_on_the_order_of_rows(patients, survive):
    first = survive(patients).estimates
    assert_frame_equal(first, survive(patients.sample(frac=1, random_state=0)).estimates)
    assert not first["lower"].equals(survive(patients, seed=1).estimates["lower"])


def test_models_are_compared_on_paired_draws(patients, classify, cell):
    noise = np.random.default_rng(0).normal(0, 0.25, len(patients))
    data = patients.assign(same=patients["risk"], noisy=(patients["risk"] + noise).clip(0, 1))
    result = classify(data, risk=["risk", "same", "noisy"], draws=200)
    same = cell(result.model_differences, "auc", model="same")
    assert (same.lower, same.estimate, same.upper) == (0, 0, 0)
    old, new = (cell(result.estimates, "auc", model=name).estimate for name in ("risk", "noisy"))
    assert cell(result.model_differences, "auc", model="noisy").estimate == new - old
    assert "he AUC is worse than that of risk" in texts(result, "flag")


def test_a_rate_of_zero_keeps_an_interval(patients, classify, cell):
    perfect = classify(patients.assign(risk=patients["label"] * 0.5 + 0.25)).estimates
    wilson = binomtest(0, int(patients["label"].sum())).proportion_ci(method="wilson")
    assert (cell(perfect, "fnr").lower, cell(perfect, "fnr").upper) == pytest.approx(wilson)
    assert "do not overlap" in cell(perfect, "calibration_slope").note


def test_label_errors_by_group(patients, classify, cell):
    is_wrong = (patients["race"] == "b") & (patients.index % 3 == 0)
    checked = (patients["label"] ^ is_wrong).astype(float).where(patients.index % 2 == 0)
    result = classify(patients.assign(checked=checked), verified="checked")
    rate = is_wrong[checked.notna() & (patients["race"] == "b")].mean()
    assert cell(result.estimates, "label_error", "b").estimate == pytest.approx(rate)
    assert cell(result.estimates, "label_error", "a").estimate == 0
    assert "recorded outcomes are wrong more often in race = b" in texts(result, "flag")


def test_a_gap_at_one_site_does_not_carry_over(patients, classify, cell):
    shrunk = patients["risk"].mask(patients["race"] == "b", patients["risk"] / 4)
    data = pd.concat([patients.assign(site="north"), patients.assign(site="south", risk=shrunk)])
    result = classify(data, site="site")
    alone = cell(classify(patients).gaps, "fnr", "b - a").estimate
    assert cell(result.sites, "fnr", "b - a", site="north").estimate == pytest.approx(alone)
    assert "by race (b - a) does not carry over" in texts(result, "flag")
    assert "(c - a) does not carry over" not in texts(result, "flag")
    alike = classify(data.assign(risk=patients["risk"]), site="site")
    assert "was shown to differ across the sites north, south" in texts(alike, "context")


def test_a_probe_finds_only_what_the_features_hold(patients, classify, cell):
    noise = np.random.default_rng(0).normal(size=(600, 30))
    noise[:, 0] += 2 * (patients["sex"] == "f")
    data = patients.join(pd.DataFrame(noise).add_prefix("emb_")).rename_axis("id").reset_index()
    # A probe that saw a patient's other rows would recall the race too.
    result = classify(
        pd.concat([data] * 2), protected=["race", "sex"], features="emb_*", cluster="id"
    )
    assert cell(result.estimates, "probe_auc", "f").estimate == pytest.approx(0.92, abs=0.03)
    assert cell(result.estimates, "probe_auc", "a").estimate == pytest.approx(0.5, abs=0.06)
    assert texts(result, "context").count("shortcut") == 1


def test_the_papers_measures_and_their_spread(patients, survive, cell):
    found = survive(patients, covariates="x", draws=400).estimates
    inputs = Encoder.fit(patients[["x", "race"]]).transform(patients[["x", "race"]])
    survival, outcome = 1 - patients["risk"], (patients["time"], patients["event"])

    def measures(weights):
        given = {"weights": weights}
        return [
            metrics.individual_fairness(survival, inputs, **given),
            metrics.censoring_individual_fairness(survival, inputs, *outcome, **given),
            metrics.censoring_group_fairness(survival, inputs, *outcome, patients["race"], **given),
        ]

    rows = [cell(found, name, attribute="all") for name in ("f_i", "f_ci")]
    rows.append(cell(found, "f_cg", attribute="race"))
    assert [row.estimate for row in rows] == pytest.approx(measures(None))
    draws = np.random.default_rng(0).multinomial(600, np.full(600, 1 / 600), 100)
    spread = np.std([measures(counts) for counts in draws], axis=0)
    assert [width(row) for row in rows] == pytest.approx(3.92 * spread, rel=0.2)
    group_gap = metrics.group_fairness(survival, patients["race"])
    assert cell(found, "f_g").estimate == pytest.approx(group_gap)
