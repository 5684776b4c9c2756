from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from equisurv.cli import options
from equisurv.cli.options import Texts, option
from equisurv.core.notes import in_full

AcceptedColumns = Annotated[
    Texts,
    option(
        "COL",
        "Use this column though it looks empty, or in another unit or coding. May be repeated.",
    ),
]


def predict(
    model_dir: Annotated[
        Path,
        Argument(
            metavar="STUDY_OR_MODEL", help="A study, a saved model, or a folder from `mitigate`."
        ),
    ],
    data: options.Data,
    out: Annotated[Path, option("FILE", "A .csv, .tsv or .parquet file, row for row with DATA.")],
    keep: Annotated[Texts, option("COL", "Copy this column too. May be repeated.")] = None,
    intervals: Annotated[
        bool,
        Option("--intervals", help="Add 95% bounds of each risk, from a Cox model or SplineCox."),
    ] = False,
    accept_column: AcceptedColumns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing_value: options.MissingValues = None,
    where: options.Where = None,
    min_group: options.MinGroup = None,
) -> None:
    """Apply a study's recommended model, any saved model, or a mitigation to new rows."""
    from equisurv.io.read_options import ReadOptions
    from equisurv.studies.applying import predict_file

    reading = ReadOptions.of(sheet, encoding, missing_value, where)
    rows, notes = predict_file(
        model_dir, data, out, keep or [], reading, intervals, accept_column or []
    )
    if min_group:
        notes.append("--min-group does not limit predictions, which are patients' own rows.")
    print(*(f"- {in_full(note)}" for note in notes), f"Wrote {rows:,} rows to {out}", sep="\n")
