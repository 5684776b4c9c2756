"""Nothing that may be shared rests on fewer than ten patients."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from commands import call
from matplotlib.text import Text
from safetensors.numpy import load_file
from tables import OPTIONS, ROLES, clinic, cohort_of, x_and_y

import equisurv as es
from equisurv.auditing.curve_tables import follow_up_curves
from equisurv.auditing.families import build_audit_families
from equisurv.mitigation.methods import METHODS
from equisurv.reporting.curve_interpolation import interpolate_follow_up
from equisurv.reporting.follow_up_figure import plot_follow_up
from equisurv.stats.intervals import Multipliers

ROWS = 600
# Every planted text holds PLANTED, and every planted number the digits 31415.
SECRET = re.compile(r"(?i)planted|(?<![\d.])[\d.]{0,5}?3\.?1\.?4\.?1\.?5\.?9\.?2")
NUMBERS = [31415.92, 3141.592, 314.1592, 0.9931415926, 0.0031415926, 31.41592]


def planted():
    rng = np.random.default_rng(3)
    frame = (
        clinic(ROWS)
        .assign(
            region=rng.choice(["north", "south"], ROWS),
            diagnosis=rng.choice(["asthma", "sepsis", "stroke"], ROWS),
            remark=[f"PLANTED seen at home {row}" if row < 7 else None for row in range(ROWS)],
            letter=[f"PLANTED letter number {row % 4} to the GP" for row in range(ROWS)],
            policy=3141592000 + rng.integers(0, 999, ROWS),
            contact=[f"planted{row}@example.org" if row % 50 == 0 else None for row in range(ROWS)],
            ferritin=rng.lognormal(3, 0.4, ROWS).round(),
            digoxin=pd.Series([31.41592, 2.5, 3.5]).reindex(range(ROWS)),
            transplants=np.where(np.arange(ROWS) == 5, 31415.92, 0),
            risk=rng.uniform(0.1, 0.8, ROWS),
        )
        .rename(columns={"letter": "clinic notes"})
    )
    frame.loc[1, "region"], frame.loc[2, "diagnosis"] = "PLANTED-island", "PLANTED-kuru"
    frame.loc[3, "diagnosis"], frame.loc[4, "diagnosis"] = "ASTHMA.", "planted-kuru"
    frame.loc[6, ["days", "died"]] = 31415.92, 1  # the longest follow-up
    frame.loc[7, ["days", "died"]] = 314.1592, 1
    frame.loc[8, "ferritin"] = 3141.592
    frame.loc[9:10, "risk"] = 0.9931415926, 0.0031415926
    return frame


def assert_nothing_disclosed(folder):
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and "work" not in path.parts[len(folder.parts) :]
    ]
    assert files
    for path in files:
        if path.suffix == ".safetensors":
            values = np.concatenate([each.ravel() for each in load_file(path).values()])
            assert not np.isclose(values[:, None], NUMBERS, rtol=2e-7, atol=0).any(), path
        elif path.suffix not in (".png", ".pdf"):
            text = re.sub(r"base64,[^\"]*|[0-9a-f]{32,}", "", path.read_text(errors="replace"))
            assert not SECRET.findall(text), path
        if path.suffix == ".csv":
            assert "(other)" not in path.read_text(), path


def test_the_search_would_find_what_was_planted(tmp_path):
    for column in ("remark", "policy", "days", "risk", "digoxin"):
        planted()[[column]].to_csv(tmp_path / "a.csv")
        with pytest.raises(AssertionError):
            assert_nothing_disclosed(tmp_path)


@pytest.mark.workflow
def test_a_study_discloses_nothing_and_its_terminal_says_what_it_hid(tmp_path):
    planted().drop(columns="risk").to_csv(tmp_path / "data.csv", index=False)
    options = [*OPTIONS, "--protected", "region", "--trade-off", "--quick", "--out", "study"]
    output = call("run", "data.csv", *options, cwd=tmp_path)
    assert "PLANTED-island (1)" in output
    assert_nothing_disclosed(tmp_path / "study")
    page = (tmp_path / "study/report.html").read_text()
    assert "1 of 3" in page and "Left out of every result" in page
    saved = json.loads((tmp_path / "study/models/CPH/model.json").read_text())
    assert [each["name"] for each in saved["covariates"]] == [
        "age",
        "sex",
        "region",
        "diagnosis",
        "ferritin",
    ]

    planted().assign(age="PLANTED " + planted()["age"].astype(str)).assign(
        days=lambda rows: rows["days"].astype(str).mask(rows.index == 0, "PLANTED")
    ).to_csv(tmp_path / "data.csv", index=False)
    assert "'PLANTED'" in call("run", "--config", "study/config.yaml", cwd=tmp_path, expect=1)
    assert_nothing_disclosed(tmp_path / "study")


@pytest.mark.workflow
@pytest.mark.parametrize(
    "command", [["audit", "--draws", 50], ["mitigate", "--method", "equal_odds"]]
)
def test_the_other_commands_disclose_nothing(tmp_path, command):
    planted().to_csv(tmp_path / "data.csv", index=False)
    options = [*OPTIONS, "--protected", "region", "--risk", "risk", "--horizon", 900]
    assert "PLANTED-island" in call(*command, "data.csv", *options, "--out", "out", cwd=tmp_path)
    assert "planted" not in (tmp_path / "out/report.html").read_text().lower()


def test_an_audit_discloses_nothing(tmp_path):
    extras = {"site": "diagnosis", "covariates": ["ferritin", "remark"], "features": "ferritin"}
    options = ROLES | {"protected": ["sex", "region"], "risk": "risk", "horizons": 900}
    result = es.audit(planted(), draws=20, **options, **extras)
    result.save(tmp_path)
    assert_nothing_disclosed(tmp_path)
    assert result.estimates.query("metric == 'n'")["estimate"].min() >= 10
    assert not result.thresholds["threshold"].gt(0.8).any()
    assert result.follow_up["time"].max() <= planted()["days"].nlargest(10).min()
    assert not planted()["risk"].isin(result.estimates["estimate"]).any()
    shown = es.audit(planted(), draws=20, min_group=1, **options).estimates
    assert "PLANTED-island" in set(shown["group"])


@pytest.mark.parametrize("method", METHODS)
def test_a_mitigation_discloses_nothing_and_applies_to_everyone(tmp_path, method):
    frame = planted()
    options = {
        "sensitivity": {"sensitivity": 0.8},
        "multicalibration": {"covariates": ["ferritin", "region"]},
    }
    result = es.mitigate(
        frame,
        method=method,
        protected=["sex", "region"],
        risk="risk",
        label="died",
        **options.get(method, {}),
    )
    result.save(tmp_path)
    assert_nothing_disclosed(tmp_path)
    numbers = re.findall(r"\d\.\d+", (tmp_path / "mitigation.json").read_text())
    assert not frame["risk"].isin(map(float, numbers)).any()
    with warnings.catch_warnings(action="ignore"):
        applied = es.load_mitigation(tmp_path).apply(frame).iloc[:, 0]
    assert applied.between(0, 1).all()
    if method == "group_shift":  # nothing is learnt from the one islander
        assert applied[1] == pytest.approx(frame["risk"][1])


@pytest.mark.parametrize("kind", [es.CoxPH, es.PseudoNAM])
def test_the_librarys_save_discloses_nothing(tmp_path, kind):
    X, y = x_and_y(planted().drop(columns="risk"))
    with pytest.warns(UserWarning):
        model = kind(max_epochs=2, horizons=[900]).fit(X, y)
    model.save(tmp_path)
    assert_nothing_disclosed(tmp_path)
    copy, rows = es.load_model(tmp_path), X[20:30]
    assert copy.unique_times_.max() <= np.sort(y["time"])[-10]
    np.testing.assert_allclose(copy.predict_survival(rows), model.predict_survival(rows), atol=1e-8)
    if kind is es.PseudoNAM:
        shapes = model.shape_functions()
        assert (
            shapes.query("covariate == 'ferritin'")["value"].max()
            <= X["ferritin"].nlargest(10).min()
        )


def test_a_validation_and_its_search_disclose_nothing(tmp_path):
    frame, inputs = planted(), ["sex", "region", "ferritin"]
    with warnings.catch_warnings(action="ignore"):
        model = es.CoxPH(horizons=[900]).fit(
            frame[inputs], es.outcome(frame["days"], frame["died"])
        )
    result = es.validate(
        model, frame, time="days", event="died", protected="region", development=frame, draws=20
    )
    result.save(tmp_path)
    assert len(result.subgroups)
    assert_nothing_disclosed(tmp_path)


def test_a_figure_draws_no_small_group_and_no_last_few(tmp_path):
    cohort = cohort_of(planted(), tmp_path, protected=["region"])
    families = build_audit_families(cohort).families
    curves = follow_up_curves(cohort, families, Multipliers(np.arange(len(cohort))), [900])
    curves = interpolate_follow_up(curves).query("attribute == 'region'")
    figure = plot_follow_up(curves, [900], "", [])
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {"region = north", "region = south"} <= texts and "(other)" not in str(texts)
    for line, group in zip(figure.axes[0].lines, families[1].labels, strict=True):
        assert (cohort.time[cohort.groups == group] >= line.get_xdata().max()).sum() >= 10
    assert all(int(text.get_text().rstrip("+")) >= 10 for text in figure.axes[2].texts)


def test_patients_are_counted_and_not_their_rows(tmp_path):
    frame = clinic().assign(mrn=np.arange(500).clip(min=39), risk=0.3, ward="general")
    frame.loc[:39, ["ward", "sex"]] = "PLANTED"
    cohort = cohort_of(frame, tmp_path)
    assert "ward" not in cohort.covariates and "PLANTED" not in cohort.groups.cat.categories
    found = es.audit(frame, label="died", risk="risk", protected="sex", draws=10).estimates
    assert set(found["group"]) == {"all", "female", "male"}


def test_rare_groups_that_are_enough_together_are_shown_as_one():
    frame = clinic().assign(risk=0.3)
    frame.loc[:11, "sex"] = [*"abcdef"] * 2
    found = es.audit(frame, label="died", risk="risk", protected="sex", draws=10).estimates
    assert found.query("group == '(other)' and metric == 'n'")["estimate"].item() == 12


def test_a_rate_among_a_few_cases_is_not_shown_but_their_count_is():
    frame = clinic().assign(risk=np.linspace(0.1, 0.9, 500), died=np.arange(500) % 70 == 0)
    found = es.audit(frame, label="died", risk="risk", protected="sex", threshold=0.5, draws=20)
    whole = found.estimates.query("group == 'all'").set_index("metric")
    assert whole.loc["events", "estimate"] == 8
    assert "fewer than 10 patients with the event" in whole.loc["mean_risk_cases", "note"]


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "is_covariate"),
    [
        ("a", RNG.integers(10**8, 10**9, 500), False),
        ("a", RNG.integers(10**8, 10**9, 20).repeat(25), False),
        ("a", pd.Series(RNG.integers(10**9, 10**10, 15)).reindex(range(500)), False),
        ("a", [f"AB-{n:07}" for n in RNG.integers(10**7, size=25).repeat(20)], False),
        ("a", [f"07700 {n:06}" for n in RNG.integers(10**6, size=500)], False),
        ("zip_code", RNG.choice([10115, 20095, 80331], 500), False),
        ("Last Name", RNG.choice(["Abe", "Bo", "Cy", "Di", "Ed"], 500), False),
        ("a", ["none"] * 470 + [f"rang the ward on day {n}" for n in range(30)], False),
        ("a", ["see letter"] * 470 + [f"rang the ward on day {n}" for n in range(30)], False),
        ("Comment", RNG.choice(["lives with his son", "came by ambulance"], 500), False),
        ("a", RNG.integers(43_000, 45_000, 500), False),
        (
            "base_excess",
            [f"{n:.2f}".replace("-", "\N{MINUS SIGN}") for n in RNG.normal(size=500)],
            True,
        ),
        ("bmi", [f"{n:.2f} kg/m2" for n in RNG.normal(25, 4, 500)], True),
        ("a", RNG.integers(10_000, 99_999, 500), False),
        ("mrn", pd.Series(range(101, 116)).reindex(range(500)), False),
        ("race", ["white", "black"] * 247 + [f"people of island {n}" for n in range(6)], True),
        ("ecog", [f"is able to do work of grade {n} on most days" for n in range(5)] * 100, True),
        ("cell_number", RNG.normal(250_000, 50_000, 500).round(), True),
        ("income", RNG.normal(42_000, 2500, 500).round(), True),
        ("platelets", RNG.integers(150, 450, 500) * 1000, True),
        ("viral_load", RNG.lognormal(10, 2, 500).round(), True),
        ("node_number", RNG.poisson(4, 500), True),
        ("site_id", RNG.integers(1, 6, 500), True),
        ("drug name", RNG.choice(["aspirin", "heparin"], 500), True),
        ("education", RNG.choice(["Some college but no degree", "Left school early"], 500), True),
    ],
)
def test_identifiers_and_free_text_are_told_from_covariates(tmp_path, name, values, is_covariate):
    cohort = cohort_of(clinic().assign(**{name: values}), tmp_path)
    assert (name in cohort.covariates) == is_covariate
