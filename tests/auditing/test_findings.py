import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import equisurv as es

simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "verdicts.py"))
simulate, reported = simulation["simulate"], simulation["reported"]
OUTCOME = {"time": "years", "event": "died", "horizons": 5, "risk": "risk", "draws": 200}


def test_a_gap_of_true_risks_is_put_down_to_case_mix():
    result = es.audit(simulate(0, 4000, 3), protected="sex", **OUTCOME)
    (finding,) = result.flags
    assert (finding.cause, result.judgement) == ("case mix", "adequate")
    assert "right risks could show that too" in result.verdict[-1] and len(result.verdict) <= 5
    gaps = result.gaps[result.gaps["group"].isin(["f - m", "m - f"])].set_index("metric")[
        "estimate"
    ]
    assert gaps["fnr_case_mix"] == pytest.approx(gaps["fnr"], abs=0.07)


def test_a_gap_from_wrong_risks_is_put_down_to_the_model(cell):
    data = simulate(0, 4000)
    result = es.audit(
        data.assign(risk=data["risk"] / np.where(data["sex"] == "f", 2, 1)),
        protected="sex",
        **OUTCOME,
    )
    assert [(each.attribute, each.cause) for each in result.flags] == [
        ("sex", "model"),
        ("all", "model"),
    ]
    assert result.judgement == "miscalibrated" and "underestimates risk in sex = f" in " ".join(
        result.verdict
    )
    # The sexes have one case mix. On the model's unmoved risks, it would seem to explain the gap.
    mix = [cell(result.estimates, "fnr_case_mix", sex).estimate for sex in "fm"]
    assert mix[0] == pytest.approx(mix[1], abs=0.15)
    assert cell(result.estimates, "fnr_added", "f").estimate > 0.4


def test_overall_calibration_does_not_vanish_among_more_attributes_or_models():
    data = simulate(0, 1500)
    data = data.assign(risk=data["risk"] * 0.8, same=data["risk"] * 0.8)
    said = set()
    for protected in ([], ["sex"], ["sex", "stage", "smoker", "age:50,60,70"]):
        result = es.audit(
            data, protected=protected, censoring="pooled", **OUTCOME | {"risk": ["risk", "same"]}
        )
        (finding,) = [each for each in result.flags if each.attribute == "all"]
        said.add(finding.brief)
    assert len(said) == 1 and finding.models == ["risk", "same"]


def test_an_error_too_small_to_matter_is_called_minor():
    random = np.random.default_rng(0)
    risk = random.uniform(0.1, 0.6, 200_000)
    data = pd.DataFrame({"risk": risk - 0.01, "case": random.random(len(risk)) < risk})
    assert es.audit(data, risk="risk", label="case", draws=200).judgement == "minor miscalibration"


@pytest.mark.parametrize("planted", simulation["PLANTED"].values())
def test_the_search_finds_a_planted_error(planted):
    data = simulate(0, 10_000, planted=planted)
    result = simulation["audit_simulated"](data, draws=200)
    (found,) = reported(result)
    assert simulation["overlap"](data, found, planted) > 0.5
    assert any(found in each.text for each in result.flags)


def test_the_search_reports_nothing_where_all_share_one_error():
    data = simulate(0, 4000)
    result = simulation["audit_simulated"](
        data.assign(risk=(data["risk"] + 0.1).clip(upper=1)), draws=200
    )
    assert len(result.subgroups) and not reported(result)


def test_sites_are_pooled_and_a_new_one_is_less_sure(patients, classify, cell):
    site = pd.Series(np.arange(600) % 4).map("site {}".format)
    data = patients.assign(site=site, risk=patients["risk"] / np.where(site == "site 0", 2, 1))
    found = classify(data, site="site").site_performance
    alone = cell(classify(data[site == "site 0"]).estimates, "observed_over_expected").estimate
    own, pooled, new = (
        cell(found, "observed_over_expected", name)
        for name in ("site 0", "(pooled)", "(a new site)")
    )
    assert own.estimate == pytest.approx(alone)
    assert new.lower < pooled.lower < pooled.estimate < own.estimate < new.upper


def test_results_show_in_a_notebook_and_every_table_and_figure_is_a_file(
    patients, survive, tmp_path
):
    result = survive(patients)
    shown = result._repr_html_()
    assert result.verdict[0] in re.sub("</?strong>", "", shown)
    assert shown.count("<svg") == shown.count("<table") == 1
    assert result.figures()["summary"]._repr_svg_().startswith("<svg")
    page = result.save(tmp_path).read_text()
    for tag, suffix in (("<svg", "svg"), ("<table", "csv")):
        assert page.count(tag) == len(list(tmp_path.glob(f"report_files/*.{suffix}")))
    first_screen = page.partition("<nav")[0]
    assert first_screen.count("<svg") == first_screen.count("<table") == 1
