"""Pseudo values and the measures, beside the best libraries."""

from collections.abc import Callable, Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from sksurv import metrics as sksurv_metrics
from sksurv.util import Surv
from timing import Row, timed

import equisurv as es
from equisurv.models.encoding import Encoder
from equisurv.stats import prodlim

ALPHA = 0.01


@cache
def sample(rows: int) -> SimpleNamespace:
    """The simulated cohort with its true survival as the prediction, and times without ties."""
    cohort = es.simulate_seer(rows, seed=7)
    time = cohort.time - np.random.default_rng(0).random(rows)
    horizons = np.quantile(time, [0.25, 0.5, 0.75])
    noise = np.random.default_rng(1).uniform(0.999, 1, (rows, 1))
    return SimpleNamespace(
        time=time,
        event=cohort.event,
        horizons=horizons,
        survival=es.true_survival(cohort.covariates, horizons) * noise,
        x=Encoder.fit(cohort.covariates).transform(cohort.covariates).astype(float),
        groups=cohort.groups.cat.codes.to_numpy(),
    )


def row(
    work: str,
    baseline: str,
    ours: Callable,
    theirs: Callable,
    target: float,
    tolerance: float = 1e-9,
    repeats: int = 3,
) -> Row:
    mine, other = timed(ours, 3), timed(theirs, repeats)
    difference = np.abs(np.ravel(mine.result, "F") - np.ravel(other.result, "F")).max()
    assert difference <= tolerance, (work, difference)
    return Row(work, baseline, mine, other, target, f"within {difference:.0e}")


def in_r(data: SimpleNamespace, setup: str, code: str) -> Callable[[], Any]:
    """Copying the data to R, and `setup`, are not timed."""
    r = prodlim._session()
    for name in ("time", "event", "horizons", "survival"):
        r.globalenv[name] = r.FloatVector(getattr(data, name).astype(float).ravel("F").tolist())
    r.r(f"library(survival); library(prodlim); d <- data.frame(time, event); {setup}")
    return lambda: np.array(r.r(f"as.vector({code})").memoryview())


def pseudo_rows() -> Iterator[Row]:
    def ours(data: SimpleNamespace) -> Callable:
        return lambda: es.pseudo_values(data.time, data.event, data.horizons)

    small, large = sample(20_000), sample(200_000)
    jackknife = in_r(small, "", "jackknife(prodlim(Hist(time, event) ~ 1, d), times = horizons)")
    yield row("Pseudo values, 20,000 rows", "prodlim", ours(small), jackknife, 100, 1e-8)
    # R's are the infinitesimal jackknife, which is close to the exact one and not equal to it.
    infinitesimal = in_r(
        large,
        "",
        "pseudo(survfit(Surv(time, event) ~ 1, d, se.fit = FALSE, timefix = FALSE), horizons)",
    )
    yield row(
        "Pseudo values, 200,000 rows", "survival::pseudo", ours(large), infinitesimal, 5, 1e-3
    )


def concordance_rows() -> Iterator[Row]:
    from pycox.evaluation.concordance import concordance_td

    def ours(data: SimpleNamespace) -> Callable:
        return lambda: es.metrics.concordance_td(
            data.time, data.event, data.survival, data.horizons, ties="pycox"
        )

    small, large = sample(20_000), sample(200_000)
    columns = (np.searchsorted(small.horizons, small.time, "right") - 1).clip(min=0)
    arguments = small.time, small.event.astype("int32"), small.survival.T.copy(), columns
    yield row("C-index, 20,000 rows", "pycox", ours(small), lambda: concordance_td(*arguments), 50)
    # A predictor that changes at the horizons makes R's concordance Antolini's.
    setup = """
        long <- survSplit(Surv(time, event) ~ ., cbind(d, id = seq_along(time)),
                          cut = horizons[-1], episode = "k", zero = -1)
        long$s <- matrix(survival, ncol = 3)[cbind(long$id, long$k)]
        y <- with(long, Surv(tstart, time, event))"""
    # It computes a standard error too: with std.err = FALSE, survival 3.8 corrupts memory here.
    fit = in_r(large, setup, "concordancefit(y, long$s, timefix = FALSE)$concordance")
    yield row("C-index, 200,000 rows", "survival::concordancefit", ours(large), fit, 2, 1e-6)


def accuracy_rows() -> Iterator[Row]:
    data = sample(20_000)
    y, scored = (
        Surv.from_arrays(data.event, data.time),
        (data.time, data.event, data.survival, data.horizons),
    )
    # scikit-survival refuses a censoring curve that ends at zero, so one late event is added.
    outcome = np.append(data.time, 999), np.append(data.event, True)
    train = Surv.from_arrays(outcome[1], outcome[0])
    yield row(
        "Brier score, 20,000 rows",
        "scikit-survival",
        lambda: es.metrics.integrated_brier_score(*scored, outcome),
        lambda: sksurv_metrics.integrated_brier_score(train, y, data.survival, data.horizons),
        5,
    )
    yield row(
        "AUC, 20,000 rows",
        "scikit-survival",
        lambda: es.metrics.cumulative_dynamic_auc(*scored, outcome),
        lambda: sksurv_metrics.cumulative_dynamic_auc(train, y, 1 - data.survival, data.horizons)[
            1
        ],
        5,
    )


def blocked_sum(
    data: SimpleNamespace, first: np.ndarray, second: np.ndarray | None = None
) -> float:
    """Each pair within `first` once; or each of `first` with the later of `second`.

    Both are then sorted by time, so that a block forms only the pairs that can count.
    """
    if second is not None:
        first, second = (rows[np.argsort(data.time[rows])] for rows in (first, second))
    units, partners = (
        data.x / np.linalg.norm(data.x, axis=1, keepdims=True),
        first if second is None else second,
    )
    others, values, times, total = (
        units[partners],
        data.survival[partners].T.copy(),
        data.time[partners],
        0.0,
    )
    for start in range(0, len(first), 32):
        rows = first[start : start + 32]
        begin, end = np.searchsorted(times, data.time[rows[[0, -1]]])
        begin = start if second is None else begin
        slack = ALPHA - (ALPHA * units[rows]) @ others[begin:].T
        if second is None:
            slack[np.tril_indices(len(rows))] = np.inf
        else:
            slack[:, : end - begin][data.time[rows, None] > times[begin:end]] = np.inf
        for own, column in zip(data.survival[rows].T, values, strict=True):
            gaps = own[:, None] - column[begin:]
            np.abs(gaps, out=gaps)
            gaps -= slack
            total += np.maximum(gaps, 0, out=gaps).sum()
    return total / len(values)


def pairwise_rows() -> Iterator[Row]:
    data = sample(20_000)
    yield row(
        "F_I, 20,000 rows",
        "blocked all-pairs NumPy",
        lambda: es.metrics.individual_fairness(data.survival, data.x),
        lambda: blocked_sum(data, np.arange(20_000)) / (20_000 * 19_999 / 2),
        10,
        repeats=1,
    )
    for rows in (20_000, 200_000):
        yield from _censoring_rows(sample(rows))


def _censoring_rows(data: SimpleNamespace) -> Iterator[Row]:
    rows, events = len(data.time), data.event.sum()
    given = data.survival, data.x, data.time, data.event

    def censored_then_event(members: np.ndarray | bool) -> float:
        sides = (np.flatnonzero(members & side) for side in (~data.event, data.event))
        return blocked_sum(data, *sides) / (events * (rows - events))

    options = {
        "baseline": "NumPy that sorts by time",
        "target": 3,
        "repeats": 3 if rows < 1e5 else 1,
    }
    yield row(
        f"F_CI, {rows:,} rows",
        ours=lambda: es.metrics.censoring_individual_fairness(*given),
        theirs=lambda: censored_then_event(True),
        **options,
    )
    yield row(
        f"F_CG, {rows:,} rows",
        ours=lambda: es.metrics.censoring_group_fairness(*given, data.groups),
        theirs=lambda: sum(censored_then_event(data.groups == code) for code in range(4)),
        **options,
    )
