"""No patient can be recovered from the shareable files, by solving for cells or decoding curves."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from cell_recovery import (
    MIN_GROUP,
    recover_from_directory,
    recover_from_summary,
    select_group,
)
from commands import call
from curve_decoding import count_recovered_patients, decode_patients
from tables import clinic

import equisurv as es
from equisurv.auditing.audit_result import FILES
from equisurv.io.csv_output import write_csv

SURVIVAL = {"time": "days", "event": "died"}
ATTRIBUTES = ["sex", "race"]
RARE_RISK = 0.7319


def simulate_cohort(row_count=700, seed=0):
    """Plant a race of one, a site of two, a small cell, a few missing values and rare deaths."""
    rng = np.random.default_rng(seed)
    cohort = clinic(row_count, seed).assign(
        race=rng.choice(["white", "black", "asian", "mixed"], row_count, p=[0.5, 0.25, 0.2, 0.05]),
        centre=rng.choice(["north", "south", "west"], row_count, p=[0.45, 0.35, 0.2]),
        stage=rng.choice(["early", "middle", "late"], row_count),
        albumin=rng.normal(40, 4, row_count).round(1),
    )
    hazard = np.exp(0.04 * (cohort["age"] - 62) + rng.normal(0, 0.2, row_count)) / 1300
    cohort["risk"] = (1 - np.exp(-900 * hazard)).round(4)
    cohort.loc[0, ["race", "died", "days", "risk"]] = "islander", 1, 204, RARE_RISK
    cohort.loc[1:2, "centre"] = "outpost"
    mixed = cohort.index[cohort["race"] == "mixed"]
    cohort.loc[mixed, "sex"] = np.where(np.arange(len(mixed)) < 3, "male", "female")
    cohort.loc[mixed[4:], "died"] = 0
    cohort.loc[10:12, "stage"] = None
    cohort.loc[cohort.index[cohort["race"] == "white"][5:30], "albumin"] = np.nan
    cohort.loc[cohort.index[cohort["race"] == "black"][5:7], "albumin"] = np.nan
    return cohort


def write_tables(result, directory):
    """Write the CSV files of `Audit.save`, without the time that its figures take."""
    for name, file_name in FILES.items():
        if len(frame := getattr(result, name)):
            write_csv(directory / file_name, frame)


def delete_small_groups(directory, cohort):
    """Apply primary suppression alone to the output of min_group=1."""
    for path in directory.glob("*.csv"):
        table = pd.read_csv(path)
        if path.name in ("audit.csv", "site_performance.csv", "follow_up.csv", "thresholds.csv"):
            keys = table[["attribute", "group"]].apply(tuple, axis=1)
            sizes = {key: select_group(cohort, *key).sum() for key in set(keys)}
            table[keys.map(sizes) >= MIN_GROUP].to_csv(path, index=False)


def test_primary_suppression_alone_discloses_the_planted_patients(tmp_path):
    cohort = simulate_cohort(400)
    options = {"protected": ATTRIBUTES, "risk": "risk", "site": "centre", "horizons": 900}
    write_tables(es.audit(cohort, min_group=1, draws=10, **options, **SURVIVAL), tmp_path)
    delete_small_groups(tmp_path, cohort)
    for name, column in (("thresholds.csv", "threshold"), ("follow_up.csv", "time")):
        table = pd.read_csv(tmp_path / name)  # a part of each curve suffices, and is quicker
        table[table[column].isin(np.unique(table[column])[20:45])].to_csv(tmp_path / name)
    recoveries = recover_from_directory(tmp_path, cohort, site="centre")
    values = {(item.source, item.patient_count): item.values for item in recoveries}
    assert values["counts", 1] == pytest.approx({"n": 1, "events": 1})
    assert values["counts", 2]["n"] == pytest.approx(2)
    sources = {item.source for item in recoveries}
    assert {"sites", "risk", "uncensored", "thresholds", "risk and horizon"} <= sources
    assert {"risk, subtracted", "thresholds, subtracted"} <= sources


def test_primary_suppression_alone_discloses_risks(tmp_path):
    cohort = simulate_cohort()
    result = es.audit(cohort, label="died", risk="risk", protected="race", min_group=1, draws=10)
    write_csv(tmp_path / "audit.csv", result.estimates)
    delete_small_groups(tmp_path, cohort)
    recoveries = recover_from_directory(tmp_path, cohort)
    risks = {(item.source, item.patient_count): item.values.get("risk") for item in recoveries}
    assert risks["risks", 1] == pytest.approx(RARE_RISK)
    cases = cohort.query("race == 'mixed' and died == 1")
    assert risks["case means", len(cases)] == pytest.approx(cases["risk"].sum())


@pytest.mark.parametrize(("row_count", "seed"), [(300, 1), (700, 2), (2500, 3)])
def test_an_audit_of_a_survival_model_discloses_no_patient(tmp_path, row_count, seed):
    cohort = simulate_cohort(row_count, seed)
    options = {"protected": ATTRIBUTES, "site": "centre", "horizons": [400, 900], "draws": 10}
    result = es.audit(cohort, risk={"risk": ["risk", "risk"]}, **options, **SURVIVAL)
    write_tables(result, tmp_path)
    assert recover_from_directory(tmp_path, cohort, site="centre") == []
    assert result.about.rows == row_count - 3
    assert {"white", "black", "asian", "mixed"} <= set(result.estimates["group"])
    assert result.thresholds.query("group == 'female'")["threshold"].nunique() > 8
    assert result.follow_up.query("group == 'female'")["risk"].count() > 4


def test_two_classifiers_with_one_ranking_disclose_no_patient(tmp_path):
    cohort = simulate_cohort()
    cohort["squared"] = cohort["risk"] ** 2
    result = es.audit(
        cohort, label="died", risk=["risk", "squared"], protected=ATTRIBUTES, draws=10
    )
    result.save(tmp_path)
    assert recover_from_directory(tmp_path, cohort) == []
    page = (tmp_path / "report.html").read_text()
    assert "699 rows" in page and "700 rows" not in page and "Left out of every result" in page


def test_calibration_bins_are_unions_of_threshold_steps():
    cohort = simulate_cohort().iloc[1:]
    result = es.audit(cohort, label="died", risk="risk", protected="sex", draws=10)
    for (attribute, group), points in result.calibration.groupby(["attribute", "group"]):
        risk = np.sort(cohort["risk"][select_group(cohort, attribute, group)])
        thresholds = result.thresholds.query("group == @group")["threshold"]
        edges = [*np.searchsorted(risk, thresholds), len(risk)]
        start = 0
        for expected in points["expected"]:
            (start,) = {
                end for end in edges if end > start and np.isclose(risk[start:end].mean(), expected)
            }
        assert start == len(risk) and len(points) > 4


def test_a_validation_discloses_no_patient(tmp_path):
    development = simulate_cohort(seed=4)
    cohort = simulate_cohort(seed=5).drop(columns="risk")
    with warnings.catch_warnings(action="ignore"):
        outcome = es.outcome(development["days"], development["died"])
        model = es.CoxPH(horizons=[900]).fit(development[["age", "stage", "albumin"]], outcome)
        result = es.validate(
            model, cohort, protected=ATTRIBUTES, site="centre", draws=10, **SURVIVAL
        )
    write_tables(result, tmp_path)
    assert recover_from_directory(tmp_path, cohort, site="centre") == []
    stages = result.cohorts.query("characteristic == 'stage' and statistic == 'count'")
    assert stages["validation"].count() == stages["development"].count() == 2


def test_validating_on_the_development_table_does_not_disclose_the_excluded_rows():
    cohort = simulate_cohort(seed=5).drop(columns="risk")
    with warnings.catch_warnings(action="ignore"):
        outcome = es.outcome(cohort["days"], cohort["died"])
        model = es.CoxPH(horizons=[900]).fit(cohort[["age", "stage", "albumin"]], outcome)
        result = es.validate(
            model, cohort, development=cohort, protected=ATTRIBUTES, draws=10, **SURVIVAL
        )
    assert result.about.rows < len(cohort)
    assert result.development.empty
    assert result.cohorts["development"].isna().all()


@pytest.mark.workflow
def test_a_study_discloses_no_patient(tmp_path):
    cohort = simulate_cohort().drop(columns=["risk", "centre"])
    cohort.to_csv(tmp_path / "data.csv", index=False)
    options = ["--time", "days", "--event", "died", "--protected", "sex", "--protected", "race"]
    call("run", "data.csv", *options, "--model", "CPH", "--out", "study", cwd=tmp_path)
    study = tmp_path / "study"
    assert recover_from_directory(study, cohort) == []
    # The decoder is given every patient's covariates, and only has to find the days of death.
    candidates = cohort.drop(columns=["days", "died"]).iloc[1:]
    decoded = decode_patients(study / "models/CPH", candidates)
    assert count_recovered_patients(decoded, cohort, "days") == 0

    saved = json.loads((study / "models/CPH/model.json").read_text())["about"]
    summary = pd.DataFrame(
        saved["cohort"], columns=["characteristic", "level", "statistic", "value"]
    )
    assert recover_from_summary("model.json", summary) == []
    provenance = json.loads((study / "provenance.json").read_text())
    (description,) = provenance["cohorts"].values()
    assert saved["rows"] == description["rows"] == summary["value"][0] == len(cohort) - 1
    page = (study / "report.html").read_text()
    assert "699 rows" in page and "700 rows" not in page

    metrics = pd.read_csv(study / "metrics.csv").query("metric == 'brier'")
    brier_counts = (
        metrics[metrics["group"].str.startswith("race=")].groupby("seed")["value"].count()
    )
    assert (brier_counts == 2).all()  # each fold has under 10 of the fourth race
