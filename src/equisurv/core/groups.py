"""Protected groups: cutting a numeric attribute, and crossing several."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.arrays import crossed_codes
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, listing
from equisurv.core.notes import Note
from equisurv.core.rounding import as_written

ALL = "all"  # names the whole sample in results
WORST = "(worst)"  # whichever group is worst
MISSING_LABEL = "(missing)"
OTHER_LABEL = "(other)"
_BAND = re.compile(r"(up to|over) [-\d.e+]+( to [-\d.e+]+)?|[<>≤≥]=? ?[-\d.].*")


def cut(values: pd.Series, edges: Sequence[float]) -> pd.Series:
    """Ordered bands such as 'up to 40', 'over 40 to 60' and 'over 60'."""
    edges = sorted(set(edges))
    middle = [f"over {low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]:g}", *middle, f"over {edges[-1]:g}"]
    exact = pd.Series(as_written(values), values.index, name=values.name)
    return pd.cut(exact, [-np.inf, *edges, np.inf], labels=labels)


def label(value: Any) -> str:
    """A category's text. 1, 1.0 and True are one category, as they are one number."""
    if isinstance(value, bool | np.bool_ | float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_labels(values: pd.Series) -> pd.Series:
    """A categorical of the texts that occur, in the values' order. Missing stays missing."""
    found = pd.Categorical(values)
    occurs = np.zeros(len(found.categories) + 1, dtype=bool)  # the last place is for the missing
    occurs[found.codes] = True
    places, codes = np.flatnonzero(occurs[:-1]), np.full(len(occurs), -1)
    levels = found.categories[places]
    written = as_written(levels).tolist() if levels.dtype.kind == "f" else levels
    codes[places], texts = pd.factorize(pd.Index([label(value) for value in written]))
    labelled = pd.Categorical.from_codes(codes[found.codes], texts.astype(str))
    return pd.Series(labelled, index=values.index, name=values.name)


def as_groups(values: pd.Series) -> pd.Series:
    """Like `as_labels`, but the rows with no value form a group of their own."""
    groups = as_labels(values)
    if groups.isna().any():
        levels = groups.cat.categories.union([MISSING_LABEL], sort=False)
        groups = groups.cat.set_categories(levels).fillna(MISSING_LABEL)
    return groups


def unlike_all(group: str) -> str:
    """A group's name for a table in which the whole sample is named too."""
    return f"{group} (group)" if group == ALL else group


def group_name(attribute: str, group: str) -> str:
    """Such as 'meno = 1', 'age over 65', or 'meno = 1 & age over 65' for an intersection."""
    names, labels = attribute.split(" & "), group.split(" & ")
    pairs = zip(names, labels, strict=True) if len(names) == len(labels) else [(attribute, group)]
    return " & ".join(
        f"{name} {own}" if _BAND.fullmatch(own) else f"{name} = {own}" for name, own in pairs
    )


def intersect(attributes: pd.DataFrame) -> pd.Series:
    """One group for each combination that occurs, named like 'female & white'."""
    if not attributes.shape[1]:
        raise InputError("Name at least one protected attribute.")
    columns = [as_groups(column) for _, column in attributes.items()]
    codes = crossed_codes(np.column_stack([column.cat.codes for column in columns]))
    examples = np.empty(codes.max(initial=-1) + 1, dtype=int)
    examples[codes] = np.arange(len(codes))
    names = [" & ".join(column.iloc[row] for column in columns) for row in examples]
    if len(set(names)) < len(names):
        raise InputError("Two combinations of groups get the same name. Remove ' & ' from labels.")
    name = " & ".join(map(str, attributes.columns))
    return pd.Series(pd.Categorical.from_codes(codes, names), attributes.index, name=name)


def pool_rare(values: pd.Series, patients: Patients) -> tuple[pd.Series, list[Note]]:
    """A categorical in which the levels of too few patients are one, and a note if any are."""
    levels = values.cat.categories
    counts = patients.count_by(values.cat.codes.to_numpy(), len(levels))
    is_rare = counts < patients.min_group
    if levels[is_rare].difference([OTHER_LABEL]).empty:
        return values, []
    kept = [level for level in levels[~is_rare] if level != OTHER_LABEL]
    pooled = values.cat.set_categories([*kept, OTHER_LABEL])
    pooled = pooled.mask(values.isin([*levels[is_rare], OTHER_LABEL]), OTHER_LABEL)
    rare = zip(levels[is_rare], counts[is_rare], strict=True)
    names = listing((f"{str(level)[:40]} ({count})" for level, count in rare), 8)
    note = Note(
        f"In '{values.name}', pooled the values that {patients.too_few} have as '{OTHER_LABEL}': "
        f"{is_rare.sum():,} of {len(levels):,}.",
        f"They are {names}.",
    )
    return pooled, [note]
