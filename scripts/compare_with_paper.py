"""Set the published numbers beside ours, and check the paper's claims."""

from pathlib import Path

import pandas as pd

from equisurv.io.csv_output import write_csv
from equisurv.studies.paper.claims import check_claims
from equisurv.studies.paper.comparison import compare


def main(
    *,
    metrics: Path,
    curves: Path | None,
    shapes: Path | None,
    comparison: Path,
    claims: Path,
    meanings: dict[str, float],
    is_trial: bool,
) -> None:
    measures = pd.read_parquet(metrics)
    figure1, figure2 = (pd.read_csv(path) if path else None for path in (curves, shapes))
    write_csv(comparison, compare(measures, is_trial), float_format="%.4f")
    write_csv(claims, check_claims(measures, figure1, figure2, meanings, is_trial))
