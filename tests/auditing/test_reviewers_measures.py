"""The measures that reviewers ask for, against R, plain definitions and a published table."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_r
from scipy.special import expit, logit

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.stats.incidence_bands import risk_curve
from equisurv.stats.intervals import Multipliers
from equisurv.stats.pooling import pool

# The model of McLernon et al., Annals of Internal Medicine 176 (2023), without PGR.
GBSG = """
r <- transform(rotterdam, days = ifelse(recur == 0 & death == 1, dtime, rtime),
               status = pmax(recur, death))
g <- transform(gbsg, days = rfstime, size = cut(size, c(0, 20, 50, Inf), levels(r$size)))
t <- 1826.25
fit <- coxph(Surv(pmin(days, t), status * (days <= t)) ~
             size + cut(nodes, c(-1, 0, 3, 99)) + I(grade == 3), r, x = TRUE)
g$risk <- 1 - c(summary(survfit(fit, g), times = t)$surv)
write.csv(g[c("days", "status", "risk", "meno")], "gbsg.csv", row.names = FALSE)
measures <- function(d) {
  d <- d[order(d$days, -d$status), ]
  uno <- concordance(Surv(days, status) ~ risk, d, reverse = TRUE, timewt = "n/G2", ymax = t)
  harrell <- concordance(Surv(days, status) ~ risk, d, reverse = TRUE, ymax = t)
  cox <- coxph(Surv(pmin(days, t), status * (days <= t)) ~ log(-log(1 - risk)), d, robust = TRUE)
  s <- Score(list(d$risk), Hist(days, status) ~ 1, data = d, times = t, summary = "ipa")
  lost <- prodlim(Hist(days, status) ~ 1, d, reverse = TRUE)
  y <- d$status == 1 & d$days <= t
  w <- ifelse(y, 1 / predictSurvIndividual(lost), (d$days > t) / predict(lost, times = t))
  x <- qlogis(d$risk)
  knots <- quantile(x, c(0.1, 0.5, 0.9), type = 1)
  spline <- splines::ns(x, knots = knots[2], Boundary.knots = knots[-2])
  curve <- glm(y ~ spline, quasibinomial, weights = w)
  c(concordance = uno$concordance, harrell_c = harrell$concordance, cox_slope = unname(coef(cox)),
    ipa = s$Brier$score$IPA[2], ici = mean(abs(fitted(curve) - d$risk)),
    calibration_intercept = unname(coef(glm(y ~ offset(x), quasibinomial, weights = w))),
    harrell_se = sqrt(harrell$var), cox_se = sqrt(cox$var))
}
write.csv(sapply(c(list(all = g), split(g, g$meno)), measures), "r.csv")
"""
OUTCOME = {"time": "days", "event": "status", "horizons": 1826.25, "risk": "risk", "draws": 40}


@pytest.fixture(scope="module")
def gbsg(tmp_path_factory):
    run_r(GBSG, folder := tmp_path_factory.mktemp("gbsg"))
    return folder


def test_measures_agree_with_r_overall_and_by_group(gbsg, cell):
    expected = pd.read_csv(gbsg / "r.csv", index_col=0)
    whole = es.audit(gbsg / "gbsg.csv", censoring="group", **OUTCOME).estimates
    within = es.audit(gbsg / "gbsg.csv", censoring="group", protected="meno", **OUTCOME).estimates
    for group, found in (("all", whole), ("0", within), ("1", within)):
        for metric, value in expected[group].iloc[:-2].items():
            assert cell(found, metric, group).estimate == pytest.approx(value, abs=1e-6), metric
        for metric, error in zip(
            ("harrell_c", "cox_slope"), expected[group].iloc[-2:], strict=True
        ):
            row = cell(found, metric, group)
            assert row.upper - row.lower == pytest.approx(3.94 * error, rel=0.02)


def test_the_published_validation_is_reproduced_and_the_default_says_how_it_differs(gbsg, cell):
    found = es.audit(gbsg / "gbsg.csv", censoring="pooled", **OUTCOME).estimates
    published = {"harrell_c": 0.65, "concordance": 0.64, "auc": 0.69, "brier": 0.22, "ipa": 0.10}
    for metric, value in (published | {"ici": 0.03, "observed_over_expected": 1.04}).items():
        assert cell(found, metric).estimate == pytest.approx(value, abs=0.005), metric
    assert "the AUC would be 0.688" in str(es.audit(gbsg / "gbsg.csv", **OUTCOME))


def test_concordance_with_competing_events_and_across_groups_is_its_definition(patients, cell):
    status = patients["event"] * np.where(patients.index % 4 == 0, 2, 1)
    data, horizon = patients.assign(status=status), 6
    options = {"time": "time", "event": "status", "competing_values": 2, "horizons": horizon}
    result = es.audit(data, risk="risk", protected="sex", censoring="pooled", draws=40, **options)
    time, risk, status = (data[name].to_numpy() for name in ("time", "risk", "status"))
    seen = Outcome.of(time, status > 0).risk_table.uncensored.at(time - 0.5)
    is_case = (status == 1) & (time <= horizon)
    at_risk = (time > time[:, None]) | ((time == time[:, None]) & (status != 1))
    competed = (status == 2) & (time < time[:, None])
    weights = (is_case / seen)[:, None] * (at_risk / seen[:, None] + competed / seen)
    wins, is_f = (np.sign(risk[:, None] - risk) + 1) / 2, (data["sex"] == "f").to_numpy()
    assert cell(result.estimates, "concordance").estimate == pytest.approx(
        np.average(wins, weights=weights)
    )
    plain = is_case[:, None] * (at_risk | competed)
    assert cell(result.estimates, "harrell_c").estimate == pytest.approx(
        np.average(wins, weights=plain)
    )
    # A group's later rows are weighted up to its share, by all rows' curve, of those who outlast.
    across = np.average(wins, weights=weights * np.outer(is_f, ~is_f))
    found = cell(result.concordance, "cross_concordance", "f before m")
    assert found.estimate == pytest.approx(across, abs=0.003)
    assert found.lower < across < found.upper


def test_without_censoring_concordance_across_groups_is_exact(patients, classify, cell):
    found = classify(patients).concordance
    cases, controls = (patients[patients["label"] == side] for side in (True, False))
    for first, second in ("ab", "ba", "cb"):
        differences = np.subtract.outer(
            *(
                rows["risk"][rows["race"] == race].to_numpy()
                for rows, race in ((cases, first), (controls, second))
            )
        )
        share = (np.sign(differences).mean() + 1) / 2
        assert cell(
            found, "cross_concordance", f"{first} before {second}"
        ).estimate == pytest.approx(share)


def test_case_mix_is_the_error_rate_of_risks_that_are_right_on_average(patients, classify, cell):
    found, rows = classify(patients).estimates, patients[patients["race"] == "b"]
    risk = expit(logit(rows["risk"]) + cell(found, "calibration_intercept", "b").estimate)
    assert risk.mean() == pytest.approx(rows["label"].mean())
    implied = {
        "fnr": risk[risk < 0.4].sum() / risk.sum(),
        "fpr": (1 - risk)[risk >= 0.4].sum() / (1 - risk).sum(),
    }
    for name, value in implied.items():
        parts = [cell(found, f"{name}_{part}", "b").estimate for part in ("case_mix", "added")]
        assert parts == pytest.approx([value, cell(found, name, "b").estimate - value])


def test_net_benefit_has_one_interval_in_the_curve_and_in_the_table(patients, survive, cell):
    curve = survive(patients).thresholds.query("group == 'a'").dropna(subset="net_benefit_lower")
    point = curve.iloc[3]
    row = cell(survive(patients, threshold=point["threshold"]).estimates, "net_benefit", "a")
    assert [row.lower, row.estimate, row.upper] == pytest.approx(
        list(point[["net_benefit_lower", "net_benefit", "net_benefit_upper"]])
    )


def test_the_smooth_curve_follows_a_known_bend_within_its_band():
    random = np.random.default_rng(0)
    risk = random.uniform(0.05, 0.8, 20_000)
    data = pd.DataFrame(
        {"risk": risk, "case": random.random(len(risk)) < expit(0.5 + 1.5 * logit(risk))}
    )
    result = es.audit(data, risk="risk", label="case", draws=40)
    curve = result.smooth_calibration
    assert (
        expit(0.5 + 1.5 * logit(curve["expected"])).between(curve["lower"], curve["upper"]).mean()
        > 0.8
    )
    ici = result.estimates.query("metric == 'ici'").iloc[0]
    assert (
        ici.lower
        < np.abs(expit(0.5 + 1.5 * logit(risk)) - risk).mean()
        < ici.upper
        < ici.lower + 0.02
    )


def test_bands_have_the_robust_errors_of_r_in_every_design(tmp_path):
    random, size = np.random.default_rng(0), 400
    entry = (random.uniform(0, 3, size) * (random.random(size) < 0.5)).round()
    time, cause = entry + np.ceil(random.exponential(6, size)), random.integers(0, 3, size)
    data = pd.DataFrame(
        {"entry": entry, "time": time, "cause": cause, "w": random.uniform(0.5, 2, size)}
    )
    data.assign(id=np.arange(size)).to_csv(tmp_path / "d.csv")
    script = """d <- read.csv("d.csv")
    fit <- survfit(Surv(entry, time, factor(cause)) ~ 1, d, weights = w, id = id)
    at <- summary(fit, times = c(2, 4.5, 9))
    write(rbind(at$pstate[, 2], at$std.err[, 2]), "r.txt", 2)"""
    run_r(script, tmp_path)
    outcome, rows = (
        Outcome.of(time, cause == 1, data["w"].to_numpy(), cause == 2, entry),
        np.arange(size),
    )
    curve = risk_curve(outcome, np.array([2, 4.5, 9]), rows, Multipliers(rows), size)
    found = [(each.value, each.variance**0.5) for each in curve]
    np.testing.assert_allclose(found, np.loadtxt(tmp_path / "r.txt"), rtol=1e-6)


def test_pooling_maximises_the_restricted_likelihood():
    values, variances = (
        np.array([0.1, -0.3, 0.5, 0.2, 0.9]),
        np.array([0.02, 0.05, 0.01, 0.03, 0.04]),
    )
    between = 0.1
    for _ in range(500):  # the fixed point of Viechtbauer, 2005
        weights = 1 / (variances + between)
        mean = np.average(values, weights=weights)
        between = (
            np.average((values - mean) ** 2 - variances, weights=weights**2) + 1 / weights.sum()
        )
    variance = max(weights @ (values - mean) ** 2 / 4, 1) / weights.sum()
    expected = mean, 2.776445 * variance**0.5, 3.182446 * (variance + between) ** 0.5
    assert pool(values, variances) == pytest.approx(expected, rel=1e-5)
