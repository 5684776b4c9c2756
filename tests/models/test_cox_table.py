"""The Cox table, against R's coxph, cox.zph and survfit."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_r

import equisurv as es
from equisurv.reporting.cox_report import cox_tables

SCRIPT = """
set.seed(1)
m <- na.omit(mgus2[c("id", "age", "sex", "hgb", "mspike", "ptime", "pstat", "death")])
m$band <- cut(m$mspike, c(-1, 1, 1.5, 9), c("a", "b", "c"))
m$other <- m$death * (1 - m$pstat)
m$late <- floor(runif(nrow(m)) * pmin(m$ptime, 30)) * rbinom(nrow(m), 1, 0.5)
m$w8 <- round(runif(nrow(m), 0.5, 4), 1)
m$family <- m$id %/% 3
form <- Surv(ptime, other) ~ age + sex + hgb + band
fits <- list(plain = coxph(form, m), entry = coxph(update(form, Surv(late, ptime, other) ~ .), m),
             weights = coxph(form, m, weights = w8, robust = TRUE),
             clusters = coxph(form, m, cluster = family))
for (name in names(fits)) {
  fit <- fits[[name]]
  found <- summary(fit)
  write.csv(cbind(found$conf.int[, -2], found$coefficients[, "Pr(>|z|)"]), paste0(name, ".csv"))
  write.csv(cox.zph(fit)$table, paste0(name, "_zph.csv"))
}
curves <- summary(survfit(fits$plain, m[1:20, ], conf.type = "log-log"), c(60, 120))
write.csv(1 - cbind(t(curves$upper), t(curves$lower)), "bounds.csv")
write.csv(m, "m.csv")
"""
INPUTS = ["age", "sex", "hgb", "band"]


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    run_r(SCRIPT, folder)
    return lambda name: pd.read_csv(folder / f"{name}.csv", index_col=0)


def fitted(m, design):
    y = es.outcome(m["ptime"], m["other"], entry=m["late"] if design == "entry" else None)
    given = {"weights": {"sample_weight": m["w8"]}, "clusters": {"patients": m["family"]}}
    return es.CoxPH(horizons=[60, 120]).fit(m[INPUTS], y, **given.get(design, {}))


@pytest.mark.parametrize("design", ["plain", "entry", "weights", "clusters"])
def test_ratios_intervals_and_tests_are_rs(r, design, tmp_path):
    fitted(r("m"), design).save(tmp_path)
    model = es.load_model(tmp_path)
    table = model.summary()
    assert list(table.index) == ["age", "sex=M", "hgb", "band=b", "band=c"]
    found = table[["hazard_ratio", "lower", "upper", "p_value"]]
    np.testing.assert_allclose(found, r(design), rtol=1e-4, atol=1e-9)
    np.testing.assert_array_equal(table["log_hazard_ratio"], model.coef_)
    if design in ("plain", "entry"):  # R's test is not robust
        np.testing.assert_allclose(model.proportional_hazards(), r(f"{design}_zph"), rtol=1e-4)


def test_patients_intervals_are_survfits(r):
    bounds = fitted(r("m"), "plain").predict_risk_interval(r("m")[:20])
    np.testing.assert_allclose(np.hstack(bounds), r("bounds"), atol=2e-4)


def test_each_cause_has_its_own_table(r):
    m = r("m")
    model = es.CoxPH().fit(m[INPUTS], es.outcome(m["ptime"], m["pstat"], m["other"]))
    np.testing.assert_allclose(
        model.summary("competing").iloc[:, :4], r("plain"), rtol=1e-4, atol=1e-9
    )
    with pytest.raises(es.InputError, match="no cause 'competing'"):
        fitted(m, "plain").summary("competing")


def test_a_risk_can_be_worked_out_by_hand(r):
    model, patient = fitted(r("m"), "plain"), pd.DataFrame([[80, "M", 11.0, "c"]], columns=INPUTS)
    table = model.summary()
    distances = [
        80 - float(table["reference"]["age"]),
        1,
        11 - float(table["reference"]["hgb"]),
        0,
        1,
    ]
    by_hand = 1 - (1 - model.baseline_risk()["risk"]) ** (table["hazard_ratio"] ** distances).prod()
    np.testing.assert_allclose(by_hand, model.predict_risk(patient)[0], atol=1e-6)
    labels = [each.get_text() for each in model.plot_hazard_ratios().axes[0].get_yticklabels()]
    assert labels[:2] == ["age, per 10", "sex: M against F"]


def test_a_level_without_events_leaves_the_other_ratios_unshrunk(r):
    m = r("m")
    extra = m[:30].assign(band="d", other=0)
    with pytest.warns(UserWarning, match="no finite maximum likelihood estimate: band"):
        model = fitted(pd.concat([m, extra], ignore_index=True), "plain")
    with pytest.warns(UserWarning, match="cannot determine these coefficients: band=d|Firth"):
        table = model.summary()
    assert table.loc["band=d"].iloc[:6].isna().all()
    np.testing.assert_allclose(table["hazard_ratio"][:5], r("plain").iloc[:, 0], rtol=2e-3)


def test_the_robust_test_holds_its_level_when_rows_are_copied(r):
    m = r("m").assign(family=lambda rows: rows["id"])
    once, thrice = (
        fitted(pd.concat([m] * copies, ignore_index=True), "clusters").proportional_hazards()
        for copies in (2, 4)
    )
    np.testing.assert_allclose(once["chi_square"], thrice["chi_square"], rtol=0.05)
    np.testing.assert_allclose(once["chi_square"], r("plain_zph")["chisq"], rtol=0.4)


def test_a_report_leaves_out_the_ratios_of_a_cause_that_few_had(r):
    m = r("m")
    y = es.outcome(m["ptime"], m["other"], m["pstat"] * (m["pstat"].cumsum() <= 9))
    table = cox_tables(es.CoxPH().fit(m[INPUTS], y).model_)["hazard_ratios"]
    assert set(table.numbers["cause"]) == {"event"}
