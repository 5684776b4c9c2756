"""Results are written whole, and never over somebody else's."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT, patients
from tables import ROLES, clinic, cohort_of, x_and_y

import equisurv as es
from equisurv.io.files import claim
from equisurv.reporting import audit_report as report
from equisurv.studies.applying import predict_file
from equisurv.studies.resolving import read_config, resolve
from equisurv.studies.user_study.configure import study_config, write_config

MODEL = CHECKOUT / "tests/fixtures/models_v1/CoxPH"
SCORED = {"label": "died", "risk": "risk", "protected": "sex"}


def scored(seed=0):
    return clinic(seed=seed).assign(risk=np.linspace(0.1, 0.9, 500))


def a_study(folder):
    claim(folder, ["work", "report.html", "audit.csv", "gaps.csv"])
    (folder / "work").mkdir()
    (folder / "report.html").write_text("the study's")


WRITERS = {
    "run": a_study,
    "audit": lambda folder: es.audit(scored(), draws=10, **SCORED).save(folder),
    "mitigate": lambda folder: es.mitigate(scored(), method="shrinkage", **SCORED).save(folder),
    "save": lambda folder: es.CoxPH().fit(*x_and_y(clinic())).save(folder),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("first", WRITERS)
def test_one_commands_results_keep_the_others_out(tmp_path, first):
    WRITERS[first](tmp_path)
    before = contents(tmp_path)
    for second in WRITERS.keys() - {first}:
        with pytest.raises(es.InputError, match="results of another command"):
            WRITERS[second](tmp_path)
    assert contents(tmp_path) == before


def test_an_audit_that_fails_at_any_step_leaves_the_old_one(tmp_path, monkeypatch):
    WRITERS["audit"](tmp_path)
    before, new = contents(tmp_path), es.audit(scored(1), draws=10, **SCORED)

    def fail(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(report, "write_report", fail)
        new.save(tmp_path)
    assert contents(tmp_path) == before
    replace = Path.replace
    for failing in (3, 7, 10, 13):
        calls = iter(range(99))
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(
                Path,
                "replace",
                lambda *paths, calls=calls, at=failing: (
                    fail() if next(calls) == at else replace(*paths)
                ),
            )
            new.save(tmp_path)
        assert contents(tmp_path) == before
    new.save(tmp_path)
    assert contents(tmp_path)[tmp_path / "audit.csv"] != before[tmp_path / "audit.csv"]


def test_predictions_are_in_the_format_that_the_suffix_names(tmp_path):
    patients(5).to_csv(tmp_path / "rows.csv", index=False)
    for name in ("a.csv", "a.tsv", "a.parquet") * 2:
        predict_file(MODEL, tmp_path / "rows.csv", tmp_path / name)
    expected = pd.read_csv(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.tsv", sep="\t"), expected)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), expected)
    for name in ("a.xlsx", "a.dta", "a.json"):
        with pytest.raises(es.InputError, match=r"written as \.csv"):
            predict_file(MODEL, tmp_path / "rows.csv", tmp_path / name)
        assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
@pytest.mark.parametrize("content", [b"\nid,age\n1,2\n", b" \n", b"\xff\xfe\x00", b"\nrisk\n"])
def test_predictions_replace_no_other_file(tmp_path, name, content):
    patients(5).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(es.InputError, match="not a file of predictions"):
        predict_file(MODEL, tmp_path / "rows.csv", tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_only_prediction_statuses_make_a_status_column_replaceable(tmp_path, name):
    output = tmp_path / name
    is_csv = output.suffix == ".csv"
    read_table = pd.read_csv if is_csv else pd.read_parquet
    write_table = pd.DataFrame.to_csv if is_csv else pd.DataFrame.to_parquet
    patients(5).to_csv(tmp_path / "rows.csv", index=False)
    predict_file(MODEL, tmp_path / "rows.csv", output, ["age"])
    expected = read_table(output)

    for earlier_output in (expected, expected.drop(columns="status")):
        write_table(earlier_output[:2], output, index=False)
        predict_file(MODEL, tmp_path / "rows.csv", output, ["age"])
        pd.testing.assert_frame_equal(read_table(output), expected)

    write_table(expected.assign(status=[0, 1, 1, 0, 1]), output, index=False)
    with pytest.raises(es.InputError, match="not a file of predictions"):
        predict_file(MODEL, tmp_path / "rows.csv", output, ["age"])


def test_a_kept_column_named_status_keeps_its_name(tmp_path):
    patients(3).assign(status=[2, 0, 1]).to_csv(tmp_path / "rows.csv", index=False)
    for _ in range(2):
        predict_file(MODEL, tmp_path / "rows.csv", tmp_path / "out.csv", ["status"])
    result = pd.read_csv(tmp_path / "out.csv")
    assert list(result["status"]) == [2, 0, 1]
    assert list(result["prediction_status"]) == ["ok"] * 3


def test_a_copied_folder_reads_its_own_data(tmp_path):
    (tmp_path / "first/data").mkdir(parents=True)
    cohort = cohort_of(clinic(), tmp_path / "first/data")
    file = ROLES | {"path": str(tmp_path / "first/data/data.csv")}
    choices = {"with_settings": False, "with_trade_off": False, "budgets": []}
    config = study_config(cohort, file, models=[], horizons=[], **choices)
    write_config(config, tmp_path / "first/results/study", [])
    study = shutil.copytree(tmp_path / "first", tmp_path / "copy") / "results/study"
    found = resolve(read_config(study / "config.yaml"), study).cohorts["cohort"].file.path
    assert found == tmp_path / "copy/data/data.csv"


@pytest.mark.parametrize(("mask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_saved_files_follow_the_umask(tmp_path, mask, mode):
    before = os.umask(mask)
    try:
        WRITERS["save"](tmp_path)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [mode, mode]
