"""A study's images as embeddings, which are kept as they are made, by each file's content."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.cohort import Cohort
from equisurv.io.cohort_files import load_cohort
from equisurv.io.files import sha256
from equisurv.io.image_column import refuse_unreadable
from equisurv.io.tensors import load_arrays, save_arrays

SHARD_IMAGES = 256
_READERS = 8

# By file: the vectors, and the causes for those that cannot be read.
Embed = Callable[[Sequence[str]], tuple[dict[str, Floats], dict[str, str]]]


def embed_with_store(files: Sequence[str], embed: Embed, store: Path) -> Iterator[Floats]:
    """Each file's vector. `store` is a folder for one encoder, where a stopped run's work stays."""
    known: dict[str, Floats] = {}
    for arrays, keys in map(load_arrays, sorted(store.glob("[0-9a-f]*.safetensors"))):
        known.update(zip(keys, arrays["vectors"], strict=True))
    faults: dict[str, str] = {}
    with ThreadPoolExecutor(_READERS) as pool:
        for start in range(0, len(files), SHARD_IMAGES):
            shard = files[start : start + SHARD_IMAGES]
            keys = dict(zip(shard, pool.map(_content_key, shard), strict=True))
            wanted = [file for file in shard if keys[file] not in known]
            vectors, own_faults = embed(wanted) if wanted else ({}, {})
            faults |= own_faults
            if new := {keys[file]: vector for file, vector in vectors.items()}:
                name = hashlib.sha256("".join(new).encode()).hexdigest()[:16]
                arrays = {"vectors": np.stack(list(new.values()))}
                save_arrays(store / f"{name}.safetensors", arrays, list(new))
                known |= new
            print(f"{start + len(shard):,} of {len(files):,} images; {len(new)} new", flush=True)
            yield from (known[keys[file]] for file in shard if file not in faults)
    refuse_unreadable(faults, len(files))


def save_embeddings(path: Path, files: Sequence[str], vectors: Floats) -> None:
    names = np.frombuffer(json.dumps(files).encode(), np.uint8)  # too many for the file's header
    save_arrays(path, {"files": names, "vectors": vectors})


def load_embedded_cohort(path: Path, embeddings: Sequence[Path]) -> Cohort:
    """The cohort, with any images as one more covariate."""
    cohort, vectors = load_cohort(path), dict[str, Floats]()
    if not (cohort.about.schema and cohort.about.schema.image):
        return cohort
    for arrays, _ in map(load_arrays, embeddings):
        vectors.update(zip(json.loads(arrays["files"].tobytes()), arrays["vectors"], strict=True))
    column = pd.Series([vectors[file] for file in cohort.extras["image"]])
    covariates = cohort.covariates.assign(**{cohort.about.schema.image: column})
    return replace(cohort, covariates=covariates)


def _content_key(file: str) -> str:
    try:
        return sha256(Path(file))
    except OSError:  # reading its pixels gives the cause
        return file
