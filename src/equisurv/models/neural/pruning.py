"""Training a large additive network without the dead units of its second layer.

A network of one covariate has few distinct inputs. Within an epoch or two most of that layer is
below zero for all of them, and gets no gradient, yet its products are most of the work. So the
networks are sorted into tiers by how many units they still use. A network's tier depends on its own
weights alone, so replicas stay independent.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from equisurv.models.neural.additive import Additive, apply_network
from equisurv.models.neural.networks import Weights
from equisurv.models.neural.stack import Stack
from equisurv.models.spec import ModelSpec

_FEWEST_WEIGHTS = 4096
_PROBE_ROWS = 128
_VECTOR_WIDTH = 16  # a product of another width is no quicker than that of the next multiple
_SECOND_LAYER_AXES = {"weight1": -1, "bias1": -1, "weight2": -2}
_FIRST_LAYER_AXES = {"weight0": -1, "bias0": -1, "weight1": -2}


def is_worth_pruning(spec: ModelSpec, device: torch.device) -> bool:
    """Not on a card, where the time goes to launching kernels, whatever their size."""
    is_large = len(spec.hidden) > 1 and spec.hidden[0] * spec.hidden[1] >= _FEWEST_WEIGHTS
    is_plain = spec.network == "additive" and spec.activation == "relu" and not spec.averaging
    return is_large and is_plain and device.type == "cpu"


class Tiered(Additive):
    """The same function of packed weights, named `block<b>.<width>.<name>`."""

    def __init__(self, whole: Additive, weights: Weights, used: list[Tensor]) -> None:
        """`used` marks each block's units to keep, with shape (replicas, covariates, units)."""
        super().__init__(whole.spec, whole.widths, whole.outputs, whole.blocks)
        self.shapes = {name: weight.shape for name, weight in weights.items()}
        # For each block and width, the networks' places and the units that each keeps.
        self.tiers: list[dict[int, tuple[Tensor, Tensor]]] = []
        self._places: list[Tensor] = []
        self.packed_units: list[Tensor] = []
        for is_used in used:
            units = is_used.flatten(0, 1).argsort(dim=1, descending=True, stable=True)
            vectors = -(-is_used.sum(dim=2).flatten() // _VECTOR_WIDTH)
            widths = (vectors * _VECTOR_WIDTH).clamp(max=units.shape[1])
            self.packed_units.append(
                (torch.arange(units.shape[1]) < widths[:, None]).view_as(is_used)
            )
            members = {
                width: (widths == width).nonzero()[:, 0] for width in widths.unique().tolist()
            }
            self.tiers.append({width: (at, units[at, :width]) for width, at in members.items()})
            self._places.append(torch.cat(list(members.values())).argsort())

    def pack(self, whole: Weights) -> Weights:
        packed = {"bias": whole["bias"]}
        for name, packed_name, networks, units in self._parts():
            values, layer = whole[name].flatten(0, 1)[networks], name.partition(".")[2]
            if axis := _SECOND_LAYER_AXES.get(layer):
                values = values.take_along_dim(units.unsqueeze(-2 if axis == -1 else -1), axis)
            if not units.numel() and layer in _FIRST_LAYER_AXES:  # nothing reads the first layer
                values = values.narrow(_FIRST_LAYER_AXES[layer], 0, 0)
            packed[packed_name] = values.contiguous()
        return packed

    def unpack(self, packed: Weights) -> Weights:
        """Zeros stand for the units that were left out."""
        whole = {name: torch.zeros(shape) for name, shape in self.shapes.items()}
        whole["bias"] = packed["bias"]
        for name, packed_name, networks, _ in self._parts():
            _, rows, columns = packed[packed_name].shape
            whole[name].flatten(0, 1)[networks, :rows, :columns] = packed[packed_name]
        return whole

    def _parts(self) -> Iterator[tuple[str, str, Tensor, Tensor]]:
        for block, tiers in enumerate(self.tiers):
            prefix = f"block{block}."
            for name in (name for name in self.shapes if name.startswith(prefix)):
                for width, (networks, units) in tiers.items():
                    yield name, name.replace(prefix, f"{prefix}{width}."), networks, units

    def _network(self, weights: Weights, block: int, inputs: Tensor) -> Tensor:
        outputs = [
            apply_network(self.spec, weights, f"block{block}.{width}.", inputs[networks])
            for width, (networks, _) in self.tiers[block].items()
        ]
        return torch.cat(outputs).index_select(0, self._places[block])


class PrunedStack(Stack):
    """Sorts its networks into tiers after epochs 1, 2, 4, 8 and so on."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert isinstance(self.network, Additive)
        self._whole, self._epochs = self.network, 0
        self._probes = self.train.spanning_rows(_PROBE_ROWS)

    def run_epoch(self) -> None:
        super().run_epoch()
        self._epochs += 1
        if self._epochs.bit_count() == 1:
            self._unpack()
            highest = self._whole.highest_inputs_to_second_layer(
                self.current, self._probes[self.tasks]
            )
            self._pack([each > 0 for each in highest])

    def snapshot(self) -> Weights:
        if isinstance(self.network, Tiered):
            return self.network.unpack(self.current)
        return self.current

    def keep(self, is_kept: np.ndarray) -> None:
        assert isinstance(self.network, Tiered)
        used = [units[is_kept] for units in self.network.packed_units]
        self._unpack()
        super().keep(is_kept)
        self._pack(used)

    def _pack(self, used: list[Tensor]) -> None:
        self.network = Tiered(self._whole, self.current, used)
        self._convert(self.network.pack)

    def _unpack(self) -> None:
        if isinstance(self.network, Tiered):
            self._convert(self.network.unpack)
        self.network = self._whole

    def _convert(self, convert: Callable[[Weights], Weights]) -> None:
        named = [dict(zip(self.weights, moments, strict=True)) for moments in self.moments]
        self.moments = [list(convert(moments).values()) for moments in named]
        self.weights = {name: w.requires_grad_() for name, w in convert(self.current).items()}
        self.counts = [self.counts[0].clone() for _ in self.weights]
