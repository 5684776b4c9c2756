"""The ways in which a cohort is split into groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Ints, rows_by_code
from equisurv.core.cell_suppression import Cell, merge_overlapping_groups, select_publishable_cells
from equisurv.core.cohort import Cohort
from equisurv.core.disclosure import Patients
from equisurv.core.groups import ALL, group_name, intersect
from equisurv.core.limits import MAX_GROUPS, MIN_PATIENTS, check_groups


@dataclass(frozen=True, eq=False)
class Family:
    """Groups that share out all the rows, formed by crossing so many `attributes`.

    Groups that are not shown have no label, and codes past those of the others.
    `hidden_group_count` counts them, and the groups whose rows were left out of the cohort.
    Among groups within sites, which all keep their labels, `suppressed_codes` are the groups that
    have enough patients but no members, because they would disclose a smaller group.
    """

    name: str
    labels: list[str]
    codes: Ints
    attributes: int = 1
    hidden_group_count: int = 0
    suppressed_codes: frozenset[int] = frozenset()

    @cached_property
    def members(self) -> list[Ints]:
        return rows_by_code(self.codes, len(self.labels))[: len(self.labels)]

    def name_of(self, code: int) -> str:
        return group_name(self.name, self.labels[code])

    def rank_by_size(self) -> list[int]:
        """Return the groups' codes, from the largest group to the smallest."""
        return sorted(range(len(self.labels)), key=lambda code: -len(self.members[code]))

    @property
    def reference(self) -> int:
        """The largest group, from which the others' gaps are measured."""
        return int(np.argmax([len(rows) for rows in self.members]))


def whole_sample(rows: int) -> Family:
    return Family(ALL, [ALL], np.zeros(rows, dtype=int), 0)


@dataclass(frozen=True)
class AuditFamilies:
    """The groups of an audit. Together they determine no set of under `min_group` patients.

    Attributes:
        families: The whole sample, each attribute, and the intersections.
        sites: The sites, if there are any.
        by_site: Each family of groups within sites, and the attribute's own family.
        notes: What was withheld.
    """

    families: list[Family]
    sites: Family | None
    by_site: dict[Family, Family]
    notes: list[str]

    @property
    def all_families(self) -> list[Family]:
        return [*self.families, *([self.sites] if self.sites else []), *self.by_site]


def build_audit_families(cohort: Cohort, site: pd.Series | None = None) -> AuditFamilies:
    """Return the groups that may be published, for a cohort whose remainders are excluded.

    Args:
        cohort: The audited rows.
        site: Each row's site, as a categorical of shape (rows,).
    """
    patients = cohort.patients
    sites = None if site is None else shared_groups(site, patients)
    families, notes = form_families(cohort.protected, patients, sites)
    families = [_count_excluded_groups(family, cohort) for family in families]
    if sites is None or not sites.labels:
        return AuditFamilies(families, sites, {}, notes)
    sites = _count_excluded_groups(sites, cohort)
    by_site = _cross_with_sites(families, sites, patients)
    notes += [
        f"Gaps by {family.name} are withheld for {len(family.suppressed_codes):,} groups that are "
        f"large enough, because subtraction would disclose {patients.too_few}."
        for family in by_site
        if family.suppressed_codes
    ]
    return AuditFamilies(families, sites, by_site, notes)


def shared_groups(groups: pd.Series, patients: Patients) -> Family:
    """The family of a categorical's groups."""
    codes = groups.cat.codes.to_numpy(int)
    family = Family(str(groups.name), list(groups.cat.categories), codes)
    return _hide_groups(family, patients.suffice_by(codes, len(family.labels)))


def form_families(
    attributes: pd.DataFrame, patients: Patients, sites: Family | None = None
) -> tuple[list[Family], list[str]]:
    """Return the whole sample, each attribute and the intersections; and notes on what is hidden.

    Args:
        attributes: The protected attributes, with shape (rows, attributes).
        patients: The rows' patients, and `min_group`.
        sites: Further groups that are published, which limit the cells of the intersections.
    """
    families, notes = [whole_sample(len(attributes))], []
    for size in sorted({1, 2, 3, attributes.shape[1]} - {0}):
        for names in combinations(attributes.columns, size):
            groups = intersect(attributes[list(names)])
            if len(groups.cat.categories) > MAX_GROUPS:
                notes.append(f"Left out '{groups.name}', which has over {MAX_GROUPS} groups.")
            else:
                families.append(replace(shared_groups(groups, patients), attributes=size))
    margins = [family for family in families if family.attributes <= 1]
    crossed = [family for family in families if family.attributes > 1]
    priorities = [_rank_intersection_cells(family, patients) for family in crossed]
    published = list(margins)
    if sites and crossed:
        partitions = [family.codes for family in margins]
        codes = merge_overlapping_groups(sites.codes, partitions, patients)
        published.append(replace(sites, codes=codes))
    selections = select_groups(crossed, priorities, published, patients)
    families = margins
    for family, is_selected in zip(crossed, selections, strict=True):
        if family.hidden_group_count or not is_selected.all():
            notes.append(_describe_suppression(family, int((~is_selected).sum()), patients))
        families.append(_hide_groups(family, is_selected))
    return [family for family in families if family.labels], notes


def select_groups(
    families: Sequence[Family],
    priorities: Sequence[Sequence[int]],
    published: Sequence[Family],
    patients: Patients,
    rows: Ints | None = None,
) -> list[Bools]:
    """Select the groups whose totals can be published without disclosing a smaller set.

    Args:
        families: The optional families, from the highest priority to the lowest.
        priorities: For each of them, the codes of its candidate groups in the same order.
        published: Families whose groups are published in any case.
        patients: The patients of all rows, and `min_group`.
        rows: The rows that the totals are over, such as the cases; by default, all.

    Returns:
        For each of `families`, whether each group is selected, with shape (labels,).
    """
    partitions = [family.codes for family in [*families, *published]]
    if rows is not None:
        partitions = [codes[rows] for codes in partitions]
        patients = patients.take(rows)
    required = [
        (index, code)
        for index, family in enumerate(published, len(families))
        for code in range(len(family.labels))
        if len(family.members[code])
    ]
    candidates: list[Cell] = [
        (index, code) for index, codes in enumerate(priorities) for code in codes
    ]
    selections = [np.zeros(len(family.labels), dtype=bool) for family in families]
    for index, code in select_publishable_cells(partitions, required, candidates, patients):
        selections[index][code] = True
    return selections


def select_groups_among(
    families: Sequence[Family], row_masks: Sequence[Bools], patients: Patients
) -> dict[Family, Bools]:
    """Select the groups for which a total over each subset of the rows can be published.

    Args:
        families: The groups, from the highest priority to the lowest.
        row_masks: The subsets, such as the cases and the controls, each of shape (rows,).
        patients: The rows' patients, and `min_group`.

    Returns:
        For each family, whether each group is selected, with shape (labels,). A selected group has
        no row of a subset, or `min_group` patients in it.
    """
    selections = [np.ones(len(family.labels), dtype=bool) for family in families]
    for is_in_subset in row_masks:
        priorities = [
            [code for code in family.rank_by_size() if is_selected[code]]
            for family, is_selected in zip(families, selections, strict=True)
        ]
        selections = select_groups(families, priorities, [], patients, np.flatnonzero(is_in_subset))
    return dict(zip(families, selections, strict=True))


def _rank_intersection_cells(family: Family, patients: Patients) -> list[int]:
    """Return the codes of the measurable cells from the smallest, and then of the other cells.

    Secondary suppression thus falls on the largest cells, which the margins describe best.
    """
    sizes = patients.count_by(family.codes)
    min_size = patients.fewest(MIN_PATIENTS)
    return sorted(range(len(family.labels)), key=lambda code: (sizes[code] < min_size, sizes[code]))


def _hide_groups(family: Family, is_shown: Bools) -> Family:
    """Return the family without the labels of the groups that are not shown."""
    if is_shown.all():
        return family
    new_codes = np.arange(max(family.codes.max(initial=0) + 1, len(is_shown)))
    new_codes[: len(is_shown)] = np.argsort(np.argsort(~is_shown, kind="stable"))
    hidden_count = sum(len(family.members[code]) > 0 for code in np.flatnonzero(~is_shown))
    return replace(
        family,
        labels=[family.labels[code] for code in np.flatnonzero(is_shown)],
        codes=new_codes[family.codes],
        hidden_group_count=family.hidden_group_count + hidden_count,
    )


def _count_excluded_groups(family: Family, cohort: Cohort) -> Family:
    names = [family.name] if family.attributes <= 1 else family.name.split(" & ")
    excluded_count = sum(cohort.about.hidden_group_counts.get(name, 0) for name in names)
    return replace(family, hidden_group_count=family.hidden_group_count + excluded_count)


def _describe_suppression(family: Family, secondary_count: int, patients: Patients) -> str:
    total_count = len(family.labels) + family.hidden_group_count
    sentences = []
    if family.hidden_group_count:
        sentences.append(
            f"Groups by {family.name} that have {patients.too_few} cannot be shown: "
            f"{family.hidden_group_count:,} of {total_count:,}."
        )
    if secondary_count:
        sentences.append(
            f"Larger groups by {family.name} are withheld where subtraction would disclose "
            f"{patients.too_few}: {secondary_count:,} of {total_count:,}."
        )
    return " ".join(sentences)


def _cross_with_sites(
    families: Sequence[Family], sites: Family, patients: Patients
) -> dict[Family, Family]:
    singles = [
        family for family in families if family.attributes == 1 and family.name != sites.name
    ]
    crossed = [within_sites(family, sites) for family in singles]
    min_size = patients.fewest(MIN_PATIENTS)
    priorities = []
    for family in crossed:
        sizes = patients.count_by(family.codes, len(family.labels))
        priorities.append([code for code in family.rank_by_size() if sizes[code] >= min_size])
    selections = _select_site_cells(singles, crossed, priorities, [*families, sites], patients)
    by_site = {}
    for single, family, codes, is_selected in zip(
        singles, crossed, priorities, selections, strict=True
    ):
        suppressed_codes = frozenset(code for code in codes if not is_selected[code])
        is_member = np.append(is_selected, False)[family.codes]
        hidden_codes = np.unique(family.codes[~is_member])
        published_family = replace(
            family,
            codes=np.where(is_member, family.codes, len(family.labels)),
            hidden_group_count=single.hidden_group_count + len(hidden_codes),
            suppressed_codes=suppressed_codes,
        )
        by_site[published_family] = single
    return by_site


def _select_site_cells(
    singles: Sequence[Family],
    crossed: Sequence[Family],
    priorities: Sequence[list[int]],
    published: Sequence[Family],
    patients: Patients,
) -> list[Bools]:
    """Select among the `crossed` cells of `singles` and sites, for each pair of attributes in turn.

    All attributes at once would have too many atoms for the search. The sites come last in
    `published`.
    """
    selections = [np.ones(len(family.labels), dtype=bool) for family in crossed]
    for indices in combinations(range(len(singles)), min(len(singles), 2)):
        names = [singles[index].name for index in indices]
        margins = [family for family in published if family.name in (*names, " & ".join(names))]
        candidates = [
            [code for code in priorities[index] if selections[index][code]] for index in indices
        ]
        tables = [crossed[index] for index in indices]
        selected = select_groups(tables, candidates, [*margins, published[-1]], patients)
        for index, is_selected in zip(indices, selected, strict=True):
            selections[index] = is_selected
    return selections


def within_sites(family: Family, sites: Family) -> Family:
    """Group g at site s has the number g * sites + s."""
    name, count = f"{family.name} & {sites.name}", len(sites.labels)
    check_groups(name, len(family.labels) * count)
    labels = [f"{label} & {site}" for label in family.labels for site in sites.labels]
    is_shown = (family.codes < len(family.labels)) & (sites.codes < count)
    codes = np.where(is_shown, family.codes * count + sites.codes, len(labels))
    return Family(name, labels, codes, 2)
