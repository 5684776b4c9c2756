"""Fit one model to all of a cohort, and save it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from equisurv.models.image_encoder import CohortImages
from equisurv.models.model_fitting import fit_model
from equisurv.models.saving import save_model
from equisurv.models.spec import ModelSpec
from equisurv.studies.user_study.embedding import load_embedded_cohort


def main(
    *,
    cohort: Path,
    embeddings: list[Path],
    encoder: Path | None,
    description: Path,
    weights: Path,
    name: str,
    spec: dict[str, Any],
    is_trial: bool,
    **options: Any,
) -> None:
    """The two files are one saved model, and are written together."""
    settings, rows = ModelSpec(**spec), load_embedded_cohort(cohort, embeddings)
    settings.refuse_design(rows.outcome, name)
    images = CohortImages.load(cohort, encoder) if encoder else None
    model = fit_model(settings, rows, images=images, **options)
    about = {"is_trial": is_trial} | ({"classes": [0, 1]} if rows.outcome.is_label else {})
    save_model(replace(model, about=model.about | about), description.parent)
    print(f"best epochs {model.about['best_epochs']}")
