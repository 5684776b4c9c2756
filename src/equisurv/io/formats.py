"""Opening a file by its suffix. Each reader is imported only when its format is met."""

from collections.abc import Sequence
from pathlib import Path

from equisurv.core.errors import InputError
from equisurv.core.limits import MAX_FILE_MEGABYTES, check_limit
from equisurv.io.chest_xrays import read_data_set
from equisurv.io.delimited import read_delimited
from equisurv.io.frames import read_parquet
from equisurv.io.read_options import ReadOptions
from equisurv.io.sheet import Sheet
from equisurv.io.statistical import PACKAGES, read_statistical
from equisurv.io.suffixes import NOT_READ, PARQUET, WORKBOOKS
from equisurv.io.workbooks import read_workbook


def open_sheet(path: Path, options: ReadOptions, wanted: Sequence[str]) -> Sheet:
    """`wanted` names the columns by which a workbook's sheet is found."""
    if path.is_dir():
        return read_data_set(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    check_limit(path.name, path.stat().st_size // 10**6, "MB", MAX_FILE_MEGABYTES)
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise InputError(f"{path.name} {NOT_READ[suffix]}.")
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"--sheet applies to workbooks, and {path.name} is not one.")
    if options.encoding and suffix in (*WORKBOOKS, *PARQUET):
        raise InputError(f"{path.name} declares its own encoding. Leave out --encoding.")
    if suffix not in (*WORKBOOKS, *PARQUET, *PACKAGES):
        return read_delimited(path, options.encoding)
    try:
        if suffix in WORKBOOKS:
            return read_workbook(path, options.sheet, wanted)
        return read_parquet(path) if suffix in PARQUET else read_statistical(path, options.encoding)
    except InputError, MemoryError, ImportError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"{path.name} cannot be read as a {suffix} file: {error}") from None
