"""A learnt mitigation, with the columns that it reads: applying, saving and loading it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints
from equisurv.core.errors import InputError, listing
from equisurv.core.groups import MISSING_LABEL, OTHER_LABEL, intersect
from equisurv.core.notes import warn
from equisurv.core.schema import Column, Schema
from equisurv.io.columns import form_groups, protected_column, read_risks, read_score
from equisurv.io.files import write_json
from equisurv.io.loading import Data, load_sheet
from equisurv.io.new_rows import NewRows, format_unknown_label, read_new_rows
from equisurv.io.row_flags import RowFlag
from equisurv.io.sealed import FORMAT_VERSION, read_sealed, sealed
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import examples
from equisurv.io.typist import Typist
from equisurv.mitigation.methods import METHODS, THRESHOLDS

FILE = "mitigation.json"


@dataclass(frozen=True)
class Mitigation:
    """`levels` are each attribute's groups, and `groups` their combinations that can be named.

    If some were too small for that, the last of `groups` is their pool. `decision` and `verdict`
    are those of `mitigate`; a mitigation of format 1 has none.
    """

    method: str
    map: Any
    columns: list[str]  # the predictions, in the order of the horizons; or one of scores
    is_survival: bool
    protected: list[str]
    levels: dict[str, list[str]]
    groups: list[str]
    schema: Schema
    horizons: list[float] = field(default_factory=list)
    is_score: bool = False
    hides_protected: bool = False
    decision: str = ""
    verdict: str = ""

    @property
    def uses_groups(self) -> bool:
        is_blind = self.hides_protected or self.method in ("rank_map", "shrinkage")
        return bool(self.levels) and not is_blind

    @property
    def needed_columns(self) -> list[str]:
        covariates = [column.name for column in self.schema.with_role("covariate")]
        return [*self.columns, *(self.levels if self.uses_groups else ()), *covariates]

    @property
    def lots_notice(self) -> list[str]:
        if not getattr(self.map, "draws_lots", False):
            return []
        return [
            "This rule draws lots: patients with the same risk can get different decisions. Where "
            "its output is between 0 and 1, that is the chance of a positive decision."
        ]

    def apply(self, data: Data) -> pd.DataFrame:
        """New predictions in the same rows and on the same scale, as `mitigated_<column>`.

        Thresholds give `positive_<column>`, the chance of a positive decision, and a score gives
        `risk_<horizon>`. It warns if the mitigation was not shown to help.
        """
        result, rows = self.apply_to_sheet(load_sheet(data, wanted=self.needed_columns))
        cautions = rows.cautions
        if self.decision not in ("", "apply it"):
            cautions.append(f"The verdict on this mitigation was: {self.verdict}")
        warn([*cautions, *(self.schema.risk_notes if self.schema.censor_other_causes else ())])
        return result.set_axis(data.index) if isinstance(data, pd.DataFrame) else result

    def apply_to_sheet(self, sheet: Sheet) -> tuple[pd.DataFrame, NewRows]:
        """Return `apply`'s result for `sheet`, and the rows with the flags of all their inputs."""
        risk = self._read_risks(sheet)
        inputs = read_new_rows(self.schema, sheet, "covariate")
        groups = self.read_groups(sheet) if self.uses_groups else NewRows(inputs.frame)
        flags = [*self._flag_predictions(sheet, risk), *inputs.flags, *groups.flags]
        rows = NewRows(inputs.frame, flags)
        codes = np.zeros(len(risk), dtype=int)
        covariates = None
        if self.method == "multicalibration":
            covariates = self.searched_columns(inputs.frame, groups.frame)
        elif self.uses_groups:
            codes = self.codes(groups.frame)
        values = np.array(self.map(risk, codes, covariates))
        values[rows.is_unusable] = np.nan
        names = [
            f"{'positive' if self.method in THRESHOLDS else 'mitigated'}_{name}"
            for name in self.columns
        ]
        if self.is_score:
            names = [f"risk_{horizon:.10g}" for horizon in self.horizons] or ["risk"]
        elif self.is_survival and self.method not in THRESHOLDS:
            values = 1 - values
        return pd.DataFrame(values, sheet.cells.index, names), rows

    def _flag_predictions(self, sheet: Sheet, risk: Floats) -> list[RowFlag]:
        if self.is_score:
            return read_new_rows(self.schema, sheet, "prediction").flags
        flags = []
        for column, values in zip(self.schema.with_role("prediction"), risk.T, strict=False):
            # A probability has no other unit, so it is never refused.
            if column.usual and (is_outside := column.usual.excludes(values)).any():
                flags.append(RowFlag("extrapolated", column.name, is_outside))
        return flags

    def searched_columns(self, covariates: pd.DataFrame, attributes: pd.DataFrame) -> pd.DataFrame:
        """What multicalibration sees: its covariates, and any other attributes."""
        found = {
            column.name: covariates[column.name].array
            for column in self.schema.with_role("covariate")
        }
        groups = {name: attributes[name].array for name in self.levels if self.uses_groups}
        return pd.DataFrame(groups | found, pd.RangeIndex(len(attributes)))

    def read_groups(self, sheet: Sheet) -> NewRows:
        """Each row's group by each attribute. One that is not known joins the pool, if any."""
        rows = read_new_rows(self.schema, sheet, "protected")
        attributes = {}
        flags = list(rows.flags)
        for spec, name in zip(dict.fromkeys(self.protected), self.levels, strict=True):
            groups = form_groups(rows.frame[name], spec)
            is_new = ~groups.isin(self.levels[name])
            if is_new.any() and OTHER_LABEL in self.groups + self.levels[name]:
                warning = (
                    f"In '{name}', the mitigation has no rule of its own for "
                    f"{examples(groups[is_new])}. They count as '{OTHER_LABEL}'."
                )
                is_unknown = (is_new & (groups != MISSING_LABEL)).to_numpy()
                flags.append(RowFlag("imputed", format_unknown_label(name), is_unknown, warning))
                groups = groups.astype("str").mask(is_new, OTHER_LABEL)
            attributes[name] = groups
        return NewRows(pd.DataFrame(attributes, rows.frame.index), flags)

    def codes(self, attributes: pd.DataFrame) -> Ints:
        found = crossed(attributes).cat
        places = pd.Index(self.groups).get_indexer(found.categories)
        if (places < 0).any() and OTHER_LABEL not in self.groups:
            unknown = listing(found.categories[places < 0])
            raise InputError(
                f"The mitigation was learnt without the groups {unknown}, "
                f"so it cannot be applied to them. It knows {listing(self.groups, 20)}."
            )
        return np.where(places < 0, len(self.groups) - 1, places)[found.codes]

    def write(self, path: Path) -> None:
        write_json(path, sealed("mitigation", FORMAT_VERSION, asdict(self)))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        content = read_sealed(Path(folder, FILE), "mitigation", FORMAT_VERSION)
        is_old = content["format"] == 1
        content["schema"] = _schema_1(content) if is_old else Schema.from_json(content["schema"])
        content["map"] = METHODS[content["method"]](**content["map"])
        return cls(**{name: content[name] for name in cls.__dataclass_fields__ if name in content})

    def _read_risks(self, sheet: Sheet) -> np.ndarray:
        typist = Typist(sheet, self.schema.decimal)
        if self.is_score:
            return read_score(typist, self.columns[0])[:, None].repeat(
                len(self.horizons) or 1, axis=1
            )
        risk = read_risks(typist, self.columns, self.is_survival).T
        for column, values in zip(self.schema.with_role("prediction"), risk.T, strict=False):
            lost_percent = column.unit == "%" and sheet.units.get(sheet.name(column.name)) != "%"
            if lost_percent and column.usual and column.usual.excludes(values).any():
                raise InputError(
                    f"'{column.name}' was in % when the mitigation was learnt, and as fractions "
                    "these bare numbers are unlike those. Write them with %."
                )
        return risk


def crossed(attributes: pd.DataFrame) -> pd.Series:
    """The attributes' combinations. Without any, all rows are in the pool."""
    if attributes.shape[1]:
        return intersect(attributes)
    return pd.Series(OTHER_LABEL, attributes.index, dtype="category")


def _schema_1(content: dict[str, Any]) -> Schema:
    """Format 1 had no schema."""
    specs = dict.fromkeys(content["protected"])
    columns = [
        Column(name, "protected", "category", levels=levels)
        if protected_column(spec) == spec.strip()
        else Column(name, "protected", "number", unit=None)
        for spec, (name, levels) in zip(specs, content["levels"].items(), strict=True)
    ]
    return Schema(columns, min_group=1)


def load_mitigation(folder: Path | str) -> Mitigation:
    """The mitigation in a folder that `equisurv mitigate` or a result's `save` wrote.

    Its `apply` takes a table with the same columns of predictions and protected attributes.

    Example:
        >>> import pandas as pd
        >>> import equisurv as es
        >>> rows = pd.DataFrame({"risk": [0.1, 0.9] * 200, "case": [0, 1, 1, 0] * 100, "sex": "f"})
        >>> columns = {"protected": "sex", "risk": "risk", "label": "case"}
        >>> _ = es.mitigate(rows, method="shrinkage", weight=0.5, **columns).save("fix")
        >>> es.load_mitigation("fix").apply(rows)["mitigated_risk"].round(2).unique().tolist()
        [0.3, 0.7]
    """
    return Mitigation.load(folder)
