"""A model's calibration judgement: an equivalence test over all horizons, groups and sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from equisurv.auditing.ledger import Flag
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.sentences import Wording, title_of, with_interval
from equisurv.auditing.subgroup_search import Subgroup
from equisurv.metrics.catalogue import BIAS, IDEALS, RATIO, SLOPE, UNFOLLOWED_RATIO, show
from equisurv.stats.intervals import Estimate

Judgement = Literal["miscalibrated", "minor miscalibration", "adequate", "inconclusive"]

MAX_RATIO = 1.25
MAX_DIFFERENCE = 0.05
TOLERANCES = {
    RATIO: (1 / MAX_RATIO, MAX_RATIO),
    BIAS: (-MAX_DIFFERENCE, MAX_DIFFERENCE),
    SLOPE: (1 / MAX_RATIO, MAX_RATIO),
    "ece": (0.0, MAX_DIFFERENCE),
    UNFOLLOWED_RATIO: (1 / MAX_RATIO, MAX_RATIO),
}
_MEAN_CALIBRATION = (RATIO, BIAS)
_MAX_CHECKS_IN_REASON = 2


class CalibrationJudgement(NamedTuple):
    """The judgement, and a clause with the estimates that decide it. `adequate` has no reason."""

    judgement: Judgement
    reason: str


class CalibrationEvidence(NamedTuple):
    """What the judgements of an audit's models rest on.

    Attributes:
        results: The estimates in the whole sample, the groups and the sites.
        flags: The significant tests of those estimates.
        subgroups: The subgroups that the search tested.
    """

    results: Sequence[FamilyResults]
    flags: Sequence[Flag]
    subgroups: Sequence[Subgroup]


@dataclass(frozen=True)
class _Check:
    """One calibration metric of one group at one horizon.

    Attributes:
        group: The group's name; empty for the whole sample.
        is_required: Whether an adequate model needs the interval to be within the tolerance.
        is_flagged: Whether the error is significant after adjusting for multiple comparisons.
        is_quotable: False for a subgroup, whose numbers disclosure control may round.
    """

    metric: str
    group: str
    horizon: float | None
    estimate: Estimate
    tolerance: tuple[float, float]
    is_required: bool
    is_flagged: bool
    is_quotable: bool = True

    @property
    def is_equivalent(self) -> bool:
        return all(map(self.tolerates, self.estimate.interval))

    @property
    def excludes_ideal(self) -> bool:
        return self.estimate.excludes(IDEALS[self.metric])

    @property
    def is_miscalibrated(self) -> bool:
        return self.is_flagged and self.excludes_ideal and not self.tolerates(self.estimate.value)

    def tolerates(self, value: float) -> bool:
        return self.tolerance[0] <= value <= self.tolerance[1]

    def measure_excess(self, value: float) -> float:
        """Return the distance of `value` from the ideal, as a multiple of the tolerated one."""
        ideal = IDEALS[self.metric]
        limit = self.tolerance[value >= ideal]
        return abs(value - ideal) / max(abs(limit - ideal), 1e-12)


def judge_models(
    evidence: CalibrationEvidence, wording: Wording
) -> dict[str, CalibrationJudgement]:
    """Return each model's judgement, which rests on that model's part of `evidence` alone."""
    return {model: _judge_model(model, evidence, wording) for model in wording.models}


def get_tolerance(metric: str, expected_risk: float) -> tuple[float, float]:
    """Return a metric's tolerance in a group. That of O - E implies the tolerance of O/E too."""
    lower, upper = TOLERANCES[metric]
    if metric != BIAS:
        return lower, upper
    min_ratio, max_ratio = TOLERANCES[RATIO]
    return max(lower, (min_ratio - 1) * expected_risk), min(upper, (max_ratio - 1) * expected_risk)


def is_within_tolerance(metric: str, value: float, expected_risk: float) -> bool:
    """Whether a calibration metric's `value` is tolerated in a group with this mean prediction."""
    lower, upper = get_tolerance(metric, expected_risk)
    return lower <= value <= upper


def _judge_model(
    model: str, evidence: CalibrationEvidence, wording: Wording
) -> CalibrationJudgement:
    all_results = [results for results in evidence.results if results.model == model]
    if not all_results[0].having([BIAS]):
        return CalibrationJudgement("inconclusive", "a score gives no absolute risks")
    checks = [check for results in all_results for check in _build_checks(results, evidence.flags)]
    checks += [
        _check_subgroup(subgroup)
        for subgroup in evidence.subgroups
        if subgroup.model == model and subgroup.is_confirmed
    ]
    if errors := [check for check in checks if check.is_miscalibrated]:
        return CalibrationJudgement("miscalibrated", _explain(errors, wording))
    undecided = [
        check
        for check in checks
        if not check.is_equivalent and (check.is_required or check.is_flagged)
    ]
    if undecided:
        return CalibrationJudgement("inconclusive", _explain(undecided, wording))
    if minor_errors := [check for check in checks if check.is_flagged]:
        return CalibrationJudgement("minor miscalibration", _explain(minor_errors, wording))
    return CalibrationJudgement("adequate", "")


def _build_checks(results: FamilyResults, flags: Sequence[Flag]) -> Iterator[_Check]:
    """Mean calibration must be shown in every group and site, and the curve in the whole sample.

    A group's curve, and anything in an intersection, can only count against the model.
    """
    family = results.family
    flagged = {
        (flag.comparison.place.metric, index)
        for flag in flags
        if flag.comparison.is_of_calibration
        and flag.comparison.place[:2] == (results.model, family.name)
        and flag.comparison.place.horizon == results.horizon
        for pair in flag.pairs
        for index in pair
    }
    # Against the outcome without treatment, neither O/E nor ECE is estimated.
    is_untreated = not results.having([RATIO])
    metrics = (BIAS, SLOPE) if is_untreated else TOLERANCES
    for index, group in enumerate(results.groups):
        for metric in (name for name in metrics if name in group.estimates):
            tolerance = TOLERANCES[metric]
            if is_untreated:
                tolerance = get_tolerance(metric, group.estimates["expected"].value)
            estimate = group.estimates[metric]
            is_beyond = estimate.interval[0] > tolerance[1] or estimate.interval[1] < tolerance[0]
            is_mean = metric in _MEAN_CALIBRATION
            yield _Check(
                metric,
                family.name_of(index) if family.attributes else "",
                results.horizon,
                estimate,
                tolerance,
                is_required=family.attributes <= (1 if is_mean or is_beyond else 0),
                is_flagged=(BIAS if is_mean else metric, index) in flagged,
            )


def _check_subgroup(subgroup: Subgroup) -> _Check:
    return _Check(
        BIAS,
        f"patients with {subgroup.name}",
        subgroup.horizon,
        subgroup.estimates[BIAS],
        get_tolerance(BIAS, subgroup.estimates["expected"].value),
        is_required=False,
        is_flagged=True,
        is_quotable=False,
    )


def _explain(checks: Sequence[_Check], wording: Wording) -> str:
    """Describe the checks that show an error most clearly, or else one that is undecided."""
    significant = [check for check in checks if check.excludes_ideal]
    if not significant:
        return _describe_check(min(checks, key=_rank_undecided), wording)
    significant.sort(key=_rank_error)
    descriptions: dict[str, str] = {}
    for check in significant:
        # An error in mean risk raises the ECE too.
        aspect = BIAS if check.metric in (*_MEAN_CALIBRATION, "ece") else check.metric
        descriptions.setdefault(aspect, _describe_check(check, wording))
    return "; ".join(list(descriptions.values())[:_MAX_CHECKS_IN_REASON])


def _rank_error(check: _Check) -> tuple[bool, bool, float]:
    """Flags come first, then the whole sample, and then the largest error that is certain."""
    certain_excess = min(map(check.measure_excess, check.estimate.interval))
    is_whole_sample = not (check.group or check.is_flagged)
    return not check.is_flagged, not is_whole_sample, -certain_excess


def _rank_undecided(check: _Check) -> tuple[bool, bool, float]:
    """The whole sample comes first, and then the interval that reaches furthest."""
    is_known = check.estimate.is_known
    excess = max(map(check.measure_excess, check.estimate.interval)) if is_known else 0.0
    return bool(check.group), is_known, -excess


def _describe_check(check: _Check, wording: Wording) -> str:
    title = "O/E" if check.metric == RATIO else f"the {title_of(check.metric)}"
    subject = title + (f" in {check.group}" if check.group else "") + wording.at(check.horizon)
    if not check.estimate.is_known:
        return f"{subject} is {check.estimate.note.replace(': ', ' (', 1)})"
    if not check.is_quotable:
        sign = "positive" if check.estimate.value > 0 else "negative"
        return f"{subject} is significantly {sign}"
    value = with_interval(check.metric, check.estimate, " points")
    lower, upper = (show(check.metric, bound, "") for bound in check.tolerance)
    return f"{subject} is {value}, for a tolerance of {lower} to {upper}"
