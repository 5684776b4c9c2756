"""Audit a model's fairness from its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from equisurv.auditing import (
    across_groups,
    caveats,
    curve_tables,
    gaps,
    paper_measures,
    site_performance,
    sources,
    subgroup_search,
)
from equisurv.auditing.audit_data import (
    AuditColumns,
    AuditData,
    open_predictions,
    outcome_columns,
    read_audit_data,
)
from equisurv.auditing.audit_result import Audit, AuditScope, typed_frame
from equisurv.auditing.causal.causal_audit import CausalAudit
from equisurv.auditing.causal.causal_rows import CausalRows
from equisurv.auditing.decision_rule import DecisionRule
from equisurv.auditing.families import AuditFamilies, Family, build_audit_families
from equisurv.auditing.findings import Reviewer
from equisurv.auditing.given_models import PredictedRows
from equisurv.auditing.judgement import CalibrationEvidence, CalibrationJudgement, judge_models
from equisurv.auditing.ledger import Ledger
from equisurv.auditing.model_differences import record_model_differences
from equisurv.auditing.model_scoring import SingleModelData, score_models, separate_models
from equisurv.auditing.model_sources import Models, model_sources
from equisurv.auditing.row_exclusion import exclude_remainders
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.sentences import Wording
from equisurv.auditing.underdiagnosis import too_small_for_a_gap
from equisurv.core.arrays import as_times
from equisurv.core.errors import InputError
from equisurv.core.groups import ALL
from equisurv.core.limits import MIN_GROUP
from equisurv.io.csv_output import marked_as_net
from equisurv.io.loading import Data
from equisurv.io.read_options import Pairs, ReadOptions, as_list
from equisurv.stats.censoring_predictors import check_censoring
from equisurv.stats.intervals import Multipliers

DRAWS = range(10, 20_001)


def audit(
    data: Data,
    *,
    protected: str | Sequence[str] = (),
    risk: Models = (),
    survival: Models = (),
    score: Models = (),
    label: str | None = None,
    time: str | None = None,
    time_unit: str | None = None,
    start: str | None = None,
    end: str | None = None,
    event: str | None = None,
    horizons: float | Sequence[float] = (),
    event_values: Any = (),
    censor_other_causes: bool = False,
    competing_values: Any = (),
    competing_column: str | Sequence[str] = (),
    entry: str | None = None,
    origin: float | None = None,
    sample_weight: str | None = None,
    drop: str | Sequence[str] = (),
    threshold: float | str | None = None,
    cost_ratio: float | None = None,
    cluster: str | None = None,
    draws: int = 1000,
    seed: int = 0,
    censoring: str = "risk",
    covariates: str | Sequence[str] = (),
    features: str | Sequence[str] = (),
    verified: str | None = None,
    site: str | None = None,
    treatment: str | None = None,
    mediators: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    strict_horizons: bool = True,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Pairs = None,
    where: Pairs = None,
    min_group: int = MIN_GROUP,
) -> Audit:
    """Say whom a model fails, and how sure that is. Arguments name columns of `data`.

    Args:
        data: A data frame of pandas, polars or Arrow, or a file in any format that equisurv reads.
        protected: Attributes such as "sex", or "age:65" to cut a number. There may be none.
        risk, survival: Predicted chances of having the event, or of staying free of it. A model
            has a column for each horizon, in their order; further columns are further models.
            In place of columns, give an array of shape (rows, horizons), or a fitted model of
            equisurv, scikit-survival, lifelines or scikit-learn. A mapping names several models.
        score: Points or a linear predictor, higher for more risk, given likewise. It gets the
            measures of rank and of a cut-off.
        label: A classifier's outcome. A survival model has `time`, `event` and `horizons`.
        time_unit: Such as "days", where the name of `time` does not say it.
        start, end: Dates in place of `time`, which is then in days.
        event_values: The values that mean an event, unless the coding is 0 and 1.
        censor_other_causes: Count all other causes as censored, which gives net risk.
        competing_values, competing_column: The values that mean a competing event, in `event` or
            in columns of their own. `risk` is then the predicted cumulative incidence.
        entry: When each row came under observation: a time on the scale of `time`, or a date.
        origin: The time that the risks count from. By default, where entry starts.
        sample_weight: How many of the population each row stands for.
        drop: Columns that only look like deaths, entry times or sampling weights.
        threshold: A risk from which a prediction is positive. By default it is the observed
            risk, and for a score its mean; "f1" maximises each model's F1 score.
        cost_ratio: How many false alarms are as bad as a missed case; sets the threshold.
        cluster: Identifies patients, whose rows the intervals then tie together.
        draws, seed: Of the random draws behind flags and the intervals of largest gaps.
        censoring: Model it on "risk" and any covariates within each group; or take Kaplan-Meier's
            curve in each "group", or "pooled" over all.
        covariates: The model's inputs, for the search for subgroups that it fails, and for the
            four measures of Rahman and Purushotham.
        features: Inputs or embeddings from which a probe tries to recover each attribute.
            Here and in `covariates`, a pattern such as "embedding_*" names many columns.
        verified: Verified outcomes for some rows, for the rate of wrong labels.
        site: A site or period, within which performance and the gaps are measured again.
        treatment: Marks a treatment at baseline. The model is then judged against the outcome
            without it. `covariates` are the confounders; by default, a fitted model's inputs.
        mediators: What a group may change. Each gap is then split by its paths, and a fitted
            model's counterfactual fairness is measured. docs/causal.md gives the assumptions.
        categorical: Columns whose numbers are codes.
        strict_horizons: If false, a horizon past the end of follow-up is not estimable rather
            than an error.
        sheet, encoding: A workbook's sheet, and a file's encoding, where they are in doubt.
        missing_values: Codes that mean a missing value, such as {"age": 999}.
        where: Keeps only some rows, such as {"PARAMCD": "OS"}.
        min_group: The fewest patients that a group, a count or a measure may rest on.

    Censoring is assumed to be independent of the outcome, given the groups, the predicted risks
    and any covariates.
    The predictions should be for patients whom the model was not trained on.

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(2000)
        >>> rows = cohort.covariates.assign(months=cohort.time, died=cohort.event)
        >>> rows["s"] = es.true_survival(cohort.covariates, [60])[:, 0]
        >>> outcome = {"time": "months", "event": "died", "horizons": 60}
        >>> es.audit(rows, survival="s", protected="race", **outcome).about.attributes
        ['race']
    """
    times = as_times(as_list(horizons), "horizons")
    models = model_sources(risk, survival, score, len(times) or 1)
    only_scores = all(source.kind == "score" for source in models.values())
    DecisionRule.of(threshold, cost_ratio, only_scores=only_scores)  # before the file is read
    check_draws(draws, seed)
    outcome = outcome_columns(
        label,
        event,
        time=time,
        time_unit=time_unit,
        start=start,
        end=end,
        event_values=event_values,
        censor_other_causes=censor_other_causes,
        competing_values=competing_values,
        competing_column=competing_column,
        entry=entry,
        origin=origin,
        sample_weight=sample_weight,
    )
    if check_censoring(censoring) == "pooled" and outcome.is_label:
        raise InputError("Pooled censoring needs --time. A classifier's label is not censored.")
    columns = AuditColumns(
        outcome,
        protected=protected,
        models=models,
        horizons=horizons,
        cluster=cluster,
        categorical=categorical,
        reading=ReadOptions.of(sheet, encoding, missing_values, where),
        min_group=min_group,
        drop=drop,
        covariates=covariates,
        features=features,
        verified=verified,
        site=site,
        treatment=treatment,
        mediators=mediators,
    )
    table = open_predictions(data, columns)
    rows = PredictedRows(data, table, outcome, times, columns.covariates)
    columns.models = {name: rows.predicted(name, source) for name, source in models.items()}
    if (treatment or mediators) and not columns.covariates:
        input_names = [name for source in models.values() for name in source.inputs]
        columns.covariates = [rows.find_column(name) for name in input_names]
    read = read_audit_data(table, columns, check_censoring(censoring), strict_horizons)
    rows.check_time_scales(read.cohort)
    fitted = {name: each.model for name, each in columns.models.items() if each.model is not None}
    read = replace(
        read, alterable={name: partial(rows.alterable, each) for name, each in fitted.items()}
    )
    return audit_cohort(read, threshold, cost_ratio, int(draws), seed)


def audit_cohort(
    data: AuditData,
    threshold: float | str | None = None,
    cost_ratio: float | None = None,
    draws: int = 1000,
    seed: int = 0,
    featured: Callable[[dict[str, CalibrationJudgement]], str] | None = None,
) -> Audit:
    """`audit`, for a cohort and predictions that have been read.

    `featured` picks the verdict's model, given each one's judgement. By default it is the first.
    """
    data = exclude_remainders(data)
    cohort, models = data.cohort, list(data.predictions)
    rule = DecisionRule.of(threshold, cost_ratio, only_scores=not data.risk_models)
    multipliers, ledger = Multipliers(data.units, draws, seed), Ledger()
    separated = separate_models(data, multipliers, draws, seed)
    groups = build_audit_families(cohort, data.site)
    families = groups.families
    sites = groups.sites
    single = [family for family in families if family.attributes == 1]
    all_results, site_results = _score_with_sites(
        ledger, data, separated, groups, multipliers, rule
    )
    base_rates = gaps.record_all(ledger, all_results)
    _record_further_measures(ledger, data, families, all_results, multipliers)
    step = _featured_step(all_results, data)
    exact_subgroups = _search_subgroups(separated, all_results)
    subgroups = subgroup_search.round_overlapping(exact_subgroups, families, cohort.patients)

    flags = ledger.flag()
    frames = _frames(ledger, all_results, sites)
    frames["subgroups"] = subgroup_search.subgroup_table(subgroups)
    followed = [] if data.is_label else families
    frames["follow_up"] = curve_tables.follow_up_curves(
        cohort, followed, multipliers, data.evaluation.horizons
    )
    wording = Wording(models, cohort.about.time_unit)
    evidence = CalibrationEvidence([*all_results, *site_results], flags, exact_subgroups)
    model = featured(judge_models(evidence, wording)) if featured else models[0]
    by_place = {
        (results.model, results.family.name, results.horizon): results
        for results in evidence.results
    }
    reviewer = Reviewer(by_place, wording, model, sites.name if sites else "")
    causal = CausalAudit(
        CausalRows(data, multipliers),
        {name: CausalRows(single.data, single.multipliers) for name, single in separated.items()},
        all_results,
        site_results,
        reviewer,
        step,
        subgroups,
    )
    causal.run()
    frames |= {
        name: pd.concat([frames.get(name), own], ignore_index=True)
        for name, own in causal.frames.items()
    }
    of_featured = [each for each in all_results if each.model == model]
    found = [
        *caveats.cautions(data, separated, all_results, wording),
        *(too_small_for_a_gap(data.outcome_name, of_featured, ledger) if data.is_label else ()),
        *causal.merged_with(reviewer.findings(flags, subgroups)),
        *caveats.compare_observed_risks(data, all_results, step, wording),
        *caveats.carrying_over(ledger, flags),
        *caveats.against_kaplan_meier(data, by_place[model, ALL, data.horizons[step]], step),
        *caveats.context(ledger, all_results, base_rates, wording),
    ]
    about = AuditScope(
        source=cohort.about.credit,
        rows=len(cohort),
        patients=int(data.units.max()) + 1,
        outcome=data.outcome_name,
        time=None if data.is_label else cohort.about.time_unit,
        cluster=None if data.clusters is None else cohort.patients.noun,
        site=sites.name if sites else None,
        models=models,
        horizons=[horizon for horizon in data.horizons if horizon is not None],
        attributes=[family.name for family in single],
        threshold_rule=rule.words,
        censoring=data.censoring,
        has_covariates=bool(cohort.covariates.size) or data.scores is not None,
        designs=cohort.about.schema.designs if cohort.about.schema else cohort.outcome.designs,
        is_net_risk=cohort.about.is_net_risk,
        risk_notes=cohort.about.risk_notes,
        draws=draws,
        seed=seed,
        comparisons=sum(len(entry.contrasts.values) for entry in ledger.comparisons),
        notes=[*cohort.about.notes, *groups.notes],
        min_group=int(cohort.patients.min_group),
        featured=model,
        featured_horizon=data.horizons[step],
        scores=[name for name in models if name not in data.risk_models],
        searched=data.searched.shape[1] if subgroups and data.searched is not None else 0,
        judgements=judge_models(causal.replace_observed(evidence), wording),
        incomplete_attributes=[family.name for family in families if family.hidden_group_count],
        model_is_named=featured is not None,
        treatment=None if data.treatment is None else str(data.treatment.name),
        mediators=[str(name) for name in pd.DataFrame(data.mediators)],
    )
    tables = {name: finished(frame, about) for name, frame in frames.items()}
    return Audit(about, found, **tables, moves=pd.DataFrame(causal.patients_moves))


def finished(frame: pd.DataFrame, about: AuditScope) -> pd.DataFrame:
    """A table as it is given: typed, marked if risk is net, and naming a model if need be."""
    frame = marked_as_net(frame) if about.is_net_risk else frame
    spare = ["model"] if len(about.models) == 1 else []
    return typed_frame(frame.drop(columns=spare, errors="ignore"))


def check_draws(draws: int, seed: int) -> None:
    if draws not in DRAWS or seed < 0:
        raise InputError(f"Use {DRAWS[0]} to {DRAWS[-1]:,} draws, and a seed from zero up.")


def _score_with_sites(
    ledger: Ledger,
    data: AuditData,
    separated: dict[str, SingleModelData],
    groups: AuditFamilies,
    multipliers: Multipliers,
    rule: DecisionRule,
) -> tuple[list[FamilyResults], list[FamilyResults]]:
    """Return the families' results and the sites'.

    Records the sites' results, the gaps within sites, and the differences between models.
    """
    scores = score_models(data, separated, groups, multipliers, rule)
    paired = [results for results in scores.paired if results.family in groups.families]
    record_model_differences(ledger, data, paired, multipliers)
    all_results = []
    site_results = []
    for results in scores.reported:
        if results.family is groups.sites:
            site_results.append(results)
            site_performance.record_site_performance(ledger, results)
            gaps.add_site_tests(ledger, results)
        elif groups.sites and results.family in groups.by_site:
            sources.record_sites(
                ledger, results, groups.by_site[results.family], groups.sites.labels
            )
        else:
            all_results.append(results)
    return all_results, site_results


def _search_subgroups(
    separated: dict[str, SingleModelData], all_results: list[FamilyResults]
) -> list[subgroup_search.Subgroup]:
    """Search for each model as its own audit would, since what is found enters its judgement."""
    subgroups = []
    for name, model in separated.items():
        model_results = [results for results in all_results if results.model == name]
        step = _featured_step(model_results, model.data)
        subgroups += subgroup_search.search(model.data, step, model.multipliers)
    return subgroups


def _record_further_measures(
    ledger: Ledger,
    data: AuditData,
    families: list[Family],
    all_results: list[FamilyResults],
    multipliers: Multipliers,
) -> None:
    across_groups.record_cross_concordance(ledger, data, all_results, multipliers)
    if data.verified is not None:
        sources.record_label_errors(ledger, data, families, multipliers)
    if data.features is not None:
        single = [family for family in families if family.attributes == 1]
        sources.record_probes(ledger, data, single, multipliers)
    if data.cohort.covariates.size:
        paper_measures.record_pairwise(ledger, data, families, multipliers)
        for model, family in product(data.risk_models, families[1:]):
            own = [each for each in all_results if each.model == model and each.family is family]
            paper_measures.record_group_fairness(ledger, own)
    if not data.is_label:
        curve_tables.record_median_follow_up(ledger, data.cohort, families)


def _featured_step(all_results: list[FamilyResults], data: AuditData) -> int:
    """The last horizon at which the whole sample can be judged."""
    judged = [each.horizon for each in all_results if each.whole.estimates["auc"].is_known]
    return data.horizons.index(judged[-1]) if judged else len(data.horizons) - 1


def _frames(
    ledger: Ledger, all_results: list[FamilyResults], sites: Family | None
) -> dict[str, pd.DataFrame]:
    recorded = ["estimates", "gaps", "model_differences", "concordance", "site_performance"]
    names = sites.labels if sites and sites.labels else [""]
    by_site = [ledger.frame(f"site {name}").assign(site=name) for name in names]
    curves = ("calibration", "smooth_calibration")
    return {
        **{name: ledger.frame(name) for name in [*recorded, "development"]},
        **{name: curve_tables.calibration_curves(all_results, name) for name in curves},
        "thresholds": curve_tables.threshold_curves(all_results),
        "sites": pd.concat(by_site, ignore_index=True),
        "cohorts": pd.DataFrame(),
        "overlap": pd.DataFrame(),
    }
