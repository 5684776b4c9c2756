"""From a stack of trained networks to a model for each split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.models.baselines import with_baseline
from equisurv.models.encoded_rows import Split, SplitTargets
from equisurv.models.image_encoder import CohortImages
from equisurv.models.predictor import Predictor
from equisurv.models.spec import ModelSpec
from equisurv.models.trained_weights import OnEpoch, SplitFit

_MOST_SHIFT = 2.0


def fit_networks(
    spec: ModelSpec,
    splits: Sequence[Split],
    targets: Sequence[SplitTargets],
    fairness_weights: Sequence[float] | None,
    device: str,
    on_epoch: OnEpoch | None,
    images: CohortImages | None = None,
) -> list[SplitFit]:
    """Splits of one shape, all trained together."""
    from equisurv.models.neural.fitting import train_networks

    ensembles = list(product(range(len(splits)), fairness_weights or [spec.fairness_weight]))
    trained = train_networks(spec, splits, targets, ensembles, device, on_epoch, images)
    fits = []
    members = np.arange(len(trained.best_epochs)).reshape(len(ensembles), -1)
    for (task, weight), own in zip(ensembles, members, strict=True):
        weights = {name: values[own] for name, values in trained.weights.items()}
        split, own_spec = splits[task], replace(spec, fairness_weight=weight)
        if images and trained.tuned_encoder:
            from equisurv.models.fine_tuning import embedded_again, tempered

            split = embedded_again(split, replace(images, encoder=trained.tuned_encoder), device)
        model = with_baseline(Predictor.of(own_spec, split, weights, trained.blocks), split.train)
        if spec.match_mean and spec.predicts_chances:
            if spec.fine_tune:
                model = tempered(model, split.validation, targets[task][spec.targets]["validation"])
            model = replace(model, shift=_shift_to_mean(model, split, targets[task][spec.targets]))
        epochs = trained.best_epochs[own].tolist()
        fits.append(SplitFit(split, model, epochs, trained.device, trained.tuned_encoder))
    return fits


def _shift_to_mean(model: Predictor, split: Split, targets: Mapping[str, Floats]) -> Floats:
    """What makes the mean prediction the mean target, in all the rows that the fit may see.

    Early stopping, dropout and a penalty each leave it a little off.
    """
    from scipy.optimize import brentq  # the paper's many jobs do without it
    from scipy.special import expit

    # A tuned encoder has learnt its training images by heart.
    parts = {"validation": split.validation} if model.spec.fine_tune else split.fitting
    outputs = np.vstack([model.outputs(rows.x) for rows in parts.values()])
    weights = np.concatenate([rows.outcome.weight for rows in parts.values()])
    shares, horizons = weights / weights.sum(), len(model.horizons)
    goals = shares @ np.vstack([targets[part] for part in parts])

    def solve(logits: Floats, shares: Floats, goal: float) -> float:
        reach = shares @ expit(logits - _MOST_SHIFT), shares @ expit(logits + _MOST_SHIFT)
        goal = np.clip(goal, *reach)
        return brentq(lambda by: shares @ expit(logits + by) - goal, -_MOST_SHIFT, _MOST_SHIFT)

    shift = np.zeros(len(goals))
    for column, goal in enumerate(goals):
        first = column - horizons  # a competing event's logit is given no event of interest
        given = expit(outputs[:, first] + shift[first]) if first >= 0 else 1
        shift[column] = solve(outputs[:, column], shares * given, goal)
    return shift
