"""Fairness penalties. On any batch, each equals the measure that it targets.

They take predictions of shape (replicas, horizons, rows), and give one value for each replica.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from equisurv.models.neural import equal_odds
from equisurv.models.neural.batch import Batch

_NEVER = 1e30  # a slack that no difference exceeds


def individual(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    return _hinges(values, _cosine_distance(batch, alpha)) / _pairs(values)


def group(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    sizes = batch.membership.sum(dim=2)[:, None]
    means = torch.bmm(values, batch.membership.mT) / sizes.clamp(min=1)
    gaps = (means - values.mean(dim=2, keepdim=True)).abs() * (sizes > 0)
    is_comparison = (sizes > 0).sum(dim=2) > 1
    return (gaps.amax(dim=2) * is_comparison).mean(dim=1)


def censoring_individual(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    return _censored_then_event(values, batch, alpha, within_groups=False)


def censoring_group(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    return _censored_then_event(values, batch, alpha, within_groups=True)


def hazard_individual(values: Tensor, batch: Batch, alpha: float) -> Tensor:
    """Keya et al. (2021): half the mean hinge, on the Euclidean distance of unit-length rows."""
    slack = _cosine_distance(batch, 2 * alpha**2).clamp_(min=0).sqrt_()
    return _hinges(values, slack) / (2 * _pairs(values))


PENALTIES: dict[str, Callable[[Tensor, Batch, float], Tensor]] = {
    "individual": individual,
    "group": group,
    "censoring_individual": censoring_individual,
    "censoring_group": censoring_group,
    "hazard_individual": hazard_individual,
    "hazard_group": group,
    "equal_odds_means": equal_odds.by_means,
    "equal_odds_mmd": equal_odds.by_mmd,
    "equal_odds_adversary": equal_odds.by_adversary,
}


def _censored_then_event(values: Tensor, batch: Batch, alpha: float, within_groups: bool) -> Tensor:
    time, event, censored = batch["time"], batch["event"], batch.censored
    # Infinite stand-ins leave only a censoring as the first of a pair, and an event as the second.
    first, second = time.masked_fill(~censored, torch.inf), time.masked_fill(~event, -torch.inf)
    counts = (first[:, :, None] <= second[:, None]) | (second[:, :, None] >= first[:, None])
    if within_groups:
        codes = batch["group"]
        counts &= codes[:, :, None] == codes[:, None]
    slack = _cosine_distance(batch, alpha).masked_fill_(~counts, _NEVER)
    return _hinges(values, slack) / (event.sum(dim=1) * censored.sum(dim=1)).clamp(min=1)


def _cosine_distance(batch: Batch, scale: float) -> Tensor:
    units = torch.nn.functional.normalize(batch.x, dim=2)
    return torch.bmm(units * -scale, units.mT).add_(scale)


def _pairs(values: Tensor) -> float:
    rows = values.shape[2]
    return max(rows * (rows - 1) / 2, 1)


def _hinges(values: Tensor, slack: Tensor) -> Tensor:
    """The sum over pairs of max(0, |difference| - slack), as a mean over the horizons.

    The sum is linear in the values once the active pairs are known. Finding those outside the
    graph leaves autograd a dot product in place of a rows-by-rows tensor.
    """
    slopes, allowed = [], torch.zeros_like(values[:, 0, 0])
    for fixed in values.detach().unbind(dim=1):  # one horizon's pairs fit in a CPU's cache
        exceeds = (slack + fixed[:, None]).lt_(fixed[..., None])
        slopes.append(exceeds.sum(dim=2) - exceeds.sum(dim=1))
        if not values.requires_grad:  # a training step needs only the gradient, which lacks this
            allowed += exceeds.mul_(slack).sum(dim=(1, 2))
    return ((torch.stack(slopes, dim=1) * values).sum(dim=(1, 2)) - allowed) / values.shape[1]
