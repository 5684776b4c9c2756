"""Search the penalty's weight and scale on validation rows."""

from pathlib import Path

from equisurv.core.errors import InputError
from equisurv.io.csv_output import write_csv
from equisurv.studies.paper.tuning import search
from equisurv.studies.prediction_files import load_held_out


def main(
    *, splits: list[Path], predictions: list[Path], table: Path, alpha: float, tolerance: float
) -> None:
    if not predictions:
        raise InputError("tuning.cohorts and tuning.models name nothing that is in this study.")
    write_csv(
        table, search(load_held_out(predictions, splits), alpha, tolerance), float_format="%.6g"
    )
