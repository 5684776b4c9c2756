"""What follows the fine-tuning of an encoder."""

from dataclasses import replace
from typing import Any

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.models.encoded_rows import PARTS, EncodedRows, Split
from equisurv.models.encoding import Encoder
from equisurv.models.image_encoder import CohortImages
from equisurv.models.predictor import Predictor
from equisurv.stats.logistic import fit_logistic

_LEAST_SLOPE = 0.25


def embedded_again(split: Split, images: CohortImages, device: str) -> Split:
    term, parts = Encoder.from_json(split.encoder).image, dict[str, Any]()
    assert term
    for part in PARTS:
        if len(rows := getattr(split, part)):
            x, files = rows.x.copy(), [images.files[row] for row in rows.index]
            x[:, split.image_columns] = term.scaled(images.encoder.embed(files, device))
            parts[part] = replace(rows, x=x)
    return replace(split, **parts)


def tempered(model: Predictor, rows: EncodedRows, targets: Floats) -> Predictor:
    """A tuned encoder is too sure of itself on new images (Guo et al., ICML 2017)."""
    count, last = len(model.horizons), len(model.spec.hidden)
    logits = model.outputs(rows.x)[:, :count]
    terms = np.vstack([logits.ravel(), np.tile(np.eye(count), len(rows))])
    weights = rows.outcome.weight.repeat(count)
    fit = fit_logistic(terms, targets[:, :count].ravel(), weights, logits.ravel(), prior=1)
    slope = np.float32(np.clip(1 + fit.coefficients[0], _LEAST_SLOPE, 1))
    scaled = {name: slope * model.weights[name] for name in (f"weight{last}", f"bias{last}")}
    return replace(model, weights=model.weights | scaled)
