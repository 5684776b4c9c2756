# The paper's tables and figures.
TABLES = [1, 2, 3, 4, 5, 6] if any(fit["sample"] == "settings" for fit in FITS) else [1, 2, 5, 6]
FIGURE1_MODELS = [STUDY.figure1.plain, STUDY.figure1.fair]
FIGURE1_COHORTS = [
    name
    for name in STUDY.figure1.cohorts
    if name in COHORTS and STUDY.cohorts[name].censoring and set(FIGURE1_MODELS) <= set(MODELS)
]
FIGURE2_MODELS = [STUDY.figure2.plain, STUDY.figure2.fair]
FIGURE2_COHORTS = [
    name for name in COHORTS if name in STUDY.figure2.panels and set(FIGURE2_MODELS) <= set(MODELS)
]
CURVES = ["figures/figure1.csv"] if FIGURE1_COHORTS else []
SHAPES = ["figures/figure2.csv"] if FIGURE2_COHORTS else []
FIGURE_DATA = {"1": CURVES, "2": SHAPES, "3": ["work/metrics.parquet"]}
FIGURES = [f"figure{number}" for number, data in FIGURE_DATA.items() if data]
TUNED_COHORTS = [name for name in COHORTS if name in STUDY.tuning.cohorts]
TUNED_MODELS = [name for name in MODELS if name in STUDY.tuning.models]


rule write_tables:
    input:
        metrics="work/metrics.parquet",
        cohorts=COHORT_FILES,
    output:
        text="work/tables.json",
        tables=report(table_files(*(f"table{number}" for number in TABLES)), category="Tables"),
    log:
        "logs/write_tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 20),
        runtime=minutes(5),
    params:
        code=code_digest("write_tables"),
        options=options(numbers=TABLES, names=COHORTS, is_trial=STUDY.quick),
    shell:
        "stage write_tables --metrics {input.metrics:q} --cohorts {input.cohorts:q} "
        "--text {output.text:q} --tables {output.tables:q} --options {params.options:q} "
        "> {log} 2>&1"


rule average_curves:
    input:
        cohorts=expand("work/{cohort}/cohort.parquet", cohort=FIGURE1_COHORTS),
        splits=expand("work/{cohort}/figure1/splits.safetensors", cohort=FIGURE1_COHORTS),
        predictions=expand(
            PREDICTIONS, cohort=FIGURE1_COHORTS, sample="figure1", model=FIGURE1_MODELS
        ),
    output:
        curves="figures/figure1.csv",
    log:
        "logs/average_curves.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 2),
        runtime=minutes(5),
    params:
        code=code_digest("average_curves"),
        options=options(names=FIGURE1_COHORTS, fair=STUDY.figure1.fair),
    shell:
        "stage average_curves --cohorts {input.cohorts:q} --splits {input.splits:q} "
        "--predictions {input.predictions:q} --curves {output.curves:q} "
        "--options {params.options:q} > {log} 2>&1"


rule trace_shapes:
    input:
        cohorts=expand("work/{cohort}/cohort.parquet", cohort=FIGURE2_COHORTS),
        splits=expand("work/{cohort}/figure2/splits.safetensors", cohort=FIGURE2_COHORTS),
        predictions=expand(
            PREDICTIONS, cohort=FIGURE2_COHORTS, sample="figure2", model=FIGURE2_MODELS
        ),
    output:
        shapes="figures/figure2.csv",
    log:
        "logs/trace_shapes.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 3),
        runtime=minutes(10),
    params:
        code=code_digest("trace_shapes"),
        options=lambda wildcards: options(names=FIGURE2_COHORTS, panels=STUDY.figure2.panels),
    shell:
        "stage trace_shapes --cohorts {input.cohorts:q} --splits {input.splits:q} "
        "--predictions {input.predictions:q} --shapes {output.shapes:q} "
        "--options {params.options:q} > {log} 2>&1"


rule draw_figure:
    input:
        data=lambda wildcards: FIGURE_DATA[wildcards.number],
    output:
        png=report("figures/figure{number}.png", category="Figures"),
        pdf="figures/figure{number}.pdf",
    log:
        "logs/draw_figure{number}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5),
    params:
        code=code_digest("draw_figure"),
        options=lambda wildcards: options(number=wildcards.number, is_trial=STUDY.quick),
    shell:
        "stage draw_figure --data {input.data:q} --png {output.png:q} --pdf {output.pdf:q} "
        "--options {params.options:q} > {log} 2>&1"


rule compare_with_paper:
    input:
        metrics="work/metrics.parquet",
        curves=CURVES,
        shapes=SHAPES,
    output:
        comparison="comparison.csv",
        claims="claims.csv",
    log:
        "logs/compare_with_paper.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        code=code_digest("compare_with_paper"),
        options=options(meanings=STUDY.claims, is_trial=STUDY.quick),
    shell:
        "stage compare_with_paper --metrics {input.metrics:q} --curves {input.curves:q} "
        "--shapes {input.shapes:q} --comparison {output.comparison:q} --claims {output.claims:q} "
        "--options {params.options:q} > {log} 2>&1"


rule write_report:
    input:
        tables="work/tables.json",
        comparison="comparison.csv",
        claims="claims.csv",
        missing="not_estimable.csv",
        provenance="provenance.json",
        trade_off=TRADE_OFF_SUMMARY,
        figures=[
            name for name in [*figure_files(*FIGURES), *TRADE_OFF_RESULTS] if name.endswith(".png")
        ],
    output:
        page="report.html",
    log:
        "logs/write_report.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        code=code_digest("write_paper_report"),
    shell:
        "stage write_paper_report --tables {input.tables:q} --comparison {input.comparison:q} "
        "--claims {input.claims:q} --missing {input.missing:q} --provenance {input.provenance:q} "
        "--trade-off {input.trade_off:q} --figures {input.figures:q} --page {output.page:q} "
        "> {log} 2>&1"


RESULTS = [
    *rules.write_tables.output.tables,
    *figure_files(*FIGURES),
    *CURVES,
    *SHAPES,
    *rules.compare_with_paper.output,
]


rule tables_and_figures:
    input:
        RECORDS,
        RESULTS,


# Appendix A.3's search, which only the target `tune` runs.
rule train_candidates:
    input:
        splits="work/{cohort}/original/splits.safetensors",
        targets=lambda wildcards: expand(
            TARGETS,
            cohort=wildcards.cohort,
            sample="original",
            kind=STUDY.models[wildcards.model].target_kinds,
        ),
    output:
        predictions="work/{cohort}/tuning/{model}.safetensors",
    log:
        "logs/{cohort}/train_candidates_{model}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(3000, 3),
        runtime=minutes(180, 3),
        gpu=cards,
        gpu_slots=card_slots,
    params:
        code=code_digest("train_models"),
        options=candidate_options,
    shell:
        "stage train_models --splits {input.splits:q} --targets {input.targets:q} "
        "--cohort --encoder "
        "--predictions {output.predictions:q} --options {params.options:q} > {log} 2>&1"


rule choose_penalty:
    input:
        splits=expand("work/{cohort}/original/splits.safetensors", cohort=TUNED_COHORTS),
        predictions=expand(
            rules.train_candidates.output.predictions, cohort=TUNED_COHORTS, model=TUNED_MODELS
        ),
    output:
        table="tuning.csv",
    log:
        "logs/choose_penalty.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 2),
        runtime=minutes(30),
    params:
        code=code_digest("choose_penalty"),
        options=options(alpha=STUDY.alpha, tolerance=STUDY.tuning.tolerance),
    shell:
        "stage choose_penalty --splits {input.splits:q} --predictions {input.predictions:q} "
        "--table {output.table:q} --options {params.options:q} > {log} 2>&1"


rule tune:
    input:
        RECORDS,
        "tuning.csv",
