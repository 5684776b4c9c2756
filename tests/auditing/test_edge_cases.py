import numpy as np
import pandas as pd
import pytest

from equisurv.auditing.ledger import RANGE
from equisurv.core.errors import InputError
from equisurv.metrics.catalogue import IN_GROUPS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizons": 9999}, "9999. Usable horizons run from 1"),
        ({"horizons": [3, 6]}, "one column of predictions for each of the 2 horizons"),
        ({"horizons": [3, 6], "risk": ["r_6", "r_3"]}, "not in the order of the horizons"),
        ({"horizons": [6, 6], "risk": ["risk", "risk"]}, "increasing"),
        ({"horizons": ()}, "either as --label"),
        ({"label": "label"}, "either as --label"),
        ({"risk": ()}, "--risk .* --survival"),
        ({"risk": "x"}, "from 0 to 1; it runs from -"),
        ({"risk": "gappy"}, r"'gappy' is missing in 1 row \(3\)"),
        ({"risk": "rsik"}, "Did you mean 'risk'"),
        ({"threshold": 20}, "between 0 and 1"),
        ({"cost_ratio": 2}, "not both"),
        ({"draws": 0}, "10 to 20,000 draws"),
        ({"censoring": "pool"}, "Did you mean 'pooled'"),
    ],
)
def test_bad_requests_are_refused(patients, survive, options, message):
    with pytest.raises(InputError, match=message):
        survive(patients.assign(gappy=patients["risk"].drop(2)), **options)


def test_horizons_in_any_order_keep_their_columns(patients, survive, cell):
    data = patients.assign(early=patients["risk"] / 2)
    found = survive(data, horizons=[6, 3], risk=["risk", "early"]).estimates
    assert cell(found, "expected", horizon=3).estimate == pytest.approx(data["early"].mean())
    swapped = survive(data, horizons=[3, 6], risk=["risk", "early"])
    assert "risk falls with time" in str(swapped)


def test_only_the_group_without_follow_up_is_not_estimable(patients, survive, cell):
    is_cut = (patients["race"] == "c") & (patients["time"] > 4)
    data = patients.assign(time=patients["time"].mask(is_cut, 4), event=patients["event"] & ~is_cut)
    result = survive(data, protected=["race", "sex"])
    found = result.estimates
    assert "Almost nobody in race = c is followed to time 6" in str(result)
    for metric in ("observed", "auc", "brier", "fnr"):
        assert np.isnan(cell(found, metric, "c").estimate)
        assert "followed past the horizon" in cell(found, metric, "c").note
        assert all(cell(found, metric, group).estimate > 0 for group in ("all", "a", "f"))
    assert cell(found, "expected", "c").estimate > 0


def test_small_groups_and_groups_without_events_give_reasons(patients, classify, cell):
    race = patients["race"].mask(patients.index < 12, "tiny")
    result = classify(patients.assign(race=race, label=patients["label"] & (race != "c")))
    assert cell(result.estimates, "n", "tiny").estimate == 12
    assert cell(result.estimates, "fpr", "tiny").note == "not estimable: fewer than 20 patients"
    assert np.isnan(cell(result.estimates, "auc", "c").estimate)
    assert "with the event" in cell(result.gaps, "auc", "c - a").note
    assert "without 2 not estimable" in cell(result.gaps, "auc", RANGE).note
    assert cell(result.estimates, "observed", "c").upper > 0


def test_one_group_allows_no_comparison(patients, classify):
    result = classify(patients.assign(race="a"))
    assert "so none are compared" in str(result)
    assert result.gaps["estimate"].isna().all()
    assert "not estimable" in result.breaches(["fnr=1"])[0]


def test_survival_given_as_risk_is_called_out(patients, survive):
    assert "worse than chance" in survive(patients, risk=(), survival="risk").findings[0].text


def test_other_causes_make_the_audit_one_of_net_risk(patients, survive):
    data = patients.assign(event=patients["event"] * (1 + patients.index % 2))
    result = survive(data, event_values=2, censor_other_causes=True)
    assert "net risk" in str(result)
    assert {*result.estimates["risk_is"], *result.calibration["risk_is"]} == {"net risk"}


def test_several_attributes_give_the_groups_of_one_merged_column(patients, survive):
    crossed = survive(patients, protected=["race", "sex"]).estimates
    merged = survive(patients.assign(race=patients["race"] + " & " + patients["sex"])).estimates
    crossed = crossed[crossed["attribute"].isin(["all", "race & sex"])]
    assert list(crossed["group"]) == list(merged["group"])
    np.testing.assert_allclose(crossed["estimate"], merged["estimate"])


ODD_COHORTS = {
    "one row": lambda rows: rows.head(1).assign(event=True),
    "few rows": lambda rows: rows.head(30),
    "one event": lambda rows: rows.assign(event=rows["id"] == 0),
    "all events at once": lambda rows: rows.assign(event=True, time=1),
    "nobody followed": lambda rows: rows.assign(time=rows["time"].clip(upper=5)),
    "constant risk": lambda rows: rows.assign(risk=0.3),
    "zero risk": lambda rows: rows.assign(risk=0),
    "hard labels": lambda rows: rows.assign(risk=rows["risk"].round()),
    "one patient": lambda rows: rows.assign(id=1),
}


@pytest.mark.parametrize("name", ODD_COHORTS)
def test_every_number_is_in_its_range_or_missing_with_a_reason(patients, survive, name, tmp_path):
    data = ODD_COHORTS[name](patients.head(150).assign(id=pd.RangeIndex(150)))
    extras = {"verified": "label", "site": "sex", "covariates": "x", "features": "x"}
    result = survive(data, threshold=None, cluster="id", strict_horizons=False, **extras)
    for frame in (result.estimates, result.gaps, result.sites):
        assert (frame["estimate"].isna() == frame["note"].str.startswith("not estimable: ")).all()
        assert not (frame["lower"] > frame["upper"]).any()
    known = result.estimates.dropna(subset="estimate")
    assert known.loc[known["metric"].isin(IN_GROUPS), ["lower", "upper"]].notna().all(axis=None)
    shares = known[
        known["metric"].isin([key for key in IN_GROUPS if IN_GROUPS[key].scale == "share"])
    ]
    assert (shares[["lower", "estimate", "upper"]] - 0.5).abs().le(0.5 + 1e-12).all(axis=None)
    assert ">nan" not in result.save(tmp_path).read_text()
