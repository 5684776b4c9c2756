"""An additive network for each covariate's shape, plus a dense one for the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from equisurv.models.neural.additive import Additive
from equisurv.models.neural.networks import Output, Perceptron, Weights
from equisurv.models.spec import ModelSpec

_ADDITIVE_GAIN = 3.0  # lets the additive part learn faster than the dense one


class Combined:
    def __init__(
        self, spec: ModelSpec, widths: Sequence[int], outputs: int, blocks: list[list[int]]
    ) -> None:
        narrow = replace(spec, hidden=tuple(max(size // 2, 1) for size in spec.hidden))
        self.dense = Perceptron(spec, sum(widths), outputs)
        self.additive = Additive(narrow, widths, outputs, blocks)

    def initial(self, rng: np.random.Generator, start: np.ndarray) -> dict[str, np.ndarray]:
        return self.dense.initial(rng, start) | self.additive.initial(rng, start * 0)

    def __call__(self, weights: Weights, x: Tensor, keep: Tensor | None = None) -> Output:
        dense = self.dense(weights, x, keep)
        additive = self.additive(weights, x).scores
        return dense._replace(scores=dense.scores.add(additive, alpha=_ADDITIVE_GAIN))
