"""Fit models to every split, and predict their validation and test rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from equisurv.io.tensors import load_arrays, under
from equisurv.models.encoded_rows import load_splits
from equisurv.models.image_encoder import CohortImages
from equisurv.models.solvers import fit_models, fit_without_validation
from equisurv.models.spec import ModelSpec
from equisurv.models.trained_weights import SplitFit
from equisurv.studies.prediction_files import PredictionFile


def main(
    *,
    splits: Path,
    targets: list[Path],
    cohort: Path | None,
    encoder: Path | None,
    predictions: Path,
    models: list[dict[str, Any]],
    device: str,
    settings: list[str] | None = None,
    keep_models: bool = False,
    cross_groups: bool = False,
    with_probes: bool = False,
    train_on_validation: bool = False,
) -> None:
    """Only fine-tuning needs `cohort` and `encoder`.

    With `train_on_validation`, a model that has no other use for those rows trains on them too.
    """
    images = CohortImages.load(cohort, encoder) if cohort and encoder else None
    used = [split for split in load_splits(splits) if not settings or split.setting in settings]
    used = [split.crossed() for split in used] if cross_groups else used
    stored = {about["kind"]: arrays for arrays, about in map(load_arrays, targets)}
    by_split = [{kind: under(f"{split.key}/", stored[kind]) for kind in stored} for split in used]
    if with_probes:
        from equisurv.models.probes import attribute_aucs  # other jobs do without pandas
    file, names = PredictionFile(), dict[object, str]()
    for model in models:
        name, spec, weights = (
            model["name"],
            ModelSpec(**model["spec"]),
            model.get("fairness_weights"),
        )
        spec.refuse_design(used[0].train.outcome, name)
        if (earlier := names.setdefault((spec, *(weights or ())), name)) != name:
            file.repeat(earlier, name)
            continue
        if train_on_validation and not spec.holds_back_rows:
            fits: Iterator[SplitFit] = (
                fit_without_validation(spec, split, device, log_epoch) for split in used
            )
        else:
            fits = fit_models(
                spec,
                used,
                by_split,
                fairness_weights=weights,
                device=device,
                on_epoch=log_epoch,
                images=images,
            )
        for fit in fits:
            file.add(name, fit, keep_models, attribute_aucs(fit) if with_probes else {})
            print(f"{name}, {fit.split.key}: best epochs {fit.best_epochs}")
    file.save(predictions)


def log_epoch(epoch: int, training: int) -> None:
    import torch  # only a network has epochs, and a Cox model is quicker without this

    threads = torch.get_num_threads()
    print(f"epoch {epoch}: {training} still training, {threads} thread(s)", flush=True)
