"""Findings that are not flags: whether the numbers can be trusted, and how to read them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.findings import Finding
from equisurv.auditing.ledger import Comparison, Flag, Ledger, holding_up
from equisurv.auditing.model_scoring import SingleModelData
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.sentences import Wording, title_of, two_sides, with_interval
from equisurv.core.errors import listing
from equisurv.core.groups import ALL, group_name
from equisurv.io.time_units import time_text
from equisurv.metrics.at_horizon import Scored, observed
from equisurv.metrics.catalogue import IN_GROUPS, show
from equisurv.stats.case_control import CensoringModel
from equisurv.stats.intervals import Estimate

LARGE_WEIGHT = 20
UNEQUAL_CENSORING = 0.1
REVEALING_AUC = 0.6
NOTABLE_CHANGE = 0.01


def carrying_over(ledger: Ledger, flags: Sequence[Flag]) -> Iterator[Finding]:
    """Say so if the gaps were compared between sites, and none was flagged."""
    compared = [entry for entry in ledger.comparisons if entry.kind == "site"]
    if compared and not any(flag.comparison.kind == "site" for flag in flags):
        yield Finding(
            "context",
            "No gap between groups was shown to differ across the sites "
            f"{listing(compared[0].labels)}. "
            "Their intervals say how large a difference could have gone unseen.",
        )


def cautions(
    data: AuditData,
    separated: Mapping[str, SingleModelData],
    all_results: Sequence[FamilyResults],
    wording: Wording,
) -> Iterator[Finding]:
    cohort, models = data.cohort, list(data.predictions)
    for model in models:
        own = [each for each in all_results if each.model == model and each.family.name == ALL]
        reversed_at = [results for results in own if results["auc"][0].interval[1] < 0.5]
        for results in reversed_at[:1]:
            yield Finding(
                "caution",
                f"{wording.opening(model, ALL, results.horizon)}the AUC is "
                f"{with_interval('auc', results['auc'][0])}, clearly worse than chance. Check that "
                "risk was not given as survival, that a higher score means a higher risk, and "
                "which value is the event.",
            )
        if data.predictions[model].is_reversed:
            yield Finding(
                "caution",
                f"{wording.opening(model, ALL, None)}risk falls with time in nearly all rows. "
                "Check that the columns are in the order of the horizons.",
            )
    for note in cohort.about.risk_notes:
        yield Finding("caution" if note in cohort.about.risk_cautions else "context", note)
    for name, groups in cohort.protected.items():
        if groups.nunique() == 1:
            text = f"'{name}' has only one group that can be shown, so none are compared."
            yield Finding("caution", text, str(name))
    for note in data.evaluation.left_out_notes(wording.time_unit):
        yield Finding("caution", note)
    yield from _note_separate_calibration(data, separated)
    yield from _large_weights(all_results, wording)


def _note_separate_calibration(
    data: AuditData, separated: Mapping[str, SingleModelData]
) -> Iterator[Finding]:
    """Name the models whose own audit would find no unfollowed patients."""
    if data.censoring != "risk":
        return
    names = [
        name
        for name in data.risk_models
        if any(
            shared.regions and not separate.regions
            for shared, separate in zip(
                data.evaluation.follow_up_strata,
                separated[name].data.evaluation.follow_up_strata,
                strict=True,
            )
        )
    ]
    if names:
        yield Finding(
            "context",
            f"The calibration of {listing(names, 10)} still includes the patients who could not be "
            "followed, since only other models' predictions set them apart.",
        )


def _large_weights(all_results: Sequence[FamilyResults], wording: Wording) -> Iterator[Finding]:
    large = [
        (weight.value, label, results)
        for results in all_results
        if results.horizon is not None and results.family.attributes == 1
        for label, weight in zip(results.family.labels, results["largest_weight"], strict=True)
        if weight.value > LARGE_WEIGHT
    ]
    if large:
        weight, label, results = max(large, key=lambda entry: entry[0])
        time = time_text(results.horizon or 0, wording.time_unit)
        yield Finding(
            "caution",
            f"Few in {group_name(results.family.name, label)} are followed to {time}: one "
            f"patient stands for {weight:.0f}. Estimates there are unstable; prefer an earlier "
            "horizon.",
        )


def context(
    ledger: Ledger,
    all_results: Sequence[FamilyResults],
    base_rates: Sequence[Comparison],
    wording: Wording,
) -> Iterator[Finding]:
    first = [results for results in all_results if results.model == all_results[0].model]
    yield from _not_estimable(first)
    differing = {flag.comparison.place.attribute: flag for flag in holding_up(base_rates)}
    if differing:
        contrasts = [
            "{high} against {low}".format(**two_sides(flag))
            + wording.at(flag.comparison.place.horizon)
            for flag in differing.values()
        ]
        yield Finding(
            "context",
            f"Base rates differ: {'; '.join(contrasts)}. So no imperfect model can meet more than "
            "one of demographic parity, equal odds and equal predictive values (PPV and NPV), and "
            "one that is calibrated in each group cannot give their cases, and their controls, the "
            "same mean risks. Some gaps are bound to appear: choose the criterion that fits the "
            "clinical decision.",
            metric="observed",
        )
    for results in first:
        if results.family.attributes == 1 and results.horizon == first[-1].horizon is not None:
            yield from _unequal_follow_up(results, wording)
    yield from _probes(ledger)


def against_kaplan_meier(data: AuditData, results: FamilyResults, step: int) -> Iterator[Finding]:
    """Say so where other software would give the whole sample another AUC or observed risk."""
    found, rows = results.whole.estimates, data.evaluation
    if data.censoring != "risk" or not (
        found["auc"].is_known and rows.cases_and_controls[step].strata
    ):
        return
    plain = CensoringModel.of(rows.outcome, rows.horizons).at(step)
    scored = Scored(data.predictions[results.model].risk[:, step], plain, rows.patients)
    values = {name: IN_GROUPS[name].value(scored) for name in ("auc", "observed")}
    changes = [
        f"the {title_of(name)} would be {show(name, value)} in place of "
        f"{show(name, found[name].value)}"
        for name, value in values.items()
        if abs(value - found[name].value) > NOTABLE_CHANGE
    ]
    if changes and not plain.fault:
        yield Finding(
            "context",
            "These results allow for follow-up that depends on risk and group. With one "
            "Kaplan-Meier "
            f"curve of censoring, as in most published validations, {' and '.join(changes)}. "
            "--censoring pooled gives those.",
            model=results.model,
        )


def compare_observed_risks(
    data: AuditData, all_results: Sequence[FamilyResults], step: int, wording: Wording
) -> Iterator[Finding]:
    """Say so where a model's own censoring weights give another observed risk than all models'."""
    horizon = data.horizons[step]
    weighted_rows = data.evaluation.at_horizon(step)
    if weighted_rows.fault or not data.depends_on_models:
        return
    for results in all_results:
        if results.family.name != ALL or results.horizon != horizon:
            continue
        risk = data.predictions[results.model].risk[:, step]
        shared_risk = observed(Scored(risk, weighted_rows, data.cohort.patients)).value
        separate_risk = results["observed"][0].value
        if abs(separate_risk - shared_risk) > NOTABLE_CHANGE:
            yield Finding(
                "caution",
                f"The calibration of {results.model} is measured against an observed risk of "
                f"{show('observed', separate_risk)}{wording.at(horizon)}, with censoring modelled "
                f"on its own predictions. All models' together give {show('observed', shared_risk)}"
                ". Name what determines follow-up, such as the year of entry, with --covariate.",
                model=results.model,
            )


def _unequal_follow_up(results: FamilyResults, wording: Wording) -> Iterator[Finding]:
    groups = zip(
        results["censored"], results["predicted_prevalence"], results.family.labels, strict=True
    )
    shares = sorted((share.value, label) for share, size, label in groups if size.is_known)
    if shares and shares[-1][0] - shares[0][0] > UNEQUAL_CENSORING:
        (least, best), (most, worst), name = shares[0], shares[-1], results.family.name
        text = (
            f"Follow-up differs by {name}: {most:.0%} of {group_name(name, worst)} are censored by "
            f"{time_text(results.horizon or 0, wording.time_unit)}, against {least:.0%} of "
            f"{group_name(name, best)}."
        )
        yield Finding("context", text, name, "censored")


def _not_estimable(all_results: Sequence[FamilyResults]) -> Iterator[Finding]:
    groups, reasons = dict[tuple[str, str], None](), Counter[str]()
    for results in all_results:
        for label, group in zip(results.family.labels, results.groups, strict=True):
            notes = {group.estimates[metric].note for metric in results.having(IN_GROUPS)} - {""}
            reasons.update(sorted(note.removeprefix("not estimable: ") for note in notes))
            if notes:
                groups[results.family.name, label] = None
    if groups:
        names = listing(
            "the whole sample" if name == ALL else group_name(name, own) for name, own in groups
        )
        yield Finding(
            "context",
            f"Some measures are not estimable in {names}, mostly for this reason: "
            f"{reasons.most_common(1)[0][0]}. A failure of the model there could go unseen.",
        )


def _probes(ledger: Ledger) -> Iterator[Finding]:
    best: dict[str, tuple[str, Estimate]] = {}
    for place, found in ledger.tables["estimates"].items():
        if place.metric == "probe_auc" and found.is_known:
            _, leader = best.setdefault(place.attribute, (place.group, found))
            if found.interval[0] > leader.interval[0]:
                best[place.attribute] = place.group, found
    for attribute, (group, found) in best.items():
        verdict = "That is little, though a nonlinear model could recover more."
        if found.interval[0] > REVEALING_AUC:
            verdict = "The features reveal the attribute, so the model could use it as a shortcut."
        text = (
            f"A linear probe on the features tells {group_name(attribute, group)} from the rest "
            "with an AUC "
            f"of {with_interval('probe_auc', found)}. {verdict}"
        )
        yield Finding("context", text, attribute, "probe_auc")
