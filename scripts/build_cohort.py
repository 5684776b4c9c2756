"""Prepare a built-in cohort."""

from functools import partial
from pathlib import Path
from typing import Any

from equisurv.datasets.public import load_flchain, load_seer_public, load_support
from equisurv.datasets.simulated import simulate_seer
from equisurv.io.cohort_files import save_cohort

LOADERS: dict[str, Any] = {
    "flchain": load_flchain,
    "support": partial(load_support, after_baseline=True),
    "support_baseline": load_support,
    "seer_public": load_seer_public,
}


def main(
    *,
    table: Path | None,
    cohort: Path,
    name: str,
    simulation: dict[str, Any] | None,
    age_cut: float,
) -> None:
    if table:
        save_cohort(LOADERS[name](content=table.read_bytes(), age_cut=age_cut), cohort)
    else:
        save_cohort(simulate_seer(**simulation or {}, age_cut=age_cut), cohort)
