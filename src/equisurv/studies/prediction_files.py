"""Models' predictions for the rows that splits held out, between the steps of a study."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from equisurv.core.predictions import Predictions
from equisurv.io.tensors import load_arrays, save_arrays, under
from equisurv.models.encoded_rows import Split, load_splits

if TYPE_CHECKING:
    from equisurv.models.trained_weights import SplitFit


@dataclass(frozen=True)
class HeldOut:
    """`packed` is what `Predictor.unpack` takes, if the model was kept.

    `probe_aucs` say how well its representation tells each attribute, where that was measured.
    """

    split: Split
    validation: Predictions
    test: Predictions
    model: str = ""
    fairness_weight: float = 0.0
    alpha: float = 0.0
    packed: Any = None
    probe_aucs: dict[str, float] = field(default_factory=dict)


@dataclass
class PredictionFile:
    """It names each fit's cohort, split and model, so that no step needs to read its path."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    fits: list[dict[str, Any]] = field(default_factory=list)

    def add(self, name: str, fit: SplitFit, keep_model: bool, probe_aucs: dict[str, float]) -> None:
        number, split, spec = len(self.fits), fit.split, fit.model.spec
        self.arrays[f"{number}/validation"] = fit.model.survival(split.validation.x)
        self.arrays[f"{number}/test"] = fit.model.survival(split.test.x)
        weights, network = fit.model.pack(f"{number}/model/") if keep_model else ({}, None)
        self.arrays |= weights
        weight = 0.0 if "fairness_weight" in spec.idle_settings else spec.fairness_weight
        fields = {
            "model": name,
            "fairness_weight": weight,
            "alpha": spec.alpha,
            "probe_aucs": probe_aucs,
        }
        self.fits.append(
            {
                "cohort": split.cohort,
                "split": split.key,
                "fields": fields,
                "network": network,
                "device": fit.device,
            }
        )

    def repeat(self, name: str, other_name: str) -> None:
        """For a model whose settings equal those of one that has been added."""
        for number, fit in enumerate(list(self.fits)):
            if fit["fields"]["model"] == name:
                own = under(f"{number}/", self.arrays)
                self.arrays |= {f"{len(self.fits)}/{key}": values for key, values in own.items()}
                self.fits.append(fit | {"fields": fit["fields"] | {"model": other_name}})

    def save(self, path: Path) -> None:
        save_arrays(path, self.arrays, self.fits)


def load_held_out(predictions: Iterable[Path], splits: Iterable[Path]) -> list[HeldOut]:
    """Every fit in the files of predictions. `splits` hold one sample of each of their cohorts."""
    known = {(split.cohort, split.key): split for path in splits for split in load_splits(path)}
    found = []
    for arrays, fits in map(load_arrays, predictions):
        for number, fit in enumerate(fits):
            split = known[fit["cohort"], fit["split"]]
            validation, test = (
                Predictions.from_survival(arrays[f"{number}/{part}"], np.array(split.horizons))
                for part in ("validation", "test")
            )
            packed = fit["network"] and (under(f"{number}/model/", arrays), fit["network"])
            found.append(HeldOut(split, validation, test, **fit["fields"], packed=packed))
    return found


def grouped[Key](
    fits: Iterable[HeldOut], key: Callable[[HeldOut], Key]
) -> dict[Key, list[HeldOut]]:
    found: dict[Key, list[HeldOut]] = {}
    for fit in fits:
        found.setdefault(key(fit), []).append(fit)
    return found


def by_model(fits: Iterable[HeldOut]) -> dict[str, list[HeldOut]]:
    return grouped(fits, lambda fit: fit.model)
