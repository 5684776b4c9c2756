from pathlib import Path

import pandas as pd
import pytest

from equisurv.core.errors import InputError
from equisurv.io.image_column import image_files
from equisurv.io.loading import load_sheet

BATCHES = [
    "CheXpert-v1.0 batch 1 (validate & csv)",
    *(f"CheXpert-v1.0 batch {number + 1} (train {number})" for number in (1, 2, 3)),
]
HEADER = "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema\n"


def write_table(path, image_paths):
    rows = [f"CheXpert-v1.0/{path.stem}/{name},Male,60,Frontal,AP,,1\n" for name in image_paths]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + "".join(rows))


def write_download(root, layout):
    """Return the image files in the tables' order. Patient 2 is split between two batches."""
    directories = [root / batch for batch in BATCHES]
    if layout == "nested":
        directories = [directory / directory.name for directory in directories]
    subdirectory = "train" if layout == "train subdirectory" else ""
    train_batches = {
        "patient00001/study1/view1.jpg": 1,
        "patient00002/study1/view1.jpg": 1,
        "patient00002/study2/view1.jpg": 2,
        "patient00003/study1/view1.jpg": 3,
    }
    valid_name = "patient00004/study1/view1.jpg"
    write_table(directories[0] / "train.csv", train_batches)
    write_table(directories[0] / "valid.csv", [valid_name])
    files = [directories[batch] / subdirectory / name for name, batch in train_batches.items()]
    files.append(directories[0] / "valid" / valid_name)
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    demographics = pd.DataFrame({"PATIENT": ["patient00001"], "PRIMARY_RACE": ["Asian"]})
    demographics.to_excel(root / "CHEXPERT DEMO.xlsx", index=False)
    return files


@pytest.mark.parametrize("layout", ["flat", "train subdirectory", "nested"])
@pytest.mark.parametrize("argument", [".", BATCHES[0]])
def test_images_are_found_in_batches(tmp_path, monkeypatch, layout, argument):
    expected = write_download(tmp_path, layout)
    monkeypatch.chdir(tmp_path)
    sheet = load_sheet(Path(argument))
    assert list(map(Path, image_files(sheet, "image"))) == expected
    assert sheet.column("race").iloc[0] == "Asian"


def test_missing_image_is_named(tmp_path):
    write_download(tmp_path, "flat")[3].unlink()
    with pytest.raises(InputError, match=r"(?s)1 of 5 images.*patient00003"):
        image_files(load_sheet(tmp_path), "image")


def test_race_groups_equal_those_of_mimic(tmp_path):
    records = pd.DataFrame(
        [
            ("White, Hispanic", "Hispanic/Latino", "HISPANIC OR LATINO", "Hispanic"),
            ("Black, Hispanic", "Unknown", "HISPANIC/LATINO - DOMINICAN", "Hispanic"),
            ("Other", "Hispanic/Latino", "HISPANIC/LATINO - MEXICAN", "Hispanic"),
            ("Unknown", "Hispanic", "SOUTH AMERICAN", "Hispanic"),
            (None, "Hispanic/Latino", "HISPANIC/LATINO - CUBAN", "Hispanic"),
            ("White, non-Hispanic", "Non-Hispanic/Non-Latino", "WHITE", "White"),
            ("White or Caucasian", "Not Hispanic", "WHITE - RUSSIAN", "White"),
            ("Black or African American", "Patient Refused", "BLACK/AFRICAN", "Black"),
            ("Asian - Historical Conv", None, "ASIAN - CHINESE", "Asian"),
            ("Native American, non-Hispanic", "Non-Hispanic", "AMERICAN INDIAN", "Other"),
            ("Race and Ethnicity Unknown", "Unknown", "UNABLE TO OBTAIN", ""),
            ("Patient Refused", "Non-Hispanic/Non-Latino", "PATIENT DECLINED TO ANSWER", ""),
        ],
        columns=["PRIMARY_RACE", "ETHNICITY", "race", "expected"],
    )
    records["PATIENT"] = [f"patient{index:05}" for index in records.index]
    write_table(tmp_path / "chexpert/train.csv", records["PATIENT"] + "/study1/view1.jpg")
    records[["PATIENT", "PRIMARY_RACE", "ETHNICITY"]].to_excel(
        tmp_path / "chexpert/CHEXPERT DEMO.xlsx", index=False
    )
    subjects = pd.DataFrame({"subject_id": 10_000_000 + records.index})
    studies = subjects.assign(study_id=1)
    mimic_tables = {
        "mimic-cxr-2.0.0-metadata": studies.assign(
            dicom_id="a", ViewPosition="PA", StudyDate=21800101
        ),
        "mimic-cxr-2.0.0-chexpert": studies.assign(Edema=1),
        "patients": subjects.assign(gender="F", anchor_age=60, anchor_year=2180),
        "admissions": subjects.assign(race=records["race"], insurance="Medicare"),
    }
    (tmp_path / "mimic").mkdir()
    for name, table in mimic_tables.items():
        table.to_csv(tmp_path / "mimic" / f"{name}.csv", index=False)
    for name in ("chexpert", "mimic"):
        races = load_sheet(tmp_path / name).column("race").astype(object).fillna("")
        assert list(races) == list(records["expected"])
