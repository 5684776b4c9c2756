"""How often the audit blames true risks, and how often its search finds a planted error.

python benchmarks/verdicts.py [RUNS]
"""

import sys

import numpy as np
import pandas as pd

import equisurv as es
from equisurv.auditing.audit_result import Audit

HORIZON = 5.0
# Each holds a tenth of the rows.
PLANTED = {
    "one condition": "age > 72.8",
    "two conditions": "marker > 0.52 and stage == 'III'",
    "three conditions": "age > 60 and smoker == 1 and sex == 'f'",
}


def seeds(runs: int) -> range:
    """Thresholds of flags and verdicts were chosen on seeds below 1,000, so these judge them."""
    return range(1000, 1000 + runs)


def simulate(seed: int, rows: int, base_rate_ratio: float = 1, planted: str = "") -> pd.DataFrame:
    """Men's hazard is so many times women's. In the `planted` rows, risk is 0.15 above `risk`."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "sex": random.choice(["f", "m"], rows),
            "age": random.normal(60, 10, rows),
            "marker": random.normal(size=rows),
            "smoker": (random.random(rows) < 0.4).astype(int),
            "stage": random.choice(["I", "II", "III"], rows),
            **{f"noise_{number}": random.normal(size=rows) for number in range(6)},
        }
    )
    score = 0.04 * (data["age"] - 60) + 0.5 * data["marker"] + 0.4 * data["smoker"]
    hazard = 0.05 * np.exp(score) * np.where(data["sex"] == "m", base_rate_ratio, 1)
    risk = -np.expm1(-hazard * HORIZON)
    true = (risk + 0.15 * data.eval(planted)).clip(upper=0.99) if planted else risk
    end, loss = random.exponential(HORIZON / -np.log1p(-true)), random.exponential(15, rows)
    return data.assign(years=np.minimum(end, loss), died=end <= loss, risk=risk)


def audit_simulated(data: pd.DataFrame, draws: int = 1000, *, with_search: bool = True) -> Audit:
    # The paper's pairwise measures, which come with the covariates, play no part here.
    inputs = ["age", "marker", "smoker", "stage", "noise_*"] if with_search else []
    outcome = {"time": "years", "event": "died", "horizons": HORIZON}
    return es.audit(data, protected="sex", risk="risk", covariates=inputs, draws=draws, **outcome)


def reported(result: Audit) -> list[str]:
    return list(result.subgroups.query("note == 'flagged'")["subgroup"])


def overlap(data: pd.DataFrame, subgroup: str, planted: str) -> float:
    """The rows that a reported subgroup and the planted one share, as a part of those in either."""
    words = {" up to ": " <= ", " over ": " > ", " other than ": " != ", " = ": " == "}
    is_in = np.ones(len(data), dtype=bool)
    for condition in subgroup.partition(" (but not")[0].split(" & "):
        for said, sign in words.items():
            name, _, value = condition.partition(said)
            if value:
                is_in &= data.eval(
                    f"{name}{sign}{value!r}" if value.isalpha() else name + sign + value
                )
    truth = data.eval(planted)
    return (is_in & truth).sum() / (is_in | truth).sum()


def main(runs: int) -> None:
    for rows, ratio in ((700, 2), (3000, 1), (3000, 2), (10_000, 3)):
        results = [audit_simulated(simulate(seed, rows, ratio)) for seed in seeds(runs)]
        shares = {
            "the judgement is miscalibrated": [
                result.judgement == "miscalibrated" for result in results
            ],
            "a subgroup is reported": [bool(reported(each)) for each in results],
            "a gap is put down to case mix": [
                any(flag.cause == "case mix" for flag in each.flags) for each in results
            ],
        }
        found = "; ".join(f"{name} in {np.mean(share):.1%}" for name, share in shares.items())
        print(f"True risks, {rows:,} rows, hazard ratio {ratio}: {found}.", flush=True)
    for name, planted in PLANTED.items():
        overlaps = []
        for seed in seeds(runs // 2):
            data = simulate(seed, 10_000, planted=planted)
            found_in = reported(audit_simulated(data))
            overlaps.append(max((overlap(data, each, planted) for each in found_in), default=0))
        some, most = (np.mean(np.array(overlaps) > least) for least in (0, 0.5))
        print(
            f"Planted by {name}: found in {some:.0%}; with over half of the rows shared, "
            f"{most:.0%}."
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
