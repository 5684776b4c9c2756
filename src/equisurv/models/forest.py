"""scikit-learn's random forest on doubly robust targets, kept as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from equisurv.core.arrays import Floats
from equisurv.models.encoded_rows import Split
from equisurv.models.predictor import Predictor

_FEWEST_IN_LEAF, _MOST_LEAVES, _MOST_ROWS = 10, 300, 30_000
_STEPS_PER_UNIT = 10  # so coarse that no split tells a patient's value
_CHUNK_ROWS = 1000
_LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class ForestPredictor(Predictor):
    """`weights` hold all trees' nodes end to end. A leaf is its own child, and has a `leaf` row."""

    def outputs(self, x: Floats) -> Floats:
        chunks = np.array_split(_coarse(x), len(x) // _CHUNK_ROWS + 1)
        means = np.vstack([self._mean_of_leaves(chunk) for chunk in chunks]).astype(float)
        own, *event_free = np.hsplit(means.clip(min=_LEAST_CHANCE), self.causes)
        chances = np.hstack([own, *(each / own for each in event_free)])
        return logit(chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))

    def _mean_of_leaves(self, x: Floats) -> Floats:
        trees, children = self.weights, self.weights["children"].ravel()
        nodes = np.repeat(trees["roots"][:, None], len(x), axis=1)
        starts = np.arange(len(x), dtype=np.int32) * x.shape[1]
        while True:
            goes_right = x.take(starts + trees["column"].take(nodes)) > trees["threshold"].take(
                nodes
            )
            nodes, before = children.take(2 * nodes + goes_right), nodes
            if np.array_equal(nodes, before):
                return trees["values"].take(trees["leaf"].take(nodes), axis=0).mean(axis=0)


def grow_trees(split: Split, targets: Floats, count: int) -> list[Any]:
    """From one row of each patient, so that a leaf's rows are so many patients."""
    from sklearn.ensemble import RandomForestRegressor

    rows, order = split.train, np.random.default_rng(split.seed).permutation(len(split.train))
    used = order[np.sort(np.unique(rows.patient[order], return_index=True)[1])][:_MOST_ROWS]
    forest = RandomForestRegressor(
        count,
        min_samples_leaf=max(_FEWEST_IN_LEAF, split.min_group, len(used) // _MOST_LEAVES),
        max_features=1 / 3 if len(split.widths) < 100 else "sqrt",
        random_state=split.seed,
    )
    weights = (rows.outcome.weight * np.bincount(rows.patient)[rows.patient])[used]
    forest.fit(_coarse(rows.x[used]), targets[used], weights if np.ptp(weights) else None)
    return [each.tree_ for each in forest.estimators_]


def as_arrays(trees: Sequence[Any]) -> dict[str, np.ndarray]:
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    children = np.column_stack([joined("children_left"), joined("children_right")])
    is_leaf = children[:, 0] < 0
    children += np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    places = {
        "roots": roots,
        "children": children,
        "column": joined("feature").clip(min=0),
        "leaf": np.cumsum(is_leaf) - 1,
    }
    numbers = {"threshold": joined("threshold"), "values": joined("value")[is_leaf, :, 0]}
    return {name: values.astype(np.int32) for name, values in places.items()} | {
        name: values.astype(np.float32) for name, values in numbers.items()
    }


def _coarse(x: Floats) -> Floats:
    return np.ascontiguousarray(np.round(x * _STEPS_PER_UNIT))
