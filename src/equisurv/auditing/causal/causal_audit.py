"""The causal parts of an audit: their tables, and their findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import pandas as pd

from equisurv.auditing import gaps
from equisurv.auditing.causal.causal_rows import CausalRows, confounding_to_remove
from equisurv.auditing.causal.counterfactual import Counterfactuals
from equisurv.auditing.causal.mediation import PARTS, decompose
from equisurv.auditing.causal.treatment import TreatmentModel
from equisurv.auditing.contrasts import Contrasts
from equisurv.auditing.families import Family
from equisurv.auditing.findings import Cause, Finding, Reviewer
from equisurv.auditing.judgement import CalibrationEvidence
from equisurv.auditing.ledger import Flag, Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.sentences import gap_claim, results_key, with_interval
from equisurv.auditing.subgroup_search import Subgroup
from equisurv.core.errors import listing
from equisurv.core.groups import ALL
from equisurv.core.limits import MIN_PATIENTS
from equisurv.metrics.catalogue import BIAS, PRINCIPAL_STRATA, UNTREATED, show
from equisurv.stats.intervals import Estimate

MOST_PAIRS = 11


@dataclass
class CausalAudit:
    """Of the observed `all_results` and `site_results`. The verdict is at the horizon `step`.

    `rows_by_model` know one model each, so that no model's untreated risks depend on another's.
    """

    rows: CausalRows
    rows_by_model: Mapping[str, CausalRows]
    all_results: Sequence[FamilyResults]
    site_results: Sequence[FamilyResults]
    reviewer: Reviewer
    step: int
    subgroups: Sequence[Subgroup]
    ledger: Ledger = field(default_factory=Ledger)
    findings: list[Finding] = field(default_factory=list)
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    patients_moves: dict[str, np.ndarray] = field(default_factory=dict)
    judged: set[str] = field(default_factory=set)  # the attributes judged without treatment
    untreated_evidence: CalibrationEvidence = field(default=CalibrationEvidence([], [], []))

    def run(self) -> None:
        data = self.rows.data
        single = list(
            dict.fromkeys(each.family for each in self.all_results if each.family.attributes == 1)
        )
        has_bounds = False
        if data.treatment is not None:
            is_treated = data.treatment.to_numpy(bool)
            models = {
                name: TreatmentModel(rows, is_treated) for name, rows in self.rows_by_model.items()
            }
            self._allow_for_treatment(models)
            has_bounds = any(models[self.reviewer.featured].harms)
        for family in single if data.mediators is not None else ():
            if len(family.labels) > 1:
                self._decompose(family)
                self._move_patients(family)
        self.findings += [
            Finding("context", text, metric="assumption") for text in self._assumptions(has_bounds)
        ]
        self.frames |= {
            name: self.ledger.frame(name) for name in ("decomposition", "counterfactual")
        }

    def replace_observed(self, observed: CalibrationEvidence) -> CalibrationEvidence:
        """Return the evidence on the untreated outcome for each attribute that has it."""
        untreated = self.untreated_evidence
        results = [result for result in untreated.results if result.family.name in self.judged]
        results += [result for result in observed.results if result.family.name not in self.judged]
        flags = [flag for flag in untreated.flags if flag.comparison.place.attribute in self.judged]
        flags += [
            flag for flag in observed.flags if flag.comparison.place.attribute not in self.judged
        ]
        subgroups = untreated.subgroups if ALL in self.judged else observed.subgroups
        return CalibrationEvidence(results, flags, subgroups)

    def merged_with(self, plain: Sequence[Finding]) -> list[Finding]:
        """These findings and those against the observed outcome, with flags first."""
        stated = {(each.model, each.attribute, each.metric) for each in self.findings}
        others = [
            self._restated(each)
            for each in plain
            if (each.model, each.attribute, f"untreated_{each.metric}") not in stated
        ]
        return sorted([*self.findings, *others], key=lambda each: get_args(Cause).index(each.cause))

    def _restated(self, finding: Finding) -> Finding:
        """Where the untreated outcome is judged, a flag on the observed one is only context."""
        is_found = any(each.name == finding.attribute for each in self.subgroups)
        is_judged = (ALL if is_found else finding.attribute) in self.judged
        if finding.cause not in ("model", "unclear", "case mix") or not is_judged:
            return finding
        text = f"Against the observed outcome, which treatment changes: {finding.brief}."
        return replace(finding, kind="context", text=text, cause="")

    def _allow_for_treatment(self, models: Mapping[str, TreatmentModel]) -> None:
        horizons, own = self.rows.data.horizons, Ledger()
        model = models[self.reviewer.featured]
        untreated = [
            models[results.model].untreated(results, horizons.index(results.horizon))
            for results in (*self.all_results, *self.site_results)
        ]
        gaps.record_all(own, untreated[: len(self.all_results)])
        for results in untreated[len(self.all_results) :]:
            gaps.add_site_tests(own, results)
        own.comparisons = [
            comparison for comparison in own.comparisons if comparison.place.metric in UNTREATED
        ]
        for results in self.all_results:
            if results.model == self.all_results[0].model and results.family.attributes <= 1:
                self._record_principal(own, model, results)
        flags, by_place = (
            own.flag(),
            {(each.model, each.family.name, each.horizon): each for each in untreated},
        )
        of_model = [flag for flag in flags if flag.comparison.place.model]
        remaining = [
            models[subgroup.model].confirms(subgroup, horizons.index(subgroup.horizon))
            for subgroup in self.subgroups
            if subgroup.is_confirmed
        ]
        self.untreated_evidence = CalibrationEvidence(
            untreated, of_model, list(filter(None, remaining))
        )
        reviewer = replace(self.reviewer, results=by_place)
        for finding in reviewer.findings(of_model, list(filter(None, remaining))):
            key = finding.model, finding.attribute, finding.metric
            alike = [
                flag
                for flag in of_model
                if (*results_key(flag.comparison.place)[:2], flag.comparison.place.metric) == key
            ]
            opening, _, text = finding.text.replace("observed", "untreated").partition(": ")
            if alike:
                strength = _strength(max(alike, key=lambda flag: flag.at_least))
            else:
                (error,) = (
                    each.estimates[BIAS]
                    for each in filter(None, remaining)
                    if (each.model, each.name) == key[:2]
                )
                strength = _to_remove(min(map(abs, error.interval)), [error])
            text = f"{opening}, without treatment: {text} {strength}"
            brief = f"without treatment, {finding.brief.replace('observed', 'untreated')}"
            self.findings.append(
                replace(finding, text=text, brief=brief, metric=f"untreated_{finding.metric}")
            )
        for flag in sorted(flags, key=lambda flag: -flag.at_least):
            place = flag.comparison.place
            if not place.model and not any(
                each.cause == "care" and each.attribute == place.attribute for each in self.findings
            ):
                claim, opening = (
                    gap_claim(flag),
                    self.reviewer.wording.opening("", place.attribute, place.horizon),
                )
                text = f"{opening}{claim}. {_strength(flag)}"
                self.findings.append(
                    Finding("flag", text, place.attribute, place.metric, cause="care", brief=claim)
                )
        for table in ("estimates", "gaps"):
            rows = own.frame(table)
            names = {name: f"untreated_{name}" for name in UNTREATED}
            self.frames[table] = rows[
                rows["metric"].isin([*UNTREATED, "treated", *PRINCIPAL_STRATA])
            ].replace({"metric": names})
        self.frames["overlap"] = model.overlap()
        self._note_limits(model, untreated)

    def _record_principal(
        self, ledger: Ledger, model: TreatmentModel, results: FamilyResults
    ) -> None:
        family, step = results.family, self.rows.data.horizons.index(results.horizon)
        by_group = []
        for rows, observed in zip(family.members, results["observed"], strict=True):
            found = {
                "treated": self.rows.ratio(rows, model.is_treated[rows] * 1.0)
            } | model.principal(rows, step)
            by_group.append(found if observed.is_known else dict.fromkeys(found, observed))
        for metric in ("treated", *PRINCIPAL_STRATA):
            place, estimates = (
                Place("", family.name, "", results.horizon, metric),
                [each[metric] for each in by_group],
            )
            ledger.add("estimates", place, family.labels, estimates)
            known = [
                each if each.is_known else Estimate.missing("a group has no estimate")
                for each in estimates
            ]
            ledger.add("gaps", place, *gaps.from_reference(family, known))
            if metric != "treated":
                ledger.test("gap", place, family, estimates, Contrasts.of_pairs(estimates))

    def _note_limits(self, model: TreatmentModel, untreated: Sequence[FamilyResults]) -> None:
        """Which attributes were judged, and where overlap or 'never harms' fails."""
        lacking = []
        for results in untreated:
            if (results.model, results.horizon) != (
                self.reviewer.featured,
                self.rows.data.horizons[self.step],
            ):
                continue
            seen = self.reviewer.results[results.model, results.family.name, results.horizon]
            pairs = enumerate(zip(seen["observed"], results["observed"], strict=True))
            lost = [at for at, (before, after) in pairs if before.is_known and not after.is_known]
            if not lost:
                self.judged.add(results.family.name)
            if results.family.attributes <= 1:
                lacking += [
                    results.family.name_of(at) if results.family.attributes else "the whole sample"
                    for at in lost
                ]
        if lacking:
            text = (
                f"Risk without treatment is not estimable in {listing(lacking)}: too few such "
                "patients go untreated. Findings there are against the observed outcome."
            )
            self.findings.append(Finding("caution", text))
        if any(model.harms):
            text = (
                "Treatment seems to raise some patients' risk, or something unrecorded makes it "
                "look so. The shares treated among patients who would gain alike are given only "
                "as bounds."
            )
            self.findings.append(Finding("caution", text))

    def _decompose(self, family: Family) -> None:
        data, wording = self.rows.data, self.reviewer.wording
        targets = {("", step): values for step, values in enumerate(self.rows.outcomes.T)}
        for name, predictions in data.risk_models.items():
            targets |= {(name, step): values for step, values in enumerate(predictions.risk.T)}
        others = np.argsort([-len(rows) for rows in family.members], kind="stable")[
            1 : MOST_PAIRS + 1
        ]
        for group in np.sort(others).tolist():
            label = f"{family.labels[group]} - {family.labels[family.reference]}"
            size = len(family.members[group]) + len(family.members[family.reference])
            for (model, step), parts in decompose(self.rows, family, group, targets).items():
                horizon = data.horizons[step]
                seen = self.reviewer.results[self.reviewer.featured, family.name, horizon][
                    "observed"
                ]
                unseen = [
                    each for each in (seen[group], seen[family.reference]) if not each.is_known
                ]
                parts = dict.fromkeys(PARTS, unseen[0]) if unseen and not model else parts
                for part, estimate in parts.items():
                    metric = f"{'prediction' if model else 'outcome'}_{part}"
                    self.ledger.tables["decomposition"][
                        Place(model, family.name, label, horizon, metric)
                    ] = estimate
                if (
                    step == self.step
                    and model in ("", self.reviewer.featured)
                    and _is_clear(parts["total"])
                ):
                    kind = "predicted" if model else "observed"
                    subject = f"The gap in {kind} risk{wording.at(horizon)}"
                    subject += f", {family.name_of(group)} less {family.name_of(family.reference)},"
                    self.findings.append(
                        Finding(
                            "context",
                            _split(subject, parts, size),
                            family.name,
                            "decomposition",
                            model,
                        )
                    )

    def _move_patients(self, family: Family) -> None:
        data, schema = self.rows.data, self.rows.data.cohort.about.schema
        if schema and any(
            each.cuts for each in schema.with_role("protected") if each.name == family.name
        ):
            return  # a band of a number is no value to give the model
        moved, patients = Counterfactuals(self.rows, family), data.cohort.patients
        for model, predict in data.alterable.items():
            risk = data.predictions[model].risk
            total, alone, refits = (np.nan_to_num(each) for each in moved.moves(predict, risk))
            if model == self.reviewer.featured and not alone.any():
                text = (
                    f"Changing '{family.name}' alone moves no prediction. If the model takes it "
                    "under another name, give that column as the protected attribute."
                )
                self.findings.append(Finding("context", text, family.name, model=model))
            for step, horizon in enumerate(data.horizons):
                cut = self.reviewer.results[model, ALL, horizon].whole.estimates["threshold"].value
                own, some = risk[:, step], risk[moved.refitted_rows, step]
                move, again = total[:, step], refits[:, :, step]
                measures = {
                    "counterfactual_move": (move, again),
                    "counterfactual_distance": (np.abs(move), np.abs(again)),
                    "counterfactual_flips": (
                        ((own + move >= cut) != (own >= cut)) * 1.0,
                        ((some + again >= cut) != (some >= cut)) * 1.0,
                    ),
                    "counterfactual_direct": (alone[:, step], 0 * again),
                }
                self.patients_moves[
                    "_".join(
                        filter(
                            None, [model, family.name, "" if horizon is None else f"{horizon:g}"]
                        )
                    )
                ] = move
                for code, rows in enumerate(family.members):
                    label = f"{family.labels[code]} as {family.labels[moved.other_group[rows[0]]]}"
                    is_shown = patients.count_units(rows) >= patients.fewest(MIN_PATIENTS)
                    for metric, values in measures.items() if is_shown else ():
                        place = Place(model, family.name, label, horizon, metric)
                        is_signed = metric.endswith(("move", "direct"))
                        self.ledger.tables["counterfactual"][place] = moved.mean(
                            rows, *values, is_signed=is_signed
                        )

    def _assumptions(self, has_bounds: bool) -> Iterator[str]:
        data, known = self.rows.data, [str(name) for name in self.rows.confounders]
        if data.treatment is not None:
            alike = listing(dict.fromkeys([*data.cohort.protected, *known, "predicted risk"]), 20)
            harmless = "" if has_bounds else " The shares treated also assume that it harms nobody."
            yield (
                f"The results without treatment assume that '{data.treatment.name}' was given at "
                f"the start, and that among patients alike in {alike}, those treated were no "
                f"sicker or healthier than the rest.{harmless}"
            )
        if data.mediators is not None:
            mediators = listing(data.mediators, 12)
            before = f"that neither changes {listing(known, 20)}; " if known else ""
            yield (
                f"The parts of a gap assume that the group may change {mediators}, and not the "
                f"reverse; {before}and that nothing unrecorded affects two of the group, these and "
                "the outcome. The direct part holds every path that was not named."
            )
        if self.patients_moves:
            yield (
                "The counterfactual moves also assume that, in another group, each patient would "
                "stand as high or as low in each mediator, among patients like them, as they do "
                "now."
            )


def _is_clear(estimate: Estimate) -> bool:
    lower, upper = estimate.interval
    return lower > 0 or upper < 0


def _split(subject: str, parts: dict[str, Estimate], rows: int) -> str:
    direct, indirect, spurious = (with_interval(BIAS, parts[name], "") for name in PARTS[1:])
    text = (
        f"{subject} is {show(BIAS, parts['total'].value, ' points')}: {direct} direct, {indirect} "
        f"through the mediators, and {spurious} spurious, from the confounders."
    )
    needed = []
    for name in ("direct", "indirect"):
        if _is_clear(part := parts[name]):
            share = confounding_to_remove(min(map(abs, part.interval)), part.variance**0.5, rows)
            needed.append(f"{_percent(share)} for the {name} part")
    if needed:
        text += " To remove a part, a hidden confounder must explain this much of what is left "
        text += f"unexplained in both its causes and the outcome: {', and '.join(needed)}."
    return text


def _strength(flag: Flag) -> str:
    sides = [flag.comparison.estimates[at] for at in {flag.first, flag.second}]
    return _to_remove(flag.at_least, sides)


def _to_remove(size: float, sides: Sequence[Estimate]) -> str:
    error, rows = sum(each.variance for each in sides) ** 0.5, sum(each.support for each in sides)
    needed = _percent(confounding_to_remove(size, error, rows))
    return (
        f"A hidden confounder that explained {needed} of what is left unexplained in both "
        "treatment and outcome could remove this."
    )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
