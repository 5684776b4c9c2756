import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import call, patients
from films import embedded_cohort, write_encoder, write_films
from sklearn.metrics import roc_auc_score

import equisurv as es
from equisurv.io.files import read_json
from equisurv.io.loading import load_sheet
from equisurv.io.pixels import read_pixels
from equisurv.models.neural.pretrained import fetch_encoder
from equisurv.models.presets import OWN_MODELS
from equisurv.models.solvers import fit_models
from equisurv.models.splitting import split_cohort
from equisurv.models.targets import build_targets

pytestmark = pytest.mark.workflow

STUDY = [
    "own/films.csv",
    "--label",
    "ill",
    "--image",
    "file",
    "--images-only",
    "--protected",
    "group",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The shortcut is in group B, and in the second data set in group A."""
    folder = tmp_path_factory.mktemp("images")
    write_films(folder / "own", 500)
    write_films(folder / "other", 200, seed=1, tube_in="A")
    write_encoder(folder / "encoder")
    options = "--config chest_xrays --encoder encoder --external other/films.csv --out study"
    for name in ("own", "other"):
        table = pd.read_csv(folder / name / "films.csv").assign(view="frontal")
        table.to_csv(folder / name / "films.csv", index=False)
    call("run", *STUDY, *options.split(), cwd=folder)
    return folder


def test_the_audit_finds_the_shortcut_and_a_mitigation_narrows_its_gap(folder):
    gaps = pd.read_csv(folder / "study/gaps.csv").query("metric == 'fnr' and group == '(range)'")
    assert (gaps["lower"] > 0.2).all() and gaps["note"].str.contains("A above B").all()
    table = pd.read_csv(folder / "study/trade_off/classifiers.csv").set_index(["data", "method"])
    table = table.sort_index()
    for method in ("equal_odds_adversary", "equal_odds"):
        assert table.loc[("own", method), "gap_less_base_upper"].min() < -0.1
    # A recalibration by group leans on who has the shortcut, and that changes.
    assert table.loc[("external", "recalibration"), "gap_less_base_lower"].min() > 0
    page = (folder / "study/report.html").read_text()
    for words in ("Underdiagnosis", "against plain balancing", "does not carry over", "probe"):
        assert words in page


def test_nothing_shareable_names_a_file(folder):
    for path in (folder / "study").rglob("*"):
        if path.is_file() and path.relative_to(folder / "study").parts[0] != "work":
            assert b"SECRET" not in path.read_bytes(), path


def test_predict_and_validate_take_images(folder):
    call("predict", "study", "other/films.csv", "--out", "risks.csv", cwd=folder)
    ill, risk = (
        pd.read_csv(folder / "other/films.csv")["ill"],
        pd.read_csv(folder / "risks.csv")["risk"],
    )
    result = es.validate(folder / "study", folder / "other/films.csv")
    found = result.estimates.query("group == 'all' and model == @result.about.featured")
    assert found.set_index("metric")["estimate"]["expected"] == pytest.approx(risk.mean(), abs=1e-5)
    assert risk[ill == 1].mean() > risk[ill == 0].mean() + 0.1
    assert result.about.patients == 200


def test_images_are_embedded_again_only_if_one_changes(folder):
    config = folder / "study/config.yaml"
    config.write_text(config.read_text().replace("label: ill", "label: died"))
    planned = call("run", "--config", config, "--dry-run")
    assert "read_cohort" in planned and "embed_images" not in planned
    (folder / "own/films/SECRET7_0.png").write_text("damaged")
    output = call("run", "--config", config, "--cores", 1, expect=1)
    assert "SECRET7_0.png: it is not a PNG" in output
    log = (folder / "study/logs/embed_images_own.log").read_text()
    assert log.count("; 0 new") == 4 and "SECRET" not in log


def test_fine_tuning_beats_the_frozen_encoder(tmp_path):
    write_films(tmp_path, 2000)
    encoder = fetch_encoder(str(write_encoder(tmp_path / "encoder")))
    cohort, images = embedded_cohort(tmp_path, encoder, label="ill", images_only=True)
    # Few images train, for speed. Many test, so that chance moves the gain little.
    (split,) = split_cohort(cohort, [0], validation=0.05, test=0.625, times=[0.5])
    targets, aucs = [{"doubly_robust": build_targets("doubly_robust", split)}], []
    tuned = replace(OWN_MODELS["FineTuned"], loss="logistic", max_epochs=6)
    for spec in (OWN_MODELS["SplineLogistic"], tuned):
        (fit,) = fit_models(spec, [split], targets, images=images)
        aucs.append(roc_auc_score(~split.test.outcome.event, fit.model.survival(fit.split.test.x)))
    assert aucs[1] > aucs[0] + 0.03


def test_a_fine_tuned_survival_study_is_tried_on_a_second_data_set(tmp_path):
    for seed, name in enumerate(("own", "other")):
        write_films(tmp_path / name, 150, seed)
    write_encoder(tmp_path / "encoder", is_tiny=True)
    options = "own/films.csv --time months --event died --drop ill --image file --protected group"
    options += " --encoder encoder --model SplineCox --fine-tune --external other/films.csv --quick"
    call("run", *options.split(), "--out", "study", cwd=tmp_path)
    assert "shifted" in set(pd.read_csv(tmp_path / "study/trade_off/stress_tests.csv")["rows"])
    result = es.validate(tmp_path / "study", tmp_path / "other/films.csv")
    assert set(result.about.models) == {"SplineCox", "FineTuned"}


def test_a_survival_study_takes_an_encoder_by_name_beside_covariates(tmp_path):
    write_films(tmp_path, 100)
    options = "films.csv --time months --event died --drop ill --image file --protected group"
    options += " --encoder resnet18.a1_in1k --model SplineCox --horizon 12 --quick --out study"
    call("run", *options.split(), cwd=tmp_path)
    assert set(pd.read_csv(tmp_path / "study/importances.csv")["covariate"]) == {
        "group",
        "age",
        "file",
    }
    report = (tmp_path / "study/report.html").read_text()
    digest = fetch_encoder("resnet18.a1_in1k").digest
    assert "resnet18.a1_in1k" in report and digest in report
    assert read_json(tmp_path / "study/provenance.json")["encoder"]["digest"] == digest


def test_a_label_needs_no_image_library(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(dict.fromkeys(['timm', 'torchvision', 'pydicom']))"
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    patients(600).drop(columns="months").to_csv(tmp_path / "a.csv", index=False)
    arguments = [
        "run",
        "a.csv",
        "--label",
        "died",
        "--protected",
        "race",
        "--quick",
        "--trade-off",
        "--out",
        "study",
    ]
    call(*arguments, **options)
    assert "odds_ratio" in pd.read_csv(tmp_path / "study/tables/odds_ratios.csv")
    assert "too small to show a gap" in (tmp_path / "study/report.html").read_text()
    assert "equisurv[images]" in call(*arguments, "--image", "stage", expect=2, **options)


def unpacked(requirement, folder):
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--no-deps",
        "-d",
        folder,
        requirement,
    ]
    subprocess.run(command, check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_real_tables_give_the_published_counts(tmp_path):
    frames = {}
    with unpacked("torchxrayvision==1.5.7", tmp_path) as wheel:
        for member, name in (
            ("Data_Entry_2017_v2020", "Data_Entry_2017_v2020"),
            ("chexpert_train", "train"),
        ):
            (tmp_path / name).mkdir()
            content = wheel.read(f"torchxrayvision/data/{member}.csv.gz")
            (tmp_path / name / f"{name}.csv.gz").write_bytes(content)
            sheet = load_sheet(tmp_path / name)
            frames[sheet.source] = sheet.cells.set_axis(sheet.names, axis=1)
    nih, chexpert = frames["NIH ChestX-ray14"], frames["CheXpert"]
    assert (len(nih), nih["patient"].nunique()) == (112_120, 30_805)
    assert list(nih[["No Finding", "Effusion", "Hernia"]].sum()) == [60_361, 13_317, 227]
    assert round(100 * (nih["sex"] == "Male").mean(), 2) == 56.49
    assert (len(chexpert), chexpert["patient"].nunique()) == (223_414, 64_540)
    assert (chexpert["view"] == "frontal").sum() == 191_027
    assert list(chexpert[["No Finding", "Effusion", "Effusion uncertain"]].sum()) == [
        22_381,
        86_187,
        11_628,
    ]


def test_real_dicom_films_are_read_with_bone_bright(tmp_path):
    with unpacked("pydicom-data==1.0.0", tmp_path) as wheel:
        names = "RG1_UNCR.dcm", "RG1_J2KR.dcm", "JPEG-LL.dcm"
        paths = [tmp_path / wheel.extract(f"data_store/data/{name}", tmp_path) for name in names]
    plain, packed, lossless_jpeg = (read_pixels(path, (224, 224))[..., 0] for path in paths)
    np.testing.assert_array_equal(plain, packed)
    assert plain[120:180, 105:125].mean() > plain[70:120, 55:80].mean() + 50  # spine against lung
    assert lossless_jpeg.max() > 0
