"""A gap between two groups, split into its direct, indirect and spurious parts.

Plečko and Bareinboim, Foundations and Trends in Machine Learning 17 (2024). Two means lie between
the reference group's and the other's: the other's outcomes with the reference's confounders, and
with its mediators too. Each is estimated doubly robustly, as an effect on the untreated is.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from equisurv.auditing.causal.causal_rows import LEAST_CHANCE, MOST_WITHOUT_OVERLAP, CausalRows
from equisurv.auditing.families import Family
from equisurv.core.arrays import Floats
from equisurv.stats.intervals import Estimate

PARTS = ("total", "direct", "indirect", "spurious")
_LEAST_IN_GROUP = 50


def decompose[Key](
    causal: CausalRows, family: Family, group: int, targets: Mapping[Key, Floats]
) -> dict[Key, dict[str, Estimate]]:
    """For each target, whose values are chances: this group less the family's largest."""
    rows = np.flatnonzero(np.isin(family.codes, [group, family.reference]))
    is_other, patients = family.codes[rows] == group, causal.data.cohort.patients

    def missing(reason: str) -> dict[Key, dict[str, Estimate]]:
        return {key: dict.fromkeys(PARTS, Estimate.missing(reason)) for key in targets}

    if patients.count_units(rows[is_other]) < (fewest := patients.fewest(_LEAST_IN_GROUP)):
        return missing(f"fewer than {fewest} {patients.noun}")
    confounders = causal.confounders.drop(columns=family.name, errors="ignore")
    fitters = [
        causal.fitter(causal.encoded(frames), rows)
        for frames in ([confounders, causal.data.mediators], [confounders])
    ]
    share = causal.share(rows, is_other)
    least = LEAST_CHANCE * 2 * share  # so that a small group is not taken for a lack of overlap
    chances = [each.predict(is_other * 1.0, np.ones(len(rows), dtype=bool)) for each in fitters]
    if causal.share(rows[~is_other], chances[0][~is_other] < least) > MOST_WITHOUT_OVERLAP:
        return missing("no overlap: some of the largest group are like nobody in this one")
    found = {}
    for key, values in targets.items():
        target = values[rows]
        means = [causal.ratio(rows, ~is_other * target, ~is_other * 1.0)]
        for fitter, chance in zip(fitters, chances, strict=True):
            fitted, odds = (
                fitter.predict(target, is_other),
                (1 - chance) / chance.clip(min=least / 2),
            )
            means.append(
                causal.ratio(
                    rows, np.where(is_other, odds * (target - fitted), fitted), ~is_other * 1.0
                )
            )
        means.append(causal.ratio(rows, is_other * target, is_other * 1.0))
        if confounders.empty:
            means[2] = means[3]
        steps = [later.minus(earlier) for earlier, later in pairwise(means)]
        found[key] = dict(zip(PARTS, [means[3].minus(means[0]), *steps], strict=True))
    return found
