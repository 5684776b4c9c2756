import subprocess
import sys

import numpy as np
import oracles
import pandas as pd
import pytest
from sksurv import metrics as reference
from sksurv.util import Surv

from equisurv import InputError, metrics
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics import fairness, hinges
from equisurv.metrics.evaluation import Evaluation

HORIZONS = [3.0, 6.0, 9.0]


def sample(seed, rows, tied):
    rng = np.random.default_rng(seed)
    time = rng.integers(0, 14, rows).astype(float) if tied else rng.uniform(0, 14, rows)
    survival = np.sort(rng.random((rows, 3)))[:, ::-1]
    return time, rng.random(rows) < 0.6, survival.round(1) if tied else survival, rng


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_concordance_equals_brute_force(seed, tied):
    time, event, survival, rng = sample(seed, 2 + seed**2, tied)
    weights = rng.uniform(0.1, 2, len(time)) if seed % 2 else np.ones(len(time))
    found = metrics.concordance_td(time, event, survival, HORIZONS, weights=weights, ties="pycox")
    expected = oracles.antolini(time, event, survival, HORIZONS, weights)
    np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)


def test_concordance_at_one_horizon_is_harrells():
    time, event, survival, _ = sample(0, 500, tied=False)
    expected = reference.concordance_index_censored(event, time, -survival[:, 0])[0]
    assert metrics.concordance_td(time, event, survival[:, 0], [5]) == pytest.approx(
        expected, 1e-12
    )


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_brier_and_auc_equal_scikit_survival(seed, tied):
    time, event, survival, _ = sample(seed, 300, tied)
    train_time, train_event, *_ = sample(seed + 100, 500, tied)
    train = np.append(train_time, 20), np.append(train_event, True)
    arrays = Surv.from_arrays(train[1], train[0]), Surv.from_arrays(event, time)
    assert metrics.integrated_brier_score(time, event, survival, HORIZONS, train) == pytest.approx(
        reference.integrated_brier_score(*arrays, survival, HORIZONS), abs=1e-12
    )
    assert metrics.cumulative_dynamic_auc(time, event, survival, HORIZONS, train) == pytest.approx(
        reference.cumulative_dynamic_auc(*arrays, 1 - survival, HORIZONS)[1], abs=1e-12
    )


@pytest.mark.parametrize(
    "measure", [metrics.integrated_brier_score, metrics.cumulative_dynamic_auc]
)
def test_whole_weights_equal_repeated_rows(measure):
    time, event, survival, rng = sample(1, 200, tied=True)
    counts = rng.poisson(1, 200)
    rows = np.repeat(np.arange(200), counts)
    # By default the model of censoring grows with the rows, up to a size that 200 do not reach.
    weighted = measure(time, event, survival, HORIZONS, weights=counts, censoring="group")
    repeated = measure(time[rows], event[rows], survival[rows], HORIZONS, censoring="group")
    assert weighted == pytest.approx(repeated, abs=1e-12)


@pytest.mark.parametrize("alpha", [0, 0.01, 0.3])
@pytest.mark.parametrize("tied", [False, True])
def test_pairwise_fairness_equals_the_double_loop(monkeypatch, tied, alpha):
    for name, size in [("BLOCK_ROWS", 7), ("BLOCK_PARTNERS", 9)]:
        monkeypatch.setattr(hinges, name, size)
    time, event, survival, rng = sample(3, 150, tied)
    X, groups = rng.normal(size=(150, 3)), rng.choice(list("abc"), 150)
    X[0] = 0
    weights = rng.uniform(0, 2, 150) if tied else np.ones(150)
    found = (
        metrics.individual_fairness(survival, X, alpha, weights=weights),
        metrics.censoring_individual_fairness(survival, X, time, event, alpha, weights=weights),
        metrics.censoring_group_fairness(survival, X, time, event, groups, alpha, weights=weights),
    )
    expected = oracles.pairwise_fairness(survival, X, time, event, groups, alpha, weights)
    np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("alpha", [0.01, 0.02, 0.1])
@pytest.mark.parametrize("spread", [1, 0.02, 1e-6])
def test_single_precision_for_many_rows_changes_nothing_that_matters(monkeypatch, alpha, spread):
    time, event, survival, rng = sample(0, 5200, tied=False)
    arguments = 0.9 - 0.9 * spread * survival, rng.normal(size=(5200, 5)) + 0.5

    def measures():
        return [
            metrics.individual_fairness(*arguments, alpha),
            metrics.censoring_individual_fairness(*arguments, time, event, alpha),
        ]

    single = measures()
    monkeypatch.setattr(hinges, "SINGLE_PRECISION_ROWS", np.inf)
    np.testing.assert_allclose(single, measures(), atol=1e-9, rtol=0)


def test_group_fairness_is_the_mean_of_each_horizons_largest_gap():
    survival = np.array([[0.9, 0.5], [0.6, 0.5], [0.6, 0.2], [0.3, 0.2]])
    assert metrics.group_fairness(survival, ["a", "b", "b", "c"]) == pytest.approx((0.3 + 0.15) / 2)
    assert metrics.group_fairness(survival, ["a"] * 4) == pytest.approx(0)


def test_several_protected_columns_equal_one_merged_column():
    _, _, survival, rng = sample(0, 80, tied=False)
    columns = pd.DataFrame({"sex": rng.choice(["f", "m"], 80), "site": rng.integers(0, 3, 80)})
    merged = columns.sex + columns.site.astype(str)
    assert metrics.group_fairness(survival, columns) == metrics.group_fairness(survival, merged)


@pytest.mark.parametrize(
    ("measure", "event", "horizon", "reason"),
    [
        (metrics.concordance_td, [0, 0, 0], 2, "no comparable pair"),
        (metrics.concordance_td, [0, 0, 1], 2, "no comparable pair"),
        (metrics.cumulative_dynamic_auc, [0, 0, 1], 2, "nobody has an event by 2"),
        (metrics.cumulative_dynamic_auc, [1, 1, 1], 3, "nobody is followed past 3"),
        (metrics.integrated_brier_score, [1, 1, 0], 4, "follow-up ends before the horizon 4"),
    ],
)
def test_a_measure_without_an_answer_is_missing_with_its_reason(measure, event, horizon, reason):
    value = measure([1, 2, 3], event, [0.2, 0.5, 0.7], [horizon])
    assert np.isnan(value)
    assert reason in value.reason


def test_no_censored_row_gives_zero_censoring_unfairness():
    assert metrics.censoring_individual_fairness([0.1, 0.9], np.eye(2), [1, 2], [1, 1]) == 0


@pytest.mark.parametrize(
    ("time", "event", "survival", "message"),
    [
        ([1, -2], [1, 0], [0.5, 0.5], "negative, infinite or missing in 1 of 2"),
        ([1, 2], [1, 2], [0.5, 0.5], r"1 \(1 rows\), 2 \(1 rows\)"),
        ([1, 2], [1, 0], [0.5, 1.5], "from 0.5 to 1.5"),
        ([1, 2], [1, 0], [0.5, np.nan], "none missing"),
        ([1, 2], [1, 0], [[0.5, 0.4], [0.5, 0.4]], "2 columns for 1 horizons"),
    ],
)
def test_bad_input_is_refused(time, event, survival, message):
    with pytest.raises(InputError, match=message):
        metrics.concordance_td(time, event, survival, [1])


def test_a_sample_of_rows_is_within_its_standard_errors(monkeypatch):
    time, event, survival, rng = sample(0, 3000, tied=True)
    x, groups = rng.normal(size=(3000, 4)), rng.integers(2, size=(3000, 1))
    evaluation = Evaluation(Outcome.of(time, event), np.array(HORIZONS), groups, x=x)
    predictions, names = Predictions.from_survival(survival, HORIZONS), ["f_i", "f_ci", "f_cg"]
    exact = evaluation.values(names, predictions)
    monkeypatch.setattr(fairness, "MOST_EXACT_ROWS", 1000)
    sampled = evaluation.values(names, predictions)
    assert list(exact) == names
    for name in names:
        assert 0 < abs(sampled[name] - exact[name]) < 3 * sampled[f"{name}_sampling_se"] < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_tied_times_follow_harrell_and_do_not_pay_for_flat_predictions(seed):
    time, event, survival, _ = sample(seed, 300, tied=True)
    expected = reference.concordance_index_censored(event, time, -survival[:, 0])[0]
    assert metrics.concordance_td(time, event, survival[:, 0], [5]) == pytest.approx(expected)
    flat = np.full(300, 0.5)
    assert metrics.concordance_td(time, event, flat, [5]) == 0.5
    assert metrics.concordance_td(time, event, flat, [5], ties="pycox") > 0.5


def test_measures_do_not_import_torch():
    code = "import sys, equisurv; equisurv.metrics.concordance_td; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
