# Each job's own slice of the config. A change elsewhere in the config leaves the job alone.
import json
from dataclasses import replace
from typing import get_args

import snakemake
from pydantic_core import to_jsonable_python

from equisurv.core.names import BASES, PROPOSED_MODELS, in_order
from equisurv.io.files import sha256
from equisurv.metrics.budgets import Budget
from equisurv.models.spec import Weighting

COHORTS, MODELS = in_order(STUDY.cohorts), in_order(STUDY.models)
TRADED_COHORTS = [name for name in COHORTS if name in STUDY.trade_off.cohorts]
STRESS_TESTS = sorted(set(STUDY.trade_off.stress_tests)) if TRADED_COHORTS else []
FIGURE1_SETTINGS = ("uncensored", "induced_majority", "induced_minority")
MEASURING = {
    "alpha": STUDY.alpha,
    "as_in_paper": STUDY.kind == "paper",
    "censoring": STUDY.censoring,
}
SMALL_MEGABYTES = 10
EXTERNAL = STUDY.cohorts[COHORTS[0]].external
TRADED_SAMPLE = "external" if EXTERNAL else "original"


def options(**given):
    """Sorted, so that the order of keys in the config reruns nothing."""
    return json.dumps(to_jsonable_python(given), sort_keys=True)


def user_table(cohort):
    file = STUDY.cohorts[cohort].file
    return file.path if file else STUDY.seer_export if cohort == "seer" else None


def cohort_file(cohort, sample):
    return f"work/{cohort}/{'external/' if sample == 'external' else ''}cohort.parquet"


def files_of(table):
    """A data set's folder holds several tables, and a SEER export may have a dictionary."""
    if table.is_dir():
        from equisurv.io.chest_xrays import find_data_set

        return find_data_set(table).tables
    return [path for path in (table, table.with_suffix(".dic")) if path.exists()]


def data_digest(table):
    """A user's file is judged by its bytes, since a changed one may carry an old date."""
    return " ".join(["data", *map(sha256, files_of(table))])


def largest_megabytes():
    tables = filter(None, map(user_table, COHORTS))
    simulations = filter(None, (entry.simulation for entry in STUDY.cohorts.values()))
    sizes = [table.stat().st_size for table in tables] + [70 * each.rows for each in simulations]
    return max(sizes, default=0) / 1e6


def reading_options(wildcards):
    own = {"min_group": STUDY.min_group, "models_missing": STUDY.missing == "model"}
    if file := STUDY.cohorts[wildcards.cohort].file:
        return options(columns=file.model_dump(exclude={"path"}), **own)
    return options(age_cut=STUDY.age_cut, **own)


def settings_of(cohort, model):
    """The censoring settings that a model is fitted under."""
    if not STUDY.cohorts[cohort].censoring or model not in STUDY.censoring_models:
        return []
    # With no censoring every weight is 1, so the paper leaves these out.
    is_weighted = STUDY.models[model].weighting == "censoring"
    return [name for name in sorted(STUDY.settings) if not (is_weighted and name == "uncensored")]


def split_options(wildcards):
    cohort, sample = wildcards.cohort, wildcards.sample
    entry = STUDY.cohorts.get(cohort)
    times = STUDY.trade_off.stress_horizons if cohort in STRESS_TESTS else entry.horizons
    quantiles, steps = sorted(STUDY.horizon_quantiles), STUDY.figure1.horizons + 1
    own = {"times": times} if times else {"quantiles": quantiles}
    if sample == "settings":
        own = {"settings": sorted(STUDY.settings), "sizes": entry.censoring, "quantiles": quantiles}
    elif sample == "figure1":
        own = {"settings": FIGURE1_SETTINGS, "sizes": dict(entry.censoring) | {"shorten": True}}
        own["quantiles"] = [step / steps for step in range(1, steps)]
    elif sample == "figure2":
        own["grouped_by"] = STUDY.figure2.panels[cohort].grouped_by
    if sample == "original" and entry and entry.file and entry.file.site:
        own["by_site"] = True
    seeds = sorted(STUDY.seeds[:1] if sample == "figure2" else STUDY.seeds)
    return options(name=cohort, seeds=seeds, folds=STUDY.kind == "own", **dict(STUDY.split), **own)


def target_options(wildcards):
    targets, kind = STUDY.targets, wildcards.kind
    if kind in ("jackknife", "interval"):
        return options(kind=kind, engine=targets.engine, prodlim_max_rows=targets.prodlim_max_rows)
    return options(kind=kind, floor=targets.weight_floor)


def model_spec(wildcards):
    spec, figure = STUDY.models[wildcards.model], STUDY.figure2
    if wildcards.sample != "figure2":
        return spec
    penalty = figure.panels[wildcards.cohort].penalty if wildcards.model == figure.fair else None
    return replace(spec, n_members=figure.members, penalty=penalty)


def model_options(wildcards):
    cohort, sample, model = wildcards.cohort, wildcards.sample, wildcards.model
    return options(
        models=[{"name": model, "spec": model_spec(wildcards)}],
        settings=settings_of(cohort, model) if sample == "settings" else None,
        keep_models=sample == "figure2",
        train_on_validation=STUDY.kind == "own",
        device=STUDY.device,
    )


def candidate_options(wildcards):
    """Appendix A.3's grid for one model."""
    spec, weights = STUDY.models[wildcards.model], sorted(set(STUDY.tuning.fairness_weights))
    candidates = [
        {"name": wildcards.model, "spec": replace(spec, alpha=alpha), "fairness_weights": weights}
        for alpha in sorted(set(STUDY.tuning.alphas))
    ]
    return options(models=candidates, device=STUDY.device)


def final_options(wildcards):
    return options(
        name=wildcards.model,
        spec=STUDY.models[wildcards.model],
        horizons=sorted(set(STUDY.cohorts[COHORTS[0]].horizons)),
        validation=STUDY.split.validation / (1 - STUDY.split.test),
        seed=min(STUDY.seeds),
        floor=STUDY.targets.weight_floor,
        device=STUDY.device,
        is_trial=STUDY.quick,
    )


def tried_weights(cohort, weights):
    """The stress tests try each method at its middle weight alone."""
    weights = sorted(set(weights)) or [0.0]
    return [weights[len(weights) // 2]] if cohort in STRESS_TESTS else weights


def mitigation_models(wildcards):
    """The trade-off study's unmitigated models, or its methods that work in training."""
    config, cohort = STUDY.trade_off, wildcards.cohort
    if wildcards.part == "bases":
        has_additive = cohort not in STRESS_TESTS and not STUDY.has_images
        names = [name for name in BASES if name != "additive" or has_additive]
        return [
            {"name": name, "spec": getattr(config, name), "fairness_weights": [0.0]}
            for name in names
        ]
    found = []
    for method, weights in sorted(config.in_training.items()):
        part = "weighting" if method in get_args(Weighting) else "penalty"
        spec, weights = replace(config.plain, **{part: method}), tried_weights(cohort, weights)
        found.append({"name": method, "spec": spec, "fairness_weights": weights})
    return found


def frontier_options(wildcards):
    config, cohort = STUDY.trade_off, wildcards.cohort
    return options(
        after_training={
            name: tried_weights(cohort, each) for name, each in config.after_training.items()
        },
        chosen_by=sorted({name for text in config.budgets for name in Budget.parse(text).measures}),
        audit=STUDY.audit,
        **MEASURING,
    )


def shareable_config():
    """Reports travel, and should not show where a user keeps files."""
    shared = STUDY.model_dump(mode="json")
    for entry in shared["cohorts"].values():
        if entry["file"]:
            entry["file"]["path"] = Path(entry["file"]["path"]).name
        if external := entry.pop("external"):
            entry["external"] = Path(external).name
    encoder = Path(shared.pop("encoder"))
    if STUDY.has_images:
        shared["encoder"] = encoder.name if encoder.is_absolute() else STUDY.encoder
    shared["seer_export"] = STUDY.seer_export and STUDY.seer_export.name
    if STUDY.kind == "own":
        for key in ("seer_export", "age_cut", "figure1", "figure2", "claims", "tuning"):
            del shared[key]
    return shared


# With small data, only the longer fits are worth a cluster's queue.
IS_SMALL = largest_megabytes() < SMALL_MEGABYTES and not STUDY.has_images
