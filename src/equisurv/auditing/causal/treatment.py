"""Measures against the outcome without treatment, and who is treated among patients who gain alike.

Coston, Mishler, Kennedy and Chouldechova, FAT* 2020; Imai and Jiang, Statistical Science 38 (2023).
With e = P(D = 1 | X) and m_d = E[Y | X, D = d], f0 = m0 + (1 - D)(Y - m0) / (1 - e) stands in for
the outcome without treatment, and f1 likewise. Its mean is right if either e or m0 is.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from equisurv.auditing.causal.causal_rows import LEAST_CHANCE, MOST_WITHOUT_OVERLAP, CausalRows
from equisurv.auditing.causal.nuisance import CrossFitter
from equisurv.auditing.scoring import FamilyResults, GroupResults
from equisurv.auditing.subgroup_search import Subgroup
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.limits import MIN_PATIENTS
from equisurv.metrics.catalogue import BIAS, PRINCIPAL_STRATA, SLOPE
from equisurv.stats.intervals import Estimate
from equisurv.stats.logistic import clipped_logit, fit_logistic

OVERLAP_BINS = 10
CLEAR = 2.33  # standard errors: one-sided, at 1%
BOUNDS = "bounds, as treatment seems to harm some"
_NOT_MEASURED = ("ece", "ici")


class PotentialOutcomes(NamedTuple):
    """At one horizon: the working models' means, and the stand-ins, without and with treatment."""

    m0: Floats
    m1: Floats
    f0: Floats
    f1: Floats


@dataclass(frozen=True, eq=False)
class TreatmentModel:
    rows: CausalRows
    is_treated: Bools

    @cached_property
    def _fitter(self) -> CrossFitter:
        rows = self.rows
        known = rows.encoded([rows.data.cohort.protected, rows.confounders])
        return rows.fitter(np.hstack([known, rows.predicted]))

    @cached_property
    def propensity(self) -> Floats:
        return self._fitter.predict(
            self.is_treated * 1.0, np.ones(len(self.is_treated), dtype=bool)
        )

    @cached_property
    def potential(self) -> list[PotentialOutcomes]:
        treated, chance, found = (
            self.is_treated,
            self.propensity.clip(LEAST_CHANCE / 2, 1 - LEAST_CHANCE / 2),
            [],
        )
        for outcome in self.rows.outcomes.T:
            m0, m1 = (self._fitter.predict(outcome, side) for side in (~treated, treated))
            f0, f1 = (
                m0 + ~treated * (outcome - m0) / (1 - chance),
                m1 + treated * (outcome - m1) / chance,
            )
            found.append(PotentialOutcomes(m0, m1, f0, f1))
        return found

    @cached_property
    def harms(self) -> list[bool]:
        """At each horizon: whether treatment raises risk on average, or clearly in some."""
        everyone, found = np.arange(len(self.is_treated)), []
        for m0, m1, f0, f1 in self.potential:
            harm = self.rows.ratio(everyone, (f1 - f0) * (m1 - m0).clip(min=0))
            is_clear = harm.value > CLEAR * harm.variance**0.5
            found.append(bool(is_clear or self.rows.ratio(everyone, f1 - f0).value > 0))
        return found

    def obstacle(self, rows: Ints, *, treated: bool) -> str:
        """Why these rows' outcome with, or without, treatment cannot be known, if it cannot."""
        patients, side = self.rows.data.cohort.patients, "treated" if treated else "untreated"
        fewest, chance = patients.fewest(MIN_PATIENTS), self.propensity[rows]
        if patients.count_units(rows[self.is_treated[rows] == treated]) < fewest:
            return f"fewer than {fewest} {patients.noun} are {side}"
        if (
            self.rows.share(rows, (chance if treated else 1 - chance) < LEAST_CHANCE)
            > MOST_WITHOUT_OVERLAP
        ):
            return f"no overlap: patients like some of these are almost never {side}"
        return ""

    def untreated(self, results: FamilyResults, step: int) -> FamilyResults:
        """The same family's results against the outcome without treatment."""
        risk = self.rows.data.predictions[results.model].risk[:, step]

        def of(group: GroupResults, rows: Ints) -> GroupResults:
            found = self._untreated(
                group.estimates, risk[rows], self.potential[step].f0[rows], rows
            )
            return GroupResults(found, group.mean_risk, group.size)

        groups = list(map(of, results.groups, results.family.members, strict=True))
        return replace(results, groups=groups, whole=of(results.whole, np.arange(len(risk))))

    def _untreated(
        self, seen: dict[str, Estimate], risk: Floats, f0: Floats, rows: Ints
    ) -> dict[str, Estimate]:
        """A measure needs what its observed counterpart needs, and overlap."""
        ratio, is_positive = self.rows.ratio, risk >= seen["threshold"].value
        found = {
            "observed": ratio(rows, f0),
            "fnr": ratio(rows, ~is_positive * f0, f0),
            "fpr": ratio(rows, is_positive * (1 - f0), 1 - f0),
        }
        if BIAS in seen:
            found |= {BIAS: ratio(rows, f0 - risk), SLOPE: self._slope(risk, f0, rows)}
            for rate, mix in self._case_mix(risk, is_positive, f0, rows).items():
                found |= {f"{rate}_case_mix": mix, f"{rate}_added": found[rate].minus(mix)}
        obstacle = self.obstacle(rows, treated=False)
        for name, estimate in found.items():
            found[name] = (
                Estimate.missing(obstacle)
                if obstacle
                else estimate
                if seen[name].is_known
                else seen[name]
            )
        unchanged = {
            name: seen[name] for name in ("n", "expected", "predicted_prevalence") if name in seen
        }
        blank = dict.fromkeys(
            _NOT_MEASURED if BIAS in seen else (), Estimate.missing("not measured")
        )
        return unchanged | found | blank

    def confirms(self, subgroup: Subgroup, step: int) -> Subgroup | None:
        """The subgroup with its risk without treatment, if its error clearly remains there."""
        rows, predictions = subgroup.rows, self.rows.data.predictions[subgroup.model]
        f0 = self.potential[step].f0[rows]
        error = self.rows.ratio(rows, f0 - predictions.risk[rows, step])
        size = error.value * np.sign(subgroup.estimates[BIAS].value)
        if self.obstacle(rows, treated=False) or size <= CLEAR * error.variance**0.5:
            return None
        found = {BIAS: error, "observed": self.rows.ratio(rows, f0)}
        return replace(subgroup, estimates=subgroup.estimates | found)

    def _case_mix(
        self, risk: Floats, is_positive: Bools, f0: Floats, rows: Ints
    ) -> dict[str, Estimate]:
        """The error rates if the risks, once moved to the untreated mean, were right."""
        score, weights = clipped_logit(risk), self.rows.weights[rows]
        fit = fit_logistic(np.ones((1, len(rows))), f0, weights / weights.mean(), score, 1e-3)
        moved = expit(score + fit.coefficients[0])
        # These residuals sum to zero, and carry the noise of that move.
        residuals, below = (
            f0 - moved,
            np.average(~is_positive, weights=weights * moved * (1 - moved)),
        )
        return {
            "fnr": self.rows.ratio(rows, ~is_positive * moved + below * residuals, f0),
            "fpr": self.rows.ratio(
                rows, is_positive * (1 - moved) - (1 - below) * residuals, 1 - f0
            ),
        }

    def _slope(self, risk: Floats, f0: Floats, rows: Ints) -> Estimate:
        score, weights = clipped_logit(risk), self.rows.weights[rows]
        terms = np.stack([np.ones(len(rows)), score - score.mean()])
        fit = fit_logistic(terms, f0, weights / weights.mean(), prior=1e-3)
        if not fit.has_settled:
            return Estimate.missing("the fit does not settle")
        multipliers, support = (
            self.rows.multipliers,
            self.rows.data.cohort.patients.count_units(rows),
        )
        influence = multipliers.by_block(rows, fit.influence[1])
        return multipliers.with_draws(
            [Estimate(float(fit.coefficients[1]), influence, support=support)]
        )[0]

    def principal(self, rows: Ints, step: int) -> dict[str, Estimate]:
        """The share that is treated in each principal stratum: sum(e f + (D - e) p) / sum(f)."""
        obstacle = self.obstacle(rows, treated=False) or self.obstacle(rows, treated=True)
        if obstacle:
            return dict.fromkeys(PRINCIPAL_STRATA, Estimate.missing(obstacle))
        (m0, m1, f0, f1), chance = (
            (each[rows] for each in self.potential[step]),
            self.propensity[rows],
        )
        if self.harms[step]:
            least, most = (m0 - m1).clip(min=0), np.minimum(m0, 1 - m1)
            ranges = (m0 - most, m0 - least), (least, most), (1 - m1 - most, 1 - m1 - least)
            weights = self.rows.weights[rows]
            bounds = [share_bounds(chance, weights * low, weights * high) for low, high in ranges]
            return {
                name: Estimate(np.nan, bounds=own, note=BOUNDS)
                for name, own in zip(PRINCIPAL_STRATA, bounds, strict=True)
            }
        found, fewest = {}, self.rows.data.cohort.patients.fewest(MIN_PATIENTS)
        strata = (m1, f1), (m0 - m1, f0 - f1), (1 - m0, 1 - f0)
        for name, (share, stand_in) in zip(PRINCIPAL_STRATA, strata, strict=True):
            size, treated = (
                self.rows.ratio(rows, stand_in),
                chance * stand_in + (self.is_treated[rows] - chance) * share,
            )
            is_clear = size.value > 3 * size.variance**0.5 and size.value * size.support >= fewest
            found[name] = (
                self.rows.ratio(rows, treated, stand_in)
                if is_clear
                else Estimate.missing("too few such patients")
            )
        return found

    def overlap(self) -> pd.DataFrame:
        """The treated and untreated, by their chance of treatment. Small counts are empty."""
        patients, edges = (
            self.rows.data.cohort.patients,
            np.linspace(0, 1, OVERLAP_BINS + 1).round(2),
        )
        bins, table = (
            np.searchsorted(edges[1:-1], self.propensity),
            {"chance_from": edges[:-1], "chance_to": edges[1:]},
        )
        for name, side in (("untreated", ~self.is_treated), ("treated", self.is_treated)):
            counts = np.bincount(bins[side], minlength=OVERLAP_BINS)
            table[name] = np.where(
                patients.suffice_by(np.where(side, bins, -1), OVERLAP_BINS) | (counts == 0),
                counts,
                np.nan,
            )
        return pd.DataFrame(table)


def share_bounds(chance: Floats, least: Floats, most: Floats) -> tuple[float, float]:
    """The range of the mean chance, as each row's weight lies anywhere between these."""
    order = np.argsort(chance)
    ends = []
    for rows in (order, order[::-1]):  # the extreme gives the most weight to one end
        extra = (most - least)[rows].clip(min=0)
        means = (least @ chance + np.cumsum(extra * chance[rows])) / (
            least.sum() + np.cumsum(extra)
        ).clip(min=1e-12)
        ends.append(means[least.sum() + np.cumsum(extra) > 0])
    return float(ends[0].min(initial=1)), float(ends[1].max(initial=0))
