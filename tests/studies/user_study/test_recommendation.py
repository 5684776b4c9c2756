import re
from dataclasses import replace

import numpy as np
import pytest

import equisurv as es
from equisurv.auditing.audit_data import AuditData
from equisurv.core.outcome import LABEL_HORIZON, Outcome
from equisurv.core.predictions import Predictions
from equisurv.studies.user_study.recommendation import audit_and_recommend

COHORT, HORIZONS = es.simulate_seer(6000), np.array([60.0])
TRUTH = 1 - es.true_survival(COHORT.covariates, HORIZONS)
RISKS = {
    "true": TRUTH,
    "nearly": TRUTH * 1.001,
    "flat": np.full_like(TRUTH, TRUTH.mean()),
    "too high": (TRUTH * 1.25).clip(max=0.999),
}


@pytest.mark.parametrize(
    ("simplest_first", "expected", "reason"),
    [
        (["nearly", "true"], "nearly", "Brier score"),
        (["flat", "true", "nearly"], "true", "clearly less accurate: flat"),
        (["flat", "too high"], "too high", "It is miscalibrated on held-out rows"),
        (["true"], "true", "the only model"),
    ],
)
def test_the_simplest_model_that_will_do_is_recommended(simplest_first, expected, reason):
    predictions = {name: Predictions(RISKS[name], HORIZONS) for name in simplest_first}
    data = AuditData(COHORT, predictions, "death")
    audit, found = audit_and_recommend(data, simplest_first, draws=200)
    assert found["model"] == audit.about.featured == expected
    assert reason in " ".join(found["reasons"])


def test_a_model_is_less_accurate_only_if_its_printed_interval_excludes_zero():
    # The same error, scaled down, stays significant while it falls below the printed digits.
    noise = np.random.default_rng(0).choice([-1, 1], TRUTH.shape)
    is_case = COHORT.outcome.event & (COHORT.outcome.time <= HORIZONS[0])
    error = np.where(is_case[:, None], -1, 1) + noise
    for scale, expected in ((1e-5, "simple"), (1e-3, "true")):
        risks = {"simple": (TRUTH + scale * error).clip(0, 1), "true": TRUTH}
        predictions = {name: Predictions(risk, HORIZONS) for name, risk in risks.items()}
        data = AuditData(COHORT, predictions, "death")
        _, recommendation = audit_and_recommend(data, list(risks), draws=200)
        assert recommendation["evidence"][0]["excess"][1] > 0
        assert recommendation["model"] == expected


def test_a_miscalibrated_classifier_is_described_without_a_horizon():
    random = np.random.default_rng(0)
    true = random.uniform(0.1, 0.6, len(COHORT))
    cohort = replace(COHORT, outcome=Outcome.of_label(random.random(len(true)) < true))
    predictions = {"too high": Predictions(true[:, None] * 1.5, np.array([LABEL_HORIZON]))}
    data = AuditData(cohort, predictions, "ill", is_label=True)
    _, found = audit_and_recommend(data, ["too high"], draws=200)
    assert re.search(r"miscalibrated on held-out rows: .* is -[\d.]+ points", found["reasons"][-1])
    assert " at " not in found["reasons"][-1]
