"""Whether a mitigation should be applied: did its targeted gap fall, and what did each group pay?

Out-of-fold errors in a mean or a rate add up to about zero whatever the truth, since each fold's
fit offsets the others' noise. So a gap counts as mended only if it was clearly there before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from equisurv.auditing.contrasts import Contrasts, largest_of, unit_variance
from equisurv.core.errors import listing
from equisurv.core.groups import ALL
from equisurv.metrics.budgets import Budget
from equisurv.metrics.catalogue import BIAS, DECISION_CHANGES, MEASURES, MITIGATED, RISK_CHANGES
from equisurv.metrics.uncertainty import as_estimate
from equisurv.mitigation.changes import RANKING_METRICS, BeforeAndAfter, Change, estimate_changes
from equisurv.mitigation.methods import CALIBRATING, THRESHOLDS
from equisurv.mitigation.settings import MethodSettings
from equisurv.stats.intervals import TAIL, Estimate, Multipliers, Z, weighted_sum

Decision = Literal["apply it", "do not apply it", "too few data"]
FALSE_GAIN = 0.01  # one-sided. Folds share their fits, which about doubles that chance.
DRAWS = 1000
HARMLESS_BRIER = 0.002
OVER_BUDGET = 1.5
NEARLY_NONE = 0.02
STRICTER = 1.15  # widens the interval of the gap before, which the fit has seen
# With an interval that reaches further than this from its estimate, a notable gap could be unseen.
WIDE_IN_RISK, WIDE_IN_RATES = 0.035, 0.1


class TargetedGap(NamedTuple):
    """What the method aims at. `is_unsure` if the data could have missed a notable one."""

    name: str
    before: float
    after: float
    has_fallen: bool
    is_unsure: bool = False


@dataclass(frozen=True)
class Advice:
    """The `decision`, and the sentences that give it with its reasons."""

    decision: Decision
    sentences: list[str]

    def __str__(self) -> str:
        return " ".join(self.sentences)


@dataclass(frozen=True)
class Evidence:
    """`changes` are by group and measure, `overall` by measure, and `names` name the groups."""

    settings: MethodSettings
    paired: BeforeAndAfter
    changes: Mapping[str, Mapping[str, Change]]
    overall: dict[str, tuple[float, float]]
    names: Mapping[str, str]
    multipliers: Multipliers

    @classmethod
    def of(cls, settings: MethodSettings, paired: BeforeAndAfter, names: Mapping[str, str]) -> Self:
        """Without `names`, only the whole sample is measured."""
        multipliers = Multipliers(paired.rows.patients, DRAWS)
        changes = estimate_changes(
            [paired], DECISION_CHANGES if settings.rule else RISK_CHANGES, multipliers
        )
        changes = changes if names else {ALL: changes[ALL]}
        return cls(settings, paired, changes, _overall(paired, changes), names, multipliers)

    @property
    def price(self) -> str:
        """The measure in which groups pay."""
        return "cost" if self.settings.method in THRESHOLDS else "brier"

    @property
    def judged(self) -> list[str]:
        groups = [group for group in self.changes if group != ALL]
        return [
            group for group in groups if all(each.change.is_known for each in self._needed(group))
        ]

    def advice(self) -> Advice:
        whole, needs_pair = (
            self.changes[ALL][self.price].change,
            self.settings.method in _BETWEEN_GROUPS,
        )
        auc = self.changes[ALL].get("auc")
        if auc and not auc.before.is_known:
            return Advice(
                "too few data", ["Too few data.", "Too few have the event, or are free of it."]
            )
        if not whole.is_known or len(self.judged) < (
            2 if needs_pair else self.settings.method == "sensitivity"
        ):
            lack = "Fewer than two groups are" if needs_pair and whole.is_known else "No group is"
            return Advice("too few data", ["Too few data.", f"{lack} large enough to judge."])
        gap, (losers, winners) = self._gap(), self._losers_and_winners()
        decision, reason = self._decide(gap, losers, winners)
        if objection := self._objection():
            decision, reason = "do not apply it", objection
        sentences = [
            f"{decision.capitalize()}.",
            reason,
            _gap_sentence(gap),
            self._payment(losers, winners),
        ]
        return Advice(decision, [each for each in sentences if each])

    def _objection(self) -> str:
        """What rules the mitigation out, whatever it does to its gap."""
        whole = self.changes[ALL]
        if "auc" in whole and whole["auc"].before.interval[1] < 0.5:
            return "The risks rank patients the wrong way round. Are risk and survival swapped?"
        if "fpr" in whole and whole["fpr"].after.value > 1 - NEARLY_NONE:
            return "It calls nearly everyone positive."
        if "tpr" in whole and whole["tpr"].after.value < NEARLY_NONE:
            return "It finds nearly no case."
        return ""

    def _needed(self, group: str) -> list[Change]:
        names = ("tpr", "fpr") if self.settings.method in THRESHOLDS else ("brier",)
        return [self.changes[group][name] for name in names]

    def _decide(
        self, gap: TargetedGap, losers: list[str], winners: list[str]
    ) -> tuple[Decision, str]:
        method, whole = self.settings.method, self.changes[ALL][self.price].change
        if not gap.has_fallen:
            if gap.is_unsure and not losers:
                return "too few data", "These data cannot show whether it helps."
            return "do not apply it", "It does harm." if losers else "It was not shown to help."
        if self.settings.budget:
            if self._is_over_budget():
                return "do not apply it", "On other rows, it costs clearly more than the budget."
            return "apply it", "It narrows the gap within the budget."
        if method == "sensitivity":
            if self._falls_short():
                return "do not apply it", "On other rows, a group still clearly falls short."
            return "apply it", "It brings every group that can be judged to about that sensitivity."
        if method in THRESHOLDS:
            if (losers or whole.interval[0] > 0) and not winners and self._none_gains():
                return "do not apply it", "It narrows the gap only by making groups worse off."
            return "apply it", ""
        if method in CALIBRATING:
            # A group whose risks were right pays a little for the noise of its own line.
            if whole.value > 0 or self._losers_and_winners(HARMLESS_BRIER)[0]:
                return "do not apply it", "It costs accuracy."
            return "apply it", "No group clearly loses more than a trifle." * bool(losers)
        if losers:
            return "do not apply it", "It costs accuracy. Say what may be paid with --budget."
        if whole.interval[1] > HARMLESS_BRIER:
            decision: Decision = "do not apply it" if whole.interval[0] > 0 else "too few data"
            return decision, "It may well cost accuracy. Say what may be paid with --budget."
        return "apply it", ""

    def _falls_short(self) -> bool:
        found, spread = self._side("tpr", "after")
        contrasts = Contrasts.of_each(found, self.settings.level, spread)
        return contrasts is not None and largest_of([contrasts], -1)[0].interval[1] < 0

    def _none_gains(self) -> bool:
        return all(self.changes[group][self.price].change.value > 0 for group in self.judged)

    def _is_over_budget(self) -> bool:
        costs = Budget.parse(str(self.settings.budget), MITIGATED).costs
        paid = {name: MEASURES[name].badness(np.diff(self.overall[name]).item()) for name in costs}
        return any(paid[name] > OVER_BUDGET * most for name, most in costs.items())

    def _losers_and_winners(self, least_loss: float = 0) -> tuple[list[str], list[str]]:
        """Those whose change is clear, allowing for the number of groups."""
        widening, losers, winners = -ndtri(TAIL / max(len(self.judged), 1)) / Z, [], []
        for group in self.judged:
            change = self.changes[group][self.price].change
            lower, upper = (
                change.value + widening * (each - change.value) for each in change.interval
            )
            losers += [self.names[group]] if lower > least_loss else []
            winners += [self.names[group]] if upper < 0 else []
        return losers, winners

    def _payment(self, losers: list[str], winners: list[str]) -> str:
        words, whole = (
            "cost of errors" if self.price == "cost" else "Brier score",
            self.changes[ALL][self.price],
        )
        overall = f"The {words} goes from {whole.before.value:.4f} to {whole.after.value:.4f}"
        sides = [
            f"clearly {side} for {listing(names, 3)}"
            for side, names in (("worse", losers), ("better", winners))
            if names
        ]
        if sides:
            return f"{overall} overall, and is {', and '.join(sides)}."
        if not self.judged:
            return f"{overall}."
        worst = max(self.judged, key=lambda group: self.changes[group][self.price].change.value)
        most = self.changes[worst][self.price].change
        if most.value <= 0:
            return f"{overall} overall, and no group's rises."
        rise = f"rises most for {self.names[worst]}, by {most.value:.4f}"
        return f"{overall} overall, and {rise}, which could be chance."

    def _gap(self) -> TargetedGap:
        method = self.settings.method
        if method in CALIBRATING:
            return self._error_where_it_acts()
        if self.settings.budget:
            return self._plain_gap(Budget.parse(self.settings.budget, MITIGATED).goal)
        if method == "sensitivity":
            return self._shortfall()
        if method in _BETWEEN_GROUPS:
            return self._largest_gap(*_BETWEEN_GROUPS[method])
        return self._plain_gap("f_i")

    def _plain_gap(self, name: str) -> TargetedGap:
        """For a measure that has no interval here."""
        before, after = self.overall[name]
        has_fallen = MEASURES[name].badness(after - before) < -0.01 * abs(before)
        return TargetedGap(f"{MEASURES[name].title}, times 100,", before, after, has_fallen)

    def _side(self, metric: str, side: str) -> tuple[list[Estimate], float]:
        found = [getattr(self.changes[group][metric], side) for group in self.judged]
        return self.multipliers.with_draws(found), unit_variance(self.changes[ALL][metric].before)

    def _largest_gap(self, name: str, metrics: Sequence[str]) -> TargetedGap:
        blocks = [
            [Contrasts.of_pairs(*self._side(each, side)) for each in metrics]
            for side in ("before", "after")
        ]
        before, after = (largest_of(list(filter(None, own)))[0] for own in blocks)
        is_unsure = before.interval[1] - before.value > WIDE_IN_RATES
        least = before.value - STRICTER * (before.value - before.interval[0])
        return TargetedGap(name, before.value, after.value, least > after.value, is_unsure)

    def _shortfall(self) -> TargetedGap:
        goal, (found, spread) = self.settings.level, self._side("tpr", "before")
        contrasts = Contrasts.of_each(found, goal, spread)
        assert contrasts
        lowest = largest_of([contrasts], -1)[0]
        after = max(goal - min(each.value for each in self._side("tpr", "after")[0]), 0)
        name, least = f"The largest shortfall from a sensitivity of {goal:.0%}", -lowest.interval[1]
        return TargetedGap(
            name, max(-lowest.value, 0), after, least > after, least + lowest.value < -WIDE_IN_RATES
        )

    def _error_where_it_acts(self) -> TargetedGap:
        """Observed less predicted risk along each row's change, weighted by its size."""
        paired, rows = self.paired, np.arange(len(self.paired.rows.groups))
        moves, errors, squares, size = (paired.after.risk - paired.before.risk).T, [], 0.0, 0.0
        for scored, move in zip(paired.scored(ALL, paired.before), moves, strict=True):
            statistic = scored.mean((scored.is_case - scored.risk) * move)
            errors.append(
                as_estimate(statistic, scored, rows, self.multipliers, scored.support["both"])
            )
            squares, size = (
                squares + scored.mean(move**2).value,
                size + scored.mean(np.abs(move)).value,
            )
        error, bias = weighted_sum(errors, [1] * len(errors)), self.changes[ALL][BIAS].before
        has_fallen = error.value > max(-ndtri(FALSE_GAIN) * error.variance**0.5, squares / 2)
        name = "The error in risk, weighted by how far it moves each patient's,"
        size = size if has_fallen else np.nan  # by chance alone, the folds make it seem to rise
        is_unsure = np.ptp(bias.interval) / 2 > WIDE_IN_RISK
        return TargetedGap(
            name,
            error.value / size,
            abs(error.value - squares) / size,
            has_fallen,
            is_unsure,
        )


_BETWEEN_GROUPS = {
    "group_shift": ("The largest gap in mean risk", ["expected"]),
    "equal_opportunity": ("The largest gap in sensitivity", ["tpr"]),
    "equal_odds": ("The largest gap in sensitivity or false alarms", ["tpr", "fpr"]),
}


def _overall(
    paired: BeforeAndAfter, changes: Mapping[str, Mapping[str, Change]]
) -> dict[str, tuple[float, float]]:
    """The whole sample's measures, before and after."""
    if not paired.thresholds:
        before, after = (
            paired.rows.evaluation.values(MITIGATED, each) for each in (paired.before, paired.after)
        )
        ranked = [name for name in MITIGATED if name in RANKING_METRICS]
        after |= paired.rows.evaluation.values(ranked, paired.compute_ranks(ALL))
        return {name: (before[name], after[name]) for name in MITIGATED}
    groups = [own for group, own in changes.items() if group != ALL]
    found, judged = (
        {},
        [own for own in groups if all(each.change.is_known for each in own.values())],
    )
    for name in ("tpr", "fpr"):
        known = [(own[name].before.value, own[name].after.value) for own in judged]
        first, second = np.ptp(known, axis=0).tolist() if len(known) > 1 else (np.nan, np.nan)
        found[f"{name}_gap"] = first, second
    return found


def _gap_sentence(gap: TargetedGap) -> str:
    if np.isnan(gap.before):
        return f"{gap.name} is not clear."
    before, after = (f"{100 * value:.1f}" for value in (gap.before, gap.after))
    if before == after:
        return f"{gap.name} stays at {before} points."
    verb = "falls" if gap.after < gap.before else "rises"
    doubt = ", which could be chance" if gap.after < gap.before and not gap.has_fallen else ""
    return f"{gap.name} {verb} from {before} to {after} points{doubt}."
