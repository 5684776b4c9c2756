# From data to each sample's splits, and the targets that models are trained toward.
SOURCES = {
    "flchain": "flchain",
    "support": "support",
    "support_baseline": "support",
    "seer_public": "seer_public",
}
USERS_COHORTS = [name for name in COHORTS if user_table(name)]
COHORT_FILES = expand("work/{cohort}/cohort.parquet", cohort=COHORTS)


rule start_records:
    output:
        RECORDS,
    log:
        "logs/start_records.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=100,
        runtime=1,
    shell:
        "date > {output} 2> {log}"


# Cluster nodes often cannot download.
rule fetch_source:
    input:
        records=RECORDS,
    output:
        table="work/{source}.csv",
    log:
        "logs/fetch_{source}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500),
        runtime=minutes(10),
    params:
        code=code_digest("fetch_source"),
        options=lambda wildcards: options(source=wildcards.source),
    shell:
        "stage fetch_source --table {output.table:q} --options {params.options:q} > {log} 2>&1"


rule build_cohort:
    input:
        records=RECORDS,
        table=lambda wildcards: expand(
            "work/{source}.csv", source=SOURCES.get(wildcards.cohort, [])
        ),
    output:
        cohort="work/{cohort}/cohort.parquet",
    log:
        "logs/{cohort}/build_cohort.log",
    wildcard_constraints:
        cohort=one_of(set(COHORTS) - set(USERS_COHORTS)),
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000 + 15 * largest_megabytes()),
        runtime=minutes(20),
    params:
        code=code_digest("build_cohort"),
        options=lambda wildcards: options(
            name=wildcards.cohort,
            simulation=STUDY.cohorts[wildcards.cohort].simulation,
            age_cut=STUDY.age_cut,
        ),
    shell:
        "stage build_cohort --table {input.table:q} --cohort {output.cohort:q} "
        "--options {params.options:q} > {log} 2>&1"


rule read_cohort:
    input:
        records=RECORDS,
        # Snakemake would take braces in a path for a wildcard. `params.data` tracks all the files.
        files=lambda wildcards: ancient(
            [str(path) for path in files_of(user_table(wildcards.cohort)) if "{" not in str(path)]
        ),
    output:
        cohort="work/{cohort}/cohort.parquet",
    log:
        "logs/{cohort}/read_cohort.log",
    wildcard_constraints:
        cohort=one_of(USERS_COHORTS),
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 15),
        runtime=minutes(20),
    params:
        code=code_digest("read_cohort"),
        table=lambda wildcards: str(user_table(wildcards.cohort)),
        data=lambda wildcards: data_digest(user_table(wildcards.cohort)),
        options=reading_options,
    shell:
        "stage read_cohort --table {params.table:q} --cohort {output.cohort:q} "
        "--options {params.options:q} > {log} 2>&1"


rule build_stress_test:
    input:
        records=RECORDS,
    output:
        cohort="work/{cohort}/cohort.parquet",
    log:
        "logs/{cohort}/build_stress_test.log",
    wildcard_constraints:
        cohort=one_of(STRESS_TESTS),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000),
        runtime=minutes(5),
    params:
        code=code_digest("build_stress_test"),
        options=lambda wildcards: options(name=wildcards.cohort),
    shell:
        "stage build_stress_test --cohort {output.cohort:q} --options {params.options:q} "
        "> {log} 2>&1"


rule add_external:
    input:
        cohort="work/{cohort}/cohort.parquet",
    output:
        both="work/{cohort}/external/cohort.parquet",
    log:
        "logs/{cohort}/add_external.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(2000, 30),
        runtime=minutes(20),
    params:
        code=code_digest("add_external"),
        table=lambda wildcards: str(EXTERNAL),
        data=lambda wildcards: data_digest(EXTERNAL),
        options=lambda wildcards: options(file=STUDY.own_file.model_dump(exclude={"path"})),
    shell:
        "stage add_external --cohort {input.cohort:q} --table {params.table:q} "
        "--both {output.both:q} --options {params.options:q} > {log} 2>&1"


rule split_cohort:
    input:
        cohort=lambda wildcards: cohort_file(wildcards.cohort, wildcards.sample),
        embeddings=lambda wildcards: (
            EMBEDDINGS if wildcards.sample == "external" else EMBEDDINGS[:1]
        ),
    output:
        splits="work/{cohort}/{sample}/splits.safetensors",
    log:
        "logs/{cohort}/{sample}/split_cohort.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(500, 15 if STUDY.has_images else 150),
        runtime=minutes(10),
    params:
        code=code_digest("split_cohort"),
        options=split_options,
    shell:
        "stage split_cohort --cohort {input.cohort:q} --splits {output.splits:q} "
        "--embeddings {input.embeddings:q} --options {params.options:q} > {log} 2>&1"


rule build_targets:
    input:
        splits="work/{cohort}/{sample}/splits.safetensors",
    output:
        targets="work/{cohort}/{sample}/{kind}.targets.safetensors",
    log:
        "logs/{cohort}/{sample}/build_targets_{kind}.log",
    localrule: IS_SMALL
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(1000, 3),
        runtime=minutes(10, 0.05),
    params:
        code=code_digest("build_targets"),
        options=target_options,
    shell:
        "stage build_targets --splits {input.splits:q} --targets {output.targets:q} "
        "--options {params.options:q} > {log} 2>&1"
