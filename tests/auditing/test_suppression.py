"""What an audit withholds, and that the values which it does publish are exact."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import run_r
from oracles import kaplan_meier
from tables import clinic, cohort_of, x_and_y

import equisurv as es
from equisurv.auditing.families import build_audit_families, whole_sample
from equisurv.auditing.subgroup_search import Subgroup, round_overlapping, subgroup_table
from equisurv.core.disclosure import Patients, median_follow_up
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics.catalogue import BIAS
from equisurv.models.splitting import split_cohort
from equisurv.reporting.curve_interpolation import interpolate_follow_up, interpolate_thresholds
from equisurv.reporting.overview import group_table
from equisurv.stats.intervals import Estimate
from equisurv.studies.prediction_files import HeldOut
from equisurv.studies.split_disclosure import measure_splits

SURVIVAL = {"time": "days", "event": "died", "horizons": 900, "risk": "risk", "draws": 10}


def simulate_cohort(row_count=600):
    cohort = clinic(row_count)
    noise = np.random.default_rng(0).normal(0, 0.3, row_count)
    return cohort.assign(risk=1 - np.exp(-0.7 * np.exp(0.04 * (cohort["age"] - 62) + noise)))


def test_an_audit_with_a_rare_group_equals_the_audit_of_the_other_rows():
    cohort = simulate_cohort().assign(label=lambda rows: rows["died"])
    cohort["treated"] = np.random.default_rng(1).integers(0, 2, len(cohort))
    cohort.loc[[3, 50], "sex"] = "intersex", None
    model = es.CoxPH(horizons=[900]).fit(cohort[4:50][["age", "sex"]], x_and_y(cohort[4:50])[1])
    options = SURVIVAL | {"risk": model, "protected": "sex", "verified": "label"}
    options |= {"mediators": "age", "treatment": "treated", "features": "age"}
    with warnings.catch_warnings(action="ignore"):
        result = es.audit(cohort, **options)
        expected = es.audit(cohort.drop(index=[3, 50]), **options)
    for name in ("estimates", "gaps", "thresholds", "counterfactual", "decomposition"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name))
    assert len(result.counterfactual)


def test_a_group_that_contains_another_and_three_more_patients_loses_only_those():
    cohort = simulate_cohort()
    cohort["language"] = np.where(cohort.index < 40, "other", "english")
    cohort["origin"] = np.where(cohort.index < 43, "abroad", "here")
    result = es.audit(cohort, protected=["language", "origin"], **SURVIVAL)
    sizes = result.estimates.query("metric == 'n'").set_index("group")["estimate"]
    assert sizes[["all", "other", "abroad"]].tolist() == [597, 40, 40]


def test_secondary_suppression_spares_the_minorities_and_is_counted(tmp_path):
    cohort = clinic(700)
    cohort["race"] = np.repeat(["white", "black", "asian", "rare"], [500, 150, 48, 2])
    cohort.loc[650:697, "sex"] = ["male"] * 4 + ["female"] * 44
    groups = build_audit_families(cohort_of(cohort, tmp_path, protected=["race", "sex"]))
    _, race, sex, crossed = groups.families
    assert set(race.labels) == {"white", "black", "asian"}
    assert set(crossed.labels) == {"black & female", "black & male"}
    assert [family.hidden_group_count for family in (race, sex, crossed)] == [1, 0, 5]
    assert "withheld" in groups.notes[0] and "3 of 6" in groups.notes[0]


def test_a_small_count_of_verified_rows_does_not_follow_from_the_others():
    cohort = simulate_cohort()
    cohort["race"] = np.tile(["a", "b", "c"], 200)
    is_verified = (cohort.index < 300) & (cohort["race"] != "c") | (cohort.index == 2)
    cohort["checked"] = cohort["died"].where(is_verified)
    result = es.audit(cohort, protected="race", verified="checked", **SURVIVAL)
    for metric in ("verified", "label_error"):
        rows = result.estimates[result.estimates["metric"] == metric].dropna(subset="estimate")
        assert len(rows) == 2 and "c" not in set(rows["group"])


def test_a_subgroup_that_differs_from_another_by_one_patient_is_rounded_and_stays_flagged():
    estimates = dict.fromkeys(["expected", "observed", BIAS], Estimate(0.4321, bounds=(0.31, 0.56)))
    first = Subgroup("a", None, "old", 0.231, np.arange(153), estimates, is_confirmed=True)
    second = replace(first, model="b", rows=np.arange(154))
    distinct = replace(first, model="c", rows=np.arange(100))
    subgroups = round_overlapping([first, second, distinct], [whole_sample(900)], Patients())
    table = subgroup_table(subgroups)
    assert table["n"].tolist() == [153, 150, 100]
    assert table["observed"].tolist() == [0.4321, 0.43, 0.4321]
    assert table["note"].tolist() == ["flagged", "flagged; rounded", "flagged"]


def test_knots_are_exact_and_the_interpolated_curves_stay_close():
    cohort = simulate_cohort()
    cohort["sex"] = np.where(cohort.index % 14, "female", "male")
    result = es.audit(cohort, protected="sex", **SURVIVAL)
    women = cohort.query("sex == 'female'")
    times = women["days"].to_numpy()
    events = women["died"].to_numpy(bool)
    interpolated = interpolate_follow_up(result.follow_up)
    for curves, tolerance in ((result.follow_up, 1e-9), (interpolated, 0.03)):
        points = curves.query("group == 'female'").dropna(subset="risk")
        expected = [1 - kaplan_meier(times, events, time) for time in points["time"]]
        assert len(points) > 5
        np.testing.assert_allclose(points["risk"], expected, atol=tolerance)
    exact = es.audit(cohort, protected="sex", min_group=1, **SURVIVAL).thresholds
    drawn = interpolate_thresholds(result.thresholds).merge(exact, on=["group", "threshold"])
    drawn = drawn.query("group == 'female'")
    assert len(drawn) > 25
    np.testing.assert_allclose(drawn["net_benefit_x"], drawn["net_benefit_y"], atol=0.02)


def test_steps_count_patients_and_not_their_rows():
    cohort = simulate_cohort(150).rename_axis("patient_id").reset_index()
    rows = cohort.loc[cohort.index.repeat(4)]
    result = es.audit(rows, label="died", risk="risk", cluster="patient_id", draws=10)
    positions = np.searchsorted(np.sort(cohort["risk"]), result.thresholds["threshold"])
    steps = np.diff(np.unique([*positions, len(cohort)]))
    assert len(steps) > 5 and steps.min() >= 10


@pytest.mark.parametrize("has_folds", [True, False])
def test_splits_withhold_a_brier_score_only_beside_a_small_group(tmp_path, has_folds):
    rows = clinic(1000).assign(race=np.repeat(["a", "b", "c"], [600, 370, 30]))
    for protected, expected in ((["sex"], set()), (["sex", "race"], {"race=a"})):
        cohort = cohort_of(rows, tmp_path, protected=protected)
        options = {"validation": 0, "test": 0.2, "folds": has_folds, "times": [900]}
        fits = []
        for split in split_cohort(cohort, range(5), **options):
            risks = Predictions(np.full((len(split.test), 1), 0.4), np.array([900.0]))
            fits.append(HeldOut(split, risks, risks))
        records = measure_splits(fits, as_in_paper=False, alpha=0.01)
        withheld = {record["group"] for record in records if "withheld" in record.get("reason", "")}
        assert withheld == expected


def test_median_follow_up_equals_that_of_r(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": rng.permutation(4000)[:900] + 1.0, "cohort": np.arange(900) % 20})
    rows["died"] = rng.random(900) < 0.62
    rows.to_csv(tmp_path / "d.csv")
    script = """d <- read.csv("d.csv")
    medians <- sapply(split(d, d$cohort), function(rows)
      quantile(survfit(Surv(time, died == "False") ~ 1, rows), 0.5, tolerance = 0)$quantile)
    write(medians, "r.txt", 1)"""
    run_r(script, tmp_path)
    expected = pd.read_csv(tmp_path / "r.txt", header=None)[0].fillna(np.inf)
    medians = []
    late_count = 0
    for _, cohort in rows.groupby("cohort"):
        outcome = Outcome.of(cohort["time"].to_numpy(), cohort["died"].to_numpy())
        medians.append(median_follow_up(outcome, Patients(), 0))
        late_count += 0 < (cohort["time"] >= medians[-1]).sum() < 10
    assert medians == pytest.approx(expected.tolist())
    assert late_count >= 3  # medians that fewer than min_group patients reach


def test_a_median_follow_up_that_is_one_patients_time_is_withheld(tmp_path):
    cohort = clinic().assign(died=1)
    cohort.loc[cohort.query("sex == 'male'")["days"].idxmax(), ["died", "days"]] = 0, 9000
    table = group_table(cohort_of(cohort, tmp_path)).set_index("Group")
    assert table["Median follow-up"][["male", "female"]].tolist() == ["withheld", "not reached"]
