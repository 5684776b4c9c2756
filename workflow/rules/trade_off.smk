# The trade-off study: every mitigation, on the same splits.
COMPARED_MODELS = [name for name in ("CPH", *PROPOSED_MODELS) if name in MODELS and not EXTERNAL]
TRADED_SPLITS = f"work/{{cohort}}/{TRADED_SAMPLE}/splits.safetensors"
CLASSIFIERS = ["trade_off/classifiers.csv"] if STUDY.has_label else []
MITIGATION_PARTS = ["bases", "in_training"] if STUDY.trade_off.in_training else ["bases"]
HAS_RANKS = (
    STUDY.trade_off.budgets and len({name.removesuffix("_baseline") for name in TRADED_COHORTS}) > 1
)
MOVES = sorted(set(STUDY.trade_off.moves))
BIAS = ["trade_off/dependent_censoring.csv"] if STUDY.trade_off.dependent_censoring else []


rule train_mitigations:
    input:
        splits=TRADED_SPLITS,
        targets=lambda wildcards: expand(
            TARGETS,
            cohort=wildcards.cohort,
            sample=TRADED_SAMPLE,
            kind=sorted(
                {
                    kind
                    for each in mitigation_models(wildcards)
                    for kind in each["spec"].target_kinds
                }
            ),
        ),
        cohort=if_tuned(cohort_file(COHORTS[0], TRADED_SAMPLE), []),
        encoder=if_tuned(ENCODER, []),
    output:
        predictions="work/{cohort}/trade_off/{part}.safetensors",
    log:
        "logs/{cohort}/train_mitigations_{part}.log",
    priority: 20
    conda:
        ENVIRONMENT
    threads: if_tuned(IMAGE_THREADS, 1)
    resources:
        mem_mb=training_memory(3),
        runtime=training_minutes(120, 5),
        gpu=cards,
        gpu_slots=card_slots,
    params:
        code=code_digest("train_models"),
        options=lambda wildcards: options(
            models=mitigation_models(wildcards),
            cross_groups=True,
            with_probes=STUDY.has_label,
            device=STUDY.device,
        ),
    shell:
        "stage train_models --splits {input.splits:q} --targets {input.targets:q} "
        "--cohort {input.cohort:q} --encoder {input.encoder:q} "
        "--predictions {output.predictions:q} --options {params.options:q} > {log} 2>&1"


rule trace_frontier:
    input:
        cohort=cohort_file("{cohort}", TRADED_SAMPLE),
        splits=TRADED_SPLITS,
        mitigations=expand("work/{{cohort}}/trade_off/{part}.safetensors", part=MITIGATION_PARTS),
        others=lambda wildcards: expand(
            PREDICTIONS,
            cohort=wildcards.cohort,
            sample="original",
            model=[] if wildcards.cohort in STRESS_TESTS else COMPARED_MODELS,
        ),
    output:
        frontier="work/{cohort}/trade_off/frontier.json",
    log:
        "logs/{cohort}/trace_frontier.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 2),
        runtime=minutes(30, 1),
    params:
        code=code_digest("trace_frontier"),
        options=frontier_options,
    shell:
        "stage trace_frontier --cohort {input.cohort:q} --splits {input.splits:q} "
        "--mitigations {input.mitigations:q} --others {input.others:q} "
        "--frontier {output.frontier:q} --options {params.options:q} > {log} 2>&1"


rule measure_censoring_bias:
    input:
        records=RECORDS,
    output:
        bias="trade_off/dependent_censoring.csv",
    log:
        "logs/measure_censoring_bias.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(2000),
        runtime=minutes(30),
    params:
        code=code_digest("measure_censoring_bias"),
        options=options(
            spec=STUDY.trade_off.plain,
            seeds=sorted(STUDY.seeds),
            floor=STUDY.targets.weight_floor,
            **dict(STUDY.split),
            **dict(STUDY.trade_off.dependent_censoring or {}),
        ),
    shell:
        "stage measure_censoring_bias --bias {output.bias:q} --options {params.options:q} "
        "> {log} 2>&1"


rule mend_moved_model:
    input:
        records=RECORDS,
        table=lambda wildcards: ["work/support.csv"] if "support" in wildcards.move else [],
    output:
        changes="work/moves/{move}.json",
    log:
        "logs/mend_moved_model_{move}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000),
        runtime=minutes(10),
    params:
        code=code_digest("mend_moved_model"),
        options=lambda wildcards: options(name=wildcards.move, seeds=sorted(STUDY.seeds)),
    shell:
        "stage mend_moved_model --table {input.table:q} --changes {output.changes:q} "
        "--options {params.options:q} > {log} 2>&1"


rule summarise_trade_off:
    input:
        real=expand(rules.trace_frontier.output.frontier, cohort=TRADED_COHORTS),
        stressed=expand(rules.trace_frontier.output.frontier, cohort=STRESS_TESTS),
        moved=expand(rules.mend_moved_model.output.changes, move=MOVES),
        bias=BIAS,
    output:
        summary="work/trade_off.json",
        frontier="frontier.csv",
        groups="trade_off/groups.csv",
        budgets="trade_off/budgets.csv",
        ranks=["trade_off/ranks.csv"] if HAS_RANKS else [],
        stress_tests=(
            ["trade_off/stress_tests.csv"]
            if STRESS_TESTS or (EXTERNAL and not STUDY.has_label)
            else []
        ),
        classifiers=CLASSIFIERS,
        moves=["trade_off/moves.csv"] if MOVES else [],
        against_paper=["trade_off/against_paper.csv"] if STUDY.kind == "paper" else [],
    log:
        "logs/summarise_trade_off.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000),
        runtime=minutes(10),
    params:
        code=code_digest("summarise_trade_off"),
        options=options(goals=STUDY.trade_off.budgets),
    shell:
        "stage summarise_trade_off --real {input.real:q} --stressed {input.stressed:q} "
        "--bias {input.bias:q} --summary {output.summary:q} --frontier {output.frontier:q} "
        "--groups {output.groups:q} --budgets {output.budgets:q} --ranks {output.ranks:q} "
        "--stress-tests {output.stress_tests:q} --against-paper {output.against_paper:q} "
        "--moved {input.moved:q} --moves {output.moves:q} --classifiers {output.classifiers:q} "
        "--options {params.options:q} > {log} 2>&1"


rule draw_trade_off:
    input:
        frontier="frontier.csv",
        ranks=["trade_off/ranks.csv"] if HAS_RANKS else [],
        classifiers=CLASSIFIERS,
    output:
        classifier_figure=figure_files("classifiers") if CLASSIFIERS else [],
        frontier_figures=figure_files(*(f"frontier_{name}" for name in TRADED_COHORTS)),
        rank_figure=figure_files("ranks") if HAS_RANKS else [],
    log:
        "logs/draw_trade_off.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000),
        runtime=minutes(10),
    params:
        code=code_digest("draw_trade_off"),
        options=options(cohorts=TRADED_COHORTS, is_trial=STUDY.quick),
    shell:
        "stage draw_trade_off --frontier {input.frontier:q} --ranks {input.ranks:q} "
        "--frontier-figures {output.frontier_figures:q} --rank-figure {output.rank_figure:q} "
        "--classifiers {input.classifiers:q} --classifier-figure {output.classifier_figure:q} "
        "--options {params.options:q} > {log} 2>&1"


TRADE_OFF_SUMMARY, TRADE_OFF_RESULTS = [], []
if TRADED_COHORTS:
    TRADE_OFF_SUMMARY, *TRADE_OFF_RESULTS = rules.summarise_trade_off.output
    TRADE_OFF_RESULTS += [*rules.draw_trade_off.output, *BIAS]
