"""Groups' effects, each shrunk toward what the other groups suggest, by as much as the data ask."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from equisurv.core.arrays import Bools, Floats, Ints


class SpreadPrior(NamedTuple):
    """Standard deviations with their chances: of what all groups share, and of how they differ."""

    shared: dict[float, float]
    own: dict[float, float]


def partially_pooled(
    evidence: Floats, precision: Floats, levels: Ints, has_own: Bools, prior: SpreadPrior
) -> Floats:
    """The groups' posterior mean effects, if each estimates `evidence / precision`.

    An effect is a shared part, one for each attribute's level, and one of the group's own. The
    parts are normal, and their variances are weighed by marginal likelihood (Gelman and Hill, 2007,
    chapter 12). `levels` has shape (groups, attributes). A group without `has_own` has only the
    shared part.
    """
    crossed = levels.T if levels.shape[1] > 1 else ()
    dummies = [
        (codes[:, None] == np.unique(codes[has_own])) * has_own[:, None] for codes in crossed
    ]
    design = np.column_stack([np.ones(len(evidence)), *dummies])
    by_level = prior.own if dummies else {0.0: 1.0}
    means, log_weights = [], []
    for own in prior.own:
        variance = own**2 * has_own
        kept = 1 / (1 + variance * precision)
        information, pull = (
            design.T @ (design * (precision * kept)[:, None]),
            design.T @ (evidence * kept),
        )
        of_own = (np.log(kept).sum() + (variance * kept) @ evidence**2) / 2
        for shared, level in product(prior.shared, by_level):
            spread = np.append(shared, np.full(design.shape[1] - 1, level))
            inner = np.eye(len(spread)) + spread[:, None] * information * spread
            parts = spread * np.linalg.solve(inner, spread * pull)
            means.append(kept * (design @ parts + variance * evidence))
            chance = np.log(prior.own[own] * prior.shared[shared] * by_level[level])
            log_weights.append(chance + of_own + (pull @ parts - np.linalg.slogdet(inner)[1]) / 2)
    return softmax(log_weights) @ np.array(means)
