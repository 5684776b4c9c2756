"""Where each model's predictions come from: columns, an array, or a fitted model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from equisurv.auditing.external_models import UnwrappedModel
from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, listing
from equisurv.core.rounding import as_written
from equisurv.io.columns import read_risks, read_score, refuse_rows
from equisurv.io.typist import Typist

Kind = Literal["risk", "survival", "score"]
# Column names; an array; a fitted model; a list of those; or a mapping from names to any of them.
Models = Any
_KINDS: tuple[Kind, ...] = ("risk", "survival", "score")


@dataclass(frozen=True, eq=False)
class ModelSource:
    """It has `columns`, or else what was `given`, which becomes a frame by the sheet's rows."""

    kind: Kind
    columns: list[str] = field(default_factory=list)
    given: Any = None
    model: Any = None  # the fitted model behind that frame, if any

    @property
    def inputs(self) -> list[str]:
        """Those of a fitted model that knows their names."""
        return UnwrappedModel.from_model(self.given).input_names

    def read(self, typist: Typist, name: str, horizons: int) -> Floats:
        """Risks or scores, with shape (rows, horizons), in the order that the user gave those."""
        if self.kind == "score" and self.columns:
            values = np.column_stack([read_score(typist, column) for column in self.columns])
        elif self.columns:
            return read_risks(typist, self.columns, self.kind == "survival").T
        else:
            frame = self.given.loc[typist.sheet.cells.index]
            refuse_rows(f"The prediction of '{name}' is missing", ~np.isfinite(frame).all(axis=1))
            values = as_written(frame.to_numpy())
        if self.kind == "score" and values.shape[1] == 1:
            return values.repeat(horizons, axis=1)
        if values.shape[1] != horizons:
            is_both_classes = values.shape[1] == 2 and np.allclose(values.sum(axis=1), 1)
            raise InputError(
                f"'{name}' has {values.shape[1]} columns of predictions, for {horizons} horizons."
                + (" Of predict_proba's two, pass the event's alone." if is_both_classes else "")
            )
        return (1 - values).round(15) if self.kind == "survival" else values


def model_sources(
    risk: Models, survival: Models, score: Models, horizons: int
) -> dict[str, ModelSource]:
    """Each model by its name. Risks and survival have a column for each horizon."""
    models: dict[str, ModelSource] = {}
    for kind, given in zip(_KINDS, (risk, survival, score), strict=True):
        size = 1 if kind == "score" else horizons
        for name, source in _named(kind, given, size):
            if source.columns and len(source.columns) not in (size, horizons):
                raise InputError(
                    f"A model needs one column of predictions for each of the {horizons} horizons, "
                    f"in their order; got {listing(source.columns)}."
                )
            models[f"{name} ({len(models) + 1})" if name in models else name] = source
    if not models:
        raise InputError(
            "Name the predictions: --risk for the chance of the event, --survival for the chance "
            "of staying free of it, or --score for points or a linear predictor."
        )
    return models


def _named(kind: Kind, given: Models, size: int) -> list[tuple[str, ModelSource]]:
    if isinstance(given, Mapping):
        return [(str(name), _source(kind, each)) for name, each in given.items()]
    if (names := _column_names(given)) is not None:
        sets = [names[start : start + size] for start in range(0, len(names), size)]
        return [(_model_name(names), ModelSource(kind, names)) for names in sets]
    is_several = isinstance(given, list | tuple) and all(hasattr(each, "fit") for each in given)
    return [
        (_class_name(each) if hasattr(each, "fit") else kind, _source(kind, each))
        for each in (given if is_several else [given])
    ]


def _source(kind: Kind, given: Any) -> ModelSource:
    names = _column_names(given)
    return ModelSource(kind, names) if names else ModelSource(kind, given=given)


def _column_names(given: Any) -> list[str] | None:
    if given is None or isinstance(given, str):
        return [given] if given else []
    is_list = isinstance(given, Sequence | pd.Index | np.ndarray)
    return list(given) if is_list and all(isinstance(each, str) for each in given) else None


def _model_name(names: Sequence[str]) -> str:
    """'cox' for cox_365 and cox_730, or for cox_1y and cox_2y."""
    stems = {re.sub(r"[\W_]*[\d.]+[a-z]*$", "", name) for name in names} - {""}
    return stems.pop() if len(names) > 1 and len(stems) == 1 else names[0]


def _class_name(model: Any) -> str:
    """For a pipeline or a search, that of its final estimator."""
    return type(UnwrappedModel.from_model(model).estimator).__name__
