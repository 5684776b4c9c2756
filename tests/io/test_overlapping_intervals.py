"""Overlapping at-risk intervals of one patient."""

import numpy as np
import pandas as pd
import pytest
from tables import ROLES, clinic, cohort_of

import equisurv as es

PATIENTS = clinic(300).assign(id=np.arange(300), risk=0.4)


def stack_landmarks(window=np.inf):
    """Return a row for each patient at risk at each landmark, censored `window` days after it."""
    frames = [
        PATIENTS[PATIENTS["days"] > landmark].assign(opens=landmark) for landmark in (0, 200, 400)
    ]
    frame = pd.concat(frames, ignore_index=True).sample(frac=1, random_state=0)
    days = np.minimum(frame["days"], frame["opens"] + window)
    return frame.assign(days=days, died=frame["died"] * (days == frame["days"]))


def create_entry_points(frame, tmp_path, **options):
    scoring = {"risk": "risk", "horizons": 500, "entry": "opens", "origin": 0} | ROLES | options
    outcome = es.outcome(frame["days"], frame["died"], entry=frame["opens"])
    patients = frame[options.get("cluster", "id")]
    return [
        lambda: cohort_of(frame, tmp_path, entry="opens", **options),
        lambda: es.audit(frame, draws=100, **scoring),
        lambda: es.mitigate(frame, method="shrinkage", **scoring),
        lambda: es.CoxPH().fit(frame[["age", "sex"]], outcome, patients=patients),
    ]


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
@pytest.mark.parametrize("window", [np.inf, 600])
def test_stacked_landmarks_are_rejected(tmp_path, window, options):
    for entry_point in create_entry_points(stack_landmarks(window), tmp_path, **options):
        with pytest.raises(es.InputError, match=r"overlapping at-risk intervals.*--where"):
            entry_point()


def test_a_single_overlap_is_named_by_its_rows(tmp_path):
    frame = PATIENTS.assign(opens=0)
    frame.loc[4, ["days", "died"]] = 900, 0
    frame = pd.concat([frame, frame[4:5].assign(opens=100, days=1000)])
    with pytest.raises(es.InputError, match="row 6 from 0 to 900 and row 302 from 100 to 1000"):
        cohort_of(frame, tmp_path, entry="opens")


def test_patients_are_found_within_clusters(tmp_path):
    frame = stack_landmarks().assign(hospital=lambda rows: rows["id"] % 25)
    with pytest.raises(es.InputError, match="overlapping at-risk intervals"):
        cohort_of(frame, tmp_path, entry="opens", cluster="hospital")


def test_landmarks_without_entry_times_are_rejected_until_one_is_selected(tmp_path):
    frame = stack_landmarks().rename(columns={"opens": "landmark"})
    with pytest.raises(es.InputError, match="outcome for every 'landmark'"):
        cohort_of(frame, tmp_path)
    assert len(cohort_of(frame, tmp_path, where=["landmark=0"])) == 300


def simulate_repeats(kind):
    rng = np.random.default_rng(1)
    first = PATIENTS.assign(opens=rng.integers(0, 2, 300) * np.floor(PATIENTS["days"] / 4))
    other = clinic(300, seed=1)
    second = first.assign(days=other["days"], died=other["died"])
    second["opens"] = np.floor(second["days"] * rng.uniform(0, 0.5, 300))
    if kind == "images":
        second = first
    elif kind == "episodes":
        second["opens"] = first["days"] + rng.integers(30, 200, 300)
        second["days"] += second["opens"]
    elif kind == "families":
        second = second.assign(sex=other["sex"], age=other["age"])
    return pd.concat([first, second], ignore_index=True)


@pytest.mark.parametrize("kind", ["eyes", "images", "episodes", "families"])
def test_legitimate_repeats_are_accepted(tmp_path, kind):
    entry_points = create_entry_points(simulate_repeats(kind), tmp_path, cluster="id")
    cohort, audit, mitigation, model = (entry_point() for entry_point in entry_points)
    assert len(cohort) == audit.about.rows == mitigation.rows[0] == 600
    assert np.isfinite(model.coef_["age"])
