"""Applying a saved model or mitigation to a user's file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from equisurv.core.errors import InputError, listing
from equisurv.io.csv_output import marked_as_net, write_csv
from equisurv.io.files import atomic
from equisurv.io.loading import load_sheet
from equisurv.io.new_rows import NewRows, accept_columns
from equisurv.io.read_options import ReadOptions
from equisurv.io.recommendation_file import read_recommendation
from equisurv.io.row_flags import STATUS_OK, STATUS_PATTERN, format_status
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import counted
from equisurv.io.suffixes import PARQUET
from equisurv.io.typist import Typist
from equisurv.mitigation.learnt_map import FILE, Mitigation

_SEPARATORS = dict.fromkeys(("", ".csv", ".txt", ".out"), ",") | dict.fromkeys(
    (".tsv", ".tab"), "\t"
)
_OUR_COLUMN = re.compile(
    r"(survival|(net_)?risk(_lower|_upper)?)_[\d.e+-]+|risk(_is|_lower|_upper)?|(mitigated|positive)_.+"
)
_STATUS = "status"
_FALLBACK_STATUS = "prediction_status"  # when --keep copies a column named status
_STATUS_SAMPLE_ROWS = 1000


def predict_file(
    folder: Path,
    data: Path,
    out: Path,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
    intervals: bool = False,
    accepted_columns: Sequence[str] = (),
) -> tuple[int, list[str]]:
    """Write predictions and their status, in the order of the rows of `data`.

    Args:
        folder: A study, a saved model or a saved mitigation.
        data: The table of new rows.
        out: The output file.
        keep: Columns of `data` to copy.
        options: How to read `data`.
        intervals: Whether to add 95% bounds.
        accepted_columns: Columns that are exempt from the checks of unit, coding and emptiness.

    Returns:
        The number of rows, and notes for the terminal.
    """
    suffix = out.suffix.lower()
    if suffix not in (*_SEPARATORS, *PARQUET):
        raise InputError(f"Predictions are written as .csv, .tsv or .parquet, not as {suffix}.")
    if not (folder / FILE).is_file():
        sheet, rows, predictions, notes = _apply_model(
            folder, data, options, intervals, accepted_columns
        )
    elif intervals:
        raise InputError("A mitigation gives no intervals.")
    else:
        sheet, rows, predictions, notes = _apply_mitigation(folder, data, options, accepted_columns)
    if rows.is_unusable.all():
        raise InputError(rows.refusal_reasons)
    kept = {name: Typist(sheet).as_text(name) for name in sheet.matching(keep)}
    if clashes := kept.keys() & set(predictions):
        raise InputError(f"--keep {listing(clashes)} has the name of a prediction. Rename it.")
    predictions = pd.concat([pd.DataFrame(kept, predictions.index), predictions], axis=1)
    status_name = _FALLBACK_STATUS if _STATUS in kept else _STATUS
    if status_name in kept:
        raise InputError(f"--keep {status_name} has the name of the status column. Rename it.")
    _refuse_foreign(out, data, list(predictions))
    predictions[status_name] = format_status(rows.flags, predictions.index)
    if flagged_count := int((predictions[status_name] != STATUS_OK).sum()):
        notes.append(
            f"The column '{status_name}' says what was imputed, extrapolated or refused in "
            f"{counted(flagged_count)}."
        )
    if suffix in PARQUET:
        with atomic(out) as partial:
            predictions.to_parquet(partial, index=False)
    else:
        write_csv(out, predictions, separator=_SEPARATORS[suffix])
    return len(predictions), [*sheet.notes, *notes]


def _apply_mitigation(
    folder: Path, data: Path, options: ReadOptions | None, accepted_columns: Sequence[str]
) -> tuple[Sheet, NewRows, pd.DataFrame, list[str]]:
    mitigation = Mitigation.load(folder)
    sheet = load_sheet(data, options, mitigation.needed_columns)
    accept_columns(sheet, accepted_columns)
    predictions, rows = mitigation.apply_to_sheet(sheet)
    if mitigation.schema.censor_other_causes:
        predictions = marked_as_net(predictions)
    verdict = f"The verdict on this mitigation was: {mitigation.verdict}"
    if not mitigation.verdict:
        verdict = "This mitigation was saved without a verdict. Learn it again to have one."
    return (
        sheet,
        rows,
        predictions,
        [*rows.cautions, *mitigation.schema.risk_notes, *mitigation.lots_notice, verdict],
    )


def _apply_model(
    folder: Path,
    data: Path,
    options: ReadOptions | None,
    intervals: bool,
    accepted_columns: Sequence[str],
) -> tuple[Sheet, NewRows, pd.DataFrame, list[str]]:
    from equisurv.models.saving import open_model

    model = open_model(folder)
    sheet = load_sheet(data, options, model.encoder.names)
    accept_columns(sheet, accepted_columns)
    rows = model.read(sheet)
    notes = []
    if chosen := read_recommendation(folder):
        notes.append(f"This is {chosen['model']}, which the study recommends. {chosen['caution']}")
    notes += rows.cautions
    notes += model.schema.risk_notes
    notes += model.cautions
    curves, index = model.curves(rows), rows.frame.index
    bounds = model.risk_intervals(rows) if intervals else ()
    if intervals and rows.get_mask("imputed").any():
        notes.append("Rows with an imputed value have no interval, as it would be too narrow.")
    if "classes" in model.about:
        risks = np.hstack([1 - curves.without_event, *bounds])
        columns = ["risk", "risk_lower", "risk_upper"][: risks.shape[1]]
        return sheet, rows, pd.DataFrame(risks, index, columns), notes
    found = {"survival": curves.event_free}
    risk = "net_risk" if model.schema.censor_other_causes else "risk"
    if model.schema.censor_other_causes or model.predictor.causes > 1 or intervals:
        found[risk] = 1 - curves.without_event
    found |= {
        f"{risk}_{side}": each for side, each in zip(("lower", "upper"), bounds, strict=False)
    }
    if model.predictor.causes > 1:
        notes.append(
            "Survival is the chance of no event of any cause, so it is not one minus risk."
        )
    names = [f"{kind}_{horizon:.10g}" for kind in found for horizon in model.predictor.horizons]
    return sheet, rows, pd.DataFrame(np.hstack(list(found.values())), index, names), notes


def _refuse_foreign(out: Path, data: Path, columns: list[str]) -> None:
    """An existing file counts as ours if it is empty, or holds nothing but predictions' columns.

    `columns` are those about to be written, without the status, which the file need not have.
    """
    if not out.exists() or (out.is_file() and not out.stat().st_size):
        return
    existing_columns = _read_prediction_columns(out)
    is_ours = existing_columns == columns or (
        existing_columns and all(map(_OUR_COLUMN.fullmatch, existing_columns))
    )
    if out.samefile(data) or not is_ours:
        raise InputError(f"{out} exists, and is not a file of predictions. Name another file.")


def _read_prediction_columns(path: Path) -> list[str]:
    """Read a file's column names, without a last column that holds prediction statuses.

    The values decide that, because `status` is also a common name for the event.
    """
    try:
        if path.suffix.lower() in PARQUET:
            with parquet.ParquetFile(path) as file:
                batch = next(file.iter_batches(_STATUS_SAMPLE_ROWS), None)
                head = (batch or file.schema_arrow.empty_table()).to_pandas(ignore_metadata=True)
        else:
            separator = _SEPARATORS[path.suffix.lower()]
            head = pd.read_csv(
                path, sep=separator, nrows=_STATUS_SAMPLE_ROWS, skip_blank_lines=False, dtype="str"
            )
    except ValueError, OSError, pa.ArrowException:
        return []
    names = list(head.columns)
    if names and names[-1] in (_STATUS, _FALLBACK_STATUS):
        statuses = head.iloc[:, -1].astype("str").fillna("")
        if statuses.str.fullmatch(STATUS_PATTERN).all():
            return names[:-1]
    return names
