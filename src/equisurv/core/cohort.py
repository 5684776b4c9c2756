"""A cohort: covariates, outcomes and protected groups, with a description."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.errors import InputError, suggestion
from equisurv.core.groups import intersect
from equisurv.core.outcome import Outcome
from equisurv.core.schema import Schema


@dataclass(frozen=True)
class Origin:
    """Facts about a cohort that hold for any subset of its rows."""

    grouped_by: list[str]  # the attributes whose combinations stratify splits and enter penalties
    majority: str | None = None
    time_unit: str = ""
    credit: str = ""
    sha256: str = ""
    fills: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    schema: Schema | None = None  # public and simulated cohorts have none, and hide nothing
    models_missing: bool = False  # else missing values are filled in, as in the paper
    site: str | None = None  # the column that `extras` has as `site`
    clusters_are: str = "patients"  # what messages call the units that rows belong to
    # By attribute, how many groups were too small to report, so that their rows were left out.
    hidden_group_counts: dict[str, int] = field(default_factory=dict)

    @property
    def is_net_risk(self) -> bool:
        return bool(self.schema and self.schema.censor_other_causes)

    @property
    def time_origin(self) -> float:
        return self.schema.origin if self.schema else 0.0

    @property
    def risk_notes(self) -> list[str]:
        return self.schema.risk_notes if self.schema else []

    @property
    def risk_cautions(self) -> list[str]:
        return self.schema.risk_cautions if self.schema else []


@dataclass(frozen=True)
class Cohort:
    """Patients' raw covariates, outcomes and protected groups, row for row.

    Attributes:
        covariates: A data frame to pass to `fit`.
        outcome: Times, causes, entries and sampling weights. `y` gives all but the weights.
        protected: A categorical column for each protected attribute.
        about: The cohort's source, unit of time and schema.
        extras: Other columns. One named `patient` numbers the rows that belong together.

    Example:
        >>> import equisurv as es
        >>> cohort = es.load_flchain()
        >>> len(cohort), list(cohort.protected)
        (6521, ['sex', 'age'])
    """

    covariates: pd.DataFrame
    outcome: Outcome
    protected: pd.DataFrame
    about: Origin
    # `patient` and `cluster` tie rows together; `site` is left out in turn; `image` names each
    # row's file; `race` is the full classification that Table 6 describes.
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def time(self) -> Floats:
        """Each row's time to the event or to censoring."""
        return self.outcome.time

    @property
    def event(self) -> Bools:
        """Whether each row had the event."""
        return self.outcome.event

    @property
    def levels(self) -> dict[str, list[str]]:
        """The groups of each protected attribute."""
        return {str(name): list(each.cat.categories) for name, each in self.protected.items()}

    @property
    def attributes(self) -> Ints:
        """Each row's place among those groups, with shape (rows, attributes)."""
        codes = [each.cat.codes for _, each in self.protected.items()]
        return np.array(codes, dtype=int).reshape(len(codes), len(self)).T

    @property
    def groups(self) -> pd.Series:
        """The combinations of attributes that stratify splits and enter penalties."""
        return intersect(self.protected[self.about.grouped_by])

    @property
    def patients(self) -> Patients:
        """Which rows belong together, and how many patients a shared result needs."""
        ids = self.extras["patient"].to_numpy() if "patient" in self.extras else None
        fewest = self.about.schema.min_group if self.about.schema else 1
        cluster_ids = self.extras["cluster"].to_numpy() if "cluster" in self.extras else None
        return Patients(ids, fewest, self.about.clusters_are, cluster_ids)

    @property
    def is_shifted(self) -> Bools:
        """Whether each row comes from another population, on which models are only tested."""
        if "shifted" in self.extras:
            return self.extras["shifted"].to_numpy()
        return np.zeros(len(self), dtype=bool)

    @property
    def majority(self) -> str:
        """The reference group: by default, the largest."""
        return self.about.majority or self.groups.value_counts(sort=False).idxmax()

    def regrouped(self, names: list[str]) -> Self:
        """The same rows, with the combinations of these attributes or covariates as groups."""
        known = {**self.covariates.select_dtypes("category"), **self.protected}
        for name in set(names) - known.keys():
            raise InputError(f"'{name}' does not form groups. {suggestion(name, known)}")
        protected = self.protected.assign(**{name: known[name] for name in names})
        about = replace(self.about, grouped_by=names, majority=None)
        return replace(self, protected=protected, about=about)

    @property
    def y(self) -> np.ndarray:
        """The outcomes as the structured array that `outcome` builds."""
        return self.outcome.to_y()

    def take(self, rows: Ints) -> Self:
        """The cohort of the rows at these positions."""

        covariates, protected, extras = (
            frame.iloc[rows].reset_index(drop=True) if len(frame) else frame
            for frame in (self.covariates, self.protected, self.extras)
        )
        return type(self)(covariates, self.outcome.take(rows), protected, self.about, extras)


def patient_column(ids: Ints | None, cluster_ids: Ints | None = None) -> pd.DataFrame:
    """The `extras` from which `Cohort.patients` reads these identifiers."""
    columns = {"patient": ids, "cluster": cluster_ids}
    return pd.DataFrame({name: codes for name, codes in columns.items() if codes is not None})
