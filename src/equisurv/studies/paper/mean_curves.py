"""The data of Figure 1: mean predicted survival in the majority group and in all the others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from equisurv.core.disclosure import Patients
from equisurv.studies.prediction_files import HeldOut

POINTS = 61


def mean_curves(fits: Sequence[HeldOut], majority: str) -> pd.DataFrame:
    """The mean and standard deviation over seeds, up to the last horizon that all seeds reach."""
    # Squaring puts more points early, where these curves fall fastest.
    times = np.linspace(0, 1, POINTS) ** 2 * min(fit.split.horizons[-1] for fit in fits)
    frames = []
    for fit in fits:
        is_majority = fit.split.test.group == fit.split.groups.index(majority)
        for side, rows in (("majority", is_majority), ("minority", ~is_majority)):
            if not Patients(fit.split.test.patient, fit.split.min_group).suffice(rows):
                continue
            means = fit.test.survival[rows].mean(axis=0)
            curve = np.interp(times, [0, *fit.split.horizons], [1, *means])
            frames.append(pd.DataFrame({"side": side, "time": times, "survival": curve}))
    curves = pd.concat(frames).groupby(["side", "time"])["survival"]
    return curves.agg(survival="mean", sd="std").reset_index()
