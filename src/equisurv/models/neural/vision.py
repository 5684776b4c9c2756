"""Running an image encoder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor

from equisurv.core.arrays import Floats
from equisurv.io.image_column import refuse_unreadable
from equisurv.io.pixels import UnreadableImageError, read_batches
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.neural.trainer import resolve_device

# On a CPU, the activations of a few images stay in the cache, which doubles the speed.
_IMAGES_FOR_EACH_THREAD, _IMAGES_ON_A_CARD = 4, 128
_FLOATS_IN_A_REGISTER = 16


class Embedder:
    """An encoder on a device. Its normalisation layers keep their pretrained statistics."""

    def __init__(self, encoder: ImageEncoder, device: str) -> None:
        self.device, self.size = resolve_device(device), (encoder.size[0], encoder.size[1])
        build = timm.models.model_entrypoint(encoder.architecture)
        network = build(pretrained=False, **encoder.arguments | {"num_classes": 0})
        shapes = {name: values.shape for name, values in network.state_dict().items()}
        network.load_state_dict(
            {name: torch.tensor(encoder.weights[name]).view(shapes[name]) for name in shapes}
        )
        self._layout = _safe_layout(network)
        self.network = network.eval().to(self.device, memory_format=self._layout)
        self._mean, self._std = (
            255 * torch.tensor(each, device=self.device)[:, None, None]
            for each in (encoder.mean, encoder.std)
        )

    def inputs(self, pixels: np.ndarray) -> Tensor:
        """From bytes of shape (images, height, width, 3)."""
        images = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2)
        return images.to(torch.float32, memory_format=self._layout).sub_(self._mean).div_(self._std)

    def pixels(self, batches: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        for reads in read_batches(batches, self.size, torch.get_num_threads()):
            yield np.stack([read.result() for read in reads])

    def embed_all(self, files: Sequence[str]) -> Floats:
        vectors, faults = self.embed_readable(files)
        refuse_unreadable(faults, len(files))
        return np.stack([vectors[file] for file in files])

    @torch.no_grad()
    def embed_readable(self, files: Sequence[str]) -> tuple[dict[str, Floats], dict[str, str]]:
        """By file: the vectors, and the causes for those that cannot be read."""
        threads, paths = torch.get_num_threads(), list(dict.fromkeys(files))
        size = (
            _IMAGES_ON_A_CARD if self.device.type == "cuda" else _IMAGES_FOR_EACH_THREAD * threads
        )
        batches = [paths[start : start + size] for start in range(0, len(paths), size)]
        vectors, faults = dict[str, Floats](), dict[str, str]()
        for batch, reads in zip(batches, read_batches(batches, self.size, threads), strict=True):
            pixels = {}
            for file, read in zip(batch, reads, strict=True):
                try:
                    pixels[file] = read.result()
                except UnreadableImageError as error:
                    faults[file] = error.cause
            if pixels:
                with exact_convolutions():
                    found = self.network(self.inputs(np.stack(list(pixels.values()))))
                vectors.update(zip(pixels, found.cpu().numpy(), strict=True))
        return vectors, faults


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """Left alone, a card rounds their inputs to ten bits, and sums gradients in any order."""
    cudnn: Any = torch.backends.cudnn  # its own `flags` fails once a user has set `fp32_precision`
    before = cudnn.conv.fp32_precision, cudnn.deterministic
    cudnn.conv.fp32_precision, cudnn.deterministic = "ieee", True
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.deterministic = before


def _safe_layout(network: torch.nn.Module) -> torch.memory_format:
    """Channels last is quicker, but there oneDNN overruns a buffer in the gradient of a strided
    1x1 convolution whose inputs do not fill a register."""
    overruns = any(
        layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.weight.shape[1] < _FLOATS_IN_A_REGISTER
        for layer in network.modules()
        if isinstance(layer, torch.nn.Conv2d)
    )
    return torch.contiguous_format if overruns else torch.channels_last
