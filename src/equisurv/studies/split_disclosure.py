"""Disclosure control for the metrics that a study publishes for each split's test rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from equisurv.core.arrays import Ints
from equisurv.core.cell_suppression import find_remainder_rows, select_publishable_cells
from equisurv.core.disclosure import Patients
from equisurv.studies.held_out import measure_test_rows
from equisurv.studies.prediction_files import HeldOut

# The only metric of a split that is a mean over rows, so that groups add up to the total.
_ADDITIVE_METRIC = "brier"
_REASON = "withheld, as subtraction would disclose too few patients"


def measure_splits(
    fits: Sequence[HeldOut], as_in_paper: bool, **options: Any
) -> list[dict[str, Any]]:
    """Return the records of `measure_test_rows` for every split, with secondary suppression.

    Args:
        fits: One model's fits to the splits of one sample.
        as_in_paper: Use the paper's conventions, which publish every split's metrics.
        options: The other arguments of `measure_test_rows`.
    """
    withheld = set()
    if fits[0].split.min_group > 1 and not as_in_paper:
        fits = _exclude_remainders(fits)
        withheld = _find_withheld_groups(fits)
    records = []
    for fit in fits:
        for record in measure_test_rows(fit, as_in_paper=as_in_paper, **options):
            is_withheld = (record["seed"], record["group"]) in withheld
            if is_withheld and record["metric"] == _ADDITIVE_METRIC and "value" in record:
                del record["value"]
                record["reason"] = _REASON
            records.append(record)
    return records


def _pool_test_rows(fits: Sequence[HeldOut]) -> tuple[Ints, Ints, Ints]:
    """Return the tested rows' positions in the cohort, their attributes and their patients."""
    tests = [fit.split.test for fit in fits]
    positions, first = np.unique(np.concatenate([rows.index for rows in tests]), return_index=True)
    attributes = np.concatenate([rows.attributes for rows in tests])[first]
    return positions, attributes, np.concatenate([rows.patient for rows in tests])[first]


def _exclude_remainders(fits: Sequence[HeldOut]) -> list[HeldOut]:
    """Drop the test rows that the audit drops, which happens if the splits test on a subset."""
    positions, attributes, _ = _pool_test_rows(fits)
    is_excluded = find_remainder_rows(list(attributes.T), Patients(None, fits[0].split.min_group))
    if is_excluded.all() or not is_excluded.any():
        return list(fits)
    reduced_fits = []
    for fit in fits:
        is_kept = np.isin(fit.split.test.index, positions[~is_excluded])
        split = replace(fit.split, test=fit.split.test.take(is_kept))
        reduced_fits.append(replace(fit, split=split, test=fit.test.take(is_kept)))
    return reduced_fits


def _find_withheld_groups(fits: Sequence[HeldOut]) -> set[tuple[int, str]]:
    """Return the seeds and groups that would isolate a few rows of a split or of the audit."""
    positions, attributes, patient_ids = _pool_test_rows(fits)
    levels = fits[0].split.levels
    partitions = list(attributes.T.astype(np.int16))
    required = [
        (index, code) for index, labels in enumerate(levels.values()) for code in range(len(labels))
    ]
    names = {}
    sizes = {}
    for fit in fits:
        is_tested = np.isin(positions, fit.split.test.index)
        required.append((len(partitions), 1))
        partitions.append(is_tested.astype(np.int16))
        for codes, (attribute, labels) in zip(attributes.T, levels.items(), strict=True):
            group_sizes = np.bincount(codes, minlength=len(labels))
            for code, label in enumerate(labels):
                cell = (len(partitions), code)
                names[cell] = (fit.split.seed, f"{attribute}={label}")
                sizes[cell] = group_sizes[code]
            partitions.append(np.where(is_tested, codes, len(labels)).astype(np.int16))
    patients = Patients(patient_ids, fits[0].split.min_group)
    candidates = sorted(names, key=sizes.__getitem__)
    selected = select_publishable_cells(partitions, required, candidates, patients)
    return {name for cell, name in names.items() if cell not in selected}
