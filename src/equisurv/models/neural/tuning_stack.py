"""One network that is trained together with its image encoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from equisurv.models.encoded_rows import Split
from equisurv.models.encoding import Encoder, with_variance_floor
from equisurv.models.image_encoder import CohortImages, ImageEncoder
from equisurv.models.neural.batch import Batch
from equisurv.models.neural.networks import Network, Output, Weights
from equisurv.models.neural.stack import Stack
from equisurv.models.neural.vision import Embedder
from equisurv.models.spec import ModelSpec

_PREFIX = "encoder/"
_VALIDATION_IMAGES = 16


class TuningStack(Stack):
    """The network sees each image as the encoder now embeds it.

    The rows' `x` keep the pretrained embedding, so the distances in a penalty cannot be trained
    away. The encoder's weights are held as changes, on a scale at which Adam's one learning rate
    moves them by `encoder_learning_rate`. That is many times the spread of a faint feature, so such
    features are damped.
    """

    def __init__(
        self, split: Split, images: CohortImages, device: str, spec: ModelSpec, *rest: Any
    ) -> None:
        self.embedder, self.files = Embedder(images.encoder, device), images.files
        self.pretrained = dict(self.embedder.network.requires_grad_(False).named_parameters())
        super().__init__(spec, *rest)
        term = Encoder.from_json(split.encoder).image
        assert term
        self.columns = split.image_columns
        scale = np.sqrt(with_variance_floor(np.square(term.scale)))
        self.damping = (term.scale / scale).astype(np.float32)
        self.centre, self.scale = (
            self._upload(np.array(each, np.float32)) for each in (term.centre, scale)
        )
        self.encoder = images.encoder
        self._pixels = np.zeros(0)

    def run_epoch(self) -> None:
        draws = self._draw_epoch()
        batches = [self._files(Batch(self.train, draw[0])) for draw in draws]
        for draw, pixels in zip(draws, self.embedder.pixels(batches), strict=True):
            self._pixels = pixels
            self._step(draw)

    def separated(
        self, weights: dict[str, np.ndarray]
    ) -> tuple[dict[str, np.ndarray], ImageEncoder]:
        """Its trained weights, as the network's own, for undamped features, and the encoder."""
        start, share = self.encoder, _share(self.spec)
        tuned = {
            name: values + share * weights[_PREFIX + name][0].reshape(values.shape)
            for name, values in start.weights.items()
            if _PREFIX + name in weights
        }
        own = {name: each.copy() for name, each in weights.items() if not name.startswith(_PREFIX)}
        own["weight0"][:, self.columns] *= self.damping[:, None]
        return own, replace(start, weights=start.weights | tuned)

    def _initial(self, network: Network, *given: Any) -> dict[str, np.ndarray]:
        shapes = {_PREFIX + name: weight.shape for name, weight in self.pretrained.items()}
        changes = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return super()._initial(network, *given) | changes

    def _forward(self, weights: Weights, batch: Batch, keep: Tensor | None = None) -> Output:
        share = _share(self.spec)
        tuned = {
            name: weight.add(weights[_PREFIX + name][0], alpha=share)
            for name, weight in self.pretrained.items()
        }
        parts: Any = [self._pixels]
        if batch.pool is self.validation:
            files = self._files(batch)
            starts = range(0, len(files), _VALIDATION_IMAGES)
            parts = self.embedder.pixels([files[at : at + _VALIDATION_IMAGES] for at in starts])
        vectors = [
            torch.func.functional_call(self.embedder.network, tuned, self.embedder.inputs(pixels))
            for pixels in parts
        ]
        x = batch.x.clone()
        x[0, :, self.columns] = (torch.cat(vectors) - self.centre) / self.scale
        return self.network(weights, x, keep)

    def _files(self, batch: Batch) -> Sequence[str]:
        return [self.files[row] for row in batch["index"][0].tolist()]


def _share(spec: ModelSpec) -> float:
    return spec.encoder_learning_rate / spec.learning_rate
