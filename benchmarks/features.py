"""Time each feature at a usual size and at ten times it: `features.py [FEATURE ...]`.

Each runs through the library and through the command line. Writes results/benchmarks/features.csv.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from image_speed import write_images
from scaling import measure
from timing import timed

import equisurv as es
from equisurv.io.csv_output import write_csv
from equisurv.mitigation.methods import METHODS
from equisurv.models.neural.pretrained import fetch_encoder

USUAL_ROWS, USUAL_IMAGES = 10_000, 100
HORIZONS = list(range(6, 61, 6))
INPUTS = ["age", "tumour_size", "stage", "grade"]
OUTCOME = {"time": "months", "event": "died", "protected": "race"}
AT_60 = OUTCOME | {"horizons": 60, "survival": "s60"}
ENCODER = "resnet18.a1_in1k"


class Feature(NamedTuple):
    """`arguments` are the library's. The command's options follow from them."""

    command: str
    arguments: dict[str, Any]


FEATURES = {
    "validate": Feature("validate", OUTCOME),
    "ten_horizons": Feature(
        "audit", OUTCOME | {"horizons": HORIZONS, "survival": [f"s{each}" for each in HORIZONS]}
    ),
    "subgroup_search": Feature("audit", AT_60 | {"covariates": INPUTS}),
    "causal_audit": Feature(
        "audit", AT_60 | {"covariates": INPUTS[:2], "treatment": "treated", "mediators": "stage"}
    ),
    **{
        method: Feature(
            "mitigate",
            AT_60
            | {"method": method}
            | ({"covariates": INPUTS} if method == "multicalibration" else {})
            | ({"sensitivity": 0.8} if method == "sensitivity" else {}),
        )
        for method in METHODS
    },
}


def write_table(folder: Path, rows: int) -> None:
    cohort = es.simulate_seer(rows, seed=23)
    frame = cohort.covariates[[*INPUTS, "race"]].assign(months=cohort.time, died=cohort.event * 1)
    frame[[f"s{each}" for each in HORIZONS]] = es.true_survival(cohort.covariates, HORIZONS)
    frame["treated"] = (np.random.default_rng(0).random(rows) < 0.4) * 1
    frame.round(6).to_csv(folder / "data.csv", index=False)
    earlier = es.simulate_seer(2000, seed=24)
    es.CoxPH(horizons=[24, 60]).fit(earlier.covariates[INPUTS], earlier.y).save(folder / "model")


def both_ways(name: str, folder: Path) -> tuple[Callable[[], Any], str]:
    command, arguments = FEATURES[name]
    files = ["model", "data.csv"] if command == "validate" else ["data.csv"]
    options = [
        f"--{key.removesuffix('s')} {value}"
        for key, values in arguments.items()
        for value in np.atleast_1d(values)
    ]
    return (
        lambda: getattr(es, command)(*(folder / each for each in files), **arguments),
        " ".join([command, *files, *options, "--out", name]),
    )


def with_images(folder: Path, count: int) -> tuple[Callable[[], Any], str]:
    """The library embeds them. The command runs a whole trial study."""
    files, rng = write_images(folder, count, 320, "jpg"), np.random.default_rng(0)
    table = {
        "file": files,
        "ill": rng.integers(2, size=count),
        "sex": rng.choice(["f", "m"], count),
    }
    pd.DataFrame(table).to_csv(folder / "images.csv", index=False)
    encoder = fetch_encoder(ENCODER)
    options = f"--image file --cluster file --label ill --protected sex --encoder {ENCODER}"
    return lambda: encoder.embed(files), f"run images.csv {options} --quick --out images"


def records(names: list[str]) -> Iterator[dict[str, Any]]:
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as temporary:
            write_table(folder := Path(temporary), scale * USUAL_ROWS)
            for name in names:
                rows = scale * (USUAL_IMAGES if name == "images" else USUAL_ROWS)
                work, line = (
                    with_images(folder, rows) if name == "images" else both_ways(name, folder)
                )
                library = round(timed(work, 2).seconds, 2)
                record = {"feature": name, "rows": rows, "library_seconds": library}
                record |= measure(line, folder)
                print(*record.values(), flush=True)
                yield record


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame(records(sys.argv[1:] or [*FEATURES, "images"]))
    write_csv(Path("results/benchmarks/features.csv"), table)
