"""Small cohorts and fits that several test files use."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from equisurv.datasets.simulated import simulate_seer
from equisurv.models.solvers import fit_models
from equisurv.models.spec import ModelSpec
from equisurv.models.splitting import split_cohort
from equisurv.models.targets import build_targets
from equisurv.stats import prodlim


def require_r():
    if not prodlim.is_available():
        pytest.skip("R with prodlim and rpy2 is not installed")


def run_r(script, folder):
    """Run a script with survival, prodlim and riskRegression attached, or skip the test."""
    rscript = shutil.which("Rscript", path=Path(sys.executable).parent) or shutil.which("Rscript")
    if not rscript:
        pytest.skip("R is not installed")
    attach = "suppressMessages({library(survival); library(prodlim); library(riskRegression)})"
    (folder / "script.R").write_text(f"{attach}; options(digits = 15); {script}")
    run = subprocess.run([rscript, "script.R"], cwd=folder, capture_output=True, text=True)
    if "there is no package" in run.stderr:
        pytest.skip("R lacks a package")
    assert run.returncode == 0, run.stderr


@cache
def small_splits(rows=1500, seeds=(0,)):
    return split_cohort(simulate_seer(rows), seeds, validation=0.16, test=0.2)


def fit(splits, device="cpu", fairness_weights=None, **settings):
    spec = ModelSpec(**{"hidden": (16, 8), "max_epochs": 5} | settings)
    targets = [{kind: build_targets(kind, each) for kind in spec.target_kinds} for each in splits]
    return list(fit_models(spec, splits, targets, device=device, fairness_weights=fairness_weights))
