"""Saved models: a folder with `model.json` and `weights.safetensors`. Neither can hold code."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_GROUP
from equisurv.core.schema import Column, Range, Schema
from equisurv.core.version import __version__
from equisurv.io.files import (
    all_or_nothing,
    check_no_other_results,
    json_columns,
    sha256,
    write_json,
)
from equisurv.io.recommendation_file import read_recommendation
from equisurv.io.sealed import FORMAT_VERSION, is_ours, read_sealed, sealed
from equisurv.io.tensors import load_arrays, save_arrays
from equisurv.models.curve_merging import merge_curve_steps, select_stored_curve_knots
from equisurv.models.encoding import Encoder
from equisurv.models.fitted_model import FittedModel
from equisurv.models.image_encoder import ImageEncoder
from equisurv.models.time_grid import shift_stored_time_grid
from equisurv.models.unpacking import unpack_predictor

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_FORMAT_1_USUAL_SPREADS = 6


def save_model(model: FittedModel, folder: Path) -> None:
    description, weights = folder / DESCRIPTION, folder / WEIGHTS
    is_taken = description.exists() or weights.exists()
    if folder.is_file() or (is_taken and not is_ours(description, "model")):
        raise InputError(f"{folder} holds files that are not a saved model's. Name another folder.")
    check_no_other_results(folder, [DESCRIPTION, WEIGHTS])
    model = _shareable(model)
    arrays, network = model.predictor.pack()
    shapes, importances, images = model.shapes, model.importances, {}
    if model.image_encoder:
        own_arrays, images["image_encoder"] = model.image_encoder.pack()
        arrays |= own_arrays
    with all_or_nothing(folder, [WEIGHTS, DESCRIPTION]) as staging:
        save_arrays(staging / WEIGHTS, arrays)
        content = {
            "written_by": __version__,
            "about": model.about,
            "schema": asdict(model.schema),
            "covariates": model.encoder.to_json(),
            "network": network,
            "weights_sha256": sha256(staging / WEIGHTS),
            "shapes": None if shapes is None else json_columns(shapes),
            "importances": None if importances is None else importances.to_numpy().tolist(),
            **images,
        }
        write_json(staging / DESCRIPTION, sealed("model", FORMAT_VERSION, content))


def open_model(folder: Path) -> FittedModel:
    """A saved model, or the one that a study recommends."""
    if recommendation := read_recommendation(folder):
        folder = folder / "models" / recommendation["model"]
    elif (folder / "models").is_dir() and not (folder / DESCRIPTION).exists():
        raise InputError(
            f"{folder} recommends no model. Run the study to its end, or name a folder in "
            f"{folder / 'models'}."
        )
    content, weights = read_sealed(folder / DESCRIPTION, "model", FORMAT_VERSION), folder / WEIGHTS
    if not weights.is_file() or sha256(weights) != content["weights_sha256"]:
        raise InputError(f"{weights} is damaged or missing: it is not the file that was saved.")
    if content["format"] == 1:
        content = _from_format_1(content)
    encoder = Encoder.from_json(content["covariates"], Schema.from_json(content["schema"]))
    arrays, described = load_arrays(weights)[0], content.get("image_encoder")
    fitted = unpack_predictor(arrays, content["network"])
    image_encoder = described and ImageEncoder.unpack(arrays, described)
    shapes = importances = None
    if content["shapes"] is not None:
        shapes = pd.DataFrame(content["shapes"]).astype({"value": float, "level": "str"})
        shapes = shapes.astype({"lower": float, "upper": float})
    if content["importances"] is not None:
        names = pd.Index(encoder.names, name="covariate")
        importances = pd.DataFrame(content["importances"], names, fitted.horizons)
    return FittedModel(encoder, fitted, shapes, importances, content["about"], image_encoder)


def _shareable(model: FittedModel) -> FittedModel:
    """Return `model` with at least `min_group` patients' events between its curves' knots."""
    predictor = model.predictor
    origin = model.schema.origin
    end = model.about.get("curve_end")
    # Format 1 has no curve_end. Its min_group of 1 is a placeholder, and not the user's choice.
    min_group = MIN_GROUP if end is None else model.schema.min_group
    if predictor.has_interpolated_baseline or min_group == 1:
        return model
    knots = predictor.curve_knots
    if knots is None:
        knots = select_stored_curve_knots(predictor, origin, end, min_group)
        predictor = shift_stored_time_grid(predictor, origin)
    predictor = merge_curve_steps(predictor, knots, origin)
    about = model.about | {"curve_end": float(predictor.baseline.times[-1])}
    return replace(model, predictor=predictor, about=about)


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no schema, and filled in missing and unknown categories alike."""
    covariates, columns = [], []
    for entry in content["covariates"]:
        if "levels" in entry:
            covariates.append(entry | {"unknown": entry["fill"], "shares": []})
            columns.append(Column(entry["name"], "covariate", "category", levels=entry["levels"]))
        else:
            reach = _FORMAT_1_USUAL_SPREADS * entry["scale"]
            usual = Range.around(entry["centre"] - reach, entry["centre"] + reach)
            covariates.append(entry)
            columns.append(Column(entry["name"], "covariate", "number", unit=None, usual=usual))
    is_net_risk = content["about"].get("is_cause_specific", False)
    schema = Schema(columns, censor_other_causes=is_net_risk, min_group=1)
    return content | {"covariates": covariates, "schema": asdict(schema)}
