import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT, call
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator

import equisurv as es
from equisurv.core.disclosure import Patients
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics.budgets import Budget
from equisurv.metrics.evaluation import Evaluation
from equisurv.mitigation.changes import BeforeAndAfter, WhoGains, group_changes
from equisurv.mitigation.changes import TestedGroups as Groups
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.maps import RankMap, Shrinkage
from equisurv.mitigation.thresholds import EqualOdds, EqualOpportunity, RateGoal

pytestmark = pytest.mark.filterwarnings("ignore:The verdict on this mitigation")


def cohort(rows=8000, seed=0):
    """Group b is sicker, is censored sooner, and has its risk overstated and blurred."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(rows) < 0.4
    truth = expit(1.3 * rng.normal(size=rows) - 1 + is_b)
    death, loss = rng.exponential(-1 / np.log1p(-truth)), rng.exponential(np.where(is_b, 1.2, 6))
    risk = expit(logit(truth) + is_b * rng.normal(0.8, 0.7, rows))
    frame = {"group": np.where(is_b, "b", "a"), "risk": risk, "label": death <= 1}
    return pd.DataFrame(frame | {"time": np.minimum(death, loss), "event": death <= loss})


def sample_of(frame):
    cases = frame[["label"]].to_numpy(float)
    return LearningRows(
        frame[["risk"]].to_numpy(),
        (frame["group"] == "b").to_numpy(int),
        2,
        cases,
        1 - cases,
        np.ones(len(frame)),
        Patients(min_group=1),
    )


def calibration_gap(risk, rows):
    return (risk - rows["label"]).groupby(rows["group"]).mean().abs().max()


def rate_gap(chance, rows, labels):
    rates = chance.groupby([rows["label"], rows["group"]]).mean().unstack()
    return (rates["a"] - rates["b"]).abs().reindex(labels).max()


def spread(risk, rows):
    return es.metrics.individual_fairness(risk, np.ones((len(risk), 1)))


@pytest.mark.parametrize(
    "outcome", [{"label": "label"}, {"time": "time", "event": "event", "horizons": 1}]
)
@pytest.mark.parametrize(
    ("method", "settings", "disparity"),
    [
        ("rank_map", {"weight": 0.3}, spread),
        ("shrinkage", {"weight": 0.6}, spread),
        ("group_shift", {}, lambda risk, rows: es.metrics.group_fairness(risk, rows["group"])),
        ("recalibration", {}, calibration_gap),
        (
            "equal_opportunity",
            {"threshold": 0.5},
            lambda chance, rows: rate_gap(chance, rows, [True]),
        ),
        (
            "equal_odds",
            {"threshold": 0.5},
            lambda chance, rows: rate_gap(chance, rows, [False, True]),
        ),
    ],
)
def test_a_planted_disparity_falls_by_half_on_new_rows(
    tmp_path, outcome, method, settings, disparity
):
    result = es.mitigate(
        cohort(), method=method, protected="group", risk="risk", **outcome, **settings
    )
    result.save(tmp_path)
    new = cohort(seed=1)
    before = (new["risk"] >= 0.5) * 1.0 if method.startswith("equal") else new["risk"]
    after = es.load_mitigation(tmp_path).apply(new[["group", "risk"]]).iloc[:, 0]
    assert disparity(after, new) < disparity(before, new) / 2
    assert disparity(before, new) > 0.1
    assert result.rows == (8000, 8000)


def test_the_rank_map_is_the_minimiser_and_beats_shrinkage():
    small = sample_of(cohort(12))
    risk = small.risk[:, 0]

    def objective(values):
        return np.mean((values - risk) ** 2) + 0.15 * np.abs(values[:, None] - values).sum() / (
            12 * 11
        )

    best = minimize(objective, risk, method="Powell", tol=1e-10).fun
    assert objective(RankMap.learn(small, 0.15)(small.risk, small.group)[:, 0]) <= best + 1e-4

    sample = sample_of(cohort())
    mapped = RankMap.learn(sample, 0.15)(sample.risk, sample.group)
    assert (np.diff(mapped[sample.risk[:, 0].argsort(), 0]) > 0).all()
    weight = 1 - spread(mapped, None) / spread(sample.risk, None)
    shrunk = Shrinkage.learn(sample, weight)(sample.risk, sample.group)
    assert np.mean((mapped - sample.risk) ** 2) < np.mean((shrunk - sample.risk) ** 2)


class Given(BaseEstimator):
    def fit(self, x, y):
        self.is_fitted_ = True
        return self

    def predict(self, x):
        return np.asarray(x)[:, 0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("ours", "constraint"),
    [(EqualOpportunity, "true_positive_rate_parity"), (EqualOdds, "equalized_odds")],
)
def test_thresholds_by_lot_agree_with_fairlearn(ours, constraint, seed, monkeypatch):
    monkeypatch.setattr("equisurv.mitigation.thresholds.CASES_TO_TRUST_COSTS", 0)
    monkeypatch.setattr("equisurv.mitigation.thresholds.COST_WORTH_LOTS", 0)
    frame = cohort(1500, seed).assign(risk=lambda rows: rows["risk"].round(2 + seed))
    sample = sample_of(frame)
    theirs = ThresholdOptimizer(
        estimator=Given(), constraints=constraint, predict_method="predict", grid_size=20_000
    )
    theirs.fit(sample.risk, frame["label"].astype(int), sensitive_features=frame["group"])
    chances = [
        ours.learn(sample, RateGoal([0.5], 0))(sample.risk, sample.group)[:, 0],
        theirs._pmf_predict(sample.risk, sensitive_features=frame["group"])[:, 1],
    ]
    found, expected = (
        pd.Series(each).groupby([frame["label"], frame["group"]]).mean() for each in chances
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert found[True]["a"] == pytest.approx(found[True]["b"], abs=1e-7)


def test_a_higher_cost_ratio_finds_more_cases_and_thresholds_state_theirs():
    results = [
        es.mitigate(
            cohort(),
            method="equal_opportunity",
            protected="group",
            risk="risk",
            label="label",
            cost_ratio=ratio,
        )
        for ratio in (1, 5)
    ]
    low, high = (
        each.groups.query("group == 'all' and metric == 'tpr'")["after"].item() for each in results
    )
    assert high > low + 0.2
    rules = results[1].thresholds
    np.testing.assert_allclose(1 / (1 + rules["implied_cost_ratio"]), rules["threshold"])
    np.testing.assert_allclose(rules.groupby("group")["chance"].sum(), 1)


def test_survival_and_risk_give_one_answer_that_never_rises():
    frame = cohort().assign(early=lambda rows: rows["risk"] * 0.97)
    options = {
        "method": "recalibration",
        "protected": "group",
        "time": "time",
        "event": "event",
        "horizons": [1, 0.95],
    }
    as_risk = es.mitigate(frame, risk=["risk", "early"], **options).apply(frame)
    flipped = frame.assign(risk=1 - frame["risk"], early=1 - frame["early"])
    as_survival = es.mitigate(flipped, survival=["risk", "early"], **options).apply(flipped)
    np.testing.assert_allclose(as_survival, 1 - as_risk, atol=1e-9)
    assert (as_survival["mitigated_early"] >= as_survival["mitigated_risk"]).all()


def test_a_budget_is_met_on_the_learning_rows_whatever_the_test_rows():
    options = {
        "method": "rank_map",
        "protected": "group",
        "risk": "risk",
        "label": "label",
        "budget": "f_i:brier=0.005",
    }
    same, other = (es.mitigate(cohort(), test=cohort(seed=seed), **options) for seed in (0, 1))
    assert same.weight == other.weight
    brier = same.overall.set_index("metric").loc["brier"]
    assert 0.003 < brier["after"] - brier["before"] <= 0.005
    candidates = [{"auc": 0.8, "f_i": 0.3}, {"auc": 0.795, "f_i": 0.2}, {"auc": 0.7, "f_i": 0.1}]
    assert Budget.parse("F_I: auc <= 0.01").choose(candidates) == 1


@pytest.mark.parametrize("metric", ["brier", "auc"])
def test_paired_intervals_cover_the_truth_with_repeated_patients(metric):
    def change(rows, seed, copies):
        frame, horizons = cohort(rows, seed), np.ones(1)
        risk, group = frame[["risk"]].to_numpy(), (frame[["group"]] == "b").to_numpy(int)
        outcome = Outcome.checked(frame["time"], frame["event"])
        tested = Groups(Evaluation(outcome, horizons, group), "ab", group[:, 0], np.arange(rows))
        both = (Predictions(each, horizons) for each in (risk, expit(logit(risk) - group)))
        return group_changes([BeforeAndAfter(tested, *both)] * copies, [metric])[0]

    truth = change(200_000, 0, 1)["change"]
    runs = [change(500, seed, 3) for seed in range(1, 201)]
    assert 0.91 <= np.mean([run["lower"] <= truth <= run["upper"] for run in runs]) <= 0.99


def test_it_says_plainly_when_all_groups_lose():
    frame = cohort()
    result = es.mitigate(
        frame, method="shrinkage", weight=0.95, protected="group", risk="risk", label="label"
    )
    assert WhoGains.of(result.groups.to_dict("records"), "brier").sentence() == "Every group loses."


def test_test_rows_must_be_other_patients_and_swapped_predictions_are_called_out():
    frame = cohort(400).assign(patient=np.arange(400) // 2)
    options = {"method": "rank_map", "protected": "group", "label": "label", "cluster": "patient"}
    with pytest.raises(es.InputError, match="1 values of 'patient' are in both"):
        es.mitigate(frame[:201], test=frame[201:], risk="risk", **options)
    assert "swapped" in es.mitigate(frame, survival="risk", **options).notes[0]


def test_a_group_that_was_not_learnt_is_refused():
    result = es.mitigate(
        cohort(500), method="group_shift", protected="group", risk="risk", label="label"
    )
    with pytest.raises(es.InputError, match="learnt without the groups c"):
        result.apply(pd.DataFrame({"group": ["A", "c"], "risk": [0.1, 0.2]}))


def test_the_command_learns_and_predict_applies(tmp_path):
    frame = cohort(1000).replace({"group": {"b": "<script>"}})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    options = [
        "--method",
        "equal_odds",
        "--protected",
        "group",
        "--risk",
        "risk",
        "--label",
        "label",
    ]
    assert "Learnt on 1,000 rows" in call(
        "mitigate", "rows.csv", *options, "--out", "fix", cwd=tmp_path
    )
    call("predict", "fix", "rows.csv", "--out", "out.csv", cwd=tmp_path)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").drop(columns="status"),
        es.load_mitigation(tmp_path / "fix").apply(frame),
    )
    assert "<script>" not in (tmp_path / "fix/report.html").read_text()


@pytest.mark.parametrize(
    "method", ["rank_map", "shrinkage", "group_shift", "recalibration", "equal_odds"]
)
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.filterwarnings("ignore:In 'group', the mitigation has no rule")
def test_stored_mitigations_still_open(method, version):
    folder = CHECKOUT / f"tests/fixtures/mitigations_v{version}"
    rows = pd.read_csv(folder / "rows.csv")
    np.testing.assert_allclose(
        es.load_mitigation(folder / method).apply(rows).iloc[:, 0], rows[method], atol=1e-12
    )
