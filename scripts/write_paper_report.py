"""Write the reproduction's report."""

from pathlib import Path

import pandas as pd

from equisurv.io.files import read_json
from equisurv.reporting.paper_report import write_report


def main(
    *,
    tables: Path,
    comparison: Path,
    claims: Path,
    missing: Path,
    provenance: Path,
    trade_off: Path | None,
    figures: list[Path],
    page: Path,
) -> None:
    write_report(
        page,
        read_json(tables),
        pd.read_csv(comparison),
        pd.read_csv(claims),
        pd.read_csv(missing),
        read_json(provenance),
        {path.stem: path.read_bytes() for path in figures},
        read_json(trade_off) if trade_off else None,
    )
