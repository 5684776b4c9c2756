"""Audit a study's models on held-out rows, and recommend one."""

from pathlib import Path
from typing import Any

from equisurv.io.csv_output import write_csv
from equisurv.io.recommendation_file import write_recommendation
from equisurv.stats.censoring_predictors import Censoring
from equisurv.studies.prediction_files import by_model, load_held_out
from equisurv.studies.user_study.embedding import load_embedded_cohort
from equisurv.studies.user_study.held_out_audit import held_out_data
from equisurv.studies.user_study.recommendation import audit_and_recommend


def main(
    *,
    cohort: Path,
    embeddings: list[Path],
    splits: Path,
    predictions: list[Path],
    audit: Path,
    estimates: Path,
    gaps: Path,
    subgroups: Path,
    sites: Path | None,
    recommendation: Path,
    simplest_first: list[str],
    censoring: Censoring,
    **options: Any,
) -> None:
    models = by_model(load_held_out(predictions, [splits]))
    data = held_out_data(load_embedded_cohort(cohort, embeddings), models, censoring)
    result, chosen = audit_and_recommend(data, simplest_first, **options)
    write_csv(estimates, result.estimates)
    write_csv(gaps, result.gaps)
    write_csv(subgroups, result.subgroups)
    if sites:
        write_csv(sites, result.site_performance)
    result.write_json(audit)
    write_recommendation(recommendation, chosen)
