import json
import runpy

import numpy as np
import pytest
import timm
import torch
from commands import CHECKOUT
from films import write_encoder
from PIL import Image
from safetensors.torch import save_file

from equisurv.core.errors import InputError
from equisurv.io.files import read_json
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.neural import pretrained
from equisurv.models.neural.pretrained import fetch_encoder

VIT_ARGUMENTS = {"embed_dim": 24, "depth": 1, "num_heads": 2}


def write_vit(directory, size, model_arguments, pretrained_config):
    """Save a small random vision transformer for images of `size`, and return it."""
    torch.manual_seed(0)
    network = timm.create_model("vit_tiny_patch16_224", img_size=size, **VIT_ARGUMENTS)
    save_file(network.state_dict(), directory / "model.safetensors")
    config = {
        "architecture": "vit_tiny_patch16_224",
        "model_args": VIT_ARGUMENTS | model_arguments,
        "num_classes": 1000,
        "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3, "classifier": "head"}
        | pretrained_config,
    }
    (directory / "config.json").write_text(json.dumps(config))
    network.reset_classifier(0)
    return network.eval()


@pytest.mark.parametrize(
    ("size", "model_arguments", "pretrained_config"),
    [
        ((64, 64), {}, {"input_size": [3, 64, 64], "fixed_input_size": True}),
        ((32, 80), {}, {"input_size": [3, 32, 80], "fixed_input_size": True}),
        ((48, 48), {}, {"input_size": [3, 48, 48]}),
        ((48, 48), {"img_size": 48}, {}),
        ((48, 48), {"dynamic_img_size": True}, {"input_size": [3, 48, 48]}),
    ],
)
def test_vit_embeds_at_its_trained_size(tmp_path, size, model_arguments, pretrained_config):
    network = write_vit(tmp_path, size, model_arguments, pretrained_config)
    pixels = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "image.png")
    expected = network(torch.tensor(pixels).permute(2, 0, 1)[None] / 127.5 - 1).detach()
    fetched = fetch_encoder(str(tmp_path))
    fetched.save(tmp_path / "saved.safetensors")
    loaded = ImageEncoder.load(tmp_path / "saved.safetensors")
    np.testing.assert_allclose(loaded.embed([str(tmp_path / "image.png")]), expected, atol=1e-4)
    assert loaded.digest == fetched.digest


@pytest.fixture
def revisions(tmp_path, monkeypatch):
    """Mock the hub with one repository, whose two revisions hold different encoders."""
    directories = {None: write_encoder(tmp_path / "main", is_tiny=True), "refs/pr/7": tmp_path}
    write_vit(tmp_path, (32, 32), {}, {"input_size": [3, 32, 32]})

    def download_file(repository, filename, *, revision=None):
        assert repository == "timm/resnet18.a1_in1k"
        return str(directories[revision] / filename)

    monkeypatch.setattr(pretrained, "hf_hub_download", download_file)
    return directories


@pytest.mark.parametrize("prefix", ["hf-hub:timm/", "hf_hub:timm/", "timm/", ""])
def test_revision_selects_the_weights(revisions, prefix):
    name = f"{prefix}resnet18.a1_in1k"
    pinned = fetch_encoder(f"{name}@refs/pr/7")
    assert pinned.name == f"{name}@refs/pr/7"
    assert pinned.digest == fetch_encoder(str(revisions["refs/pr/7"])).digest
    assert fetch_encoder(name).digest == fetch_encoder(str(revisions[None])).digest != pinned.digest


def test_unknown_revision_is_reported(revisions):
    with pytest.raises(InputError, match=r"@v9' could not be fetched"):
        fetch_encoder("hf-hub:timm/resnet18.a1_in1k@v9")


def test_provenance_records_the_digest(tmp_path):
    encoder = fetch_encoder(str(write_encoder(tmp_path / "my_encoder", is_tiny=True)))
    encoder.save(tmp_path / "encoder.safetensors")
    runpy.run_path(str(CHECKOUT / "scripts/record_provenance.py"))["main"](
        cohorts=[],
        targets=[],
        predictions=[],
        encoder=tmp_path / "encoder.safetensors",
        provenance=tmp_path / "provenance.json",
        names=[],
        config={"encoder": "my_encoder"},
        snakemake="9",
    )
    record = read_json(tmp_path / "provenance.json")
    assert record["encoder"] == {"name": "my_encoder", "digest": encoder.digest}
