"""Recovery of small sets of patients from the files that a command lets its user share.

The equations come from those files alone. The simulated cohort only says which patients a published
label stands for, and whether a solution is correct.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import null_space

MIN_GROUP = 10
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Recovery:
    """`values` are the recovered totals over `patient_count` patients, as far as they are known."""

    source: str
    patient_count: int
    values: dict


def find_determined_sets(indicators, sizes, min_group=MIN_GROUP):
    """Return by brute force the minimal sets of atoms, of under `min_group` patients, in the span.

    `indicators` has shape (published cells, atoms), and `sizes` counts each atom's patients. A
    combination with entries of both signs is no set of patients, and is not returned.
    """
    complement = null_space(np.asarray(indicators, dtype=float))
    determined = []

    def extend(atoms, patient_count):
        for atom in range(atoms[-1] + 1 if atoms else 0, len(sizes)):
            if patient_count + sizes[atom] < min_group:
                if np.abs(complement[[*atoms, atom]].sum(axis=0)).max(initial=0) < TOLERANCE:
                    determined.append([*atoms, atom])
                else:
                    extend([*atoms, atom], patient_count + sizes[atom])

    extend([], 0)
    return determined


def solve_cells(source, masks, totals):
    """Return each small set whose totals follow from those of the cells `masks`, (cells, rows)."""
    masks = np.asarray(masks)
    if not masks.size:
        return []
    indicators, sizes = np.unique(masks[:, masks.any(axis=0)], axis=1, return_counts=True)
    recoveries = []
    for atoms in find_determined_sets(indicators, sizes):
        target = np.isin(np.arange(len(sizes)), atoms)
        coefficients = np.linalg.lstsq(indicators.T * 1.0, target * 1.0)[0]
        values = {name: coefficients @ np.asarray(column) for name, column in totals.items()}
        recoveries.append(Recovery(source, int(sizes[atoms].sum()), values))
    return recoveries


def select_group(cohort, attribute, group):
    if attribute == "all":
        return np.ones(len(cohort), dtype=bool)
    pairs = zip(attribute.split(" & "), group.split(" & "), strict=True)
    return np.all([cohort[name] == label for name, label in pairs], axis=0)


def read_table(directory, name):
    path = directory / name
    return pd.read_csv(path, dtype={"group": str, "site": str}) if path.exists() else None


def split_by_model_and_horizon(table):
    keys = [key for key in ("model", "horizon") if key in table]
    return [rows for _, rows in table.groupby(keys, dropna=False)]


def select_reported_rows(estimates, cohort):
    """Return the rows that the totals cover: all, or those of the listed groups."""
    sizes = estimates.query("metric == 'n'").drop_duplicates(["attribute", "group"])
    reported = cohort
    total = sizes.query("attribute == 'all'")["estimate"].item()
    for attribute, rows in sizes.groupby("attribute") if total < len(cohort) else ():
        if attribute in cohort:
            reported = reported[reported[attribute].isin(rows["group"])]
    assert len(reported) == total
    return reported


def recover_from_tables(directory, cohort, site):
    """Solve for sizes, events and risks, from audit.csv and the sites' tables together."""
    estimates = read_table(directory, "audit.csv")
    site_performance = read_table(directory, "site_performance.csv")
    site_gaps = read_table(directory, "sites.csv")
    recoveries = []
    for rows in split_by_model_and_horizon(pd.concat([estimates, site_performance])):
        if not (rows["metric"] == "n").any():
            continue
        cells = rows.pivot_table("estimate", ["attribute", "group"], "metric").dropna(subset="n")
        masks = [select_group(cohort, *key) for key in cells.index]
        recoveries += solve_cells("counts", masks, cells[["n", "events"]])
        is_known = cells["expected"].notna().to_numpy()
        risk_sums = {"risk": (cells["expected"] * cells["n"])[is_known]}
        recoveries += solve_cells("risks", np.array(masks)[is_known], risk_sums)
        if site_gaps is not None:
            gaps = site_gaps.dropna(subset="estimate")[["attribute", "group", "site"]]
            for attribute, pair, name in gaps.drop_duplicates().to_numpy():
                for group in pair.split(" - "):
                    masks.append(select_group(cohort, f"{attribute} & {site}", f"{group} & {name}"))
            recoveries += solve_cells("sites", masks, {})
        if "mean_risk_cases" in cells:
            recoveries += recover_case_means(cells, cohort, rows["horizon"].iloc[0])
    return recoveries


def recover_case_means(cells, cohort, horizon):
    is_case = (cohort["died"] == 1) & ~(cohort["days"] > horizon)
    control_sums = cells["mean_risk_controls"] * (cells["n"] - cells["events"])
    sums = cells["mean_risk_cases"] * cells["events"]
    sums = sums.fillna(cells["expected"] * cells["n"] - control_sums).dropna()
    masks = [select_group(cohort, *key) & is_case for key in sums.index]
    return solve_cells("case means", masks, {"risk": sums})


def recover_from_curve(source, points, cohort, is_counted, column):
    """Find small steps in cumulative curves, and in the sums and differences of several.

    `points` has a row for each attribute, group and `cut` at which a curve has a value. A point
    counts the group's rows that are `is_counted` and have `column` up to the cut.
    """
    cuts = {key: set(rows["cut"]) for key, rows in points.groupby(["attribute", "group"])}
    counted = cohort[is_counted]
    masks = {key: select_group(counted, *key) for key in cuts}
    values = counted[column].to_numpy()
    recoveries = []
    determined_sets = {}
    all_cuts = sorted(set(points["cut"]))
    for low, high in combinations([-np.inf, *all_cuts], 2):
        keys = [key for key in cuts if high in cuts[key] and (low in cuts[key] or low == -np.inf)]
        is_between = (values > low) & (values <= high)
        step_sizes = [int((masks[key] & is_between).sum()) for key in keys]
        recoveries += [Recovery(source, size, {}) for size in step_sizes if 0 < size < MIN_GROUP]
        if len(keys) < 2:
            continue
        if tuple(keys) not in determined_sets:
            determined_sets[tuple(keys)] = find_derived_groups(cohort, keys)[:, is_counted]
        sizes = determined_sets[tuple(keys)][:, is_between].sum(axis=1)
        recoveries += [
            Recovery(f"{source}, subtracted", size, {}) for size in sizes if 0 < size < MIN_GROUP
        ]
    return recoveries


def find_derived_groups(cohort, keys):
    """Return the masks of the unions of up to four atoms that the groups `keys` determine."""
    masks = np.array([select_group(cohort, *key) for key in keys])
    indicators, atoms = np.unique(masks, axis=1, return_inverse=True)
    atom_sets = find_determined_sets(indicators, np.ones(indicators.shape[1]), min_group=5)
    return np.array([np.isin(atoms, atom_set) for atom_set in atom_sets], bool).reshape(
        -1, len(atoms)
    )


def recover_from_horizons(source, points, counted, horizons):
    """Subtract a curve's points from the counts at the horizons, which audit.csv gives."""
    recoveries = []
    for key, rows in points.groupby(["attribute", "group"]):
        times = np.sort(counted["days"][select_group(counted, *key)])
        listed_counts = np.searchsorted(times, [0, *horizons, np.inf], "right")
        new_counts = np.setdiff1d(np.searchsorted(times, rows["cut"], "right"), listed_counts)
        sizes = np.abs(np.subtract.outer(new_counts, listed_counts))
        recoveries += [
            Recovery(f"{source} and horizon", size, {}) for size in sizes[sizes < MIN_GROUP]
        ]
    return recoveries


def recover_from_follow_up(directory, cohort, horizons):
    curves = read_table(directory, "follow_up.csv")
    if curves is None:
        return []
    curves = curves.rename(columns={"time": "cut"})
    recoveries = []
    for name, is_counted in (("risk", cohort["died"] == 1), ("uncensored", cohort["died"] == 0)):
        points = curves.dropna(subset=name)
        recoveries += recover_from_curve(name, points, cohort, is_counted, "days")
        recoveries += recover_from_horizons(name, points, cohort[is_counted], horizons)
    for _, rows in curves.dropna(subset="at_risk").groupby(["attribute", "group"]):
        steps = -np.diff(rows["at_risk"])
        recoveries += [Recovery("at_risk", size, {}) for size in steps if 0 < size < MIN_GROUP]
    return recoveries


def recover_from_thresholds(directory, cohort):
    """Decode the number of rows above each threshold, and compare those of the calibration bins."""
    rates = read_table(directory, "thresholds.csv")
    if rates is None:
        return []
    recoveries = []
    for horizon, rows in rates.groupby("horizon", dropna=False):
        for key, curve in rows.groupby(["attribute", "group"]):
            size = select_group(cohort, *key).sum()
            steps = np.diff(np.unique(np.round([0, *curve["predicted_prevalence"] * size, size])))
            recoveries += [Recovery("thresholds", step, {}) for step in steps if step < MIN_GROUP]
        is_known = (cohort["died"] == 1) | ~(cohort["days"] < horizon)
        for _, curve in rows.groupby("model") if "model" in rows else [("", rows)]:
            column = curve["model"].iloc[0] if "model" in curve else "risk"
            if column in cohort:
                points = curve.assign(cut=np.nextafter(curve["threshold"], -1))
                recoveries += recover_from_curve("thresholds", points, cohort, is_known, column)
    return recoveries


def recover_from_summary(source, records):
    """`records` have the columns characteristic, level, statistic and value."""
    total = records.query("statistic == 'n'")["value"].item()
    recoveries = []
    for name, rows in records.query("statistic == 'count'").groupby("characteristic"):
        counts = [*rows["value"].dropna(), total - rows["value"].sum()]
        recoveries += [
            Recovery(f"{source}: {name}", count, {}) for count in counts if 0 < count < MIN_GROUP
        ]
    return recoveries


def recover_from_directory(directory, cohort, site=None):
    """Return what the tables and curves of `audit`, `validate` or `run` disclose.

    `cohort` has the columns days and died, the attributes, and each model's risks if known.
    """
    estimates = read_table(directory, "audit.csv")
    site_performance = read_table(directory, "site_performance.csv")
    cohort = select_reported_rows(pd.concat([estimates, site_performance]), cohort).copy()
    horizons = estimates["horizon"].dropna().unique()
    recoveries = recover_from_tables(directory, cohort, site)
    recoveries += recover_from_follow_up(directory, cohort, horizons)
    recoveries += recover_from_thresholds(directory, cohort)
    if (summary := read_table(directory, "cohorts.csv")) is not None:
        for side in ("development", "validation"):
            recoveries += recover_from_summary(side, summary.rename(columns={side: "value"}))
        total = summary.query("statistic == 'n'")["validation"].item()
        if total != len(cohort):
            recoveries.append(Recovery("cohorts.csv less audit.csv", total - len(cohort), {}))
    return recoveries
