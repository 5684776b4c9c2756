"""Models' accuracy on real cohorts: `accuracy.py named|development|held_out|competing [MODEL ...]`.

Three stratified folds, and eight horizons at the 10th to 80th percentiles of the event times. The
score is the index of prediction accuracy (IPA) of the pooled out-of-fold risks: 1 less their summed
Brier score over that of the observed risk, in per cent. All models get the columns that pass
equisurv's screening, and share `run`'s censoring weights, so that late recruits earn nothing.
Needs `pip install SurvSet hazardous`.
"""

import os

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"))

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from accuracy_cohorts import COHORTS, load
from sklearn.model_selection import StratifiedKFold
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import equisurv as es
from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.io.csv_output import write_csv
from equisurv.metrics.at_horizon import brier, observed
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.follow_up_predictors import build_column_predictors
from equisurv.models.encoding import Encoder
from equisurv.stats.censoring_predictors import covariate_scores

Model = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame, Floats], Floats]


def ours(kind: Any, X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, horizons: Floats) -> Floats:
    """A row that is too far out to be predicted gets the mean risk."""
    risk = kind(horizons=horizons).fit(X, y).predict_risk(new)
    return np.where(np.isnan(risk), np.nanmean(risk, axis=0), risk)


def scikit_survival(
    kind: Any, X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, horizons: Floats
) -> Floats:
    encode = Encoder.modelling_missing(X).encode
    model = kind().fit(encode(X).astype(float), y)
    survival = model.predict_survival_function(encode(new).astype(float), return_array=True)
    return 1 - survival[:, np.searchsorted(model.unique_times_, horizons, "right") - 1]


def survival_boost(X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, horizons: Floats) -> Floats:
    from hazardous import SurvivalBoost

    encode, outcome = Encoder.modelling_missing(X).encode, Outcome.from_y(y)
    model = SurvivalBoost(show_progressbar=False, random_state=0)
    model.fit(encode(X), pd.DataFrame({"event": outcome.cause, "duration": outcome.time}))
    return model.predict_cumulative_incidence(encode(new), times=horizons)[:, 1]


ONE_CAUSE_ONLY: dict[str, Model] = {
    "ridge Cox": partial(scikit_survival, partial(CoxPHSurvivalAnalysis, alpha=10)),
    "forest": partial(
        scikit_survival, partial(RandomSurvivalForest, 200, min_samples_leaf=15, random_state=0)
    ),
}
MODELS: dict[str, Model] = {
    **ONE_CAUSE_ONLY,
    "SurvivalBoost": survival_boost,
    "CoxPH": partial(ours, es.CoxPH),
    "SplineCox": partial(ours, es.SplineCox),
    "SuperLearner": partial(ours, partial(es.SuperLearner, verbose=False)),
}


def screen_columns(X: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Return the columns that equisurv's estimators use: no identifier, and none that leaks."""
    return X[es.CoxPH().fit(X, y).model_.encoder.names]


def build_evaluation(X: pd.DataFrame, y: np.ndarray) -> Evaluation:
    """Return the horizons and censoring weights that all models of a cohort share."""
    outcome = Outcome.from_y(y)
    horizons = np.unique(np.quantile(outcome.time[outcome.event], np.arange(1, 9) / 10))
    scores = covariate_scores(outcome, Encoder.modelling_missing(X).encode(X))
    return Evaluation(
        outcome,
        horizons,
        np.zeros((len(y), 0), dtype=int),
        predictors=scores[:, None],
        follow_up_predictors=build_column_predictors(X),
    )


def predict_out_of_fold(name: str, X: pd.DataFrame, y: np.ndarray, horizons: Floats) -> Floats:
    risk = np.empty((len(y), len(horizons)))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for train, test in folds.split(X, Outcome.from_y(y).cause):
        risk[test] = MODELS[name](X.iloc[train], y[train], X.iloc[test], horizons)
    return risk


def measure_cohort(cohort: str, names: list[str]) -> Iterator[dict[str, Any]]:
    X, y = load(cohort)
    X = screen_columns(X, y)
    evaluation = build_evaluation(X, y)
    horizons = evaluation.horizons
    for name in names:
        start_time = time.process_time()
        risk = predict_out_of_fold(name, X, y, horizons)
        seconds = time.process_time() - start_time
        by_horizon = evaluation.scored(Predictions(risk.clip(0, 1), horizons))
        model_brier = np.mean([brier(scored).value for scored in by_horizon])
        observed_risks = np.array([observed(scored).value for scored in by_horizon])
        null_brier = np.mean(observed_risks * (1 - observed_risks))
        ipa = 100 * (1 - model_brier / null_brier)
        yield {
            "cohort": cohort,
            "model": name,
            "ipa": ipa,
            "brier": model_brier,
            "seconds": seconds,
        }


def main(part: str, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    usable = [name for name in MODELS if part != "competing" or name not in ONE_CAUSE_ONLY]
    table = pd.DataFrame(
        [row for cohort in COHORTS[part] for row in measure_cohort(cohort, names or usable)]
    )
    if not names:
        write_csv(Path(f"results/benchmarks/accuracy_{part}.csv"), table, float_format="%.5g")
    wide = table.pivot_table("ipa", "cohort", "model", sort=False)
    wide.loc["mean"], wide.loc["seconds"] = wide.mean(), table.groupby("model")["seconds"].sum()
    print(wide.round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
