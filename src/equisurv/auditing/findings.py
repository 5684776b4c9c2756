"""An audit's flags as findings: merged where they say one thing, and ranked by harm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from equisurv.auditing import sentences
from equisurv.auditing.gaps import TESTED_GAPS
from equisurv.auditing.judgement import MAX_DIFFERENCE, MAX_RATIO, is_within_tolerance
from equisurv.auditing.ledger import Flag
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.sentences import Wording, results_key, sentence
from equisurv.auditing.subgroup_search import Subgroup
from equisurv.core.errors import listing
from equisurv.core.groups import ALL, group_name
from equisurv.metrics.catalogue import BIAS, IDEALS, SLOPE, UNFOLLOWED_RATIO, show

# In the order in which findings are listed.
Cause = Literal["model", "care", "labels", "site", "unclear", "comparison", "case mix", ""]

_CALIBRATION = (BIAS, SLOPE, "ece")
_ADDED = ("fnr_added", "fpr_added")
_RATES = ("fnr", "fpr")
_CASE_MIX = "right risks could show that too"
_UNATTRIBUTED = "these data cannot say whether case mix explains that"


@dataclass(frozen=True)
class Finding:
    """A 'flag' holds up after allowing for every comparison made. A 'caution' bears on whether
    the numbers can be trusted, and 'context' on how to read them.

    A flag's `cause` is 'model' where right risks would not show it, and 'case mix' where they
    could. Its `harm` is the squared error in risk times the share of patients concerned. `brief` is
    its main claim, and `models` are all of which it holds. For a gap that is not traced to
    miscalibration, `attribution` says how far case mix explains it.
    """

    kind: str
    text: str
    attribute: str = ""
    metric: str = ""
    model: str = ""
    cause: Cause = ""
    harm: float = 0.0
    is_minor: bool = False
    brief: str = ""
    models: list[str] = field(default_factory=list)
    attribution: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Draft:
    """A finding about one model. Those with the same `subject` are merged over the models."""

    finding: Finding
    subject: tuple[object, ...]


class _GapDecomposition(NamedTuple):
    """A gap's parts in words; what the verdict says of them; and whether case mix explains it."""

    claim: str
    attribution: str
    is_case_mix: bool


@dataclass(frozen=True)
class Reviewer:
    """Turns flags into findings. The `featured` model's come first."""

    results: dict[tuple[str, str, float | None], FamilyResults]
    wording: Wording
    featured: str
    site: str

    def findings(self, flags: Sequence[Flag], subgroups: Sequence[Subgroup]) -> list[Finding]:
        stated = {
            (
                flag.comparison.place.model,
                group_name(_attribute(flag), flag.comparison.labels[flag.first]),
            )
            for flag in flags
            if flag.comparison.kind == "calibration"
        }
        new = [
            each
            for each in subgroups
            if each.is_confirmed and (each.model, each.name) not in stated
        ]
        drafts = list(map(self._of_subgroup, new))
        for model, own in _by(flags, lambda flag: flag.comparison.place.model).items():
            drafts += self._of_model(model, own)
        drafts.sort(key=lambda draft: self._rank(draft.finding))
        merged = []
        for first, *others in _by(drafts, lambda draft: draft.subject).values():
            names = [each.finding.model for each in others]
            also = f" Its first point holds of {listing(names, 10)} too." if names else ""
            text, models = first.finding.text + also, [first.finding.model, *names]
            merged.append(replace(first.finding, text=text, models=models))
        return merged

    def _rank(self, finding: Finding) -> tuple[int, bool, float]:
        return get_args(Cause).index(finding.cause), finding.model != self.featured, -finding.harm

    def _of_model(self, model: str, flags: Sequence[Flag]) -> Iterator[Draft]:
        kinds = _by(flags, lambda flag: flag.comparison.kind)
        if not model:
            yield from self._by_attribute([self._plain([flag], "labels") for flag in flags])
            return
        for own in _by(kinds["site"], _attribute).values():
            yield self._plain(own, "site")
        if kinds["model"]:
            yield self._plain(kinds["model"], "comparison")
        overall = [flag for flag in kinds["calibration"] if _attribute(flag) == ALL]
        if unfollowed := [flag for flag in overall if _metric(flag) == UNFOLLOWED_RATIO]:
            yield self._of_whole_sample(unfollowed, [], [UNFOLLOWED_RATIO])
            overall = [flag for flag in overall if _metric(flag) != UNFOLLOWED_RATIO]
        faulty = {
            _attribute(flag) for flag in kinds["gap"] if _metric(flag) in (*_CALIBRATION, *_ADDED)
        }
        own, echoes = list(kinds["gap"]), list[Flag]()
        for flag in kinds["calibration"]:
            if _attribute(flag) != ALL:
                is_echo = _attribute(flag) not in faulty and _echoes(flag, overall)
                (echoes if is_echo else own).append(flag)
        if overall:
            yield self._of_whole_sample(overall, echoes, _CALIBRATION)
        yield from self._by_attribute(map(self._of_attribute, _by(own, _attribute).values()))

    def _of_whole_sample(
        self, flags: Sequence[Flag], echoes: Sequence[Flag], metrics: Sequence[str]
    ) -> Draft:
        leads = [_clearest(flags, [metric]) for metric in metrics]
        first, *others = filter(None, leads[:2] if any(leads[:2]) else leads)
        claims = [self._calibration(flag) for flag in others]
        worst = max(echoes, key=self._error, default=None)
        if worst and self._error(worst) > MAX_RATIO * self._error(first):
            claims.append(f"most of all, {self._calibration(worst)}")
        minor = all(map(self._is_minor, [*flags, *echoes]))
        return self._draft(first, self._calibration(first), claims, flags, "model", is_minor=minor)

    def _of_attribute(self, flags: Sequence[Flag]) -> Draft:
        """One finding for all that one attribute's groups show."""
        errors = [flag for flag in flags if flag.comparison.kind == "calibration"]
        gaps = [flag for flag in flags if flag.comparison.kind == "gap"]
        error = max(
            errors, key=lambda flag: (_metric(flag) != "ece", self._error(flag)), default=None
        )
        fault = (
            error or _clearest(gaps, [BIAS]) or _clearest(gaps, [SLOPE]) or _clearest(gaps, _ADDED)
        )
        rate, ranking = _clearest(gaps, _RATES), _clearest(gaps, ["auc"])
        stated = list(filter(None, [fault, rate, ranking]))
        stated = stated or [min(gaps, key=lambda flag: TESTED_GAPS.index(_metric(flag)))]
        claims: list[str] = []
        cause: Cause = "case mix" if self._results(stated[0]).having([BIAS]) else "unclear"
        attribution = _CASE_MIX if cause == "case mix" else _UNATTRIBUTED
        for flag in stated:
            claims.append(self._calibration(flag) if flag is error else sentences.gap_claim(flag))
            if flag is rate and (split := self._split(flag)):
                claims.append(split.claim)
                attribution = split.attribution
                cause = cause if split.is_case_mix else "unclear"
        others = {_metric(flag) for flag in gaps} - {*map(_metric, stated), *_ADDED}
        if names := [sentences.title_of(name) for name in TESTED_GAPS if name in others]:
            claims.append(f"the groups also differ in {listing(names, 10)}")
        if not fault and cause == "case mix":
            claims.append(_CASE_MIX)
        faults = errors or [flag for flag in gaps if _metric(flag) in (*_CALIBRATION, *_ADDED)]
        minor = bool(fault) and all(map(self._is_minor, faults))
        cause = "model" if fault else cause
        draft = self._draft(stated[0], claims[0], claims[1:], flags, cause, is_minor=minor)
        if fault:
            return draft
        return replace(draft, finding=replace(draft.finding, attribution=attribution))

    def _split(self, flag: Flag) -> _GapDecomposition | None:
        """An error rate's gap in its two parts."""
        results, metric, (low, high) = (
            self._results(flag),
            _metric(flag),
            sentences.ordered_pair(flag),
        )
        if not results.having([BIAS]):
            return None
        names = metric, f"{metric}_case_mix", f"{metric}_added"
        gap, mix, added = (results[name][high].minus(results[name][low]) for name in names)
        if not added.is_known:
            return _GapDecomposition(_UNATTRIBUTED, _UNATTRIBUTED, is_case_mix=False)
        claim = (
            f"of that gap of {show(metric, gap.value, ' points')}, the groups' case mix implies "
            f"{show(metric, mix.value, '')}, and the model adds "
            f"{sentences.with_interval(metric, added, '')}"
        )
        if added.interval[0] > 0:
            return _GapDecomposition(claim, claim, is_case_mix=False)
        if mix.value >= added.value:
            return _GapDecomposition(claim, _CASE_MIX, is_case_mix=True)
        return _GapDecomposition(claim, _UNATTRIBUTED, is_case_mix=False)

    def _plain(self, flags: Sequence[Flag], cause: Cause) -> Draft:
        flag = max(flags, key=lambda flag: (-flag.comparison.attributes, flag.at_least))
        more: list[str] = []
        if cause == "site":
            claim = sentences.site_claim(flag, self.site)
        elif cause == "comparison":
            other = [each for each in flags if _metric(each) != _metric(flag)]
            both = [flag, *sorted(other, key=lambda each: each.comparison.attributes)[:1]]
            claim, *more = (
                sentences.comparison_claim(each, self.wording.models[0]) for each in both
            )
        else:
            claim = sentences.gap_claim(flag)
        return self._draft(flag, claim, more, flags, cause)

    def _of_subgroup(self, found: Subgroup) -> Draft:
        claim = sentences.mean_risk_claim(found.estimates, f" in patients with {found.name}")
        opening = self.wording.opening(found.model, "", found.horizon)
        how = f"They are {found.share:.0%} of all, found in some rows and confirmed in others."
        error, expected = found.estimates[BIAS].value, found.estimates["expected"].value
        finding = Finding(
            "flag", f"{opening}{claim}. {how}", found.name, BIAS, found.model, "model"
        )
        harm, minor = found.share * error**2, is_within_tolerance(BIAS, error, expected)
        brief = self._when(found.horizon) + claim
        return Draft(
            replace(finding, harm=harm, is_minor=minor, brief=brief), (found.name, error > 0)
        )

    def _draft(
        self,
        lead: Flag,
        claim: str,
        more: Sequence[str],
        flags: Sequence[Flag],
        cause: Cause,
        *,
        is_minor: bool = False,
    ) -> Draft:
        place, labels = lead.comparison.place, lead.comparison.labels
        text = self.wording.opening(place.model, place.attribute, place.horizon) + f"{claim}."
        text = " ".join([text, *map(sentence, more)])
        if len(lead.pairs) > 1 and lead.comparison.kind == "calibration":
            text += f" It is flagged in {len(lead.pairs)} of the {len(labels)} groups."
        horizons = {flag.comparison.place.horizon for flag in flags} - {place.horizon}
        if others := [
            self.wording.at(horizon).strip() for horizon in sorted(filter(None, horizons))
        ]:
            text += f" There are flags {listing(others)} too."
        harm = self._harm(lead) if cause in ("model", "unclear", "case mix") else lead.at_least
        finding = Finding("flag", text, place.attribute, place.metric, place.model, cause, harm)
        sides = sentences.ordered_pair(lead), _sign(lead)
        subject = cause, place.attribute, place.metric, sides, place.model * (cause == "comparison")
        return Draft(
            replace(finding, is_minor=is_minor, brief=self._when(place.horizon) + claim), subject
        )

    def _by_attribute(self, drafts: Iterable[Draft]) -> list[Draft]:
        """An intersection is left out where one of its attributes shows as much."""
        kept: list[Draft] = []
        for draft in sorted(drafts, key=lambda draft: draft.finding.attribute.count(" & ")):
            own, parts = draft.finding, set(draft.finding.attribute.split(" & "))
            if not any(
                set(each.finding.attribute.split(" & ")) < parts
                and self._rank(each.finding)[0] <= self._rank(own)[0]
                and (own.is_minor or not each.finding.is_minor)
                for each in kept
            ):
                kept.append(draft)
        return kept

    def _when(self, horizon: float | None) -> str:
        is_only = len({horizon for _, _, horizon in self.results}) == 1
        return "" if is_only else f"{self.wording.at(horizon).strip()}, "

    def _results(self, flag: Flag) -> FamilyResults:
        return self.results[results_key(flag.comparison.place)]

    def _calibration(self, flag: Flag) -> str:
        return sentences.calibration_claim(flag, self._results(flag))

    def _error(self, flag: Flag, group: int | None = None) -> float:
        """How far off a group's risks are, on average."""
        found = self._results(flag).groups[flag.first if group is None else group].estimates
        return float(
            np.nanmax([abs(found[BIAS].value), found["ici"].value * (_metric(flag) != BIAS), 0])
        )

    def _harm(self, flag: Flag) -> float:
        results = self._results(flag)
        shares = {
            at: results.groups[at].size / results.whole.size for at in (flag.first, flag.second)
        }
        if _metric(flag) in (*_CALIBRATION, *_ADDED):
            return max(share * self._error(flag, at) ** 2 for at, share in shares.items())
        return flag.at_least**2 * min(shares.values())

    def _is_minor(self, flag: Flag) -> bool:
        metric, results = _metric(flag), self._results(flag)
        if metric in _ADDED:
            return flag.at_least <= MAX_DIFFERENCE
        return all(
            is_within_tolerance(metric, results[metric][at].value, results["expected"][at].value)
            for at in (flag.first, flag.second)
        )


def _by[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return found


def _attribute(flag: Flag) -> str:
    return flag.comparison.place.attribute


def _metric(flag: Flag) -> str:
    return flag.comparison.place.metric


def _sign(flag: Flag) -> bool:
    """Whether an error of calibration is above the ideal."""
    is_error = flag.comparison.kind == "calibration"
    return is_error and flag.comparison.estimates[flag.first].value > IDEALS[_metric(flag)]


def _clearest(flags: Sequence[Flag], metrics: Sequence[str]) -> Flag | None:
    own = [flag for flag in flags if _metric(flag) in metrics]
    return max(own, key=lambda flag: flag.at_least, default=None)


def _echoes(flag: Flag, overall: Sequence[Flag]) -> bool:
    """Whether a group's error is that which the whole sample has."""
    alike = [
        each for each in overall if (_metric(each), _sign(each)) == (_metric(flag), _sign(flag))
    ]
    return bool(overall if _metric(flag) == "ece" else alike)
