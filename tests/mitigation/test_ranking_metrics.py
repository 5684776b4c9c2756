"""Cross-fitted changes in the AUC."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import equisurv as es


def simulate_shifted_groups(row_count=1200):
    rng = np.random.default_rng(5)
    group = rng.choice(["a", "b", "c"], row_count, p=[0.7, 0.2, 0.1])
    logits = rng.normal(-0.5, 0.6, row_count)
    marker = rng.normal(size=row_count)
    true_risk = expit(logits + 0.8 * (group == "c") + 1.5 * marker)
    event_time = rng.exponential(-10 / np.log1p(-true_risk))
    censoring_time = rng.uniform(5, 40, row_count)
    columns = {"group": group, "marker": marker, "risk": expit(logits).round(3)}
    return pd.DataFrame(columns).assign(
        time=np.minimum(event_time, censoring_time), event=event_time <= censoring_time
    )


def compute_auc_changes(method, **options):
    roles = {"risk": "risk", "time": "time", "event": "event", "horizons": 10, "protected": "group"}
    result = es.mitigate(simulate_shifted_groups(), method=method, **roles, **options)
    changes = result.groups.query("metric == 'auc'").set_index("group")
    overall = result.overall.set_index("metric")
    assert overall.loc["auc", "after"] == pytest.approx(changes.loc["all", "after"])
    return changes[["change", "lower", "upper"]]


@pytest.mark.parametrize("censoring", ["risk", "pooled"])
@pytest.mark.parametrize("method", ["recalibration", "group_shift", "rank_map", "shrinkage"])
def test_a_monotone_map_does_not_change_a_groups_auc(method, censoring):
    changes = compute_auc_changes(method, censoring=censoring)
    if method in ("recalibration", "group_shift"):  # these reorder patients of different groups
        changes = changes.drop(index="all")
    np.testing.assert_allclose(changes, 0, atol=1e-9)


def test_a_map_that_uses_a_new_predictor_improves_the_auc():
    assert (compute_auc_changes("multicalibration", covariates="marker")["lower"] > 0.05).all()
