"""Add a second data set to a cohort, to test on."""

from pathlib import Path
from typing import Any

from equisurv.io.cohort_files import load_cohort, save_cohort
from equisurv.studies.user_study.external import with_external


def main(*, cohort: Path, table: Path, both: Path, file: dict[str, Any]) -> None:
    save_cohort(with_external(load_cohort(cohort), table, file), both)
