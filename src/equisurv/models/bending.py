"""Whether a fairness penalty has left a model's risks miscalibrated, even on its own rows."""

import numpy as np

from equisurv.core.disclosure import Patients
from equisurv.core.predictions import Predictions
from equisurv.metrics.catalogue import BIAS, SLOPE, show
from equisurv.metrics.evaluation import Evaluation
from equisurv.models.encoded_rows import Split
from equisurv.models.predictor import Predictor
from equisurv.models.spec import ModelSpec
from equisurv.stats.censoring_predictors import risk_scores

MOST_SLOPE, MOST_BIAS = 1.15, 0.03
_MOST_ROWS, _FEWEST_IN_GROUP = 20_000, 200


def find_bending(model: Predictor, split: Split) -> list[str]:
    """What is off, in words."""
    rows = split.train.take(np.random.default_rng(0).permutation(len(split.train))[:_MOST_ROWS])
    predictions = Predictions.from_survival(model.survival(rows.x), model.horizons)
    predictors, patients = risk_scores([predictions]), Patients(rows.clusters, split.min_group)
    whole = Evaluation(rows.outcome, model.horizons, rows.group[:, None], predictors=predictors)
    found, slope = [], whole.value(SLOPE, predictions)
    if slope > MOST_SLOPE or slope < 1 / MOST_SLOPE:
        kind = "too close together" if slope > 1 else "too far apart"
        found.append(f"they are {kind} (calibration slope {show(SLOPE, slope)})")
    biases = [
        abs(own.value(BIAS, predictions.take(members)))
        for members, own in whole.crossed_groups
        if patients.count(members) >= patients.fewest(_FEWEST_IN_GROUP)
    ]
    if biases := [each for each in biases if each > MOST_BIAS]:
        found.append(f"one group's mean risk is {show(BIAS, max(biases), ' points')} off")
    return found


def bending_cautions(spec: ModelSpec, found: list[str] | None) -> list[str]:
    """`found` is None for a model that was saved without the check."""
    if not (spec.penalty and spec.fairness_weight) or found == []:
        return []
    advice = "Do not read them as patients' chances without checking their calibration."
    if found is None:
        return [f"A fairness penalty may have bent this model's risks. {advice}"]
    faults = ", and ".join(found)
    return [
        f"A fairness penalty has bent this model's risks: in its training rows {faults}. {advice}"
    ]
