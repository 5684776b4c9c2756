"""Secondary suppression, against a brute-force search of all small sets of atoms."""

from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import null_space

from equisurv.core.cell_suppression import (
    find_remainder_rows,
    merge_overlapping_groups,
    select_publishable_cells,
)
from equisurv.core.disclosure import Patients


def enumerate_small_sets(atom_patients, min_group, chosen=(), patient_ids=frozenset()):
    for atom in range(chosen[-1] + 1 if chosen else 0, len(atom_patients)):
        union = patient_ids | atom_patients[atom]
        if len(union) < min_group:
            yield [*chosen, atom]
            yield from enumerate_small_sets(atom_patients, min_group, (*chosen, atom), union)


def find_small_vectors(partitions, cells, patients):
    """Return the vectors of minimal support in the cells' span that have too few patients."""
    atom_codes, atoms = np.unique(np.array(partitions), axis=1, return_inverse=True)
    ids = np.arange(len(atoms)) if patients.ids is None else patients.ids
    atom_patients = [frozenset(ids[atoms == atom]) for atom in range(atom_codes.shape[1])]
    complement = null_space(np.array([atom_codes[index] == code for index, code in cells], float))
    vectors = []
    for support in enumerate_small_sets(atom_patients, patients.min_group):
        values, solutions = np.linalg.eigh(complement[support] @ complement[support].T)
        if (values < 1e-9).sum() == 1 and (np.abs(solutions[:, 0]) > 1e-6).all():
            vectors.append(solutions[:, 0])
    return vectors


def simulate_attributes(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(30, 110)
    attributes = [
        rng.choice(size, row_count, p=rng.dirichlet(np.full(size, 3)))
        for size in rng.integers(2, 4, rng.integers(2, 4))
    ]
    ids = rng.integers(0, row_count, row_count) if seed % 3 == 0 else None
    return attributes, Patients(ids, int(rng.integers(3, 7)))


def list_cells(partitions, start=0):
    return [
        (index, code)
        for index in range(start, len(partitions))
        for code in np.unique(partitions[index]).tolist()
    ]


@pytest.mark.parametrize("seed", range(40))
def test_selection_equals_a_brute_force_greedy_selection(seed):
    attributes, patients = simulate_attributes(seed)
    crossed = [3 * first + second for first, second in combinations(attributes, 2)]
    partitions = [np.zeros_like(attributes[0]), *attributes, *crossed]
    candidates = list_cells(partitions, start=1)
    expected = [(0, 0)]
    for cell in candidates:
        if not find_small_vectors(partitions, [*expected, cell], patients):
            expected.append(cell)
    assert select_publishable_cells(partitions, [(0, 0)], candidates, patients) == set(expected[1:])


@pytest.mark.parametrize("seed", range(40))
def test_no_small_set_is_determined_after_the_remainder_is_excluded(seed):
    attributes, patients = simulate_attributes(seed)
    nested = attributes[0].copy()
    nested[np.flatnonzero(nested == 0)[: seed % 8]] = 1
    attributes.append(nested)

    def has_small_set(rows):
        partitions = [codes[rows] for codes in attributes]
        vectors = find_small_vectors(partitions, list_cells(partitions), patients.take(rows))
        return any(abs(np.sign(vector).sum()) == len(vector) for vector in vectors)

    is_excluded = find_remainder_rows(attributes, patients)
    assert is_excluded.any() == has_small_set(np.arange(len(nested)))
    assert is_excluded.all() or not has_small_set(~is_excluded)


@pytest.mark.parametrize("seed", range(15))
def test_merging_overlapping_groups_loses_no_small_vector(seed):
    (sites, *others), patients = simulate_attributes(seed)
    sites = sites + 3 * (others[0] == 0) * (np.arange(len(sites)) % 9 > 0)
    results = []
    for codes in (sites, merge_overlapping_groups(sites, others, patients)):
        partitions = [codes, *others]
        results.append(bool(find_small_vectors(partitions, list_cells(partitions), patients)))
    assert results[0] == results[1]


def test_an_exclusion_that_makes_another_group_too_small_excludes_that_group():
    race = np.r_[1, np.zeros(99, dtype=int)]
    language = np.r_[np.ones(10, dtype=int), np.zeros(90, dtype=int)]
    is_excluded = find_remainder_rows([race, language], Patients())
    np.testing.assert_array_equal(is_excluded, language == 1)
