"""The paper's networks as a competent user would write them: one PyTorch loop for each seed."""

import copy
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from equisurv.models.encoded_rows import EncodedRows, Split, SplitTargets
from equisurv.models.spec import ModelSpec


def perceptron(spec: ModelSpec, inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *spec.hidden]):
        layers += [nn.Linear(before, after), nn.SELU() if spec.activation == "selu" else nn.ReLU()]
        layers += [nn.Dropout(spec.dropout)] if spec.dropout else []
    return nn.Sequential(*layers, nn.Linear(spec.hidden[-1], outputs))


class Additive(nn.Module):
    def __init__(self, spec: ModelSpec, columns: int, outputs: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(perceptron(spec, 1, outputs) for _ in range(columns))

    def forward(self, x: Tensor) -> Tensor:
        terms = [part(x[:, column, None]) for column, part in enumerate(self.parts)]
        return torch.stack(terms).sum(dim=0) / len(terms) ** 0.5


def loss_of(spec: ModelSpec, outputs: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    if spec.loss == "cox":
        time, event = rest
        order = time.argsort(descending=True)
        score, event = outputs[order, 0], event[order]
        return ((score.logcumsumexp(dim=0) - score) * event).sum() / event.sum().clamp(min=1)
    survival = outputs.sigmoid()
    loss = (survival - rest[0]).square().mean()
    if spec.penalty:
        units = nn.functional.normalize(x)
        gaps = (survival.T[:, :, None] - survival.T[:, None]).abs()
        hinges = torch.relu(gaps - spec.alpha * (1 - units @ units.T))
        loss = loss + spec.fairness_weight * hinges.mean() * len(x) / max(len(x) - 1, 1)
    return loss


def with_interval(x: np.ndarray, column: int, horizons: int) -> np.ndarray:
    return np.hstack([x, np.tile(np.eye(horizons, dtype=np.float32)[column], (len(x), 1))])


def tensors(
    spec: ModelSpec, split: Split, targets: SplitTargets, part: str, device: str
) -> list[Tensor]:
    rows = split.fitting[part]
    if spec.loss == "cox":
        arrays = [rows.x, rows.outcome.time, rows.outcome.event]
    elif spec.loss == "interval":  # the long form: a row for each patient and interval at risk
        at_risk = [rows.outcome.time > start for start in [-1, *split.horizons[:-1]]]
        values = targets["interval"][part]
        arrays = [
            np.vstack([with_interval(rows.x[at], k, len(at_risk)) for k, at in enumerate(at_risk)]),
            np.vstack([values[at, k, None] for k, at in enumerate(at_risk)]),
        ]
    else:
        arrays = [rows.x, targets[spec.targets][part]]
    return [torch.tensor(array, dtype=torch.float32, device=device) for array in arrays]


def train(
    spec: ModelSpec, split: Split, targets: SplitTargets, seed: int, device: str
) -> Callable[[EncodedRows], np.ndarray]:
    """Fit one network, and return its risk score: higher means sooner."""
    torch.manual_seed(seed)
    data, held_out = (tensors(spec, split, targets, part, device) for part in split.fitting)
    horizons = len(split.horizons)
    build = Additive if spec.network == "additive" else perceptron
    network = build(spec, data[0].shape[1], horizons if spec.loss == "pseudo" else 1).to(device)
    optimiser = torch.optim.Adam(network.parameters(), lr=spec.learning_rate)
    steps = -(-len(split.train) // spec.batch_size)
    lowest, best = np.inf, network.state_dict()
    for _ in range(spec.max_epochs):
        network.train()
        for rows in torch.randperm(len(data[0]), device=device).tensor_split(steps):
            batch = [column[rows] for column in data]
            optimiser.zero_grad()
            loss_of(spec, network(batch[0]), *batch).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            batches = list(zip(*(column.split(256) for column in held_out), strict=True))
            value = float(sum(loss_of(spec, network(batch[0]), *batch) for batch in batches))
        if value < lowest:
            lowest, best = value, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)

    @torch.no_grad()
    def risk(rows: EncodedRows) -> np.ndarray:
        x = with_interval(rows.x, 0, horizons) if spec.loss == "interval" else rows.x
        first = network(torch.tensor(x, device=device))[:, 0].cpu().numpy()
        return first if spec.loss == "cox" else -first

    return risk
