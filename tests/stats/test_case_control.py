from dataclasses import replace

import numpy as np
import pytest
from design_cohorts import simulate
from oracles import kaplan_meier

from equisurv.core.arrays import rows_by_code
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.metrics.at_horizon import Scored
from equisurv.metrics.catalogue import MEASURES
from equisurv.stats import case_control
from equisurv.stats.case_control import CensoringModel

HORIZONS = np.array([2, 4.5])


def weigh(outcome, horizons, groups=None, predictors=None):
    return CensoringModel.of(outcome, np.array(horizons, dtype=float), groups, predictors).weigh()


def tied_cohort(seed, rows=150):
    random = np.random.default_rng(seed)
    time = random.integers(0, 9, rows).astype(float)
    return Outcome.of(time, random.random(rows) < 0.6), random.integers(3, size=(rows, 1))


def uncensored(outcome, moments):
    """By the definition: events leave before the censorings at their time."""
    time, lost = outcome.time, ~outcome.event
    return np.prod(
        [(time > each).sum() / ((time > each) | ((time == each) & lost)).sum() for each in moments]
    )


@pytest.mark.parametrize("seed", range(4))
def test_weights_invert_each_groups_censoring_curve(seed):
    outcome, groups = tied_cohort(seed)
    for horizon, found in zip(HORIZONS, weigh(outcome, HORIZONS, groups), strict=True):
        for rows in np.arange(3)[:, None] == groups.T:
            own = outcome.take(rows)
            expected = [
                (event or time >= horizon)
                / uncensored(own, range(int(min(time, np.ceil(horizon)))))
                for time, event in zip(own.time, own.event, strict=True)
            ]
            assert found.ipcw[rows] == pytest.approx(expected)
            risk = 1 - kaplan_meier(own.time, own.event, horizon)
            assert (found.ipcw * found.is_case)[rows].mean() == pytest.approx(risk)


# The parts of an error rate move in steps. Their intervals are checked by simulation.
SMOOTH = [
    name for name in MEASURES if MEASURES[name].statistic and not name.endswith(("_mix", "_added"))
]


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("is_subgroup", [False, True])
@pytest.mark.parametrize("design", ["ties", "all"])
def test_an_influence_is_the_derivative_in_a_rows_weight(name, is_subgroup, design, monkeypatch):
    data, random = simulate(design, 0, 250), np.random.default_rng(0)
    time, risk, weight = (
        data["time"].to_numpy(),
        data["risk"].to_numpy(),
        random.uniform(0.5, 2, 500),
    )
    entry = data["entry"].to_numpy() if design == "all" else None
    outcome = Outcome.of(
        time, data["status"].eq(1).to_numpy(), weight, data["status"].eq(2).to_numpy(), entry
    )
    groups, predictors = data[["group"]].eq("b").to_numpy(int), data[["x", "noise"]].to_numpy()
    # The terms' scaling and the bands' edges are taken as fixed.
    monkeypatch.setattr(case_control, "principal_terms", lambda given, _: given.T)
    monkeypatch.setattr(
        case_control, "risk_bands", lambda _, __, terms: rows_by_code((terms[0] > 0) * 1)
    )

    def scored(weight):
        (rows,) = weigh(replace(outcome, weight=weight), [4], groups, predictors[:, None])
        rows = rows.within(np.arange(500) % 3 > 0) if is_subgroup else rows
        return Scored(risk, rows, Patients(), 0.4)

    measure, start = MEASURES[name], scored(weight)
    assert any(each.weights._missing[0].model.cox for each in start.rows.strata)
    influence = start.influence(measure.statistic(start))
    for direction in random.normal(size=(2, 500)):
        step = 1e-5 * weight * direction
        moved = measure.value(scored(weight + step)) - measure.value(scored(weight - step))
        assert influence @ direction == pytest.approx(moved / 2e-5, abs=1e-6)


def test_a_group_that_is_not_followed_is_left_out_and_a_small_one_borrows():
    time = np.concatenate([np.linspace(0.5, 9, 60), np.linspace(0.5, 2, 30), [1, 2]])
    groups = np.repeat([0, 1, 2], [60, 30, 2])
    (found,) = weigh(Outcome.of(time, np.arange(92) % 2 == 0), [3], groups[:, None])
    np.testing.assert_array_equal(found.is_left_out, groups == 1)
    assert found.ipcw.sum() == pytest.approx(62)
    assert not found.fault
