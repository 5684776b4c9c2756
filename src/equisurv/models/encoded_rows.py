"""One seed's encoded training, validation and test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.outcome import Outcome
from equisurv.io.tensors import map_arrays, save_arrays, under

PARTS = ("train", "validation", "test")
# One split's targets: by kind, then by part.
SplitTargets = Mapping[str, Mapping[str, Floats]]


@dataclass(frozen=True)
class EncodedRows:
    x: Floats
    outcome: Outcome
    group: Ints  # the groups that penalties compare
    crossed: Ints  # the combinations of all protected attributes
    attributes: Ints  # shape (rows, protected attributes): each row's level of each
    index: Ints  # positions in the cohort
    patient: Ints
    scores: Floats  # shape (rows, any): what censoring is modelled on when they are measured
    is_shifted: Bools  # the row comes from another population, and is only tested on

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def clusters(self) -> Ints | None:
        """`patient`, unless each row is one."""
        return self.patient if np.bincount(self.patient).max() > 1 else None

    def take(self, rows: Any) -> EncodedRows:
        own = {name: values[rows] for name, values in vars(self).items() if name != "outcome"}
        return EncodedRows(outcome=self.outcome.take(rows), **own)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {name: values for name, values in vars(self).items() if name != "outcome"}
        return own | asdict(self.outcome)

    @classmethod
    def from_arrays(
        cls, time: Floats, cause: Ints, weight: Floats, entry: Floats, **own: Any
    ) -> Self:
        return cls(outcome=Outcome(time, cause, weight, entry), **own)


@dataclass(frozen=True)
class Split:
    seed: int
    horizons: list[float]
    widths: list[int]  # how many columns of x each covariate takes
    encoder: list[dict[str, Any]]
    levels: dict[str, list[str]]  # the labels of each protected attribute
    groups: list[str]
    crossed_names: list[str]  # such as 'sex=male & age=over 65'
    train: EncodedRows
    validation: EncodedRows
    test: EncodedRows
    min_group: int = 1
    causes: int = 1  # 2 if the cohort has competing events
    is_net_risk: bool = False
    cohort: str = ""
    setting: str = "original"

    @property
    def key(self) -> str:
        """Its name among one sample's splits."""
        return f"{self.setting}/{self.seed}"

    @property
    def is_image(self) -> Bools:
        """For each term."""
        is_embedded = [isinstance(each.get("centre"), list) for each in self.encoder]
        return np.pad(is_embedded, (0, len(self.widths) - len(is_embedded)))

    @property
    def image_columns(self) -> slice:
        (term,) = np.flatnonzero(self.is_image)
        return slice(sum(self.widths[:term]), sum(self.widths[: term + 1]))

    @property
    def fitting(self) -> dict[str, EncodedRows]:
        """The rows that a fit may see."""
        return {"train": self.train, "validation": self.validation}

    def without_validation(self) -> Split:
        """The same split, with its validation rows among the training rows."""
        train, held_back = self.train.arrays(), self.validation.arrays()
        joined = {name: np.concatenate([train[name], held_back[name]]) for name in train}
        nobody = self.validation.take(slice(0))
        return replace(self, train=EncodedRows.from_arrays(**joined), validation=nobody)

    def crossed(self) -> Split:
        """The same split, with the combinations of all attributes as its groups."""
        parts: dict[str, Any] = {part: getattr(self, part) for part in PARTS}
        parts = {part: replace(rows, group=rows.crossed) for part, rows in parts.items()}
        return replace(self, groups=self.crossed_names, **parts)


def save_splits(path: Path, splits: Sequence[Split]) -> None:
    arrays = {
        f"{split.key}/{part}/{name}": values
        for split in splits
        for part in PARTS
        for name, values in getattr(split, part).arrays().items()
    }
    described = [field.name for field in fields(Split) if field.name not in PARTS]
    about = [{name: getattr(split, name) for name in described} for split in splits]
    save_arrays(path, arrays, about)


@cache
def load_splits(path: Path) -> list[Split]:
    """Cached, since a stage that reads many models' predictions needs one copy of their rows."""
    arrays, about = map_arrays(path)

    def rows(split: dict[str, Any], part: str) -> Any:
        return EncodedRows.from_arrays(
            **under(f"{split['setting']}/{split['seed']}/{part}/", arrays)
        )

    return [Split(**each, **{part: rows(each, part) for part in PARTS}) for each in about]
