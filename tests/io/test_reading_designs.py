"""Reading competing events, entries and weights, and asking about those that nobody named."""

import numpy as np
import pandas as pd
import pytest
from tables import clinic, cohort_of, x_and_y

import equisurv as es
from equisurv import InputError
from equisurv.reporting.overview import group_table

RNG = np.random.default_rng(0)
FRAME = clinic()
OTHER_DEATH = (FRAME["died"] == 0) & (RNG.random(500) < 0.4)
ENTRY = (FRAME["days"] * RNG.random(500) * (RNG.random(500) < 0.5)).astype(int)
WEIGHT = np.where(FRAME["died"] == 1, 1, 6.5)
IS_EVEN = FRAME.index % 2 == 0
RELAPSE = FRAME.rename(columns={"died": "relapse"})
START = pd.Timestamp("2001-01-01") + pd.to_timedelta(RNG.integers(0, 900, 500), "D")


def dates(days):
    return (START + pd.to_timedelta(np.asarray(days), "D")).strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"relapse": FRAME["died"] + 2 * OTHER_DEATH}, {"competing_values": [2]}),
        ({"death": OTHER_DEATH * 1}, {"competing_column": "death"}),
        (
            {"death": OTHER_DEATH & IS_EVEN, "graft": OTHER_DEATH & ~IS_EVEN},
            {"competing_column": ["death", "graft"]},
        ),
        (
            {
                "death": OTHER_DEATH & IS_EVEN,
                "relapse": FRAME["died"] + 2 * (OTHER_DEATH & ~IS_EVEN),
            },
            {"competing_column": "death", "competing_values": [2]},
        ),
        (
            {"death": np.where(OTHER_DEATH | FRAME["died"], "Dead", "Alive")},
            {"competing_column": "DEATH"},
        ),
        ({"death": np.where(OTHER_DEATH, "x", "")}, {"competing_column": "death"}),
        (
            {"cause": np.where(OTHER_DEATH, RNG.choice(["heart", "stroke"], 500), "")},
            {"competing_column": "cause", "competing_values": ["Heart", "stroke"]},
        ),
    ],
)
def test_every_coding_of_a_competing_event_reads_alike(tmp_path, columns, options):
    cohort = cohort_of(RELAPSE.assign(**columns), tmp_path, event="relapse", **options)
    np.testing.assert_array_equal(cohort.outcome.cause, FRAME["died"] + 2 * OTHER_DEATH)
    assert list(cohort.covariates) == ["age", "sex"]
    assert "cumulative incidence" in cohort.about.risk_notes[0]


def test_entries_and_deaths_may_be_dates(tmp_path):
    died_on = pd.Series(dates(FRAME["days"])).where(OTHER_DEATH)
    frame = RELAPSE.assign(
        first=dates(ENTRY * 0), last=dates(FRAME["days"]), seen=dates(ENTRY), dod=died_on
    )
    roles = {"time": None, "start": "first", "end": "last", "event": "relapse"}
    cohort = cohort_of(
        frame.drop(columns="days"), tmp_path, **roles, entry="seen", competing_column="dod"
    )
    np.testing.assert_array_equal(cohort.outcome.entry, ENTRY)
    np.testing.assert_array_equal(cohort.outcome.competing, OTHER_DEATH)

    frame["dod"] = pd.Series(dates(FRAME["days"] + 10)).where(OTHER_DEATH)
    for options, message in (
        ({}, "'dod' seems"),
        ({"competing_column": "dod"}, "differs from 'last'"),
    ):
        with pytest.raises(InputError, match=message):
            cohort_of(frame, tmp_path, **roles, entry="seen", **options)


def test_a_seer_exports_other_deaths_compete(tmp_path):
    cause, other = (
        "SEER cause-specific death classification",
        "SEER other cause of death classification",
    )
    dead = "Dead (attributable to this cancer dx)"
    frame = FRAME.drop(columns="died").assign(
        **{cause: np.where(FRAME["died"], dead, "Alive or dead of other cause")}
    )
    roles = {"event": cause, "event_values": [dead]}
    assert cohort_of(frame, tmp_path, **roles).about.is_net_risk

    labels = (
        "Dead (attributable to causes other than this cancer dx)",
        "Alive or dead due to cancer",
    )
    frame[other] = np.where(OTHER_DEATH, *labels)
    with pytest.raises(InputError, match=f"--competing-column '{other}'"):
        cohort_of(frame, tmp_path, **roles)
    cohort = cohort_of(frame, tmp_path, **roles, competing_column=other)
    np.testing.assert_array_equal(cohort.outcome.competing, OTHER_DEATH)
    assert not cohort.about.is_net_risk


def test_rows_that_are_never_at_risk_are_left_out(tmp_path):
    frame = FRAME.assign(
        entry=ENTRY.mask(FRAME.index < 12, FRAME["days"]), w=WEIGHT * (FRAME.index < 480)
    )
    cohort = cohort_of(frame, tmp_path, entry="entry", sample_weight="w")
    np.testing.assert_array_equal(cohort.covariates["age"], FRAME["age"][12:480])
    assert any("Left out 32 rows that are never at risk" in note for note in cohort.about.notes)


def test_with_age_as_the_time_scale_the_origin_is_stated(tmp_path):
    age_in = 50 + RNG.uniform(0, 20, 500).round(2)
    frame = FRAME.assign(age_in=age_in, age_out=age_in + FRAME["days"] / 100).drop(columns="age")
    with pytest.raises(InputError, match="--entry 'age_in'"):
        cohort_of(frame.rename(columns={"age_out": "exit"}), tmp_path, time="exit")
    roles = {"time": "age_out", "entry": "age_in"}
    cohort = cohort_of(frame, tmp_path, **roles)
    assert "Risk counts from time 50," in cohort.about.risk_notes[0]
    assert 5 < float(group_table(cohort)["Median follow-up"][0]) < 30
    assert "days" not in cohort.covariates  # the length of follow-up gives the outcome away
    assert len(cohort_of(frame, tmp_path, **roles, origin=60)) == (frame["age_out"] > 60).sum()
    with pytest.raises(InputError, match="Almost nobody is at risk from the origin 20"):
        cohort_of(frame, tmp_path, **roles, origin=20)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"e": FRAME["days"] + 1}, {"entry": "e"}, "'e' is after the end of follow-up in 500 rows"),
        ({"e": ENTRY.where(FRAME.index > 0)}, {"entry": "e"}, "'e' is missing in 1 row"),
        ({"e": dates(ENTRY)}, {"entry": "e"}, "Give --start and --end"),
        ({"w": -WEIGHT}, {"sample_weight": "w"}, "'w' is negative"),
        ({"w": 0}, {"sample_weight": "w"}, "All rows have a weight of 0"),
        ({}, {"competing_values": [2]}, "--competing-value 2 matches no row"),
        ({}, {"event_values": [1], "competing_values": [1]}, "cannot be both"),
        ({"d": FRAME["died"]}, {"competing_column": "d"}, "no row without the event"),
        ({}, {"origin": 5}, "Give --entry"),
    ],
)
def test_a_faulty_design_is_refused(tmp_path, columns, options, message):
    with pytest.raises(InputError, match=message):
        cohort_of(FRAME.assign(**columns), tmp_path, **options)


SIGNS = {
    "death": (OTHER_DEATH * 1, "--competing-column", "competing"),
    "VitalStatus": (np.where(OTHER_DEATH, "Dead", "Alive"), "--competing-column", "competing"),
    "cause_of_death": (np.where(OTHER_DEATH, "heart", ""), "--competing-column", "competing"),
    "entry": (ENTRY, "--entry", "entry"),
    "days_to_enrolment": (ENTRY, "--entry", "entry"),
    "weight": (WEIGHT, "--sample-weight", "sample_weight"),
    "WTMEC2YR": (RNG.lognormal(10, 1, 500), "--sample-weight", "sample_weight"),
    "in.subcohort": ((FRAME["died"] == 0) | (ENTRY > 0), "--sample-weight", "sample_weight"),
}


@pytest.mark.parametrize("name", SIGNS)
def test_every_command_asks_about_a_design_that_nobody_named(tmp_path, name):
    values, option, argument = SIGNS[name]
    frame = RELAPSE.assign(**{name: values})
    with pytest.raises(InputError, match=f"'{name}' seems .*{option}.*--drop '{name}'"):
        cohort_of(frame, tmp_path, event="relapse")
    assert name not in cohort_of(frame, tmp_path, event="relapse", drop=[name]).covariates

    scored = frame.assign(risk=frame["age"] / 200)
    roles = {
        "time": "days",
        "event": "relapse",
        "horizons": 900,
        "protected": "sex",
        "risk": "risk",
    }
    with pytest.raises(InputError, match=option):
        es.audit(scored, **roles)
    with pytest.raises(InputError, match=option):
        es.mitigate(scored, **roles, method="shrinkage")
    assert (
        "named as something else" in es.audit(scored, **roles, drop=name, draws=20).about.notes[-1]
    )

    with pytest.raises(InputError, match=f"'{name}' seems .* as {argument}"):
        es.CoxPH().fit(*x_and_y(FRAME.assign(**{name: values})))


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("DTHFL mortstat os_event nrm competing_risk died_other", OTHER_DEATH * 1),
        ("alive", 1 - OTHER_DEATH),
        ("OS_STATUS", np.where(OTHER_DEATH, "1:DECEASED", "0:LIVING")),
        ("status reason_end", np.where(OTHER_DEATH, "Died", "Completed")),
        ("start_day time0 tstart left_truncation EntryTime", ENTRY),
        ("sampwt samp_wt sweight cc_weight weight_sampling _LLCPWT WTSAF2YR ipw", WEIGHT),
    ],
)
def test_the_usual_names_are_known(tmp_path, names, values):
    with pytest.raises(InputError) as error:
        cohort_of(RELAPSE.assign(**dict.fromkeys(names.split(), values)), tmp_path, event="relapse")
    assert [name for name in names.split() if f"'{name}' seems" not in str(error.value)] == []


def test_deaths_are_asked_about_beside_another_competing_event(tmp_path):
    frame = RELAPSE.assign(
        relapse=FRAME["died"] + 2 * (OTHER_DEATH & IS_EVEN), death=OTHER_DEATH & ~IS_EVEN
    )
    with pytest.raises(InputError, match="'death' seems"):
        cohort_of(frame, tmp_path, event="relapse", competing_values=[2])


def test_ordinary_covariates_raise_no_question(tmp_path):
    ordinary = {
        "weight": RNG.normal(75, 14, 500).round(1),
        "birth_weight": RNG.normal(3.2, 0.5, 500),
        "wt.loss": RNG.normal(8, 9, 500).round(),
        "age_at_entry": FRAME["age"] + RNG.integers(3, size=500),
        "entry_year": RNG.integers(1995, 2010, 500),
        "family_history_of_death": RNG.integers(2, size=500),
        **dict.fromkeys(
            ["center", "psa_at_enrollment", "mortality_score"], RNG.integers(1, 9, 500)
        ),
        "final_weight": RNG.normal(75, 14, 500).round(1),
        "predicted_mortality": RNG.random(500),
    }
    assert set(ordinary) < set(cohort_of(FRAME.assign(**ordinary), tmp_path).covariates)
