import numpy as np
import pandas as pd
import pytest
from tables import typist

from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError
from equisurv.io.columns import (
    protected_column,
    read_duration,
    read_event,
    read_protected,
    read_time,
)


def table(**columns):
    return typist(pd.DataFrame(columns))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (-1, r"'t' is negative in 2 rows \(2, 4\)"),
        (np.inf, r"'t' is infinite in 2 rows \(2, 4\)"),
        (None, r"'t' is missing in 2 rows \(2, 4\)"),
        ("soon", r"'soon' \(row 2\)"),
    ],
)
def test_bad_times_name_the_column_the_count_and_the_rows(value, message):
    with pytest.raises(InputError, match=message):
        read_time(table(t=[0, value, 3, value]), "T")


def test_duration_is_in_days():
    dates = table(a=["2020-02-28", "2020-01-01"], b=["2020-03-01", "2020-01-01 12:00"], c=[1, 2])
    assert list(read_duration(dates, "a", "b")) == [2, 0.5]
    with pytest.raises(InputError, match="'a' is before 'b' in 2 rows"):
        read_duration(dates, "b", "a")
    with pytest.raises(InputError, match="'c' must hold dates"):
        read_duration(dates, "a", "c")


@pytest.mark.parametrize("values", [[1, 0], [True, False], ["Yes", "no"], ["Dead", "Alive"]])
def test_plain_event_codings(values):
    event = read_event(table(e=values), "e")
    assert list(event.observed) == [True, False]
    assert not event.is_net_risk


def test_one_and_two_are_never_cast_to_true():
    lung = table(status=[1, 2, 2])
    with pytest.raises(InputError, match=r"1 \(1 row\), 2 \(2 rows\).*--event-value"):
        read_event(lung, "status")
    assert list(read_event(lung, "status", ["2.0"]).observed) == [False, True, True]
    with pytest.raises(InputError, match="--event-value 3 matches no row"):
        read_event(lung, "status", [3])


def test_competing_causes_need_a_decision():
    causes = table(status=[0, 1, 2])
    for values in ([], [2]):
        with pytest.raises(InputError, match="--censor-other-causes"):
            read_event(causes, "status", values)
    event = read_event(causes, "status", [2], censor_others=True)
    assert list(event.observed) == [False, False, True]
    assert event.is_net_risk
    assert not read_event(causes, "status", [1, 2]).is_net_risk


@pytest.mark.parametrize(
    "name",
    [
        "CNSR",
        "censorship",
        "os_censored",
        "isAlive",
        "Alive at 5y",
        "survival_status",
        "event_free",
    ],
)
def test_a_censoring_flag_is_not_taken_for_an_event(name):
    trial = table(**{name: [0, 1]})
    with pytest.raises(InputError, match=r"those without the event.*--event-value"):
        read_event(trial, name)
    assert list(read_event(trial, name, [0]).observed) == [True, False]
    assert list(read_event(table(**{name: ["dead", "alive"]}), name).observed) == [True, False]


def test_protected_attributes_are_cut_and_keep_missing_rows():
    people = table(Age=[40, 41, 90, None], sex=["f", "m", "NA", "f"])
    groups = read_protected(people, ["age: 60,40", "sex"], Patients(min_group=1))[0]
    assert list(groups["Age"]) == ["up to 40", "over 40 to 60", "over 60", "(missing)"]
    assert list(groups["sex"]) == ["f", "m", "(missing)", "f"]
    assert [protected_column(spec) for spec in ("age:65", "a:b", "sex")] == ["age", "a:b", "sex"]


def test_an_uncut_number_gets_a_suggestion():
    with pytest.raises(InputError, match="'age:50'"):
        read_protected(table(age=range(40, 61)), ["age"], Patients())
