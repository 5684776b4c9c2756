"""A stack of replicas that take their optimisation steps together."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from equisurv.models.neural.batch import Batch, Pool
from equisurv.models.neural.networks import Network, Output, Weights
from equisurv.models.neural.objective import Objective
from equisurv.models.spec import ModelSpec

_MASK_POOL = 1 << 16
_VALIDATION_BATCH = 256
_STEPS_BEFORE_CAPTURE = 2


@dataclass(frozen=True)
class Replica:
    """One network: which of the data sets it fits, its random stream and its penalty's weight."""

    task: int
    stream: tuple[int, ...]
    fairness_weight: float


class Stack:
    """The replicas that are still training. `ids` gives their places among all replicas."""

    def __init__(
        self,
        spec: ModelSpec,
        network: Network,
        replicas: Sequence[Replica],
        train: Pool,
        validation: Pool,
    ) -> None:
        self.spec, self.network, self.replicas = spec, network, replicas
        self.train, self.validation, self.device = train, validation, train.device
        self.ids = np.arange(len(replicas))
        self.rngs = [np.random.default_rng(replica.stream) for replica in replicas]
        drawn = [
            self._initial(network, rng, train.mean_logits[each.task])
            for rng, each in zip(self.rngs, replicas, strict=True)
        ]
        self.weights = {
            name: self._upload(np.stack([each[name] for each in drawn])).requires_grad_()
            for name in drawn[0]
        }
        self.moments = [[torch.zeros_like(w) for w in self.weights.values()] for _ in range(2)]
        self.counts = [torch.zeros((), device=self.device) for _ in self.weights]
        self.averages = [w.detach().clone() for w in self.weights.values() if spec.averaging]
        self.objective = Objective(
            spec,
            self._upload(np.array([each.fairness_weight for each in replicas], dtype=np.float32)),
            torch.zeros(len(replicas), train.groups, device=self.device),
        )
        self.masks = self._draw_masks() if spec.dropout and spec.hidden else None
        self._replay: Callable[[Tensor], None] | None = None
        self._eager_steps = 0

    @property
    def current(self) -> Weights:
        """The weights to judge and keep: the running average, if there is one."""
        values = self.averages or [weight.detach() for weight in self.weights.values()]
        return dict(zip(self.weights, values, strict=True))

    @property
    def tasks(self) -> list[int]:
        return [self.replicas[index].task for index in self.ids.tolist()]

    def snapshot(self) -> Weights:
        """The current weights, laid out as they are saved."""
        return self.current

    def run_epoch(self) -> None:
        for draw in self._draw_epoch():
            if self.device.type != "cuda":
                self._step(draw)
            elif self._eager_steps < _STEPS_BEFORE_CAPTURE:
                _warm_up(self._step, draw)
                self._eager_steps += 1
            else:
                self._replay = self._replay or _capture(self._step, draw)
                self._replay(draw)

    @torch.no_grad()
    def validation_objective(self) -> np.ndarray:
        """The objective on even batches that cover each replica's validation rows."""
        tasks = self.tasks
        most = min(max(self.validation.sizes), self.spec.rows_per_epoch or sys.maxsize)
        count = -(-most // max(self.spec.batch_size, _VALIDATION_BATCH))
        places = np.arange(count * -(-most // count)).reshape(count, 1, -1)
        sizes, starts = np.take(self.validation.sizes, tasks), self.validation.starts[tasks]
        rows, weights = self._upload(places % sizes[:, None] + starts[:, None]), self.current
        batches = (Batch(self.validation, each) for each in rows)
        scored = ((self._forward(weights, batch), batch) for batch in batches)
        return self.objective.on_validation(scored).cpu().numpy()

    def keep(self, is_kept: np.ndarray) -> None:
        """Drop the other replicas, so that they cost nothing from here on."""
        self.ids, kept = self.ids[is_kept], self._upload(np.flatnonzero(is_kept))
        self.weights = {name: w.detach()[kept].requires_grad_() for name, w in self.weights.items()}
        self.moments = [[moment[kept] for moment in moments] for moments in self.moments]
        self.averages = [average[kept] for average in self.averages]
        self.objective = self.objective.of(kept)
        self._replay, self._eager_steps = None, 0

    def _initial(self, network: Network, *given: Any) -> dict[str, np.ndarray]:
        return network.initial(*given)

    def _forward(self, weights: Weights, batch: Batch, keep: Tensor | None = None) -> Output:
        return self.network(weights, batch.x, keep)

    def _step(self, draw: Tensor) -> None:
        batch, keep = Batch(self.train, draw[0]), None
        if self.masks is not None:
            keep = self.masks.index_select(0, draw[1].flatten()).view(*batch.rows.shape, -1)
        total = self.objective.on_batch(self._forward(self.weights, batch, keep), batch).sum()
        weights = list(self.weights.values())
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(total, weights)]
        with torch.no_grad():
            # The function, unlike the Adam class, does not import torch's compiler (a second).
            adam(
                weights,
                gradients,
                self.moments[0],
                self.moments[1],
                [],
                self.counts,
                fused=True,
                capturable=self.device.type == "cuda",
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.spec.learning_rate,
                weight_decay=self.spec.weight_decay,
                eps=1e-8,
                maximize=False,
            )
            if self.averages:
                # The average starts short, so that it soon forgets the random starting weights.
                share = (9 / (self.counts[0] + 9)).clamp_(min=1 - self.spec.averaging)
                for average, weight in zip(self.averages, weights, strict=True):
                    average.lerp_(weight, share)

    def _draw_epoch(self) -> Tensor:
        """Rows and dropout windows, with shape (steps, 2, replicas, batch size).

        The last batch is topped up from the first, so that all steps have one shape.
        """
        size = min(self.spec.batch_size, *self.train.sizes)
        steps = -(-min(max(self.train.sizes), self.spec.rows_per_epoch or sys.maxsize) // size)
        draws = np.empty((steps, 2, len(self.ids), size), dtype=np.int32)
        for place, index in enumerate(self.ids.tolist()):
            rng, task = self.rngs[index], self.replicas[index].task
            if self.spec.weighting in ("balanced", "group_dro"):
                rows = rng.choice(self.train.sizes[task], (steps, size), p=self.train.balance[task])
            elif self.train.is_weighted:
                rows = rng.choice(self.train.sizes[task], (steps, size), p=self.train.chances[task])
            else:
                rows = np.resize(rng.permutation(self.train.sizes[task]), (steps, size))
            draws[:, 0, place] = self.train.starts[task] + rows
            windows = rng.integers(_MASK_POOL, size=(steps, size))
            draws[:, 1, place] = index * (_MASK_POOL + sum(self.spec.hidden)) + windows
        return self._upload(draws)

    def _draw_masks(self) -> Tensor:
        """Each row's dropout mask is a random window on its replica's long random sequence.

        Copying a window costs a fraction of drawing one, and is the same on every device.
        """
        units = sum(self.spec.hidden)
        is_kept = np.arange(_MASK_POOL + units) >= self.spec.dropout * (_MASK_POOL + units)
        values = (is_kept / is_kept.mean()).astype(np.float32)
        sequences = np.concatenate([rng.permutation(values) for rng in self.rngs])
        return self._upload(sequences).unfold(0, units, 1)

    def _upload(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)


def _warm_up(step: Callable[[Tensor], None], draw: Tensor) -> None:
    """A real step, on a side stream, as torch requires before a graph is captured."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(draw)
    torch.cuda.current_stream().wait_stream(side)


def _capture(step: Callable[[Tensor], None], example: Tensor) -> Callable[[Tensor], None]:
    """Record a step as a CUDA graph, since launching its kernels takes most of the time."""
    slot, graph = example.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(slot)

    def replay(draw: Tensor) -> None:
        slot.copy_(draw)
        graph.replay()

    return replay
