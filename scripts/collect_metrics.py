"""Gather every job's measures into one table."""

from pathlib import Path

import pandas as pd

from equisurv.io.csv_output import write_csv
from equisurv.io.files import atomic, read_json

KEYS = ["cohort", "setting", "model", "seed", "group", "metric"]


def main(*, parts: list[Path], metrics: Path, missing: Path, exact: Path) -> None:
    records = [record for part in parts for record in read_json(part)]
    cohorts = list(dict.fromkeys(record["cohort"] for record in records))
    records.sort(
        key=lambda each: (
            cohorts.index(each["cohort"]),
            each["setting"] != "original",
            each["setting"],
        )
    )
    table = pd.DataFrame(records, columns=[*KEYS, "value", "reason", "risk_is"])
    marks = ["risk_is"] if table["risk_is"].notna().any() else []
    write_csv(metrics, table[[*KEYS, "value", *marks]], float_format="%.10g")
    write_csv(missing, table.dropna(subset="reason")[[*KEYS, "reason"]])
    with atomic(exact) as partial:
        table[[*KEYS, "value"]].to_parquet(partial)
