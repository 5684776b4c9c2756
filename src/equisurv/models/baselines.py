"""The baseline that turns a model's outputs into whole curves."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.models.encoded_rows import EncodedRows
from equisurv.models.predictor import Predictor
from equisurv.stats.cox_regression import Baseline, PartialLikelihood, Ties
from equisurv.stats.risk_sets import RiskSets

# By causes. A cumulative incidence at a horizon depends on the steps before it too.
_BASELINE_KNOTS = {1: 1000, 2: 3000}


def with_baseline(model: Predictor, rows: EncodedRows, outputs: Floats | None = None) -> Predictor:
    """`outputs` are the model's for the rows, if they are at hand."""
    return replace(model, baseline=_baseline(model, rows, outputs))


def _cause_hazard(outcome: Outcome, cause: int, score: Floats, ties: Ties) -> Baseline:
    """Tied events of all causes leave the risk set together, so Efron's method takes them all."""
    sets = RiskSets.of_cause(outcome.any_cause())
    times, hazard = PartialLikelihood(sets, ties).baseline(score)
    weights = sets.weight[sets.cases]
    shares = sets.among_cases(weights * (outcome.cause[sets.cases] == cause)) / sets.among_cases(
        weights
    )
    return Baseline(times, np.cumsum(np.diff(hazard, prepend=0) * shares))


def _baseline(model: Predictor, rows: EncodedRows, outputs: Floats | None) -> Baseline:
    """The cumulative hazards at a bounded number of times, the horizons among them."""
    outcome = rows.outcome
    times = np.unique(outcome.time[~outcome.censored])
    times = times[np.linspace(0, len(times) - 1, _BASELINE_KNOTS[model.causes]).round().astype(int)]
    times = np.unique([*times, *model.horizons, outcome.time.max()])
    if model.link.scales_baseline:
        outputs = model.outputs(rows.x) if outputs is None else outputs
        scores, ties = outputs.T, model.spec.ties
    elif model.causes == 1:
        scores, ties = np.zeros((1, len(rows))), "breslow"
    else:
        curves = outcome.risk_table.without_event, outcome.risk_table.survival
        chances = np.column_stack([curve.at(times) for curve in curves])
        return Baseline(times, -np.log(chances.clip(min=1 / len(rows))))
    hazards = [
        _cause_hazard(outcome, cause, score, ties).at(times)
        for cause, score in enumerate(scores, 1)
    ]
    return Baseline(times, np.column_stack(hazards))
