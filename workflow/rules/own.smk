# The study of a user's cohort: saved models, the audit and the report.
COHORT = COHORTS[0]
FOLLOWED_GROUPINGS = 0 if STUDY.has_label else len(set(STUDY.own_file.protected))
RATIOS = "odds_ratios" if STUDY.has_label else "hazard_ratios"
EXPLAINED_MODELS = [
    name for name in MODELS if STUDY.models[name].has_importances and not STUDY.own_file.images_only
]
ADDITIVE_MODELS = [name for name in EXPLAINED_MODELS if STUDY.models[name].has_shape_functions]
# The report's table of ratios is that of the first plain linear model.
COX_MODEL = [
    name for name in MODELS if STUDY.models[name].has_coefficients and STUDY.models[name].is_exact
][:1]
SAVED_MODELS = {
    "explained": expand("models/{model}/model.json", model=EXPLAINED_MODELS),
    "cox": expand("models/{model}/model.json", model=COX_MODEL),
    "weights": expand("models/{model}/weights.safetensors", model=EXPLAINED_MODELS + COX_MODEL),
}
HAS_SETTINGS = any(fit["sample"] == "settings" for fit in FITS)


rule fit_final_model:
    input:
        cohort=COHORT_FILES,
        embeddings=EMBEDDINGS[:1],
        encoder=[ENCODER] if STUDY.has_images else [],
    output:
        description="models/{model}/model.json",
        weights="models/{model}/weights.safetensors",
    log:
        "logs/fit_final_model_{model}.log",
    wildcard_constraints:
        model=one_of(set(MODELS) - set(SMALL_MODELS)),
    conda:
        ENVIRONMENT
    threads: if_tuned(IMAGE_THREADS, 1)
    resources:
        mem_mb=training_memory(10 if STUDY.has_images else 100),
        runtime=training_minutes(60, 0.2 if STUDY.has_images else 5),
        gpu=cards,
        gpu_slots=card_slots,
    params:
        code=code_digest("fit_final_model"),
        options=final_options,
    shell:
        "stage fit_final_model --cohort {input.cohort:q} --description {output.description:q} "
        "--embeddings {input.embeddings:q} --encoder {input.encoder:q} "
        "--weights {output.weights:q} --options {params.options:q} > {log} 2>&1"


use rule fit_final_model as fit_small_final_model with:
    wildcard_constraints:
        model=one_of(SMALL_MODELS),
    localrule: True


rule audit_models:
    input:
        cohort=COHORT_FILES,
        embeddings=EMBEDDINGS[:1],
        splits=f"work/{COHORT}/original/splits.safetensors",
        predictions=expand(PREDICTIONS, cohort=COHORT, sample="original", model=MODELS),
    output:
        audit="work/audit.json",
        estimates="audit.csv",
        gaps="gaps.csv",
        subgroups="subgroups.csv",
        sites=["site_performance.csv"] if STUDY.cohorts[COHORT].file.site else [],
        recommendation="recommendation.json",
    log:
        "logs/audit_models.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 3),
        runtime=minutes(20, 0.2),
    params:
        code=code_digest("audit_models"),
        options=options(
            simplest_first=sorted(MODELS, key=lambda name: STUDY.models[name].complexity),
            censoring=STUDY.censoring,
            **dict(STUDY.audit),
        ),
    shell:
        "stage audit_models --cohort {input.cohort:q} --splits {input.splits:q} "
        "--embeddings {input.embeddings:q} --predictions {input.predictions:q} --audit {output.audit:q} "
        "--estimates {output.estimates:q} --gaps {output.gaps:q} "
        "--subgroups {output.subgroups:q} --sites {output.sites:q} "
        "--recommendation {output.recommendation:q} --options {params.options:q} > {log} 2>&1"


rule write_tables:
    input:
        **SAVED_MODELS,
        cohort=COHORT_FILES,
        metrics="work/metrics.parquet",
    output:
        text="work/tables.json",
        models=report(table_files("models"), category="Tables"),
        groups=report(table_files("groups"), category="Tables"),
        settings=report(table_files("settings") if HAS_SETTINGS else [], category="Tables"),
        hazard_ratios=report(table_files(RATIOS) if COX_MODEL else [], category="Tables"),
        baseline_risk=report(table_files("baseline_risk") if COX_MODEL else [], category="Tables"),
        shapes=["shapes.csv"] if ADDITIVE_MODELS else [],
        importances=["importances.csv"] if EXPLAINED_MODELS else [],
    log:
        "logs/write_tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 20),
        runtime=minutes(5),
    params:
        code=code_digest("write_study_tables"),
        options=options(names=EXPLAINED_MODELS, is_trial=STUDY.quick),
    shell:
        "stage write_study_tables --cohort {input.cohort:q} --metrics {input.metrics:q} "
        "--explained {input.explained:q} --cox {input.cox:q} "
        "--hazard-ratios {output.hazard_ratios:q} --baseline-risk {output.baseline_risk:q} "
        "--text {output.text:q} --models {output.models:q} "
        "--groups {output.groups:q} --settings {output.settings:q} --shapes {output.shapes:q} "
        "--importances {output.importances:q} --options {params.options:q} > {log} 2>&1"


rule draw_figures:
    input:
        **SAVED_MODELS,
        cohort=COHORT_FILES,
    output:
        follow_up=figure_files(*(f"follow_up_{place+1}" for place in range(FOLLOWED_GROUPINGS))),
        shapes=figure_files(*(f"shapes_{name}" for name in ADDITIVE_MODELS)),
        importances=figure_files(*(f"importances_{name}" for name in EXPLAINED_MODELS)),
        hazard_ratios=figure_files(RATIOS) if COX_MODEL else [],
    log:
        "logs/draw_figures.log",
    priority: 1
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 20),
        runtime=minutes(10),
    params:
        code=code_digest("draw_study_figures"),
        options=options(horizons=sorted(set(STUDY.cohorts[COHORT].horizons)), is_trial=STUDY.quick),
    shell:
        "stage draw_study_figures --cohort {input.cohort:q} "
        "--explained {input.explained:q} --cox {input.cox:q} "
        "--hazard-ratios {output.hazard_ratios:q} --follow-up {output.follow_up:q} "
        "--shapes {output.shapes:q} "
        "--importances {output.importances:q} --options {params.options:q} > {log} 2>&1"


rule draw_comparison:
    input:
        metrics="work/metrics.parquet",
    output:
        figure=figure_files("accuracy_and_fairness"),
    log:
        "logs/draw_comparison.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(5),
    params:
        code=code_digest("draw_comparison"),
        options=options(is_trial=STUDY.quick),
    shell:
        "stage draw_comparison --metrics {input.metrics:q} --figure {output.figure:q} "
        "--options {params.options:q} > {log} 2>&1"


FIGURES = [*rules.draw_figures.output, *rules.draw_comparison.output]


rule write_report:
    input:
        cohort=COHORT_FILES,
        tables="work/tables.json",
        audit="work/audit.json",
        recommendation="recommendation.json",
        missing="not_estimable.csv",
        provenance="provenance.json",
        trade_off=TRADE_OFF_SUMMARY,
        figures=[
            name
            for name in [*FIGURES, *TRADE_OFF_RESULTS]
            if name.endswith(".png") and name not in rules.draw_figures.output.follow_up
        ],
    output:
        page="report.html",
        files=directory("report_files"),
    log:
        "logs/write_report.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 20),
        runtime=minutes(5),
    params:
        code=code_digest("write_study_report"),
    shell:
        "stage write_study_report --cohort {input.cohort:q} --tables {input.tables:q} "
        "--audit {input.audit:q} --missing {input.missing:q} --provenance {input.provenance:q} "
        "--trade-off {input.trade_off:q} --figures {input.figures:q} --page {output.page:q} "
        "--recommendation {input.recommendation:q} --files {output.files:q} > {log} 2>&1"


RESULTS = [
    *expand(rules.fit_final_model.output, model=MODELS),
    *(
        name
        for name in [*rules.audit_models.output, *rules.write_tables.output]
        if not name.startswith("work/")
    ),
    *FIGURES,
]
