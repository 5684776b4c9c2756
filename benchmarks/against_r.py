"""The jobs that R's survival, riskRegression and mgcv also do, on the same rows."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from timing import Row, timed

import equisurv as es
from equisurv.stats import prodlim

SIZES = (20_000, 200_000)
HORIZONS = [1.0, 2.0, 3.0]
COVARIATES = [f"x{number}" for number in range(20)]
SMOOTHED = COVARIATES[:5]
RISKS = [f"risk_{horizon:g}" for horizon in HORIZONS]


@cache
def cohort(rows: int, competing: bool = False) -> pd.DataFrame:
    """Exponential times without ties, four groups, and each row's true risk by the horizons."""
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, len(COVARIATES)))
    hazard = 0.12 * np.exp(x @ np.linspace(0.35, -0.25, len(COVARIATES)))
    other = 0.08 * np.exp(0.4 * x[:, 1]) if competing else np.full(rows, 1e-12)
    times = rng.exponential(1 / np.array([np.full(rows, 0.12), hazard, other]))
    data = pd.DataFrame(x, columns=COVARIATES).assign(
        time=times.min(axis=0),
        cause=times.argmin(axis=0),
        group=rng.choice(list("abcd"), rows, p=[0.55, 0.25, 0.15, 0.05]),
    )
    for name, horizon in zip(RISKS, HORIZONS, strict=True):
        data[name] = hazard / (hazard + other) * -np.expm1(-(hazard + other) * horizon)
    return data


def in_r(data: pd.DataFrame, code: str) -> Callable[[], np.ndarray]:
    """The rows are `d` there. Copying them is not timed."""
    r = prodlim._session()
    columns = {
        name: (r.StrVector if name == "group" else r.FloatVector)(values.tolist())
        for name, values in data.items()
    }
    r.globalenv["d"], r.globalenv["horizons"] = r.DataFrame(columns), r.FloatVector(HORIZONS)
    r.r("""suppressMessages({library(survival); library(prodlim); library(riskRegression)
           library(mgcv); data.table::setDTthreads(1); invisible(gc())})""")
    return lambda: np.array(r.r(f"as.numeric(suppressMessages({{{code}}}))").memoryview())


def compare(
    work: str,
    baseline: str,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    target: float,
    tolerance: float,
) -> Row:
    """Each side's time is its shortest of three, unless one run takes over 15 seconds."""
    mine, other = (timed(work, 3, enough_seconds=15) for work in (ours, theirs))
    difference = np.abs(np.ravel(mine.result, "F") - np.ravel(other.result, "F")).max()
    assert difference <= tolerance, (work, difference)
    return Row(work, baseline, mine, other, target, f"within {difference:.0e}")


def outcome(data: pd.DataFrame) -> np.ndarray:
    return es.outcome(data["time"], data["cause"] == 1, competing=data["cause"] == 2)


def audit_row(rows: int, competing: bool, censoring: str, work: str, target: float) -> Row:
    """Both give each group's AUC and Brier score. The audit also gives all its other measures."""
    data = cohort(rows, competing)[["time", "cause", "group", *RISKS]]

    def ours() -> list[np.ndarray]:
        design = {"event_values": 1, "competing_values": 2} if competing else {}
        columns = {"time": "time", "event": "cause", "protected": "group", "risk": RISKS}
        found = es.audit(data, horizons=HORIZONS, **columns, **design).estimates
        values = found.set_index(["group", "metric", "horizon"])["estimate"].sort_index()
        return [[values[group, name] for group in ("all", *"abcd") for name in ("auc", "brier")]]

    code = f"""unlist(lapply(c(list(d), split(d, d$group)), function(own) {{
        s <- Score(list(model = as.matrix(own[, 4:6])), Hist(time, cause) ~ {censoring}, own,
                   times = horizons, summary = "ipa", plots = c("calibration", "ROC"),
                   se.fit = TRUE)
        c(s$AUC$score$AUC, s$Brier$score[model == "model"]$Brier)}}))"""
    # The two model censoring differently, so they differ by a little of the sampling error.
    return compare(
        f"{work}, {rows:,} rows",
        "riskRegression::Score",
        lambda: np.ravel(ours()),
        in_r(data, code),
        target,
        2 / np.sqrt(rows),
    )


def score_rows() -> Iterator[Row]:
    for rows in SIZES:
        yield audit_row(rows, False, "1", "Audit", 2)
        yield audit_row(rows, True, "1", "Audit with competing risks", 3)
    # Score's memory grows with the square of the rows there: 2 GB at 5,000, and over 20 at 20,000.
    yield audit_row(5_000, False, "risk_2", "Audit with a Cox model of censoring", 3)


def cox_row(rows: int) -> Row:
    data = cohort(rows)

    def ours() -> np.ndarray:
        table = es.CoxPH().fit(data[COVARIATES], outcome(data)).summary()
        return table[["log_hazard_ratio", "standard_error"]].to_numpy()

    code = f"""f <- coxph(Surv(time, cause) ~ {" + ".join(COVARIATES)}, d)
        c(coef(f), sqrt(diag(vcov(f))))"""
    return compare(f"Cox, 20 covariates, {rows:,} rows", "coxph", ours, in_r(data, code), 2, 1e-5)


def cause_specific_row(rows: int) -> Row:
    data = cohort(rows, competing=True)

    def ours() -> np.ndarray:
        model = es.CoxPH(horizons=HORIZONS).fit(data[COVARIATES], outcome(data))
        return model.predict_risk(data[COVARIATES])

    code = f"""f <- CSC(Hist(time, cause) ~ {" + ".join(COVARIATES)}, d)
        predictRisk(f, d, horizons, cause = 1)"""
    work = f"Cause-specific Cox and every risk, {rows:,} rows"
    return compare(work, "CSC and predictRisk", ours, in_r(data, code), 5, 5e-3)


def spline_row(rows: int) -> Row:
    """The two have different bases and priors, so they are compared by the order of the rows."""
    data = cohort(rows)

    def ours() -> np.ndarray:
        return (
            es.SplineCox(horizons=HORIZONS)
            .fit(data[SMOOTHED], outcome(data))
            .predict(data[SMOOTHED])
        )

    terms = " + ".join(f's({name}, bs = "cr", k = 7)' for name in SMOOTHED)
    theirs = in_r(data, f"gam(time ~ {terms}, cox.ph(), d, weights = cause)$linear.predictors")
    mine, other = timed(ours, 3), timed(theirs)
    correlation = np.corrcoef(mine.result, other.result)[0, 1]
    assert correlation > 0.995, correlation
    work = f"SplineCox, 5 covariates, {rows:,} rows"
    return Row(work, "mgcv::gam", mine, other, 10, f"scores correlate at {correlation:.4f}")


def cox_rows() -> Iterator[Row]:
    for row in (cox_row, cause_specific_row, spline_row):
        yield from map(row, SIZES)


def incidence_rows() -> Iterator[Row]:
    """prodlim's are exact, and survival's are the infinitesimal jackknife."""
    baselines = {
        "prodlim": (
            "jackknife(prodlim(Hist(time, cause) ~ 1, d), times = horizons, cause = 1)",
            100,
            1e-7,
        ),
        "survival::pseudo": (
            """f <- survfit(Surv(time, factor(cause)) ~ 1, d, se.fit = FALSE, timefix = FALSE)
               pseudo(f, horizons)[, 2, ]""",
            5,
            1e-3,
        ),
    }
    for name, (code, *goals) in baselines.items():
        for rows in SIZES:
            data = cohort(rows, competing=True)
            given = data["time"].to_numpy(), (data["cause"] == 1).to_numpy(), HORIZONS
            ours = partial(es.pseudo_values, *given, competing=(data["cause"] == 2).to_numpy())
            work = f"Aalen-Johansen pseudo values, {rows:,} rows"
            theirs = in_r(data, f"1 - {{{code}}}")
            yield compare(work, name, ours, theirs, *goals)
