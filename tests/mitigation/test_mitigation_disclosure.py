"""Attempts to recover planted patients from every file that `mitigate` writes.

Each attack also runs with its protection disabled, where it must succeed.
"""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import equisurv as es
from equisurv.mitigation import learning, mitigation_result, trial
from equisurv.mitigation.methods import METHODS

ROLES = {"risk": "risk", "label": "died", "protected": ["race"]}
METHOD_OPTIONS = {"sensitivity": {"sensitivity": 0.8}, "multicalibration": {"covariates": "age"}}
RARE_RISK = 0.4271


def simulate_cohort(seed=0, row_count=500):
    """Return three groups. The risks of group B are too low."""
    rng = np.random.default_rng(seed)
    race = rng.choice(["A", "B", "C"], row_count, p=[0.5, 0.3, 0.2])
    logits = rng.normal(0, 1.1, row_count)
    columns = {
        "race": race,
        "sex": rng.choice(["f", "m"], row_count),
        "age": rng.integers(30, 90, row_count),
        "risk": expit(logits - 0.9 * (race == "B")),
        "died": (rng.random(row_count) < expit(logits)).astype(int),
    }
    return pd.DataFrame(columns)


def add_rare_patients(frame, count=1, **values):
    patient = {"race": "Z", "sex": "f", "age": 60, "risk": RARE_RISK, "died": 1} | values
    return pd.concat([frame, pd.DataFrame([patient] * count)], ignore_index=True)


def add_group_with_one_case(frame):
    rng = np.random.default_rng(9)
    group = pd.DataFrame({"race": "D", "sex": "f", "age": 60, "died": 0}, range(59))
    frame = pd.concat([frame, group.assign(risk=rng.uniform(0.02, 0.7, 59))])
    return add_rare_patients(frame, race="D", risk=0.8123)


def save_mitigation(frame, method, directory, **options):
    options = ROLES | METHOD_OPTIONS.get(method, {}) | options
    es.mitigate(frame, method=method, **options).save(directory)
    return directory


def read_groups(directory, metric):
    return pd.read_csv(directory / "groups.csv").query("metric == @metric").set_index("group")


def read_mitigation(directory):
    return json.loads((directory / "mitigation.json").read_text())


def read_files(directory):
    """Return every file's content, without the checksums of the data and of the mitigation."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    contents = {str(path.relative_to(directory)): path.read_bytes() for path in paths}
    mitigation = read_mitigation(directory)
    del mitigation["checksum"], mitigation["schema"]["sha256"]
    contents["mitigation.json"] = mitigation
    return contents


@pytest.fixture
def disable_exclusion(monkeypatch):
    return lambda: monkeypatch.setattr(learning, "select_reportable_rows", lambda rows, *_: rows)


@pytest.mark.parametrize("method", METHODS)
def test_no_file_depends_on_the_rare_patients(tmp_path, method, disable_exclusion):
    """If the files are identical for different rare patients, no attack can tell them apart."""
    cohorts = [
        add_rare_patients(simulate_cohort()),
        add_rare_patients(simulate_cohort(), 2, risk=0.4313, died=0),
    ]

    def find_differing_files(name):
        first, second = (
            read_files(save_mitigation(frame, method, tmp_path / f"{name}{index}"))
            for index, frame in enumerate(cohorts)
        )
        assert first.keys() >= {"report.html", "groups.csv", "overall.csv"}
        return {path for path in first | second if first.get(path) != second.get(path)}

    assert find_differing_files("protected") == set()
    disable_exclusion()
    assert find_differing_files("unprotected") >= {"groups.csv", "report.html"}


@pytest.mark.parametrize("test", [None, "other rows"])
def test_the_total_less_the_groups_is_empty(tmp_path, test, disable_exclusion):
    def subtract_groups(directory):
        frame = add_rare_patients(simulate_cohort())
        test_rows = add_rare_patients(simulate_cohort(1)) if test else None
        save_mitigation(frame, "recalibration", directory, test=test_rows)
        risks = read_groups(directory, "expected")
        errors = read_groups(directory, "observed_minus_expected")
        counts = risks["rows"] * np.where(risks.index == "all", 1, -1)
        assert list(risks.index) == ["all", "A", "B", "C"]
        return counts.sum(), counts @ risks["before"], counts @ (risks["before"] + errors["before"])

    assert subtract_groups(tmp_path / "protected") == pytest.approx((0, 0, 0), abs=1e-6)
    disable_exclusion()
    assert subtract_groups(tmp_path / "unprotected") == pytest.approx((1, RARE_RISK, 1))


def test_the_schema_does_not_give_the_size_of_a_small_intersection(tmp_path, monkeypatch):
    def recover_count(count, directory):
        frame = simulate_cohort().query("race != 'C' or sex == 'm'").head(400)
        frame = add_rare_patients(frame, count, race="C")
        save_mitigation(frame, "group_shift", directory, protected=["race", "sex"])
        columns = read_mitigation(directory)["schema"]["columns"]
        race = next(column for column in columns if column["name"] == "race")
        sizes = read_groups(directory, "expected")["rows"]
        size_of_a = sizes["A & f"] + sizes["A & m"]
        return size_of_a * race["shares"][2] / race["shares"][0] - sizes["C & m"]

    assert abs(recover_count(3, tmp_path / "protected") - 3) > 0.5
    monkeypatch.setattr(learning, "round_level_proportions", lambda schema, _: schema)
    assert recover_count(3, tmp_path / "unprotected") == pytest.approx(3)


@pytest.mark.parametrize("method", ["equal_opportunity", "equal_odds", "sensitivity"])
def test_thresholds_isolate_no_patient(method):
    """Without protection, the patient just above a group's threshold tends to be a case."""

    def attack(min_group):
        step_sizes = []
        outcomes = []
        for seed in range(12):
            frame = simulate_cohort(seed)
            options = ROLES | METHOD_OPTIONS.get(method, {})
            rule = es.mitigate(frame, method=method, min_group=min_group, **options).mitigation
            (common,) = rule.map.common
            for group, group_rule in zip(rule.groups, rule.map.rules[0], strict=True):
                rows = frame[frame["race"] == group].sort_values("risk")
                cuts = sorted({common, *(cut for cut, _ in group_rule if 0 < cut < 1)})
                positions = np.searchsorted(rows["risk"], cuts)
                step_sizes.extend(np.diff(positions))
                outcomes.extend(rows["died"].to_numpy()[positions[np.array(cuts) != common]])
        return min(size for size in step_sizes if size), np.mean(outcomes)

    min_step_size, case_proportion = attack(10)
    unprotected_step_size, unprotected_proportion = attack(1)
    assert unprotected_step_size < 10 <= min_step_size
    assert case_proportion < unprotected_proportion - 0.15


def test_a_change_in_rates_does_not_give_one_test_patients_outcome(tmp_path, monkeypatch):
    frame = simulate_cohort()
    options = {"sensitivity": 0.8, "threshold": 0.5}
    rule = es.mitigate(frame, method="sensitivity", **ROLES, **options).mitigation.map
    ((cut, _),) = rule.rules[0][1]
    test_rows = simulate_cohort(1).query("race != 'B' or not @cut <= risk < 0.5")
    test_rows = add_rare_patients(test_rows, race="B", risk=(cut + 0.5) / 2)
    case_count = test_rows.query("race == 'B'")["died"].sum()

    def count_new_true_positives(directory):
        save_mitigation(frame, "sensitivity", directory, test=test_rows, **options)
        return read_groups(directory, "tpr").loc["B", "change"] * case_count

    assert count_new_true_positives(tmp_path / "protected") == 0
    assert "between two thresholds" in (tmp_path / "protected/report.html").read_text()
    monkeypatch.setattr(
        trial, "select_rows_for_thresholds", lambda _, risk, __: np.ones(len(risk), dtype=bool)
    )
    assert count_new_true_positives(tmp_path / "unprotected") == pytest.approx(1)


def test_the_total_does_not_give_a_single_cases_decision(tmp_path, monkeypatch):
    frame = add_group_with_one_case(simulate_cohort())
    case_counts = frame.groupby("race")["died"].sum().drop("D")

    def count_hidden_true_positives(directory):
        rates = read_groups(save_mitigation(frame, "equal_odds", directory), "tpr")
        assert read_groups(directory, "cost").loc["D", ["before", "after"]].isna().all()
        assert read_groups(directory, "fpr").loc["D", "before"] > 0
        total = case_counts.sum() + (rates.loc["all", "rows"] == len(frame))
        return rates.loc["all", "before"] * total - rates["before"][["A", "B", "C"]] @ case_counts

    assert count_hidden_true_positives(tmp_path / "protected") == pytest.approx(0, abs=1e-6)
    monkeypatch.setattr(trial, "restrict_total", lambda tested, _: tested)
    assert count_hidden_true_positives(tmp_path / "unprotected") == pytest.approx(1)


def test_brier_scores_do_not_give_a_single_cases_risk(tmp_path, monkeypatch):
    def recover_risk(directory):
        frame = add_group_with_one_case(simulate_cohort())
        save_mitigation(frame, "shrinkage", directory, test=add_group_with_one_case(frame[:500]))
        shrinkage = read_mitigation(directory)["map"]
        slope = 1 - shrinkage["weight"]
        intercept = shrinkage["weight"] * shrinkage["means"][0]
        brier = read_groups(directory, "brier").loc["D"]
        mean_risk = read_groups(directory, "expected").loc["D", "before"]
        known_terms = (1 - slope**2 - 2 * intercept) / 60 + intercept**2
        known_terms += 2 * slope * intercept * mean_risk
        difference = brier["after"] - slope**2 * brier["before"] - known_terms
        return 60 * difference / (2 * slope * (slope - 1))

    assert abs(recover_risk(tmp_path / "protected") - 0.8123) > 0.01
    monkeypatch.setattr(mitigation_result, "LINEAR_METHODS", ())
    assert recover_risk(tmp_path / "unprotected") == pytest.approx(0.8123)


@pytest.mark.parametrize(("min_group", "is_protected"), [(10, True), (1, False)])
def test_a_rank_map_depends_only_on_means_of_enough_patients(min_group, is_protected):
    """Moving risk between two patients of one interval must change no knot and no value."""
    frame = simulate_cohort().sort_values("risk", ignore_index=True)

    def fit_map(rows):
        options = {"weight": 0.45, "min_group": min_group}
        rank_map = es.mitigate(rows, method="rank_map", **ROLES, **options).mitigation.map
        return np.concatenate([rank_map.knots[0], rank_map.values[0]])

    risk = frame["risk"].to_numpy().reshape(-1, 10).copy()
    transfer = np.diff(risk, axis=1)[:, [0, -1]].min(axis=1) / 2
    risk[:, 0] += transfer
    risk[:, -1] -= transfer
    largest_change = np.abs(fit_map(frame) - fit_map(frame.assign(risk=risk.ravel()))).max()
    assert (largest_change < 1e-12) == is_protected


def test_a_rank_maps_knots_do_not_give_the_counts_of_rounded_risks():
    frame = simulate_cohort().assign(risk=lambda rows: rows["risk"].round(1).clip(0.1, 0.8))
    frame = add_rare_patients(frame, 3, race="A", risk=1.0)
    (knots,) = es.mitigate(frame, method="rank_map", **ROLES).mitigation.map.knots
    assert set(knots) == {0, 1, *frame["risk"]}
