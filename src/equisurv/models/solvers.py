"""Fitting a model to several splits at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from equisurv.models.encoded_rows import Split, SplitTargets
from equisurv.models.image_encoder import CohortImages
from equisurv.models.linear_regression import fit_linear
from equisurv.models.network_models import fit_networks
from equisurv.models.spec import ModelSpec
from equisurv.models.trained_weights import OnEpoch, SplitFit


def fit_models(
    spec: ModelSpec,
    splits: Sequence[Split],
    targets: Sequence[SplitTargets],
    *,
    fairness_weights: Sequence[float] | None = None,
    device: str = "auto",
    on_epoch: OnEpoch | None = None,
    images: CohortImages | None = None,
) -> Iterator[SplitFit]:
    """A model for each split; of a network, one for each of any `fairness_weights` too."""
    if spec.network == "linear":
        spec = replace(spec, hidden=())
    # The paper's many jobs start sooner without these two.
    if spec.network == "stacked":
        from equisurv.models.super_learner import fit_super_learner

        yield from (fit_super_learner(spec, split, device, on_epoch) for split in splits)
    elif spec.network == "spline":
        from equisurv.models.spline_regression import fit_splines

        yield from (SplitFit(split, fit_splines(spec, split), [0], "CPU") for split in splits)
    elif spec.is_exact:
        yield from (SplitFit(split, fit_linear(spec, split), [0], "CPU") for split in splits)
    elif spec.fine_tune:  # one encoder's activations fill a card
        for split, own_targets in zip(splits, targets, strict=True):
            for weight in fairness_weights or [spec.fairness_weight]:
                yield from fit_networks(
                    spec, [split], [own_targets], [weight], device, on_epoch, images
                )
    else:
        for places in _stacks(splits):
            own = [splits[at] for at in places], [targets[at] for at in places]
            yield from fit_networks(spec, *own, fairness_weights, device, on_epoch)


def fit_without_validation(
    spec: ModelSpec, split: Split, device: str, on_epoch: OnEpoch | None
) -> SplitFit:
    """On all but the test rows, for a model that holds back none."""
    (fit,) = fit_models(spec, [split.without_validation()], [{}], device=device, on_epoch=on_epoch)
    return fit._replace(split=split)


def _stacks(splits: Sequence[Split]) -> list[list[int]]:
    """Settings whose splits have the same shapes share a stack, which changes nobody's training."""
    shapes: dict[str, list[object]] = {}
    for split in splits:
        sizes = len(split.train), len(split.validation), len(split.horizons)
        shapes.setdefault(split.setting, []).append((sizes, split.widths, split.groups))
    stacks: dict[str, list[int]] = {}
    for place, split in enumerate(splits):
        stacks.setdefault(repr(shapes[split.setting]), []).append(place)
    return list(stacks.values())
