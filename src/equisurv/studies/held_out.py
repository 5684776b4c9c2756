"""Measuring a model's predictions for the rows that a split held out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from equisurv.core.disclosure import Patients
from equisurv.core.groups import ALL, OTHER_LABEL
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.models.encoded_rows import EncodedRows, Split
from equisurv.stats.censoring_predictors import Censoring
from equisurv.stats.positivity import FollowUpPredictor
from equisurv.studies.prediction_files import HeldOut


def evaluation_of(
    split: Split, rows: EncodedRows, alpha: float, as_in_paper: bool, censoring: Censoring = "risk"
) -> Evaluation:
    """What predictions for one part of a split are measured against.

    The paper has no convention for a cohort with competing risks, delayed entry or weights.
    """
    is_paper_study = as_in_paper
    as_in_paper &= not split.train.outcome.designs and split.causes == 1
    has_repeats = len(np.unique(rows.patient)) < len(rows)
    follow_up_predictors = []
    if not is_paper_study:
        follow_up_predictors = [
            FollowUpPredictor(f"column {index}", column[:, None])
            for index, column in enumerate(rows.x.T)
        ]
    return Evaluation(
        rows.outcome,
        np.array(split.horizons),
        rows.attributes,
        split.levels,
        Patients(rows.patient if has_repeats else None, split.min_group),
        x=rows.x,
        paired_groups=rows.group,
        alpha=alpha,
        training=evaluation_of(split, split.train, alpha, False) if as_in_paper else None,
        censoring="risk" if as_in_paper else censoring,
        predictors=rows.scores[:, None] if rows.scores.size else None,
        follow_up_predictors=follow_up_predictors,
    )


def measure_test_rows(
    fit: HeldOut, alpha: float, as_in_paper: bool, censoring: Censoring = "risk"
) -> Iterator[dict[str, Any]]:
    """A record for each measure, overall and in each group that may be named."""
    split = fit.split
    evaluation = evaluation_of(split, split.test, alpha, as_in_paper, censoring)
    found = {ALL: evaluation.values(evaluation.study_measures, fit.test)}
    parts = (split.train, split.validation, split.test)
    everyone = Patients(np.concatenate([rows.patient for rows in parts]), split.min_group)
    for place, (attribute, levels) in enumerate(split.levels.items()):
        codes = np.concatenate([rows.attributes[:, place] for rows in parts])
        # Rare levels are already pooled by patients, whereas `everyone` may count hospitals.
        is_shared = everyone.suffice_by(codes, len(levels)) | (np.array(levels) != OTHER_LABEL)
        for code in np.intersect1d(split.test.attributes[:, place], np.flatnonzero(is_shared)):
            found[f"{attribute}={levels[code]}"] = evaluation.in_group(place, code, fit.test)
    for group, measures in found.items():
        for metric, value in measures.items():
            found_as = (
                {"reason": value.reason} if isinstance(value, NotEstimable) else {"value": value}
            )
            yield {"seed": split.seed, "group": group, "metric": metric, **found_as}
