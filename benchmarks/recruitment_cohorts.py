"""Cohorts that are recruited over fifteen years at several sites, with known risks."""

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats

HORIZON = 5.0
FIRST_YEAR = 2005.0
CLOSING_YEAR = 2020.0


def simulate_cohort(
    seed: int,
    row_count: int,
    *,
    has_late_recruits: bool = True,
    log_hazard_sd: float = 0.8,
    site_count: int = 6,
) -> pd.DataFrame:
    """Return a cohort whose true risk by HORIZON is the column `risk`.

    The hazard falls with time, and 3% are lost each year. With `has_late_recruits` the study closes
    as recruitment ends, so that a third cannot be followed to HORIZON. `noisy_risk` is that of a
    model which sees the log hazard with error. `ill` is the uncensored status at HORIZON.
    """
    random = np.random.default_rng(seed)
    log_hazard = random.normal(0, log_hazard_sd, row_count)
    noisy_log_hazard = 0.85 * (log_hazard + random.normal(0, 0.4 * log_hazard_sd, row_count))
    recruited = random.uniform(FIRST_YEAR, CLOSING_YEAR, row_count)
    event_time = HORIZON * (random.exponential(size=row_count) / np.exp(log_hazard - 1.4)) ** 1.25
    censoring_time = random.exponential(1 / 0.03, row_count)
    if has_late_recruits:
        censoring_time = np.minimum(censoring_time, CLOSING_YEAR - recruited)
    return pd.DataFrame(
        {
            "years": np.minimum(event_time, censoring_time),
            "died": event_time <= censoring_time,
            "ill": event_time <= HORIZON,
            "sex": random.choice(["f", "m"], row_count),
            "site": random.choice([f"site {index}" for index in range(site_count)], row_count),
            "recruited": recruited,
            "marker": log_hazard,
            "risk": compute_risk(log_hazard),
            "noisy_risk": compute_risk(noisy_log_hazard),
        }
    )


def compute_risk(log_hazard: Floats, horizon: float = HORIZON) -> Floats:
    """Return the true risk by `horizon` of patients with this value of `marker`."""
    return -np.expm1(-np.exp(log_hazard - 1.4) * (horizon / HORIZON) ** 0.8)


def distort_late_recruits(cohort: pd.DataFrame, kind: str, horizon: float = HORIZON) -> Floats:
    """Return risks by `horizon` that are too high in the last five years' recruits."""
    marker = cohort["marker"].to_numpy()
    lateness = (cohort["recruited"].to_numpy() - (CLOSING_YEAR - HORIZON)) / HORIZON
    risk = compute_risk(marker, horizon)
    if kind == "constant":
        return np.where(lateness > 0, 0.9, risk)
    if kind == "step":
        return compute_risk(marker + 1.2 * (lateness > 0), horizon)
    if kind == "noisy step":
        noise = np.random.default_rng(0).normal(0, 0.2, len(marker))
        return compute_risk(marker + 1.2 * (lateness > 0) + noise, horizon)
    assert kind == "trend"
    return compute_risk(marker + 0.5 * (lateness + 0.5), horizon)
