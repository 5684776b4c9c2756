"""The stacked trainer beside plain PyTorch loops, for the same seeds, batches and epochs.

Run alone, it times both on a card, on a simulated cohort of FLChain's size.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import plain_loops
import torch
import yaml
from timing import Row, timed

from equisurv.core.cohort import Cohort
from equisurv.datasets.public import load_flchain, load_support
from equisurv.datasets.simulated import simulate_seer
from equisurv.metrics import cumulative_dynamic_auc
from equisurv.models.encoded_rows import Split
from equisurv.models.solvers import fit_models
from equisurv.models.spec import ModelSpec
from equisurv.models.splitting import split_cohort
from equisurv.models.targets import build_targets
from equisurv.studies.location import ROOT

MODELS = yaml.safe_load((ROOT / "config.yaml").read_text())["models"]


def compare(
    model: str,
    name: str,
    cohort: Cohort,
    target: float,
    *,
    epochs: int,
    members: int = 1,
    device: str = "cpu",
) -> Row:
    spec = ModelSpec(
        **MODELS[model] | {"max_epochs": epochs, "patience": None, "n_members": members}
    )
    splits = split_cohort(cohort, range(1 if members > 1 else 5), validation=0.16, test=0.2)
    targets = [{kind: build_targets(kind, split) for kind in spec.target_kinds} for split in splits]

    def ours(spec: ModelSpec) -> list[np.ndarray]:
        fits = list(fit_models(spec, splits, targets, device=device))
        return [-fit.model.survival(fit.split.test.x)[:, 0] for fit in fits]

    def plain(spec: ModelSpec) -> list[np.ndarray]:
        return [
            np.mean(
                [
                    plain_loops.train(spec, split, own, split.seed + n, device)(split.test)
                    for n in range(spec.n_members)
                ],
                axis=0,
            )
            for split, own in zip(splits, targets, strict=True)
        ]

    warm_up = replace(spec, max_epochs=1, n_members=1)
    ours(warm_up), plain_loops.train(warm_up, splits[0], targets[0], 0, device)
    mine, theirs = timed(lambda: ours(spec)), timed(lambda: plain(spec))
    scores = [np.mean(list(map(_auc, splits, run.result, strict=True))) for run in (mine, theirs)]
    assert scores[0] > scores[1] - 0.01, scores
    replicas = f"{members} members" if members > 1 else "5 seeds"
    work = f"{model} on {name}, {replicas}, {epochs} epochs"
    return Row(
        work, "plain PyTorch loops", mine, theirs, target, "AUC {:.3f} and {:.3f}".format(*scores)
    )


def _auc(split: Split, risk: np.ndarray) -> float:
    survival = 1 - risk.argsort().argsort() / len(risk)
    return cumulative_dynamic_auc(
        split.test.outcome.time, split.test.outcome.event, survival, split.horizons[0]
    )


def rows() -> Iterator[Row]:
    flchain = load_flchain()
    yield compare("FIDP", "FLChain", flchain, 5, epochs=20)
    yield compare("FIPNAM", "FLChain", flchain, 10, epochs=10)
    yield compare("FIPNAM", "SUPPORT", load_support(after_baseline=True), 4, epochs=2, members=20)
    yield compare("DCPH", "FLChain", flchain, 3, epochs=30)
    yield compare("DNNSurv", "FLChain", flchain, 3, epochs=30)


def cuda_rows() -> Iterator[Row]:
    cohort = simulate_seer(6521)
    for model, epochs, members in [
        ("FIDP", 20, 1),
        ("FIPNAM", 10, 1),
        ("FIPNAM", 5, 20),
        ("DCPH", 20, 1),
    ]:
        yield compare(
            model, "6,521 simulated rows", cohort, 4, epochs=epochs, members=members, device="cuda"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for row in cuda_rows():
        print(*row.record().values(), sep=" | ", flush=True)
