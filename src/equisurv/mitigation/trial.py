"""Learning a mitigation, and trying it on unseen rows: by cross-fitting, or on test rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Ints
from equisurv.core.errors import InputError
from equisurv.core.groups import OTHER_LABEL, unlike_all
from equisurv.core.predictions import Predictions
from equisurv.metrics.at_horizon import observed
from equisurv.mitigation.changes import BeforeAndAfter, TestedGroups
from equisurv.mitigation.disclosure_control import restrict_total, select_rows_for_thresholds
from equisurv.mitigation.learning_rows import LearningRows
from equisurv.mitigation.maps import apply_map
from equisurv.mitigation.settings import MethodSettings
from equisurv.stats.partition import assign_parts

FOLDS = 5


class ScoredGroups(NamedTuple):
    """Rows with a model's predictions, and the covariates that multicalibration may use."""

    rows: TestedGroups
    predictions: Predictions
    covariates: pd.DataFrame | None = None

    def mapped(self, mapping: Any) -> Predictions:
        return apply_map(mapping, self.predictions, self.rows.groups, self.covariates)

    def can_judge(self, kinds: tuple[str, ...]) -> Bools:
        """For each group, whether measures that rest on these kinds of rows can be estimated."""
        found = []
        for name in self.rows.names:
            rows, own = self.rows.members.get(unlike_all(name), (None, None))
            scored = [] if rows is None or own is None else own.scored(self.predictions.take(rows))
            is_clear = bool(scored) and not any(
                each.obstacle(kind) for each in scored for kind in kinds
            )
            found.append(is_clear)
        return np.array(found)


@dataclass(frozen=True)
class Tried:
    """The `mapping` is learnt on all learning rows. `has_rule` marks groups with their own rule."""

    mapping: Any
    paired: BeforeAndAfter
    has_rule: Bools


def try_mitigation(
    settings: MethodSettings, learning: ScoredGroups, testing: ScoredGroups | None, seed: int
) -> Tried:
    """Without `testing` rows, each fold is predicted by a fit to the other folds."""
    evaluation, groups = learning.rows.evaluation, learning.rows.groups
    kinds = ("cases", "controls") if settings.rule else ("known",)
    has_rule = learning.can_judge(kinds) & (testing or learning).can_judge(kinds)
    has_rule &= np.array(learning.rows.names) != OTHER_LABEL
    common = []
    for scored in evaluation.scored(learning.predictions) if settings.rule else ():
        assert settings.rule
        common.append(settings.rule.threshold(scored, is_score=False))
    if not all(0 < threshold < 1 for threshold in common):
        raise InputError("A threshold needs cases and controls at every horizon. Give --threshold.")
    sample = LearningRows.of(
        evaluation,
        learning.predictions,
        groups,
        len(learning.rows.names),
        has_rule=has_rule,
        covariates=learning.covariates,
    )
    mapping = settings.learn(sample, lambda: evaluation, common)
    if testing and settings.rule:
        is_kept = select_rows_for_thresholds(mapping, testing.predictions.risk, testing.rows)
        testing = ScoredGroups(testing.rows.take(is_kept), testing.predictions.take(is_kept))
    tested, refits = testing or learning, list[Predictions]()
    if testing:
        after = testing.mapped(mapping)
        fold_indices = None
    else:
        folds = _folds(learning.rows, seed)
        for kept in (folds != fold for fold in np.unique(folds)):
            refit = settings.learn(sample.take(kept), partial(evaluation.take, kept), common)
            refits.append(learning.mapped(refit))
        by_fold = np.stack([each.risk for each in refits])
        fold_indices = np.unique(folds, return_inverse=True)[1]
        after = Predictions(by_fold[fold_indices, np.arange(len(folds))], evaluation.horizons)
    rows = restrict_total(tested.rows, tested.can_judge(kinds)) if settings.rule else tested.rows
    paired = BeforeAndAfter(rows, _as_risks(tested), after, refits, common, fold_indices)
    return Tried(mapping, paired, has_rule)


def _folds(rows: TestedGroups, seed: int) -> Ints:
    """Not balanced in outcomes, which would make the folds' fits agree more than new samples would.

    Patients are taken by their numbers, so that the order of the rows changes nothing.
    """
    order = np.argsort(rows.patients, kind="stable")
    folds = np.empty_like(order)
    folds[order] = assign_parts(rows.groups[order], [1 / FOLDS] * FOLDS, seed, rows.patients[order])
    if len(np.unique(folds)) < 2:
        raise InputError("There are too few patients to learn on some and test on others.")
    return folds


def _as_risks(tested: ScoredGroups) -> Predictions:
    """A score gives no risk before, so it is held against the observed risk for everyone."""
    given = tested.predictions
    if not given.is_score:
        return given
    risks = [observed(scored).value for scored in tested.rows.evaluation.scored(given)]
    return Predictions(np.tile(risks, (len(given.risk), 1)), given.horizons)
