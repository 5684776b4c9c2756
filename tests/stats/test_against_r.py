"""Competing risks, delayed entry, weights and ties, against R."""

import numpy as np
import pandas as pd
import pytest
from helpers import require_r, run_r

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.stats.cox_regression import fit_cox
from equisurv.stats.jackknife import jackknife
from equisurv.stats.risk_sets import RiskSets

SCRIPT = """
save <- function(values, name) write.table(values, name, row.names = FALSE, col.names = FALSE)
set.seed(1)
m <- na.omit(mgus2[c("id", "age", "sex", "hgb", "ptime", "pstat", "death")])
m$status <- ifelse(m$pstat == 1, 1, 2 * m$death)
m$late <- floor(runif(nrow(m)) * pmin(m$ptime, 30)) * rbinom(nrow(m), 1, 0.5)
m$w8 <- round(runif(nrow(m), 0.5, 4), 1)
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
times <- c(60, 120.5, 240)
for (ties in c("efron", "breslow")) {
  fit <- coxph(Surv(late, ptime, pstat) ~ age + sex + hgb, m, weights = w8, ties = ties,
               control = exact, robust = TRUE, id = id)
  save(coef(fit), paste0("coef_", ties)); save(sqrt(diag(vcov(fit))), paste0("se_", ties))
  save(t(summary(survfit(fit, m[1:20, ], se.fit = FALSE), times)$surv), paste0("survival_", ties))
}
fit <- coxph(Surv(late, ptime, factor(status)) ~ age + sex + hgb, m, id = id, weights = w8,
             ties = "breslow", control = exact)
save(coef(fit), "coef_causes")
save(t(summary(survfit(fit, m[1:20, ], se.fit = FALSE), times)$pstate[, , 2]), "incidence")
fit <- CSC(Hist(ptime, status) ~ age + sex + hgb, m, control = exact)
save(c(coef(fit$models[[1]]), coef(fit$models[[2]])), "coef_csc")
m$risk <- predictRisk(fit, m, 120.5, cause = 1)[, 1]
s <- Score(list(m$risk), Hist(ptime, status) ~ 1, m, times = 120.5, cause = 1, se.fit = FALSE,
           null.model = FALSE)
save(c(s$AUC$score$AUC, s$Brier$score$Brier), "scores")
fit <- survfit(Surv(late, ptime, factor(status)) ~ sex, m, weights = w8, id = id, robust = TRUE)
save(with(summary(fit, 120), cbind(pstate[, 2], std.err[, 2])), "observed")
save(jackknife(prodlim(Hist(ptime, status) ~ 1, m), times = times, cause = 1), "pseudo")
save(concordance(Surv(late, ptime, pstat) ~ risk, m, weights = w8, reverse = TRUE)$concordance, "c")
fit <- survfit(Surv(ptime, pstat) ~ 1, m, weights = w8)
save(residuals(fit, times = 120, weighted = TRUE), "influence")
eras <- sapply(split(myeloma, cut(myeloma$year, c(0, 69, 77, 84, 90, 99))), function(era) {
  curve <- with(survfit(Surv(entry, futime, death) ~ 1, era), stepfun(time, c(1, surv)))
  c(1 - curve(1096), sum(1 / curve(pmin(era$entry, 1096))))
})
save(weighted.mean(eras[1, ], eras[2, ]), "myeloma_by_era")
write.csv(m, "m.csv"); write.csv(mgus2, "mgus2.csv"); write.csv(myeloma, "myeloma.csv")
write.csv(nwtco, "nwtco.csv")
"""
TIMES, INPUTS = [60, 120.5, 240], ["age", "sex", "hgb"]


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    run_r(SCRIPT, folder)

    def result(name):
        path = folder / name
        return pd.read_csv(path, index_col=0) if path.suffix else np.loadtxt(path)

    return result


def agrees(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_with_entry_weights_and_ties(r, ties):
    m = r("m.csv")
    y = es.outcome(m["ptime"], m["pstat"], entry=m["late"])
    model = es.CoxPH(ridge=1e-9, ties=ties).fit(m[INPUTS], y, sample_weight=m["w8"])
    agrees(model.coef_, r(f"coef_{ties}"))
    agrees(model.predict_survival(m[:20], TIMES), r(f"survival_{ties}"))

    x = m[INPUTS].assign(sex=m["sex"] == "M").to_numpy(float)
    fit = fit_cox(x, RiskSets.of_cause(Outcome.from_y(y, m["w8"])), 0, ties)
    agrees(np.linalg.norm(fit.influence(), axis=1), r(f"se_{ties}"))


def test_cause_specific_cox_models(r):
    m = r("m.csv")
    y = es.outcome(m["ptime"], m["pstat"], competing=m["death"], entry=m["late"])
    model = es.CoxPH(ridge=1e-9, ties="breslow").fit(m[INPUTS], y, sample_weight=m["w8"])
    agrees([*model.coef_, *model.competing_coef_], r("coef_causes"))
    agrees(model.predict_risk(m[:20], TIMES), r("incidence"))

    model = es.CoxPH(ridge=1e-9).fit(m[INPUTS], es.outcome(m["ptime"], m["pstat"], m["death"]))
    agrees([*model.coef_, *model.competing_coef_], r("coef_csc"))


@pytest.mark.parametrize("engine", ["native", "prodlim"])
def test_aalen_johansen_pseudo_values(r, engine):
    require_r()
    m = r("m.csv")
    values = es.pseudo_values(m["ptime"], m["pstat"], TIMES, engine, competing=m["death"])
    agrees(1 - values, r("pseudo"))


def test_weighted_pseudo_values_are_the_infinitesimal_jackknife(r):
    m = r("m.csv")
    outcome = Outcome.checked(m["ptime"], m["pstat"], m["w8"])
    values, shares = jackknife(outcome, np.array([120.0]))[:, 0], m["w8"] / m["w8"].sum()
    agrees((values - values @ shares) * shares, r("influence"))


def test_auc_and_brier_score_with_a_competing_risk(r):
    m = r("m.csv")
    given = {"risk": m["risk"], "horizons": 120.5, "competing": m["death"], "censoring": "pooled"}
    measures = es.metrics.cumulative_dynamic_auc, es.metrics.integrated_brier_score
    agrees([measure(m["ptime"], m["pstat"], **given) for measure in measures], r("scores"))


def test_concordance_with_entry_and_weights(r):
    m = r("m.csv")
    given = {"risk": m["risk"], "horizons": 120, "entry": m["late"], "weights": m["w8"]}
    agrees(es.metrics.concordance_td(m["ptime"], m["pstat"], **given), r("c"))


def observed(data, **options):
    found = es.audit(data, risk="risk", threshold=0.1, draws=20, **options).estimates
    return found[found["metric"] == "observed"].set_index("group")


def test_observed_risk_and_its_error_with_every_design(r):
    roles = {"time": "ptime", "event": "pstat", "competing_column": "death", "entry": "late"}
    found = observed(
        r("m.csv"), **roles, sample_weight="w8", protected="sex", horizons=120, censoring="group"
    ).loc[["F", "M"]]
    risk, error = r("observed").T
    agrees(found["estimate"], risk)
    np.testing.assert_allclose((found["upper"] - found["lower"]) / 3.92, error, rtol=0.03)


@pytest.mark.parametrize(("censoring", "within"), [("pooled", 0.0006), ("risk", 0.005)])
def test_the_risks_of_three_public_cohorts(r, censoring, within):
    def risk(data, score, **options):
        data = data.assign(risk=score.rank(pct=True) / 2, everyone="yes")
        found = observed(data, protected="everyone", censoring=censoring, **options)
        return pytest.approx(found.loc["all", "estimate"], abs=within)

    mgus, myeloma, tumours = r("mgus2.csv"), r("myeloma.csv"), r("nwtco.csv")
    roles = {"time": "ptime", "event": "pstat", "competing_column": "death"}
    assert risk(mgus, mgus["mspike"].fillna(1), **roles, horizons=240) == 0.100
    roles = {"time": "futime", "event": "death", "entry": "entry"}
    # Later patients live longer, enter later and are followed less, so allowing for that matters.
    expected = 0.622 if censoring == "pooled" else r("myeloma_by_era")
    assert risk(myeloma, -myeloma["year"], **roles, horizons=1096) == expected

    sample = tumours[tumours["in.subcohort"] | (tumours["rel"] == 1)]
    stands_for = (tumours["rel"] == 0).sum() / (sample["rel"] == 0).sum()
    sample = sample.assign(w=np.where(sample["rel"] == 1, 1, stands_for))
    roles = {"time": "edrel", "event": "rel", "sample_weight": "w"}
    assert risk(sample, sample["stage"], **roles, horizons=1096) == 0.141
