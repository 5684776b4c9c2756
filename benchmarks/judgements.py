"""Error rates of the audit's judgements and comparisons: `judgements.py PART [RUNS [FIRST_SEED]]`.

The parts are true_risks, wrong_risks, late_recruits and paired_intervals.
"""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from recruitment_cohorts import HORIZON, compute_risk, distort_late_recruits, simulate_cohort

import equisurv as es

# Tolerances and significance levels were chosen on seeds below this one.
FIRST_SEED = 5000
SURVIVAL: dict[str, Any] = {"time": "years", "event": "died", "horizons": HORIZON}
DESIGNS: dict[str, dict[str, Any]] = {
    "two groups": SURVIVAL,
    "a classifier": {"label": "ill"},
    "six sites": SURVIVAL | {"site": "site"},
    "late recruits": SURVIVAL,
    "late recruits, their dates and six sites": SURVIVAL
    | {"site": "site", "covariates": "recruited"},
}
PAIRED_METRICS = ["auc", "concordance", "brier", "ipa", "calibration_slope", "fnr", "fpr"]
PAIRED_METRICS += ["net_benefit", "ici", "ece"]


def count_judgements(seeds: range, row_count: int, design: str, ratio: float = 1) -> str:
    """Summarise the judgements of a model whose O/E is `ratio`."""
    counts = Counter[str]()
    for seed in seeds:
        cohort = simulate_cohort(seed, row_count, has_late_recruits="late" in design)
        cohort["risk"] /= ratio
        counts[es.audit(cohort, risk="risk", protected="sex", **DESIGNS[design]).judgement] += 1
    return "; ".join(f"{name} {count / len(seeds):.1%}" for name, count in sorted(counts.items()))


def judge_true_risks(seeds: range) -> None:
    for design, row_count in product(DESIGNS, (500, 3000, 20_000)):
        print(f"{design}, {row_count:,} rows: {count_judgements(seeds, row_count, design)}")


def judge_wrong_risks(seeds: range) -> None:
    for design, row_count in product(("two groups", "late recruits"), (100, 500, 3000, 20_000)):
        print(f"{design}, {row_count:,} rows: {count_judgements(seeds, row_count, design, 1.3)}")


def compare_with_distorted_risks(seeds: range) -> None:
    kinds = ("constant", "step", "noisy step", "trend")
    for kind, horizon, covariates in product(kinds, (4.0, HORIZON), ((), "recruited")):
        differences = []
        for seed in seeds:
            cohort = simulate_cohort(seed, 3000)
            risks = {
                "true": compute_risk(cohort["marker"].to_numpy(), horizon),
                "distorted": distort_late_recruits(cohort, kind, horizon),
            }
            options = SURVIVAL | {"horizons": horizon, "covariates": covariates}
            differences.append(es.audit(cohort, risk=risks, **options).model_differences)
        rows = pd.concat(differences).set_index("metric")
        better_counts = {
            "Brier score": (rows["upper"]["brier"] < 0).sum(),
            "AUC": (rows["lower"]["auc"] > 0).sum(),
            "log-likelihood": (rows["lower"]["log_likelihood"] > 0).sum(),
        }
        worse_count = (rows["upper"]["log_likelihood"] < 0).sum()
        print(
            f"{kind}, horizon {horizon:g}, {'with' if covariates else 'without'} dates: better in "
            + ", ".join(f"{name} {count}" for name, count in better_counts.items())
            + f"; worse in log-likelihood {worse_count}; of {len(seeds)}"
        )


def measure_paired_coverage(seeds: range) -> None:
    def compare_models(seed: int, row_count: int, log_hazard_sd: float) -> es.Audit:
        cohort = simulate_cohort(
            seed, row_count, has_late_recruits=False, log_hazard_sd=log_hazard_sd
        )
        return es.audit(cohort, risk=["noisy_risk", "risk"], threshold=0.3, **SURVIVAL)

    for log_hazard_sd in (0.8, 1.8):
        population = compare_models(0, 1_000_000, log_hazard_sd)
        truth = population.model_differences.set_index("metric")["estimate"][PAIRED_METRICS]
        auc = population.estimates.query("metric == 'auc'")["estimate"].max()
        for row_count in (300, 2000):
            is_covered = []
            for seed in seeds:
                differences = compare_models(seed, row_count, log_hazard_sd).model_differences
                rows = differences.set_index("metric").loc[PAIRED_METRICS]
                is_covered.append((rows["lower"] <= truth) & (truth <= rows["upper"]))
            coverage = dict(zip(PAIRED_METRICS, np.mean(is_covered, axis=0), strict=True))
            summary = ", ".join(f"{name} {value:.1%}" for name, value in coverage.items())
            print(f"AUC {auc:.2f}, {row_count:,} rows: {summary}")


PARTS: dict[str, Callable[[range], None]] = {
    "true_risks": judge_true_risks,
    "wrong_risks": judge_wrong_risks,
    "late_recruits": compare_with_distorted_risks,
    "paired_intervals": measure_paired_coverage,
}

if __name__ == "__main__":
    run_count = int(sys.argv[2]) if sys.argv[2:] else 200
    first_seed = int(sys.argv[3]) if sys.argv[3:] else FIRST_SEED
    PARTS[sys.argv[1]](range(first_seed, first_seed + run_count))
