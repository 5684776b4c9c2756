"""Cohorts of each study design, with known risks. The groups differ only in how they are seen."""

from typing import Any

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats

HORIZON = 5.0
PARTS = ("competing", "entry", "weights", "dependent", "ties")
DESIGNS = {
    "plain": (),
    **{part: (part,) for part in PARTS},
    "age": ("age",),
    "all": ("competing", "entry", "weights", "dependent"),
}
FIRST_AGE = 60.0


def hazards(x: Floats, design: str) -> tuple[Floats, Floats]:
    """Of the event, and of a competing death."""
    return 0.1 * np.exp(0.8 * x), 0.06 * np.exp(0.4 * x) * ("competing" in DESIGNS[design])


def true_risk(x: Floats, design: str, horizon: float = HORIZON) -> Floats:
    own, other = hazards(x, design)
    return own / (own + other) * -np.expm1(-(own + other) * horizon)


def simulate(design: str, seed: int, rows: int, shift: float = 0) -> pd.DataFrame:
    """So many rows of each of the groups a and b. `shift` is added to the risks of group b.

    In b, more enter late, fewer controls are sampled, and loss is quicker or depends on risk.
    """
    parts, random, size = DESIGNS[design], np.random.default_rng(seed), 24 * rows
    is_b, x = np.arange(size) % 2 == 1, random.normal(size=size)
    own, other = hazards(x, design)
    end = random.exponential(1 / (own + other))
    cause = np.where(random.random(size) < own / (own + other), 1, 2)

    entry = np.zeros(size)
    if "entry" in parts:
        entry = random.uniform(0, 3.5, size) * (random.random(size) < np.where(is_b, 0.75, 0.15))
    if "age" in parts:
        entry = random.uniform(np.where(is_b, -1, -3), 6).clip(min=0)
    loss_rate = np.where(is_b, 0.15, 0.05)
    if "dependent" in parts:
        loss_rate = np.where(is_b, 0.1 * np.exp(x), 0.07)
    # With age as the time scale, nobody is followed for as long as the risk runs.
    closing = random.uniform(2, 4, size) if "age" in parts else random.uniform(2, 20, size)
    loss = entry + np.minimum(random.exponential(1 / loss_rate), closing)
    if "ties" in parts:
        end, loss = np.ceil(end), np.ceil(loss).clip(max=HORIZON)
    cause = np.where(end <= loss, cause, 0)

    weight = np.where((cause != 1) & ("weights" in parts), np.where(is_b, 5.0, 3.0), 1.0)
    start = FIRST_AGE if "age" in parts else 0
    columns = {
        "group": np.where(is_b, "b", "a"),
        "x": x,
        "noise": random.normal(size=size),
        "time": start + np.minimum(end, loss),
        "status": cause,
        "risk": (true_risk(x, design) + shift * is_b).clip(0, 1),
        **({"entry": start + entry} if entry.any() else {}),
        **({"sampling_weight": weight} if "weights" in parts else {}),
    }
    is_seen = (end > entry) & (random.random(size) < 1 / weight)
    return pd.DataFrame(columns)[is_seen].groupby("group").head(rows).reset_index(drop=True)


def outcome_options(design: str) -> dict[str, Any]:
    """The arguments of `audit` and `mitigate` that name the design's outcome."""
    parts = DESIGNS[design]
    return {
        "time": "time",
        "event": "status",
        "horizons": HORIZON + (FIRST_AGE if "age" in parts else 0),
        "competing_values": [2] if "competing" in parts else [],
        "entry": "entry" if {"entry", "age"} & set(parts) else None,
        "origin": FIRST_AGE if "age" in parts else None,
        "sample_weight": "sampling_weight" if "weights" in parts else None,
    }
