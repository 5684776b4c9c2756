from dataclasses import replace

import numpy as np
import oracles
import pytest
from helpers import require_r, small_splits
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import never_rising
from equisurv.models.doubly_robust import WorkingModels, doubly_robust
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.targets import build_targets
from equisurv.models.working_models import WorkingModel
from equisurv.stats import cox_regression as cox
from equisurv.stats import prodlim
from equisurv.stats.risk_sets import RiskSets

HORIZONS = [0, 0.5, 2, 3, 5, 6]
tied_rows = st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=25)


@pytest.mark.parametrize("engine", ["native", "prodlim"])
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(tied_rows)
def test_pseudo_values_equal_leave_one_out(engine, rows):
    """Covers ties, time zero, no events, and horizons at and past the last time."""
    if engine == "prodlim":
        require_r()
    time, event = map(np.array, zip(*rows, strict=True))
    found = es.pseudo_values(time, event, HORIZONS, engine=engine)
    np.testing.assert_allclose(
        found, oracles.leave_one_out(time, event, HORIZONS), atol=1e-10, rtol=0
    )


def test_prodlim_itself_agrees_and_its_gaps_are_filled():
    require_r()
    rng = np.random.default_rng(0)
    time, event = rng.exponential(2, 120).round(1), rng.random(120) < 0.7
    time[:3], event[:3] = 0, [True, True, False]
    horizons = np.array([0, 1, 2.5, time.max() + 1])
    raw, expected = (
        prodlim.jackknife(Outcome.of(time, event), horizons),
        oracles.leave_one_out(time, event, horizons),
    )
    np.testing.assert_allclose(raw[:, :3], expected[:, :3], atol=1e-8, rtol=0)
    assert np.isnan(raw[:, 3]).any()
    np.testing.assert_allclose(
        es.pseudo_values(time, event, horizons, "prodlim"), expected, atol=1e-8, rtol=0
    )


def test_pseudo_values_keep_the_order_of_the_horizons():
    time, event = [1, 2, 3, 4], [1, 1, 1, 1]
    np.testing.assert_allclose(
        es.pseudo_values(time, event, [3, 1]), [[0, 0], [0, 1], [0, 1], [1, 1]], atol=1e-12
    )


def test_interval_pseudo_values_multiply_up_to_kaplan_meier():
    (split,) = small_splits()
    values, rows = build_targets("interval", split)["train"], split.train
    starts = [-1, *split.horizons[:-1]]
    chances = [
        values[rows.outcome.time > start, column].mean() for column, start in enumerate(starts)
    ]
    expected = [
        oracles.kaplan_meier(rows.outcome.time, rows.outcome.event, horizon)
        for horizon in split.horizons
    ]
    np.testing.assert_allclose(np.cumprod(chances), expected, atol=1e-5)


def test_cox_equals_scikit_survival_with_ties_and_full_dummies(monkeypatch):
    monkeypatch.setattr(cox, "CHUNK_ROWS", 300)
    rows = small_splits()[0].train
    x = rows.x.astype(float)
    reference = CoxPHSurvivalAnalysis(alpha=0.1).fit(
        x, Surv.from_arrays(rows.outcome.event, rows.outcome.time)
    )
    found = cox.fit_cox(x, RiskSets.of_cause(rows.outcome), 0.1, "breslow")
    np.testing.assert_allclose(found.coefficients, reference.coef_, atol=1e-6)
    baseline = found.likelihood.baseline(found.score).at(reference.unique_times_)
    np.testing.assert_allclose(baseline, reference.cum_baseline_hazard_.y, atol=1e-6)


RATES, OTHER_RATES = np.array([0.5, 2]), np.array([1, 0.3])


def two_groups(rows, whole_units=False, competing=False, late=False):
    """Censoring rates are 0.1 and 3, and the second group enters later."""
    rng = np.random.default_rng(0)
    group = np.arange(rows) % 2
    entry = rng.uniform(0, 0.5, rows) * (rng.random(rows) < np.take([0.3, 0.7], group)) * late
    death, other, loss = (
        rng.exponential(1 / np.take(each, group)) for each in (RATES, OTHER_RATES, [0.1, 3])
    )
    end = np.minimum(death, other) if competing else death
    is_event = end == death
    if whole_units:
        end, loss, entry = (np.ceil(each * 10) for each in (end, loss, entry))
        end, loss, entry = end / 10, (loss + entry) / 10, entry / 10
    else:
        loss += entry
    is_seen, kept = end <= loss, end > entry
    outcome = Outcome.of(np.minimum(end, loss), is_seen & is_event, None, is_seen, entry).take(kept)
    group, index = group[kept], np.arange(kept.sum())
    x = group[:, None].astype(np.float32)
    return EncodedRows(x, outcome, group, group, group[:, None], index, index, x, index < 0)


@pytest.mark.parametrize("whole_units", [False, True])
@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize(
    ("wrong", "late"),
    [("", False), ("causes", False), ("censoring", False), ("", True), ("censoring", True)],
)
def test_doubly_robust_targets_are_unbiased_if_either_model_is_right(
    wrong, late, competing, whole_units
):
    rows, horizons = two_groups(60_000, whole_units, competing, late), np.array([0.3, 0.7])
    models = WorkingModels.fit(rows, 1 + competing, 2)
    if wrong:
        blind = WorkingModels.fit(
            replace(rows, x=rows.x * 0, group=rows.group * 0), 1 + competing, 2
        )
        models = replace(models, **{wrong: getattr(blind, wrong)})
    targets = doubly_robust(rows, horizons, models, floor=0.05)
    # Where causes tie, a hazard model for each is itself only nearly right.
    tolerance = 0.015 if competing and whole_units else 0.012
    for group, total in enumerate(RATES + competing * OTHER_RATES):
        event_free = np.exp(-total * horizons)
        true = np.append(1 - RATES[group] / total * (1 - event_free), event_free)
        np.testing.assert_allclose(
            targets[rows.group == group].mean(axis=0), true[: targets.shape[1]], atol=tolerance
        )


def test_the_papers_targets_keep_the_bias_of_dependent_censoring():
    rows = two_groups(40_000)
    second = rows.group == 1
    weights = np.exp(
        WorkingModel.fit(rows, RiskSets.of_censoring, 2, own_baselines=False).hazards(rows).at(0.7)
    )[:, None]
    assert weights[second].mean() == pytest.approx(np.exp(3 * 0.7), rel=0.1)
    values = es.pseudo_values(rows.outcome.time, rows.outcome.event, [0.7])
    assert np.average(values[second], weights=weights[second]) == pytest.approx(0.389, abs=0.01)


def test_without_censoring_the_doubly_robust_target_is_the_indicator():
    rows = two_groups(300)
    rows = replace(rows, outcome=Outcome.of(rows.outcome.time.round(1), np.ones(300, bool)))
    models = WorkingModels.fit(rows, 1, 2)
    horizons = np.array([0, 0.3, 0.7])
    np.testing.assert_array_equal(
        doubly_robust(rows, horizons, models, 0.05), rows.outcome.time[:, None] > horizons
    )


def test_projection_is_isotonic_regression():
    values = np.random.default_rng(0).random((50, 6))
    expected = [isotonic_regression(row, increasing=False) for row in values]
    np.testing.assert_allclose(never_rising(values), expected, atol=1e-12)
