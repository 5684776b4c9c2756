"""Secondary suppression of what gives the mean risks among cases and among controls.

A group's mean among a few cases follows from its mean among controls and its overall mean, from the
other groups' means among cases, and from its Brier score and the variance of its risks.
"""

from collections.abc import Sequence

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.families import select_groups_among
from equisurv.auditing.scoring import FamilyResults
from equisurv.stats.intervals import Estimate

WITHHELD = Estimate.missing("withheld, as subtraction would disclose too few patients")
_METRICS = ("mean_risk_cases", "mean_risk_controls", "brier", "ipa")


def withhold_subset_means(all_results: Sequence[FamilyResults], data: AuditData) -> None:
    """Replace in place the means from which one of under `min_group` patients would follow.

    Args:
        all_results: The results of the whole sample, the attributes and the intersections.
        data: The audited rows.
    """
    families = list(dict.fromkeys(results.family for results in all_results))
    for step, horizon in enumerate(data.horizons):
        status = data.cohort.outcome.at(data.evaluation.horizons[step])
        subsets = [status.is_case, status.is_control]
        is_shown = select_groups_among(families, subsets, data.cohort.patients)
        for results in all_results:
            if results.horizon != horizon:
                continue
            for group, is_group_shown in zip(results.groups, is_shown[results.family], strict=True):
                for metric in () if is_group_shown else results.having(_METRICS):
                    if group.estimates[metric].is_known:
                        group.estimates[metric] = WITHHELD
