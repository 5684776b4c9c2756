"""A weighted mean of the curves of a spline Cox model, networks and a forest.

Van der Laan, Polley and Hubbard, Statistical Applications in Genetics and Molecular Biology 6
(2007). The squared error of doubly robust targets is the Brier score, less a constant, in every
study design.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from equisurv.core.arrays import Floats
from equisurv.core.disclosure import Patients
from equisurv.models.baselines import with_baseline
from equisurv.models.encoded_rows import Split
from equisurv.models.forest import ForestPredictor, as_arrays, grow_trees
from equisurv.models.links import Curves
from equisurv.models.network_models import fit_networks
from equisurv.models.predictor import Predictor
from equisurv.models.presets import SPLINE
from equisurv.models.spec import ModelSpec
from equisurv.models.spline_basis import SplineBasis
from equisurv.models.spline_regression import MANY_TERMS, SplinePredictor, fit_basis, fit_splines
from equisurv.models.targets import build_targets
from equisurv.models.time_grid import select_time_grid, smooth_competing_targets
from equisurv.models.trained_weights import OnEpoch, SplitFit
from equisurv.stats.partition import assign_parts

MEMBERS = ("SplineCox", "networks", "forest")
FOLDS, TREES_IN_A_FOLD = 5, 24
MIN_STACKING_EVENTS = 20  # with fewer, the spline model stands alone
# Past either size, one fold is enough to weigh the members by.
_MANY_ROWS, _MANY_CELLS = 20_000, 2_000_000
_FLEXIBLE_SHARES, _EVENTS_FOR_HALF_OF_THEM = np.array([0.52, 0.25]), 20
_PRIOR_PRECISION = 45.0


@dataclass(frozen=True)
class StackedPredictor(Predictor):
    """`weights["shares"]` weigh `members`, of which all but the first read normal scores."""

    members: Mapping[str, Predictor] = field(default_factory=dict)

    def curves(self, x: Floats, times: Floats | None = None) -> Curves:
        spline, *others = self.members.values()
        assert isinstance(spline, SplinePredictor)
        when, scores = self.horizons if times is None else times, spline.basis.normal_scores(x)
        member_curves = [spline.curves(x, when)]
        member_curves += [member.link.at_times(member.outputs(scores), when) for member in others]
        total = sum(
            share * np.array(each)
            for share, each in zip(self.weights["shares"], member_curves, strict=True)
        )
        return Curves(*np.clip(total, 0, 1))

    def score(self, x: Floats) -> Floats:
        return 1 - self.survival(x).mean(axis=1)

    def converted(self, convert: Callable[[Predictor], Predictor]) -> Predictor:
        members = {name: convert(each) for name, each in self.members.items()}
        return replace(self, members=members, baseline=members[MEMBERS[0]].baseline)

    def pack(self, prefix: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, about = super().pack(prefix)
        about["members"] = []
        for name, member in self.members.items():
            own_arrays, own_about = member.pack(f"{prefix}{name}/")
            arrays |= own_arrays
            about["members"].append(own_about | {"name": name})
        return arrays, about


def fit_super_learner(
    spec: ModelSpec, split: Split, device: str, on_epoch: OnEpoch | None
) -> SplitFit:
    """The folds' networks and trees are kept as they are. The spline model is fitted again."""
    rows, basis, cox = split.train, fit_basis(split), replace(SPLINE, ties=spec.ties)
    grid = select_time_grid(split)
    gridded = replace(split, horizons=grid.tolist(), validation=rows.take(slice(0)))
    members, epochs, hardware = [fit_splines(cox, split, basis)], list[int](), "CPU"
    weights: dict[str, np.ndarray] = {"shares": np.ones(1)}
    patients = Patients(rows.clusters, split.min_group)
    events = min(patients.count(rows.outcome.event), patients.count(np.arange(len(rows))) // 2)
    if events >= patients.fewest(MIN_STACKING_EVENTS) and len(grid):
        targets = build_targets("doubly_robust", gridded)["train"]
        fold = assign_parts(rows.outcome.cause, [1 / FOLDS] * FOLDS, split.seed, rows.clusters)
        is_large = len(rows) > _MANY_ROWS or rows.x.size > _MANY_CELLS
        held_out = [fold == each for each in range(1 if is_large else FOLDS)]
        splines = [fit_splines(cox, each, basis) for each in _folds(gridded, held_out)]
        flexible = _fit_flexible(spec, gridded, basis, targets, held_out, device, on_epoch)
        # At the same times as the spline model's baseline, so that both can have the same knots.
        network = replace(flexible.members[0], horizons=members[0].horizons)
        baseline = with_baseline(network, rows).baseline
        members += [replace(member, baseline=baseline) for member in flexible.members]
        predicted = [
            [model.survival(rows.x[at]) for model, at in zip(splines, held_out, strict=True)],
            *flexible.predicted,
        ]
        order = np.concatenate([np.flatnonzero(each) for each in held_out])
        errors = (
            np.array([np.vstack(each) for each in predicted])
            - targets[order, : len(gridded.horizons)]
        )
        trust = events / (events + _EVENTS_FOR_HALF_OF_THEM + len(split.widths) / 2)
        weights = {"shares": choose_shares(errors, rows.outcome.weight[order], trust)}
        epochs, hardware = flexible.best_epochs, flexible.device
    model = StackedPredictor.of(spec, split, weights)
    named = dict(zip(MEMBERS, members, strict=False))
    return SplitFit(
        split, replace(model, members=named, baseline=members[0].baseline), epochs, hardware
    )


def member_shares(model: Predictor) -> dict[str, float]:
    return dict.fromkeys(MEMBERS, 0.0) | dict(
        zip(MEMBERS, model.weights["shares"].tolist(), strict=False)
    )


def choose_shares(errors: Floats, weights: Floats, trust: float) -> Floats:
    """The shares of least Brier score, drawn toward a prior with so much `trust` in flexibility.

    `errors` are the members', with shape (members, rows, times).
    """
    flexible = _FLEXIBLE_SHARES * trust
    prior, count = np.append(1 - flexible.sum(), flexible), len(errors)
    scaled = (errors * np.sqrt(weights)[:, None]).reshape(count, -1).T
    # A row's errors at different times mostly repeat each other, and are worth about two.
    noise = np.mean(scaled**2) * errors.shape[2] / 2 * np.mean(weights**2) / weights.mean() ** 2
    root, pull = np.linalg.qr(scaled / np.sqrt(noise + 1e-12), mode="r"), np.sqrt(_PRIOR_PRECISION)
    firmly = 1e3 * (pull + np.abs(root).max())  # holds their sum at 1
    system = np.vstack([root, pull * np.eye(count), np.full(count, firmly)])
    shares = nnls(system, np.concatenate([np.zeros(count), pull * prior, [firmly]]))[0]
    return shares / shares.sum()


@dataclass(frozen=True)
class _Flexible:
    """The networks and the forest, with each one's survival in each fold's held-out rows.

    The members have the first fold's baseline.
    """

    members: list[Predictor]
    predicted: list[list[Floats]]
    best_epochs: list[int]
    device: str


def _fit_flexible(
    spec: ModelSpec,
    split: Split,
    basis: SplineBasis,
    targets: Floats,
    held_out: Sequence[np.ndarray],
    device: str,
    on_epoch: OnEpoch | None,
) -> _Flexible:
    split = replace(split, train=replace(split.train, x=basis.normal_scores(split.train.x)))
    folds = _folds(split, held_out)
    parts = [{"train": targets[~at], "validation": targets[at]} for at in held_out]
    network = replace(spec, network="combined" if len(split.widths) <= MANY_TERMS else "mlp")
    fits = fit_networks(
        network, folds, [{"doubly_robust": each} for each in parts], None, device, on_epoch
    )
    networks = [fit.model for fit in fits]
    joined = {
        name: np.concatenate([each.weights[name] for each in networks])
        for name in networks[0].weights
    }
    shift = np.mean([each.shift for each in networks], axis=0) if spec.match_mean else None
    bagged = replace(networks[0], weights=joined, shift=shift)

    count = TREES_IN_A_FOLD if len(folds) > 1 else 2 * TREES_IN_A_FOLD
    trees = [
        grow_trees(fold, smooth_competing_targets(fold, part["train"]), count)
        for fold, part in zip(folds, parts, strict=True)
    ]
    *forests, whole = (
        replace(ForestPredictor.of(network, split, as_arrays(each)), baseline=bagged.baseline)
        for each in [*trees, [tree for own in trees for tree in own]]
    )
    predicted = [
        [model.survival(each.validation.x) for model, each in zip(models, folds, strict=True)]
        for models in (networks, forests)
    ]
    epochs = [epoch for fit in fits for epoch in fit.best_epochs]
    return _Flexible([bagged, whole], predicted, epochs, fits[0].device)


def _folds(split: Split, held_out: Sequence[np.ndarray]) -> list[Split]:
    rows = split.train
    return [
        replace(
            split,
            seed=(split.seed * FOLDS + fold) % 2**32,
            train=rows.take(~at),
            validation=rows.take(at),
        )
        for fold, at in enumerate(held_out)
    ]
