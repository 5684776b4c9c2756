"""What a solver returns, and how it reports on the way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equisurv.models.encoded_rows import Split
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.predictor import Predictor

# Called after each epoch with its number and how many replicas are still training.
OnEpoch = Callable[[int, int], None]


class TrainedWeights(NamedTuple):
    """Every array has a first axis of replicas. `blocks` group an additive network's terms."""

    weights: dict[str, np.ndarray]
    best_epochs: np.ndarray
    blocks: list[list[int]]
    device: str
    tuned_encoder: ImageEncoder | None = None


class SplitFit(NamedTuple):
    """With a `tuned_encoder`, the split's rows hold the embeddings that it gives."""

    split: Split
    model: Predictor
    best_epochs: list[int]
    device: str
    tuned_encoder: ImageEncoder | None = None
