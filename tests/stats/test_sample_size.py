"""Minimum sample sizes, against the results of the package pmsampsize."""

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from equisurv.cli.main import app
from equisurv.core.errors import InputError
from equisurv.stats.sample_size import compute_max_r_squared, compute_sample_size
from equisurv.studies.user_study.configure import study_config
from equisurv.studies.user_study.study_cohort import read_study_cohort


@pytest.mark.parametrize(
    ("parameter_count", "prevalence", "expected"),
    [(10, 0.5, 749), (10, 0.9, 1205), (10, 0.1, 1205), (3, 0.5, 385)],
)
def test_binary_outcome_at_the_default_r_squared(parameter_count, prevalence, expected):
    r_squared = 0.15 * compute_max_r_squared(prevalence, is_binary=True)
    assert compute_sample_size(parameter_count, prevalence, r_squared, is_binary=True) == expected


def test_the_optimism_criterion_decides_at_a_high_r_squared():
    assert compute_sample_size(24, 0.174, 0.288, is_binary=True) == 662
    assert compute_sample_size(20, 0.3, 0.5, is_binary=False) == 381


def test_the_survival_example_of_riley_and_others():
    assert compute_sample_size(30, 0.065 * 2.07, 0.051, is_binary=False) == 5143


@pytest.mark.parametrize("r_squared", [0, -0.1, 0.5, np.nan])
def test_an_impossible_r_squared_is_rejected(r_squared):
    with pytest.raises(InputError, match=r"below 0\.478"):
        compute_sample_size(10, 0.9, r_squared, is_binary=True)


@pytest.fixture
def data_path(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 9)).round(2)).add_prefix("x")
    frame = frame.assign(sex=rng.choice(["f", "m"], 800), ill=rng.permutation(800) < 720)
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def run_check(*arguments):
    return CliRunner().invoke(app, ["run", "--check", *map(str, arguments)], catch_exceptions=False)


def test_the_command_states_its_assumption(data_path):
    arguments = [data_path, "--label", "ill", "--protected", "sex"]
    output = run_check(*arguments).output
    assert "too few for a regression on 10 coefficients, which needs 1,205 patients" in output
    assert "R-squared of 0.0717, 15% of its maximum of 0.478" in output
    assert "enough for a regression" in run_check(*arguments, "--r-squared", 0.2).output


@pytest.mark.parametrize(("r_squared", "expected"), [(0.2, "of 0.2, 42%"), (None, "of 0.0717")])
def test_the_config_stores_the_r_squared_if_one_is_given(data_path, r_squared, expected):
    file = {"path": str(data_path), "label": "ill", "protected": ["sex"]}
    choices = {"models": [], "horizons": [], "budgets": [], "r_squared": r_squared}
    config = study_config(
        read_study_cohort(**file), file, with_settings=False, with_trade_off=False, **choices
    )
    assert ("r_squared" in config) == (r_squared is not None)
    config_path = data_path.with_name("config.yaml")
    config_path.write_text(yaml.safe_dump(config))
    assert expected in run_check("--config", config_path).output
