"""Every mitigation of a classifier, by its gap in underdiagnosis and what closing that costs.

The comparisons are those of Zhang et al. (CHIL 2022) and Yang et al. (Nature Medicine 30, 2024).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.auditing.contrasts import Contrasts, unit_variance
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.families import Family, form_families
from equisurv.auditing.gaps import widest
from equisurv.auditing.underdiagnosis import underdiagnosis_rate
from equisurv.core.arrays import Floats, Ints
from equisurv.core.cohort import Cohort
from equisurv.core.outcome import LABEL_HORIZON
from equisurv.core.predictions import Predictions
from equisurv.metrics.catalogue import MEASURES
from equisurv.metrics.evaluation import Evaluation
from equisurv.metrics.uncertainty import at_one_horizon
from equisurv.mitigation.settings import DEFAULTS
from equisurv.mitigation.thresholds import EqualOdds, RateGoal
from equisurv.stats.intervals import Estimate, Multipliers, Z
from equisurv.studies.trade_off.frontier import Variant, learning_rows
from equisurv.studies.user_study.held_out_audit import first_tested

BALANCED = "balanced"
_HORIZONS = np.array([LABEL_HORIZON])


@dataclass(frozen=True)
class Extreme:
    """The range or the least of some groups' estimates, and the same in each of their draws."""

    value: float
    draws: Floats

    @classmethod
    def of(cls, estimates: Sequence[Estimate], reduce: Callable[..., Any]) -> Self:
        known = [each for each in estimates if each.is_known and each.errors is not None]
        if len(known) < 2:
            return cls(np.nan, np.full(1, np.nan))
        values = np.array([each.value for each in known])
        drawn = values[:, None] + np.array([each.errors for each in known])
        return cls(float(reduce(values)), reduce(drawn, axis=0))

    def change(self, start: Self, name: str) -> dict[str, float]:
        change, margin = self.value - start.value, Z * float(np.std(self.draws - start.draws))
        return {name: change, f"{name}_lower": change - margin, f"{name}_upper": change + margin}


@dataclass(frozen=True)
class Standing:
    """How one classifier does by one attribute."""

    levels: dict[str, float]
    gap: Extreme
    worst_auc: Extreme


class Population:
    """The held-out rows of one data set. `places` are theirs among all the fits' test rows."""

    def __init__(self, cohort: Cohort, places: Ints, rate: str, draws: int) -> None:
        self.places, self.rate, ids = places, rate, cohort.patients.unit_ids
        self.whole = Evaluation(
            cohort.outcome, _HORIZONS, cohort.attributes, cohort.levels, cohort.patients
        )
        units = np.arange(len(cohort)) if ids is None else pd.factorize(ids)[0]
        self.multipliers = Multipliers(units, draws)
        self.groups = {
            family: [self.whole.weighted_group(rows) for rows in family.members]
            for family in form_families(cohort.protected, cohort.patients)[0]
        }

    def predictions(self, variant: Variant) -> Predictions:
        risk = np.concatenate([fit.test.risk for fit in variant.fits])
        return Predictions(risk[self.places], _HORIZONS)

    def standings(
        self, variant: Variant, threshold: float, chances: Floats | None
    ) -> dict[str, Standing]:
        """`chances` are those of a positive decision, where it is not made by the threshold."""
        own_chances = None if chances is None else chances[self.places]
        predictions, found = self.predictions(variant), {}
        everyone, *families = self.groups
        (rate,), (auc,), (ece,) = self._measure(everyone, predictions, threshold, own_chances)
        for family in families:
            rates, aucs, errors = self._measure(family, predictions, threshold, own_chances)
            gap = widest(family, [Contrasts.of_pairs(rates, unit_variance(rate))])
            worst = Extreme.of(aucs, np.min)
            levels = {
                "threshold": threshold,
                "underdiagnosis": rate.value,
                "gap": gap.value,
                "gap_lower": gap.interval[0],
                "gap_upper": min(gap.interval[1], 1),
                "auc": auc.value,
                "worst_auc": worst.value,
                "ece": ece.value,
                "ece_gap": Extreme.of(errors, np.ptp).value,
            }
            found[family.name] = Standing(levels, Extreme.of(rates, np.ptp), worst)
        return found

    def _measure(
        self, family: Family, predictions: Predictions, threshold: float, chances: Floats | None
    ) -> Iterator[list[Estimate]]:
        groups = self.groups[family]
        scored = [own.scored(predictions.take(rows), threshold)[0] for rows, own in groups]
        if chances is not None:
            pairs = zip(scored, groups, strict=True)
            scored = [replace(each, chances=chances[rows]) for each, (rows, _) in pairs]
        for name in (self.rate, "auc", "ece"):
            yield self.multipliers.with_draws(
                [
                    at_one_horizon(MEASURES[name], each, rows, self.multipliers)
                    for each, (rows, _) in zip(scored, groups, strict=True)
                ]
            )


def compare_classifiers(
    cohort: Cohort, variants: Sequence[Variant], threshold: float | str | None, draws: int
) -> Iterator[dict[str, Any]]:
    """A record for each data set, method, weight and attribute.

    A model's threshold is set on the study's own rows, and is kept for the second data set.
    """
    assert cohort.about.schema
    rate = underdiagnosis_rate(cohort.about.schema.with_role("event")[0].name)
    rows, places = first_tested(variants[0].fits)
    without_inputs, is_shifted = replace(cohort, covariates=pd.DataFrame()), cohort.is_shifted[rows]
    populations = {
        name: Population(without_inputs.take(rows[is_in]), places[is_in], rate, draws)
        for name, is_in in (("own", ~is_shifted), ("external", is_shifted))
        if is_in.any()
    }
    own, rule = populations["own"], DecisionRule.of(threshold, None)
    compared = [each for each in variants if each.base]
    cuts = [
        rule.threshold(own.whole.scored(own.predictions(each))[0], is_score=False)
        for each in compared
    ]
    chances: list[Floats | None] = [None] * len(compared)
    ensemble = [each.method for each in compared].index("ensemble")
    if not np.isnan(cuts[ensemble]):
        compared.append(replace(compared[ensemble], method="equal_odds"))
        cuts.append(cuts[ensemble])
        chances.append(_by_group_thresholds(compared[ensemble], cuts[ensemble]))
    for name, population in populations.items():
        standings = list(map(population.standings, compared, cuts, chances, strict=True))
        by_method = {each.method: found for each, found in zip(compared, standings, strict=True)}
        for variant, found in zip(compared, standings, strict=True):
            for attribute, standing in found.items():
                known: dict[str, Any] = {
                    "data": name,
                    "attribute": attribute,
                    "method": variant.method,
                }
                known |= {"weight": variant.weight, "base": variant.base, "rate": rate}
                record = known | standing.levels
                record["probe_auc"] = _probe_auc(variant, attribute) if name == "own" else np.nan
                for side, method in (("base", variant.base), (BALANCED, BALANCED)):
                    if start := by_method.get(str(method), {}).get(attribute):
                        record |= standing.gap.change(start.gap, f"gap_less_{side}")
                        record |= standing.worst_auc.change(
                            start.worst_auc, f"worst_auc_less_{side}"
                        )
                yield record


def _by_group_thresholds(variant: Variant, common: float) -> Floats:
    """The test rows' chances of a positive decision, by thresholds learnt on validation rows."""
    goal, chances = RateGoal([common], DEFAULTS["equal_odds"]), []
    for fit in variant.fits:
        rules = EqualOdds.learn(learning_rows(fit, "risk"), goal)
        chances.append(rules(fit.test.risk, fit.split.test.crossed)[:, 0])
    return np.concatenate(chances)


def _probe_auc(variant: Variant, attribute: str) -> float:
    """A method that works after training leaves the representation as it was."""
    found = [fit.probe_aucs[attribute] for fit in variant.fits if attribute in fit.probe_aucs]
    return float(np.mean(found)) if found and variant.base == "plain" else np.nan
