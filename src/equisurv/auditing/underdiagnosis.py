"""The share of ill patients whom a classifier calls well, and whether a gap in it could show."""

import math
from collections.abc import Iterator, Sequence

from scipy.special import ndtri

from equisurv.auditing.findings import Finding
from equisurv.auditing.ledger import RANGE, Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.io.spelling import words_of
from equisurv.stats.intervals import Z

GAP_THAT_MATTERS = 0.1
_POWER = 0.8
_WELL = ("no finding", "no findings", "normal", "healthy")


def underdiagnosis_rate(label: str) -> str:
    """Where the label marks the well, it is a false positive that misses an illness."""
    return "fpr" if words_of(label) in _WELL else "fnr"


def too_small_for_a_gap(
    label: str, results: Sequence[FamilyResults], ledger: Ledger
) -> Iterator[Finding]:
    """Where no gap is seen, even the two largest groups may be too small to show one.

    `results` are one model's.
    """
    rate, small = underdiagnosis_rate(label), []
    for each in results:
        gap = ledger.tables["gaps"].get(Place(each.model, each.family.name, RANGE, None, rate))
        if each.family.attributes != 1 or gap is None or gap.interval[0] > 0:
            continue
        variances = sorted(found.variance for found in each[rate] if found.is_known)
        detectable = (Z + ndtri(_POWER)) * math.sqrt(sum(variances[:2]))
        if len(variances) < 2 or detectable > GAP_THAT_MATTERS:
            small.append(each.family.name)
    if small:
        yield Finding(
            "caution",
            f"The sample is too small to show a gap in underdiagnosis ({rate.upper()}) by "
            f"{' or '.join(small)}: one of {100 * GAP_THAT_MATTERS:.0f} points would often go "
            "unseen. That none is flagged does not mean that there is none.",
        )
