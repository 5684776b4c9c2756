"""The paper's SEER cohort, from a user's own SEER*Stat export."""

from pathlib import Path

from equisurv.core.cohort import Cohort, Origin
from equisurv.core.disclosure import Patients
from equisurv.core.groups import pool_rare
from equisurv.core.limits import MIN_GROUP
from equisurv.datasets.covariates import read_covariates
from equisurv.datasets.public import AGE_CUT, protected_attributes
from equisurv.io.describing import schema_of
from equisurv.io.frames import frame_sheet
from equisurv.io.seer_export import read_seer_export
from equisurv.io.typist import Typist


def load_seer(
    path: Path, age_cut: float = AGE_CUT, min_group: int = MIN_GROUP, models_missing: bool = False
) -> Cohort:
    export, patients = read_seer_export(path), Patients(min_group=min_group)
    typed = {name: export.typist.as_found(name) for name in export.others}
    sheet = frame_sheet(export.race.to_frame("race").assign(**typed, age=export.age), path.name)
    sheet.missing_values = {name: [""] for name in sheet.names}  # its codes are all known
    names, kept = [*export.others, "age", "race"], ["age", "race"]
    covariates = read_covariates(Typist(sheet), names, export.outcome, patients, kept)
    protected = protected_attributes(sheet.cells, "race", age_cut).reset_index(drop=True)
    protected = protected.apply(lambda groups: pool_rare(groups, patients)[0])
    schema = schema_of(Typist(sheet), covariates.columns, patients, path=path)
    about = Origin(
        ["race"],
        "white" if (protected["race"] == "white").any() else None,
        "months",
        f"National Cancer Institute, SEER Program: the export {path.name}",
        schema.sha256,
        left_out=export.left_out,
        notes=[*export.typist.sheet.notes, *covariates.notes],
        schema=schema,
        models_missing=models_missing,
    )
    frame = covariates.frame.reset_index(drop=True)
    return Cohort(frame, export.outcome, protected, about)
