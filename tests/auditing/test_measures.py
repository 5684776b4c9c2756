from pathlib import Path

import fairlearn.metrics as fair
import numpy as np
import pandas as pd
import pytest
from helpers import run_r
from oracles import kaplan_meier
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from equisurv.auditing.ledger import RANGE
from equisurv.core.outcome import Outcome
from equisurv.stats.case_control import CensoringModel

XRAYS = Path(__file__).parents[3] / "shared" / "data" / "chest_xray_predictions.csv"


def exactly(value):
    return pytest.approx(value, abs=1e-9)


def plain_measures(label, risk, threshold):
    positive = risk >= threshold
    observed, predicted = calibration_curve(label, risk, n_bins=10)
    sizes = pd.cut(risk, np.linspace(0, 1, 11), include_lowest=True).value_counts(sort=False)
    logit = np.log(risk / (1 - risk)).to_frame()
    fit = LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12).fit(logit, label)
    return {
        "n": len(label),
        "events": label.sum(),
        "observed": label.mean(),
        "expected": risk.mean(),
        "observed_over_expected": label.sum() / risk.sum(),
        "calibration_slope": fit.coef_[0, 0],
        "ece": np.average(abs(observed - predicted), weights=sizes[sizes > 0]),
        "auc": metrics.roc_auc_score(label, risk),
        "concordance": metrics.roc_auc_score(label, risk),
        "brier": metrics.brier_score_loss(label, risk),
        "mean_risk_cases": risk[label].mean(),
        "mean_risk_controls": risk[~label].mean(),
        "predicted_prevalence": fair.selection_rate(label, positive),
        "tpr": fair.true_positive_rate(label, positive),
        "fnr": fair.false_negative_rate(label, positive),
        "fpr": fair.false_positive_rate(label, positive),
        "ppv": metrics.precision_score(label, positive),
        "npv": metrics.precision_score(~label, ~positive),
        "net_benefit": (positive * np.where(label, 1, -threshold / (1 - threshold))).mean(),
    }


@pytest.mark.parametrize("flip", [False, True])
def test_a_classifier_matches_scikit_learn_and_fairlearn(patients, classify, cell, flip):
    if flip:  # cases then outnumber controls
        patients = patients.assign(label=~patients["label"], risk=1 - patients["risk"])
    result = classify(patients, protected=["race", "sex"])
    crossed = patients["race"] + " & " + patients["sex"]
    for group, rows in [("all", patients), *patients.groupby("sex"), *patients.groupby(crossed)]:
        for metric, value in plain_measures(rows["label"], rows["risk"], 0.4).items():
            assert cell(result.estimates, metric, group).estimate == exactly(value), metric
    for metric, difference in {
        "demographic_parity": fair.demographic_parity_difference,
        "equal_odds": fair.equalized_odds_difference,
        "equal_opportunity_positive": fair.equal_opportunity_difference,
        "equal_opportunity_negative": fair.false_positive_rate_difference,
        "predictive_parity": fair.make_derived_metric(
            metric=metrics.precision_score, transform="difference"
        ),
    }.items():
        gap = difference(patients["label"], patients["risk"] >= 0.4, sensitive_features=crossed)
        assert cell(result.gaps, metric, RANGE, attribute="race & sex").estimate == exactly(gap)


def test_signed_gaps_and_worst_groups(patients, classify, cell):
    gaps = classify(patients).gaps
    controls = patients[~patients["label"]].assign(alarm=patients["risk"] >= 0.4)
    rates = controls.groupby("race")["alarm"].mean()
    weighted = (rates - controls["alarm"].mean()).abs() * controls["race"].value_counts() / 600
    assert cell(gaps, "fpr", "c - a").estimate == exactly(rates["c"] - rates["a"])
    assert cell(gaps, "worst_fpr", rates.idxmax()).estimate == exactly(rates.max())
    assert cell(gaps, "weighted_fpr", weighted.idxmax()).estimate == exactly(weighted.max())


def test_curves_match_the_measures_at_each_threshold(patients, classify):
    result, rows = classify(patients), patients[patients["race"] == "b"]
    curve = result.thresholds[result.thresholds["group"] == "b"].set_index("threshold")
    for threshold in (0.15, 0.7):
        expected = plain_measures(rows["label"], rows["risk"], threshold)
        for metric, value in curve.loc[threshold, "predicted_prevalence":"net_benefit"].items():
            assert value == exactly(expected[metric])
    distinct = patients.assign(risk=1 / (1 + np.exp(-patients["x"])))
    points = classify(distinct, min_group=1).calibration.query("group == 'all'")
    plain = calibration_curve(distinct["label"], distinct["risk"], n_bins=10, strategy="quantile")
    np.testing.assert_allclose(points[["observed", "expected"]].T, plain)


def test_thresholds_from_f1_and_from_costs(patients, classify, cell):
    scores = {
        cut: metrics.f1_score(patients["label"], patients["risk"] >= cut)
        for cut in patients["risk"].unique()
    }
    chosen = classify(patients, threshold="f1")
    assert scores[cell(chosen.estimates, "threshold").estimate] == max(scores.values())
    assert "F1" in chosen.about.threshold_rule
    by_cost = classify(patients, threshold=None, cost_ratio=4)
    assert cell(by_cost.estimates, "threshold").estimate == 0.2


@pytest.mark.skipif(not XRAYS.exists(), reason="the chest X-ray predictions are not at hand")
def test_the_chest_xray_figures(classify, cell):
    found = classify(
        XRAYS, label="Effusion", risk="prob_Effusion", protected="Patient Gender", threshold=0.2
    ).estimates
    values = [cell(found, metric, sex).estimate for metric in ("auc", "fnr") for sex in "FM"]
    assert values == pytest.approx([0.8892, 0.8773, 0.2706, 0.3043], abs=5e-5)


def test_without_censoring_a_survival_model_is_a_classifier(patients, classify, survive):
    complete = patients.assign(time=patients["death"], event=True, alive=1 - patients["risk"])
    keys = ["group", "metric"]
    first = classify(complete).estimates.set_index(keys)["estimate"].drop("concordance", level=1)
    second = survive(complete, risk=(), survival="alive").estimates.set_index(keys)["estimate"]
    np.testing.assert_allclose(second[first.index], first, atol=1e-9)


def test_censored_measures_match_brute_force(patients, survive, cell):
    found = survive(patients, censoring="group").estimates
    time, event, risk = (patients[name].to_numpy() for name in ("time", "event", "risk"))
    groups = pd.factorize(patients["race"])[0][:, None]
    (rows,) = CensoringModel.of(Outcome.of(time, event), np.array([6.0]), groups).weigh()
    cases, controls = rows.ipcw * rows.is_case, rows.ipcw * rows.is_control
    wins = (np.sign(risk[:, None] - risk) + 1) / 2
    assert cell(found, "auc").estimate == exactly(
        cases @ wins @ controls / cases.sum() / controls.sum()
    )
    own = patients["race"].to_numpy() == "b"
    assert cell(found, "observed", "b").estimate == exactly(
        1 - kaplan_meier(time[own], event[own], 6)
    )
    assert cell(found, "largest_weight", "b").estimate == exactly(controls[own].max())
    assert cell(found, "censored", "b").estimate == exactly((~event & (time < 6))[own].mean())


R_SCORES = """
d <- rotterdam
d$time <- ceiling(d$dtime / 90)
fit <- coxph(Surv(time, death) ~ size + grade + nodes, d, x = TRUE)
d[c("r20", "r40")] <- predictRisk(fit, d, c(20, 40))
scores <- sapply(list(d, d[d$meno == 0, ], d[d$meno == 1, ]), function(rows) {
  # A row that is censored at a horizon is event-free through it.
  rows$time <- rows$time + 0.5 * (rows$death == 0)
  s <- Score(list(as.matrix(rows[c("r20", "r40")])), Hist(time, death) ~ 1, data = rows,
             times = c(20, 40), null.model = FALSE, se.fit = FALSE, cens.model = "km")
  c(s$AUC$score$AUC, s$Brier$score$Brier)
})
write.csv(d, "cohort.csv")
write.table(scores, "scores.txt", row.names = FALSE, col.names = FALSE)
"""


def test_auc_and_brier_match_riskregression_on_heavily_tied_times(tmp_path, survive, cell):
    run_r(R_SCORES, tmp_path)
    options = {"event": "death", "risk": ["r20", "r40"], "horizons": [20, 40], "protected": "meno"}
    within = survive(tmp_path / "cohort.csv", censoring="group", **options).estimates
    pooled = survive(tmp_path / "cohort.csv", censoring="pooled", **options).estimates
    ours = [
        [
            cell(frame, metric, group, horizon=horizon).estimate
            for frame, group in ((pooled, "all"), (within, "0"), (within, "1"))
        ]
        for metric in ("auc", "brier")
        for horizon in (20, 40)
    ]
    np.testing.assert_allclose(ours, np.loadtxt(tmp_path / "scores.txt"), atol=1e-9, rtol=0)
