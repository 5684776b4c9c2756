# Training and measuring the models of metrics.csv.
FITS = [
    {"cohort": cohort, "sample": sample, "model": model}
    for cohort in COHORTS
    for sample in ("original", "settings")
    for model in MODELS
    if sample == "original" or settings_of(cohort, model)
]
PREDICTIONS = "work/{cohort}/{sample}/{model}/predictions.safetensors"
TARGETS = "work/{cohort}/{sample}/{kind}.targets.safetensors"
SMALL_MODELS = [
    name
    for name, spec in STUDY.models.items()
    if IS_SMALL and not spec.cost and (spec.is_exact or STUDY.device != "cuda")
]


# One job fits all seeds, members and censoring settings of one model.
rule train_model:
    input:
        splits="work/{cohort}/{sample}/splits.safetensors",
        targets=lambda wildcards: expand(
            TARGETS, kind=model_spec(wildcards).target_kinds, **wildcards
        ),
        cohort=if_tuned(COHORT_FILES, []),
        encoder=if_tuned(ENCODER, []),
    output:
        predictions=PREDICTIONS,
    log:
        "logs/{cohort}/{sample}/{model}/train_model.log",
    wildcard_constraints:
        model=one_of(set(MODELS) - set(SMALL_MODELS)),
    # The longest jobs go first, so that none is left to run alone at the end.
    priority: lambda wildcards: model_spec(wildcards).cost
    conda:
        ENVIRONMENT
    threads: if_tuned(IMAGE_THREADS, 1)
    resources:
        mem_mb=training_memory(3),
        runtime=training_minutes(60, 1),
        gpu=cards,
        gpu_slots=card_slots,
    params:
        code=code_digest("train_models"),
        options=model_options,
    shell:
        "stage train_models --splits {input.splits:q} --targets {input.targets:q} "
        "--cohort {input.cohort:q} --encoder {input.encoder:q} "
        "--predictions {output.predictions:q} --options {params.options:q} > {log} 2>&1"


# These take seconds, which is less than a cluster's queue does.
use rule train_model as train_small_model with:
    wildcard_constraints:
        model=one_of(SMALL_MODELS),
    localrule: True


rule evaluate_model:
    input:
        splits="work/{cohort}/{sample}/splits.safetensors",
        predictions=PREDICTIONS,
    output:
        metrics="work/{cohort}/{sample}/{model}/metrics.json",
    log:
        "logs/{cohort}/{sample}/{model}/evaluate_model.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 2),
        runtime=minutes(10, 0.1),
    params:
        code=code_digest("evaluate_model"),
        options=options(**MEASURING),
    shell:
        "stage evaluate_model --splits {input.splits:q} --predictions {input.predictions:q} "
        "--metrics {output.metrics:q} --options {params.options:q} > {log} 2>&1"


rule collect_metrics:
    input:
        parts=[rules.evaluate_model.output.metrics.format(**fit) for fit in FITS],
    output:
        metrics="metrics.csv",
        missing="not_estimable.csv",
        exact="work/metrics.parquet",
    log:
        "logs/collect_metrics.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        code=code_digest("collect_metrics"),
    shell:
        "stage collect_metrics --parts {input.parts:q} --metrics {output.metrics:q} "
        "--missing {output.missing:q} --exact {output.exact:q} > {log} 2>&1"


rule record_provenance:
    input:
        cohorts=COHORT_FILES,
        targets=sorted(
            {
                TARGETS.format(kind=kind, **fit)
                for fit in FITS
                for kind in STUDY.models[fit["model"]].target_kinds
            }
        ),
        predictions=[PREDICTIONS.format(**fit) for fit in FITS],
        encoder=[ENCODER] if STUDY.has_images else [],
    output:
        provenance="provenance.json",
    log:
        "logs/record_provenance.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        code=code_digest("record_provenance"),
        # As a function, since Snakemake would take braces in a column's name for a wildcard.
        options=lambda wildcards: options(
            names=COHORTS, config=shareable_config(), snakemake=snakemake.__version__
        ),
    shell:
        "stage record_provenance --cohorts {input.cohorts:q} --targets {input.targets:q} "
        "--predictions {input.predictions:q} --encoder {input.encoder:q} "
        "--provenance {output.provenance:q} --options {params.options:q} > {log} 2>&1"
