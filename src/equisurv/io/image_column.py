"""A table's column of image files."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from equisurv.core.errors import InputError, listing
from equisurv.core.limits import MAX_IMAGES, check_limit
from equisurv.io.sheet import Sheet

_MOST_NAMED = 10


def check_image_libraries() -> None:
    if missing := [name for name in ("timm", "pydicom") if not find_spec(name)]:
        raise InputError(
            f"Images need {' and '.join(missing)}. Install the extra `equisurv[images]`, or run "
            "`make env-images` in the checkout."
        )


def image_files(sheet: Sheet, asked: str, *, may_be_blank: bool = False) -> pd.Series:
    """Each row's file, which exists. A relative path starts from the table's folder."""
    name = sheet.name(asked)
    check_limit(sheet.source, len(sheet.cells), "images", MAX_IMAGES, "Use a sample of patients.")
    texts = sheet.column(name).astype("str").fillna("").str.strip()
    if (texts == "").any() and not may_be_blank:
        rows = listing(texts.index[texts == ""])
        raise InputError(f"'{name}' names no image in these rows: {rows}. Remove them.")
    folder = str(sheet.path.absolute().parent if sheet.path else Path.cwd())
    # os.path, as pathlib takes seconds over a large data set. A table may come from Windows.
    files = {
        text: os.path.join(folder, os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111, PTH118
        for text in texts[texts != ""].unique()
    }
    absent = [file for file in files.values() if not os.path.isfile(file)]  # noqa: PTH113
    refuse_unreadable(dict.fromkeys(absent, "there is no such file"), len(files))
    return texts.map(files).astype("str").rename(name)


def refuse_unreadable(causes: Mapping[str, str], total: int) -> None:
    """`causes` are by file."""
    if not causes:
        return
    lines = [f"  {file}: {cause}" for file, cause in list(causes.items())[:_MOST_NAMED]]
    lines += [f"  and {len(causes) - len(lines):,} more"] if len(causes) > len(lines) else []
    heading = (
        f"{len(causes):,} of {total:,} images cannot be read. Mend them, or remove their rows."
    )
    raise InputError("\n".join([heading, *lines]))
