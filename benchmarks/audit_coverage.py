"""How often the audit's intervals cover the truth, and how often it flags, in simulation.

python benchmarks/audit_coverage.py [RUNS]
"""

import sys
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from equisurv.auditing.audit_result import Audit
from equisurv.auditing.auditor import audit
from equisurv.auditing.ledger import RANGE
from equisurv.core.arrays import Floats

BASE_RATE, EFFECT, CENSORING_RATE = 0.2, 0.8, 0.1
HORIZONS = (1.0, 3.0)
THRESHOLD = 0.3
X_GRID = ndtri((np.arange(2000) + 0.5) / 2000)
EQUAL = {"a": 1000, "b": 1000, "c": 1000}
UNEQUAL = {"a": 1000, "b": 200, "c": 100, "d": 50}


def simulate(seed: int, sizes: Mapping[str, int], shift: float = 0) -> pd.DataFrame:
    """The model gives the true risk. Group b is censored three times as fast as the others.

    `shift` is added to the risks of group b.
    """
    random, group = np.random.default_rng(seed), np.repeat(list(sizes), list(sizes.values()))
    hazard = BASE_RATE * np.exp(EFFECT * random.normal(size=len(group)))
    death = random.exponential(1 / hazard)
    loss = random.exponential(1 / np.where(group == "b", 3 * CENSORING_RATE, CENSORING_RATE))
    risks = {
        f"risk_{horizon:g}": (-np.expm1(-hazard * horizon) + shift * (group == "b")).clip(0, 1)
        for horizon in HORIZONS
    }
    outcome = {"time": np.minimum(death, loss), "event": death <= loss}
    sex = random.choice(["f", "m"], len(group))
    return pd.DataFrame({"group": group, "sex": sex, **outcome, **risks})


def truth(horizon: float) -> dict[str, float]:
    return true_measures(BASE_RATE * np.exp(EFFECT * X_GRID), 0 * X_GRID, horizon)


def true_measures(hazard: Floats, competing: Floats, horizon: float) -> dict[str, float]:
    """Each measure in a population with these constant hazards, by numerical integration."""
    total = hazard + competing
    risk = hazard / total * -np.expm1(-total * horizon)
    safe, positive = 1 - risk, risk >= THRESHOLD
    wins = (np.sign(risk[:, None] - risk) + 1) / 2
    both, share = total[:, None] + total, hazard / total
    # The chance that the first of two has the event by the horizon, and before the second.
    first = (1 - share) * risk[:, None] + share * hazard[:, None] / both * -np.expm1(
        -both * horizon
    )
    return {
        "observed": risk.mean(),
        "expected": risk.mean(),
        "observed_minus_expected": 0,
        "observed_over_expected": 1,
        "calibration_slope": 1,
        "calibration_intercept": 0,
        "ici": 0,
        "ece": 0,
        "auc": risk @ wins @ safe / risk.sum() / safe.sum(),
        "concordance": (first * wins).sum() / first.sum(),
        "brier": (risk * safe).mean(),
        "ipa": 1 - (risk * safe).mean() / risk.mean() / safe.mean(),
        "mean_risk_cases": risk @ risk / risk.sum(),
        "mean_risk_controls": risk @ safe / safe.sum(),
        "predicted_prevalence": positive.mean(),
        "tpr": risk @ positive / risk.sum(),
        "fnr": risk @ ~positive / risk.sum(),
        "fpr": safe @ positive / safe.sum(),
        "fnr_case_mix": risk @ ~positive / risk.sum(),
        "fpr_case_mix": safe @ positive / safe.sum(),
        "fnr_added": 0,
        "fpr_added": 0,
        "ppv": risk[positive].mean(),
        "npv": safe[~positive].mean(),
        "net_benefit": (positive * (risk - safe * THRESHOLD / (1 - THRESHOLD))).mean(),
    }


def audit_simulated(data: pd.DataFrame, protected: Sequence[str], draws: int) -> Audit:
    risk = [f"risk_{horizon:g}" for horizon in HORIZONS]
    return audit(
        data,
        protected=protected,
        risk=risk,
        time="time",
        event="event",
        horizons=HORIZONS,
        threshold=THRESHOLD,
        draws=draws,
    )


def under_no_disparity(
    runs: int, sizes: Mapping[str, int], protected: Sequence[str] = ("group",), draws: int = 1000
) -> tuple[pd.DataFrame, float]:
    """Every interval with whether it `covers`, and the share of audits that flag anything."""
    true = pd.concat({horizon: pd.Series(truth(horizon)) for horizon in HORIZONS})
    results = [audit_simulated(simulate(seed, sizes), protected, draws) for seed in range(runs)]
    intervals = pd.concat([intervals_with_truth(result, true) for result in results])
    return intervals, sum(bool(result.flags) for result in results) / runs


def intervals_with_truth(result: Audit, true: pd.Series) -> pd.DataFrame:
    """`true` is indexed by horizon and measure. No gap between groups is true."""
    gaps = result.gaps[result.gaps["metric"].isin(true.index.get_level_values(1))]
    kinds = np.where(gaps["group"] == RANGE, "largest gap", "gap")
    estimates = result.estimates.join(true.rename("truth"), on=["horizon", "metric"])
    found = pd.concat([estimates.assign(kind="estimate"), gaps.assign(truth=0.0, kind=kinds)])
    found = found.dropna(subset=["truth", "estimate"])
    return found.assign(covers=found["truth"].between(found["lower"], found["upper"]))


def power(runs: int, shift: float = 0.1, draws: int = 1000) -> float:
    """The share of audits that flag the calibration of group b, of 1,000, when it is shifted."""
    found = 0
    for seed in range(runs):
        rows = audit_simulated(simulate(seed, EQUAL, shift), ["group"], draws).estimates
        rows = rows[(rows["group"] == "b") & (rows["metric"] == "observed_minus_expected")]
        found += (rows["note"] == "flagged").any()
    return found / runs


def main(runs: int) -> None:
    for sizes, protected in ((EQUAL, ["group"]), (UNEQUAL, ["group", "sex"])):
        intervals, flagged = under_no_disparity(runs, sizes, protected)
        print(f"\nGroups {sizes} by {protected}: {flagged:.1%} of {runs} audits flag anything.")
        intervals = intervals[intervals["attribute"] == "group"]
        columns = intervals["group"].where(intervals["kind"] == "estimate", intervals["kind"])
        print(intervals.assign(of=columns).pivot_table("covers", "metric", "of").round(3))
    print(f"\nA shift of 0.1 is flagged in {power(runs // 5):.1%} of {runs // 5} audits.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
