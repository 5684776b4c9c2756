"""Building a spec's network, and running a trained ensemble of it on encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from equisurv.core.arrays import Floats
from equisurv.models.neural.additive import Additive
from equisurv.models.neural.combined import Combined
from equisurv.models.neural.networks import Network, Perceptron, PerInterval, Weights
from equisurv.models.spec import ModelSpec

_ACTIVATIONS_PER_CHUNK = 1 << 22


def build_network(
    spec: ModelSpec, widths: list[int], horizons: int, blocks: list[list[int]], causes: int
) -> Network:
    outputs = causes if spec.loss == "cox" else causes * horizons
    if spec.network == "additive":
        return Additive(spec, widths, outputs, blocks)
    if spec.network == "combined":
        return Combined(spec, widths, outputs, blocks)
    layers = replace(spec, hidden=()) if spec.network == "linear" else spec
    if spec.loss == "interval":
        return PerInterval(Perceptron(layers, sum(widths) + horizons, causes), horizons)
    return Perceptron(layers, sum(widths), outputs)


@dataclass(frozen=True)
class Ensemble:
    """`activations` is about how many numbers one row takes in one member's widest layer."""

    network: Network
    weights: dict[str, np.ndarray]
    activations: int

    def outputs(self, x: Floats) -> Floats:
        """The members' mean, with shape (rows, outputs)."""
        return self._evaluate(
            lambda *inputs: self.network(*inputs).scores, x, lambda scores: scores.mean(axis=0)
        )

    def representation(self, x: Floats) -> Floats:
        return self._evaluate(
            lambda *inputs: self.network(*inputs).representation, x, lambda hidden: hidden[0]
        )

    def terms(self, x: Floats, reduce: Callable[[Floats], Floats]) -> Floats:
        """An additive network's. `reduce` gets each chunk's (members, rows, terms, outputs)."""
        assert isinstance(self.network, Additive)
        return self._evaluate(self.network.contributions, x, reduce)

    @torch.no_grad()
    def _evaluate(
        self,
        function: Callable[[Weights, torch.Tensor], torch.Tensor],
        x: Floats,
        reduce: Callable[[Floats], Floats],
    ) -> Floats:
        """Run on the CPU in chunks of rows, so that memory stays level."""
        weights = {name: torch.tensor(values) for name, values in self.weights.items()}
        members = len(next(iter(weights.values())))
        size = max(_ACTIVATIONS_PER_CHUNK // (members * self.activations), 128)
        chunks = (torch.tensor(x[start : start + size]) for start in range(0, len(x), size))
        results = (function(weights, chunk.expand(members, -1, -1)) for chunk in chunks)
        return np.concatenate([reduce(result.numpy().astype(float)) for result in results])
