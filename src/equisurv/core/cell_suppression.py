"""Secondary cell suppression for tables whose cells are overlapping groups of the same rows.

A published count or mean is a linear function of its group's indicator vector, so a reader can
compute it for every vector in the span of the published indicators. A cell is published only if it
adds to that span no vector whose support has fewer than `min_group` patients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from equisurv.core.arrays import Bools, Floats, Ints, crossed_codes
from equisurv.core.disclosure import Patients

# The index of a partition, and the code of one of its groups.
Cell = tuple[int, int]

_TOLERANCE = 1e-9
# The exact search is exponential, so its elimination steps are limited for each cell. An optional
# cell that needs more is withheld. The lower limit applies once a table has used up its budget.
_MAX_STEPS_PER_CELL = 500
_MAX_STEPS_PER_CELL_OVER_BUDGET = 50
_STEP_BUDGET = 1_000


def select_publishable_cells(
    partitions: Sequence[Ints],
    required: Sequence[Cell],
    candidates: Sequence[Cell],
    patients: Patients,
) -> set[Cell]:
    """Select greedily the candidates that can be published together with the required cells.

    Args:
        partitions: Group codes from zero up, each of shape (rows,).
        required: The cells that are published in any case.
        candidates: The optional cells, from the highest priority to the lowest.
        patients: The rows' patients, and `min_group`.

    Returns:
        The candidates that may be published. A cell without rows is one of them.
    """
    if patients.min_group == 1 or not candidates or not len(partitions[0]):
        return set(candidates)
    span = _PublishedSpan(partitions, patients, len(required) + len(candidates))
    if not span.has_small_atoms:
        return set(candidates)
    for cell in required:
        span.add(span.compute_residual(cell))
    selected = set()
    for cell in candidates:
        if span.is_small(cell):
            continue
        residual = span.compute_residual(cell)
        search = _SupportSearch(span, requires_one_sign=False)
        if search.find_support(residual) is None and not search.is_exhausted:
            span.add(residual)
            selected.add(cell)
    return selected


def find_remainder_rows(partitions: Sequence[Ints], patients: Patients) -> Bools:
    """Find the rows to exclude so that every group of every partition can be published.

    They are the sets of fewer than `min_group` patients that the groups determine: a small group,
    or the difference between a group and a slightly larger one that contains it. The search is
    repeated on the other rows, because an exclusion can make another group too small.

    Args:
        partitions: Group codes from zero up, each of shape (rows,). There is at least one.
        patients: The rows' patients, and `min_group`.

    Returns:
        Whether each row must be excluded, with shape (rows,).
    """
    is_excluded = np.zeros(len(partitions[0]), dtype=bool)
    while patients.min_group > 1 and not is_excluded.all():
        rows = np.flatnonzero(~is_excluded)
        is_isolated = _find_isolated_rows(
            [codes[rows] for codes in partitions], patients.take(rows)
        )
        if not is_isolated.any():
            break
        is_excluded[rows[is_isolated]] = True
    return is_excluded


def merge_overlapping_groups(codes: Ints, partitions: Sequence[Ints], patients: Patients) -> Ints:
    """Merge with the largest group those that no small set can separate from it.

    If two groups can be paired off in `min_group` pairs of patients who are alike in `partitions`,
    a vector with a small support has the same coefficient for both. Merging them loses no such
    vector, and leaves far fewer atoms where the groups are many sites.

    Args:
        codes: The groups to merge, from zero up, with shape (rows,).
        partitions: All other partitions, each with the same shape.
        patients: The rows' patients, and `min_group`.

    Returns:
        The new codes, in which a merged group has the largest group's code.
    """
    others = crossed_codes(np.array(partitions).T)
    rows = np.arange(len(codes))
    if patients.ids is not None:
        rows = np.unique(patients.ids, return_index=True)[1]
    shape = (codes.max() + 1, others.max() + 1)
    counts = sparse.csr_array((np.ones(len(rows)), (codes[rows], others[rows])), shape).tocoo()
    largest = np.bincount(codes).argmax()
    largest_counts = np.bincount(others[rows][codes[rows] == largest], minlength=shape[1])
    pair_counts = np.bincount(
        counts.row, np.minimum(counts.data, largest_counts[counts.col]), shape[0]
    )
    return np.where(pair_counts[codes] >= patients.min_group, largest, codes)


def _find_isolated_rows(partitions: Sequence[Ints], patients: Patients) -> Bools:
    """Return the rows of all small groups, or else of one small set that the groups determine."""
    is_in_small_group = np.any([~patients.suffice_by(codes)[codes] for codes in partitions], axis=0)
    if is_in_small_group.any() or len(partitions) == 1:
        return is_in_small_group
    *others, finest = sorted(partitions, key=np.max)
    partitions = [*others, merge_overlapping_groups(finest, others, patients)]
    cells = [
        (index, code) for index, codes in enumerate(partitions) for code in range(codes.max() + 1)
    ]
    span = _PublishedSpan(partitions, patients, len(cells))
    for cell in cells if span.has_small_atoms else ():
        residual = span.compute_residual(cell)
        search = _SupportSearch(span, requires_one_sign=True)
        support = search.find_support(residual)
        if support is not None:
            return np.isin(span.atoms, support)
        span.add(residual)
    return is_in_small_group


class _EchelonBasis:
    """A basis in which each vector is 1 at its own pivot, and 0 at the other vectors' pivots."""

    def __init__(self, max_rank: int, column_count: int) -> None:
        self.vectors = np.zeros((max_rank, column_count))
        self.pivots = np.zeros(0, dtype=int)

    def reduce(self, vector: Floats) -> Floats:
        """Return the member of `vector`'s coset that is 0 at every pivot."""
        coefficients = vector[self.pivots]
        indices = np.flatnonzero(coefficients)
        if not indices.size:
            return vector
        return _remove_rounding_error(vector - coefficients[indices] @ self.vectors[indices])

    def append(self, reduced_vector: Floats, pivot: int) -> None:
        self.vectors[len(self.pivots)] = reduced_vector
        self.pivots = np.append(self.pivots, pivot)
        self.set_pivot(len(self.pivots) - 1, pivot)

    def set_pivot(self, index: int, pivot: int) -> None:
        """Move the pivot of the vector at `index`. The span does not change."""
        vector = self.vectors[index] / self.vectors[index, pivot]
        indices = self.find_vectors_at(pivot)
        eliminated = self.vectors[indices] - np.outer(self.vectors[indices, pivot], vector)
        self.vectors[indices] = _remove_rounding_error(eliminated)
        self.vectors[index] = vector
        self.pivots[index] = pivot

    def find_vectors_at(self, column: int) -> Ints:
        """Return the indices of the vectors that are nonzero at `column`."""
        return np.flatnonzero(self.vectors[: len(self.pivots), column])


def _remove_rounding_error(values: Floats) -> Floats:
    values[np.abs(values) < _TOLERANCE] = 0
    return values


class _PublishedSpan:
    """The span of the published indicators, over the atoms of the partitions.

    An atom is a combination of groups that occurs. A vector that is nonzero on an atom of
    `min_group` patients is safe. `small_basis` spans the vectors that are zero on all such atoms,
    and `large_basis` completes the span.
    """

    def __init__(self, partitions: Sequence[Ints], patients: Patients, max_rank: int) -> None:
        self.min_group = patients.min_group
        self.remaining_budget = _STEP_BUDGET
        self.atoms = crossed_codes(np.array(partitions).T)
        self.atom_sizes = patients.count_by(self.atoms)
        atom_count = len(self.atom_sizes)
        example_rows = np.empty(atom_count, dtype=int)
        example_rows[self.atoms] = np.arange(len(self.atoms))
        self._atom_codes = [codes[example_rows] for codes in partitions]

        small_rows = np.flatnonzero(self.atom_sizes[self.atoms] < self.min_group)
        patient_ids = small_rows if patients.ids is None else patients.ids[small_rows]
        self.atom_patients: dict[int, set[int]] = {}
        for atom, patient in zip(
            self.atoms[small_rows].tolist(), patient_ids.tolist(), strict=True
        ):
            self.atom_patients.setdefault(atom, set()).add(patient)
        self.has_small_atoms = bool(self.atom_patients)
        small_count = len(self.atom_patients)
        self.small_basis = _EchelonBasis(min(max_rank, small_count), atom_count)
        self.large_basis = _EchelonBasis(min(max_rank, atom_count - small_count), atom_count)

    def is_small(self, cell: Cell) -> bool:
        """Return whether the cell has rows, and certainly fewer than `min_group` patients."""
        index, code = cell
        return bool(0 < self.atom_sizes[self._atom_codes[index] == code].sum() < self.min_group)

    def compute_residual(self, cell: Cell) -> Floats:
        """Return the cell's indicator, reduced by the span; shape (atoms,)."""
        index, code = cell
        indicator = (self._atom_codes[index] == code).astype(float)
        return self.small_basis.reduce(self.large_basis.reduce(indicator))

    def add(self, residual: Floats) -> None:
        if not residual.any():
            return
        residual = self.small_basis.reduce(residual)  # a search may have moved the pivots
        pivot = int(np.argmax(self.atom_sizes * (residual != 0)))
        is_small = pivot in self.atom_patients
        (self.small_basis if is_small else self.large_basis).append(residual, pivot)


@dataclass
class _SupportSearch:
    """A branch-and-bound search of one coset of the span for a vector with a small support.

    A circuit is a set of atoms on which no vector of the coset is zero throughout. The search
    branches on the atoms of one circuit. Circuits that use different patients give a lower bound.
    With `requires_one_sign`, a vector with both positive and negative entries is not a result.
    """

    span: _PublishedSpan
    requires_one_sign: bool
    is_exhausted: bool = False
    _remaining_steps: int = 0
    _visited: set[frozenset[int]] = field(default_factory=set)

    def find_support(self, residual: Floats) -> Ints | None:
        """Return the atoms of such a vector in the coset of `residual`, or None."""
        largest_atom = self.span.atom_sizes[residual != 0].max(initial=0)
        if not 0 < largest_atom < self.span.min_group:
            return None
        has_budget = self.span.remaining_budget > 0
        max_steps = _MAX_STEPS_PER_CELL if has_budget else _MAX_STEPS_PER_CELL_OVER_BUDGET
        self._remaining_steps = max_steps
        support = self._search(residual, frozenset())
        self.span.remaining_budget -= max_steps - self._remaining_steps
        return support

    def _search(self, residual: Floats, included: frozenset[int]) -> Ints | None:
        """Search among the supports that contain the `included` patients."""
        if self.is_exhausted or len(included) >= self.span.min_group or included in self._visited:
            return None
        self._visited.add(included)
        used = set(included)
        circuits = []
        lower_bound = len(included)
        while lower_bound < self.span.min_group:
            residual, circuit = self._find_circuit(residual, used)
            if not circuit:
                break
            circuits.append(circuit)
            unused = [sorted(self.span.atom_patients[atom] - used) for atom in circuit]
            capacity = min(map(len, unused))
            used.update(*(patient_ids[:capacity] for patient_ids in unused))
            lower_bound += capacity
        else:
            return None
        if self._is_result(residual):
            return np.flatnonzero(residual)
        for atom in min(circuits, key=len, default=[]):
            support = self._search(residual, included | self.span.atom_patients[atom])
            if support is not None:
                return support
        return None

    def _is_result(self, vector: Floats) -> bool:
        if self.requires_one_sign and vector.min() < 0 < vector.max():
            return False
        atoms = np.flatnonzero(vector).tolist()
        patient_ids = set().union(*(self.span.atom_patients[atom] for atom in atoms))
        return len(patient_ids) < self.span.min_group

    def _find_circuit(self, residual: Floats, used: set[int]) -> tuple[Floats, list[int]]:
        """Return the reduced residual, and a circuit of atoms that have a patient not in `used`.

        If there is no such circuit, the list is empty and the residual is zero on all those atoms.
        The list is also empty once the search is exhausted.
        """
        basis = self.span.small_basis
        while self._remaining_steps:
            self._remaining_steps -= 1
            residual = basis.reduce(residual)
            atom = self._find_unused_atom(residual, used)
            if atom is None:
                return residual, []
            indices = basis.find_vectors_at(atom).tolist()
            pivots = basis.pivots[indices].tolist()
            for index, pivot in zip(indices, pivots, strict=True):
                if self.span.atom_patients[pivot] <= used:
                    basis.set_pivot(index, atom)
                    break
            else:
                return residual, [atom, *pivots]
        self.is_exhausted = True
        return residual, []

    def _find_unused_atom(self, vector: Floats, used: set[int]) -> int | None:
        """Return the largest atom of the vector's support that has a patient not in `used`."""
        atoms = np.flatnonzero(vector)
        for atom in atoms[np.argsort(-self.span.atom_sizes[atoms], kind="stable")].tolist():
            if not self.span.atom_patients[atom] <= used:
                return atom
        return None
