"""The rows that a stack trains on, held on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

# Arrays with one entry for each row: x, time, event, group, and for some losses target and weight.
# Some designs add competing, and first: the rank of the first time at which the row is at risk.
Examples = dict[str, np.ndarray]


class Pool:
    """Several sets of examples end to end, so that one lookup serves all replicas.

    Rows are drawn in proportion to their `sampling` weights, which so weigh every loss and penalty.
    """

    def __init__(
        self,
        sets: Sequence[Examples],
        groups: int,
        device: torch.device,
        sampling: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.sizes = [len(examples["x"]) for examples in sets]
        self.starts = np.cumsum([0, *self.sizes[:-1]])
        self.groups, self.device = groups, device
        self._codes = [examples["group"] for examples in sets]
        self._sampling = sampling or list(map(np.ones, self.sizes))
        self.is_weighted = any(map(np.ptp, self._sampling))
        self.mean_logits = list(map(_mean_logit, sets, self._sampling, strict=True))
        self.columns = {
            # Rows of an array that lies column by column are looked up ten times as slowly.
            name: torch.from_numpy(np.concatenate([each[name] for each in sets]))
            .contiguous()
            .to(device)
            for name in sets[0]
        }

    def spanning_rows(self, count: int) -> Tensor:
        """For each set, rows that run through the quantiles of every column."""
        sets = self.columns["x"].split(self.sizes)
        return torch.stack(
            [x.sort(dim=0).values[torch.linspace(0, len(x) - 1, count).long()] for x in sets]
        )

    @cached_property
    def chances(self) -> list[np.ndarray]:
        """For each set, the chances of drawing its rows."""
        return [each / each.sum() for each in self._sampling]

    @cached_property
    def balance(self) -> list[np.ndarray]:
        """Likewise, but making all groups equally common."""
        pairs = zip(self._codes, self._sampling, strict=True)
        weights = [own / np.bincount(codes, own)[codes] for codes, own in pairs]
        return [each / each.sum() for each in weights]


@dataclass
class Batch:
    """Some rows for each replica. A column is looked up only if the objective asks for it."""

    pool: Pool
    rows: Tensor  # shape (replicas, batch size)

    def __getitem__(self, name: str) -> Tensor:
        column = self.pool.columns[name]
        return column.index_select(0, self.rows.flatten()).view(*self.rows.shape, *column.shape[1:])

    def __contains__(self, name: str) -> bool:
        return name in self.pool.columns

    @cached_property
    def x(self) -> Tensor:
        return self["x"]

    @property
    def first(self) -> Tensor | None:
        return self["first"] if "first" in self.pool.columns else None

    @property
    def censored(self) -> Tensor:
        return ~(self["event"] | self["competing"]) if "competing" in self else ~self["event"]

    @cached_property
    def membership(self) -> Tensor:
        """Shape (replicas, groups, rows): 1 where the row is in the group."""
        groups = torch.arange(self.pool.groups, device=self.rows.device)
        return (self["group"][:, None] == groups[:, None]).float()


def _mean_logit(examples: Examples, sampling: np.ndarray) -> np.ndarray:
    """Where outputs start. From 0, Adam overshoots a mean near 1, and saturates the sigmoid."""
    if "target" not in examples:
        return np.zeros(1)
    weights = (examples.get("weight", np.ones(examples["target"].shape)) + 1e-9) * sampling[:, None]
    mean = np.average(examples["target"], axis=0, weights=weights).clip(0.01, 0.99)
    if "competing" in examples:
        without_event, event_free = np.split(mean, 2)
        mean = np.append(without_event, (event_free / without_event).clip(0.01, 0.99))
    return np.log(mean / (1 - mean))
