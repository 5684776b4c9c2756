"""Measure every mitigation on one cohort."""

from pathlib import Path
from typing import Any

from equisurv.io.cohort_files import load_cohort
from equisurv.io.files import write_json
from equisurv.studies.prediction_files import by_model, load_held_out
from equisurv.studies.trade_off.classifiers import compare_classifiers
from equisurv.studies.trade_off.frontier import all_variants, trace


def main(
    *,
    cohort: Path,
    splits: Path,
    mitigations: list[Path],
    others: list[Path],
    frontier: Path,
    after_training: dict[str, list[float]],
    audit: dict[str, Any],
    **options: Any,
) -> None:
    trained, compared = (
        by_model(load_held_out(paths, [splits])) for paths in (mitigations, others)
    )
    split = trained["plain"][0].split
    variants = all_variants(trained, compared, after_training, options["censoring"])
    traced = trace(variants, **options)
    if split.train.outcome.is_label:
        traced["classifiers"] = list(compare_classifiers(load_cohort(cohort), variants, **audit))
    write_json(frontier, {"cohort": split.cohort, "is_net_risk": split.is_net_risk, **traced})
