"""Split and encode a cohort, or each of its censoring settings, once for each seed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from equisurv.datasets.censoring_settings import apply_setting
from equisurv.models.encoded_rows import save_splits
from equisurv.models.splitting import split_cohort
from equisurv.studies.user_study.embedding import load_embedded_cohort


def main(
    *,
    cohort: Path,
    embeddings: list[Path],
    splits: Path,
    name: str,
    settings: list[str] | None = None,
    sizes: dict[str, Any] | None = None,
    grouped_by: list[str] | None = None,
    **options: Any,
) -> None:
    whole = load_embedded_cohort(cohort, embeddings)
    samples = {"original": whole.regrouped(grouped_by) if grouped_by else whole}
    if settings:
        samples = {setting: apply_setting(whole, setting, **sizes or {}) for setting in settings}
    found = [
        replace(split, cohort=name, setting=setting)
        for setting, sample in samples.items()
        for split in split_cohort(sample, **options)
    ]
    save_splits(splits, found)
    for split in found:
        print(f"{split.key}: {len(split.train):,} training rows, horizons {split.horizons}")
