"""The official folders of three sets of chest X-rays, each as one table of the same shape.

The columns are `image`, `patient`, the demographics, `view`, and a 1 or 0 for each finding. As in
Seyyed-Kalantari et al. (Nature Medicine 27, 2021), a finding that is uncertain or not mentioned
is 0. Where some are uncertain, '<finding> uncertain' marks them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from equisurv.core.errors import InputError, listing
from equisurv.core.names import DATA_SET_IMAGE as IMAGE
from equisurv.io.frames import frame_sheet
from equisurv.io.sheet import Sheet
from equisurv.io.workbooks import read_workbook

PATIENT = "patient"
_OLDEST = 110  # NIH's first table has ages of up to 414
# The first match decides: MIMIC-IV records Hispanic in place of a race, so it takes precedence.
_RACES = {
    "Hispanic": r"(?:^|,\s*)(?:hispanic|latino)|^south american",
    "White": "^white",
    "Black": "^black",
    "Asian": "^asian",
}
_UNKNOWN_RACE = "^$|unknown|unable|declined|refused"
_CHEXPERT_DIRECTORIES = "CheXpert-v1.0*/"
_CHEXPERT_BATCHES = "CheXpert-v1.0*batch*/"
_PICTURES = (".png", ".jpg", ".jpeg")


class DataSet(NamedTuple):
    """`tables` are the files that `read` takes. Images' paths start from the first one's folder."""

    name: str
    tables: list[Path]
    read: Callable[..., pd.DataFrame]


def find_data_set(folder: Path) -> DataSet:
    if metadata := _find(folder, "mimic-cxr-*-metadata.csv*"):
        near = [folder, folder / "hosp", *folder.resolve().parents[1:2]]
        names = "mimic-cxr-*-chexpert.csv*", "patients.csv*", "admissions.csv*"
        return DataSet("MIMIC-CXR", [metadata, *(_require(near, name) for name in names)], _mimic)
    if tables := _find_chexpert_tables(folder):
        return DataSet("CheXpert", tables, _chexpert)
    tables = [path for path in sorted(folder.glob("*.csv*")) if "Finding Labels" in _header(path)]
    if tables:  # of Data_Entry_2017.csv and Data_Entry_2017_v2020.csv, the later
        return DataSet("NIH ChestX-ray14", tables[-1:], _nih)
    raise InputError(
        f"{folder} is a folder, and not that of NIH ChestX-ray14, CheXpert or MIMIC-CXR-JPG. Name "
        "a table's file."
    )


def read_data_set(folder: Path) -> Sheet:
    found = find_data_set(folder)
    try:
        frame = found.read(*found.tables)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, EOFError) as error:
        names = listing(path.name for path in found.tables)
        raise InputError(f"{names} differ from {found.name}'s official tables: {error}") from None
    sheet = frame_sheet(frame, found.name)
    sheet.path, sheet.is_data_set = found.tables[0], True
    if any(name.endswith(" uncertain") for name in frame):
        sheet.note("A finding that is uncertain, or is not mentioned, counts as absent.")
    return sheet


def _nih(table: Path) -> pd.DataFrame:
    rows, files = pd.read_csv(table), dict[str, str]()
    for folder, _, names in os.walk(table.parent, followlinks=True):
        within = Path(folder).relative_to(table.parent).as_posix()
        files |= {
            name.rpartition(".")[0]: f"{within}/{name}"
            for name in names
            if name.lower().endswith(_PICTURES)
        }
    names, ages = rows["Image Index"], rows["Patient Age"]
    sex = rows["Patient Sex"] if "Patient Sex" in rows else rows["Patient Gender"]
    columns = {
        IMAGE: names.str.rpartition(".")[0].map(files).astype("str").fillna("images/" + names),
        PATIENT: rows["Patient ID"],
        "sex": sex.map({"F": "Female", "M": "Male"}),
        "age": ages.where(ages <= _OLDEST),
        "view": "frontal",
        "position": rows["View Position"],
    }
    findings = rows["Finding Labels"].str.get_dummies("|")
    return pd.DataFrame(columns).join(findings.rename(columns=lambda name: name.replace("_", " ")))


def _find_chexpert_tables(directory: Path) -> list[Path]:
    """Return train.csv, then valid.csv and the demographics workbook if present; or no paths."""
    # Extracting an archive may nest a directory in another of the same name.
    patterns = _CHEXPERT_DIRECTORIES, 2 * _CHEXPERT_DIRECTORIES
    subdirectories = [path for pattern in patterns for path in sorted(directory.glob(pattern))]
    for table_directory in (directory, *subdirectories):
        train = _find(table_directory, "train.csv*")
        if train and "Frontal/Lateral" in _header(train):
            workbooks = [
                _find(parent, "*DEMO*.xlsx")
                for parent in (table_directory, directory, _find_chexpert_root(table_directory))
            ]
            valid = _find(table_directory, "valid.csv*")
            workbook = next(filter(None, workbooks), None)
            return [path for path in (train, valid, workbook) if path]
    return []


def _find_chexpert_root(table_directory: Path) -> Path:
    """Return the directory that holds the download's batches, given that of its tables."""
    root = Path(os.path.abspath(table_directory))  # noqa: PTH100, as a batch may be a symlink
    while root.match(_CHEXPERT_BATCHES):
        root = root.parent
    return root


def _locate_chexpert_images(paths: pd.Series, table_directory: Path) -> pd.Series:
    """Map the tables' paths, which assume one merged directory, to the files in the batches."""
    patient_directories = defaultdict[str, list[Path]](list)
    for batch in sorted(_find_chexpert_root(table_directory).glob(_CHEXPERT_BATCHES)):
        for parent, names, _ in batch.walk(follow_symlinks=True):
            patients = {name for name in names if re.fullmatch(r"patient\d+", name)}
            names[:] = sorted(set(names) - patients)
            for patient in patients:
                patient_directories[patient].append(parent)

    def locate_image(path: str) -> str:
        """`path` is like train/patient00001/study1/view1_frontal.jpg."""
        patient_path = path.partition("/")[2]
        parents = patient_directories.get(patient_path.partition("/")[0], [])
        if len(parents) > 1:
            parents = [parent for parent in parents if (parent / patient_path).is_file()]
        return f"{parents[0]}/{patient_path}" if parents else path

    relative_paths = paths.str.replace(r"^CheXpert[^/]*/", "", regex=True)
    return relative_paths.map(locate_image, na_action="ignore")


def _read_chexpert_races(workbook: Path) -> pd.Series:
    """Return each patient's group. Hispanic ethnicity takes precedence over PRIMARY_RACE."""
    sheet = read_workbook(workbook, None, ["PATIENT", "PRIMARY_RACE"])
    demographics = sheet.cells.set_axis(sheet.names, axis=1).drop_duplicates("PATIENT")
    demographics = demographics.set_index("PATIENT")
    races = _race(demographics["PRIMARY_RACE"])
    if "ETHNICITY" in demographics:
        races = races.mask(_race(demographics["ETHNICITY"]) == "Hispanic", "Hispanic")
    return races


def _chexpert(*tables: Path) -> pd.DataFrame:
    parts = [pd.read_csv(path) for path in tables if path.suffix != ".xlsx"]
    rows = pd.concat(parts, ignore_index=True)
    patients = rows["Path"].str.extract(r"(patient\d+)")[0]
    columns = {
        IMAGE: _locate_chexpert_images(rows["Path"], tables[0].parent),
        PATIENT: patients,
        "sex": rows["Sex"].where(rows["Sex"] != "Unknown"),
        "age": rows["Age"].where(rows["Age"] > 0),
        "view": rows["Frontal/Lateral"].str.lower(),
        "position": rows["AP/PA"],
    }
    if tables[-1].suffix == ".xlsx":
        columns["race"] = patients.map(_read_chexpert_races(tables[-1]))
    return pd.DataFrame(columns).join(_findings(rows.loc[:, "No Finding":]))


def _mimic(metadata: Path, labels: Path, patients: Path, admissions: Path) -> pd.DataFrame:
    keys, findings = ["subject_id", "study_id"], pd.read_csv(labels)
    rows = pd.read_csv(metadata).merge(findings, on=keys)
    people = pd.read_csv(patients, index_col="subject_id").reindex(rows["subject_id"])
    people, stays = people.reset_index(), pd.read_csv(admissions, index_col="subject_id")
    subject, study = (rows[key].astype(str) for key in keys)
    folders = "files/p" + subject.str[:2] + "/p" + subject + "/s" + study
    views = dict.fromkeys(["AP", "PA"], "frontal") | dict.fromkeys(["LATERAL", "LL"], "lateral")
    races = _race(stays["race"] if "race" in stays else stays["ethnicity"])
    columns = {
        IMAGE: folders + "/" + rows["dicom_id"] + ".jpg",
        PATIENT: rows["subject_id"],
        "sex": people["gender"].map({"F": "Female", "M": "Male"}),
        # Dates are shifted, by as much in both data sets.
        "age": people["anchor_age"] + rows["StudyDate"] // 10_000 - people["anchor_year"],
        "race": rows["subject_id"].map(_commonest(races)),
        "insurance": rows["subject_id"].map(_commonest(stays["insurance"])),
        "view": rows["ViewPosition"].map(views),
        "position": rows["ViewPosition"],
    }
    return pd.DataFrame(columns).join(_findings(rows[findings.columns.drop(keys)]))


def _findings(labels: pd.DataFrame) -> pd.DataFrame:
    """NIH's 'Effusion' is the others' 'Pleural Effusion'."""
    labels = labels.rename(columns={"Pleural Effusion": "Effusion"})
    is_uncertain = (labels == -1).add_suffix(" uncertain")
    return (labels == 1).join(is_uncertain.loc[:, is_uncertain.any()]).astype(np.int8)


def _race(recorded: pd.Series) -> pd.Series:
    texts = recorded.astype("str").str.strip().str.lower()
    matches = [texts.str.contains(pattern) for pattern in _RACES.values()]
    races = pd.Series(np.select(matches, list(_RACES), "Other"), texts.index)
    return races.where(texts.notna() & ~texts.str.contains(_UNKNOWN_RACE))


def _commonest(by_patient: pd.Series) -> pd.Series:
    """Over a patient's admissions."""
    counts = by_patient.rename("value").dropna().reset_index().value_counts(sort=False)
    ranked = counts.sort_index().sort_values(ascending=False, kind="stable").reset_index()
    return ranked.drop_duplicates("subject_id").set_index("subject_id")["value"]


def _find(folder: Path, pattern: str) -> Path | None:
    return max(folder.glob(pattern), default=None)


def _require(folders: Iterable[Path], pattern: str) -> Path:
    """PhysioNet's downloads lie side by side, as mimic-cxr-jpg/2.1.0 and mimiciv/3.1."""
    for folder in folders:
        if found := _find(folder, pattern) or _find(folder, f"mimiciv/*/hosp/{pattern}"):
            return found
    raise InputError(
        f"MIMIC-CXR needs {pattern.removesuffix('*')}. Put it, and MIMIC-IV's patients.csv.gz and "
        "admissions.csv.gz, beside the metadata table."
    )


def _header(table: Path) -> list[str]:
    try:
        return list(pd.read_csv(table, nrows=0).columns)
    except ValueError, OSError, EOFError:
        return []
