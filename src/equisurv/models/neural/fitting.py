"""Training a spec's networks on several splits, all in one stack."""

from collections.abc import Sequence

import numpy as np
import torch

from equisurv.core.arrays import Ints
from equisurv.models.encoded_rows import Split, SplitTargets
from equisurv.models.image_encoder import CohortImages
from equisurv.models.neural.additive import plan_blocks
from equisurv.models.neural.batch import Examples, Pool
from equisurv.models.neural.ensemble import build_network
from equisurv.models.neural.pruning import PrunedStack, is_worth_pruning
from equisurv.models.neural.stack import Replica, Stack
from equisurv.models.neural.trainer import resolve_device, train
from equisurv.models.spec import ModelSpec
from equisurv.models.trained_weights import OnEpoch, TrainedWeights
from equisurv.stats.partition import in_proportion

_WEIGHTED_VALIDATION_COPIES = 3


def train_networks(
    spec: ModelSpec,
    splits: Sequence[Split],
    targets: Sequence[SplitTargets],
    ensembles: Sequence[tuple[int, float]],
    device: str,
    on_epoch: OnEpoch | None,
    images: CohortImages | None = None,
) -> TrainedWeights:
    """Each of `ensembles` is a place in `splits` and a fairness weight. Fine-tuning takes one."""
    first, hardware = splits[0], resolve_device(device)
    has_terms = spec.network in ("additive", "combined")
    blocks = plan_blocks(first.widths, first.train.x[: spec.batch_size]) if has_terms else []
    # Replicas that differ only in the penalty's weight share a stream, which pairs them.
    replicas = [
        Replica(task, (splits[task].seed, 1 + member), weight)
        for task, weight in ensembles
        for member in range(spec.n_members)
    ]
    is_late = any(
        rows.outcome.has_late_entry for split in splits for rows in split.fitting.values()
    )
    pools = []
    for part in ("train", "validation"):
        examples = [
            _examples(spec, *task, part, is_late) for task in zip(splits, targets, strict=True)
        ]
        sampling = [split.train.outcome.weight for split in splits] if part == "train" else None
        pools.append(Pool(examples, len(first.groups), hardware, sampling))
    network = build_network(spec, first.widths, len(first.horizons), blocks, first.causes)
    name = torch.cuda.get_device_name() if hardware.type == "cuda" else "CPU"
    if spec.fine_tune:
        from equisurv.models.neural.tuning_stack import TuningStack
        from equisurv.models.neural.vision import exact_convolutions

        assert images
        tuning = TuningStack(first, images, device, spec, network, replicas, *pools)
        with exact_convolutions():
            weights, best_epochs = train(tuning, on_epoch)
        weights, encoder = tuning.separated(weights)
        return TrainedWeights(weights, best_epochs, blocks, name, encoder)
    stack = PrunedStack if is_worth_pruning(spec, hardware) else Stack
    weights, best_epochs = train(stack(spec, network, replicas, *pools), on_epoch)
    return TrainedWeights(weights, best_epochs, blocks, name)


def _examples(
    spec: ModelSpec, split: Split, targets: SplitTargets, part: str, has_late_entry: bool
) -> Examples:
    rows = split.fitting[part]
    outcome, table = rows.outcome, rows.outcome.risk_table
    # Only the order of times matters here, and ranks keep it exactly in single precision.
    examples = {
        "x": rows.x,
        "time": table.slot.astype(np.float32),
        "event": outcome.event,
        "group": rows.group,
    }
    if spec.fine_tune:
        examples["index"] = rows.index
    if split.causes > 1:
        examples["competing"] = outcome.competing
    if has_late_entry:
        examples["first"] = table.first.astype(np.float32)
    for kind in spec.target_kinds:
        examples["weight" if kind == "censoring_weights" else "target"] = targets[kind][part]
    if spec.loss == "interval":
        at_risk = np.tile(outcome.time[:, None] > [-np.inf, *split.horizons[:-1]], split.causes)
        examples["weight"] = (at_risk / at_risk.mean()).astype(np.float32)
    if part == "train":
        return examples
    # A file may be sorted, and validation batches are taken in order.
    order: Ints = np.random.default_rng(0).permutation(len(rows))
    if outcome.has_weights:
        order = in_proportion(outcome.weight, _WEIGHTED_VALIDATION_COPIES * len(rows))
    return {name: values[order] for name, values in examples.items()}
