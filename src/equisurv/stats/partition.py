"""Dividing rows at random, by strata and by patient."""

from collections.abc import Sequence

import numpy as np

from equisurv.core.arrays import Floats, Ints


def in_proportion(weights: Floats, count: int) -> Ints:
    """So many rows, each as nearly as can be in proportion to its weight, in a random order."""
    rng, edges = np.random.default_rng(0), np.cumsum(weights)
    return rng.permutation(np.searchsorted(edges, (np.arange(count) + 0.5) * edges[-1] / count))


def assign_parts(
    strata: Ints, shares: Sequence[float], seed: int, patients: Ints | None = None
) -> Ints:
    """Each row's part. A patient's rows stay together, in the stratum of the first of them."""
    if patients is not None:
        _, first_rows, inverse = np.unique(patients, return_index=True, return_inverse=True)
        return assign_parts(strata[first_rows], shares, seed)[inverse]
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    parts = np.zeros(len(strata), dtype=int)
    # Taking rows at even steps through the sorted strata gives small strata their share too.
    for part in range(len(shares) - 1, 0, -1):
        count = min(round(shares[part] * len(strata)), len(order))
        taken = ((np.arange(count) + rng.random()) * len(order) / max(count, 1)).astype(int)
        parts[order[taken]] = part
        order = np.delete(order, taken)
    return parts
