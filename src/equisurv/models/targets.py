"""The arrays that a model is trained toward, for a split's training and validation rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.outcome import Outcome
from equisurv.models.doubly_robust import WorkingModels, capped_weight, doubly_robust
from equisurv.models.encoded_rows import EncodedRows, Split
from equisurv.models.working_models import WorkingModel
from equisurv.stats.jackknife import Engine, jackknife
from equisurv.stats.risk_sets import RiskSets

WEIGHT_FLOOR = 0.05


def build_targets(
    kind: str, split: Split, *, engine: Engine = "native", floor: float = WEIGHT_FLOOR
) -> dict[str, Floats]:
    """Arrays of shape (rows, causes * horizons), named `train` and `validation`.

    The first columns are for having no event of interest. With competing events, the rest are for
    having no event at all. Pseudo values are computed within each part. Working models see the
    training rows alone.
    """
    horizons, train, groups = np.array(split.horizons), split.train, len(split.groups)

    def by_part(build: Callable[..., np.ndarray], *given: Any) -> dict[str, Floats]:
        parts = [(part, rows) for part, rows in split.fitting.items() if len(rows)]
        return {part: build(rows, horizons, *given).astype(np.float32) for part, rows in parts}

    def by_cause(rows: EncodedRows, _: Floats, build: Callable[..., Any], *given: Any) -> Floats:
        outcomes = rows.outcome, rows.outcome.any_cause()
        return np.hstack([build(each, horizons, *given) for each in outcomes[: split.causes]])

    if kind == "jackknife":
        return by_part(by_cause, jackknife, engine)
    if kind == "interval":
        return by_part(by_cause, _interval_pseudo_values, engine)
    if kind == "censoring_weights":
        censoring = WorkingModel.fit(train, RiskSets.of_censoring, groups, own_baselines=False)
        weights = by_part(_censoring_weights, censoring, floor)
        return {part: np.tile(values, split.causes) for part, values in weights.items()}
    outcomes = [rows.outcome for rows in split.fitting.values() if len(rows)]
    if not any(each.has_late_entry or each.at(horizons[-1]).is_lost.any() for each in outcomes):
        return by_part(by_cause, _indicators)
    return by_part(doubly_robust, WorkingModels.fit(train, split.causes, groups), floor)


def _indicators(outcome: Outcome, horizons: Floats) -> np.ndarray:
    return np.column_stack([~outcome.at(horizon).is_case for horizon in horizons])


def _censoring_weights(
    rows: EncodedRows, horizons: Floats, censoring: WorkingModel, floor: float
) -> Floats:
    """The weights of the paper's equation 2, 1 / G(t | x)."""
    hazards = censoring.hazards(rows)
    return np.column_stack([capped_weight(hazards.at(horizon), floor) for horizon in horizons])


def _interval_pseudo_values(outcome: Outcome, horizons: Floats, engine: Engine) -> Floats:
    """Pseudo values for each interval, among those at risk at its start; 0 for others."""
    values = np.zeros((len(outcome), len(horizons)))
    for column, start in enumerate([-np.inf, *horizons[:-1]]):
        at_risk = outcome.time > start
        if at_risk.any():
            values[at_risk, column] = jackknife(outcome.take(at_risk), horizons[[column]], engine)[
                :, 0
            ]
    return values
