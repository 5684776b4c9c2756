"""Compute one kind of target or weight for every split."""

from pathlib import Path
from typing import Any

from equisurv.io.tensors import save_arrays
from equisurv.models.encoded_rows import load_splits
from equisurv.models.targets import build_targets
from equisurv.stats import prodlim


def main(
    *,
    splits: Path,
    targets: Path,
    kind: str,
    engine: str = "",
    prodlim_max_rows: int = 0,
    **options: Any,
) -> None:
    found = load_splits(splits)
    if engine and found[0].train.outcome.has_weights:
        engine = "native"  # prodlim's jackknife takes no weights
    if engine == "auto":
        is_few = max(len(split.train) for split in found) <= prodlim_max_rows
        engine = "prodlim" if is_few and prodlim.is_available() else "native"
    options |= {"engine": engine} if engine else {}
    arrays = {
        f"{split.key}/{part}": values
        for split in found
        for part, values in build_targets(kind, split, **options).items()
    }
    names = {"native": "the built-in exact jackknife", "": "built-in Cox working models"}
    method = names.get(engine) or prodlim.versions()
    save_arrays(targets, arrays, {"cohort": found[0].cohort, "kind": kind, "method": method})
    print(f"{kind} from {method}")
