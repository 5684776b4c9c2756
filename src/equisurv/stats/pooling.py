"""Random-effects meta-analysis of one measure over sites."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from equisurv.core.arrays import Floats
from equisurv.stats.intervals import students_t


class Pooled(NamedTuple):
    """The mean over sites, with the half-widths of its interval and of that for a new site."""

    mean: float
    margin: float
    new_site_margin: float


def pool(values: Floats, variances: Floats) -> Pooled:
    """By restricted maximum likelihood, with Hartung and Knapp's interval, never narrowed by it.

    Debray et al., BMJ 356 (2017). A new site's interval needs three sites or more.
    """
    count, scale = len(values), float(values.var() + variances.mean())

    def deviance(spread: float) -> float:
        weights = 1 / (variances + scale * spread**2)
        misfit = weights @ (values - np.average(values, weights=weights)) ** 2
        return float(misfit - np.log(weights).sum() + np.log(weights.sum()))

    best = minimize_scalar(deviance, bounds=(0, 3), options={"xatol": 1e-9})
    between = scale * best.x**2
    weights = 1 / (variances + between)
    mean = float(np.average(values, weights=weights))
    variance = max(weights @ (values - mean) ** 2 / (count - 1), 1) / weights.sum()
    new_site = students_t(count - 1) * np.sqrt(variance + between) if count > 2 else np.nan
    return Pooled(mean, float(students_t(count) * np.sqrt(variance)), float(new_site))
