"""A study's predictions for the rows that each split held out, as the audit takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.row_exclusion import exclude_remainders
from equisurv.core.arrays import Ints
from equisurv.core.cohort import Cohort
from equisurv.core.predictions import Predictions
from equisurv.stats.censoring_predictors import Censoring
from equisurv.studies.prediction_files import HeldOut


def first_tested(fits: Sequence[HeldOut]) -> tuple[Ints, Ints]:
    """The cohort's tested rows, and where each first is among all the fits' test rows."""
    return np.unique(np.concatenate([fit.split.test.index for fit in fits]), return_index=True)


def held_out_data(
    cohort: Cohort,
    models: Mapping[str, Sequence[HeldOut]],
    censoring: Censoring = "risk",
) -> AuditData:
    """Each row counts once, with the prediction of the first split that tested on it."""
    fits = next(iter(models.values()))
    rows, first = first_tested(fits)
    about = replace(cohort.about, credit="", notes=[])
    tested = replace(cohort, about=about).take(rows)
    predictions = {}
    for name, own in models.items():
        risk = np.concatenate([fit.test.risk for fit in own])
        predictions[name] = Predictions(risk[first], own[0].test.horizons)
    scores = np.concatenate([fit.split.test.scores for fit in fits])[first]
    events = about.schema.with_role("event") if about.schema else []
    image = about.schema and about.schema.image
    data = AuditData(
        replace(tested, covariates=pd.DataFrame()),
        predictions,
        events[0].name if events else "the event",
        tested.extras.get("cluster", tested.extras.get("patient")),
        site=tested.extras["site"].rename(about.site) if about.site else None,
        censoring=censoring,
        scores=scores if scores.size else None,
        searched=tested.covariates.drop(columns=[image] if image else []),
        is_held_out=True,
        is_label=cohort.outcome.is_label,
        features=pd.DataFrame(np.stack(tested.covariates[image])).rename(columns=str)
        if image
        else None,
    )
    return exclude_remainders(data)
