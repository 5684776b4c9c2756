"""Write the report of a study on a user's cohort."""

from pathlib import Path

import pandas as pd

from equisurv.auditing.audit_result import Audit
from equisurv.io.cohort_files import load_cohort
from equisurv.io.files import read_json
from equisurv.reporting.study_report import write_report


def main(
    *,
    cohort: Path,
    tables: Path,
    audit: Path,
    recommendation: Path,
    missing: Path,
    provenance: Path,
    trade_off: Path | None,
    figures: list[Path],
    page: Path,
    files: Path,
) -> None:
    write_report(
        page,
        files,
        load_cohort(cohort),
        read_json(tables),
        Audit.read_json(audit),
        read_json(recommendation),
        pd.read_csv(missing),
        read_json(provenance),
        {path.stem: path.read_bytes() for path in figures},
        read_json(trade_off) if trade_off else None,
    )
