"""Bias and coverage of the causal audit, where every potential outcome is known.

python benchmarks/causal.py [RUNS]
"""

import sys
import warnings
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import equisurv as es
from equisurv.auditing.audit_result import Audit
from equisurv.auditing.causal.nuisance import CrossFitter
from equisurv.core.arrays import Floats

THRESHOLD, HORIZON, ROWS = 0.35, 5.0, 3000
LABEL: dict[str, Any] = {"label": "case"}
CENSORED: dict[str, Any] = {"time": "years", "event": "died", "horizons": HORIZON}


class TrueModel:
    """The risk without treatment, as a fitted model."""

    feature_names_in_ = ("group", "z", "w", "insured")
    classes_ = (0, 1)

    def fit(self) -> None:
        """It is known."""

    def predict_risk(self, rows: pd.DataFrame, times: Any = None) -> Floats:
        score = (
            0.7 * rows["z"] + 0.5 * rows["w"] - 0.4 * rows["insured"] + 0.3 * (rows["group"] == "b")
        )
        return expit(score.to_numpy() - 0.6)[:, None]

    def predict_proba(self, rows: pd.DataFrame) -> Floats:
        return np.hstack([1 - self.predict_risk(rows), self.predict_risk(rows)])


def simulate(seed: int, rows: int = ROWS, kept: float = 0.5) -> pd.DataFrame:
    """Group b is treated more. Treatment leaves the share `kept` of a patient's risk."""
    random = np.random.default_rng(seed)
    z, noise, luck, fate = (
        random.normal(size=rows),
        random.normal(size=rows),
        *random.random((2, rows)),
    )
    is_b = random.random(rows) < expit(0.5 * z - 0.4)

    def patients(group: Any, mediated_as: Any) -> pd.DataFrame:
        w, insured = 0.6 * mediated_as + 0.3 * z + noise, luck > expit(0.8 * mediated_as - 0.5)
        return pd.DataFrame(
            {"group": np.where(group, "b", "a"), "z": z, "w": w, "insured": insured * 1}
        )

    def risk(group: Any, mediated_as: Any) -> Floats:
        return TrueModel().predict_risk(patients(group, mediated_as))[:, 0]

    data, always = patients(is_b, is_b), np.ones(rows, dtype=bool)
    data["risk"] = untreated = risk(is_b, is_b)
    data["treated"] = random.random(rows) < expit(1.2 * is_b + 2.5 * untreated - 1.8)
    chance = (untreated * np.where(data["treated"], kept, 1)).clip(max=0.99)
    end, loss = (
        HORIZON * np.log1p(-fate) / np.log1p(-chance),
        random.exponential(14 * np.exp(-0.4 * z)),
    )
    potential = {
        "y0": fate < untreated,
        "y1": fate < kept * untreated,
        "as_other": risk(~is_b, ~is_b),
    }
    potential |= {"b_with_own_mediators": risk(always, is_b), "as_b": risk(always, always)}
    return data.assign(
        case=fate < chance, years=np.minimum(end, loss), died=end <= loss, **potential
    )


def truth(size: int = 2_000_000) -> pd.Series:
    data, found = simulate(10**6, size), {}
    for group, rows in data.groupby("group"):
        y0, y1, is_positive = rows["y0"], rows["y1"], rows["risk"] >= THRESHOLD
        own = {
            "untreated_observed": y0.mean(),
            "untreated_calibration_slope": 1,
            "untreated_fnr": 1 - is_positive[y0].mean(),
            "untreated_fpr": is_positive[~y0].mean(),
            "treated_if_event_either_way": rows["treated"][y1].mean(),
            "treated_if_saved": rows["treated"][y0 & ~y1].mean(),
            "treated_if_safe": rows["treated"][~y0].mean(),
        }
        found |= {(group, metric): value for metric, value in own.items()}
        move, other = rows["as_other"] - rows["risk"], "b" if group == "a" else "a"
        found[f"{group} as {other}", "counterfactual_move"] = move.mean()
        found[f"{group} as {other}", "counterfactual_distance"] = move.abs().mean()
    a, b = (data[data["group"] == group] for group in "ab")
    means = [a["risk"].mean(), a["b_with_own_mediators"].mean(), a["as_b"].mean(), b["risk"].mean()]
    for part, value in zip(("direct", "indirect", "spurious"), np.diff(means), strict=True):
        found["b - a", f"outcome_{part}"] = found["b - a", f"prediction_{part}"] = value
    return pd.Series(found).rename_axis(["group", "metric"])


def with_treatment(data: pd.DataFrame, outcome: dict[str, Any], **options: Any) -> Audit:
    inputs = {"covariates": ["z", "w", "insured"], "treatment": "treated"}
    return es.audit(
        data, risk="risk", protected="group", threshold=THRESHOLD, **outcome | inputs | options
    )


def with_mediators(data: pd.DataFrame, outcome: dict[str, Any]) -> Audit:
    """For data in which treatment does nothing."""
    inputs = {"covariates": "z", "mediators": ["w", "insured"], "threshold": THRESHOLD}
    return es.audit(data, risk=TrueModel(), protected="group", **outcome | inputs)


def with_a_wrong_model(data: pd.DataFrame, outcome: dict[str, Any], wrong: str) -> Audit:
    """The working model of 'treatment', or of the 'outcome', is a constant."""
    predict = CrossFitter.predict

    def spoilt(fitter: CrossFitter, target: Floats, among: np.ndarray) -> Floats:
        is_spoilt = among.all() == (wrong == "treatment")
        return (
            np.full(len(target), target[among].mean())
            if is_spoilt
            else predict(fitter, target, among)
        )

    with patch.object(CrossFitter, "predict", spoilt):
        return with_treatment(data, outcome)


def errors(results: list[Audit], true: pd.Series) -> pd.DataFrame:
    tables = [
        table
        for each in results
        for table in (each.estimates, each.decomposition, each.counterfactual)
    ]
    rows = (
        pd.concat(tables)
        .join(true.rename("truth"), on=["group", "metric"])
        .dropna(subset=["truth", "estimate"])
    )
    rows = rows.assign(
        bias=rows["estimate"] - rows["truth"],
        covers=rows["truth"].between(rows["lower"], rows["upper"]),
    )
    return rows.groupby("metric").agg(
        bias=("bias", "mean"), covers=("covers", "mean"), count=("bias", "size")
    )


def main(runs: int) -> None:
    warnings.simplefilter("ignore")
    true = truth()
    for name, outcome in (("A label", LABEL), ("Censored", CENSORED)):
        results = [with_treatment(simulate(seed), outcome) for seed in range(runs)]
        error_rate = np.mean([result.judgement == "miscalibrated" for result in results])
        print(f"{name}: judged miscalibrated in {error_rate:.1%}")
        results += [with_mediators(simulate(seed, kept=1), outcome) for seed in range(runs)]
        print(errors(results, true).round(4).to_string(), flush=True)
    for wrong in ("treatment", "outcome"):
        results = [with_a_wrong_model(simulate(seed), CENSORED, wrong) for seed in range(runs // 2)]
        print(
            "A wrong model of "
            f"{wrong}\n{errors(results, true).filter(like='untreated', axis=0).round(4)}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
