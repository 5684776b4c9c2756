"""Cohorts whose `shifted` rows differ from those that a model is trained on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort, Origin
from equisurv.core.outcome import Outcome
from equisurv.datasets.public import load_flchain

_FAMILIAR_ROWS, _SHIFTED_ROWS = 6000, 3000
_FOLLOW_UP = (1500, 5000)
_LAST_EARLY_YEAR = 1996
MISSED_SHARE = 0.4


def shift_year() -> Cohort:
    """FLChain: trained on samples from 1995 and 1996, and tried on later ones."""
    cohort = load_flchain()
    is_late = cohort.covariates["sample.yr"].astype(int) > _LAST_EARLY_YEAR
    covariates = cohort.covariates.drop(columns="sample.yr")
    return replace(cohort, covariates=covariates, extras=is_late.to_frame("shifted"))


def shift_shortcut() -> Cohort:
    """A marker reveals the group. Group b is the sicker in training, and group a afterwards."""
    rng, x, is_b, is_shifted = _patients()
    x["marker"] = 2.0 * is_b + rng.normal(0, 0.5, len(x))
    death = _death_times(rng, x, np.where(is_b != is_shifted, 0.6, -0.6))
    return _cohort(rng, x, death, is_b, is_shifted)


def label_bias() -> Cohort:
    """The groups are alike, but some of group b's events go unrecorded. Shifted rows are true."""
    rng, x, is_b, is_shifted = _patients()
    death = _death_times(rng, x, 0.0)
    death[is_b & ~is_shifted & (rng.random(len(x)) < MISSED_SHARE)] = np.inf
    return _cohort(rng, x.assign(is_b=is_b), death, is_b, is_shifted)


STRESS_TESTS: dict[str, Callable[[], Cohort]] = {
    build.__name__: build for build in (shift_year, shift_shortcut, label_bias)
}


def _patients() -> tuple[np.random.Generator, pd.DataFrame, np.ndarray, np.ndarray]:
    rng, rows = np.random.default_rng(0), _FAMILIAR_ROWS + _SHIFTED_ROWS
    x = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x")
    return rng, x, rng.random(rows) < 0.4, np.arange(rows) >= _FAMILIAR_ROWS


def _death_times(
    rng: np.random.Generator, x: pd.DataFrame, unmeasured: np.ndarray | float
) -> np.ndarray:
    score = (0.7 * x["x0"] + 0.5 * x["x1"] - 0.3 * x["x2"]).to_numpy() + unmeasured
    return rng.exponential(4000 * np.exp(-score))


def _cohort(
    rng: np.random.Generator,
    x: pd.DataFrame,
    death: np.ndarray,
    is_b: np.ndarray,
    is_shifted: np.ndarray,
) -> Cohort:
    follow_up = rng.uniform(*_FOLLOW_UP, len(x))
    groups = pd.DataFrame({"group": pd.Categorical.from_codes(is_b * 1, ["a", "b"])})
    about = Origin(["group"], time_unit="days", credit="Simulated by equisurv")
    outcome = Outcome.of(np.minimum(death, follow_up), death <= follow_up)
    return Cohort(x, outcome, groups, about, pd.DataFrame({"shifted": is_shifted}))
