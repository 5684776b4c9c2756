"""Stored files of format 3 open, and predict what they did when they were written."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT

import equisurv as es
from equisurv.studies.resolving import read_config, resolve

FIXTURES = CHECKOUT / "tests/fixtures/models_v3"
ROWS = pd.read_csv(FIXTURES / "rows.csv")


@pytest.mark.parametrize(
    "name",
    [
        "CoxPH",
        "CoxPH_competing",
        "SplineCox",
        "DeepCox",
        "DeepPseudo",
        "PseudoNAM",
        "DNNSurv",
        "SuperLearner",
    ],
)
def test_stored_model_predicts_the_same(name):
    assert json.loads((FIXTURES / name / "model.json").read_text())["format"] == 3
    model = es.load_model(FIXTURES / name)
    expected = ROWS.filter(regex=f"^{name}/risk/")
    times = [float(column.split("/")[-1]) for column in expected]
    np.testing.assert_allclose(model.predict_risk(ROWS, times), expected, atol=1e-5)
    if hasattr(model, "predict_risk_interval"):
        upper_bounds = model.predict_risk_interval(ROWS)[1][:, -1]
        np.testing.assert_allclose(upper_bounds, ROWS[f"{name}/upper"], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*(not shown to help|verdict)")
def test_stored_mitigation_applies_the_same():
    mitigation = es.load_mitigation(FIXTURES / "recalibration")
    np.testing.assert_allclose(mitigation.apply(ROWS).iloc[:, 0], ROWS["recalibration"], atol=1e-9)


def test_stored_config_opens():
    study = resolve(read_config(FIXTURES / "config.yaml"), FIXTURES)
    assert study.format == 3
    assert list(study.models) == ["CPH", "PseudoNAM"]
    assert study.cohorts["cohort"].horizons == [24, 60]
    assert study.cohorts["cohort"].file.competing_values == ["2"]


@pytest.mark.parametrize("name", ["config_v1.yaml", "config_v2.yaml"])
def test_older_config_resolves_to_format_3(name):
    assert resolve(read_config(FIXTURES.parent / name), FIXTURES.parent).format == 3
