"""Taking any model through a study's evaluation and audit, without the workflow."""

import warnings
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from equisurv.auditing.audit_result import Audit
from equisurv.auditing.auditor import audit_cohort
from equisurv.core.arrays import as_floats
from equisurv.core.cohort import Cohort
from equisurv.core.errors import InputError
from equisurv.core.horizons import default_horizons, usable_horizons
from equisurv.core.predictions import Predictions
from equisurv.core.risk_model import RiskModel
from equisurv.metrics.fairness import ALPHA
from equisurv.models.estimator_base import SurvivalEstimator
from equisurv.models.splitting import split_cohort
from equisurv.studies.held_out import measure_test_rows
from equisurv.studies.prediction_files import HeldOut
from equisurv.studies.user_study.held_out_audit import held_out_data

FOLDS = 5


@dataclass(frozen=True)
class CrossValidation:
    """What `cross_validate` found.

    Attributes:
        metrics: Each measure by seed (the fold) and group, as in a study's metrics.csv.
        audit: The audit of every row's held-out prediction.
    """

    metrics: pd.DataFrame
    audit: Audit


def cross_validate(
    model: RiskModel, cohort: Cohort, horizons: ArrayLike | None = None
) -> CrossValidation:
    """Measure and audit a model on the five folds that `equisurv run` uses.

    Args:
        model: Any unfitted `RiskModel`. A copy is fitted to the rows outside each fold.
        cohort: Such as `load_flchain()` gives. A patient's rows stay in one fold.
        horizons: The times at which `predict_risk` is asked; by default, the quartiles.

    Example:
        >>> import equisurv as es
        >>> result = es.cross_validate(es.CoxPH(), es.simulate_seer(1000), horizons=[60])
        >>> len(result.metrics.query("group == 'all' and metric == 'brier'"))
        5
    """
    times = usable_horizons(
        default_horizons(cohort.time) if horizons is None else horizons,
        cohort.outcome,
        cohort.about.time_origin,
    )
    is_weighted = cohort.outcome.has_weights
    if is_weighted and "sample_weight" not in signature(model.fit).parameters:
        raise InputError(
            "The cohort has sampling weights, and this model's fit takes no sample_weight."
        )
    splits = split_cohort(
        cohort, range(FOLDS), validation=0, test=1 / FOLDS, folds=True, times=times.tolist()
    )
    fits, no_rows = [], Predictions(np.zeros((0, len(times))), times)
    for split in splits:
        training, test = cohort.take(split.train.index), cohort.take(split.test.index)
        weights = {"sample_weight": training.outcome.weight} if is_weighted else {}
        candidate = deepcopy(model)
        if isinstance(candidate, SurvivalEstimator) and candidate.horizons is None:
            candidate.horizons = times.tolist()  # a network predicts only at its horizons
        fitted = candidate.fit(training.covariates, training.y, **weights)
        with warnings.catch_warnings():  # some fold must hold the cohort's most extreme values
            warnings.filterwarnings("ignore", ".* is outside its usual range")
            risk = as_floats(fitted.predict_risk(test.covariates, times), "predict_risk")
        fits.append(HeldOut(split, no_rows, Predictions(risk, times)))
    records = [record for fit in fits for record in measure_test_rows(fit, ALPHA, False)]
    metrics = pd.DataFrame(records, columns=["seed", "group", "metric", "value", "reason"])
    return CrossValidation(
        metrics, audit_cohort(held_out_data(cohort, {type(model).__name__: fits}))
    )
