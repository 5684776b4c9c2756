"""The largest input that equisurv takes. Anything larger is refused before the work starts."""

from equisurv.core.errors import InputError

MAX_FILE_MEGABYTES = 5_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_LEVELS = 1_000
MAX_GROUPS = 500
MAX_SITES = 100
MAX_CELLS = 250_000_000
MAX_IMAGES = 2_000_000
MAX_MEGAPIXELS = 80

# By default, the fewest patients that a shared label, value or statistic may rest on.
MIN_GROUP = 10
# Whatever may be shared, a group's measures need this many patients, and cases and controls.
MIN_PATIENTS = 20
MIN_OUTCOMES = 5


def check_limit(subject: str, count: int, unit: str, limit: int, advice: str = "") -> None:
    if count > limit:
        fault = f"{subject} has {count:,} {unit}; the limit is {limit:,}."
        raise InputError(f"{fault} {advice}".strip())


def check_shape(subject: str, rows: int, columns: int) -> None:
    check_limit(subject, columns, "columns", MAX_COLUMNS, "Keep only the columns that you need.")
    check_limit(subject, rows, "rows or more", MAX_ROWS, "Use a random sample of patients.")


def check_levels(name: str, count: int) -> None:
    advice = "If it is an identifier or free text, leave it out; else merge its rare categories."
    check_limit(f"'{name}'", count, "categories", MAX_LEVELS, advice)


def check_groups(name: str, count: int) -> None:
    advice = "Merge small groups, or name fewer protected attributes."
    check_limit(f"'{name}'", count, "groups", MAX_GROUPS, advice)


def check_cells(rows: int, encoded_columns: int) -> None:
    advice = "Use fewer rows or covariates, or merge rare categories."
    unit = "cells (rows by columns, with a column for each category)"
    check_limit("The encoded table", rows * encoded_columns, unit, MAX_CELLS, advice)
