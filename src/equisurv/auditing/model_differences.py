"""Each model's paired differences from the first model."""

from collections.abc import Sequence

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.contrasts import Contrasts
from equisurv.auditing.gaps import from_reference, place_of
from equisurv.auditing.ledger import Ledger
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.arrays import Floats, Ints
from equisurv.metrics.catalogue import IN_GROUPS, LOG_LIKELIHOOD
from equisurv.metrics.partial_follow_up import compute_log_likelihoods
from equisurv.metrics.uncertainty import estimate_paired_difference
from equisurv.stats.intervals import Estimate, Multipliers

TESTED_METRICS = ("auc", "brier")
TABLE = "model_differences"


def record_model_differences(
    ledger: Ledger, data: AuditData, all_results: Sequence[FamilyResults], multipliers: Multipliers
) -> None:
    """Record each model less the first, in each group and in each gap.

    Args:
        all_results: The results of all models, on one set of censoring weights and `multipliers`.
    """
    first_model = next(iter(data.predictions))
    baselines = {
        (results.family, results.horizon): results
        for results in all_results
        if results.model == first_model
    }
    likelihood_differences = _compute_likelihood_differences(data)
    for results in all_results:
        if results.model == first_model:
            continue
        baseline = baselines[results.family, results.horizon]
        for metric in baseline.having(results.having(IN_GROUPS)):
            if metric != "observed":
                pairs = zip(results[metric], baseline[metric], strict=True)
                differences = [estimate_paired_difference(metric, *pair) for pair in pairs]
                _record_metric(ledger, results, metric, differences, metric in TESTED_METRICS)
        if results.model in likelihood_differences:
            step = data.horizons.index(results.horizon)
            values = likelihood_differences[results.model][:, step]
            groups = zip(results.family.members, results["predicted_prevalence"], strict=True)
            differences = [
                _estimate_mean(data, values, rows, multipliers) if size.is_known else size
                for rows, size in groups
            ]
            # Only here does it show what the Brier score cannot.
            is_tested = bool(data.evaluation.follow_up_strata[step].regions)
            differences = multipliers.with_draws(differences)
            _record_metric(ledger, results, LOG_LIKELIHOOD, differences, is_tested)


def _record_metric(
    ledger: Ledger,
    results: FamilyResults,
    metric: str,
    differences: Sequence[Estimate],
    is_tested: bool,
) -> None:
    family = results.family
    key = place_of(results, metric)
    ledger.add(TABLE, key, family.labels, differences)
    ledger.add(TABLE, key, *from_reference(family, differences))
    if is_tested:
        ledger.test("model", key, family, differences, Contrasts.of_each(differences))


def _compute_likelihood_differences(data: AuditData) -> dict[str, Floats]:
    """Return each row's, with shape (rows, horizons), for the models that imply a likelihood."""
    outcome = data.cohort.outcome
    first_model, *other_models = data.predictions
    models = data.risk_models
    if data.is_label or outcome.has_competing or first_model not in models or not other_models:
        return {}
    baseline = compute_log_likelihoods(outcome, models[first_model])
    return {
        name: compute_log_likelihoods(outcome, models[name]) - baseline
        for name in other_models
        if name in models
    }


def _estimate_mean(
    data: AuditData, values: Floats, rows: Ints, multipliers: Multipliers
) -> Estimate:
    weights = data.cohort.outcome.weight[rows]
    proportions = weights / weights.sum()
    mean = float(proportions @ values[rows])
    influence = multipliers.by_block(rows, proportions * (values[rows] - mean))
    return Estimate(mean, influence, support=data.cohort.patients.count_units(rows))
