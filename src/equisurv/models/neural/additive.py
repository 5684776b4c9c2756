"""A neural additive model: a bias plus one small network for each covariate.

A network is run once for each distinct value that it meets, not once for each row. Covariates with
similar numbers of distinct values form a block, whose networks run in one batched product.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from equisurv.models.neural.networks import (
    Output,
    Weights,
    apply_hidden,
    apply_layer,
    initial_layers,
)
from equisurv.models.spec import ModelSpec

_LEVEL_BANDS = (4, 12, 32, 100)
_SHARE_DISTINCT_BANDS = (0.2, 0.4, 0.6, 0.8)


def plan_blocks(widths: Sequence[int], sample: np.ndarray) -> list[list[int]]:
    """Group the covariates by how many values they take in `sample`, a typical batch."""
    blocks = defaultdict(list)
    for covariate, (stop, width) in enumerate(zip(accumulate(widths), widths, strict=True)):
        if width > 1:
            band = np.searchsorted(_LEVEL_BANDS, width)
        else:
            share = len(np.unique(sample[:, stop - 1])) / len(sample)
            band = np.searchsorted(_SHARE_DISTINCT_BANDS, share)
        blocks[width > 1, band].append(covariate)
    return list(blocks.values())


class Additive:
    def __init__(
        self, spec: ModelSpec, widths: Sequence[int], outputs: int, blocks: list[list[int]]
    ) -> None:
        self.spec, self.widths, self.outputs, self.blocks = spec, widths, outputs, blocks
        # Adam moves every network at full speed. Unscaled, the first steps of SUPPORT's 32
        # networks add up to logits that saturate the sigmoid for good.
        self._scale = len(widths) ** -0.5
        starts = [0, *accumulate(widths)]
        self._columns: list[Tensor] = []
        for block in blocks:
            # Covariates with fewer levels than others in their block read a column of zeros.
            columns = np.full((len(block), max(widths[index] for index in block)), starts[-1])
            for row, index in zip(columns, block, strict=True):
                row[: widths[index]] = range(starts[index], starts[index + 1])
            self._columns.append(torch.from_numpy(columns))

    def initial(self, rng: np.random.Generator, start: np.ndarray) -> dict[str, np.ndarray]:
        weights = {"bias": np.full((1, self.outputs), start, dtype=np.float32)}
        # Drawn in the covariates' order, so that the blocks affect speed alone.
        sizes = [*self.spec.hidden, self.outputs]
        drawn = [initial_layers(rng, [width, *sizes]) for width in self.widths]
        for block, (members, columns) in enumerate(zip(self.blocks, self._columns, strict=True)):
            for index in members:
                padding = ((0, columns.shape[1] - self.widths[index]), (0, 0))
                drawn[index]["weight0"] = np.pad(drawn[index]["weight0"], padding)
                del drawn[index][f"bias{len(self.spec.hidden)}"]
            for name in drawn[members[0]]:
                weights[f"block{block}.{name}"] = np.stack([drawn[at][name] for at in members])
        return weights

    def __call__(self, weights: Weights, x: Tensor, keep: Tensor | None = None) -> Output:
        terms = torch.cat(list(self._by_block(weights, x)), dim=1)
        scores = torch.add(weights["bias"], terms.sum(dim=1), alpha=self._scale)
        return Output(scores, terms)

    def contributions(self, weights: Weights, x: Tensor) -> Tensor:
        """Each covariate's term, with shape (replicas, rows, covariates, outputs)."""
        order = np.argsort(np.concatenate(self.blocks)).tolist()
        terms = torch.cat(list(self._by_block(weights, x)), dim=1) * self._scale
        return terms[:, order].transpose(1, 2)

    def highest_inputs_to_second_layer(self, weights: Weights, x: Tensor) -> Iterator[Tensor]:
        """For each block, over the rows `x` or all levels: shape (replicas, covariates, units)."""
        for block, inputs in enumerate(self._inputs(x)):
            prefix, points = f"block{block}.", _levels(inputs) if inputs.shape[2] > 1 else inputs
            first = apply_layer(weights, prefix, 0, points).relu_()
            yield apply_layer(weights, prefix, 1, first).amax(dim=1).unflatten(0, (len(x), -1))

    def _inputs(self, x: Tensor) -> Iterator[Tensor]:
        """For each block, with shape (replicas * covariates, rows, columns of a covariate)."""
        by_column = torch.nn.functional.pad(x.mT, (0, 0, 0, 1))
        self._columns = [columns.to(x.device) for columns in self._columns]
        for columns in self._columns:
            yield (
                by_column.index_select(1, columns.flatten())
                .view(-1, columns.shape[1], x.shape[1])
                .mT
            )

    def _by_block(self, weights: Weights, x: Tensor) -> Iterator[Tensor]:
        replicas, rows, _ = x.shape
        for block, inputs in enumerate(self._inputs(x)):
            if inputs.shape[2] > 1:
                terms = torch.bmm(inputs, self._network(weights, block, _levels(inputs)))
            elif x.is_cuda:  # finding the distinct values would make the host wait for the card
                terms = self._network(weights, block, inputs)
            else:
                values, slots = _distinct(inputs[..., 0])
                terms = self._network(weights, block, values[..., None])
                terms = terms.gather(1, slots[..., None].expand(-1, -1, self.outputs))
            yield terms.view(replicas, -1, rows, self.outputs)

    def _network(self, weights: Weights, block: int, inputs: Tensor) -> Tensor:
        return apply_network(self.spec, weights, f"block{block}.", inputs)


def apply_network(spec: ModelSpec, weights: Weights, prefix: str, inputs: Tensor) -> Tensor:
    hidden = apply_hidden(spec, weights, inputs, prefix=prefix)
    return apply_layer(weights, prefix, len(spec.hidden), hidden)


def _levels(inputs: Tensor) -> Tensor:
    return torch.eye(inputs.shape[2], device=inputs.device).expand(len(inputs), -1, -1)


def _distinct(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's distinct values, padded to one length, and every entry's place among them."""
    order = torch.from_numpy(values.numpy().argsort())  # several times faster than torch's sort
    ordered = values.gather(1, order)
    ranks = (ordered.diff(prepend=ordered[:, :1]) != 0).cumsum(dim=1)
    table = values.new_zeros(len(values), int(ranks[:, -1].max()) + 1).scatter_(1, ranks, ordered)
    return table, torch.empty_like(ranks).scatter_(1, order, ranks)
