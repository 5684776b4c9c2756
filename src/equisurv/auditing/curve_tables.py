"""The tables behind the plots: calibration, measures across thresholds, and curves over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from equisurv.auditing.families import Family
from equisurv.auditing.knot_selection import Boundaries, KnotSelector
from equisurv.auditing.ledger import Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import median_follow_up
from equisurv.core.limits import MIN_PATIENTS
from equisurv.core.time_origin import leaving_before_filled
from equisurv.io.time_units import time_axis
from equisurv.stats.incidence_bands import risk_curve
from equisurv.stats.intervals import Estimate, Multipliers

POINTS_PER_TICK = 20
MAX_TICKS = 6
KEYS = ["attribute", "group", "horizon"]
RATES = ["threshold", "predicted_prevalence", "tpr", "fnr", "fpr", "ppv", "npv", "net_benefit"]
RATES += ["net_benefit_lower", "net_benefit_upper"]
OVER_TIME = ["time", "uncensored", "risk", "lower", "upper", "at_risk", "min_at_risk"]


def calibration_curves(all_results: Sequence[FamilyResults], kind: str) -> pd.DataFrame:
    """`kind` is 'calibration' or 'smooth_calibration'."""
    rows = [
        (each.family.name, label, each.horizon, *point, each.model)
        for each in all_results
        for label, group in zip(each.family.labels, each.groups, strict=True)
        for point in getattr(group, kind)
    ]
    columns = [*KEYS, "expected", "observed", "lower", "upper", "model"]
    return pd.DataFrame(rows, columns=columns)


def threshold_curves(all_results: Sequence[FamilyResults]) -> pd.DataFrame:
    rows = []
    for results in all_results:
        for label, group in zip(results.family.labels, results.groups, strict=True):
            curve = group.across_thresholds
            blank = np.full(len(curve.get("threshold", ())), np.nan)
            points = np.column_stack([curve.get(rate, blank) for rate in RATES]).tolist()
            keys = results.family.name, label, results.horizon
            rows += [(*keys, *point, results.model) for point in points]
    return pd.DataFrame(rows, columns=[*KEYS, *RATES, "model"])


def record_median_follow_up(ledger: Ledger, cohort: Cohort, families: Sequence[Family]) -> None:
    for family in families:
        for label, rows in zip(family.labels, family.members, strict=True):
            place = Place("", family.name, label, None, "median_follow_up")
            ledger.tables["estimates"][place] = _estimate_median_follow_up(cohort, rows)


def _estimate_median_follow_up(cohort: Cohort, rows: Ints) -> Estimate:
    patients = cohort.patients
    min_count = patients.fewest(MIN_PATIENTS)
    if patients.count_units(rows) < min_count:
        return Estimate.missing(f"fewer than {min_count} {patients.noun}")
    outcome = cohort.outcome.take(rows)
    median = median_follow_up(outcome, patients.take(rows), cohort.about.time_origin)
    if np.isinf(median):
        return Estimate.missing("not reached, as too few are censored")
    if np.isnan(median):
        return Estimate.missing(f"withheld, as {patients.too_few} are censored")
    return Estimate(median)


def follow_up_curves(
    cohort: Cohort, families: Sequence[Family], multipliers: Multipliers, horizons: ArrayLike = ()
) -> pd.DataFrame:
    """Return each group's risk, with a pointwise band, and its probability of staying uncensored.

    A curve has values only at its knots, between which `min_group` patients have its event.

    Args:
        cohort: The rows.
        families: The groups, from the whole sample on. Without any, the table is empty.
        multipliers: For the bands, which the whole sample and single attributes have.
        horizons: The times at which other tables count the groups' events.

    Returns:
        The rows of follow_up.csv. `at_risk` is exact and `min_at_risk` is rounded down to a
        multiple of `min_group`. Only round times have them, and `at_risk` only where it is safe.
    """
    records = []
    if families:
        grid = _TimeGrid.from_cohort(cohort, horizons)
        knots = _select_time_knots(cohort, families, grid)
    for family in families:
        for code, rows in enumerate(family.members):
            if cohort.patients.count_units(rows) < cohort.patients.fewest(MIN_PATIENTS):
                continue
            group_knots = {kind: by_family[family][code] for kind, by_family in knots.items()}
            band_multipliers = multipliers if family.attributes < 2 else None
            points = _compute_curves(cohort, rows, grid, group_knots, band_multipliers)
            records += [(family.name, family.labels[code], *point) for point in points.tolist()]
    return pd.DataFrame(records, columns=["attribute", "group", *OVER_TIME])


@dataclass(frozen=True)
class _TimeGrid:
    """Increasing candidate `times`. The ticks among them are round times since the origin."""

    times: Floats
    is_tick: Bools
    is_horizon: Bools

    @classmethod
    def from_cohort(cls, cohort: Cohort, horizons: ArrayLike) -> Self:
        start = cohort.about.time_origin
        span = np.nan_to_num(cohort.patients.curve_end(cohort.outcome)) - start
        regular = np.array([start])
        if span > 0:
            unit, _ = time_axis(span, cohort.about.time_unit)
            min_spacing = span / unit / MAX_TICKS
            spacings = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_spacing))
            step = unit * spacings[spacings >= min_spacing][0] / POINTS_PER_TICK
            regular = (start + step * np.arange(span // step + 1)).round(10)
        times = np.union1d(regular, horizons)
        return cls(times, np.isin(times, regular[::POINTS_PER_TICK]), np.isin(times, horizons))


def _select_time_knots(
    cohort: Cohort, families: Sequence[Family], grid: _TimeGrid
) -> dict[str, dict[Family, Bools]]:
    """Return for each kind of entry or exit the knots of each family, (groups, times)."""
    outcome = cohort.outcome
    selector = KnotSelector(families, cohort.patients)
    # Boundary j + 1 follows the time at index j.
    boundaries = Boundaries(
        priority=1 + np.argsort(~grid.is_tick, kind="stable"),
        is_fixed=np.r_[True, grid.is_horizon, True],
        allows_empty_step=np.r_[True, grid.is_tick | grid.is_horizon, True],
        shows_last_step=False,
    )
    transitions = {
        "event": (outcome.event, outcome.time),
        "censoring": (outcome.censored, outcome.time),
        "competing": (outcome.competing, outcome.time),
        "entry": (outcome.entry > 0, outcome.entry),
    }
    knots = {}
    for kind, (has_transition, times) in transitions.items():
        rows = np.flatnonzero(has_transition)
        if rows.size or kind in ("event", "censoring"):
            selected = selector.select(rows, np.searchsorted(grid.times, times[rows]), boundaries)
            knots[kind] = {family: is_knot[:, 1:-1] for family, is_knot in selected.items()}
    return knots


def _compute_curves(
    cohort: Cohort,
    rows: Ints,
    grid: _TimeGrid,
    knots: Mapping[str, Bools],
    multipliers: Multipliers | None,
) -> Floats:
    """Return one group's columns of OVER_TIME. Without `multipliers`, there is no band."""
    outcome = cohort.outcome.take(rows)
    patients = cohort.patients.take(rows)
    times = grid.times
    is_followed = times <= patients.curve_end(outcome)
    has_risk = knots["event"] & is_followed
    has_censoring = knots["censoring"] & is_followed
    has_count = grid.is_tick & is_followed
    columns = {name: np.full(len(times), np.nan) for name in OVER_TIME} | {"time": times}

    is_common_knot = np.all(list(knots.values()), axis=0)
    is_common_knot[0] |= not outcome.has_late_entry  # the count is then the group's size
    for index in np.flatnonzero(has_count):
        is_at_risk = (outcome.time >= times[index]) & (outcome.entry <= times[index])
        count = is_at_risk.sum() if patients.suffice(is_at_risk) else 0
        columns["min_at_risk"][index] = count - count % patients.min_group
        # The curves have passed the rows that leave at this time, which the count includes.
        is_leaving = outcome.time == times[index]
        is_safe = is_common_knot[index] and (not is_leaving.any() or patients.suffice(is_leaving))
        if count and is_safe:
            columns["at_risk"][index] = count

    # Before enough have entered, each step of a curve is one patient's.
    is_kept = ~leaving_before_filled(outcome, patients.min_group)
    outcome = outcome if is_kept.all() else outcome.take(is_kept)
    columns["risk"][has_risk] = 1 - outcome.risk_table.without_event.at(times[has_risk])
    columns["uncensored"][has_censoring] = outcome.risk_table.uncensored.at(times[has_censoring])
    if multipliers and has_risk.any():
        support = patients.count_units(is_kept)
        curve = risk_curve(outcome, times[has_risk], rows[is_kept], multipliers, support)
        bounds = np.array([point.interval for point in curve])
        columns["lower"][has_risk] = bounds[:, 0]
        columns["upper"][has_risk] = bounds[:, 1]
    return np.column_stack(list(columns.values()))[has_risk | has_censoring | has_count]
