"""Selection of the points at which the groups' cumulative curves may be published.

A curve over time or over thresholds counts the rows in successive bins. The difference between two
of its points describes the rows between them, and so does the whole sample's difference less the
groups'. Knots are selected so that each such set is empty or has `min_group` patients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from equisurv.auditing.families import Family
from equisurv.core.arrays import Bools, Floats, Ints, crossed_codes
from equisurv.core.compiled import Flags, Longs, Matrix, Output, compiled
from equisurv.core.disclosure import Patients

# A family, and the code of one of its groups.
_Group = tuple[Family, int]


@dataclass(frozen=True)
class Boundaries:
    """The candidate knots of a curve. Boundary `j` lies between the bins `j - 1` and `j`.

    Attributes:
        priority: The boundaries that may become knots, in the order in which they are tried.
        is_fixed: Whether another table gives every group's count at each boundary, as at a horizon.
            The first and last boundaries are fixed. Shape (bins + 1,).
        allows_empty_step: Whether a step next to each boundary may have no rows. At fine
            boundaries that would locate the first row of a group. Shape (bins + 1,).
        shows_last_step: Whether the curve itself gives the rows after its last knot.
    """

    priority: Ints
    is_fixed: Bools
    allows_empty_step: Bools
    shows_last_step: bool


@dataclass(frozen=True)
class _Block:
    """Groups of one family that share their knots.

    Attributes:
        codes: The groups.
        supersets: Earlier groups that contain any of them.
        parents: The smallest supersets, each with the codes of the groups that it contains.
    """

    codes: list[int]
    supersets: list[_Group]
    parents: dict[_Group, list[int]]


class KnotSelector:
    """Selects knots for the groups of `families`, the first of which is the whole sample.

    A single attribute's groups take their knots in turn, from the smallest, and from among the
    whole sample's. The largest may also have knots between those, where subtraction does not
    isolate the other groups. In an intersection, the cells of one row of the table share their
    knots, because some cells determine the rest. A row with a suppressed cell has no inner knots.
    """

    def __init__(self, families: Sequence[Family], patients: Patients) -> None:
        self.families = sorted(families, key=lambda family: (family.attributes, len(family.labels)))
        self.patients = patients
        atoms = crossed_codes(np.array([family.codes for family in families]).T)
        example_rows = np.empty(atoms.max() + 1, dtype=int)
        example_rows[atoms] = np.arange(len(atoms))
        self._atom_codes = {family: family.codes[example_rows] for family in families}
        self._blocks = {family: self._build_blocks(family) for family in families}

    def select(
        self, rows: Ints, bins: Ints, boundaries: Boundaries, is_counted: Bools | None = None
    ) -> dict[Family, Bools]:
        """Return whether each group's curve is published at each boundary.

        Args:
            rows: The rows that the curve counts, such as those with an event.
            bins: The bin of each of them, with the shape of `rows`.
            boundaries: The candidates.
            is_counted: Which of them count towards `min_group`; by default, all.

        Returns:
            For each family, an array of shape (groups, bins + 1).
        """
        size = len(boundaries.is_fixed)
        knots = {family: np.ones((len(family.labels), size), bool) for family in self.families}
        if self.patients.min_group == 1:
            return knots
        weights, min_weight = self._compute_weights(rows, is_counted)
        sums = {family: _accumulate(family, rows, bins, weights, size) for family in self.families}
        for family in self.families:
            self._reduce_knots(family, boundaries, sums, knots, min_weight)
        inner_fixed = np.flatnonzero(boundaries.is_fixed)[1:-1]
        if not inner_fixed.size:
            return knots
        # The knots are now far enough from the fixed boundaries. A second pass treats those as
        # candidates, so that the curves show them only where their own steps are large enough.
        unfixed = replace(
            boundaries,
            priority=np.append(inner_fixed, boundaries.priority),
            is_fixed=np.isin(np.arange(size), [0, size - 1]),
        )
        for family in self.families:
            if not boundaries.shows_last_step:  # then that step counts as large for any set of rows
                sums[family][:, -1] += min_weight * np.array(list(map(len, family.members)))
            self._reduce_knots(family, unfixed, sums, knots, min_weight)
        return knots

    def _compute_weights(self, rows: Ints, is_counted: Bools | None) -> tuple[Floats, float]:
        """Return row weights, and the sum that a set reaches only with `min_group` patients.

        One counted row of each patient outweighs all other rows together, which weigh 1 each.
        """
        counted = np.arange(len(rows)) if is_counted is None else np.flatnonzero(is_counted)
        if self.patients.ids is not None:
            counted = counted[np.unique(self.patients.ids[rows[counted]], return_index=True)[1]]
        patient_weight = len(rows) + 1.0
        weights = np.ones(len(rows))
        weights[counted] = patient_weight
        return weights, self.patients.min_group * patient_weight

    def _reduce_knots(
        self,
        family: Family,
        boundaries: Boundaries,
        sums: dict[Family, Floats],
        knots: dict[Family, Bools],
        min_weight: float,
    ) -> None:
        """Replace `knots[family]` by a safe subset, together with the fixed boundaries."""
        size = len(boundaries.is_fixed)
        previous_knots = knots[family]
        knots[family] = np.tile(boundaries.is_fixed, (len(family.labels), 1))
        remainders: dict[_Group, Floats] = {}
        for block in self._blocks[family]:
            is_allowed = previous_knots[block.codes[0]].copy()
            priority = boundaries.priority
            if family.attributes == 1 and block.codes == [family.reference]:
                # Where all other groups have a knot, subtraction gives this group's value too.
                is_implied = np.delete(knots[family], family.reference, axis=0).all(axis=0)
                is_implied &= knots[self.families[0]][0]
                priority = np.append(priority[is_implied[priority]], priority)
                if len(family.labels) == 1:
                    is_allowed &= is_implied
            else:
                for superset, code in block.supersets:
                    is_allowed &= knots[superset][code]
            candidates = priority[is_allowed[priority]]
            if not candidates.size:
                continue
            parent_knots = np.zeros((len(block.parents), size))
            sums_in_parents = np.zeros((len(block.parents), size))
            block_remainders = np.empty((len(block.parents), size, size))
            for index, ((parent, code), codes) in enumerate(block.parents.items()):
                parent_knots[index] = knots[parent][code]
                sums_in_parents[index] = sums[family][codes].sum(axis=0)
                if (parent, code) not in remainders:
                    remainders[parent, code] = sums[parent][code] - sums[parent][code][:, None]
                block_remainders[index] = remainders[parent, code]
            knots[family][block.codes] = _insert_knots(
                candidates,
                boundaries.is_fixed,
                boundaries.allows_empty_step,
                sums[family][block.codes],
                sums_in_parents,
                parent_knots,
                block_remainders.reshape(-1),
                min_weight,
            )
            remainders.update(zip(block.parents, block_remainders, strict=True))

    def _build_blocks(self, family: Family) -> list[_Block]:
        earlier = self.families[: self.families.index(family)]
        containing = {other: self._find_containing_groups(family, other) for other in earlier}
        lower_orders = [other.attributes for other in earlier]
        parent_order = max(
            (order for order in lower_orders if order < family.attributes), default=0
        )
        blocks = []
        for codes in self._split_into_rows(family, containing):
            supersets: dict[_Group, list[int]] = {}
            for other, other_codes in containing.items():
                for code in codes:
                    if 0 <= other_codes[code] < len(other.labels):
                        supersets.setdefault((other, int(other_codes[code])), []).append(code)
            parents = {
                superset: contained
                for superset, contained in supersets.items()
                if superset[0].attributes >= parent_order
            }
            blocks.append(_Block(codes, list(supersets), parents))
        return blocks

    def _find_containing_groups(self, family: Family, other: Family) -> Ints:
        """Return for each group of `family` the code of the `other` group that has it, or -1."""
        codes = self._atom_codes[family]
        other_codes = self._atom_codes[other]
        containing = np.full(codes.max() + 1, -1)
        containing[codes] = other_codes
        containing[codes[containing[codes] != other_codes]] = -1
        return containing

    def _split_into_rows(self, family: Family, containing: dict[Family, Ints]) -> list[list[int]]:
        """Return the codes of each table row that has no suppressed cell, from the smallest."""
        if family.attributes <= 1:
            return [[code] for code in reversed(family.rank_by_size())]
        crossed = [
            other
            for other, other_codes in containing.items()
            if other.attributes == 1 and (other_codes >= 0).all()
        ]
        if not crossed:
            return []
        row_codes = containing[max(crossed, key=lambda other: len(other.labels))]
        table_rows = [np.flatnonzero(row_codes == code).tolist() for code in np.unique(row_codes)]
        complete_rows = [codes for codes in table_rows if max(codes) < len(family.labels)]
        return sorted(complete_rows, key=lambda codes: len(family.members[codes[0]]))


def _accumulate(family: Family, rows: Ints, bins: Ints, weights: Floats, size: int) -> Floats:
    """Return each group's weight before each boundary, with shape (groups, size)."""
    group_count = len(family.labels)
    codes = np.minimum(family.codes[rows], group_count)
    totals = np.bincount(codes * size + bins + 1, weights, (group_count + 1) * size)
    return totals.reshape(-1, size)[:group_count].cumsum(axis=1, dtype=float)


@compiled
def _insert_knots(
    candidates: Longs,
    is_fixed: Flags,
    allows_empty_step: Flags,
    group_sums: Matrix,
    sums_in_parents: Matrix,
    parent_knots: Matrix,
    flat_remainders: Output,
    min_weight: float,
) -> Flags:
    """Add the candidates in turn to the fixed knots, unless a step or a remainder gets too small.

    `flat_remainders` has shape (parents, size, size) and is updated. Its entry [parent, low, high]
    is the parent's weight between those two knots that no published step of the family covers.
    """
    size = len(is_fixed)
    remainders = flat_remainders.reshape((len(parent_knots), size, size))
    is_knot = is_fixed.copy()
    for candidate in candidates:
        if is_knot[candidate]:
            continue
        left = candidate
        while not is_knot[left]:
            left -= 1
        right = candidate
        while not is_knot[right]:
            right += 1
        is_safe = True
        for sums in group_sums:
            smaller_step = min(sums[candidate] - sums[left], sums[right] - sums[candidate])
            if smaller_step < min_weight and not (
                smaller_step == 0 and allows_empty_step[candidate]
            ):
                is_safe = False
        start = left
        while not is_fixed[start]:
            start -= 1
        end = right
        while not is_fixed[end]:
            end += 1
        # Each new step, and the ranges of `low` and `high` that cover it but not the old step.
        left_step = (left, candidate, start, left + 1, candidate, right)
        right_step = (candidate, right, left + 1, candidate + 1, right, end + 1)
        for is_update in (False, True):
            for parent in range(len(parent_knots) if is_safe else 0):
                for first, last, min_low, low_stop, min_high, high_stop in (left_step, right_step):
                    step = sums_in_parents[parent, last] - sums_in_parents[parent, first]
                    for low in range(min_low, low_stop):
                        for high in range(min_high, high_stop if parent_knots[parent, low] else 0):
                            remainder = remainders[parent, low, high] - step
                            if is_update:
                                remainders[parent, low, high] = remainder
                            elif parent_knots[parent, high] and 0 < remainder < min_weight:
                                is_safe = False
        is_knot[candidate] = is_safe
    return is_knot
