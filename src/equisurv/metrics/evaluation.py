"""Measuring predictions for some rows. Studies, audits, mitigations and `es.metrics` all use it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints, crossed_codes, rows_by_code
from equisurv.core.disclosure import Patients
from equisurv.core.errors import listing
from equisurv.core.groups import group_name
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.io.time_units import time_text
from equisurv.metrics import fairness
from equisurv.metrics.at_horizon import Scored
from equisurv.metrics.catalogue import (
    CRITERIA,
    INDIVIDUAL,
    MEASURES,
    OF_CLASSIFIERS,
    RISK_ODDS,
    Measure,
)
from equisurv.metrics.concordance import Ties, c_index
from equisurv.metrics.fairness import ALPHA, Pairs, group_gaps
from equisurv.metrics.follow_up_predictors import describe_region
from equisurv.metrics.not_estimable import NotEstimable
from equisurv.stats.case_control import CasesAndControls, CensoringModel, weigh_as_in_paper
from equisurv.stats.censoring_predictors import Censoring
from equisurv.stats.positivity import (
    UNFOLLOWED,
    FollowUpPredictor,
    FollowUpStrata,
    find_follow_up_strata,
)

PAIRWISE = ("f_i", "f_ci", "f_cg")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Rows with known outcomes, against which any number of predictions can be measured.

    Attributes:
        attributes: Each row's group by each attribute, (rows, attributes). `levels` names them.
        x: Encoded covariates, for the pairwise measures. Without them all distances are zero.
        paired_groups: The groups within which F_CG pairs rows; by default, the combinations.
        training: Asks for the paper's conventions: scikit-survival's weights from these rows'
            censoring curve, and pycox's rule for ties in the C-index.
        censoring: With "risk", it may depend on `predictors`, of shape (rows, horizons or 1, any).
            They stay the same whatever is measured, so that models share one set of weights.
        follow_up_predictors: Searched for rows that could not be followed to a horizon. With
            censoring by "risk", those rows are left out there.
        is_member: Under pooled censoring, the rows of the group that is measured.
    """

    outcome: Outcome
    horizons: Floats
    attributes: Ints
    levels: dict[str, list[str]] = field(default_factory=dict)
    patients: Patients = field(default_factory=lambda: Patients(min_group=1))
    x: Floats | None = None
    paired_groups: Ints | None = None
    alpha: float = ALPHA
    training: Evaluation | None = None
    censoring: Censoring = "risk"
    predictors: Floats | None = None
    follow_up_predictors: Sequence[FollowUpPredictor] = ()
    is_member: Bools | None = None
    _inherited: CensoringModel | None = None

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def size(self) -> int:
        """How many rows are measured."""
        return len(self) if self.is_member is None else int(self.is_member.sum())

    @cached_property
    def cases_and_controls(self) -> list[CasesAndControls]:
        if self.training is not None:
            reference = self.training.outcome if len(self.training) else self.outcome
            return weigh_as_in_paper(self.outcome, self.horizons, reference)
        return [self.at_horizon(step) for step in range(len(self.horizons))]

    def at_horizon(self, step: int) -> CasesAndControls:
        """The weights at one of the horizons, for a caller that needs no others."""
        kept = vars(self).setdefault("_by_step", {})
        if step not in kept:
            found = self._censoring_model.at(step)
            kept[step] = found if self.is_member is None else found.within(self.is_member)
        return kept[step]

    @cached_property
    def follow_up_strata(self) -> list[FollowUpStrata]:
        """The partition of the rows by `follow_up_predictors`, at each horizon."""
        return [
            find_follow_up_strata(
                self.outcome,
                horizon,
                [predictor.get_column(step) for predictor in self.follow_up_predictors],
            )
            for step, horizon in enumerate(self.horizons.tolist())
        ]

    @cached_property
    def _censoring_model(self) -> CensoringModel:
        if self._inherited:
            return self._inherited
        attributes = None if self.censoring == "pooled" else self.attributes
        if self.censoring != "risk":
            return CensoringModel.of(self.outcome, self.horizons, attributes)
        return CensoringModel.of(
            self.outcome, self.horizons, attributes, self.predictors, self.follow_up_strata
        )

    @cached_property
    def crossed(self) -> Ints:
        return crossed_codes(self.attributes)

    def take(self, rows: Ints | Bools) -> Evaluation:
        outcome = self.outcome.take(rows)
        return replace(
            self,
            outcome=outcome,
            attributes=self.attributes[rows],
            patients=self.patients.take(rows),
            x=None if self.x is None else self.x[rows],
            paired_groups=None if self.paired_groups is None else self.paired_groups[rows],
            predictors=None if self.predictors is None else self.predictors[rows],
            follow_up_predictors=(),
            _inherited=self._censoring_model.take(rows, outcome),
        )

    def weighted_by(self, model: CensoringModel) -> Evaluation:
        return replace(self, _inherited=model)

    def group(self, rows: Ints, attributes: Any = slice(None)) -> Evaluation:
        """Rows that are alike in these attributes. A group has its own censoring curves."""
        own = self.take(rows)
        if own.outcome.has_late_entry:
            own = own.weighted_by(self._censoring_model.of_group(rows, own.outcome))
        if self.training is None or not len(rows):
            return own
        is_alike = self.training.attributes[:, attributes] == self.attributes[rows[0], attributes]
        return replace(own, training=self.training.take(is_alike.all(axis=1)))

    def weighted_group(self, rows: Ints, attributes: Any = slice(None)) -> tuple[Ints, Evaluation]:
        """The rows that a group's weights rest on (all, if censoring is pooled), and the group."""
        if self.censoring != "pooled" and 0 < len(rows) < len(self):
            return rows, self.group(rows, attributes)
        everyone = np.arange(len(self))
        if len(rows) == len(self):
            return everyone, self
        is_member = np.isin(everyone, rows)
        return everyone, replace(self, is_member=is_member, _inherited=self._censoring_model)

    @cached_property
    def crossed_groups(self) -> list[tuple[Ints, Evaluation]]:
        return [self.weighted_group(rows) for rows in rows_by_code(self.crossed)]

    def scored(self, predictions: Predictions, threshold: float = np.nan) -> list[Scored]:
        return [
            Scored(risk, rows, self.patients, threshold)
            for risk, rows in zip(predictions.risk.T.copy(), self.cases_and_controls, strict=True)
        ]

    def horizon_shares(self, measure: Measure) -> Floats:
        """Each horizon's share in a measure's mean over horizons."""
        outcome = self.outcome if self.is_member is None else self.outcome.take(self.is_member)
        weights = measure.horizon_weights(outcome, self.horizons)
        return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))

    def value(self, name: str, predictions: Predictions) -> float:
        """A measure's mean over the horizons, or a NotEstimable."""
        if not self.patients.suffice(np.arange(len(self))):
            return NotEstimable(f"{self.patients.too_few} in these rows")
        if name == "cindex":
            ties: Ties = "harrell" if self.training is None else "pycox"
            return c_index(self.outcome, predictions.survival, self.horizons, ties)
        if name in PAIRWISE:
            return self.pairs(predictions).sample()[1].value(name)
        if name == "f_g":
            return self._largest_gap(predictions, self.crossed)
        if name.startswith("f_g_"):
            attribute = list(self.levels).index(name.removeprefix("f_g_"))
            return self._largest_gap(predictions, self.attributes[:, attribute])
        if name == "worst_brier":
            return self._worst_brier(predictions)
        if name == RISK_ODDS:
            return self._risk_odds(predictions)
        return self.mean(MEASURES[name], self.scored(predictions))

    def values(self, names: Iterable[str], predictions: Predictions) -> dict[str, float]:
        """A pairwise measure from a sample of rows comes with `<name>_sampling_se`."""
        found = {name: self.value(name, predictions) for name in names}
        pairwise = [name for name in PAIRWISE if name in found and not np.isnan(found[name])]
        if pairwise and len(self) > fairness.MOST_EXACT_ROWS:
            rows, pairs = self.pairs(predictions).sample()
            for name in pairwise:
                variance = np.sum(pairs.influence(name) ** 2) * (1 - len(rows) / len(self))
                found[f"{name}_sampling_se"] = float(np.sqrt(variance))
        return found

    def pairs(self, predictions: Predictions) -> Pairs:
        x, alpha = (np.ones((len(self), 1)), 0.0) if self.x is None else (self.x, self.alpha)
        groups = self.crossed if self.paired_groups is None else self.paired_groups
        return Pairs(predictions.survival, x, self.outcome, groups, alpha)

    @property
    def study_measures(self) -> list[str]:
        return [*self._individual, *self.among(["f_cg"]), *(f"f_g_{name}" for name in self.levels)]

    @property
    def _individual(self) -> Sequence[str]:
        return OF_CLASSIFIERS if self.outcome.is_label else INDIVIDUAL

    def among(self, names: Iterable[str]) -> list[str]:
        """Those of the measures that apply to this outcome."""
        return [name for name in names if not (self.outcome.is_label and MEASURES[name].needs_time)]

    def in_group(self, attribute: int, code: int, predictions: Predictions) -> dict[str, float]:
        """A group's `f_cg` is its share of the sum, and its `f_g_<attribute>` its own gap."""
        codes, own_gap = self.attributes[:, attribute], f"f_g_{list(self.levels)[attribute]}"
        rows = np.flatnonzero(codes == code)
        own = self.group(rows, [attribute])
        found = own.values(self._individual, predictions.take(rows))
        if not self.patients.suffice(rows):
            return found | dict.fromkeys([*self.among(["f_cg"]), own_gap], found["f_i"])
        if self.censoring == "pooled":
            _, pooled = self.weighted_group(rows)
            found |= pooled.values(("brier", "auc"), predictions)
        share = _mixed_pairs(own.outcome) / (_mixed_pairs(self.outcome) or 1)
        for name in [name for name in found if name.startswith("f_ci")]:
            found[name.replace("f_ci", "f_cg")] = found[name] * share if share else 0.0
        gaps = group_gaps(predictions.survival, codes, self.outcome.weight)
        return found | {own_gap: float(gaps[code].mean())}

    def left_out_notes(self, time_unit: str) -> list[str]:
        """Say which patients, and which groups, are not followed to each horizon."""
        notes = []
        for step, rows in enumerate(self.cases_and_controls):
            strata = self.follow_up_strata[step]
            if strata.regions:
                notes.append(self._describe_unfollowed(step, time_unit))
            is_group_left_out = rows.is_left_out & (strata.codes != UNFOLLOWED)
            if not is_group_left_out.any():
                continue
            groups = zip(self.levels.items(), self.attributes.T, strict=True)
            names = [
                group_name(attribute, levels[code])
                for (attribute, levels), codes in groups
                for code in np.setdiff1d(codes, codes[~rows.is_left_out])
            ]
            is_late = self._censoring_model.is_unseen[:, step].any()
            seen = "from the start to" if is_late else "to"
            notes.append(
                f"Almost nobody in {listing(names) or 'some intersections'} is followed {seen} "
                f"{time_text(rows.horizon, time_unit)}. There, these "
                f"{self.patients.count_text(is_group_left_out)} "
                "rows are left out of every measure that needs outcomes, in the whole sample too."
            )
        return notes

    def _describe_unfollowed(self, step: int, time_unit: str) -> str:
        strata = self.follow_up_strata[step]
        is_unfollowed = strata.codes == UNFOLLOWED
        regions = sorted(strata.regions, key=lambda region: -len(region.rows))
        descriptions = dict.fromkeys(
            describe_region(region, self.follow_up_predictors, step, self.patients)
            for region in regions
        )
        consequence = (
            "They are left out of every metric that needs outcomes at that horizon."
            if self.censoring == "risk"
            else "Kaplan-Meier weights keep them, and so favour a model that calls them high risk."
        )
        return (
            f"Of {len(self):,} rows, {self.patients.count_text(is_unfollowed)} could not be "
            f"followed to {time_text(self.horizons[step], time_unit)}: those with "
            f"{listing(descriptions, 3)}. Almost all are censored earlier unless they have an "
            f"event, as late recruits are. {consequence}"
        )

    def mean(self, measure: Measure, scored: list[Scored]) -> float:
        """Over the horizons."""
        total = 0.0
        for share, each in zip(self.horizon_shares(measure), scored, strict=True):
            if each.rows.fault and (measure.rests_on != "rows" or self.outcome.has_late_entry):
                return NotEstimable(each.rows.fault)
            value = measure.value(each) if share else 0.0
            if isinstance(value, NotEstimable):
                return value
            total += share * value
        return float(total)

    def _largest_gap(self, predictions: Predictions, groups: Ints) -> float:
        is_shared = self.patients.suffice_by(groups)
        if not is_shared.any():
            return NotEstimable(f"every group has {self.patients.too_few}")
        gaps = group_gaps(predictions.survival, groups, self.outcome.weight)
        return float(gaps[is_shared].max(axis=0).mean())

    def _scored_groups(self, predictions: Predictions) -> list[tuple[Evaluation, list[Scored]]]:
        return [(own, own.scored(predictions.take(rows))) for rows, own in self.crossed_groups]

    def _worst_brier(self, predictions: Predictions) -> float:
        measure = MEASURES["brier"]
        scores = [
            own.mean(measure, scored)
            for own, scored in self._scored_groups(predictions)
            if not any(each.obstacle(measure.rests_on) for each in scored)
        ]
        return max(scores, default=NotEstimable("no group is large enough"))

    def _risk_odds(self, predictions: Predictions) -> float:
        gaps = []
        for groups in zip(*(scored for _, scored in self._scored_groups(predictions)), strict=True):
            ranges = []
            for measure in map(MEASURES.__getitem__, CRITERIA[RISK_ODDS]):
                usable = [each for each in groups if not each.obstacle(measure.rests_on)]
                if len(usable) < 2:
                    return NotEstimable("fewer than two groups can be compared")
                ranges.append(np.ptp([measure.value(each) for each in usable]))
            gaps.append(max(ranges))
        return float(np.mean(gaps))


def _mixed_pairs(outcome: Outcome) -> float:
    return float(outcome.weight[outcome.event].sum() * outcome.weight[outcome.censored].sum())
