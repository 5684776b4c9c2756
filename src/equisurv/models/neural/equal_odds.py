"""Penalties that make predictions, or a representation, say less about the group.

Survivors and cases are told apart by the targets, clipped to lie from 0 to 1: exactly where a row's
status is known, and in part where it is censored.

Each adversary is a ridge regression of the group, solved exactly on every batch. One that is
trained alongside can be outrun without anything having been removed, and leaves early stopping no
objective to go by (Sadeghi, Yu and Boddeti, ICCV 2019, use the same idea).
"""

import torch
from torch import Tensor

from equisurv.models.neural.batch import Batch

_BUMPS = 11
_BUMP_WIDTH = 0.1
_LANDMARKS = 24
_SHARPNESS = 1.5
_RIDGE = 0.01
_TINY = 1e-8


def by_means(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    """The gap between a group's mean prediction and everyone's, among cases and among survivors."""
    gaps, shares = _gaps(values[..., None], batch)
    return _mean_over_groups(gaps[..., 0].abs(), shares)


def by_mmd(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    """Likewise for whole distributions: the maximum mean discrepancy under a Gaussian kernel."""
    gaps, shares = _gaps(_bumps(values), batch)
    return _mean_over_groups((gaps.square().sum(dim=-1) + _TINY).sqrt() - _TINY**0.5, shares)


def by_adversary(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    """How well a smooth function of the prediction recovers the group, given the outcome."""
    recovered = _recovered(
        _bumps(values)[:, None], _classes(batch), batch.membership[:, None, None]
    )
    return recovered.mean(dim=(1, 2))


def from_representation(representation: Tensor, batch: Batch) -> Tensor:
    """How well a smooth function of the representation recovers the group.

    The adversary sees each unit, and each row's nearness to the first few rows of the batch.
    """
    centred = representation - representation.mean(dim=1, keepdim=True)
    # Unit scale, so that shrinking a unit does not hide what it holds.
    scaled = centred * (centred.square().mean(dim=1, keepdim=True) + 1e-4).rsqrt()
    landmarks, lengths = scaled[:, :_LANDMARKS].detach(), scaled.square().sum(dim=2, keepdim=True)
    distances = lengths - 2 * scaled @ landmarks.mT + lengths[:, :_LANDMARKS].detach().mT
    nearness = (distances * (-_SHARPNESS / scaled.shape[2])).exp()
    features = torch.cat([scaled, 3 * nearness], dim=2)
    weights = torch.full_like(scaled[..., 0], 1 / scaled.shape[1])
    return _recovered(features, weights, batch.membership)


def _classes(batch: Batch) -> Tensor:
    """Row weights that sum to 1, with shape (replicas, 2 outcomes, horizons, rows)."""
    target = batch["target"].chunk(2, dim=2)[0] if "competing" in batch else batch["target"]
    survives = target.mT.clamp(0, 1)
    weights = torch.stack([survives, 1 - survives], dim=1)
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=_TINY)


def _bumps(values: Tensor) -> Tensor:
    """Evenly spaced Gaussian bumps, whose inner product is close to a Gaussian kernel."""
    centres = torch.linspace(0, 1, _BUMPS, device=values.device)
    return ((values[..., None] - centres).square() * (-0.5 / _BUMP_WIDTH**2)).exp()


def _gaps(features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each group's mean features less everyone's, and its share of the rows, in each class."""
    weights = _classes(batch)
    in_groups = weights[..., None, :] * batch.membership[:, None, None]
    shares = in_groups.sum(dim=-1)
    contrasts = in_groups / shares[..., None].clamp(min=_TINY) - weights[..., None, :]
    return contrasts @ features[:, None], shares


def _mean_over_groups(gaps: Tensor, shares: Tensor) -> Tensor:
    is_present = shares > 0
    return ((gaps * is_present).sum(dim=-1) / is_present.sum(dim=-1).clamp(min=1)).mean(dim=(1, 2))


def _recovered(features: Tensor, weights: Tensor, membership: Tensor) -> Tensor:
    """The share of the groups' variance that the best ridge regression on `features` explains."""
    roots = weights.sqrt()[..., None]
    x, y = ((each - weights[..., None, :] @ each) * roots for each in (features, membership.mT))
    with torch.no_grad():
        ridge = _RIDGE * torch.eye(x.shape[-1], device=x.device)
        factor = torch.linalg.cholesky_ex(x.mT @ x + ridge).L
        halfway = torch.linalg.solve_triangular(factor, x.mT @ y, upper=False)
        best = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    # At its optimum, the adversary's own movement does not enter the gradient.
    fitted = x @ best
    explained = (fitted * (2 * y - fitted)).sum(dim=(-1, -2))
    explained = explained - _RIDGE * best.square().sum(dim=(-1, -2))
    return explained / y.square().sum(dim=(-1, -2)).clamp(min=1e-4)
