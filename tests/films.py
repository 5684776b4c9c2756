"""Generated images, with a known lesion and a shortcut; and encoders for them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

from equisurv.datasets.own_file import read_own_cohort
from equisurv.models.image_encoder import CohortImages

SIZE = 64


def draw_film(rng, is_ill, has_tube):
    """The lesion is a faint spot in a cloudy field. The tube is a bright line."""
    y, x = np.mgrid[:SIZE, :SIZE]
    film = 110 + 90 * gaussian_filter(rng.normal(size=(SIZE, SIZE)), 3) + rng.normal(0, 10, x.shape)
    if is_ill:
        row, column = rng.integers(16, SIZE - 16, 2)
        film += rng.uniform(10, 50) * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 8)
    if has_tube:
        column = rng.integers(4, 12)
        film[: SIZE // 2, column : column + 2] = 240
    return film.clip(0, 255).astype(np.uint8)


def write_films(folder, patients=300, seed=0, tube_in="B"):
    """Two films of each patient. In the group `tube_in`, and only there, most ill have a tube."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "films").mkdir(parents=True)
    for patient in range(patients):
        group, age = rng.choice(["A", "B"]), rng.integers(30, 90)
        for visit in range(2):
            is_ill = rng.random() < 0.4
            has_tube = is_ill and group == tube_in and rng.random() < 0.9
            name = f"films/SECRET{patient}_{visit}.png"
            Image.fromarray(draw_film(rng, is_ill, has_tube)).save(folder / name)
            time = rng.exponential(8 if is_ill else 40) * np.exp((60 - age) / 40)
            follow_up = rng.uniform(10, 60)
            rows.append(
                (
                    name,
                    patient,
                    group,
                    age,
                    int(is_ill),
                    min(time, follow_up),
                    int(time < follow_up),
                )
            )
    columns = ["file", "patient_id", "group", "age", "ill", "months", "died"]
    table = pd.DataFrame(rows, columns=columns).round(2)
    table.to_csv(folder / "films.csv", index=False)
    return table


def write_encoder(folder, is_tiny=False):
    """resnet18.a1_in1k at the films' own size; or a tiny random one, which needs no download."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    arguments = {"channels": [4, 4, 8, 12], "zero_init_last": False} if is_tiny else {}
    network = timm.create_model("resnet18.a1_in1k", pretrained=not is_tiny, **arguments)
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    known = {
        key: network.pretrained_cfg[key] for key in ("mean", "std", "classifier", "first_conv")
    }
    config = {
        "architecture": "resnet18",
        "model_args": arguments,
        "num_classes": 1000,
        "pretrained_cfg": known | {"input_size": [3, SIZE, SIZE]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def embedded_cohort(folder, encoder, **options):
    """The cohort with its embeddings as a covariate, and what fine-tuning starts from."""
    cohort = read_own_cohort(folder / "films.csv", image="file", protected=["group"], **options)
    images = CohortImages(encoder, list(cohort.extras["image"]))
    covariates = cohort.covariates.assign(file=list(encoder.embed(images.files)))
    return replace(cohort, covariates=covariates), images
