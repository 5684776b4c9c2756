"""Running equisurv's commands as a user does."""

import subprocess
import sys
from pathlib import Path

import yaml

from equisurv.datasets.simulated import simulate_seer

CHECKOUT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def call(*arguments, expect=0, program="equisurv", **options):
    """The command's output, once its exit status is as expected."""
    command = [BIN / program, *map(str, arguments)]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == expect, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout


def patients(rows=400, seed=0):
    cohort = simulate_seer(rows, seed)
    frame = cohort.covariates[["age", "tumour_size", "stage", "race"]]
    return frame.assign(months=cohort.time, died=cohort.event.astype(int))


def small_config(folder, **changes):
    """A study of two models on a small file: every kind of step up to the report, in seconds."""
    if not (folder / "mine.csv").exists():
        patients().to_csv(folder / "mine.csv", index=False)
    file = {"path": "mine.csv", "time": "months", "event": "died", "protected": ["race"]}
    config = {
        "seeds": [0, 1],
        "targets": {"engine": "native"},
        "cohorts": {"mine": {"file": file}},
        "models": {"FIDP": {"max_epochs": 3}, "FIPNAM": {"max_epochs": 2}},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))
    return folder / "study.yaml"
