# From a table's images to their embeddings. Nothing here depends on the outcome or the models.


# Cluster nodes often cannot download.
rule fetch_encoder:
    input:
        records=RECORDS,
    output:
        encoder=ENCODER,
    log:
        "logs/fetch_encoder.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(3000),
        runtime=minutes(20),
    params:
        code=code_digest("fetch_encoder"),
        weights=encoder_digest,
        options=lambda wildcards: options(name=STUDY.encoder),
    shell:
        "stage fetch_encoder --encoder {output.encoder:q} --options {params.options:q} > {log} 2>&1"


rule embed_images:
    input:
        encoder=ENCODER,
    output:
        embeddings="work/images/{source}.embeddings.safetensors",
    log:
        "logs/embed_images_{source}.log",
    conda:
        ENVIRONMENT
    threads: IMAGE_THREADS
    resources:
        mem_mb=memory(8000),
        runtime=minutes(240),
        gpu=cards,
        gpu_slots=card_slots,
    params:
        table=lambda wildcards: str(IMAGE_TABLES[wildcards.source]),
        images=image_digest,
        options=lambda wildcards: options(
            code=code_digest("embed_images").split()[1],
            device=STUDY.device,
            **image_reading(wildcards),
        ),
    shell:
        "stage embed_images --table {params.table:q} --encoder {input.encoder:q} "
        "--embeddings {output.embeddings:q} --options {params.options:q} > {log} 2>&1"
