"""Getting a timm encoder from Hugging Face, or from a folder."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import constants, hf_hub_download

from equisurv.core.errors import InputError
from equisurv.core.names import DEFAULT_ENCODER
from equisurv.io.files import read_json
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.neural.vision import Embedder

CONFIG, WEIGHTS = "config.json", "model.safetensors"
# Some caching proxies have users set HF_HUB_ETAG_TIMEOUT to decades, which overflows `select`.
MAX_TIMEOUT_SECONDS = 86_400
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)


def fetch_encoder(name: str) -> ImageEncoder:
    """Load an encoder, and check that it embeds an image.

    `name` is a timm model name, a repository such as timm/resnet18.a1_in1k, or a directory's
    absolute path. The first two may have the prefix `hf-hub:` and the suffix `@revision`.
    """
    is_local = Path(name).is_absolute()
    directory = Path(name) if is_local else _download(name)
    if not ((directory / CONFIG).is_file() and (directory / WEIGHTS).is_file()):
        raise InputError(
            f"The encoder's folder {directory} must hold timm's {CONFIG} and {WEIGHTS}."
        )
    try:
        encoder = _load_encoder(directory, directory.name if is_local else name)
        _embed_blank_image(encoder)
    except InputError:
        raise
    except Exception as error:  # timm, torch and safetensors each have errors of their own
        cause = f"{type(error).__name__}: {str(error).partition('\n')[0]}"
        raise InputError(f"'{name}' is not an encoder that timm can load. {cause}") from None
    return encoder


def _load_encoder(directory: Path, name: str) -> ImageEncoder:
    config = read_json(directory / CONFIG)
    arguments = _resolve_model_arguments(config)
    headless_arguments: dict[str, Any] = arguments | {"num_classes": 0}
    network = timm.create_model(f"local-dir:{directory}", pretrained=True, **headless_arguments)
    inputs = timm.data.resolve_model_data_config(network)
    channel_count, *size = inputs["input_size"]
    if channel_count != 3:
        raise InputError(f"'{name}' takes {channel_count} channels. Use an encoder that takes 3.")
    return ImageEncoder(
        name,
        config["architecture"],
        arguments,
        list(timm.layers.to_2tuple(arguments.get("img_size", size))),
        list(inputs["mean"]),
        list(inputs["std"]),
        {key: values.numpy() for key, values in network.state_dict().items()},
    )


def _resolve_model_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """Return `model_args`, with `img_size` if the architecture is built for one input size.

    A saved encoder is rebuilt from these arguments, without its `pretrained_cfg`.
    """
    arguments = config.get("model_args") or {}
    pretrained_config = config.get("pretrained_cfg", config)  # older files are not nested
    default_config = timm.models.get_pretrained_cfg(config["architecture"])
    has_fixed_size = pretrained_config.get("fixed_input_size") or (
        default_config and default_config.fixed_input_size
    )
    if has_fixed_size and pretrained_config.get("input_size"):
        return {"img_size": pretrained_config["input_size"][1:]} | arguments
    return arguments


@torch.no_grad()
def _embed_blank_image(encoder: ImageEncoder) -> None:
    embedder = Embedder(encoder, "cpu")
    embedder.network(embedder.inputs(np.zeros((1, *encoder.size, 3), np.uint8)))


def _download(name: str) -> Path:
    repository, _, revision = name.removeprefix("hf-hub:").removeprefix("hf_hub:").partition("@")
    try:
        if "/" not in repository:
            known = timm.models.get_pretrained_cfg(repository)
            repository = (known and known.hf_hub_id) or f"timm/{repository}"
        hf_hub_download(repository, CONFIG, revision=revision or None)
        return Path(hf_hub_download(repository, WEIGHTS, revision=revision or None)).parent
    except Exception as error:  # those of timm, the hub and the network
        raise InputError(
            f"The encoder '{name}' could not be fetched from Hugging Face "
            f"({type(error).__name__}). Give a name of timm's, such as {DEFAULT_ENCODER}; or, with "
            f"no network, a folder with its {CONFIG} and {WEIGHTS}."
        ) from None
