"""Write the data of Figure 2."""

from pathlib import Path

import pandas as pd

from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, suggestion
from equisurv.io.cohort_files import load_cohort
from equisurv.io.csv_output import write_csv
from equisurv.models.encoding import Encoder
from equisurv.models.predictor import Predictor
from equisurv.models.shape_functions import shape_functions
from equisurv.studies.prediction_files import load_held_out


def main(
    *,
    cohorts: list[Path],
    splits: list[Path],
    predictions: list[Path],
    shapes: Path,
    names: list[str],
    panels: dict[str, dict],
) -> None:
    frames = []
    units = {
        name: load_cohort(path).about.time_unit for name, path in zip(names, cohorts, strict=True)
    }
    for fit in load_held_out(predictions, splits):
        split, name, model = fit.split, fit.split.cohort, Predictor.unpack(*fit.packed)
        encoder, x = Encoder.from_json(split.encoder), split.train.x
        patients = Patients(split.train.patient, split.min_group)
        traced = shape_functions(model.centred_on(x), encoder, x, patients)
        known = {
            "cohort": name,
            "model": fit.model,
            "is_fair": model.spec.penalty is not None,
            "panel_penalty": panels[name]["penalty"],
            "time_unit": units[name],
        }
        for covariate in panels[name]["covariates"]:
            if covariate not in encoder.names:
                hint = suggestion(covariate, encoder.names)
                raise InputError(f"{name} has no covariate '{covariate}'. {hint}")
            own = traced[traced["covariate"] == covariate]
            frames.append(own.assign(**known)[[*known, *traced]])
    write_csv(shapes, pd.concat(frames), float_format="%.6g")
