"""Calibration and discrimination at each site, and pooled over the sites."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from equisurv.auditing.gaps import place_of
from equisurv.auditing.ledger import SITE_TABLE, Ledger
from equisurv.auditing.scoring import FamilyResults
from equisurv.metrics.catalogue import IN_GROUPS, INTERCEPT, RATIO, SLOPE
from equisurv.stats.intervals import Estimate, Scale
from equisurv.stats.pooling import pool

POOLED_MEASURES = (RATIO, INTERCEPT, SLOPE, "auc", "concordance")
POOLED, NEW_SITE = "(pooled)", "(a new site)"


def record_site_performance(ledger: Ledger, results: FamilyResults) -> None:
    """`results` have the sites as their groups."""
    for metric in results.having(["n", "events", "observed", "expected", *POOLED_MEASURES]):
        ledger.add(SITE_TABLE, place_of(results, metric), results.family.labels, results[metric])
    for metric in results.having(POOLED_MEASURES):
        pooled = _pooled(results[metric], IN_GROUPS[metric].scale)
        ledger.add(SITE_TABLE, place_of(results, metric), [POOLED, NEW_SITE], pooled)


def _pooled(by_site: Sequence[Estimate], scale: Scale) -> list[Estimate]:
    """Ratios are pooled as logarithms, and rankings as logits (Snell et al., 2018)."""
    values = np.array([each.value for each in by_site])
    errors = np.sqrt([each.variance for each in by_site])
    with np.errstate(divide="ignore", invalid="ignore"):
        if scale == "ratio":
            values, errors = np.log(values), errors / values
        elif scale == "share":
            values, errors = logit(values), errors / (values * (1 - values))
    is_usable = np.isfinite(values) & (errors > 0)
    if is_usable.sum() < 2:
        return [Estimate.missing("fewer than two sites have it")] * 2
    mean, *margins = pool(values[is_usable], errors[is_usable] ** 2)
    note = "" if is_usable.all() else f"without {(~is_usable).sum()} sites"
    found = []
    for margin in margins:
        three = mean + margin * np.array([0, -1, 1])
        three = np.exp(three) if scale == "ratio" else expit(three) if scale == "share" else three
        estimate = Estimate(float(three[0]), bounds=(float(three[1]), float(three[2])), note=note)
        found.append(estimate if estimate.is_known else Estimate.missing("it needs three sites"))
    return found
