import numpy as np
import pandas as pd
import pytest
from helpers import require_r
from scipy.special import expit

from equisurv.core.errors import InputError
from equisurv.datasets.own_file import read_own_cohort
from equisurv.models import cox_table
from equisurv.models.cox_uncertainty import risk_intervals
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import OWN_MODELS
from equisurv.stats import prodlim


def study(tmp_path, rows, bend=0, **options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": rng.normal(60, 9, rows).round(1), "ward": rng.choice(list("abc"), rows)}
    )
    z = (data["age"] - 60) / 9
    truth = expit(-1 + 0.7 * z + bend * z.abs() + 0.5 * (data["ward"] == "c"))
    data["ill"], data["w"] = (rng.random(rows) < truth) * 1, rng.integers(1, 4, rows)
    data.to_csv(tmp_path / "data.csv", index=False)
    cohort = read_own_cohort(
        tmp_path / "data.csv", label="ill", protected=["ward"], drop=["w"], **options
    )
    return data, cohort, truth


@pytest.mark.parametrize("weight", [None, "w"])
def test_odds_ratios_and_intervals_equal_those_of_glm(tmp_path, weight):
    require_r()
    _, cohort, _ = study(tmp_path, 500, sample_weight=weight)
    model = fit_model(OWN_MODELS["Logistic"], cohort, horizons=[0.5])
    found = prodlim._session().r(
        f"""
        d <- read.csv("{tmp_path / "data.csv"}"); w <- {"d$w" if weight else "rep(1, 500)"}
        f <- glm(ill ~ age + ward, binomial, d, weights = w, epsilon = 1e-12); v <- vcov(f)
        x <- model.matrix(f)
        if ({"TRUE" if weight else "FALSE"}) v <- v %*% crossprod(x * w * (d$ill - fitted(f))) %*% v
        s <- sqrt(x[1, ] %*% v %*% x[1, ])
        c(coef(f)[-1], sqrt(diag(v))[-1], plogis(predict(f)[1] + c(-1, 1) * qnorm(0.975) * c(s)))
    """.replace("w <- rep", "d$w <- w <- rep")
    )
    table = cox_table.hazard_ratios(model, 0)
    bounds = risk_intervals(model.predictor, model.encoder.encode(cohort.covariates)[:1]).ravel()
    ours = [*table["log_hazard_ratio"], *table["standard_error"], *bounds]
    np.testing.assert_allclose(ours, list(found), atol=2e-6)


def test_splines_follow_a_bend_that_a_line_cannot(tmp_path):
    _, cohort, truth = study(tmp_path, 6000, bend=0.9)
    errors = {}
    for name in ("Logistic", "SplineLogistic"):
        model = fit_model(OWN_MODELS[name], cohort, horizons=[0.5])
        risk = 1 - model.predictor.survival(model.encoder.encode(cohort.covariates))[:, 0]
        assert risk.mean() == pytest.approx(cohort.event.mean(), abs=1e-5)
        errors[name] = np.abs(risk - truth).mean()
    assert errors["SplineLogistic"] < 0.02 < errors["Logistic"] / 3


def test_a_model_of_times_refuses_a_label(tmp_path):
    with pytest.raises(InputError, match="needs a time"):
        OWN_MODELS["CPH"].refuse_design(study(tmp_path, 200)[1].outcome, "CPH")
