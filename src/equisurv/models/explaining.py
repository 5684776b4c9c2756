"""The methods by which estimators explain themselves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, suggestion
from equisurv.models.estimator_base import SurvivalEstimator

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # quoted below, so that `inspect.signature` works


class WithImportances(SurvivalEstimator):
    @property
    def _scale(self) -> str:
        return self._model.predictor.spec.term_scale

    def importances(self) -> pd.DataFrame:
        """How much each covariate matters in the training rows, by horizon; the largest first."""
        table = pd.DataFrame(self._model.importances)
        return table.loc[table.mean(axis=1).sort_values(ascending=False).index]

    def plot_importances(self) -> "Figure":  # noqa: UP037
        """`importances` as bars."""
        from equisurv.reporting.additive_figures import plot_importances

        return plot_importances(self.importances(), self._scale)


class WithShapeFunctions(WithImportances):
    """An importance is the mean absolute term."""

    def shape_functions(self) -> pd.DataFrame:
        """Each covariate's term along its own scale or at its levels, for each horizon."""
        return pd.DataFrame(self._model.shapes, copy=True)

    def contributions(self, X: Any) -> Floats:
        """Shape (rows, covariates, horizons). Zero is the average patient's."""
        return self._model.contributions(self._read(X))

    def explain(self, patient: Any) -> pd.DataFrame:
        """One patient's terms: covariates by horizons. `patient` is a Series or a one-row table."""
        row = patient.to_frame().T.infer_objects() if isinstance(patient, pd.Series) else patient
        rows = self._read(row)
        if (count := len(rows.frame)) != 1:
            raise InputError(f"Give one patient, not {count:,}; `contributions` takes many.")
        pairs = rows.frame.astype(object).iloc[0].items()
        index = pd.MultiIndex.from_tuples(pairs, names=["covariate", "value"])
        return pd.DataFrame(self._model.contributions(rows)[0], index, self.horizons_)

    def plot_shapes(self, covariates: Sequence[str] | None = None) -> "Figure":  # noqa: UP037
        """`shape_functions` as a panel for each covariate; by default, the 12 most important."""
        from equisurv.reporting.additive_figures import plot_shapes

        known = list(self.importances().index)
        for name in set(covariates or ()) - set(known):
            raise InputError(f"The model has no covariate '{name}'. {suggestion(name, known)}")
        return plot_shapes(self.shape_functions(), covariates or known[:12], self._scale)

    def plot_contributions(self, patient: Any) -> "Figure":  # noqa: UP037
        """`explain` as bars."""
        from equisurv.reporting.additive_figures import plot_contributions

        return plot_contributions(self.explain(patient), self._scale)
