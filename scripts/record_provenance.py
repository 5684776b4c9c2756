"""Record the config, the data's hashes, the software and the hardware behind a run."""

import hashlib
import json
import platform
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from equisurv.core.version import __version__
from equisurv.io.cohort_files import load_cohort
from equisurv.io.files import write_json
from equisurv.io.tensors import load_arrays
from equisurv.models.image_encoder import ImageEncoder

SOFTWARE = ["torch", "numpy", "pandas", "scikit-survival", "seaborn"]
FOR_IMAGES = ["timm", "pillow", "pydicom", "python-gdcm"]


def main(
    *,
    cohorts: list[Path],
    targets: list[Path],
    predictions: list[Path],
    encoder: Path | None,
    provenance: Path,
    names: list[str],
    config: dict[str, Any],
    snakemake: str,
) -> None:
    methods = defaultdict(set)
    for about in map(description, targets):
        methods[about["method"]].add(about["cohort"])
    ours = {"Python": platform.python_version(), "equisurv": __version__, "snakemake": snakemake}
    record = {
        "versions": ours
        | {
            name: version(name)
            for name in [*SOFTWARE, *(FOR_IMAGES if "encoder" in config else ())]
        },
        "devices": sorted({fit["device"] for path in predictions for fit in description(path)}),
        "targets": {method: sorted(used_by) for method, used_by in methods.items()},
        "cohorts": dict(zip(names, map(cohort_facts, cohorts), strict=True)),
        "config_sha256": hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest(),
        "config": config,
    }
    if encoder:
        pretrained = ImageEncoder.load(encoder)
        record["encoder"] = {"name": pretrained.name, "digest": pretrained.digest}
    write_json(provenance, record)


def description(path: Path) -> Any:
    return load_arrays(path, lambda name: False)[1]


def cohort_facts(path: Path) -> dict[str, Any]:
    cohort = load_cohort(path)
    known = {key: getattr(cohort.about, key) for key in ("credit", "sha256", "notes")}
    fewest = cohort.patients.min_group
    left_out = {
        why: count if not 0 < count < fewest else f"under {fewest}"
        for why, count in cohort.about.left_out.items()
    }
    return {"rows": len(cohort), **known, "left_out": left_out}
