"""Recalibration of risks that are exactly 0 or 1."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import equisurv as es
from equisurv.mitigation import recalibration
from equisurv.mitigation.multicalibration import Multicalibration
from equisurv.mitigation.recalibration import Recalibration

DISTORTIONS = {
    "votes": lambda risk, rng: rng.binomial(15, risk) / 15,
    "rounded": lambda risk, rng: risk.round(1),
    "clipped linear": lambda risk, rng: (1.3 * risk - 0.1).clip(0, 1),
    "floored": lambda risk, rng: risk.round(1).clip(1e-5, 1 - 1e-5),
    "hard labels": lambda risk, rng: risk.round(),
}


def simulate_risks(distortion, seed, row_count=4000):
    rng = np.random.default_rng(seed)
    true_risk = expit(rng.normal(-1.2, 1.8, row_count))
    return pd.DataFrame(
        {
            "true_risk": true_risk,
            "risk": DISTORTIONS[distortion](true_risk, rng),
            "ill": rng.random(row_count) < true_risk,
            "sex": rng.choice(["f", "m"], row_count),
        }
    )


def compute_error(method, distortion):
    """Return the root mean squared distance from the mean true risk at each predicted risk."""
    training = simulate_risks(distortion, 0)
    result = es.mitigate(training, method=method, label="ill", risk="risk", protected="sex")
    new_rows = simulate_risks(distortion, 1, 20_000)
    best_risk = new_rows.groupby(new_rows["risk"].round(2))["true_risk"].transform("mean")
    return np.sqrt(np.mean((result.apply(new_rows)["mitigated_risk"] - best_risk) ** 2))


@pytest.mark.filterwarnings("ignore:The verdict on this mitigation")
@pytest.mark.parametrize("method", ["recalibration", "multicalibration"])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_saturated_risks_are_mapped_close_to_their_true_mean(method, distortion):
    assert compute_error(method, distortion) < 0.025


@pytest.mark.filterwarnings("ignore:The verdict on this mitigation")
@pytest.mark.parametrize("distortion", ["votes", "rounded", "clipped linear", "floored"])
def test_the_error_is_large_without_rescaling(monkeypatch, distortion):
    monkeypatch.setattr(recalibration, "estimate_risk_bounds", lambda *arguments: [0.0, 1.0])
    assert compute_error("recalibration", distortion) > 0.035


def test_bounds_are_saved_and_reported(tmp_path):
    frame = simulate_risks("votes", 0)
    result = es.mitigate(frame, method="recalibration", label="ill", risk="risk")
    ((lower, upper),) = result.mitigation.map.risk_bounds
    assert 0 < lower < upper < 1
    assert f"{lower:g} to {upper:g}" in result.save(tmp_path).read_text()
    pd.testing.assert_frame_equal(es.load_mitigation(tmp_path).apply(frame), result.apply(frame))


def test_unsaturated_risks_are_not_rescaled():
    frame = simulate_risks("votes", 0).assign(risk=lambda rows: rows["true_risk"] / 2)
    result = es.mitigate(frame, method="recalibration", label="ill", risk="risk")
    assert result.mitigation.map.risk_bounds == [[0, 1]]


def test_maps_that_were_saved_without_bounds_clip_the_logit():
    risk = np.array([[0.0], [0.3], [1.0]])
    groups = np.zeros(3, dtype=int)
    expected = expit(0.2 + 0.5 * logit(risk.clip(1e-6, 1 - 1e-6)))
    np.testing.assert_allclose(Recalibration(lines=[[[0.2, 0.5]]])(risk, groups), expected)
    multicalibration = Multicalibration(common=[[0.2, 0.5]], corrections=[[]])
    np.testing.assert_allclose(multicalibration(risk, groups, pd.DataFrame()), expected)
