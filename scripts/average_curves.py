"""Write the data of Figure 1."""

from pathlib import Path

import pandas as pd

from equisurv.io.cohort_files import load_cohort
from equisurv.io.csv_output import write_csv
from equisurv.studies.paper.mean_curves import mean_curves
from equisurv.studies.prediction_files import by_model, grouped, load_held_out


def main(
    *,
    cohorts: list[Path],
    splits: list[Path],
    predictions: list[Path],
    curves: Path,
    names: list[str],
    fair: str,
) -> None:
    frames, fits = [], load_held_out(predictions, splits)
    for name, cohort in zip(names, map(load_cohort, cohorts), strict=True):
        own = (fit for fit in fits if fit.split.cohort == name)
        for setting, in_setting in grouped(own, lambda fit: fit.split.setting).items():
            for model, by_seed in by_model(in_setting).items():
                known = {
                    "cohort": name,
                    "setting": setting,
                    "model": model,
                    "is_fair": model == fair,
                    "majority": cohort.majority,
                    "time_unit": cohort.about.time_unit,
                }
                means = mean_curves(by_seed, cohort.majority)
                frames.append(means.assign(**known)[[*known, *means]])
    write_csv(curves, pd.concat(frames), float_format="%.6g")
