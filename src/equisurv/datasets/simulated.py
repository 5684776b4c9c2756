"""A simulated stand-in for the paper's SEER cohort, whose true survival is known.

A share of patients is cured, and the rest die at log-logistic times; both depend on a risk score.
The parameters by race were fitted to the paper's Table 6 with `benchmarks/fit_simulation.py`. The
covariates and their effects are invented, and say nothing about breast cancer.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from equisurv.core.arrays import Floats, check_horizons
from equisurv.core.cohort import Cohort, Origin
from equisurv.core.outcome import Outcome
from equisurv.datasets.public import AGE_CUT, RACES, protected_attributes


class Race(NamedTuple):
    patients: int
    log_odds_uncured: float
    log_median_months: float
    spread: float
    censoring_quartiles: tuple[float, float, float]


PARAMETERS = {
    "white": Race(13807, -0.723, 3.391, 0.644, (38.6, 93.9, 155.0)),
    "black": Race(2889, -0.004, 2.994, 0.548, (37.4, 93.2, 152.0)),
    "asian": Race(6207, -0.816, 3.305, 0.526, (25.3, 74.1, 136.2)),
    "hispanic": Race(2416, -0.675, 3.268, 0.549, (33.6, 89.4, 157.3)),
}
PAPER_ROWS = 25319
_LONGEST_FOLLOW_UP = 215
_RISK_SHORTENS_LIFE = 0.25


def simulate_seer(
    rows: int = PAPER_ROWS,
    seed: int = 0,
    *,
    dependent_censoring: float = 0.0,
    age_cut: float = AGE_CUT,
    parameters: Mapping[str, Race] = PARAMETERS,
) -> Cohort:
    """Simulate 13 covariates and survival in whole months.

    With `dependent_censoring` above zero, sicker patients are lost sooner: follow-up is
    multiplied by exp(-dependent_censoring * risk).

    Args:
        rows, seed: The cohort's size, and the seed that decides it.
        age_cut: The age that divides the protected attribute `age`.
        parameters: Each race's share, survival and follow-up.

    Example:
        >>> simulate_seer(500, seed=1).covariates.shape
        (500, 13)
    """
    rng = np.random.default_rng(seed)
    shares = np.cumsum([parameters[race].patients for race in RACES]) / PAPER_ROWS
    race = rng.permutation(np.searchsorted(shares, (np.arange(rows) + 0.5) / rows))
    covariates = _draw_covariates(rng, race)
    uncured, log_median, spread = _outcome_model(covariates, parameters)
    death = np.exp(log_median + spread * rng.logistic(size=rows))
    death = np.ceil(np.where(rng.random(rows) < uncured, death, np.inf))
    follow_up = rng.random(rows)
    for code, name in enumerate(RACES):
        knots = [0, *parameters[name].censoring_quartiles, _LONGEST_FOLLOW_UP]
        follow_up[race == code] = np.interp(follow_up[race == code], np.linspace(0, 1, 5), knots)
    follow_up = np.ceil(follow_up * np.exp(-dependent_censoring * _risk(covariates)))
    about = Origin(["race"], "white", "months", f"Simulated by equisurv with seed {seed}")
    protected = protected_attributes(covariates, "race", age_cut)
    outcome = Outcome.of(np.minimum(death, follow_up), death <= follow_up)
    return Cohort(covariates, outcome, protected, about, covariates[["race"]])


def true_survival(covariates: pd.DataFrame, horizons: ArrayLike) -> Floats:
    """The chance that each simulated patient lives past each horizon; shape (rows, horizons).

    Args:
        covariates: Rows of a cohort from `simulate_seer`, with its default parameters.
        horizons: Increasing times, in months.

    Example:
        >>> true_survival(simulate_seer(500).covariates, [12, 60]).shape
        (500, 2)
    """
    uncured, log_median, spread = (part[:, None] for part in _outcome_model(covariates, PARAMETERS))
    odds = (np.floor(check_horizons(horizons)) / np.exp(log_median)) ** (1 / spread)
    return 1 - uncured * odds / (1 + odds)


def _outcome_model(
    covariates: pd.DataFrame, parameters: Mapping[str, Race]
) -> tuple[Floats, Floats, Floats]:
    by_race = np.array([parameters[race][1:4] for race in RACES])
    log_odds, log_median, spread = by_race[covariates["race"].cat.set_categories(RACES).cat.codes].T
    risk = _risk(covariates)
    return 1 / (1 + np.exp(-log_odds - risk)), log_median - _RISK_SHORTENS_LIFE * risk, spread


def _risk(covariates: pd.DataFrame) -> Floats:
    def effect(name: str, **by_level: float) -> pd.Series:
        return covariates[name].map(lambda level: by_level.get(level, 0.0)).astype(float)

    age = covariates["age"]
    risk = (
        0.02 * (age - 60)
        + 0.06 * (age - 65).clip(lower=0)
        + 0.45 * np.log(covariates["tumour_size"] / 22)
        + 0.35 * np.log1p(covariates["nodes_positive"])
        + effect("stage", II=0.4, III=1.0, IV=2.2)
        + effect("grade", moderate=0.25, poor=0.6)
        + effect("oestrogen_receptor", negative=0.5)
        + effect("progesterone_receptor", negative=0.25)
        + effect("surgery", no=0.8)
        + effect("radiation", no=0.15)
        + effect("chemotherapy", yes=-0.5) * (covariates["nodes_positive"] > 0)
    )
    return risk.to_numpy() - 1.6


def _draw_covariates(rng: np.random.Generator, race: np.ndarray) -> pd.DataFrame:
    rows = len(race)
    severity, biology = rng.normal(size=(2, rows))
    age = (rng.normal(61, 13, rows) - 3 * (race > 0)).clip(22, 95).round()

    def level(latent: Floats, edges: list[float], *labels: str) -> pd.Categorical:
        return pd.Categorical.from_codes(np.digitize(latent + rng.normal(size=rows), edges), labels)

    positive = rng.poisson(np.exp(0.9 * severity - 0.3))
    return pd.DataFrame(
        {
            "age": age,
            "tumour_size": np.ceil(22 * np.exp(0.45 * severity + rng.normal(0, 0.45, rows))),
            "nodes_positive": positive.astype(float),
            "nodes_examined": positive + 1.0 + rng.negative_binomial(2, 0.2, rows),
            "race": pd.Categorical.from_codes(race, RACES),
            "stage": level(1.5 * severity, [-0.5, 1.2, 2.5], "I", "II", "III", "IV"),
            "grade": level(biology + 0.4 * severity, [-1.2, 0.6], "well", "moderate", "poor"),
            "oestrogen_receptor": level(1.5 * biology, [1.4], "positive", "negative"),
            "progesterone_receptor": level(1.5 * biology, [0.8], "positive", "negative"),
            "surgery": level(0.6 * severity + (age - 60) / 30, [1.7], "yes", "no"),
            "radiation": level((age - 60) / 40, [0], "yes", "no"),
            "chemotherapy": level((age - 60) / 15 - 0.7 * severity, [-0.3], "yes", "no"),
            "marital_status": level((age - 60) / 15, [-1.3, 0.9], "single", "married", "widowed"),
        }
    )
