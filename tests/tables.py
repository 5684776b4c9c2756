"""Simulated tables, and reading them as the commands do."""

import numpy as np
import pandas as pd
from sksurv.util import Surv

from equisurv.io.loading import load_sheet
from equisurv.io.read_options import ReadOptions
from equisurv.io.typist import Typist
from equisurv.studies.user_study.study_cohort import read_study_cohort

ROLES = {"time": "days", "event": "died", "protected": ["sex"]}
OPTIONS = ["--time", "days", "--event", "died", "--protected", "sex"]


def clinic(rows=500, seed=0, effect=0.0):
    """A clean cohort. `effect` adds to each row's log hazard."""
    rng = np.random.default_rng(seed)
    age, sex = rng.normal(62, 10, rows).round(), rng.choice(["female", "male"], rows)
    death = rng.exponential(1500 / np.exp(0.04 * (age - 62) + 0.4 * (sex == "male") + effect))
    loss = rng.uniform(200, 3000, rows)
    days, died = np.ceil(np.minimum(death, loss)), (death <= loss).astype(int)
    return pd.DataFrame({"age": age, "sex": sex, "days": days, "died": died})


def x_and_y(frame):
    return frame.drop(columns=["days", "died"]), Surv.from_arrays(frame["died"], frame["days"])


def cohort_of(frame, folder, **options):
    frame.to_csv(folder / "data.csv", index=False)
    return read_study_cohort(path=folder / "data.csv", **ROLES | options)


def typist(data, **options):
    return Typist(load_sheet(data, ReadOptions.of(**options)))


def read_table(data, **options):
    """Every column in the type that it seems to have."""
    reader = typist(data, **options)
    return pd.DataFrame({name: reader.as_found(name) for name in reader.sheet.names})
