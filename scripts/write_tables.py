"""Write the paper's tables as CSV, Markdown and LaTeX."""

from pathlib import Path

import pandas as pd

from equisurv.io.cohort_files import load_cohort
from equisurv.io.files import write_json
from equisurv.reporting.paper_tables import build_table
from equisurv.studies.workflow.stage import shared_out


def main(
    *,
    metrics: Path,
    cohorts: list[Path],
    text: Path,
    tables: list[Path],
    numbers: list[int],
    names: list[str],
    is_trial: bool,
) -> None:
    measures, named = (
        pd.read_parquet(metrics),
        dict(zip(names, map(load_cohort, cohorts), strict=True)),
    )
    built = {number: build_table(number, measures, named, is_trial) for number in numbers}
    for table, paths in zip(built.values(), shared_out(tables, len(built)), strict=True):
        table.save(*paths)
    write_json(text, {number: table.to_json() for number, table in built.items()})
