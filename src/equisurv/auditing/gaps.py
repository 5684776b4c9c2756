"""Comparing groups with each other and with the ideal."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from equisurv.auditing.contrasts import Contrasts, largest_of, unit_variance
from equisurv.auditing.families import Family
from equisurv.auditing.ledger import RANGE, Comparison, Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.groups import ALL
from equisurv.metrics.catalogue import (
    BIAS,
    CALIBRATION_ERRORS,
    CRITERIA,
    IN_GROUPS,
    RATIO,
    SLOPE,
    UNFOLLOWED_RATIO,
)
from equisurv.stats.intervals import Estimate, weighted_sum

# Brier score and net benefit are not tested, as they follow the base rate in any model.
TESTED_GAPS = (
    *(BIAS, "auc", "fnr", "fpr", SLOPE, "ppv", "npv"),
    *("predicted_prevalence", "mean_risk_cases", "mean_risk_controls", "fnr_added", "fpr_added"),
)
# 1 where the highest is worst, -1 the lowest, and 0 the furthest from zero.
WORST = {"auc": -1, "brier": 1, BIAS: 0, "fnr": 1, "fpr": 1}
# Kearns, Neel, Roth and Wu (2018) weigh a gap by the share of the sample that it concerns.
WEIGHTED = {"predicted_prevalence": (1, 0), "fpr": (1, -1), "fnr": (0, 1)}

NO_PAIR = Estimate.missing("fewer than two groups can be compared")


def record_all(ledger: Ledger, all_results: Sequence[FamilyResults]) -> list[Comparison]:
    """Record the groups and their gaps. Returns the comparisons of the first model's base rates."""
    base_rates = []
    for results in all_results:
        for label, group in zip(results.family.labels, results.groups, strict=True):
            for metric, estimate in group.estimates.items():
                ledger.tables["estimates"][place_of(results, metric, label)] = estimate
        add_calibration_tests(ledger, results)
        rates = _record_gaps(ledger, results) if results.family.attributes else None
        if rates and results.family.attributes == 1 and results.model == all_results[0].model:
            base_rates.append(rates)
    _record_worst_subgroups(ledger, all_results)
    return base_rates


def add_calibration_tests(ledger: Ledger, results: FamilyResults) -> None:
    """Add the tests of each group's calibration against the ideal."""
    family = results.family
    if (len(family.labels) == 1 and family.name != ALL) or not results.having([BIAS]):
        return
    tests = {
        BIAS: Contrasts.of_each(results[BIAS], 0, _unit_variances(results, BIAS)),
        SLOPE: Contrasts.of_each(results[SLOPE], 1, _unit_variances(results, SLOPE)),
        "ece": Contrasts.of_each([group.excess_ece for group in results.groups]),
    }
    if not family.attributes and UNFOLLOWED_RATIO in results.groups[0].estimates:
        tests[UNFOLLOWED_RATIO] = Contrasts.of_each(list(map(_take_log, results[UNFOLLOWED_RATIO])))
    for metric, contrasts in tests.items():
        unconfirmed = _find_unconfirmed_errors(results) if metric == BIAS else ()
        key = place_of(results, metric)
        ledger.test("calibration", key, family, results[metric], contrasts, unconfirmed)


def add_site_tests(ledger: Ledger, results: FamilyResults) -> None:
    """Add the tests of each site's calibration, against the ideal and against the other sites."""
    add_calibration_tests(ledger, results)
    for metric in results.having([BIAS, SLOPE]):
        pairs = Contrasts.of_pairs(results[metric], _unit_variances(results, metric))
        ledger.test("gap", place_of(results, metric), results.family, results[metric], pairs)


def _find_unconfirmed_errors(results: FamilyResults) -> list[int]:
    """Return the groups in which the interval of the observed risk, or of O/E, shows no error."""
    unconfirmed = []
    for index, group in enumerate(results.groups):
        estimates = group.estimates
        ratio = estimates.get(RATIO, NO_PAIR)
        is_ratio_ideal = ratio.is_known and not ratio.excludes(1)
        if is_ratio_ideal or not estimates["observed"].excludes(estimates["expected"].value):
            unconfirmed.append(index)
    return unconfirmed


def _take_log(ratio: Estimate) -> Estimate:
    logarithm = weighted_sum([ratio], [1 / ratio.value])
    return replace(logarithm, value=math.log(ratio.value))


def _record_gaps(ledger: Ledger, results: FamilyResults) -> Comparison | None:
    """The gaps between a family's groups. Returns the comparison of their base rates."""
    family, table = results.family, ledger.tables["gaps"]
    pairs = {
        metric: Contrasts.of_pairs(results[metric], _unit_variances(results, metric))
        for metric in results.having(IN_GROUPS)
        if metric not in CALIBRATION_ERRORS
    }
    for name, metrics in {**CRITERIA, **{metric: (metric,) for metric in pairs}}.items():
        if not results.having(metrics):
            continue
        gap = widest(family, [pairs[each] for each in metrics])
        is_share = IN_GROUPS[metrics[0]].scale == "share"
        table[place_of(results, name, RANGE)] = _capped(gap) if is_share else gap
    for metric in results.having(CALIBRATION_ERRORS):
        table[place_of(results, metric, RANGE)] = _error_range(results[metric])
    for metric in results.having(IN_GROUPS):
        ledger.add("gaps", place_of(results, metric), *from_reference(family, results[metric]))
    for metric in results.having(WORST):
        contrasts = Contrasts.of_each(results[metric], 0, _unit_variances(results, metric))
        if contrasts and len(contrasts.values) > 1:
            worst, _, index = largest_of([contrasts], WORST[metric])
            label = family.labels[contrasts.first[index]]
            table[place_of(results, f"worst_{metric}", label)] = _capped(worst)
    for metric in results.having(TESTED_GAPS):
        ledger.test("gap", place_of(results, metric), family, results[metric], pairs[metric])
    rates, place = pairs["observed"], place_of(results, "observed")
    return Comparison("gap", place, family.labels, results["observed"], rates) if rates else None


def _record_worst_subgroups(ledger: Ledger, all_results: Sequence[FamilyResults]) -> None:
    """Over all groups of all families: the largest gap to the whole sample, times its share."""
    for _, found in groupby(all_results, lambda results: (results.model, results.horizon)):
        compared = [results for results in found if len(results.groups) > 1]
        for metric in WEIGHTED:
            blocks = [(results, _weighted_gaps(results, metric)) for results in compared]
            usable = [(results, block) for results, block in blocks if block]
            if usable:
                worst, which, index = largest_of([block for _, block in usable])
                results, block = usable[which]
                label = results.family.labels[block.first[index]]
                ledger.tables["gaps"][place_of(results, f"weighted_{metric}", label)] = worst


def place_of(results: FamilyResults, metric: str, group: str = "") -> Place:
    return Place(results.model, results.family.name, group, results.horizon, metric)


def from_reference(
    family: Family, estimates: Sequence[Estimate]
) -> tuple[list[str], list[Estimate]]:
    """Each group less the largest group, with names such as 'female - male'."""
    base = family.reference
    others = [index for index in range(len(estimates)) if index != base]
    names = [f"{family.labels[index]} - {family.labels[base]}" for index in others]
    return names, [estimates[index].minus(estimates[base]) for index in others]


def widest(family: Family, blocks: Sequence[Contrasts | None]) -> Estimate:
    """The largest gap between two groups in any of the blocks, with a note of which two."""
    usable = [block for block in blocks if block]
    if len(usable) < len(blocks):
        return NO_PAIR
    gap, which, index = largest_of(usable)
    block = usable[which]
    pair = [family.labels[side[index]] for side in (block.first, block.second)]
    note = " above ".join(pair if block.values[index] > 0 else pair[::-1])
    left_out = len(family.labels) - min(len({*each.first, *each.second}) for each in usable)
    return replace(gap, note=note + (f"; without {left_out} not estimable" if left_out else ""))


def _unit_variances(results: FamilyResults, metric: str) -> list[float]:
    overall = unit_variance(results.whole.estimates[metric])
    if metric != BIAS:
        return [overall] * len(results.groups)
    # A high-risk group's events vary more than the whole sample's, even if none happened.
    return [max(overall, risk.value * (1 - risk.value)) for risk in results["expected"]]


def _error_range(estimates: Sequence[Estimate]) -> Estimate:
    known = [estimate for estimate in estimates if estimate.is_known]
    if len(known) < 2:
        return NO_PAIR
    values = [estimate.value for estimate in known]
    lowers, uppers = zip(*(estimate.interval for estimate in known), strict=True)
    bounds = max(max(lowers) - min(uppers), 0), max(uppers) - min(lowers)
    return Estimate(max(values) - min(values), bounds=bounds, note="chance raises a small group's")


def _weighted_gaps(results: FamilyResults, metric: str) -> Contrasts | None:
    (base, per_case), whole = WEIGHTED[metric], results.whole
    gaps = []
    for group in results.groups:
        gap = group.estimates[metric].minus(whole.estimates[metric])
        share = group.size / whole.size
        share *= base + per_case * group.estimates["observed"].value if per_case else base
        gaps.append(weighted_sum([gap], [share]))
    return Contrasts.of_each(gaps)


def _capped(estimate: Estimate) -> Estimate:
    lower, upper = estimate.interval
    return replace(estimate, bounds=(lower, min(upper, 1)))
