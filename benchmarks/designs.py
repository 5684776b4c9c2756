"""Bias, coverage and false flags under each study design, in simulation.

python benchmarks/designs.py audits [RUNS]
python benchmarks/designs.py models
"""

import sys
import warnings

import numpy as np
import pandas as pd
from audit_coverage import THRESHOLD, X_GRID, intervals_with_truth, true_measures
from design_cohorts import DESIGNS, HORIZON, hazards, outcome_options, simulate, true_risk

import equisurv as es
from equisurv.auditing.audit_result import Audit
from equisurv.models.presets import OWN_MODELS, default_models

GROUP_ROWS, LARGE_GROUP_ROWS = 1000, 10_000
ESTIMATORS = {"CPH": es.CoxPH, "SplineCox": es.SplineCox, "SuperLearner": es.SuperLearner}


def audit_design(design: str, seed: int, rows: int = GROUP_ROWS, shift: float = 0) -> Audit:
    data, options = simulate(design, seed, rows, shift), outcome_options(design)
    return es.audit(data, protected="group", risk="risk", threshold=THRESHOLD, **options)


def audits(design: str, runs: int) -> tuple[dict[str, float], pd.Series]:
    """The shares of audits that flag, and how often each measure's intervals cover the truth."""
    true = true_measures(*hazards(X_GRID, design), HORIZON)
    if design == "ties":
        del true["concordance"]  # it depends on the order of events within a year
    truth = pd.concat({outcome_options(design)["horizons"]: pd.Series(true)})
    results = [audit_design(design, seed) for seed in range(runs)]
    intervals = pd.concat([intervals_with_truth(result, truth) for result in results])
    intervals = intervals[intervals["kind"] != "largest gap"]
    planted = [audit_design(design, seed, shift=0.1).flags for seed in range(runs)]
    shares = {
        "false flags": np.mean([bool(result.flags) for result in results]),
        "found": np.mean([any("in group = b" in flag.text for flag in flags) for flags in planted]),
    }
    return shares, intervals.groupby("metric")["covers"].mean()


def errors_in_risk(design: str, seed: int = 0) -> dict[str, float]:
    """The worse group's error in observed risk, and in each default model's mean risk."""
    truth, options = true_risk(X_GRID, design).mean(), outcome_options(design)
    estimates = audit_design(design, seed, LARGE_GROUP_ROWS).estimates
    errors = {"observed": estimates.query("metric == 'observed'")["estimate"].to_numpy() - truth}

    data, inputs = simulate(design, seed, LARGE_GROUP_ROWS), ["x", "noise", "group"]
    y = es.outcome(data["time"], data["status"] == 1, data["status"] == 2, data.get("entry"))
    noise = np.random.default_rng(seed).permutation(X_GRID)
    populations = [pd.DataFrame({"x": X_GRID, "noise": noise, "group": name}) for name in "ab"]
    for name in default_models(is_label=False, has_image=False):
        model = ESTIMATORS.get(name, es.PseudoNAM)(horizons=[options["horizons"]])
        if name not in ESTIMATORS:
            spec = OWN_MODELS[name]
            model.set_params(n_members=spec.n_members, penalty=spec.penalty, verbose=False)
        model.fit(data[inputs], y, sample_weight=data.get("sampling_weight"))
        errors[name] = np.array([model.predict_risk(rows).mean() - truth for rows in populations])
    return {name: max(values, key=abs) for name, values in errors.items()}


def main(part: str, runs: int) -> None:
    warnings.simplefilter("ignore")
    if part == "models":
        print(
            pd.DataFrame({design: errors_in_risk(design) for design in DESIGNS})
            .round(4)
            .to_string()
        )
        return
    shares, coverage = zip(*(audits(design, runs) for design in DESIGNS), strict=True)
    print(pd.DataFrame(shares, list(DESIGNS)).T.to_string())
    print(pd.DataFrame(coverage, list(DESIGNS)).T.round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200)
