"""Mending a model that was moved to another population."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort
from equisurv.core.groups import ALL, WORST
from equisurv.core.predictions import Predictions
from equisurv.metrics.catalogue import BIAS
from equisurv.metrics.evaluation import Evaluation
from equisurv.mitigation.advice import Evidence
from equisurv.mitigation.changes import BeforeAndAfter, TestedGroups, group_changes
from equisurv.mitigation.methods import CALIBRATING
from equisurv.mitigation.settings import MethodSettings
from equisurv.mitigation.trial import ScoredGroups, try_mitigation
from equisurv.mitigation.uneven_follow_up import weighted_for
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import OWN_MODELS
from equisurv.stats.censoring_predictors import risk_scores
from equisurv.stats.partition import assign_parts


def mend_moved_model(
    cohort: Cohort, horizon: float, seeds: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """Each method's changes by group, for SplineCox fitted to the rows that are not `shifted`.

    Each seed halves the new population, and each half is mended by the other. `before` and `after`
    of the error in mean risk are means of its size in each half: pooled, the halves' errors cancel.
    The `verdict` is that of `mitigate` on all of the new population.
    """
    is_new = cohort.extras["shifted"].to_numpy()
    old, new = (cohort.take(np.flatnonzero(rows)) for rows in (~is_new, is_new))
    model = fit_model(OWN_MODELS["SplineCox"], old, horizons=[horizon])
    x, horizons = model.encoder.encode(new.covariates), np.array([float(horizon)])
    predictions = Predictions.from_survival(model.predictor.survival(x), horizons)
    scores = risk_scores([predictions])
    plain = Evaluation(new.outcome, horizons, new.attributes, new.levels, x=x, predictors=scores)
    groups = new.regrouped(list(new.protected)).groups.cat
    names, codes = list(groups.categories), groups.codes.to_numpy(int)
    columns = pd.concat([new.protected.add_suffix(" group"), new.covariates], axis=1)

    def half(evaluation: Evaluation, rows: np.ndarray) -> ScoredGroups:
        tested = TestedGroups(evaluation.take(rows), names, codes[rows], np.flatnonzero(rows))
        return ScoredGroups(tested, predictions.take(rows), columns[rows])

    parts = [assign_parts(codes, [0.5, 0.5], seed) for seed in seeds]
    for method in CALIBRATING:
        settings, evaluation = MethodSettings(method), weighted_for(method, plain)
        sides = [[half(evaluation, part == side) for side in (0, 1)] for part in parts]
        halves = [both[::turn] for both in sides for turn in (1, -1)]
        pairs = [try_mitigation(settings, both[0], both[1], 0).paired for both in halves]
        whole = try_mitigation(settings, half(evaluation, np.ones(len(codes), dtype=bool)), None, 0)
        advice = Evidence.of(settings, whole.paired, dict(zip(names, names, strict=True))).advice()
        for record in [*group_changes(pairs, ["brier"]), *_errors(pairs)]:
            yield {"method": method, "verdict": advice.decision} | record


def _errors(pairs: Sequence[BeforeAndAfter]) -> list[dict[str, Any]]:
    """For each group, and for whichever group is worst in each half."""
    found = pd.concat(
        {at: pd.DataFrame(group_changes([pair], [BIAS, "ici"])) for at, pair in enumerate(pairs)},
        names=["half"],
    )
    sizes = found.set_index(["metric", "group"], append=True)[["before", "after"]].abs()
    worst = (
        sizes.drop(index=ALL, level="group")
        .groupby(["half", "metric"])
        .max()
        .groupby("metric")
        .mean()
    )
    means = sizes.groupby(["metric", "group"], sort=False).mean().reset_index()
    both = pd.concat([means, worst.reset_index().assign(group=WORST)])
    return [{str(key): value for key, value in row.items()} for row in both.to_dict("records")]
