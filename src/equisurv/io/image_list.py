"""The image files that a table names, before anything else is read of it."""

import hashlib
import os
from pathlib import Path
from typing import Any

from equisurv.core.errors import InputError
from equisurv.io.image_column import image_files
from equisurv.io.loading import load_sheet
from equisurv.io.read_options import ReadOptions


def list_images(table: Path, image: str, **reading: Any) -> list[str]:
    """Each file once. `reading` are the arguments of `ReadOptions.of`."""
    sheet = load_sheet(table, ReadOptions.of(**reading), [image])
    return sorted(image_files(sheet, image).unique())


def images_digest(table: Path, image: str, **reading: Any) -> str:
    """By names, sizes and dates: their bytes can take an hour to read."""
    try:
        files = list_images(table, image, **reading)
    except InputError:  # the step that reads them says why
        return "images unreadable"
    facts = [(file, each.st_size, each.st_mtime_ns) for file in files for each in [os.stat(file)]]  # noqa: PTH116
    return f"images {hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
