"""From each row's loss to one loss for each replica, giving the worst served more weight."""

import torch
from torch import Tensor

_GROUP_STEP = 0.05


def group_means(losses: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's mean loss, and whether it has any rows; both (replicas, groups)."""
    sizes = membership.sum(dim=2)
    return torch.bmm(membership, losses[..., None])[..., 0] / sizes.clamp(min=1), sizes > 0


def group_dro(losses: Tensor, membership: Tensor, log_weights: Tensor) -> Tensor:
    """Raise the weights of the groups that do worst, in place, and return the weighted loss.

    Sagawa, Koh, Hashimoto and Liang, ICLR 2020.
    """
    means, is_present = group_means(losses, membership)
    with torch.no_grad():
        typical = means.sum(dim=1, keepdim=True) / is_present.sum(dim=1, keepdim=True)
        log_weights.add_((means - typical) * is_present, alpha=_GROUP_STEP)
        weights = log_weights.masked_fill(~is_present, -torch.inf).softmax(dim=1)
    return (weights * means).sum(dim=1)


def chi_square(losses: Tensor, radius: Tensor) -> Tensor:
    """The largest mean loss under any reweighting w of the rows with mean((w - 1)^2) / 2 <= radius.

    The worst weights are linear in the loss on the k worst rows, and zero on the rest. Each k has a
    closed form, and the answer is the largest of those whose weights are not negative.

    Duchi and Namkoong, Annals of Statistics 49 (2021); for survival, Hu and Chen, ML4H 2022.
    """
    ordered = losses.sort(dim=1, descending=True).values.double()
    counts = torch.arange(1, losses.shape[1] + 1, device=losses.device)
    means = ordered.cumsum(dim=1) / counts
    spreads = (ordered.square().cumsum(dim=1) / counts - means.square()).clamp(min=1e-14).sqrt()
    room = (1 + 2 * radius[:, None].double()) * counts / losses.shape[1] - 1
    tilt = room.clamp(min=0).sqrt()
    is_feasible = (room >= 0) & (tilt * (means - ordered) <= spreads)
    return (means + tilt * spreads).masked_fill(~is_feasible, -torch.inf).amax(dim=1).float()
