"""How far each kind of target is from the truth when sicker patients are lost sooner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.datasets.simulated import simulate_seer, true_survival
from equisurv.models.solvers import fit_models
from equisurv.models.spec import ModelSpec
from equisurv.models.splitting import split_cohort
from equisurv.models.targets import build_targets

FORMS = {
    "equation 1": {"targets": "jackknife", "weighting": None},
    "equation 2": {"targets": "jackknife", "weighting": "censoring"},
    "doubly robust": {"targets": "doubly_robust", "weighting": None},
}
_THIRDS = ("highest risk", "middle", "lowest risk")


def measure_bias(
    spec: ModelSpec,
    seeds: Sequence[int],
    *,
    rows: int,
    strength: float,
    horizon: float,
    floor: float,
    validation: float,
    test: float,
) -> pd.DataFrame:
    """Mean predicted less true survival on test rows, overall and by third of true risk.

    Each seed has its own simulated cohort, so that chance in one cohort is not taken for bias.
    """
    cohorts = [simulate_seer(rows, seed, dependent_censoring=strength) for seed in seeds]
    splits = [
        split_cohort(cohort, [seed], validation=validation, test=test, times=[horizon])[0]
        for cohort, seed in zip(cohorts, seeds, strict=True)
    ]
    records = []
    for form, settings in FORMS.items():
        own = replace(spec, **settings)  # type: ignore[arg-type]
        targets = [
            {kind: build_targets(kind, split, floor=floor) for kind in own.target_kinds}
            for split in splits
        ]
        fits = fit_models(own, splits, targets, device="cpu")
        for cohort, fit in zip(cohorts, fits, strict=True):
            truth = true_survival(cohort.covariates.iloc[fit.split.test.index], [horizon])[:, 0]
            errors = fit.model.survival(fit.split.test.x)[:, 0] - truth
            thirds = dict(zip(_THIRDS, np.array_split(errors[truth.argsort()], 3), strict=True))
            for name, part in {"all": errors, **thirds}.items():
                records.append((form, fit.split.seed, name, part.mean(), np.abs(part).mean()))
    columns = ["targets", "seed", "patients", "bias", "mean_absolute_error"]
    return pd.DataFrame(records, columns=columns)
