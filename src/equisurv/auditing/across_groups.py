"""Concordance across groups: whether one group's cases are ranked above another's survivors.

Kallus and Zhou, "The Fairness of Risk Scores Beyond Classification", NeurIPS 2019.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.families import Family
from equisurv.auditing.ledger import Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.threads import map_on_cores
from equisurv.metrics.discrimination import uno_c
from equisurv.metrics.uncertainty import as_estimate
from equisurv.stats.intervals import Estimate, Multipliers

MOST_GROUPS_IN_ALL_PAIRS = 4
BEFORE = " before "


def record_cross_concordance(
    ledger: Ledger, data: AuditData, all_results: Sequence[FamilyResults], multipliers: Multipliers
) -> None:
    """For each single attribute: all pairs of a few groups, or else each with the largest."""
    within = {(each.family, each.model, each.horizon): each["concordance"] for each in all_results}

    def compare(task: tuple[Family, tuple[int, int]]) -> dict[Place, Estimate]:
        (family, pair), estimates = task, {}
        is_in_pair = (family.codes == pair[0]) | (family.codes == pair[1])
        rows, own = data.evaluation.weighted_group(np.flatnonzero(is_in_pair))
        codes = family.codes[rows]
        for model, predictions in data.predictions.items():
            by_horizon = own.scored(predictions.take(rows))
            for horizon, scored in zip(data.horizons, by_horizon, strict=True):
                alone = [within[family, model, horizon][code] for code in pair]
                for first, second in (pair, pair[::-1]):
                    found = next((each for each in alone if not each.is_known), None)
                    if found is None:
                        statistic = uno_c(scored, codes == first, codes == second)
                        found = _like(as_estimate(statistic, scored, rows, multipliers, 0), alone)
                    label = family.labels[first] + BEFORE + family.labels[second]
                    estimates[Place(model, family.name, label, horizon, "cross_concordance")] = (
                        found
                    )
        return estimates

    families = dict.fromkeys(each.family for each in all_results if each.family.attributes == 1)
    tasks = [(family, pair) for family in families for pair in _pairs(family)]
    for estimates in map_on_cores(compare, tasks, len(data.cohort)):
        ledger.tables["concordance"] |= estimates


def _pairs(family: Family) -> list[tuple[int, int]]:
    pairs = list(combinations(range(len(family.labels)), 2))
    is_few = len(family.labels) <= MOST_GROUPS_IN_ALL_PAIRS
    return [pair for pair in pairs if is_few or family.reference in pair]


def _like(estimate: Estimate, alone: Sequence[Estimate]) -> Estimate:
    """It rests on no more patients than the smaller group's own concordance."""
    support, freedom = min(each.support for each in alone), min(each.freedom for each in alone)
    return replace(estimate, support=support, freedom=freedom, scale="share")
