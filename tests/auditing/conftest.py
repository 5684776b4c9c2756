from functools import partial

import numpy as np
import pandas as pd
import pytest

from equisurv.auditing.auditor import audit


@pytest.fixture
def patients():
    """Tied times and tied risks, with unequal censoring, and an outcome for a classifier."""
    random, rows = np.random.default_rng(1), 600
    x, race = random.normal(size=rows), random.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])
    death = np.ceil(random.exponential(12 / np.exp(x)))
    loss = np.ceil(random.exponential(np.where(race == "b", 12, 40)))
    risk = (1 - np.exp(-np.exp(x) / 2)).round(2).clip(0.01, 0.99)
    return pd.DataFrame(
        {
            "x": x,
            "race": race,
            "sex": random.choice(["f", "m"], rows),
            "death": death,
            "time": np.minimum(death, loss),
            "event": death <= loss,
            "label": death <= 6,
            "risk": risk,
        }
    )


@pytest.fixture
def classify():
    return partial(audit, label="label", risk="risk", protected="race", threshold=0.4, draws=40)


@pytest.fixture
def survive(classify):
    return partial(classify, label=None, time="time", event="event", horizons=6)


@pytest.fixture
def cell():
    def only_row(frame, metric, group="all", **others):
        for name, value in {"metric": metric, "group": group, **others}.items():
            frame = frame[frame[name] == value]
        assert len(frame) == 1
        return frame.iloc[0]

    return only_row
