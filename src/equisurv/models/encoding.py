"""Covariates as a numeric matrix: scaled numbers, a full set of dummies, and missing values."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints, median
from equisurv.core.disclosure import effective_count
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import MISSING_LABEL, OTHER_LABEL, as_groups, as_labels
from equisurv.core.rounding import significant
from equisurv.core.schema import Column, Schema
from equisurv.io.frames import covariate_sheet
from equisurv.io.new_rows import read_new_rows

_VARIANCE_FLOOR = 0.1  # of an embedding's mean variance
_FEWEST_VARYING_ROWS = 20
_LEAST_VARIATION = 1e-3  # of a feature's mean; less may be rounding


@dataclass(frozen=True)
class Numeric:
    """A missing number takes `fill`, and with `has_indicator` also sets a column of its own."""

    name: str
    fill: float
    centre: float
    scale: float
    has_indicator: bool = False

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: pd.Series) -> Floats:
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        filled = np.where(np.isnan(numbers), self.fill, numbers)
        return ((filled - self.centre) / self.scale)[:, None]


@dataclass(frozen=True)
class Categorical:
    """A missing value takes the level `fill`, and an unknown one the level `unknown`.

    Where either is None, the row is the average patient in this column: its dummies are the
    levels' `shares`. So it is never taken for a named level.
    """

    name: str
    fill: str | None
    levels: list[str]
    unknown: str | None
    shares: list[float]

    @property
    def width(self) -> int:
        return len(self.levels)

    def codes(self, values: pd.Series) -> Ints:
        """Each row's level, or -1 for the average."""
        labels, levels = as_labels(values).cat, pd.Index(self.levels, dtype="str")
        found = levels.get_indexer(labels.categories)
        unknown, fill = levels.get_indexer(pd.Index([self.unknown, self.fill], dtype="str"))
        return np.append(np.where(found < 0, unknown, found), fill)[labels.codes]

    def encode(self, values: pd.Series) -> Floats:
        rows = np.vstack([np.eye(self.width), self.shares or np.zeros(self.width)])
        return rows.astype(np.float32)[self.codes(values)]


@dataclass(frozen=True)
class Embedded:
    """An image, given as its embedding. That is scaled to vary about as much as one number.

    Each feature counts alike, since its size says little: a quarter of DenseNet's are a
    thousandth the size of its large ones, and tell as much.
    """

    name: str
    centre: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, values: pd.Series) -> Self:
        vectors = np.stack(values.to_list())
        centre = vectors.mean(axis=0, dtype=float)
        squares = np.subtract(vectors.T, centre[:, None], order="C")
        squares **= 2
        variances = squares.mean(axis=1)
        is_flat = variances <= (_LEAST_VARIATION * centre) ** 2
        hardly_varies = [
            flat or effective_count(own) <= _FEWEST_VARYING_ROWS
            for flat, own in zip(is_flat, squares, strict=True)
        ]
        # Or a feature that these rows hardly have would be magnified in the next image that does.
        variances = np.where(hardly_varies, with_variance_floor(variances), variances)
        return cls(str(values.name), centre.tolist(), np.sqrt(variances * len(centre)).tolist())

    @property
    def width(self) -> int:
        return len(self.centre)

    def encode(self, values: pd.Series) -> Floats:
        return self.scaled(np.stack(values.to_list()))

    def scaled(self, vectors: Floats) -> Floats:
        centre, scale = np.array([self.centre, self.scale], np.float32)
        return (vectors - centre) / scale


Term = Numeric | Categorical | Embedded


class Contrast(NamedTuple):
    """A linear model's coefficient: that of `column`, less that of `reference`, over `scale`."""

    name: str
    column: int
    reference: int | None = None
    scale: float = 1.0


@dataclass(frozen=True)
class Encoder:
    """What was learnt about each covariate from the training rows.

    The matrix has a term for each covariate, and then one for each indicator of missing values.
    """

    columns: list[Term]
    schema: Schema | None = None

    @classmethod
    def fit(
        cls,
        covariates: pd.DataFrame,
        fills: Mapping[str, Any] | None = None,
        schema: Schema | None = None,
    ) -> Self:
        """With a `schema`, missing values are modelled wherever it says that they are many enough.

        Without one they are filled in as in the paper: by `fills[name]` if given, else by the
        median or the commonest level.
        """
        images = [Embedded.fit(each) for _, each in covariates.items() if is_embedding(each)]
        if schema:
            columns = schema.with_role("covariate")
            return cls([*(_model(covariates[each.name], each) for each in columns), *images])
        others, fills = covariates.drop(columns=[each.name for each in images]), fills or {}
        return cls([*(_fill(each, fills.get(str(name))) for name, each in others.items()), *images])

    @classmethod
    def modelling_missing(cls, covariates: pd.DataFrame) -> Self:
        """For rows that are only measured: every missing value gets a level or an indicator."""
        columns: list[Term] = []
        for _, values in covariates.items():
            column = _fill(values, None)
            if isinstance(column, Numeric):
                columns.append(replace(column, has_indicator=bool(values.isna().any())))
            else:
                levels = list(as_groups(values).cat.categories)
                fill = MISSING_LABEL if MISSING_LABEL in levels else None
                columns.append(Categorical(column.name, fill, levels, None, []))
        return cls(columns)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def image(self) -> Embedded | None:
        return next((each for each in self.columns if isinstance(each, Embedded)), None)

    @property
    def image_columns(self) -> slice:
        """Where the matrix holds the embedding, which follows the other covariates."""
        stop = sum(column.width for column in self.columns)
        return slice(stop - self.image.width if self.image else stop, stop)

    @property
    def indicated(self) -> list[int]:
        """The places of the covariates that have an indicator."""
        return [at for at, each in enumerate(self.columns) if getattr(each, "has_indicator", False)]

    @property
    def widths(self) -> list[int]:
        """How many columns each term takes."""
        return [column.width for column in self.columns] + [1] * len(self.indicated)

    def transform(self, covariates: Any) -> Floats:
        """Shape (rows, sum(widths)). A saved model's encoder first reads the rows by its schema."""
        if self.schema:
            sheet = covariate_sheet(covariates, self.names)
            covariates = read_new_rows(self.schema, sheet, "covariate").frame
        return self.encode(covariates)

    def encode(self, covariates: pd.DataFrame) -> Floats:
        """The same for columns that have their types already. They are matched by name."""
        if absent := [name for name in self.names if name not in covariates]:
            raise InputError(f"The data lack these columns of the model: {listing(absent, 20)}.")
        parts: list[np.ndarray] = [each.encode(covariates[each.name]) for each in self.columns]
        indicated = [self.columns[at].name for at in self.indicated]
        parts.append(covariates[indicated].isna().to_numpy(bool))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    @property
    def owners(self) -> Ints:
        """The covariate of each term."""
        return np.array([*range(len(self.columns)), *self.indicated], dtype=int)

    def contrasts(self) -> list[Contrast]:
        """One unit of each number, each level against the first, and missing against `fill`."""
        starts, found = [0, *accumulate(self.widths)], []
        indicators = dict(zip(self.indicated, starts[len(self.columns) :], strict=False))
        for place, (column, start) in enumerate(zip(self.columns, starts, strict=False)):
            if isinstance(column, Categorical):
                found += [
                    Contrast(f"{column.name}={level}", start + step, start)
                    for step, level in enumerate(column.levels[1:], 1)
                ]
            elif isinstance(column, Numeric):
                found.append(Contrast(column.name, start, scale=column.scale))
            if place in indicators:
                found.append(Contrast(f"{column.name}={MISSING_LABEL}", indicators[place]))
        return found

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @classmethod
    def from_json(cls, columns: list[dict[str, Any]], schema: Schema | None = None) -> Self:
        def term(entry: dict[str, Any]) -> Term:
            if "levels" in entry:
                return Categorical(**entry)
            return Numeric(**entry) if "fill" in entry else Embedded(**entry)

        return cls(list(map(term, columns)), schema)


def with_variance_floor(variances: Floats) -> Floats:
    """An embedding's, with none far below their mean."""
    return variances + (_VARIANCE_FLOOR * variances.mean() or 1)


def is_embedding(values: pd.Series) -> bool:
    return values.dtype == object and isinstance(values.iloc[0], np.ndarray)


def _fill(values: pd.Series, fill: Any) -> Numeric | Categorical:
    name = str(values.name)
    if values.dtype.kind in "mM":
        raise InputError(f"'{name}' holds dates. Turn it into a number, or leave it out.")
    if values.isna().all():
        # A rare measurement can miss the training rows. It then carries no information.
        return Categorical(name, "", [""], "", [])
    if pd.api.types.is_numeric_dtype(values):
        return _scaled(values, values.astype(float).median() if fill is None else fill)
    counts = as_labels(values).value_counts(sort=False)
    fill = fill if fill in counts.index else counts.idxmax()
    return Categorical(name, fill, list(counts.index), fill, [])


def _model(values: pd.Series, column: Column) -> Numeric | Categorical:
    if column.type != "category":
        numbers = values.to_numpy(float, na_value=np.nan)
        known = numbers[~np.isnan(numbers)]
        known = known if len(known) else np.zeros(1)
        # Unrounded, the median would be one patient's value.
        middle = significant(median(known), 3, scale=known.std() or None)
        return replace(_scaled(values, middle), has_indicator=column.models_missing)
    # A level that misses these rows would keep the weights that it started with.
    present = set(as_groups(values).cat.categories)
    shares = dict(zip(column.levels, column.shares, strict=True))
    shares = {level: share for level, share in shares.items() if level in present} or shares
    fill, unknown = (level if level in shares else None for level in (MISSING_LABEL, OTHER_LABEL))
    rescaled = [share / sum(shares.values()) for share in shares.values()]
    return Categorical(column.name, fill, list(shares), unknown, rescaled)


def _scaled(values: pd.Series, fill: Any) -> Numeric:
    numbers = values.to_numpy(float, na_value=np.nan)
    filled = np.where(np.isnan(numbers), float(fill), numbers)
    scale = float(filled.std()) if np.ptp(filled) > 0 else 1.0
    return Numeric(str(values.name), float(fill), float(filled.mean()), scale)
