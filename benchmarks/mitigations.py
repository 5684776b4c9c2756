"""Recalibration's errors, multicalibration's gains, and how often a verdict is wrongly "apply it".

python benchmarks/mitigations.py pooling|planted|verdicts|seen [RUNS]

`planted` also runs mcgrad, if it is installed.
"""

import sys
import warnings
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from verdicts import HORIZON, PLANTED, seeds, simulate

import equisurv as es

SIZES = (30, 60, 100, 200, 400, 800, 1500, 3000)
OUTCOME: dict[str, Any] = {"risk": "risk", "time": "years", "event": "died", "horizons": HORIZON}
COVARIATES = ["age", "marker", "smoker", "stage", *(f"noise_{number}" for number in range(6))]


def eight_groups(seed: int, wrong: tuple[int, ...] = ()) -> pd.DataFrame:
    """The logit of `risk` is 0.6 below that of `true` in the `wrong` groups."""
    random, group = np.random.default_rng(seed), np.repeat(np.arange(len(SIZES)), SIZES)
    true = expit(random.normal(-0.8, 1, len(group)))
    end, loss = random.exponential(HORIZON / -np.log1p(-true)), random.exponential(15, len(group))
    outcome = {"years": np.minimum(end, loss), "died": end <= loss}
    risk = expit(logit(true) - 0.6 * np.isin(group, wrong))
    return pd.DataFrame({"group": group, "true": true, "risk": risk, **outcome})


def worst_error(data: pd.DataFrame) -> float:
    """The largest, over groups, of the mean distance from the true risk after recalibration."""
    mended = es.mitigate(data, method="recalibration", protected="group", **OUTCOME).apply(data)
    return (mended.iloc[:, 0] - data["true"]).abs().groupby(data["group"]).mean().max()


def pooling(runs: int) -> None:
    for wrong in ((), (0, 1, 2), (1, 3, 5), (2, 4, 6), (5, 6, 7)):
        errors = [worst_error(eight_groups(seed, wrong)) for seed in range(runs)]
        print(f"Wrong in the groups of {[SIZES[at] for at in wrong]}: {np.mean(errors):.4f}")


def with_error(seed: int, rows: int, planted: str, *, is_censored: bool) -> pd.DataFrame:
    """`planted` is a subgroup, or 'smooth' for errors along two covariates."""
    data = simulate(seed, rows, planted="" if planted == "smooth" else planted)
    data["true"] = (
        data["risk"]
        if planted == "smooth"
        else (data["risk"] + 0.15 * data.eval(planted)).clip(upper=0.99)
    )
    if planted == "smooth":
        data["risk"] = expit(
            logit(data["true"]) + 0.4 * data["noise_0"] - 0.3 * data["marker"] * data["smoker"]
        )
    if not is_censored:
        data["died"] = np.random.default_rng([seed, 1]).random(rows) < data["true"]
        data["years"] = np.where(data["died"], 1, 2 * HORIZON)
    return data


def errors_left(
    seed: int, planted: str, *, is_censored: bool, rows: int = 10_000
) -> dict[str, float]:
    """On new rows: the root mean squared error, and the share of the planted error that is left."""
    data, new = (
        with_error(each, rows, planted, is_censored=is_censored) for each in (seed, seed + 10_000)
    )
    result = es.mitigate(
        data, method="multicalibration", protected="sex", covariates=COVARIATES, **OUTCOME
    )
    risks = {"before": new["risk"], "ours": result.apply(new).iloc[:, 0]}
    if not is_censored and find_spec("mcgrad"):
        risks["mcgrad"] = by_mcgrad(data, new)
    found = {
        f"error, {name}": float(np.mean((risk - new["true"]) ** 2) ** 0.5)
        for name, risk in risks.items()
    }
    for name, risk in list(risks.items())[1:] if planted != "smooth" else ():
        found[f"left, {name}"] = (new["true"] - risk)[new.eval(planted)].mean() / 0.15
    return found | {"applied": result.decision == "apply it"}


def by_mcgrad(data: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    from mcgrad import methods

    columns = {
        "prediction_column_name": "risk",
        "categorical_feature_column_names": ["sex", "stage"],
        "numerical_feature_column_names": [name for name in COVARIATES if name != "stage"],
    }
    model = methods.MCGrad().fit(
        data.assign(died=data["died"] * 1), label_column_name="died", **columns
    )
    return model.predict(new, **columns)


def planted_errors(runs: int) -> None:
    for name, planted in (PLANTED | {"smooth": "smooth"}).items():
        for is_censored in (True, False):
            found = pd.DataFrame(
                [errors_left(seed, planted, is_censored=is_censored) for seed in range(runs)]
            )
            print(
                name, "censored" if is_censored else "", found.mean().round(3).to_dict(), flush=True
            )


def seen_by_year(data: pd.DataFrame, seed: int, entry: str, follow_up: str) -> pd.DataFrame:
    """Entry and follow-up depend on a year of diagnosis, which has no bearing on risk."""
    random, rows = np.random.default_rng([seed, 2]), len(data)
    year = random.uniform(0, 10, rows)
    chance = {"none": 0, "random": 0.5, "mostly": np.where(year > 6, 0.9, 0.1), "all": year > 6}
    start = random.uniform(0.1, 0.7, rows) * HORIZON * (random.random(rows) < chance[entry])
    closing = {
        "long": np.inf,
        "shrinking": (2 - 0.18 * year) * HORIZON,
        "cut": np.where(year > 6.3, random.uniform(0.2, 0.8, rows) * HORIZON, np.inf),
    }[follow_up]
    died, years = data["died"] & (data["years"] <= closing), np.minimum(data["years"], closing)
    return data.assign(year=year, start=start, died=died, years=years)[years > start]


def mend_unevenly_seen(
    seed: int, entry: str, follow_up: str, planted: str = ""
) -> dict[str, float]:
    whole = with_error(seed, 10_000, planted or "age < 0", is_censored=True)
    data = seen_by_year(whole, seed, entry, follow_up)
    inputs: dict[str, Any] = {"covariates": ["year", *COVARIATES[:4]], "entry": "start"}
    result = es.mitigate(data, method="multicalibration", protected="sex", **inputs, **OUTCOME)
    errors = result.apply(data).iloc[:, 0] - data["true"]
    return {"applied": result.decision == "apply it", "error": float(np.mean(errors**2) ** 0.5)}


def unevenly_seen(runs: int) -> None:
    """With true risks, and with an error planted by two conditions."""
    for entry, follow_up in product(
        ("none", "random", "mostly", "all"), ("long", "shrinking", "cut")
    ):
        for planted in ("", PLANTED["two conditions"]):
            found = pd.DataFrame(
                [mend_unevenly_seen(seed, entry, follow_up, planted) for seed in seeds(runs)]
            )
            print(entry, follow_up, planted, found.mean().round(3).to_dict(), flush=True)


def false_verdicts(runs: int) -> None:
    """With true risks, and groups that are alike."""
    for method in (
        "recalibration",
        "multicalibration",
        "equal_opportunity",
        "equal_odds",
        "group_shift",
        "rank_map",
    ):
        inputs = COVARIATES[:4] if method == "multicalibration" else []
        for rows in (600, 3000):
            decisions = [
                es.mitigate(
                    simulate(seed, rows),
                    method=method,
                    protected="sex",
                    covariates=inputs,
                    **OUTCOME,
                ).decision
                for seed in seeds(runs)
            ]
            print(
                method,
                rows,
                pd.Series(decisions).value_counts(normalize=True).to_dict(),
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "pooling": pooling,
        "planted": planted_errors,
        "verdicts": false_verdicts,
        "seen": unevenly_seen,
    }
    parts[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 200)
