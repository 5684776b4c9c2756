import gzip
import threading

import numpy as np
import pandas as pd
import pydicom
import pytest
from films import draw_film, write_films
from PIL import Image

from equisurv.core.errors import InputError
from equisurv.datasets.own_file import read_own_cohort
from equisurv.io.loading import load_sheet
from equisurv.io.pixels import read_batches, read_pixels

FILM = draw_film(np.random.default_rng(0), True, True)
FILM[0, :2] = 0, 255


def write_dicom(path, values, meaning="MONOCHROME2", **elements):
    stored = pydicom.Dataset()
    stored.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    stored.set_pixel_data(values, meaning, 8 * values.itemsize)
    stored.update({"PatientName": "SECRET^Name", **elements})
    stored.save_as(path, enforce_file_format=True)


def save_turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FILM)).save(path, "PNG", exif=exif)


DEEP = FILM.astype(np.uint16) * 16
WAYS = {
    "grey.PNG": lambda path: Image.fromarray(FILM).save(path, "PNG"),
    "colour.png": lambda path: Image.fromarray(FILM).convert("RGB").save(path),
    "alpha.png": lambda path: Image.fromarray(FILM).convert("LA").save(path),
    "palette.png": lambda path: Image.fromarray(FILM).convert("P").save(path),
    "12 of 16 bits.png": lambda path: Image.fromarray(DEEP).save(path),
    "turned.png": save_turned,
    "a png.jpg": lambda path: Image.fromarray(FILM).save(path, "PNG"),
    "8 bits.dcm": lambda path: write_dicom(path, FILM),
    "no suffix": lambda path: write_dicom(path, DEEP),
    "inverted.dcm": lambda path: write_dicom(path, 4095 - DEEP, "MONOCHROME1"),
    "rescaled.dcm": lambda path: write_dicom(
        path, 4095 - DEEP, RescaleSlope=-2, RescaleIntercept=9
    ),
    "window.dcm": lambda path: write_dicom(
        path,
        np.where(FILM == 255, 60000, DEEP).astype(np.uint16),
        WindowCenter=2040,
        WindowWidth=4080,
    ),
}


@pytest.mark.parametrize("name", WAYS)
def test_one_film_gives_the_same_pixels_however_it_was_saved(tmp_path, name):
    WAYS[name](tmp_path / name)
    found = read_pixels(tmp_path / name, (64, 64)).astype(int)
    assert np.abs(found - FILM[..., None]).max() <= 1


def test_a_large_jpeg_is_scaled_whole(tmp_path):
    Image.fromarray(FILM).resize((1024, 768), Image.Resampling.NEAREST).save(tmp_path / "a.jpg")
    assert (
        np.corrcoef(read_pixels(tmp_path / "a.jpg", (64, 64))[..., 0].flat, FILM.flat)[0, 1] > 0.9
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("text.png", "not a PNG"),
        ("cut.png", "truncated"),
        ("text.dcm", "no image"),
        ("film.dcm", "2 frames"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, cause):
    path = tmp_path / name
    Image.fromarray(FILM).save(path, "PNG")
    path.write_bytes(path.read_bytes()[:999] if name == "cut.png" else b"some words")
    if name == "film.dcm":
        write_dicom(path, np.stack([FILM, FILM]))
    ((read,),) = read_batches([[path]], (64, 64), 1)
    with pytest.raises(InputError, match=f"{name} cannot be read.*{cause}"):
        read.result()


def test_only_a_few_batches_of_pixels_are_read_ahead(tmp_path):
    Image.fromarray(FILM).save(tmp_path / "a.png")
    asked = []
    batches = (asked.append(number) or [tmp_path / "a.png"] for number in range(50))
    assert max(len(asked) - done for done, _ in enumerate(read_batches(batches, (8, 8), 2))) == 3


def test_all_workers_share_one_batch(monkeypatch):
    """A card's batches are few and large."""
    meeting = threading.Barrier(4, timeout=60)
    monkeypatch.setattr("equisurv.io.pixels.read_pixels", lambda *_: meeting.wait())
    (reads,) = read_batches([list("abcd")], (8, 8), 4)
    assert {read.result() for read in reads} == {0, 1, 2, 3}


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    return folder, write_films(folder, 40)


def read(films, table, **options):
    table.to_csv(films[0] / "changed.csv", index=False)
    return read_own_cohort(
        films[0] / "changed.csv", label="ill", image="file", protected=["group"], **options
    )


def test_images_need_their_patients(films):
    table = films[1].rename(columns={"patient_id": "study_id"})
    assert read(films, films[1]).patients.ids.max() == 39
    with pytest.raises(InputError, match="Name the column of patients"):
        read(films, table)
    assert read(films, table, cluster="study_id").patients.ids.max() == 39
    with pytest.raises(InputError, match="listed for more than one patient"):
        read(films, films[1].assign(file=films[1]["file"][0]))


def test_missing_files_are_named_and_windows_paths_are_found(films):
    table = films[1].assign(file=films[1]["file"].str.replace("/", "\\"))
    assert list(read(films, table, images_only=True).covariates) == []
    table.loc[3, "file"] = "films/gone.png"
    with pytest.raises(InputError, match=r"(?s)1 of 80 images.*gone.png: there is no such file"):
        read(films, table)


def test_a_list_of_findings_is_not_taken_for_a_label(films):
    table = films[1].assign(ill=np.resize(["Mass", "Mass|Edema", "No Finding"], 80))
    with pytest.raises(InputError, match="several findings in a cell"):
        read(films, table, event_values=["Mass"], censor_other_causes=True)


def frame_of(folder):
    sheet = load_sheet(folder)
    return sheet.cells.set_axis(sheet.names, axis=1)


def test_a_made_up_folder_of_mimic_is_joined_on_subject_and_study(tmp_path):
    tables = {
        "mimic-cxr-jpg/2.1.0/mimic-cxr-2.0.0-metadata": "dicom_id,subject_id,study_id,"
        "ViewPosition,StudyDate\n"
        "a,10000001,51,PA,21820506\nb,10000001,51,LATERAL,21820506\nc,19000002,52,AP,21300101\n"
        "d,19000003,53,AP,21300101\ne,19000003,54,AP,21300101",
        "mimic-cxr-jpg/2.1.0/mimic-cxr-2.0.0-chexpert": "subject_id,study_id,"
        "Pleural Effusion,No Finding\n"
        "19000002,52,-1.0,\n10000001,51,,1.0\n19000003,53,1.0,",
        "mimiciv/3.1/hosp/patients": "subject_id,gender,anchor_age,anchor_year\n"
        "19000002,M,70,2131\n10000001,F,52,2180",
        "mimiciv/3.1/hosp/admissions": "subject_id,insurance,race\n10000001,Medicaid,UNKNOWN\n"
        "10000001,Medicaid,UNKNOWN\n10000001,Other,BLACK/AFRICAN\n19000002,Medicare,WHITE - "
        "RUSSIAN",
    }
    for name, text in tables.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    rows = frame_of(tmp_path / "mimic-cxr-jpg/2.1.0")
    assert rows["image"].iloc[2] == "files/p19/p19000002/s52/c.jpg"
    shown = [
        "sex",
        "age",
        "race",
        "insurance",
        "view",
        "Effusion",
        "Effusion uncertain",
        "No Finding",
    ]
    assert rows[shown].astype(object).fillna("").to_numpy().tolist() == [
        ["Female", 54, "Black", "Medicaid", "frontal", 0, 0, 1],
        ["Female", 54, "Black", "Medicaid", "lateral", 0, 0, 1],
        ["Male", 69, "White", "Medicare", "frontal", 0, 1, 0],
        ["", "", "", "", "frontal", 1, 0, 0],
    ]
    (tmp_path / "mimiciv/3.1/hosp/patients.csv.gz").unlink()
    with pytest.raises(InputError, match=r"needs patients\.csv"):
        load_sheet(tmp_path / "mimic-cxr-jpg/2.1.0")


def test_chexpert_takes_race_from_its_workbook(tmp_path):
    (top := tmp_path / "CheXpert-v1.0-small").mkdir()
    header = "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema\n"
    for part, number in (("train", 1), ("valid", 2)):
        row = f"CheXpert-v1.0-small/{part}/patient0000{number}/study1/v.jpg,Male,60,Frontal,AP,,1"
        (top / f"{part}.csv").write_text(header + row)
    people = {
        "PATIENT": ["patient00002", "patient00001"],
        "PRIMARY_RACE": ["Asian", "White, non-Hispanic"],
    }
    pd.DataFrame(people).to_excel(tmp_path / "CHEXPERT DEMO.xlsx", index=False)
    rows = frame_of(tmp_path)
    assert list(rows["race"]) == ["White", "Asian"]
    assert rows["image"].iloc[1] == "valid/patient00002/study1/v.jpg"


def test_another_folder_is_refused(tmp_path):
    (tmp_path / "train.csv").write_text("a,b\n1,2")
    with pytest.raises(InputError, match="not that of NIH"):
        load_sheet(tmp_path)
