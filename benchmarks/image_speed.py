"""Embedding beside a plain timm loop, from the files to the vectors, on two threads.

Run alone, it times both on a card, with the eight threads that the workflow gives to the step.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from timing import Row, timed
from torch.utils.data import DataLoader, Dataset

from equisurv.models.neural.pretrained import fetch_encoder

# The pixels on a side, and the suffix: NIH's as published, and CheXpert's small.
KINDS = {"1,024-pixel PNG": (1024, "png"), "320-pixel JPEG": (320, "jpg")}
BATCH = 32


class Films(Dataset):
    def __init__(self, files: list[str], transform: object) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, place: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[place]).convert("RGB"))


def write_images(folder: Path, count: int, side: int, suffix: str) -> list[str]:
    rng, files = np.random.default_rng(0), []
    for number in range(count):
        cloud = Image.fromarray(
            gaussian_filter(rng.normal(128, 200, (64, 64)), 2).astype(np.float32)
        )
        film = np.asarray(cloud.resize((side, side))) + rng.normal(0, 2, (side, side))
        files.append(str(folder / f"{number}.{suffix}"))
        Image.fromarray(film.clip(0, 255).astype(np.uint8)).save(files[-1], compress_level=1)
    return files


def plain_loop(name: str, files: list[str], workers: int) -> np.ndarray:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device)
    whole = {"crop_pct": 1, "crop_mode": "squash", "interpolation": "bilinear"}
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network) | whole)
    start = "fork" if workers else None  # by default, each worker would import torch again
    loader = DataLoader(
        Films(files, transform), BATCH, num_workers=workers, multiprocessing_context=start
    )
    with torch.inference_mode():
        return torch.cat([network(batch.to(device)).cpu() for batch in loader]).numpy()


def compare(name: str, kind: str, files: list[str], threads: int) -> Row:
    torch.set_num_threads(threads)
    encoder = fetch_encoder(name)
    encoder.embed(files[:8]), plain_loop(name, files[:8], 0)
    mine, theirs = (
        timed(lambda: encoder.embed(files)),
        timed(lambda: plain_loop(name, files, threads)),
    )
    torch.set_num_threads(1)
    distance = np.linalg.norm(mine.result - theirs.result) / np.linalg.norm(theirs.result)
    assert distance < 0.1, distance
    work = f"Embedding {len(files)} {kind} images with {name}"
    return Row(work, "timm with a DataLoader", mine, theirs, 2, f"within {distance:.1%}")


def rows(images: int = 128, threads: int = 2) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for kind, layout in KINDS.items():
            files = write_images(Path(folder), images, *layout)
            for name in ("resnet18.a1_in1k", "densenet121.tv_in1k"):
                yield compare(name, kind, files, threads)


if __name__ == "__main__":
    for row in rows(images=2048, threads=8):
        print(*row.record().values(), sep=" | ", flush=True)
