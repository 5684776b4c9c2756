from dataclasses import replace

import numpy as np
import pytest
import torch
from films import embedded_cohort, write_encoder, write_films

from equisurv.models.model_fitting import fit_model
from equisurv.models.neural.pretrained import fetch_encoder
from equisurv.models.presets import OWN_MODELS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card")

MODELS = [
    {},
    {"penalty": "individual"},
    {"penalty": "equal_odds_mmd", "weighting": "balanced"},
    {"penalty": "representation_adversary", "weighting": "group_dro", "loss": "logistic"},
]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    write_films(folder, 100)
    encoder = fetch_encoder(str(write_encoder(folder / "encoder")))
    return embedded_cohort(folder, encoder, label="ill", images_only=True)


def tuned_risks(films, device, **changes):
    cohort, images = films
    spec = replace(OWN_MODELS["FineTuned"], **changes)
    model = fit_model(spec, cohort, horizons=[0.5], images=images, device=device)
    rows = cohort.covariates.assign(file=list(model.image_encoder.embed(images.files, device)))
    return 1 - model.predictor.survival(model.encoder.encode(rows))


def test_a_card_embeds_as_the_cpu_does(films):
    """A model that was fitted on a card is often used without one."""
    _, images = films
    cpu, cuda = (images.encoder.embed(images.files, device) for device in ("cpu", "cuda"))
    assert np.linalg.norm(cpu - cuda) < 1e-5 * np.linalg.norm(cpu)


@pytest.mark.parametrize("changes", MODELS)
def test_fine_tuning_on_a_card_follows_the_cpu(films, changes):
    cpu, cuda = (tuned_risks(films, each, max_epochs=1, **changes) for each in ("cpu", "cuda"))
    assert np.abs(cpu - cuda).mean() < 1e-3


@pytest.mark.parametrize("changes", MODELS)
def test_fine_tuning_on_a_card_repeats_itself(films, changes):
    runs = [tuned_risks(films, "cuda", max_epochs=3, **changes) for _ in range(2)]
    np.testing.assert_array_equal(*runs)
