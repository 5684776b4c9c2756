"""A search for whom a model fails: subgroups that are found on some rows and confirmed on others.

Half of the patients rank subgroups by their error in mean risk. Only the clearest in each direction
is tested, on the other half, so the size of the search cannot make a false finding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.conditions import Conditions
from equisurv.auditing.contrasts import Contrasts
from equisurv.auditing.families import Family, select_groups
from equisurv.auditing.ledger import FALSE_FLAGS, FLAGGED
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.limits import MIN_PATIENTS
from equisurv.core.rounding import significant
from equisurv.metrics.at_horizon import Scored
from equisurv.metrics.catalogue import BIAS, IN_GROUPS
from equisurv.metrics.uncertainty import at_one_horizon
from equisurv.stats.case_control import CasesAndControls
from equisurv.stats.intervals import Estimate, Multipliers

MOST_ROUNDS = 3
MOST_ROWS, MOST_CELLS = 100_000, 10_000_000
FEWEST_KNOWN = 40  # rows of known outcome in a subgroup, among those searched
COLUMNS = ["subgroup", "horizon", "share", "n", "expected", "observed"]
COLUMNS += ["estimate", "lower", "upper", "note", "model"]


@dataclass(frozen=True)
class Subgroup:
    """`estimates` are from its confirming `rows`, which are the `share` of those.

    With `rounded_count`, that replaces the number of rows, and the other numbers are rounded too.
    """

    model: str
    horizon: float | None
    name: str
    share: float
    rows: Ints
    estimates: dict[str, Estimate]
    is_confirmed: bool
    rounded_count: int | None = None


def search(data: AuditData, step: int, multipliers: Multipliers) -> list[Subgroup]:
    """For each model that gives risks, at one horizon."""
    covariates, cohort = data.searched, data.cohort
    if covariates is None or not covariates.size or not data.risk_models:
        return []
    order = np.random.default_rng(1).permutation(data.units.max() + 1)[data.units]
    most = min(MOST_ROWS, MOST_CELLS // covariates.shape[1])
    rows = np.flatnonzero(order <= (order.max() + 1) * most / len(order))
    is_searched = order[rows] % 2 == 0
    if min(is_searched.sum(), (~is_searched).sum()) < 2 * FEWEST_KNOWN:
        return []
    columns = [
        each.iloc[rows] for frame in (cohort.protected, covariates) for _, each in frame.items()
    ]
    conditions = Conditions.of(columns, cohort.patients.take(rows))
    halves = _Halves(data, step, multipliers, rows, is_searched, conditions)
    return [
        each for model in data.risk_models if conditions.names for each in halves.subgroups(model)
    ]


@dataclass(frozen=True, eq=False)
class _Halves:
    """Some of the audit's `rows`, divided in two. Masks here are over those rows."""

    data: AuditData
    step: int
    multipliers: Multipliers
    rows: Ints
    is_searched: Bools
    conditions: Conditions
    _weighted: dict[bytes, tuple[Ints, CasesAndControls, Patients]] = field(default_factory=dict)

    def subgroups(self, model: str) -> Iterator[Subgroup]:
        """Once one is confirmed, the search goes on among the other rows."""
        searched, at = self._scored(model, self.is_searched)
        terms = np.zeros((len(self.data.cohort), 2))
        terms[at] = np.c_[searched.rows.ipcw, searched.is_case - searched.risk]
        weights, residuals = terms[self.rows].T
        confirmed: dict[str, Bools] = {}
        is_left = np.ones(len(self.rows), dtype=bool)
        for _ in range(MOST_ROUNDS):
            before, is_tested = len(confirmed), is_left & ~self.is_searched
            for sign, chosen in _clearest(self.conditions, weights * is_left, residuals):
                holds, name = self.conditions.holds(chosen), self.conditions.name(chosen)
                shared = [
                    key for key, rows in list(confirmed.items())[:before] if (rows & holds).any()
                ]
                name += f" (but not {', or '.join(shared)})" if shared else ""
                found = self._test(model, name, holds & is_tested, is_tested, sign)
                yield from filter(None, [found])
                if found and found.is_confirmed:
                    confirmed[name.partition(" (but not")[0]] = holds
            if len(confirmed) == before:
                return
            is_left = ~np.any(list(confirmed.values()), axis=0)

    def _test(
        self, model: str, name: str, is_in: Bools, is_tested: Bools, sign: int
    ) -> Subgroup | None:
        cohort = self.data.cohort
        sides = (
            cohort.patients.count_units(self.rows[mask]) for mask in (is_in, is_tested & ~is_in)
        )
        if min(sides) < cohort.patients.fewest(MIN_PATIENTS):
            return None
        own, overall = self._estimates(model, is_in), self._estimates(model, is_tested)[BIAS]
        weights = cohort.outcome.weight[self.rows]
        share, holds = (
            float(weights @ is_in / (weights @ ~self.is_searched)),
            _holds_up(own, overall, sign),
        )
        return Subgroup(
            model, self.data.horizons[self.step], name, share, self.rows[is_in], own, holds
        )

    def _scored(self, model: str, among: Bools) -> tuple[Scored, Ints]:
        """The rows have a model of censoring of their own, which all models share."""
        if (key := among.tobytes()) not in self._weighted:
            at, own = self.data.evaluation.weighted_group(self.rows[among])
            self._weighted[key] = at, own.at_horizon(self.step), own.patients
        at, weighted, patients = self._weighted[key]
        return Scored(self.data.predictions[model].risk[at, self.step], weighted, patients), at

    def _estimates(self, model: str, among: Bools) -> dict[str, Estimate]:
        names, (scored, at) = ("expected", "observed", BIAS), self._scored(model, among)
        found = [at_one_horizon(IN_GROUPS[name], scored, at, self.multipliers) for name in names]
        return dict(zip(names, self.multipliers.with_draws(found), strict=True))


def round_overlapping(
    subgroups: list[Subgroup], families: Sequence[Family], patients: Patients
) -> list[Subgroup]:
    """Round the numbers of each subgroup that subtraction would turn into a few patients' results.

    Two models' subgroups, for example, may differ by one patient. Such a subgroup is rounded and
    not suppressed, so that no flag depends on which other models are audited.

    Args:
        subgroups: Those of all models.
        families: The groups that are published, from the whole sample on.
        patients: The rows' patients, and `min_group`.
    """
    memberships = []
    for subgroup in subgroups:
        codes = np.ones(len(families[0].codes), dtype=int)
        codes[subgroup.rows] = 0
        memberships.append(Family(subgroup.name, [subgroup.name], codes))
    # A subgroup lies in a random half of the rows, so no union of cells comes close to it.
    margins = [family for family in families if family.attributes <= 1]
    selections = select_groups(memberships, [[0]] * len(memberships), margins, patients)
    return [
        subgroup if is_selected[0] else _round_subgroup(subgroup, patients)
        for subgroup, is_selected in zip(subgroups, selections, strict=True)
    ]


def _round_subgroup(subgroup: Subgroup, patients: Patients) -> Subgroup:
    row_count = int(patients.round_counts(len(subgroup.rows)))
    # The unit is the power of ten that is nearest above one patient's part in a mean.
    digits = int(np.log10(row_count))
    estimates = {}
    for name, estimate in subgroup.estimates.items():
        lower, upper = np.multiply(estimate.interval, 10**digits)
        bounds = (float(np.floor(lower) / 10**digits), float(np.ceil(upper) / 10**digits))
        estimates[name] = replace(estimate, value=round(estimate.value, digits), bounds=bounds)
    share = float(significant(subgroup.share, 1))
    return replace(subgroup, share=share, estimates=estimates, rounded_count=row_count)


def subgroup_table(subgroups: list[Subgroup]) -> pd.DataFrame:
    rows = []
    for each in subgroups:
        bias, risks = each.estimates[BIAS], [each.estimates[name].value for name in COLUMNS[4:6]]
        note = FLAGGED if each.is_confirmed else bias.note or "not confirmed"
        note += "; rounded" if each.rounded_count else ""
        row_count = each.rounded_count or len(each.rows)
        numbers = each.horizon, each.share, row_count, *risks, bias.value, *bias.interval
        rows.append((each.name, *numbers, note, each.model))
    return pd.DataFrame(rows, columns=COLUMNS)


def _clearest(
    conditions: Conditions, weights: Floats, residuals: Floats
) -> Iterator[tuple[int, list[int]]]:
    """Where risk is most clearly too low (sign 1), and too high.

    An error counts as far as it goes beyond both zero and the error of all rows.
    """
    known = np.flatnonzero(weights)
    if len(known) < 2 * FEWEST_KNOWN:
        return
    mean = float(np.average(residuals, weights=weights))
    squares = (weights * (residuals - mean)) ** 2
    values = np.column_stack([weights, weights * residuals, squares])
    # A few rows that happen to agree would otherwise look precise.
    least_squares = FEWEST_KNOWN * squares[known].mean() or 1

    def clearness(sign: int, total: Floats, error: Floats, spread: Floats) -> Floats:
        return (sign * error - max(sign * mean, 0) * total) / np.sqrt(spread + least_squares)

    for sign in (1, -1):
        if chosen := conditions.best(known, values, partial(clearness, sign), FEWEST_KNOWN):
            yield sign, chosen


def _holds_up(own: dict[str, Estimate], overall: Estimate, sign: int) -> bool:
    """Whether the error has the sign that was found, and is beyond that of all confirming rows."""
    if not (own[BIAS].is_known and overall.is_known):
        return False
    expected = own["expected"].value
    both = Contrasts.of_each(
        [own[BIAS], own[BIAS].minus(overall)], 0, [expected * (1 - expected), 0]
    )
    assert both
    # The two directions share the chance of a false finding, as the two tails of one test do.
    margins = both.margins(-float(ndtri(FALSE_FLAGS["search"] / 2)))
    return bool((sign * both.values > margins).all())
