"""Appendix A.3: choosing the penalty's weight and scale on validation rows."""

from collections.abc import Sequence

import pandas as pd

from equisurv.metrics.catalogue import ACCURACY, INDIVIDUAL, MEASURES
from equisurv.studies.held_out import evaluation_of
from equisurv.studies.prediction_files import HeldOut

_KEYS = ["cohort", "model", "alpha", "fairness_weight"]


def search(fits: Sequence[HeldOut], alpha: float, tolerance: float) -> pd.DataFrame:
    """Validation measures for each candidate, as means over seeds, with the choice marked.

    The choice has the lowest F_I among the candidates whose C-index, Brier score and AUC are all
    within `tolerance` of those at the smallest weight. F_I is measured at the study's own `alpha`
    throughout, since a larger one would lower it for any model.
    """
    records = [
        dict(zip(_KEYS, (fit.split.cohort, fit.model, fit.alpha, fit.fairness_weight), strict=True))
        | evaluation_of(fit.split, fit.split.validation, alpha, as_in_paper=True).values(
            INDIVIDUAL, fit.validation
        )
        for fit in fits
    ]
    table = pd.DataFrame(records).groupby(_KEYS).mean()
    table = table.reset_index().assign(chosen=False)
    for _, rows in table.groupby(["cohort", "model"]):
        badness = pd.DataFrame({name: rows[name].map(MEASURES[name].badness) for name in ACCURACY})
        loss = badness - badness.loc[rows["fairness_weight"].idxmin()]
        table.loc[rows["f_i"][~(loss > tolerance).any(axis=1)].idxmin(), "chosen"] = True
    return table
