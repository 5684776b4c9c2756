"""Each method at least halves a planted disparity of its own kind, on new rows."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import wasserstein_distance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sksurv.util import Surv

import equisurv as es
from equisurv.models.neural.batch import Batch, Pool
from equisurv.models.neural.penalties import PENALTIES
from equisurv.models.neural.weightings import chi_square

OPTIONS = {
    "max_epochs": 15,
    "learning_rate": 0.01,
    "dropout": 0,
    "averaging": 0.95,
    "hidden": (16, 8),
}


def overlooked_minority(rng, rows):
    """A tenth of the patients have another predictor, and nothing says who they are."""
    group, x = rng.random(rows) < 0.1, rng.normal(size=(rows, 2))
    return x, expit(4 * np.where(group, x[:, 1], x[:, 0])), group


def shortcut(rng, rows):
    """A marker reveals the group, whose risk is higher."""
    group, x = rng.random(rows) < 0.5, rng.normal(size=(rows, 3))
    x[:, 2] = 0.4 * x[:, 2] + 2 * group
    return x, expit(1.5 * x[:, 0] + np.where(group, 1, -1)), group


@cache
def outcome(scenario, kind, **settings):
    """Predicted risks, labels, groups, the model and the covariates, on new rows."""
    rng = np.random.default_rng(0)
    (x, risk, group), (new_x, new_risk, new_group) = scenario(rng, 4000), scenario(rng, 6000)
    if kind == "classifier":
        model = es.FairClassifier(**OPTIONS | settings).fit(x, rng.random(4000) < risk, group)
        predicted = model.predict_proba(new_x)[:, 1]
    else:
        death, loss = rng.exponential(-1 / np.log1p(-risk)), rng.exponential(4, 4000)
        y = Surv.from_arrays(death <= loss, np.minimum(death, loss))
        model = es.DeepPseudo(horizons=[1], **OPTIONS | settings).fit(x, y, group)
        predicted = model.predict(new_x)
    return predicted, rng.random(6000) < new_risk, new_group, model, new_x


def brier_gap(risk, label, group, *_):
    return np.ptp(pd.Series((risk - label) ** 2).groupby(group).mean())


def mean_gap(risk, label, group, *_):
    return pd.Series(risk).groupby([label, group]).mean().unstack().diff(axis=1).abs().max().max()


def distribution_gap(risk, label, group, *_):
    return max(
        wasserstein_distance(risk[rows & group], risk[rows & ~group]) for rows in (label, ~label)
    )


def probe(risk, label, group, model, x):
    fitted = model.model_.predictor._ensemble
    weights = {name: torch.tensor(values) for name, values in fitted.weights.items()}
    rows = torch.tensor(model.model_.encoder.transform(pd.DataFrame(x).add_prefix("x")))
    hidden = fitted.network(weights, rows[None]).representation[0].numpy()
    probes, hidden = (
        (LogisticRegression(max_iter=500), KNeighborsClassifier(40)),
        scale(hidden.astype(float)),
    )
    return (
        max(cross_val_score(each, hidden, group, cv=3, scoring="roc_auc").mean() for each in probes)
        - 0.5
    )


@pytest.mark.parametrize("kind", ["classifier", "survival"])
@pytest.mark.parametrize(
    ("scenario", "disparity", "settings"),
    [
        (overlooked_minority, brier_gap, {"weighting": "balanced"}),
        (overlooked_minority, brier_gap, {"weighting": "group_dro"}),
        (overlooked_minority, brier_gap, {"weighting": "chi_square", "fairness_weight": 0.25}),
        (shortcut, mean_gap, {"penalty": "equal_odds_means", "fairness_weight": 0.5}),
        (shortcut, distribution_gap, {"penalty": "equal_odds_mmd", "fairness_weight": 0.2}),
        (shortcut, distribution_gap, {"penalty": "equal_odds_adversary", "fairness_weight": 0.5}),
        (shortcut, probe, {"penalty": "representation_adversary", "fairness_weight": 0.3}),
    ],
    ids=lambda value: next(iter(value.values())) if isinstance(value, dict) else "",
)
def test_a_planted_disparity_falls_by_half(kind, scenario, disparity, settings):
    plain, mitigated = outcome(scenario, kind), outcome(scenario, kind, **settings)
    assert disparity(*plain) > 0.1
    assert disparity(*mitigated) < disparity(*plain) / 2
    assert np.mean((mitigated[0] - mitigated[1]) ** 2) < 0.235  # a constant would score 0.25


@pytest.mark.parametrize("radius", [0, 0.05, 0.5, 3])
def test_chi_square_is_the_worst_case_over_the_ball(radius):
    losses = np.random.default_rng(0).exponential(size=12)
    rules = [
        {"type": "eq", "fun": lambda w: w.mean() - 1},
        {"type": "ineq", "fun": lambda w: radius + 1e-12 - np.mean((w - 1) ** 2) / 2},
    ]
    worst = -minimize(
        lambda w: -np.mean(w * losses),
        np.ones(12),
        bounds=[(0, None)] * 12,
        constraints=rules,
        tol=1e-12,
    ).fun
    assert chi_square(torch.tensor(losses[None]), torch.tensor([radius])).item() == pytest.approx(
        worst, abs=1e-3
    )


def test_the_equal_odds_penalty_is_the_mean_gap_within_each_outcome():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"value": rng.random(90), "label": rng.integers(0, 2, 90), "group": rng.integers(0, 3, 90)}
    )
    columns = {
        "x": rows[["value"]].to_numpy(),
        "target": rows[["label"]].to_numpy("float32"),
        "group": rows["group"].to_numpy(),
    }
    batch = Batch(Pool([columns], 4, torch.device("cpu")), torch.arange(90)[None])
    found = PENALTIES["equal_odds_means"](
        torch.tensor(rows["value"].to_numpy("float32"))[None, None], batch, 0
    )
    gaps = rows.groupby(["label", "group"])["value"].mean() - rows.groupby("label")["value"].mean()
    assert found.item() == pytest.approx(gaps.abs().mean(), abs=1e-6)
