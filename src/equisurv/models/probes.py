"""Linear probes: how well some features tell a group from the rest."""

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.limits import MIN_PATIENTS
from equisurv.models.encoding import Encoder
from equisurv.models.trained_weights import SplitFit

PROBE_FOLDS = 5
PROBE_ROWS = 20_000
PROBE_PENALTIES = np.logspace(-1, 5, 19)


def probe_scores(features: pd.DataFrame, belongs: np.ndarray, units: Ints) -> Floats:
    """For each column of `belongs`, from probes that have not seen the row's unit."""
    from sklearn.linear_model import RidgeCV

    folds = (np.random.default_rng(0).permutation(units.max() + 1) % PROBE_FOLDS)[units]
    scores = np.zeros(belongs.shape)
    for fold in np.unique(folds):
        is_held = folds == fold
        inputs = Encoder.modelling_missing(features[~is_held]).encode(features).astype(float)
        # A fold's own base rate would give the held-out rows away, in reverse.
        targets = belongs[~is_held] - belongs[~is_held].mean(axis=0)
        probe = RidgeCV(PROBE_PENALTIES, alpha_per_target=True).fit(inputs[~is_held], targets)
        predicted = probe.predict(inputs[is_held]).reshape(is_held.sum(), -1)
        spread = probe.predict(inputs[~is_held]).std(axis=0)
        scores[is_held] = np.divide(predicted, spread, out=0 * predicted, where=spread > 1e-12)
    return scores


def attribute_aucs(fit: SplitFit) -> dict[str, float]:
    """The groups' mean AUC, from a dense network's last hidden layer on the test rows."""
    # Not the AUC of `metrics`, or a change to any measure would train the networks again.
    from sklearn.metrics import roc_auc_score

    split, rows = fit.split, fit.split.test
    if fit.model.spec.network != "mlp":
        return {}
    rows = rows.take(~rows.is_shifted)
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:PROBE_ROWS])
    features, patients = pd.DataFrame(fit.model.representation(rows.x)), Patients(rows.patient)
    found = {}
    for attribute, codes in zip(split.levels, rows.attributes.T, strict=True):
        groups = np.flatnonzero(patients.count_by(codes) >= max(MIN_PATIENTS, split.min_group))
        if len(groups) > 1:
            belongs = codes[:, None] == groups
            scores = probe_scores(features.rename(columns=str), belongs, rows.patient)
            found[attribute] = float(
                np.mean(list(map(roc_auc_score, belongs.T, scores.T, strict=True)))
            )
    return found
