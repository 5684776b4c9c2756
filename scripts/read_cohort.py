"""Read a cohort from a user's file."""

from pathlib import Path
from typing import Any

from equisurv.datasets.seer import load_seer
from equisurv.io.cohort_files import save_cohort
from equisurv.studies.user_study.study_cohort import read_study_cohort


def main(
    *, table: Path, cohort: Path, columns: dict[str, Any] | None = None, **options: Any
) -> None:
    """Without `columns`, the table is a SEER export."""
    found = (
        read_study_cohort(path=table, **columns, **options)
        if columns
        else load_seer(table, **options)
    )
    save_cohort(found, cohort)
