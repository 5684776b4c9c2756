"""Fitting one model, with its preprocessing and summaries, to all rows of a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from equisurv.core.cohort import Cohort
from equisurv.core.horizons import default_horizons
from equisurv.models.bending import find_bending
from equisurv.models.cohort_summary import summarise
from equisurv.models.collinearity import is_collinear, is_without_events
from equisurv.models.cox_uncertainty import with_inference
from equisurv.models.curve_merging import select_curve_knots
from equisurv.models.encoding import Encoder
from equisurv.models.fitted_model import FittedModel
from equisurv.models.image_encoder import CohortImages
from equisurv.models.separation import find_separated_covariates
from equisurv.models.shape_functions import importances, shape_functions, shuffled_importances
from equisurv.models.solvers import fit_models
from equisurv.models.spec import ModelSpec
from equisurv.models.splitting import split_cohort
from equisurv.models.targets import WEIGHT_FLOOR, build_targets
from equisurv.models.trained_weights import OnEpoch
from equisurv.stats.partition import in_proportion

_IMPORTANCE_ROWS = 20_000


def fit_model(
    spec: ModelSpec,
    cohort: Cohort,
    *,
    horizons: Sequence[float] | None = None,
    validation: float = 0.2,
    seed: int = 0,
    floor: float = WEIGHT_FLOOR,
    device: str = "auto",
    on_epoch: OnEpoch | None = None,
    images: CohortImages | None = None,
) -> FittedModel:
    """Fit to all of a cohort. Networks hold back a share of it to decide when to stop."""
    times = default_horizons(cohort.time).tolist() if horizons is None else horizons
    held_back = validation if spec.holds_back_rows else 0
    (split,) = split_cohort(cohort, [seed], validation=held_back, test=0, times=times)
    targets = {kind: build_targets(kind, split, floor=floor) for kind in spec.target_kinds}
    (fit,) = fit_models(spec, [split], [targets], device=device, on_epoch=on_epoch, images=images)
    split = fit.split
    encoder, patients = Encoder.from_json(split.encoder, cohort.about.schema), cohort.patients
    about: dict[str, Any] = {
        "rows": len(cohort),
        "best_epochs": fit.best_epochs,
        "time_unit": cohort.about.time_unit,
        "has_min_group_events": patients.suffice(cohort.outcome.event),
        "curve_end": float(np.nan_to_num(patients.curve_end(cohort.outcome))),
    }
    if schema := cohort.about.schema:
        about["cohort"] = summarise(cohort, cohort.covariates, schema.with_role("covariate"))
    x, fitted = split.train.x, fit.model
    if spec.penalty:
        about["bending"] = find_bending(fitted, split)
    if spec.has_coefficients:
        outcome, is_repeated = split.train.outcome, is_collinear(encoder, x)
        events = {"undetermined": outcome.event, "competing_undetermined": outcome.competing}
        for key, event in list(events.items())[: split.causes]:
            is_inestimable = is_repeated | is_without_events(encoder, x, event)
            about[key] = list(is_inestimable.index[is_inestimable])
    if spec.has_coefficients or spec.network == "spline":
        about["separated"] = find_separated_covariates(
            encoder, x, split.train.outcome, split.min_group, fitted.weights.get("is_separated")
        )
    if spec.is_exact:
        fitted, inference = with_inference(fitted, split.train, encoder, split.min_group)
        about |= inference
    if split.min_group > 1:
        knots = select_curve_knots(fitted, split.train, cohort.about.time_origin, split.min_group)
        fitted = replace(fitted, curve_knots=knots)
    image_encoder = (fit.tuned_encoder or images.encoder) if images else None
    model = FittedModel(encoder, fitted, about=about, image_encoder=image_encoder)
    if not spec.has_importances:
        return model
    if split.train.outcome.has_weights:  # the average patient is the population's
        x = x[in_proportion(split.train.outcome.weight, len(x))]
    sample = x[np.random.default_rng(0).permutation(len(x))[:_IMPORTANCE_ROWS]]
    if not spec.has_shape_functions:
        return replace(model, importances=shuffled_importances(fitted, encoder, sample))
    fitted = fitted.centred_on(x)
    shapes = shape_functions(fitted, encoder, encoder.encode(cohort.covariates), patients)
    sizes = importances(fitted, encoder, sample)
    return replace(model, predictor=fitted, shapes=shapes, importances=sizes)
