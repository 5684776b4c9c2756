"""Turn a table's images into embeddings."""

from pathlib import Path
from typing import Any

import numpy as np

from equisurv.io.image_list import list_images
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.neural.vision import Embedder
from equisurv.studies.user_study.embedding import embed_with_store, save_embeddings


def main(
    *, table: Path, encoder: Path, embeddings: Path, code: str, device: str, **reading: Any
) -> None:
    """`code` is the digest of this step's code, on which the stored vectors depend too."""
    files, pretrained = list_images(table, **reading), ImageEncoder.load(encoder)
    store = encoder.parent / "store" / f"{pretrained.digest}-{code}"
    vectors = embed_with_store(files, Embedder(pretrained, device).embed_readable, store)
    save_embeddings(embeddings, files, np.stack(list(vectors)))
