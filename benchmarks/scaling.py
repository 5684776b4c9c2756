"""Time the commands on growing simulated cohorts: `scaling.py [CASE ...]`.

Writes results/benchmarks/scaling.csv and scaling.png. Memory is the peak, sampled five times a
second, of the proportional set sizes of the command and all its jobs.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from matplotlib.figure import Figure

import equisurv as es
from equisurv.io.csv_output import write_csv
from equisurv.reporting.style import MARKERS, save_figure, style

# Rows, covariates and groups.
CASES = {
    "1k": (1_000, 13, 4),
    "10k": (10_000, 13, 4),
    "100k": (100_000, 13, 4),
    "1m": (1_000_000, 13, 4),
    "wide": (10_000, 500, 4),
    "groups": (100_000, 13, 50),
}
OUTCOME = "--time months --event died --protected race --horizon 24 --horizon 60"


def write_cohort(folder: Path, rows: int, covariates: int, groups: int) -> None:
    cohort, rng = es.simulate_seer(rows, seed=11), np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(rows, covariates - 13)).round(3)).add_prefix("z")
    frame = pd.concat([cohort.covariates, noise], axis=1).assign(
        months=cohort.time, died=cohort.event * 1
    )
    if groups != 4:
        frame["race"] = pd.Series(rng.integers(groups, size=rows)).map("group {}".format)
    frame.to_csv(folder / "data.csv", index=False)
    frame.head(1).to_csv(folder / "one.csv", index=False)
    truth = pd.DataFrame(es.true_survival(cohort.covariates, [24, 60]), columns=["s24", "s60"])
    pd.concat([frame[["months", "died", "race"]], truth], axis=1).to_csv(
        folder / "scored.csv", index=False
    )


def measure(command: str, folder: Path) -> dict[str, float]:
    program, started, peak = Path(sys.executable).with_name("equisurv"), time.perf_counter(), 0
    with psutil.Popen(
        [program, *command.split()], cwd=folder, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            with suppress(psutil.TimeoutExpired):
                assert process.wait(0.2) == 0, command
    return {"seconds": round(time.perf_counter() - started, 2), "gigabytes": round(peak / 1e9, 2)}


def records(case: str) -> Iterator[dict]:
    commands = {
        "help": "--help",
        "read": f"run data.csv {OUTCOME} --check",
        "run": f"run data.csv {OUTCOME} --out study",
        "rerun": "run --config study/config.yaml",
        "predict": "predict study/models/SuperLearner data.csv --out predictions.csv",
        "predict_one": "predict study/models/CPH one.csv --out one_prediction.csv",
        "audit": f"audit scored.csv {OUTCOME} --survival s24 --survival s60 --out audit",
    }
    size = dict(zip(("rows", "covariates", "groups"), CASES[case], strict=True))
    with tempfile.TemporaryDirectory() as folder:
        write_cohort(Path(folder), **size)
        for name, command in commands.items():
            record = size | {"command": name} | measure(command, Path(folder))
            print(*record.values(), flush=True)
            yield record


@style()
def plot(table: pd.DataFrame) -> Figure:
    figure = Figure((4.6, 3.2), layout="constrained")
    axes, rows = figure.subplots(), table.query("covariates == 13 and groups == 4")
    for command, marker in zip(("run", "audit", "predict", "read"), MARKERS, strict=False):
        own = rows[rows["command"] == command]
        axes.loglog(own["rows"], own["seconds"], marker=marker, markersize=3.5, label=command)
    axes.loglog([1e4, 1e6], [0.5, 50], ":", color="grey", label="linear growth", zorder=0)
    axes.set(xlabel="Rows", ylabel="Seconds on two cores")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.grid()
    figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handletextpad=0.4)
    return figure


if __name__ == "__main__":
    table = pd.DataFrame([record for case in sys.argv[1:] or CASES for record in records(case)])
    write_csv(Path("results/benchmarks/scaling.csv"), table)
    save_figure(
        plot(table), [Path(f"results/benchmarks/scaling.{kind}") for kind in ("png", "pdf")]
    )
