"""Data frames and Parquet files, whose columns come with types."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from equisurv.core.errors import InputError, listing
from equisurv.core.limits import check_shape
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import tidy


def is_frame(data: Any) -> bool:
    """Whether this is a table of pandas, polars, Arrow or any library that speaks Arrow."""
    return isinstance(data, pd.DataFrame | pa.Table) or (
        hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")
    )


def to_pandas(data: Any) -> pd.DataFrame:
    """The same table, in pandas' own types."""
    if not isinstance(data, pd.DataFrame):
        return _from_arrow(pa.table(data))
    places = [place for place, kind in enumerate(data.dtypes) if isinstance(kind, pd.ArrowDtype)]
    frame = data.copy(deep=False) if places else data
    for place in places:
        column = pa.table([pa.array(data.iloc[:, place])], ["column"])
        frame.isetitem(place, _from_arrow(column)["column"].array)
    return frame


def frame_sheet(data: Any, source: str) -> Sheet:
    """Rows are numbered from 1, as statistics packages show them."""
    check_shape(source, *data.shape)
    frame = to_pandas(data)
    if frame.empty:
        raise InputError(f"{source} has no rows of data.")
    cells = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Sheet(source, [tidy(str(name)) for name in frame.columns], cells, is_typed=True)


def covariate_sheet(X: Any, names: Sequence[str] | None = None) -> Sheet:
    """An estimator's X. An array's columns are `names`, or x0, x1 and so on."""
    if not is_frame(X):
        values = X.toarray() if hasattr(X, "toarray") else X
        values = np.asarray(values) if hasattr(values, "__array__") else values
        if np.ndim(values) != 2:
            raise InputError(
                f"X must be a table of rows and columns; its shape is {np.shape(values)}."
            )
        X = pd.DataFrame(values)
        if names is not None and len(names) != X.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns, and the model needs {len(names)}.")
        X.columns = [f"x{place}" for place in range(X.shape[1])] if names is None else names
    sheet = frame_sheet(X, "X")
    if repeated := [name for name, count in Counter(sheet.names).items() if count > 1]:
        raise InputError(f"X repeats column names: {listing(repeated)}.")
    return sheet


def read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as stored:
        names = [name for name in stored.schema_arrow.names if not name.startswith("__index_level")]
        check_shape(path.name, stored.metadata.num_rows, len(names))
        return frame_sheet(stored.read(names), path.name)


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    columns = [_convertible(column) for column in table.columns]
    return pa.table(columns, table.column_names).to_pandas(date_as_object=False)


def _convertible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas takes no null among a dictionary's values, and reads decimals as objects."""
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_dictionary(column.type):
        if any(chunk.dictionary.null_count for chunk in column.chunks):
            return column.cast(column.type.value_type).dictionary_encode()
        return column.cast(pa.dictionary(pa.int32(), column.type.value_type))
    return column
