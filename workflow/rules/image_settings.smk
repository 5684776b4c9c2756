# What the rules that embed or fine-tune take from the config.

ENCODER = "work/images/encoder.safetensors"
IMAGE_THREADS = 8
IMAGE_TABLES = {}
if STUDY.has_images:
    IMAGE_TABLES = {"own": STUDY.own_file.path} | ({"external": EXTERNAL} if EXTERNAL else {})
EMBEDDINGS = [f"work/images/{source}.embeddings.safetensors" for source in IMAGE_TABLES]


def image_reading(wildcards):
    """How the table's rows and its column of files are found."""
    keys = {"image", "where"} | ({"sheet", "encoding"} if wildcards.source == "own" else set())
    return STUDY.own_file.model_dump(include=keys)


def image_digest(wildcards):
    from equisurv.io.image_list import images_digest

    return images_digest(IMAGE_TABLES[wildcards.source], **image_reading(wildcards))


def encoder_digest(wildcards):
    folder = Path(STUDY.encoder)
    files = [folder / "config.json", folder / "model.safetensors"] if folder.is_absolute() else []
    return " ".join(["weights", *(sha256(path) for path in files if path.is_file())])


def is_tuned(wildcards):
    """Whether a job that trains a model, or part of the trade-off study, fine-tunes."""
    spec = STUDY.models[wildcards.model] if "model" in wildcards.keys() else STUDY.trade_off.plain
    return spec.fine_tune


def if_tuned(tuned, otherwise):
    return lambda wildcards: tuned if is_tuned(wildcards) else otherwise


def training_minutes(base, per_input_mb):
    """Each fine-tuned network may take hours."""
    return lambda wildcards, input, attempt: minutes(
        2880 if is_tuned(wildcards) else base, per_input_mb
    )(wildcards, input, attempt)


def training_memory(per_input_mb):
    return lambda wildcards, input, attempt: memory(
        12000 if is_tuned(wildcards) else 2000, per_input_mb
    )(wildcards, input, attempt)
