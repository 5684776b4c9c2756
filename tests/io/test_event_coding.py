"""An event column that does not vary."""

import pytest
from tables import ROLES, clinic, cohort_of

import equisurv as es

FRAME = clinic(200).assign(risk=0.3)


def create_entry_points(frame, tmp_path, roles):
    horizons = {} if "label" in roles else {"horizons": 500}
    return [
        lambda: cohort_of(frame, tmp_path, **{"time": None, "event": None} | roles),
        lambda: es.audit(frame, risk="risk", **horizons, **roles),
        lambda: es.mitigate(frame, method="recalibration", risk="risk", **horizons, **roles),
    ]


@pytest.mark.parametrize("value", [0, "no", "FALSE", False, "Alive"])
@pytest.mark.parametrize("roles", [ROLES, {"label": "died"}])
def test_a_column_without_events_is_rejected(tmp_path, value, roles):
    for entry_point in create_entry_points(FRAME.assign(died=value), tmp_path, roles):
        with pytest.raises(es.InputError, match=r"'died' holds .*200 rows.*coding correct"):
            entry_point()


def test_an_event_value_that_no_row_has_is_rejected(tmp_path):
    for entry_point in create_entry_points(FRAME, tmp_path, ROLES | {"event_values": [2]}):
        with pytest.raises(es.InputError, match="--event-value 2 matches no row"):
            entry_point()


def test_a_filter_that_removes_all_events_is_rejected(tmp_path):
    for entry_point in create_entry_points(FRAME, tmp_path, ROLES | {"where": ["died=0"]}):
        with pytest.raises(es.InputError, match=r"no row has the event.*--where"):
            entry_point()


@pytest.mark.parametrize("options", [{}, {"event_values": [1]}])
def test_a_label_without_controls_is_rejected(tmp_path, options):
    roles = {"label": "died"} | options
    for entry_point in create_entry_points(FRAME.assign(died=1), tmp_path, roles):
        with pytest.raises(es.InputError, match="every row is a case"):
            entry_point()


def test_survival_times_without_censoring_are_accepted(tmp_path):
    assert cohort_of(FRAME.assign(died=1), tmp_path).event.all()
