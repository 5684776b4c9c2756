"""The one training loop: epochs, early stopping and the best weights, for each replica."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from equisurv.core.errors import InputError, suggestion
from equisurv.models.neural.stack import Stack
from equisurv.models.trained_weights import OnEpoch

DEVICES = ("auto", "cpu", "cuda")


def resolve_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"Unknown device {name!r}. {suggestion(str(name), DEVICES)}")
    has_card = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not has_card:
        cause = "finds no usable card" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"The device is 'cuda', but torch {torch.__version__} {cause}. "
            "Use 'auto' or 'cpu', or install PyPI's torch on a Linux machine with a card."
        )
    return torch.device("cuda" if has_card else "cpu")


def train(
    stack: Stack, on_epoch: OnEpoch | None = None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The weights from each replica's best epoch, and those epochs."""
    spec, count = stack.spec, len(stack.ids)
    best = {name: weight.clone() for name, weight in stack.current.items()}
    lowest, best_epochs = np.full(count, np.inf), np.zeros(count, dtype=int)
    # Once glibc has freed a block this large, it keeps each step's memory for the next.
    np.empty(30 << 20, dtype=np.uint8)
    with _flushing_denormals(), torch.enable_grad():
        for epoch in range(1, spec.max_epochs + 1):
            stack.run_epoch()
            values = stack.validation_objective()
            if not np.isfinite(values).all():
                raise InputError(
                    f"The loss stopped being finite in epoch {epoch}. Lower learning_rate or "
                    "fairness_weight, and look for extreme values among the covariates."
                )
            improved = np.flatnonzero(values < lowest[stack.ids])
            current = stack.snapshot() if len(improved) else {}
            for place in improved:
                index = stack.ids[place]
                lowest[index], best_epochs[index] = values[place], epoch
                for name, weight in current.items():
                    best[name][index] = weight[place]
            is_going = epoch - best_epochs[stack.ids] < (spec.patience or np.inf)
            if on_epoch:
                on_epoch(epoch, int(is_going.sum()))
            if not is_going.any():
                break
            if not is_going.all():
                stack.keep(is_going)
    return {name: weight.cpu().numpy() for name, weight in best.items()}, best_epochs


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's moments for dead units decay into denormal numbers, which many CPUs crawl through."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
