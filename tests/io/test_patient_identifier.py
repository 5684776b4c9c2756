"""Distinguishing patient identifiers from identifiers of hospitals, families and other clusters."""

import numpy as np
import pandas as pd
import pytest
from tables import ROLES, clinic, cohort_of

import equisurv as es
from equisurv.models.splitting import split_cohort

ROW_COUNT = 1200


def simulate_hospitals(name):
    """Return rows from 40 hospitals. Six treat all Black patients, whose risks are too low."""
    rng = np.random.default_rng(3)
    hospital = rng.integers(0, 40, ROW_COUNT)
    is_black = (hospital < 6) & (rng.random(ROW_COUNT) < 0.8)
    risk = rng.uniform(0.1, 0.4, ROW_COUNT)
    frame = clinic(ROW_COUNT).assign(
        race=np.where(is_black, "Black", "White"),
        risk=risk,
        ill=rng.random(ROW_COUNT) < risk + 0.4 * is_black,
    )
    return frame.assign(**{name: hospital})


def audit_by_race(frame, **options):
    return es.audit(frame, label="ill", risk="risk", protected="race", draws=100, **options)


def get_estimate(result, group, metric):
    return result.estimates.query("group == @group and metric == @metric").iloc[0]


@pytest.mark.parametrize(
    "name", ["hospital_id", "Provider ID", "ward id", "unit_id", "id", "record_id", "patient_id"]
)
def test_hospitals_are_not_patients_whatever_the_column_name(name):
    frame = simulate_hospitals(name)
    result = audit_by_race(frame)
    expected = frame.loc[frame["race"] == "Black", "ill"].mean()
    assert get_estimate(result, "Black", "observed")["estimate"] == pytest.approx(expected)
    assert any(f"'{name}' repeats, but is not" in note for note in result.about.notes)


def test_run_and_mitigate_keep_a_group_from_few_hospitals(tmp_path):
    frame = simulate_hospitals("unit_id")
    cohort = cohort_of(frame.drop(columns="ill"), tmp_path, protected=["race"])
    assert cohort.levels == {"race": ["Black", "White"]}
    assert cohort.patients.ids is None
    result = es.mitigate(frame, method="recalibration", label="ill", risk="risk", protected="race")
    assert result.mitigation.groups == ["Black", "White"]
    assert result.decision == "apply it"


@pytest.mark.parametrize("evidence", ["sex", "age", "patient_no", "clan"])
def test_each_kind_of_evidence_identifies_clusters(evidence):
    frame = simulate_hospitals("unit_id").assign(patient_no=np.arange(ROW_COUNT))
    frame["clan"] = np.random.default_rng(0).choice(["a", "b"], ROW_COUNT)
    frame = frame[["unit_id", "ill", "risk", evidence]]
    protected = ["clan"] if evidence == "clan" else []
    result = es.audit(frame, label="ill", risk="risk", protected=protected, draws=100)
    assert any(f"differ in '{evidence}'" in note for note in result.about.notes)


@pytest.mark.parametrize("name", ["id", "hospital_no", "mrn", "case_id"])
def test_rows_with_one_sex_and_age_belong_to_one_patient(tmp_path, name):
    frame = clinic(300).assign(**{name: np.arange(300)})
    frame = pd.concat([frame, frame.assign(age=frame["age"] + 1)])
    assert cohort_of(frame, tmp_path).patients.count(np.arange(600)) == 300


def test_twins_are_two_patients(tmp_path):
    frame = clinic(300).assign(family_id=np.arange(300))
    cohort = cohort_of(pd.concat([frame, frame]), tmp_path, cluster="family_id")
    assert cohort.patients.count(np.arange(600)) == 600
    assert cohort.patients.count_units(np.arange(600)) == 300


def test_the_patient_is_preferred_to_the_examination(tmp_path):
    frame = clinic(100).loc[np.arange(400) // 4]
    frame = frame.assign(subject_id=np.arange(400) // 4, study_id=np.arange(400) // 2)
    assert cohort_of(frame, tmp_path).patients.count(np.arange(400)) == 100


def test_an_ambiguous_identifier_cannot_suppress_a_group_silently():
    frame = simulate_hospitals("id")[["id", "ill", "risk"]]
    frame["race"] = np.where(frame["id"] < 6, "Black", "White")
    with pytest.raises(es.InputError, match=r"Counted by 'id'.*Black.*--cluster 'id'"):
        audit_by_race(frame)
    assert "Black" not in set(audit_by_race(frame, cluster="id").estimates["group"])
    notes = audit_by_race(frame.rename(columns={"id": "mrn"})).about.notes
    assert any("Counted by 'mrn', a group in 'race'" in note for note in notes)
    assert "Black" not in " ".join(notes)


def test_a_group_in_few_clusters_is_shown_as_not_estimable():
    frame = simulate_hospitals("hospital_id")
    result = audit_by_race(frame, cluster="hospital_id")
    assert get_estimate(result, "Black", "n")["estimate"] == (frame["race"] == "Black").sum()
    note = get_estimate(result, "Black", "observed")["note"]
    assert note == "not estimable: fewer than 20 clusters"


def test_disclosure_counts_patients_within_clusters(tmp_path):
    frame = simulate_hospitals("hospital_id").assign(mrn=np.arange(ROW_COUNT))
    rare_patient = frame.head(1).assign(race="Inuit")
    frame = pd.concat([frame[1:], *[rare_patient] * 30]).drop(columns="ill")
    cohort = cohort_of(frame, tmp_path, protected=["race"], cluster="hospital_id")
    assert cohort.levels == {"race": ["Black", "White"]}
    assert len(cohort) == ROW_COUNT - 1  # the 30 rows are one patient's
    (split,) = split_cohort(cohort, [0], validation=0.16, test=0.2)
    hospitals = frame["hospital_id"].to_numpy()
    assert not set(hospitals[split.train.index]) & set(hospitals[split.test.index])


def test_intervals_allow_for_explicit_clusters():
    frame = simulate_hospitals("hospital_id").assign(ill=lambda rows: rows["hospital_id"] % 3 == 0)
    widths = [
        np.ptp(get_estimate(result, "all", "observed")[["lower", "upper"]].to_numpy(float))
        for result in (audit_by_race(frame), audit_by_race(frame, cluster="hospital_id"))
    ]
    assert widths[1] / widths[0] == pytest.approx(np.sqrt(ROW_COUNT / 40), rel=0.15)


def test_fit_does_not_count_hospitals_as_patients():
    frame = simulate_hospitals("unit_id")
    outcome = es.outcome(frame[ROLES["time"]], frame[ROLES["event"]])
    with pytest.warns(UserWarning, match="'unit_id' looks like an identifier"):
        model = es.CoxPH().fit(frame[["age", "sex", "race", "unit_id"]], outcome)
    black_rows = frame[frame["race"] == "Black"]
    assert "(other)" not in " ".join(model.coef_.index)
    assert np.isfinite(model.predict(black_rows)).all()
