"""The audit beside the bootstrap of fairlearn's MetricFrame, on the same data in one run.

python benchmarks/audit_speed.py [FILE LABEL RISK GROUP]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
from sklearn.metrics import roc_auc_score
from timing import Row, timed

from equisurv.auditing.auditor import audit

THRESHOLD = 0.2
MEASURES = {
    "auc": roc_auc_score,
    "fnr": lambda label, risk: false_negative_rate(label, risk >= THRESHOLD),
    "fpr": lambda label, risk: false_positive_rate(label, risk >= THRESHOLD),
}


def simulate(rows: int = 22_433) -> pd.DataFrame:
    """A classifier with the size and the prevalence of the chest X-ray predictions."""
    random = np.random.default_rng(0)
    risk = 1 / (1 + np.exp(-random.normal(-2.8, 1.7, rows)))
    group = random.choice(["female", "male"], rows)
    return pd.DataFrame({"label": (random.random(rows) < risk) * 1, "risk": risk, "group": group})


def compare(data: pd.DataFrame | None = None, draws: int = 1000) -> Row:
    """Time both on the columns label, risk and group, and check that they agree.

    The audit does all its work, with 18 measures and its findings; fairlearn does three measures.
    """
    data = simulate() if data is None else data
    mine = timed(
        lambda: audit(
            data, label="label", risk="risk", protected="group", threshold=THRESHOLD, draws=draws
        )
    )
    other = timed(
        lambda: MetricFrame(
            metrics=MEASURES,
            y_true=data["label"],
            y_pred=data["risk"],
            sensitive_features=data["group"],
            n_boot=draws,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
    )
    result, frame = mine.result, other.result
    theirs = np.stack([frame.by_group, *frame.by_group_ci]).astype(float)

    table = result.estimates.pivot(index="group", columns="metric")
    groups, measures = frame.by_group.index.astype(str), list(MEASURES)
    ours = np.stack([table[part].loc[groups, measures] for part in ("estimate", "lower", "upper")])
    differences = np.abs(ours - theirs)
    # The bootstrap's bounds carry Monte Carlo error.
    allowed = 4 * (ours[2] - ours[1]) / np.sqrt(draws)
    if differences[0].max() > 1e-9 or (differences[1:] > allowed).any():
        raise AssertionError(f"The audit and fairlearn disagree:\n{ours}\n{theirs}")
    agreement = f"estimates within {differences[0].max():.0e}, bounds {differences[1:].max():.3f}"
    return Row(
        f"Audit, {len(data):,} rows, {draws:,} draws", "fairlearn", mine, other, 100, agreement
    )


def rows() -> Iterator[Row]:
    yield compare()


if __name__ == "__main__":
    given = None
    if sys.argv[1:]:
        path, *columns = sys.argv[1:]
        given = pd.read_csv(path)[columns].set_axis(["label", "risk", "group"], axis=1)
    print(compare(given).record())
