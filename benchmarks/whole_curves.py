"""Two simulations: curves where hazards cross, and the coverage of patients' intervals.

python benchmarks/whole_curves.py [RUNS]
"""

import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from design_cohorts import DESIGNS, outcome_options, simulate, true_risk

import equisurv as es

HORIZONS, OTHER_TIMES = [1.0, 2.0], np.array([0.1, 0.25, 0.5, 0.75, 1.3, 1.6, 2.5, 3.0])


def crossing_error(kind: Any, seed: int, rows: int = 4000) -> float:
    """The mean absolute error in risk at times that are not horizons.

    Times are Weibull. The treated have a falling hazard, and the others a rising one.
    """
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows + 1000, 3)), columns=["x", "noise", "other"])
    X["arm"] = random.choice(["treated", "control"], len(X))
    shape, rate = np.where(X["arm"] == "treated", 0.6, 2.0), 0.6 * np.exp(0.4 * X["x"].to_numpy())
    time = random.exponential(size=len(X)) ** (1 / shape) / rate
    lost = random.uniform(0, 8, len(X))
    y = es.outcome(np.minimum(time, lost), time <= lost)
    truth = -np.expm1(-(np.outer(rate, OTHER_TIMES) ** shape[:, None]))
    model = kind(horizons=HORIZONS).fit(X[:rows], y[:rows])
    return float(np.abs(model.predict_risk(X[rows:], OTHER_TIMES) - truth[rows:]).mean())


def coverage(kind: Any, design: str, runs: int) -> float:
    """The share of new patients' intervals that hold their true risk, from cohorts of 1,000."""
    covered = []
    for seed in range(runs):
        data, new = simulate(design, seed, 500), simulate("plain", 10_000 + seed, 50)
        y = es.outcome(data["time"], data["status"] == 1, data["status"] == 2, data.get("entry"))
        model = kind(horizons=[outcome_options(design)["horizons"]])
        model.fit(data[["x", "noise", "group"]], y, sample_weight=data.get("sampling_weight"))
        lower, upper = model.predict_risk_interval(new)
        truth = true_risk(new["x"].to_numpy(), design)
        covered.append((lower[:, 0] <= truth) & (truth <= upper[:, 0]))
    return float(np.mean(covered))


def main(runs: int) -> None:
    warnings.simplefilter("ignore")
    for kind in (es.CoxPH, es.SplineCox, es.SuperLearner):
        errors = [crossing_error(kind, seed) for seed in range(5)]
        print(f"{kind.__name__}: error {np.mean(errors):.4f}")
    shares = {
        kind.__name__: {design: coverage(kind, design, runs) for design in DESIGNS}
        for kind in (es.CoxPH, es.SplineCox)
    }
    print(pd.DataFrame(shares).round(3))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
