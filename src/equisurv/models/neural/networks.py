"""Networks as functions of stacked weights. Every tensor's first axis is the replica."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from equisurv.models.spec import ModelSpec

Weights = dict[str, Tensor]
_ACTIVATIONS = {"relu": torch.relu_, "selu": torch.selu_}


class Output(NamedTuple):
    scores: Tensor  # (replicas, rows, outputs): logits, or log relative hazards
    representation: Tensor  # what the scores are a linear function of


class Network(Protocol):
    def initial(self, rng: np.random.Generator, start: np.ndarray) -> dict[str, np.ndarray]:
        """One replica's starting weights, whose scores lie near `start`."""

    def __call__(self, weights: Weights, x: Tensor, keep: Tensor | None = None) -> Output:
        """`x` has shape (replicas, rows, columns), and `keep` is the dropout mask."""


def initial_layers(
    rng: np.random.Generator, sizes: Sequence[int], prefix: str = ""
) -> dict[str, np.ndarray]:
    """Weights and biases drawn as torch's `Linear` draws them."""
    layers = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        for name, rows in (("weight", inputs), ("bias", 1)):
            draw = rng.uniform(-1, 1, (rows, outputs)) / np.sqrt(inputs)
            layers[f"{prefix}{name}{layer}"] = draw.astype(np.float32)
    return layers


def apply_layer(weights: Weights, prefix: str, layer: int, x: Tensor) -> Tensor:
    weight, bias = weights[f"{prefix}weight{layer}"], weights.get(f"{prefix}bias{layer}")
    product = torch.bmm(x, weight.flatten(0, -3))
    return product if bias is None else product.add_(bias.flatten(0, -3))


def apply_hidden(
    spec: ModelSpec, weights: Weights, x: Tensor, keep: Tensor | None = None, prefix: str = ""
) -> Tensor:
    masks = None if keep is None else keep.split(list(spec.hidden), dim=-1)
    for layer in range(len(spec.hidden)):
        x = _ACTIVATIONS[spec.activation](apply_layer(weights, prefix, layer, x))
        x = x if masks is None else x * masks[layer]
    return x


@dataclass(frozen=True)
class Perceptron:
    """Dense layers. With none hidden, it is a linear model."""

    spec: ModelSpec
    inputs: int
    outputs: int

    def initial(self, rng: np.random.Generator, start: np.ndarray) -> dict[str, np.ndarray]:
        weights = initial_layers(rng, [self.inputs, *self.spec.hidden, self.outputs])
        weights[f"bias{len(self.spec.hidden)}"][:] = start
        return weights

    def __call__(self, weights: Weights, x: Tensor, keep: Tensor | None = None) -> Output:
        hidden = apply_hidden(self.spec, weights, x, keep)
        return Output(apply_layer(weights, "", len(self.spec.hidden), hidden), hidden)


@dataclass(frozen=True)
class PerInterval:
    """DNNSurv's network: an output for each cause, from the covariates and a one-hot interval."""

    inner: Perceptron
    intervals: int

    def initial(self, rng: np.random.Generator, start: np.ndarray) -> dict[str, np.ndarray]:
        return self.inner.initial(rng, np.median(start))

    def __call__(self, weights: Weights, x: Tensor, keep: Tensor | None = None) -> Output:
        def for_each_interval(values: Tensor) -> Tensor:
            return values[:, :, None].expand(-1, -1, self.intervals, -1)

        one_hot = torch.eye(self.intervals, device=x.device).expand(*x.shape[:2], -1, -1)
        inputs = torch.cat([for_each_interval(x), one_hot], dim=-1).flatten(1, 2)
        masks = None if keep is None else for_each_interval(keep).flatten(1, 2)
        scores, hidden = self.inner(weights, inputs, masks)
        by_cause = scores.view(*x.shape[:2], self.intervals, -1).mT.flatten(2)
        return Output(by_cause, hidden.view(*x.shape[:2], -1))
