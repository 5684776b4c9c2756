"""A pretrained network that turns an image into a vector, held as plain arrays."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.io.tensors import load_arrays, save_arrays, under

_PREFIX = "image_encoder/"


@dataclass(frozen=True)
class ImageEncoder:
    """`architecture` and `arguments` are timm's. `mean` and `std` are by colour, from 0 to 1."""

    name: str
    architecture: str
    arguments: dict[str, Any]
    size: list[int]  # height and width
    mean: list[float]
    std: list[float]
    weights: dict[str, np.ndarray]

    @cached_property
    def digest(self) -> str:
        """Equal for encoders that give equal embeddings."""
        hashed = hashlib.sha256(json.dumps(self.pack()[1] | {"name": ""}, sort_keys=True).encode())
        for name in sorted(self.weights):
            hashed.update(self.weights[name].tobytes())
        return hashed.hexdigest()[:16]

    def embed(self, files: Sequence[str], device: str = "auto") -> Floats:
        """Shape (files, features). It names the files that cannot be read."""
        from equisurv.io.image_column import check_image_libraries

        check_image_libraries()
        from equisurv.models.neural.vision import Embedder

        return Embedder(self, device).embed_all(files)

    def pack(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        names = [field.name for field in fields(self) if field.name != "weights"]
        arrays = {_PREFIX + name: values for name, values in self.weights.items()}
        return arrays, {name: getattr(self, name) for name in names}

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], about: dict[str, Any]) -> Self:
        return cls(**about, weights=under(_PREFIX, arrays))

    def save(self, path: Path) -> None:
        save_arrays(path, *self.pack())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.unpack(*load_arrays(path))


@dataclass(frozen=True)
class CohortImages:
    """What fine-tuning starts from: an encoder, and a file for each row of the cohort."""

    encoder: ImageEncoder
    files: Sequence[str]

    @classmethod
    def load(cls, cohort: Path, encoder: Path) -> Self:
        from equisurv.io.cohort_files import load_cohort  # training starts sooner without pandas

        return cls(ImageEncoder.load(encoder), load_cohort(cohort).extras["image"].to_list())
